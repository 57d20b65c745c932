#pragma once

#include "cli/grammar.h"

namespace firn::cli {

// After all other commands.
void AddCompletions(Grammar& grammar);
// The scripts run `firn complete WORD…` with the words before the cursor.
inline constexpr std::string_view kComplete = "complete";
void PrintCompletions(const CLI::App& program, std::span<char* const> words);

// Gives each command's help an example.
void AddExamples(CLI::App& program);

}  // namespace firn::cli

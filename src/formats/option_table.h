#pragma once

#include <ranges>

#include "formats/options.h"

// The one declaration of each load option. The parser, the commands' flags, the routes and MCP's
// schema all come from it, and a test holds the OpenAPI document equal to it.
namespace firn::formats {

enum class OptionType {
  kText,
  kWhole,
  kOn,       // A boolean that the flag sets.
  kOff,      // A boolean that the flag, which starts with "no-", clears.
  kOnOrOff,  // A boolean with both flags, as it has no default.
  kNames,    // A list, which a flag or a query parameter writes with commas between.
  kList,     // A list, with the flag once for each item.
  kPairs,    // An object of texts.
};

// The requests that take an option, as bits.
using OptionUse = unsigned;
inline constexpr OptionUse kForLoad = 1;
inline constexpr OptionUse kForRows = 2;
inline constexpr OptionUse kForStream = 4;
inline constexpr OptionUse kForReplay = 8;
inline constexpr OptionUse kForFiles = 16;  // A stream of files takes these too.

struct OptionSpec {
  const char* name;  // In JSON.
  OptionUse uses;
  OptionType type;
  // The flag without its dashes, and after a space what its help calls the value.
  std::string_view usage;
  std::string_view help;
  // Reads the member `option.name` of `json`, which is there. Null if the API or the
  // load's option of that name reads it.
  Status (*store)(const OptionSpec& option, const Json& json, Options& options);
  // With spaces between, in the order of the enum that stores them. Empty for any value.
  std::string_view choices;
  // The heading under which `--help` lists this option and those that follow.
  std::string_view heading;

  std::string_view Flag() const { return usage.substr(0, usage.find(' ')); }
  bool IsBoolean() const {
    return type == OptionType::kOn || type == OptionType::kOff || type == OptionType::kOnOrOff;
  }
  // As JSON Schema.
  JsonObject Schema() const;
};

std::span<const OptionSpec> AllOptions();
inline auto OptionsFor(OptionUse use) {
  return AllOptions() |
         std::views::filter([use](const OptionSpec& each) { return (each.uses & use) != 0; });
}

// The error's message, for a caller that gives load options as JSON and not as flags.
std::string WithJsonNames(const Error& error);
// Does the same to the notices of a load's outcome, and drops their parts.
void WordNoticesForJson(JsonObject& outcome);

}  // namespace firn::formats

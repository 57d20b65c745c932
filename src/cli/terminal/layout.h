#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

// Text for people. Whatever comes from users is made safe for a terminal here.
namespace firn::cli {

using Cells = std::vector<std::string>;

// How many columns of a terminal it takes.
size_t Width(std::string_view text);
// Lines up the columns of `rows`, two spaces apart.
std::string Columns(const std::vector<Cells>& rows);
// One line of a progress bar, without a line break.
std::string ProgressBar(int64_t done, int64_t total);

// To stderr. Only an error with the code kQuotesSql keeps its line breaks.
inline constexpr std::string_view kQuotesSql = "QuotesSql";
void PrintError(const Error& error);

// Asks on stderr, and reads y or yes from stdin.
bool Confirms(std::string_view question);

// Fields of the API's replies; what is absent is empty or 0.
std::string Text(const Json& object, std::string_view key);
int64_t Number(const Json& object, std::string_view key);
bool IsSet(const Json& object, std::string_view key);
const JsonArray& Items(const Json& object, std::string_view key);
// A number, as in "1,200", "1.2 KB" and "1,200 rows".
std::string Figure(const Json& object, std::string_view key);
std::string Size(const Json& object, std::string_view key);
std::string Counted(const Json& object, std::string_view key, std::string_view noun);
// With commas between. Without `write`, the items are strings.
std::string Joined(const JsonArray& items,
                   const std::function<std::string(const Json&)>& write = {});
// As the end of a URL, with its ?; empty for none.
std::string QueryOf(const JsonObject& options);
// Of any view of a table, as the commands take it.
std::string TableName(const Json& table);
// To the second: "2024-05-01 12:00:00 UTC".
std::string Moment(const Json& object, std::string_view key);
// To the millisecond, so that it names a snapshot when it is pasted as a time.
std::string ExactMoment(const Json& object, std::string_view key);

}  // namespace firn::cli

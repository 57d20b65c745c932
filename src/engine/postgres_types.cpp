#include "engine/postgres_types.h"

#include <regex>

#include "base/text.h"

namespace firn::engine {
namespace {

constexpr int kMostArrayDimensions = 6;

std::optional<Json> TakeArrayItem(std::string_view& text, int depth) {
  text = Trim(text);
  if (Consume(text, "{")) {
    JsonArray items;
    text = Trim(text);
    if (Consume(text, "}")) return items;
    do {
      std::optional<Json> item =
          depth < kMostArrayDimensions ? TakeArrayItem(text, depth + 1) : std::nullopt;
      if (!item) return std::nullopt;
      items.push_back(*std::move(item));
      text = Trim(text);
    } while (Consume(text, ","));
    return Consume(text, "}") ? std::optional<Json>(std::move(items)) : std::nullopt;
  }
  const bool is_quoted = Consume(text, "\"");
  const std::string_view ends = is_quoted ? "\"" : ",{}\"";
  std::string item;
  for (; !text.empty() && !ends.contains(text[0]); text.remove_prefix(1)) {
    if (text[0] == '\\' && text.size() > 1) text.remove_prefix(1);
    item += text[0];
  }
  if (is_quoted) return Consume(text, "\"") ? std::optional<Json>(item) : std::nullopt;
  if (Trim(item).empty()) return std::nullopt;
  return EqualsIgnoringCase(Trim(item), "null") ? Json() : Json(Trim(item));
}

}  // namespace

Result<Json> ParsePostgresArray(std::string_view text) {
  std::string_view rest = text;
  std::optional<Json> items = TakeArrayItem(rest, 0);
  if (items && items->is_array() && Trim(rest).empty()) return *std::move(items);
  return Coded("InvalidText",
               Invalid("'{}' is no array; write one as in {{1,2,\"a b\"}}", Utf8Prefix(text, 60)));
}

Result<std::string> IsoMoment(std::string_view text) {
  constexpr size_t kLongestMoment = 80;
  static const std::regex kIso(
      R"((\d{4,6}-\d\d?-\d\d?)?(?:(?:^|[ T])(\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)?)"
      R"((?: ?(?:(Z|UTC|GMT)|([+-])(\d\d?)((?::?\d\d){0,2})|([A-Za-z]+/[\w/+-]+)))?)");
  std::string given(Trim(text));
  if (std::ranges::contains(std::array{"infinity", "-infinity", "epoch"}, Lower(given)))
    return given;
  std::smatch parts;
  if (given.size() > kLongestMoment || !std::regex_match(given, parts, kIso) ||
      (!parts[1].matched && !parts[2].matched)) {
    return Coded("InvalidText", Invalid("write '{}' in ISO's form, as in 2026-03-04 22:30:00+01, "
                                        "with an offset or a zone such as Europe/Oslo",
                                        Utf8Prefix(given, kLongestMoment)));
  }
  const bool has_zone = parts[4].matched || parts[5].matched || parts[8].matched;
  if (!has_zone) return given;
  const std::string time =
      (parts[2].matched ? parts.str(2) : "00:00") + (parts[3].matched ? parts.str(3) : ":00");
  std::string zone = parts[8].matched ? ' ' + parts.str(8) : "+00";
  if (parts[5].matched) zone = fmt::format("{}{:0>2}{}", parts.str(5), parts.str(6), parts.str(7));
  return fmt::format("{}{}{}{}", parts.str(1), parts[1].matched ? " " : "", time, zone);
}

Result<std::string> ParseBytea(std::string_view text) {
  const Failure malformed =
      Coded("InvalidText", Invalid("write a bytea as \\x and then two hex digits for each byte"));
  if (Consume(text, "\\x")) {
    std::optional<std::string> bytes = FromHex(text);
    return bytes ? Result<std::string>(*std::move(bytes)) : malformed;
  }
  std::string bytes;
  while (!text.empty()) {
    if (!Consume(text, "\\") || text.starts_with('\\')) {
      bytes += text[0];
      text.remove_prefix(1);
      continue;
    }
    const int64_t octal = text.size() < 3 ? -1 : ParseInt(text.substr(0, 3), 8).value_or(-1);
    if (!std::in_range<uint8_t>(octal)) return malformed;
    bytes += static_cast<char>(octal);
    text.remove_prefix(3);
  }
  return bytes;
}

}  // namespace firn::engine

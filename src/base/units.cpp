#include "base/units.h"

#include <charconv>
#include <cmath>
#include <span>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"

namespace firn {
namespace {

struct Unit {
  std::string_view name;
  int64_t size;
};

constexpr Unit kSizes[] = {{"B", 1}, {"KB", kKiB}, {"MB", kMiB}, {"GB", kGiB}, {"TB", kKiB* kGiB}};
constexpr Unit kDurations[] = {
    {"ms", 1}, {"s", kSecondMs}, {"m", kMinuteMs}, {"h", kHourMs}, {"d", kDayMs}};

std::optional<int64_t> ParseWithUnit(std::string_view text, std::span<const Unit> units) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc()) return std::nullopt;
  for (const Unit& unit : units) {
    const double value = number * static_cast<double>(unit.size);
    if (EqualsIgnoringCase(Trim({end, text.end()}), unit.name) && value >= 0 && value < 1e18) {
      return std::llround(value);
    }
  }
  return std::nullopt;
}

std::string FormatWithUnit(int64_t value, std::span<const Unit> units) {
  Unit best = units.front();
  for (const Unit& unit : units) {
    if (value >= unit.size) best = unit;
  }
  std::string number =
      fmt::format("{:.1f}", static_cast<double>(value) / static_cast<double>(best.size));
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return fmt::format("{} {}", number, best.name);
}

}  // namespace

Result<int64_t> ParseSize(std::string_view text) {
  std::string plain = Lower(Trim(text));
  if (plain.ends_with("ib")) plain.erase(plain.size() - 2, 1);
  if (!plain.ends_with('b')) plain += 'b';
  if (const auto size = ParseWithUnit(plain, kSizes)) return *size;
  return Invalid("'{}' is not a size; write one such as 512MB or 2GB", text);
}

Result<int64_t> ParseDuration(std::string_view text) {
  if (Trim(text).ends_with('M'))
    return Invalid("'{}' could be minutes or months; write m for minutes, or give days, as in 180d",
                   text);
  if (const auto ms = ParseWithUnit(Trim(text), kDurations)) return *ms;
  return Invalid("'{}' is not a duration; write one such as 500ms, 30s, 5m, 12h or 7d", text);
}

std::string FormatSize(int64_t bytes) { return FormatWithUnit(bytes, kSizes); }

std::string FormatDuration(int64_t ms) {
  std::string text = FormatWithUnit(ms, kDurations);
  std::erase(text, ' ');
  return text;
}

std::string WithCommas(int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string Count(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", WithCommas(count), noun, count == 1 ? "" : "s");
}

}  // namespace firn

#include "formats/values/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "formats/values/digits.h"

namespace firn::formats {
namespace {

constexpr size_t kMaxLength = 400;
constexpr double kUnsure = std::numeric_limits<double>::quiet_NaN();
static_assert(std::numeric_limits<long double>::digits >= 64);

size_t CountDigits(std::string_view text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  return count;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, CountDigits(text));
  text.remove_prefix(digits.size());
  return digits;
}

char TakeGroupMark(std::string_view& text, char mark) {
  if (text.empty() || text[0] == mark || text[0] == 'e' || text[0] == 'E') return 0;
  for (const std::string_view usual : {",", ".", " "}) {
    if (Consume(text, usual)) return usual[0];
  }
  // No-break, narrow and thin spaces, and Swiss apostrophes.
  for (const std::string_view rare : {"\u00a0", "\u202f", "\u2009", "'", "\u2019"}) {
    if (Consume(text, rare)) return '_';
  }
  return 0;
}

// The groups after the first. They have three digits, or in India two until the last.
bool TakeGroups(std::string_view& text, char mark, Number& number, std::string& digits) {
  size_t last = 3;
  for (char group = number.group; group != 0; group = TakeGroupMark(text, mark)) {
    const std::string_view more = TakeDigits(text);
    last = more.size();
    if (group != number.group || (last != 3 && (last != 2 || group != ','))) return false;
    digits += more;
  }
  return last == 3;
}

std::string SignificantDigits(std::string_view text) {
  std::string digits(text.substr(0, text.find_first_of("eE")));
  std::erase_if(digits, [](char c) { return c == '-' || c == '.'; });
  digits.erase(0, digits.find_first_not_of('0'));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

void Measure(std::string_view whole, std::string_view fraction, int exponent, Number& number) {
  const auto zeros_in_front = [](std::string_view digits) {
    return static_cast<int>(std::min(digits.find_first_not_of('0'), digits.size()));
  };
  const auto up_to_last = [](std::string_view digits) {
    return static_cast<int>(digits.find_last_not_of('0') + 1);
  };
  const int point = static_cast<int>(whole.size());
  int first = zeros_in_front(whole);
  if (first == point) first += zeros_in_front(fraction);
  const int end = up_to_last(fraction) > 0 ? point + up_to_last(fraction) : up_to_last(whole);
  if (end == 0) return;
  number.significant = end - first;
  number.whole_digits = std::max(0, point - first + exponent);
  number.scale = std::max(0, end - point - exponent);
}

bool ReadSimple(std::string_view text, char mark, Number& number) {
  const PlainNumber plain = PlainNumber::Of(text);
  if (!plain.is_plain() || (plain.decimals > 0 && mark != '.')) return false;
  if (plain.is_negative) text.remove_prefix(1);
  number.digits = plain.digits;
  number.has_point = plain.decimals > 0;
  number.decimals = plain.decimals;
  if (text[0] == '0' || text.back() == '0') {
    Measure(text.substr(0, plain.whole_size), text.substr(text.size() - plain.decimals), 0, number);
  } else {
    number.whole_digits = plain.whole_size;
    number.scale = plain.decimals;
    number.significant = number.whole_digits + number.scale;
  }
  return true;
}

// Accounts write a loss as (1,234.50) or 1,234.50-. A bare (1) or 1- may be anything.
std::optional<Number> ReadLoss(std::string_view text, char mark, std::string& scratch) {
  if (text.ends_with(')') && !Consume(text, "(")) return std::nullopt;
  text.remove_suffix(1);
  if (CountDigits(text) == 0 || text.ends_with('-')) return std::nullopt;
  std::optional<Number> number = ReadNumber(text, mark, scratch);
  if (!number || (!number->has_point && number->group == 0)) return std::nullopt;
  number->plain = scratch = '-' + std::string(number->plain);
  return number;
}

[[gnu::noinline]] std::optional<Number> ReadAny(std::string_view text, char mark,
                                                std::string& scratch) {
  if (text.empty() || text.size() > kMaxLength) return std::nullopt;
  Number number{text};
  if (text.size() > 1 && (text.back() == ')' || text.back() == '-'))
    return ReadLoss(text, mark, scratch);
  const bool plus = text[0] == '+';
  const bool negative = text[0] == '-' || text.starts_with("\u2212");
  const bool respelled = plus || (negative && text[0] != '-');
  if (plus || negative) text.remove_prefix(text[0] == '+' || text[0] == '-' ? 1 : 3);

  std::string_view whole = TakeDigits(text);
  if (whole.empty() && !text.starts_with(mark)) {
    number.is_finite = false;
    number.plain = negative ? "-inf" : "inf";
    if (EqualsIgnoringCase(text, "inf") || EqualsIgnoringCase(text, "infinity")) return number;
    number.plain = "nan";
    return EqualsIgnoringCase(text, "nan") ? std::optional(number) : std::nullopt;
  }
  std::string joined;
  number.group = TakeGroupMark(text, mark);
  if (number.group != 0) {
    joined = whole;
    if (whole.size() > 3 || whole[0] == '0' || !TakeGroups(text, mark, number, joined))
      return std::nullopt;
    whole = joined;
  }
  number.has_point = text.starts_with(mark);
  if (number.has_point) text.remove_prefix(1);
  const std::string_view fraction = number.has_point ? TakeDigits(text) : "";
  // "1." is as likely an ordinal.
  if (number.has_point && fraction.empty()) return std::nullopt;

  int exponent = 0;
  const std::string_view power = text;
  if (!text.empty()) {
    if (!Consume(text, "e") && !Consume(text, "E")) return std::nullopt;
    const bool small = Consume(text, "-");
    if (!small) Consume(text, "+");
    if (text.empty() || text.size() > 4 || CountDigits(text) != text.size()) return std::nullopt;
    exponent = static_cast<int>(*ParseInt(text)) * (small ? -1 : 1);
    number.has_exponent = true;
  }
  number.is_code =
      (whole.size() > 1 && whole[0] == '0') || (plus && !number.has_point && whole.size() > 6);
  Measure(whole, fraction, exponent, number);
  if (respelled || number.group != 0 || (number.has_point && mark != '.')) {
    number.plain = scratch.assign(negative ? "-" : "")
                       .append(whole)
                       .append(number.has_point ? "." : "")
                       .append(fraction)
                       .append(power);
  }
  return number;
}

}  // namespace

std::optional<Number> ReadNumber(std::string_view text, char mark, std::string& scratch) {
  std::optional<Number> number(std::in_place, text);
  if (!ReadSimple(text, mark, *number)) number = ReadAny(text, mark, scratch);
  return number;
}

double ExactQuotient(uint64_t digits, int decimals) {
  const auto whole = static_cast<int64_t>(digits);
  const auto power = static_cast<double>(static_cast<int64_t>(kPowersOfTen[decimals]));
  if (digits < uint64_t{1} << 53) {
    // Both are exact, so the quotient is rounded as from_chars would.
    const double value = static_cast<double>(whole) / power;
    if (digits < kPowersOfTen[15]) return value;
    return std::abs(std::fma(value, power, static_cast<double>(-whole))) < 0.499 ? value : kUnsure;
  }
  if (digits >= kPowersOfTen[17]) return kUnsure;
  const long double quotient = static_cast<long double>(whole) / power;
  const auto value = static_cast<double>(quotient);
  const long double error = quotient - value;
  // Rounding twice can go wrong only if the first ends halfway between two doubles.
  const bool halfway = error != 0 && static_cast<double>(quotient + error) == quotient + error;
  return halfway || std::abs(error) * power > 0.49L ? kUnsure : value;
}

double Number::ByDivision() const {
  return decimals < 0 ? kUnsure : ExactQuotient(digits, decimals) * (plain[0] == '-' ? -1 : 1);
}

template <class Float>
std::optional<Float> Number::ByParsing() const {
  Float value = 0;
  if (std::from_chars(plain.begin(), plain.end(), value).ec != std::errc()) return std::nullopt;
  if (!is_finite || significant == 0 ||
      (significant <= std::numeric_limits<Float>::digits10 && std::isnormal(value)))
    return value;
  // Up to 17 digits, a long double is exact enough to show that they would come back.
  if (decimals >= 0 && digits < kPowersOfTen[17] &&
      std::abs(std::abs(static_cast<long double>(value)) * kPowersOfTen[decimals] - digits) < 0.49L)
    return value;
  // Programs print a float with the fewest digits that tell it apart, or with a set number.
  char printed[kMaxLength + 16];
  const std::string digits = SignificantDigits(plain);
  if (SignificantDigits(
          {printed,
           std::to_chars(printed, std::end(printed), value, std::chars_format::scientific).ptr}) ==
      digits)
    return value;
  const char* end = std::to_chars(printed, std::end(printed), value, std::chars_format::scientific,
                                  significant - 1)
                        .ptr;
  return SignificantDigits({printed, end}) == digits ? std::optional(value) : std::nullopt;
}

template std::optional<float> Number::ByParsing() const;
template std::optional<double> Number::ByParsing() const;

}  // namespace firn::formats

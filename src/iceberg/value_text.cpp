#include "iceberg/value_text.h"

#include <charconv>
#include <chrono>
#include <cmath>

#include "base/ids.h"
#include "base/text.h"

namespace firn::iceberg {
namespace {

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr int64_t kSecondsPerDay = 86'400;

// Takes `least` to `most` digits from the front of `rest`.
std::optional<int64_t> TakeDigits(std::string_view& rest, size_t least, size_t most) {
  const size_t count = std::min({rest.find_first_not_of("0123456789"), rest.size(), most});
  if (count < least) return std::nullopt;
  return ParseInt(std::exchange(rest, rest.substr(count)).substr(0, count));
}

std::optional<int64_t> TakeDays(std::string_view& rest) {
  const bool before_zero = Consume(rest, "-");
  if (!before_zero) Consume(rest, "+");
  const auto year = TakeDigits(rest, 4, 7);
  const auto month = Consume(rest, "-") ? TakeDigits(rest, 2, 2) : std::nullopt;
  const auto day = Consume(rest, "-") ? TakeDigits(rest, 2, 2) : std::nullopt;
  if (!year || !month || !day) return std::nullopt;
  // The calendar repeats every 400 years, and std::chrono stops at the year 32767.
  const int64_t whole = before_zero ? -*year : *year;
  const auto date = std::chrono::year(static_cast<int>(FloorMod<int64_t>(whole, 400))) /
                    static_cast<int>(*month) / static_cast<int>(*day);
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() +
         FloorDiv<int64_t>(whole, 400) * 146'097;
}

std::optional<int64_t> TakeNanosOfDay(std::string_view& rest) {
  const auto hour = TakeDigits(rest, 2, 2);
  const auto minute = Consume(rest, ":") ? TakeDigits(rest, 2, 2) : std::nullopt;
  const auto second = Consume(rest, ":") ? TakeDigits(rest, 2, 2) : 0;
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 59) {
    return std::nullopt;
  }
  int64_t nanos = 0;
  if (Consume(rest, ".")) {
    const size_t before = rest.size();
    const auto fraction = TakeDigits(rest, 1, 9);
    if (!fraction) return std::nullopt;
    nanos = *fraction;
    for (size_t digits = before - rest.size(); digits < 9; ++digits) nanos *= 10;
  }
  return ((*hour * 60 + *minute) * 60 + *second) * kNanosPerSecond + nanos;
}

// Seconds east of UTC.
std::optional<int64_t> TakeOffset(std::string_view& rest) {
  if (rest.empty() || Consume(rest, "Z")) return 0;
  const bool west = Consume(rest, "-");
  if (!west && !Consume(rest, "+")) return std::nullopt;
  const auto hours = TakeDigits(rest, 2, 2);
  const auto minutes = Consume(rest, ":") || !rest.empty() ? TakeDigits(rest, 2, 2) : 0;
  if (!hours || !minutes || *hours > 18 || *minutes > 59) return std::nullopt;
  return (*hours * 60 + *minutes) * (west ? -60 : 60);
}

std::optional<Value> ParseTimeOfDay(const Type& type, std::string_view rest) {
  const std::optional<int64_t> days = type.id == TypeId::kTime ? 0 : TakeDays(rest);
  if (!days) return std::nullopt;
  if (type.id == TypeId::kDate) return rest.empty() ? days : std::nullopt;
  const bool has_time = type.id == TypeId::kTime || Consume(rest, "T") || Consume(rest, " ");
  const std::optional<int64_t> nanos = has_time ? TakeNanosOfDay(rest) : 0;
  const bool zoned = type.id == TypeId::kTimestampTz || type.id == TypeId::kTimestampTzNs;
  const std::optional<int64_t> offset = zoned ? TakeOffset(rest) : 0;
  if (!nanos || !offset || !rest.empty()) return std::nullopt;
  const Int128 total = (Int128{*days} * kSecondsPerDay - *offset) * kNanosPerSecond + *nanos;
  const int64_t per_unit = 1000 / UnitsPerMicro(type);
  const Int128 units = total / per_unit;
  if (total % per_unit != 0 || units < INT64_MIN || units > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(units);
}

std::optional<Int128> ParseUnscaled(std::string_view text, int32_t precision, int32_t scale) {
  const size_t e = text.find_first_of("eE");
  std::string_view power = e == std::string_view::npos ? "0" : text.substr(e + 1);
  Consume(power, "+");
  const std::optional<int64_t> exponent = ParseInt(power);
  text = text.substr(0, e);
  const bool negative = Consume(text, "-");
  if (!negative) Consume(text, "+");
  const auto [whole, fraction] = Cut(text, '.');
  std::string digits = std::string(whole).append(fraction);
  if (!exponent || std::abs(*exponent / 2) > 1000 || digits.empty() ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    return std::nullopt;
  }
  int64_t shift = scale + *exponent - std::ssize(fraction);
  for (; shift < 0 && digits.ends_with('0'); ++shift) digits.pop_back();
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return 0;
  if (shift < 0 || std::ssize(digits) + shift > precision) return std::nullopt;
  Int128 unscaled = 0;
  for (const char digit : digits.append(shift, '0')) unscaled = unscaled * 10 + (digit - '0');
  return negative ? -unscaled : unscaled;
}

template <class Float>
std::optional<Value> ParseFloat(std::string_view text) {
  Consume(text, "+");
  Float number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return double{number};
}

std::optional<Value> Parse(const Type& type, std::string_view text) {
  switch (type.id) {
    case TypeId::kBoolean:
      if (Lower(text) != "true" && Lower(text) != "false") return std::nullopt;
      return Lower(text) == "true";
    case TypeId::kInt:
    case TypeId::kLong: {
      const std::optional<Int128> whole = ParseUnscaled(text, 19, 0);
      if (!whole || *whole < INT64_MIN || *whole > INT64_MAX) return std::nullopt;
      return static_cast<int64_t>(*whole);
    }
      // clang-format off
    case TypeId::kFloat: return ParseFloat<float>(text);
    case TypeId::kDouble: return ParseFloat<double>(text);
    case TypeId::kDecimal: return ParseUnscaled(text, type.size, type.scale);
    case TypeId::kString: return std::string(text);
    case TypeId::kBinary: case TypeId::kFixed: return FromHex(text);
    case TypeId::kUuid: return ParseUuid(text).value_or("");
    default: return type.IsOrdered() ? ParseTimeOfDay(type, text) : std::nullopt;
      // clang-format on
  }
}

Status CheckEach(const Field& part, const Json* items) {
  if (items == nullptr || !items->is_array()) return Invalid("its {}s are no array", part.name);
  for (const Json& item : items->get_array()) {
    if (item.is_null() && part.required) return Invalid("its {}s cannot be null", part.name);
    FIRN_TRY(CheckDefault(part.type, item));
  }
  return {};
}

}  // namespace

Result<Value> ParseValue(const Type& type, std::string_view text) {
  std::optional<Value> value = Parse(type, text);
  if (value && Fits(type, *value)) return *std::move(value);
  return Invalid("'{}' is not a value of type {}", Utf8Prefix(text, 80), type.ToString());
}

Result<Value> ValueFromJson(const Type& type, const Json& json) {
  if (json.is_null()) return Value();
  if (json.is_string()) return ParseValue(type, json.get_string());
  // Clients also send a date or a time as the number that stands for it.
  if (json.is_int64() && Fits(type, json.get_int64())) return json.get_int64();
  const bool is_bytes = Fits(type, std::string()) || type.id == TypeId::kFixed;
  if (json.is_structured() || is_bytes) {
    return Invalid("{} is not a value of type {}", Utf8Prefix(Serialize(json), 80),
                   type.ToString());
  }
  return ParseValue(type, Serialize(json));
}

Json ValueToJson(const Type& type, const Value& value) {
  if (IsNull(value)) return nullptr;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag;
  if (type.id == TypeId::kInt || type.id == TypeId::kLong) return std::get<int64_t>(value);
  if (const auto* number = std::get_if<double>(&value)) {
    if (std::isnan(*number)) return "NaN";
    if (std::isinf(*number)) return *number < 0 ? "-Infinity" : "Infinity";
    return *number;
  }
  const bool binary = type.id == TypeId::kBinary || type.id == TypeId::kFixed;
  return Json(binary ? Hex(std::get<std::string>(value)) : RepairUtf8(ToText(type, value)));
}

Status CheckDefault(const Type& type, const Json& json) {
  if (json.is_null()) return {};
  if (type.id == TypeId::kList) return CheckEach(type.fields[0], &json);
  if (type.id == TypeId::kMap) {
    FIRN_TRY(CheckEach(type.fields[0], Find(json, "keys")));
    FIRN_TRY(CheckEach(type.fields[1], Find(json, "values")));
    if (json.at("keys").get_array().size() == json.at("values").get_array().size()) return {};
    return Invalid("it must have as many keys as values");
  }
  if (type.id == TypeId::kStruct) {
    if (!json.is_object()) return Invalid("that of a struct must be an object");
    for (const Field& field : type.fields) {
      if (const Json* part = Find(json, std::to_string(field.id))) {
        FIRN_TRY(CheckDefault(field.type, *part));
      }
    }
    return {};
  }
  if (!type.IsOrdered()) return Invalid("type {} can have no default but null", type.ToString());
  FIRN_TRY(ValueFromJson(type, json));
  return {};
}

}  // namespace firn::iceberg

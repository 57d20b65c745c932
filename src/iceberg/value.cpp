#include "iceberg/value.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include <fmt/compile.h>

#include "base/ids.h"
#include "base/text.h"

namespace firn::iceberg {
namespace {

std::string DateText(int64_t days) {
  const CivilDate date = DateOfDay(days);
  return fmt::format(FMT_COMPILE("{:04}-{:02}-{:02}"), date.year, date.month, date.day);
}

std::string TimeText(int64_t units, int64_t units_per_micro) {
  const int64_t per_second = 1'000'000 * units_per_micro;
  const int64_t seconds = units / per_second;
  std::string text = fmt::format(FMT_COMPILE("{:02}:{:02}:{:02}"), seconds / 3600,
                                 seconds / 60 % 60, seconds % 60);
  if (units % per_second == 0) return text;
  return fmt::format(FMT_COMPILE("{}.{:0{}}"), text, units % per_second,
                     units_per_micro == 1 ? 6 : 9);
}

std::string DecimalText(Int128 unscaled, int32_t scale) {
  std::string digits = fmt::format("{}", unscaled);
  const size_t sign = unscaled < 0 ? 1 : 0;
  const size_t least = sign + scale + 1;
  if (digits.size() < least) digits.insert(sign, least - digits.size(), '0');
  if (scale > 0) digits.insert(digits.size() - scale, ".");
  return digits;
}

// Replaces the last code point of valid UTF-8 with the next one. False if there is none.
bool IncrementLastCodePoint(std::string& text, size_t start) {
  std::string_view last = std::string_view(text).substr(start);
  const int32_t next = TakeCodePoint(last) + 1;
  text.resize(start);
  if (next > 0x10ffff) return false;
  text += Utf8Of(next == 0xd800 ? 0xe000 : next);  // UTF-8 has no surrogates.
  return true;
}

}  // namespace

bool IsNan(const Value& value) {
  const double* number = std::get_if<double>(&value);
  return number != nullptr && std::isnan(*number);
}

int64_t UnitsPerMicro(const Type& type) {
  return type.id == TypeId::kTimestampNs || type.id == TypeId::kTimestampTzNs ? 1000 : 1;
}

bool Fits(const Type& type, const Value& value) {
  if (IsNull(value)) return true;
  const auto* integer = std::get_if<int64_t>(&value);
  const auto* bytes = std::get_if<std::string>(&value);
  switch (type.id) {
    case TypeId::kBoolean:
      return std::holds_alternative<bool>(value);
    case TypeId::kInt:
    case TypeId::kDate:
      return integer != nullptr && std::in_range<int32_t>(*integer);
    case TypeId::kFloat:
    case TypeId::kDouble:
      return std::holds_alternative<double>(value);
    case TypeId::kDecimal:
      return std::holds_alternative<Int128>(value) &&
             std::cmp_less_equal(DecimalToBytes(std::get<Int128>(value)).size(),
                                 DecimalBytes(type.size));
    case TypeId::kString:
    case TypeId::kBinary:
      return bytes != nullptr;
    case TypeId::kUuid:
      return bytes != nullptr && bytes->size() == 16;
    case TypeId::kFixed:
      return bytes != nullptr && std::cmp_equal(bytes->size(), type.size);
    default:
      return type.IsOrdered() && integer != nullptr;
  }
}

std::strong_ordering Compare(const Value& a, const Value& b) {
  if (a.index() != b.index()) return a.index() <=> b.index();
  if (IsNan(a) || IsNan(b)) return static_cast<int>(IsNan(a)) <=> static_cast<int>(IsNan(b));
  return std::visit([&]<class T>(const T& left) { return std::strong_order(left, std::get<T>(b)); },
                    a);
}

std::string DecimalToBytes(Int128 unscaled, size_t size) {
  std::string bytes = LittleEndian(unscaled);
  if (size == 0) {
    size = 1;
    while (size < 16 && (unscaled >> (8 * size - 1)) != (unscaled < 0 ? -1 : 0)) ++size;
  }
  bytes.resize(size, unscaled < 0 ? '\xff' : '\0');
  std::ranges::reverse(bytes);
  return bytes;
}

std::optional<Int128> DecimalFromBytes(std::string_view bytes) {
  if (bytes.empty() || bytes.size() > 16) return std::nullopt;
  std::string little(bytes.rbegin(), bytes.rend());
  little.resize(16, (bytes[0] & 0x80) != 0 ? '\xff' : '\0');
  return FromLittleEndian<Int128>(little);
}

std::string ToBytes(const Type& type, const Value& value) {
  if (const auto* bytes = std::get_if<std::string>(&value)) return *bytes;
  if (const auto* flag = std::get_if<bool>(&value)) return LittleEndian(*flag);
  if (const auto* unscaled = std::get_if<Int128>(&value)) return DecimalToBytes(*unscaled);
  if (const auto* number = std::get_if<double>(&value)) {
    return type.id == TypeId::kFloat ? LittleEndian(static_cast<float>(*number))
                                     : LittleEndian(*number);
  }
  const bool narrow = type.id == TypeId::kInt || type.id == TypeId::kDate;
  return LittleEndian(std::get<int64_t>(value)).substr(0, narrow ? 4 : 8);
}

Result<Value> FromBytes(const Type& type, std::string_view bytes) {
  switch (type.id) {
    case TypeId::kBoolean:
      if (bytes.size() == 1) return bytes[0] != 0;
      break;
    case TypeId::kFloat:
    case TypeId::kDouble:
      if (bytes.size() == 4) return double{FromLittleEndian<float>(bytes)};
      if (bytes.size() == 8) return FromLittleEndian<double>(bytes);
      break;
    case TypeId::kDecimal:
      if (const auto unscaled = DecimalFromBytes(bytes)) return *unscaled;
      break;
    case TypeId::kString:
    case TypeId::kBinary:
    case TypeId::kUuid:
    case TypeId::kFixed:
      return std::string(bytes);
    default:
      if (!type.IsOrdered()) break;
      if (bytes.size() == 8) return FromLittleEndian<int64_t>(bytes);
      if (bytes.size() != 4) break;
      const bool was_date = type.id == TypeId::kTimestamp || type.id == TypeId::kTimestampNs;
      int64_t value = 0;
      if (!__builtin_mul_overflow(FromLittleEndian<int32_t>(bytes),
                                  was_date ? kMicrosPerDay * UnitsPerMicro(type) : 1, &value)) {
        return value;
      }
  }
  return Invalid("{} bytes are not a value of type {}", bytes.size(), type.ToString());
}

CivilDate DateOfDay(int64_t days_from_epoch) {
  // The calendar repeats every 400 years, and std::chrono stops at the year 32767.
  constexpr int64_t kEra = 146'097;
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(FloorMod(days_from_epoch, kEra)))};
  return {static_cast<int>(date.year()) + 400 * FloorDiv(days_from_epoch, kEra),
          static_cast<int>(static_cast<unsigned>(date.month())),
          static_cast<int>(static_cast<unsigned>(date.day()))};
}

std::string ToText(const Type& type, const Value& value) {
  if (IsNull(value)) return "null";
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* unscaled = std::get_if<Int128>(&value)) return DecimalText(*unscaled, type.scale);
  if (const auto* number = std::get_if<double>(&value)) {
    return type.id == TypeId::kFloat ? fmt::to_string(static_cast<float>(*number))
                                     : fmt::to_string(*number);
  }
  if (const auto* bytes = std::get_if<std::string>(&value)) {
    if (type.id == TypeId::kString) return *bytes;
    return type.id == TypeId::kUuid && bytes->size() == 16 ? FormatUuid(*bytes) : Base64(*bytes);
  }
  const int64_t number = std::get<int64_t>(value);
  if (type.id == TypeId::kInt || type.id == TypeId::kLong) return std::to_string(number);
  if (type.id == TypeId::kDate) return DateText(number);
  if (type.id == TypeId::kTime) return TimeText(number, 1);
  const int64_t per_day = kMicrosPerDay * UnitsPerMicro(type);
  return fmt::format(FMT_COMPILE("{}T{}{}"), DateText(FloorDiv(number, per_day)),
                     TimeText(FloorMod(number, per_day), UnitsPerMicro(type)),
                     type.IsZoned() ? "+00:00" : "");
}

std::string CutLowerBound(const Type& type, std::string_view value, size_t length) {
  return std::string(type.id == TypeId::kString ? Utf8Prefix(value, length)
                                                : value.substr(0, length));
}

std::optional<std::string> CutUpperBound(const Type& type, std::string_view value, size_t length) {
  std::string bound = CutLowerBound(type, value, length);
  if (bound.size() == value.size()) return bound;
  const bool text = type.id == TypeId::kString;
  if (text && !IsUtf8(bound)) return std::nullopt;
  while (!bound.empty()) {
    size_t last = bound.size() - 1;
    if (text) {
      while ((bound[last] & 0xc0) == 0x80) --last;
      if (IncrementLastCodePoint(bound, last)) return bound;
    } else if (bound[last] == '\xff') {
      bound.pop_back();
    } else {
      bound[last] = static_cast<char>(static_cast<unsigned char>(bound[last]) + 1);
      return bound;
    }
  }
  return std::nullopt;
}

}  // namespace firn::iceberg

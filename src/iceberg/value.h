#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "base/numbers.h"
#include "base/result.h"
#include "iceberg/type.h"

namespace firn::iceberg {

// One primitive value, whose meaning its Type gives. Integers, dates and times are int64_t; both
// float types are double; a decimal is its unscaled Int128; strings and all binaries are bytes.
// So promoting a column's type leaves its values as they are, dates apart.
using Value = std::variant<std::monostate, bool, int64_t, double, Int128, std::string>;

inline constexpr int64_t kMicrosPerHour = 3'600'000'000;
inline constexpr int64_t kMicrosPerDay = 24 * kMicrosPerHour;

inline bool IsNull(const Value& value) { return value.index() == 0; }
bool IsNan(const Value& value);
// Whether `value` is null or one that `type` can hold.
bool Fits(const Type& type, const Value& value);
// How many of a timestamp type's units make a microsecond.
int64_t UnitsPerMicro(const Type& type);

// Iceberg's order: bytes are unsigned, -0.0 is below 0.0 and NaN above all.
std::strong_ordering Compare(const Value& a, const Value& b);
inline bool Precedes(const Value& a, const Value& b) { return Compare(a, b) < 0; }

// The spec's binary form of a single value, as in bounds. `value` must fit, and not be null.
std::string ToBytes(const Type& type, const Value& value);
// Also reads what was written before the column was promoted.
Result<Value> FromBytes(const Type& type, std::string_view bytes);

// Big-endian two's complement: in `size` bytes, or in the fewest if `size` is 0.
std::string DecimalToBytes(Int128 unscaled, size_t size = 0);
std::optional<Int128> DecimalFromBytes(std::string_view bytes);

// As Java shows it in partition paths: "2024-05-01", "14.20", "null".
std::string ToText(const Type& type, const Value& value);

struct CivilDate {
  int64_t year;
  int month;
  int day;
};
CivilDate DateOfDay(int64_t days_from_epoch);

// Short bounds for a string or binary. No upper one exists if every kept unit is the largest.
std::string CutLowerBound(const Type& type, std::string_view value, size_t length);
std::optional<std::string> CutUpperBound(const Type& type, std::string_view value, size_t length);

}  // namespace firn::iceberg

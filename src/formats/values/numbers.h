#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace firn::formats {

// A number as it was written.
struct Number {
  // As in "-1234.50e3", "nan" or "inf". It points into the text or into the scratch.
  std::string_view plain;
  // Digits that matter, before and after the point once any exponent is applied, and in all.
  int whole_digits = 0;
  int scale = 0;
  int significant = 0;
  bool has_point = false;
  bool has_exponent = false;
  bool is_finite = true;
  // The text starts as 007 or +47 do, in a way that its value does not keep.
  bool is_code = false;
  // What stands between its thousands: ',', '.', ' ', or '_' for any rarer mark. Else NUL.
  char group = 0;
  // Its digits as one integer, and how many follow the point, if it is short and plain. Else -1.
  uint64_t digits = 0;
  int decimals = -1;

  // Nothing if the type would give back other digits than these.
  template <class Float>
  std::optional<Float> As() const {
    if constexpr (std::is_same_v<Float, double>) {
      if (const double value = ByDivision(); !std::isnan(value)) return value;
    }
    return ByParsing<Float>();
  }

  // The quick way of As, which gives NaN where it is unsure, and the sure one.
  double ByDivision() const;
  template <class Float>
  std::optional<Float> ByParsing() const;
};

// The double that `digits` / 10^`decimals` rounds to, where a division shows that and that it
// gives those digits back. Else NaN.
double ExactQuotient(uint64_t digits, int decimals);

// `mark` is the decimal one. Thousands may be set apart in any usual way.
std::optional<Number> ReadNumber(std::string_view text, char mark, std::string& scratch);

}  // namespace firn::formats

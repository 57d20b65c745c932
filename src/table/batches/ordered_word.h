// Numbers as unsigned words that compare in Iceberg's order.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace firn::table {

inline constexpr uint64_t kWordSignBit = uint64_t{1} << 63;

inline uint64_t OrderedWord(int64_t number) { return static_cast<uint64_t>(number) ^ kWordSignBit; }

// All NaNs are equal, and above the other values.
inline uint64_t OrderedWord(double number) {
  const auto bits = std::isnan(number) ? ~kWordSignBit : std::bit_cast<uint64_t>(number);
  return (bits & kWordSignBit) != 0 ? ~bits : bits | kWordSignBit;
}

}  // namespace firn::table

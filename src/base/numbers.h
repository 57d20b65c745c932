#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace firn {

static_assert(std::endian::native == std::endian::little);

using Int128 = __int128;

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// Division that rounds down, for a positive divisor.
template <class T>
constexpr T FloorDiv(T value, T divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

template <class T>
constexpr T FloorMod(T value, T divisor) {
  const T rest = value % divisor;
  return rest < 0 ? rest + divisor : rest;
}

template <class T>
std::string LittleEndian(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::string BigEndian(T value) {
  return LittleEndian(std::byteswap(value));
}

// `bytes` must hold at least sizeof(T).
template <class T>
T FromLittleEndian(std::string_view bytes) {
  T value;
  std::memcpy(&value, &bytes.front(), sizeof value);
  return value;
}

}  // namespace firn

#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "base/numbers.h"

namespace firn::formats {

// Finds each of a few bytes in a text, 64 places at a time. Where the finds are close together,
// that is much quicker than a search for each.
template <size_t Count>
class ByteFinder {
 public:
  ByteFinder(std::string_view text, std::array<char, Count> bytes) : text_(text), bytes_(bytes) {}

  // The first find at `from` or after it, or else the text's size. `from` is within that size.
  [[gnu::always_inline]] size_t Seek(size_t from) {
    if (from - window_ >= kWindow) Load(from);
    found_ = all_ & ~uint64_t{0} << (from - window_);
    return Next();
  }

  // The find after the last one, which was not the text's end.
  [[gnu::always_inline]] size_t Next() {
    while (found_ == 0) Load(window_ + kWindow);
    const size_t at = window_ + std::countr_zero(found_);
    found_ &= found_ - 1;
    return at;
  }

 private:
  static constexpr size_t kWindow = 64;

  [[gnu::always_inline]] void Load(size_t window) {
    const std::string_view text = text_.substr(window, kWindow);
    uint64_t found = text.size() < kWindow ? uint64_t{1} << text.size() : 0;
    size_t at = 0;
#ifdef __SSE2__
    for (; at + 16 <= text.size(); at += 16) {
      const auto piece = FromLittleEndian<__m128i>({&text[at], 16});
      const __m128i hits = std::apply(
          [&](auto... byte) { return (_mm_cmpeq_epi8(piece, _mm_set1_epi8(byte)) | ...); }, bytes_);
      found |= static_cast<uint64_t>(_mm_movemask_epi8(hits)) << at;
    }
#endif
    for (; at < text.size(); ++at) found |= uint64_t{std::ranges::contains(bytes_, text[at])} << at;
    window_ = window;
    found_ = all_ = found;
  }

  std::string_view text_;
  std::array<char, Count> bytes_;
  size_t window_ = SIZE_MAX / 2;  // None at first.
  // A bit for each find in the window, and for those that have not been given out.
  uint64_t all_ = 0;
  uint64_t found_ = 0;
};

}  // namespace firn::formats

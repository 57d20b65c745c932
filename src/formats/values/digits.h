#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/numbers.h"

namespace firn::formats {

inline constexpr auto kPowersOfTen = [] {
  std::array<uint64_t, 19> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

// One to eight bytes of text, read as digits all at once.
class DigitWord {
 public:
  // Takes the start of `text`, which is not empty.
  [[gnu::always_inline]] explicit DigitWord(std::string_view text) {
    const size_t size = std::min<size_t>(text.size(), 8);
    const auto byte = [&](size_t at) { return uint64_t{static_cast<uint8_t>(text[at])} << 8 * at; };
    const auto four = [&](size_t at) {
      return uint64_t{FromLittleEndian<uint32_t>({&text[at], 4})} << 8 * at;
    };
    // The parts overlap, so that no byte past the end is touched.
    word_ = size >= 4 ? four(0) | four(size - 4) : byte(0) | byte(size / 2) | byte(size - 1);
    word_ ^= kEach * '0';
  }

  // How many bytes are digits before the first that is none.
  size_t leading() const {
    return std::countr_zero(((word_ + kEach * 0x76) | word_) & kEach * 0x80) / 8;
  }

  // Takes out the byte at `at`, and moves the later ones up.
  void Erase(size_t at) {
    const uint64_t before = (uint64_t{1} << 8 * at) - 1;
    word_ = (word_ & before) | (word_ >> 8 & ~before);
  }

  // Of the first `count` digits, which is at least one.
  uint64_t Value(size_t count) const {
    uint64_t value = word_ << 8 * (8 - count);
    value = (value * 10 + (value >> 8)) & 0x00ff00ff00ff00ff;
    value = (value * 100 + (value >> 16)) & 0x0000ffff0000ffff;
    return (value * 10'000 + (value >> 32)) & 0xffffffff;
  }

 private:
  static constexpr uint64_t kEach = 0x0101010101010101;

  uint64_t word_;
};

// Writes `text` after the digits of `value`. False unless it is all digits.
[[gnu::always_inline]] inline bool AppendDigits(std::string_view text, uint64_t& value) {
  while (!text.empty()) {
    const size_t size = std::min<size_t>(text.size(), 8);
    const DigitWord word(text);
    if (word.leading() < size) return false;
    value = value * kPowersOfTen[size] + word.Value(size);
    text.remove_prefix(size);
  }
  return true;
}

// A number that is written as nearly all are: perhaps a minus, and then up to 19 characters of
// digits, perhaps with a point between them. It has no zero in front, as 007 has.
struct PlainNumber {
  uint64_t digits = 0;     // All of them, as one integer.
  int16_t decimals = -1;   // How many follow the point. Negative if the text is no such number.
  int16_t whole_size = 0;  // How many stand before the point.
  bool is_negative = false;

  bool is_plain() const { return decimals >= 0; }

  // Lengths vary from row to row, so it reads eight bytes at a time, and not in a loop whose end
  // the processor would mispredict.
  [[gnu::always_inline]] static PlainNumber Of(std::string_view text) {
    const bool is_negative = text.starts_with('-');
    text.remove_prefix(is_negative ? 1 : 0);
    if (text.empty() || text.size() > 19) return {};
    DigitWord head(text);
    size_t head_digits = std::min<size_t>(text.size(), 8);
    std::string_view tail = text.substr(head_digits);
    size_t point = head.leading();
    if (point < head_digits) {
      if (point == 0 || text[point] != '.') return {};
      head.Erase(point);
      if (head.leading() < --head_digits) return {};
    }
    uint64_t digits = head.Value(head_digits);
    if (point == 8) {
      for (; !tail.empty() && tail[0] >= '0' && tail[0] <= '9'; tail.remove_prefix(1), ++point)
        digits = digits * 10 + (tail[0] - '0');
      if (tail.starts_with('.')) tail.remove_prefix(1);
    }
    if (!AppendDigits(tail, digits) || point + 1 == text.size() || (text[0] == '0' && point > 1))
      return {};
    return {digits, static_cast<int16_t>(std::max<size_t>(text.size() - point, 1) - 1),
            static_cast<int16_t>(point), is_negative};
  }
};

}  // namespace firn::formats

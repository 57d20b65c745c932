#include "table/write/column_stats.h"

#include <bit>
#include <cmath>

#include <arrow/array.h>

#include "base/numbers.h"
#include "base/vectorised.h"
#include "table/pages/leaves.h"

namespace firn::table {
namespace {

using iceberg::TypeId;

// Orders floats by their bits, so that -0.0 is below 0.0. It is its own inverse.
template <class Bits>
Bits Ordered(Bits bits) {
  return bits ^ (bits >> (sizeof(Bits) * 8 - 1) & std::numeric_limits<Bits>::max());
}

template <class Key>
using Range = std::pair<Key, Key>;

// There must be a value. `key` orders values that are read as `Word`.
template <class Word, class ToKey>
[[gnu::always_inline]] inline Range<Word> RangeBy(const Values& values, ToKey key) {
  Word low = std::numeric_limits<Word>::max();
  Word high = std::numeric_limits<Word>::min();
  const auto widen = [&, bytes = values.bytes](size_t place) __attribute__((always_inline)) {
    Word word;
    std::memcpy(&word, bytes + place * sizeof word, sizeof word);
    word = key(word);
    low = word < low ? word : low;
    high = word > high ? word : high;
  };
  if (values.picks == nullptr) {
    for (size_t i = 0; i < values.count; ++i) widen(i);
  } else {
    for (size_t i = 0; i < values.count; ++i) widen(values.picks[i]);
  }
  return {low, high};
}

FIRN_VECTORISED Range<int64_t> RangeOfIntegers(const Values& values) {
  const auto same = [](auto word) { return word; };
  if (values.width == 1) return RangeBy<uint8_t>(values, same);
  if (values.width == 4) return RangeBy<int32_t>(values, same);
  return RangeBy<int64_t>(values, same);
}

// A NaN would be at one end.
FIRN_VECTORISED Range<double> RangeOfFloats(const Values& values) {
  const auto ordered = [](auto bits) { return Ordered(bits); };
  if (values.width == 4) {
    const auto [low, high] = RangeBy<int32_t>(values, ordered);
    return {std::bit_cast<float>(Ordered(low)), std::bit_cast<float>(Ordered(high))};
  }
  const auto [low, high] = RangeBy<int64_t>(values, ordered);
  return {std::bit_cast<double>(Ordered(low)), std::bit_cast<double>(Ordered(high))};
}

void WidenFloats(const Values& values, ColumnStats& stats) {
  if (const auto [low, high] = RangeOfFloats(values); !std::isnan(low) && !std::isnan(high)) {
    stats.Add({.lower = low, .upper = high});
    return;
  }
  std::vector<uint32_t> numbers;
  for (uint32_t i = 0; i < values.count; ++i) {
    const uint32_t place = values.picks == nullptr ? i : values.picks[i];
    const std::string_view value(values.bytes + place * values.width, values.width);
    if (!std::isnan(values.width == 4 ? FromLittleEndian<float>(value)
                                      : FromLittleEndian<double>(value)))
      numbers.push_back(place);
  }
  stats.nans += static_cast<int64_t>(values.count - numbers.size());
  if (!numbers.empty()) WidenFloats(values.Pick(numbers), stats);
}

// The first 16 bytes as a number, which settles most comparisons.
[[gnu::always_inline]] inline unsigned __int128 HeadOf(std::string_view text) {
  const size_t size = text.size();
  const auto word = [&]<class Word>(Word, size_t at) -> uint64_t {
    return std::byteswap(FromLittleEndian<Word>({text.data() + at, sizeof(Word)}));
  };
  uint64_t first = 0;
  uint64_t second = 0;
  if (size >= 8) {
    const size_t end = std::min<size_t>(size, 16);
    first = word(uint64_t{}, 0);
    second = size == 8 ? 0 : word(uint64_t{}, end - 8) << (16 - end) * 8;
  } else if (size >= 4) {
    first = word(uint32_t{}, 0) << 32 | word(uint32_t{}, size - 4) << (8 - size) * 8;
  } else {
    for (size_t i = 0; i < size; ++i) first |= word(uint8_t{}, i) << (56 - 8 * i);
  }
  return static_cast<unsigned __int128>(first) << 64 | second;
}

void WidenBytes(const Values& values, ColumnStats& stats) {
  const auto widen = [&](auto at) {
    std::string_view low = at(0);
    std::string_view high = low;
    auto low_head = HeadOf(low);
    auto high_head = low_head;
    for (size_t i = 1; i < values.count; ++i) {
      const std::string_view value = at(i);
      const auto head = HeadOf(value);
      if (head > low_head && head < high_head) continue;
      if (head <= low_head && value < low) std::tie(low, low_head) = std::pair(value, head);
      if (head >= high_head && value > high) std::tie(high, high_head) = std::pair(value, head);
    }
    stats.Add({.lower = std::string(low), .upper = std::string(high)});
  };
  values.width == 0 ? values.VisitTexts(widen) : values.VisitFixed(values.width, widen);
}

void WidenDecimals(const iceberg::Type& type, const Values& values, ColumnStats& stats) {
  Range<Int128> range;
  if (type.size <= 18) {
    range = RangeOfIntegers(values);
  } else {
    values.VisitFixed(values.width, [&](auto at) {
      for (size_t i = 0; i < values.count; ++i) {
        const Int128 number = static_cast<Int128>(HeadOf(at(i))) >> (16 - values.width) * 8;
        range = i == 0
                    ? Range<Int128>(number, number)
                    : Range<Int128>(std::min(range.first, number), std::max(range.second, number));
      }
    });
  }
  stats.Add({.lower = range.first, .upper = range.second});
}

}  // namespace

void ColumnStats::Add(const ColumnStats& more) {
  values += more.values;
  nulls += more.nulls;
  nans += more.nans;
  uuid_signs.Add(more.uuid_signs);
  if (iceberg::IsNull(more.lower)) return;
  const bool first = iceberg::IsNull(lower);
  if (first || iceberg::Compare(more.lower, lower) < 0) lower = more.lower;
  if (first || iceberg::Compare(more.upper, upper) > 0) upper = more.upper;
}

void ColumnStats::Add(const iceberg::Type& type, const arrow::Array& column) {
  values += column.length();
  nulls += column.null_count();
  if (!type.IsOrdered()) return;
  const iceberg::Schema alone{.fields = {{.type = type}}};
  Shredder shredder;
  Widen(type, shredder.Shred(LeavesOf(alone)[0], *column.data(), 0, column.length())->values);
}

void ColumnStats::Widen(const iceberg::Type& type, const Values& more) {
  if (more.count == 0 || !type.IsOrdered()) return;
  switch (type.id) {
    case TypeId::kUuid:
      more.VisitFixed(more.width, [&](auto at) {
        for (size_t i = 0; i < more.count; ++i) uuid_signs.Add(at(i));
      });
      [[fallthrough]];
      // clang-format off
    case TypeId::kFixed: case TypeId::kString: case TypeId::kBinary: WidenBytes(more, *this); break;
    case TypeId::kFloat: case TypeId::kDouble: WidenFloats(more, *this); break;
    case TypeId::kDecimal: WidenDecimals(type, more, *this); break;
    // clang-format on
    default:
      const auto [low, high] = RangeOfIntegers(more);
      Add(type.id == TypeId::kBoolean ? ColumnStats{.lower = low != 0, .upper = high != 0}
                                      : ColumnStats{.lower = low, .upper = high});
  }
}

}  // namespace firn::table

// A view of one column's values in the form that Parquet stores, wherever they lie.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include <boost/container/vector.hpp>

namespace firn::table {

// A vector that can grow without writing zeros first.
template <class T>
using RawVector = boost::container::vector<T>;

// Appends `count` elements, which the caller must fill.
template <class T>
std::span<T> Extend(RawVector<T>& vector, size_t count) {
  vector.resize(vector.size() + count, boost::container::default_init);
  return {vector.data() + vector.size() - count, count};
}

// The same, in place of all elements.
template <class T>
std::span<T> Refill(RawVector<T>& vector, size_t count) {
  vector.clear();
  return Extend(vector, count);
}

template <class T>
std::span<const T> View(const RawVector<T>& vector) {
  return {vector.data(), vector.size()};
}

// In a page, each string follows its length.
inline constexpr uint32_t kLengthBytes = 4;

// None of the values is null, and a boolean takes a byte.
struct Values {
  size_t width = 0;  // Of each value; 0 for strings and binaries.
  const char* bytes = nullptr;
  size_t count = 0;
  // String i lies from `starts[i] + gap` up to `starts[i + 1]`.
  const uint32_t* starts = nullptr;
  uint32_t gap = 0;
  // If given, the values are the ones at these `count` places, of the `stored` that there are.
  const uint32_t* picks = nullptr;
  size_t stored = 0;

  // Takes the place of any earlier picks.
  Values Pick(std::span<const uint32_t> places) const {
    return {width, bytes, places.size(), starts, gap, places.data(), picks ? stored : count};
  }
  Values Unpicked() const { return {width, bytes, picks ? stored : count, starts, gap}; }

  // Removes the first values, and returns them.
  Values TakeFirst(size_t taken) {
    Values first = *this;
    first.count = taken;
    count -= taken;
    if (picks != nullptr) {
      picks += taken;
    } else if (width == 0) {
      starts += taken;
    } else {
      bytes += taken * width;
    }
    return first;
  }

  // Each of these calls `visit` with a function that gives value i. So the loop in `visit` is
  // compiled once for each layout, and has no branch on it.
  template <class Visitor>
  [[gnu::always_inline]] void VisitTexts(Visitor visit) const {
    VisitPicked(visit, [from = bytes + gap, at = starts, gap = gap](size_t i) {
      return std::string_view(from + at[i], at[i + 1] - at[i] - gap);
    });
  }
  template <class Width, class Visitor>
  [[gnu::always_inline]] void VisitFixed(Width each, Visitor visit) const {
    VisitPicked(visit,
                [from = bytes, each](size_t i) { return std::string_view(from + i * each, each); });
  }
  template <class Visitor>
  void Visit(Visitor visit) const {
    switch (width) {
        // clang-format off
      case 0: VisitTexts(visit); break;
      case 1: VisitFixed(std::integral_constant<size_t, 1>(), visit); break;
      case 4: VisitFixed(std::integral_constant<size_t, 4>(), visit); break;
      case 8: VisitFixed(std::integral_constant<size_t, 8>(), visit); break;
      default: VisitFixed(width, visit);
        // clang-format on
    }
  }

  // What the values take in a plain page.
  size_t PlainBytes() const {
    if (width > 0 || count == 0) return count * width;
    size_t total = picks == nullptr ? starts[count] - starts[0] : 0;
    for (size_t i = 0; picks != nullptr && i < count; ++i)
      total += starts[picks[i] + 1] - starts[picks[i]];
    return total + count * (kLengthBytes - gap);
  }

 private:
  template <class Visitor, class At>
  [[gnu::always_inline]] void VisitPicked(Visitor visit, At at) const {
    if (picks == nullptr) {
      visit(at);
    } else {
      visit([at, places = picks](size_t i) { return at(places[i]); });
    }
  }
};

}  // namespace firn::table

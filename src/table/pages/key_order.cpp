#include "table/pages/key_order.h"

#include <numeric>

#include <arrow/array/array_binary.h>

#include "base/numbers.h"

namespace firn::table {
namespace {

constexpr size_t kLeastRadixRows = 256;
// Keys that still tie after this many heads are compared whole.
constexpr int kMostLevels = 16;

// Sorts by a few bytes of the keys at a time, which ride in the free bits of each place.
class KeySorter {
 public:
  KeySorter(std::span<const Column> keys, const RowOrder& order)
      : order_(order), head_bytes_((64 - order.row_bits - order.batch_bits) / 8) {
    for (const Column& each : keys)
      keys_.push_back(static_cast<const arrow::BinaryArray*>(each.get()));
  }

  // Rows often come in the order of their keys. Others show that they do not within a few rows.
  bool IsSorted(std::span<const uint64_t> places) const {
    return std::ranges::is_sorted(places, {}, [&](uint64_t place) { return Rest(place, 0); });
  }

  // The keys of `places` agree up to `depth`, and those that are equal stand in their order.
  void Sort(std::span<uint64_t> places, size_t depth, int level) {
    if (places.size() < kLeastRadixRows || level == kMostLevels) {
      std::ranges::stable_sort(places, {}, [&](uint64_t place) { return Rest(place, depth); });
      return;
    }
    std::string_view shared = Rest(places[0], depth);
    for (size_t i = 1; i < places.size() && !shared.empty(); ++i) {
      const std::string_view rest = Rest(places[i], depth);
      if (!rest.starts_with(shared))
        shared = {shared.begin(), std::ranges::mismatch(shared, rest).in1};
    }
    depth += shared.size();

    const int shift = 64 - 8 * head_bytes_;
    bool goes_on = false;
    for (uint64_t& place : places) {
      const std::string_view rest = Rest(place, depth);
      uint64_t head = 0;
      for (int i = 0; i < std::min<int64_t>(head_bytes_, std::ssize(rest)); ++i)
        head |= uint64_t{static_cast<uint8_t>(rest[i])} << (56 - 8 * i);
      place = head | (place & ((uint64_t{1} << shift) - 1));
      goes_on = goes_on || std::ssize(rest) > head_bytes_;
    }
    for (int bit = shift; bit < 64; bit += 8) SortByByte(places, bit);
    for (auto start = places.begin(); goes_on && start != places.end();) {
      const auto end = std::find_if(
          start, places.end(), [&](uint64_t place) { return place >> shift != *start >> shift; });
      if (end - start > 1) Sort({start, end}, depth + head_bytes_, level + 1);
      start = end;
    }
  }

 private:
  std::string_view Rest(uint64_t place, size_t depth) const {
    const std::string_view key = keys_[order_.BatchOf(place)]->GetView(order_.RowOf(place));
    return key.substr(std::min(depth, key.size()));
  }

  void SortByByte(std::span<uint64_t> places, int bit) {
    uint64_t differing = 0;
    for (const uint64_t place : places) differing |= place ^ places[0];
    if ((differing >> bit & 0xff) == 0) return;
    size_t starts[256] = {};
    for (const uint64_t place : places) ++starts[place >> bit & 0xff];
    std::exclusive_scan(starts, starts + 256, starts, size_t{0});
    spare_.assign(places.begin(), places.end());
    for (const uint64_t place : spare_) places[starts[place >> bit & 0xff]++] = place;
  }

  const RowOrder& order_;
  const int head_bytes_;
  std::vector<const arrow::BinaryArray*> keys_;
  std::vector<uint64_t> spare_;
};

}  // namespace

RowOrder OrderByKeys(std::span<const Column> keys) {
  RowOrder order{.batch_bits = std::max(1, std::bit_width(keys.size()))};
  int64_t rows = 0;
  for (const Column& each : keys) {
    order.row_bits =
        std::max(order.row_bits, std::bit_width(static_cast<uint64_t>(each->length())));
    rows += each->length();
  }
  Check(order.row_bits + order.batch_bits <= 56);
  order.places.reserve(rows);
  for (uint64_t batch = 0; batch < keys.size(); ++batch) {
    for (int64_t row = 0; row < keys[batch]->length(); ++row)
      order.places.push_back(batch << order.row_bits | row);
  }
  KeySorter sorter(keys, order);
  if (!sorter.IsSorted(order.places)) sorter.Sort(order.places, 0, 0);
  return order;
}

}  // namespace firn::table

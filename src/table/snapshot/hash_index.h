#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

namespace firn::table {

// Finds the places in a list whose keys have a given hash. It holds no keys and allocates nothing
// for each item, so it is cheap to build anew for each snapshot. The caller compares the keys.
class HashIndex {
 public:
  static size_t HashOf(std::string_view key) { return std::hash<std::string_view>()(key); }

  void Reserve(size_t items) {
    if (items <= newest_.size()) return;
    newest_.assign(std::bit_ceil(items), kNone);
    items_.reserve(newest_.size());
    for (size_t place = 0; place < items_.size(); ++place) Link(place);
  }

  // Gives the item the next place, counted from 0.
  void Add(size_t hash) {
    Reserve(items_.size() + 1);
    items_.push_back({hash});
    Link(items_.size() - 1);
  }

  // Visits the last place first.
  template <class Visit>
  void ForEach(size_t hash, Visit visit) const {
    if (newest_.empty()) return;
    for (size_t at = newest_[hash & (newest_.size() - 1)]; at != kNone; at = items_[at].older) {
      if (items_[at].hash == hash) visit(at);
    }
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct Item {
    size_t hash = 0;
    size_t older = kNone;  // The item before it in its bucket.
  };

  void Link(size_t place) {
    size_t& newest = newest_[items_[place].hash & (newest_.size() - 1)];
    items_[place].older = newest;
    newest = place;
  }

  std::vector<Item> items_;
  std::vector<size_t> newest_;  // By bucket.
};

}  // namespace firn::table

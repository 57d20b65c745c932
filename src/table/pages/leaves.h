// Parquet stores each primitive field as a column of its own, a leaf. An entry's definition level
// says how far down the path to the leaf nothing is null or empty, and its repetition level says
// which list it continues, with 0 for a new row.
#pragma once

#include <vector>

#include "table/batches/arrow_bridge.h"
#include "table/pages/values.h"

namespace firn::table {

struct Leaf {
  struct Step {
    int position = 0;  // Among its parent's fields.
    bool optional = false;
    bool repeats = false;  // Whether it is a list or a map.
    bool is_map = false;
  };

  const iceberg::Field* field = nullptr;  // A variant has two leaves.
  std::vector<Step> path;
  size_t width = 0;  // As in Values.
  uint32_t max_definition = 0;
  uint32_t max_repetition = 0;
};

// In the order of a file's columns. `schema` must outlive them.
std::vector<Leaf> LeavesOf(const iceberg::Schema& schema);

struct StoredPage;

// Some entries of one leaf. In a list, the first may continue a row of the run before.
struct LeafRun {
  size_t entries = 0;
  size_t rows = 0;                        // How many of the entries begin one.
  std::span<const uint32_t> definitions;  // Empty if every entry has a value.
  std::span<const uint32_t> repetitions;  // Empty outside lists.
  Values values;
  // Runs that have the same owner here pick from the same values.
  std::shared_ptr<const void> dictionary;
  // If given, compressed bytes that hold these values and no other.
  const StoredPage* page = nullptr;

  // Removes all entries before the start of the next row after `count`, and returns them.
  LeafRun TakeRows(size_t count, const Leaf& leaf);
};

// Writes the digits of a decimal, or an integer, as a leaf of this type stores them.
void PutInteger(Int128 number, const iceberg::Type& type, std::span<char> out);

// Takes leaves out of Arrow's arrays. Each result lasts until the next call.
class Shredder {
 public:
  // `column` is the top-level one of the leaf, and may be a dictionary array. kInvalid if a
  // required field is null.
  Result<LeafRun> Shred(const Leaf& leaf, const arrow::ArrayData& column, int64_t first,
                        int64_t rows);

 private:
  bool Descend(const Leaf::Step& step, const arrow::ArrayData& data, uint32_t level);
  void Expand(const arrow::ArrayData& lists, uint32_t level, uint32_t depth);
  Values ValuesOf(const Leaf& leaf, const arrow::ArrayData& data, Values places);

  // For each entry that has got this far down the path, its index in the array there.
  RawVector<uint32_t> places_;
  RawVector<uint32_t> definitions_;
  RawVector<uint32_t> repetitions_;
  RawVector<uint32_t> spare_[3];
  RawVector<char> converted_;
};

}  // namespace firn::table

#pragma once

#include <span>

#include "table/batches/arrow_bridge.h"

namespace firn::table {

// An order of the rows of several batches.
struct RowOrder {
  // Each has a batch's number above a row's, and other bits above those.
  std::vector<uint64_t> places;
  int row_bits = 0;
  int batch_bits = 0;

  size_t BatchOf(uint64_t place) const {
    return place >> row_bits & ((uint64_t{1} << batch_bits) - 1);
  }
  int64_t RowOf(uint64_t place) const {
    return static_cast<int64_t>(place & ((uint64_t{1} << row_bits) - 1));
  }
};

// What finding the order takes in memory, for each row.
inline constexpr int64_t kOrderBytesPerRow = 2 * sizeof(uint64_t);

// By the bytes of `keys`, one binary array for each batch. No key may be the start of another.
// Equal ones keep their order.
Result<RowOrder> OrderByKeys(std::span<const Column> keys, int threads);

}  // namespace firn::table

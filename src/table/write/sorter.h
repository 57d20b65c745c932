#pragma once

#include <deque>

#include "base/resources.h"
#include "table/batches/batch_spool.h"
#include "table/pages/row_packer.h"

namespace firn::table {

// Sorts rows by their last column, which holds keys as SortKeys makes them. What does not fit in
// the memory goes to disk in sorted runs, which are then merged.
class Sorter {
 public:
  explicit Sorter(Resources resources);

  Status Add(Batch batch);
  // Hands on all rows in order.
  Status Drain(const BatchSink& sink, bool with_keys = false);

 private:
  struct Run {
    BatchSpool pieces;
    size_t read = 0;
  };

  // A run keeps its keys, and its rows stay packed.
  enum class Output { kRun, kRows, kRowsWithKeys };

  Status SortHeld(Output output, const BatchSink& sink);
  Status WriteRun(const std::function<Status(const BatchSink&)>& produce);
  Status Merge(std::vector<Run> runs, Output output, const BatchSink& sink);

  const Resources resources_;
  const int64_t run_bytes_;
  std::shared_ptr<arrow::Schema> schema_;
  std::optional<RowPacker> packer_;
  std::vector<Batch> held_;
  int64_t held_bytes_ = 0;
  std::deque<Run> runs_;
};

}  // namespace firn::table

#pragma once

#include <span>

#include "maintenance/run.h"
#include "table/write/row_dropper.h"

namespace firn::maintenance {

// The rows for which a condition holds, deleted ones too. It searches each data file once.
// `run` and `condition` must outlive it.
class RowSearch {
 public:
  // If files with a match will be rewritten, their bytes count as progress only after that.
  RowSearch(const Run& run, const iceberg::Expression& condition, bool rewrites)
      : run_(run), condition_(condition), rewrites_(rewrites) {}

  // Searches the tasks' files that are new to it, side by side.
  Status Cover(const table::Manifests& table, std::span<const table::ScanTask> tasks);

  const iceberg::Expression& condition() const { return condition_; }
  // It has each file that has been searched.
  const table::RowsByFile& rows() const { return rows_; }

 private:
  const Run& run_;
  const iceberg::Expression& condition_;
  const bool rewrites_;
  table::RowsByFile rows_;
};

}  // namespace firn::maintenance

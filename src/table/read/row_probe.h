#pragma once

#include "iceberg/expression.h"
#include "table/batches/arrow_bridge.h"

namespace firn::table {

// The part of a filter that is quick to test on whole columns: lists of values and ranges, of
// top-level integers, times, strings and binaries. It passes every row that the filter does, and
// may pass others. For one thread.
class RowProbe {
 public:
  // It tests only columns of `schema`. `filter` must outlive it.
  RowProbe(const iceberg::Expression& filter, const iceberg::Schema& schema);

  // The columns that it tests, if any.
  const iceberg::Schema& columns() const { return columns_; }
  // The numbers of the rows that pass. `batch` has those columns, perhaps as dictionary arrays.
  std::vector<int32_t> Passing(const arrow::RecordBatch& batch);

 private:
  struct Test {
    const iceberg::Expression* test;
    int column;
    std::shared_ptr<arrow::ArrayData> dictionary;  // The last one, and which of its entries pass.
    std::vector<uint8_t> passes;
  };

  iceberg::Schema columns_;
  std::vector<Test> tests_;
};

}  // namespace firn::table

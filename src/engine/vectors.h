#pragma once

#include <duckdb/function/table/arrow.hpp>

#include "table/batches/arrow_bridge.h"

namespace firn::engine {

// Turns the Arrow arrays of one column into DuckDB's vectors, without a copy where the two layouts
// agree. A dictionary is converted once for all the arrays that share it, and gets an id, by which
// DuckDB groups, hashes and evaluates each of its entries only once. Calls may throw.
class ColumnVectors {
 public:
  // `type` describes the column's values, and must outlive this object.
  ColumnVectors(duckdb::ClientContext& context, const duckdb::ArrowType& type)
      : context_(&context), type_(&type) {}

  Status SetArray(table::Column column);
  // `out` is valid until the next call of either method.
  void Fill(duckdb::idx_t offset, duckdb::idx_t count, duckdb::Vector& out);

 private:
  Status Export(const arrow::Array& values);
  void Convert(const arrow::ArrayData& values, duckdb::idx_t offset, duckdb::idx_t count,
               duckdb::Vector& out);
  Status SetDictionary(const std::shared_ptr<arrow::ArrayData>& entries);

  duckdb::ClientContext* context_;
  const duckdb::ArrowType* type_;
  table::Column column_;
  std::unique_ptr<duckdb::ArrowArrayScanState> exported_;
  std::shared_ptr<arrow::ArrayData> entries_;
  duckdb::buffer_ptr<duckdb::VectorChildBuffer> dictionary_;  // `entries_`, and then a null.
};

}  // namespace firn::engine

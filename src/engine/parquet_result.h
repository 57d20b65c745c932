#pragma once

#include "engine/engine.h"
#include "table/write/parquet_encoder.h"

namespace firn::engine {

// Writes a result as one Parquet file, with the types that a table of format 3 would give its
// columns. Calls may throw, as Parquet's do.
class ParquetResult {
 public:
  // The file goes to `query.take`. `query` must outlive it.
  ParquetResult(const Query& query, Resources resources);

  // Refuses a column that no table could hold.
  Status Start(const arrow::Schema& columns);
  Status Add(const table::Batch& batch);
  Status Finish();

 private:
  class Output;

  Result<table::Batch> InFileTypes(const table::Batch& batch) const;

  const Resources resources_;
  const table::Settings settings_{.codec = "snappy"};
  const std::shared_ptr<Output> output_;
  iceberg::Schema schema_;
  std::shared_ptr<arrow::Schema> arrow_schema_;
  std::optional<table::Metrics> metrics_;
  std::optional<table::ParquetEncoder> encoder_;
  int64_t group_rows_ = 0;
};

}  // namespace firn::engine

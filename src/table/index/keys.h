// Rows' keys as bytes that compare as the keys do.
#pragma once

#include "table/batches/column_view.h"
#include "table/index/index_cache.h"
#include "table/index/index_file.h"
#include "table/write/column_stats.h"

namespace firn::table {

// The columns of a key, in one batch.
class Keys {
 public:
  static Result<Keys> Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                         std::span<const int32_t> ids);

  std::span<const ColumnView> columns() const { return columns_; }
  bool HasNull(int64_t row) const;
  // Equal for equal keys. It is valid until the next call.
  const std::string& At(int64_t row);

 private:
  std::vector<ColumnView> columns_;
  std::string key_;
};

// Gathers keys into a condition that rules out most files and row groups without them.
class KeyFilter {
 public:
  void Add(const Keys& keys);
  // `ids` are the key's columns in `schema`.
  iceberg::Expression For(const iceberg::Schema& schema, std::span<const int32_t> ids) const;

 private:
  struct Range {
    ColumnStats stats;
    std::vector<iceberg::Value> few;  // All values, in order, while they are few.
    bool is_many = false;
  };

  std::vector<Range> ranges_;
};

// Rows' keys in the form that a Sorter takes, each with what an index holds beside it.
class KeyRows {
 public:
  // The rows of `batch` get the positions from `first` on.
  static Result<Batch> Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                          const KeyColumns& columns, int64_t first);

  // `rows` must come from Of, and outlive it.
  explicit KeyRows(const arrow::RecordBatch& rows);
  IndexEntry operator[](int64_t row) const;

 private:
  const arrow::BinaryArray* keys_;
  const arrow::Int64Array* positions_;
  // Null if the rows have none.
  const arrow::Int64Array* row_ids_;
  const arrow::BinaryArray* carried_;
};

// Whether KeyRows has more than the key and the position for rows of this schema.
bool HasExtras(const iceberg::Schema& schema, const KeyColumns& columns);

}  // namespace firn::table

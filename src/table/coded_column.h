#pragma once

#include "table/arrow_bridge.h"

namespace parquet {
class ColumnReader;
class RowGroupReader;
}  // namespace parquet

namespace firn::table {

// Reads a Parquet column chunk as it is stored: its dictionary once, and then indices into that.
// Calls may throw, as Parquet's do.
class CodedColumn {
 public:
  // Nothing unless every page of the chunk uses the dictionary, and `field`, as Arrow reads the
  // top-level column, is of a plain type.
  static std::optional<CodedColumn> Open(parquet::RowGroupReader& group, int leaf,
                                         std::shared_ptr<arrow::Field> field);

  const std::shared_ptr<arrow::Field>& field() const { return field_; }
  // A dictionary array, whose entries need not all be used.
  Result<Column> Next(int64_t rows);

 private:
  template <class Stored>
  Status Read(int64_t rows, int32_t* indices, int64_t& present);

  std::shared_ptr<parquet::ColumnReader> reader_;
  std::shared_ptr<arrow::Field> field_;
  Column dictionary_;
  std::vector<int16_t> levels_;
};

// The values of a dictionary array; any other column as it is.
Result<Column> Decoded(const Column& column);

}  // namespace firn::table

#pragma once

#include "table/batches/arrow_bridge.h"
#include "table/read/row_ranges.h"

namespace firn::table {

// Consecutive decoded rows of a column of a plain type, in a form that is small and quick to
// unpack: integers and a dictionary's indices take one, two or four bytes if their range allows.
// Once it is filled, it is safe to share between threads.
class PackedColumn {
 public:
  explicit PackedColumn(int64_t first_row) : end_(first_row) {}

  // It copies the rows, which may be a dictionary array.
  Status Append(const arrow::Array& rows);

  int64_t bytes() const { return bytes_; }
  // About the most that one row takes once its dictionary is decoded.
  int64_t row_bytes() const { return row_bytes_; }
  // The row after the last that was appended together with this one.
  int64_t EndOfPiece(int64_t row) const { return PieceOf(row).rows.end; }
  // `rows` must lie within one piece.
  Result<Column> Unpack(RowRange rows) const;

 private:
  struct Piece {
    RowRange rows;
    // If `width` is not 0, its values are their distances from `base`, in so many bytes each.
    std::shared_ptr<arrow::ArrayData> data;
    int64_t base = 0;
    int width = 0;
  };

  const Piece& PieceOf(int64_t row) const;
  void CountDictionary(const std::shared_ptr<arrow::ArrayData>& entries);

  std::vector<Piece> pieces_;
  int64_t end_;
  int64_t bytes_ = 0;
  int64_t row_bytes_ = 16;
};

}  // namespace firn::table

#pragma once

#include "table/read/group_index.h"

namespace firn::table {

// Reads other columns of the same table.
ReadSchema WithColumns(const ReadSchema& target, iceberg::Schema columns);

// `first` is the number of the batch's first row.
using RangeSink = std::function<Status(Batch batch, int64_t first)>;

// Reads some rows of a row group, and decodes only the pages that hold them if the file has a page
// index. A top-level column may come as a dictionary array. Calls may throw, as Parquet's do.
struct RangeReader {
  // Rows are counted from the group's first.
  Status Read(const RowRanges& rows, const ReadSchema& target, const RangeSink& sink) const;

  const storage::ObjectReader& object;
  const ParquetLayout& layout;
  const iceberg::DataFile& file;
  int group = 0;
  GroupIndex& index;
  Resources resources;
  bool is_remote = false;
};

}  // namespace firn::table

#pragma once

#include "table/read/range_reader.h"

namespace firn::table {

// A RangeReader that takes what columns it can from the cache. If most of the share's rows are
// wanted, it decodes them all, and adds the other columns to the cache. Calls may throw.
struct CachingReader {
  // `rows` must lie within the share.
  Status Read(const RowRanges& rows, const ReadSchema& target, const RangeSink& sink) const;

  RangeReader reader;
  FileCache& cache;
  RowRange share;  // The rows of the group that are cached as one.
};

}  // namespace firn::table

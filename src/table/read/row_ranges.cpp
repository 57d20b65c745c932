#include "table/read/row_ranges.h"

#include <algorithm>

namespace firn::table {

void AppendRange(RowRanges& ranges, RowRange more) {
  if (more.start >= more.end) return;
  if (ranges.empty() || ranges.back().end < more.start) {
    ranges.push_back(more);
  } else {
    ranges.back().end = std::max(ranges.back().end, more.end);
  }
}

RowRanges Intersection(const RowRanges& a, const RowRanges& b) {
  RowRanges both;
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end();) {
    AppendRange(both, {std::max(x->start, y->start), std::min(x->end, y->end)});
    ++(x->end < y->end ? x : y);
  }
  return both;
}

RowRanges Difference(const RowRanges& all, const RowRanges& without) {
  RowRanges others;
  int64_t start = 0;
  for (const RowRange& range : without) {
    AppendRange(others, {start, range.start});
    start = range.end;
  }
  AppendRange(others, {start, INT64_MAX});
  return Intersection(all, others);
}

int64_t RowsIn(const RowRanges& ranges) {
  int64_t rows = 0;
  for (const RowRange& range : ranges) rows += range.size();
  return rows;
}

}  // namespace firn::table

#pragma once

#include <cstdint>
#include <vector>

namespace firn::table {

// From `start`, and up to but without `end`.
struct RowRange {
  int64_t start = 0;
  int64_t end = 0;

  int64_t size() const { return end - start; }
  auto operator<=>(const RowRange&) const = default;
};

// They rise, none is empty, and no two touch.
using RowRanges = std::vector<RowRange>;

// `more` must not start before the last range does.
void AppendRange(RowRanges& ranges, RowRange more);
RowRanges Intersection(const RowRanges& a, const RowRanges& b);
RowRanges Difference(const RowRanges& all, const RowRanges& without);
int64_t RowsIn(const RowRanges& ranges);

}  // namespace firn::table

#pragma once

#include <map>

#include <parquet/metadata.h>

#include "iceberg/expression.h"
#include "table/read/file_cache.h"
#include "table/read/row_ranges.h"

namespace firn::table {

// The order of one column's values.
struct ValueOrder {
  int32_t field_id = 0;
  iceberg::Type type;
  bool descending = false;

  // The numbers of files, row groups or pages, beginning with those whose bounds allow the earliest
  // values. Those without a bound come first, and those with only nulls last.
  std::vector<size_t> Rank(size_t count,
                           const std::function<const iceberg::DataFile&(size_t)>& metrics) const;
};

// What a row group's page index and bloom filters say. Rows are counted from the group's first.
// For one thread. Calls may throw, as Parquet's do.
class GroupIndex {
 public:
  struct Page {
    RowRange rows;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // `object` and `layout` must outlive it.
  GroupIndex(const storage::ObjectReader& object, const ParquetLayout& layout, int group)
      : object_(object), layout_(layout), group_(layout.footer.metadata->RowGroup(group)) {}

  const parquet::RowGroupMetaData& group() const { return *group_; }
  // A leaf column's data pages, which lie one after the other. Empty if the file does not say.
  const std::vector<Page>& PagesOf(int leaf);
  // Those of `rows` that may match.
  RowRanges Narrow(const iceberg::Expression& filter, const RowRanges& rows);
  // Those of `rows` in the `count` pages that come first in the order.
  RowRanges FirstPages(const ValueOrder& order, const RowRanges& rows, size_t count);

 private:
  std::string ReadBytes(int64_t offset, int64_t size) const;
  // In step with PagesOf, or empty.
  const std::vector<iceberg::DataFile>& PageMetricsOf(int leaf, int32_t field_id,
                                                      const iceberg::Type& type);
  bool BloomFilterAllows(int leaf, const iceberg::Expression& test) const;

  const storage::ObjectReader& object_;
  const ParquetLayout& layout_;
  const std::unique_ptr<parquet::RowGroupMetaData> group_;
  std::map<int, std::vector<Page>> pages_;
  std::map<int, std::vector<iceberg::DataFile>> metrics_;
};

}  // namespace firn::table

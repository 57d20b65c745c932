#pragma once

#include "table/index/keys.h"
#include "table/write/sorter.h"

namespace firn::table {

// The keys of any number of rows, put in the order that a KeySearch needs. What does not fit in
// memory goes to disk.
class KeySet {
 public:
  // Some of the keys, each once.
  struct Part {
    std::span<const std::string_view> keys;
    std::span<const int64_t> last_rows;  // For each, the last row that has it.
  };

  explicit KeySet(Resources resources);

  // Rows are numbered from 0 on, through all calls. Those with a null in their key are left out.
  Status Add(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
             std::span<const int32_t> key);
  // After the last Add. `superseded`, if given, hears of each row whose key a later row has too.
  Status Sort(const std::function<void(int64_t row)>& superseded = nullptr);
  // After Sort, in order.
  Status ForEachPart(const std::function<Status(const Part&)>& visit) const;

  int64_t rows() const { return rows_; }
  // After Sort: how many different keys there are.
  int64_t size() const { return size_; }
  const KeyFilter& filter() const { return filter_; }

 private:
  Resources resources_;
  std::unique_ptr<Sorter> sorter_;
  BatchSpool parts_;
  KeyFilter filter_;
  int64_t rows_ = 0;
  int64_t size_ = 0;
};

}  // namespace firn::table

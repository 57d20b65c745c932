#pragma once

#include "query/table_relation.h"
#include "table/read/file_cache.h"
#include "table/read/row_diff.h"

namespace firn::query {

// What a query process keeps from one query to the next. Nothing in it depends on who asks.
class ScanCache {
 public:
  // The process's cache, for a query that has so much memory. No other query may be running.
  static ScanCache& ForQuery(int64_t memory);

  table::FileCache files;
  LruCache<iceberg::Value> answers;  // Snapshots' row counts, and columns' extremes.

 private:
  explicit ScanCache(int64_t bytes) : files(bytes / 64 * 63), answers(bytes / 64), bytes_(bytes) {}

  const int64_t bytes_;
};

// The rows of a table as one query sees them.
struct TableRows {
  // What of a filter may be held against statistics.
  iceberg::Expression Prunable(iceberg::Expression filter) const;
  // The data files that may have a match.
  Result<std::vector<table::ScanTask>> Tasks(const iceberg::Expression& filter) const;

  const Visit& visit;
  TableAt at;
  table::Manifests manifests;
  std::optional<table::RowDiff> only;  // If given, there are no others.
  iceberg::Schema schema;              // With the columns of row lineage.
};

// Reads these files of `rows`, which must outlive the result. A variant comes as JSON text.
std::unique_ptr<engine::Reading> ReadingOf(const TableRows& rows, iceberg::Expression filter,
                                           std::vector<table::ScanTask> tasks);

}  // namespace firn::query

#pragma once

#include <list>

#include "table/index/keys.h"
#include "table/snapshot/manifests.h"
#include "table/write/sorter.h"

namespace firn::table {

// The name of the index of a data file. It changes with whatever could change the keys that are
// read from the file.
std::string IndexName(const iceberg::TableMetadata& table, const KeyColumns& columns,
                      const iceberg::ManifestEntry& data);

// What the table's indexes are encrypted under. It is empty unless the table is encrypted.
Result<std::string> IndexSecret(const TableFiles& files);

// As IndexCache::Use, for this version of the table.
KeyColumns UseKey(const Manifests& table, const KeyColumns& wanted);

// See IndexCache::Hold.
IndexCache::Hold HoldNewIndexes(const TableFiles& files);

// Builds the index of one data file from all its rows, in their order. Its arguments must outlive
// it, and `files` must have an index cache.
class IndexBuilder {
 public:
  IndexBuilder(const TableFiles& files, const iceberg::Schema& schema, KeyColumns columns,
               Resources resources);

  const KeyColumns& columns() const { return columns_; }
  Status Add(const arrow::RecordBatch& batch);
  // False if the cache has no room for it.
  Result<bool> Finish(const std::string& name);

 private:
  const TableFiles& files_;
  const iceberg::Schema& schema_;
  const KeyColumns columns_;
  const Path scratch_;
  Sorter sorter_;
  int64_t rows_ = 0;
};

// Indexes a data file while it is written, by each key that its table is searched by. A failure is
// only logged, since a search builds what it lacks. Its arguments must outlive it.
class NewIndexes {
 public:
  NewIndexes(const TableFiles& files, const iceberg::Schema& schema, int64_t expected_rows,
             const Resources& resources);

  bool empty() const { return builders_.empty(); }
  void Add(const arrow::RecordBatch& batch);
  void Finish(std::string_view uri);

 private:
  const iceberg::Schema& schema_;
  std::list<IndexBuilder> builders_;
};

}  // namespace firn::table

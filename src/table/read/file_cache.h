#pragma once

#include <atomic>

#include <parquet/arrow/schema.h>

#include "base/lru_cache.h"
#include "iceberg/manifest.h"
#include "table/read/packed_column.h"
#include "table/read/parquet_batches.h"
#include "table/table_files.h"

namespace firn::table {

// A Parquet file's footer, parsed.
struct ParquetLayout {
  int64_t id = 0;  // No other file, or other version of this one, has it.
  ParsedFooter footer;
  parquet::arrow::SchemaManifest columns;
  std::shared_ptr<arrow::Schema> schema;
  std::vector<int64_t> group_starts;  // Each row group's first row, and then the number of rows.
};

// Keeps what one query after another reads of Parquet data files: footers, decoded columns, and
// from a remote store the bytes too. It is all in memory, so nothing that is encrypted in the store
// lies plain on a disk. Safe to share between threads.
class FileCache {
 public:
  struct File {
    std::shared_ptr<storage::ObjectReader> object;
    std::shared_ptr<const ParquetLayout> layout;
  };

  explicit FileCache(int64_t bytes)
      : remote_(bytes / 32), layouts_(bytes / 32 * 3), contents_(bytes / 32 * 28) {}

  // `data` must be of a committed snapshot. kInvalid if the file does not have the entry's rows.
  // The result must not outlive the cache.
  Result<File> Open(const TableFiles& files, const iceberg::ManifestEntry& data);
  // For a file that could not be read, and may be repaired.
  void Forget(const TableFiles& files, const iceberg::ManifestEntry& data);

  // Null if it is not there.
  std::shared_ptr<const PackedColumn> FindColumn(const std::string& key);
  void AddColumn(const std::string& key, std::shared_ptr<const PackedColumn> column);

  // A query adds columns only while all that it has used fits. So one that reads more than the
  // cache holds does not push out its own first columns, and finds those when it is repeated.
  void BeginQuery();
  bool HasRoom() const { return used_by_query_ < contents_.capacity() / 8 * 7; }
  void CountUse(int64_t bytes) { used_by_query_ += bytes; }

 private:
  class RemoteObject;

  // A block of a remote file, or a column.
  struct Content {
    std::string block;
    std::shared_ptr<const PackedColumn> column;
    mutable std::atomic<int64_t> last_query;
  };

  std::shared_ptr<const Content> Find(const std::string& key);

  Result<std::shared_ptr<storage::ObjectReader>> OpenRemote(const TableFiles& files,
                                                            const iceberg::ManifestEntry& data);

  LruCache<std::shared_ptr<storage::ObjectReader>> remote_;
  LruCache<ParquetLayout> layouts_;
  LruCache<Content> contents_;
  std::atomic<int64_t> query_ = 0;
  std::atomic<int64_t> used_by_query_ = 0;
  std::atomic<int64_t> opened_ = 0;
};

}  // namespace firn::table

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
  std::string id;  // No other file, or other version of this one, has it.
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

  explicit FileCache(int64_t bytes) : entries_(bytes) {}

  // `data` must be of a committed snapshot. kInvalid if the file does not have the entry's rows.
  // The result must not outlive the cache.
  Result<File> Open(const TableFiles& files, const iceberg::ManifestEntry& data);
  // For a file that could not be read, and may be repaired.
  void Forget(const TableFiles& files, const iceberg::ManifestEntry& data);

  // Null if it is not there.
  std::shared_ptr<const PackedColumn> FindColumn(const std::string& key);
  // Its bytes must have been counted with CountUse.
  void AddColumn(const std::string& key, std::shared_ptr<const PackedColumn> column);

  // A query adds columns only while all that it has used fits. So one that reads more than the
  // cache holds does not push out its own first columns, and finds those when it is repeated.
  void BeginQuery();
  bool HasRoom() const { return used_by_query_ < entries_.capacity() / 8 * 7; }
  void CountUse(int64_t bytes) { used_by_query_ += bytes; }

 private:
  class RemoteObject;
  using ObjectPtr = std::shared_ptr<storage::ObjectReader>;

  struct Entry {
    std::shared_ptr<const void> value;  // The first word of its key says of which type.
    int64_t bytes = 0;
    mutable std::atomic<int64_t> last_query;
  };

  template <class T>
  std::shared_ptr<const T> Find(const std::string& key);
  void Add(const std::string& key, std::shared_ptr<const void> value, int64_t bytes);

  int64_t BlockBytesFor(int64_t file_bytes) const;
  Result<ObjectPtr> OpenRemote(const TableFiles& files, const iceberg::ManifestEntry& data);
  Result<ObjectPtr> OpenForeign(const TableFiles& files, const iceberg::ManifestEntry& data);

  LruCache<Entry> entries_;
  std::atomic<int64_t> query_ = 0;
  std::atomic<int64_t> used_by_query_ = 0;
  std::atomic<int64_t> opened_ = 0;
};

}  // namespace firn::table

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/result.h"
#include "storage/object_store.h"
#include "storage/s3_uri.h"
#include "table/checksums.h"

namespace firn::storage {
class TieredStore;
class Vault;
}  // namespace firn::storage

namespace firn::table {

class IndexCache;

// The code of an error that is the fault of a file, which is missing or damaged. The message names
// the file.
inline constexpr std::string_view kUnreadableFile = "UnreadableFile";

// A place in a table's folder, such as "data/a.parquet".
struct TablePath {
  std::string table_id;
  std::string path;

  // Nothing unless `key` is in a table's folder.
  static std::optional<TablePath> OfKey(std::string_view key);
  std::string Key() const;
};

// The files that tables were imported with in place. They are only ever read.
class LinkedFiles {
 public:
  virtual ~LinkedFiles() = default;
  virtual Result<bool> Covers(std::string_view table_id, std::string_view uri) const = 0;
  // kInvalid unless it covers the file.
  virtual Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view table_id,
                                                              std::string_view uri) const = 0;
};

// A store, and the URI by which Iceberg files and S3 clients know it.
struct Warehouse {
  storage::ObjectStore& store;
  std::string bucket;
  std::string prefix;                     // Empty, or ends in '/'.
  storage::Vault* vault = nullptr;        // Null where nothing is encrypted.
  storage::TieredStore* tiers = nullptr;  // Null unless firn itself moves cold files.
  // If set, it hears the key of each file that is read through TableFiles.
  std::function<void(std::string_view)> on_read;
  const LinkedFiles* linked = nullptr;
  Path scratch;                   // For readers, whose pages may not fit in memory.
  IndexCache* indexes = nullptr;  // Null where none are kept.
  mutable FreshChecksums checksums;

  std::string Uri(std::string_view key) const;
  // Nothing if `uri` is elsewhere.
  std::optional<std::string> KeyOf(std::string_view uri) const;
  std::optional<TablePath> PlaceOf(std::string_view uri) const {
    return KeyOf(uri).and_then(TablePath::OfKey);
  }
};

// New files that wait in memory, to be stored together.
using HeldFiles = std::vector<storage::NewObject>;

// What the store has answered, for a reader that learns by other means when a file changes.
struct SeenFiles {
  LruCache<std::string> bytes{32 * kMiB};
  LruCache<int64_t> sizes{100'000};
};

// One table's folder, and what it was imported from in place. Every read of a table goes through
// here, so a manifest that names a file elsewhere cannot make firn touch it.
class TableFiles {
 public:
  // `warehouse` must outlive it.
  TableFiles(const Warehouse& warehouse, std::string table_id)
      : warehouse_(&warehouse), table_id_(std::move(table_id)) {}

  const std::string& table_id() const { return table_id_; }
  storage::ObjectStore& store() const { return warehouse_->store; }
  const Path& scratch() const { return warehouse_->scratch; }
  IndexCache* indexes() const { return warehouse_->indexes; }
  storage::Vault* vault() const { return warehouse_->vault; }
  FreshChecksums& checksums() const { return warehouse_->checksums; }
  // Its key, without a slash at the end.
  std::string Folder() const;
  std::string Location() const;
  std::string Uri(std::string_view path) const;
  std::string Key(std::string_view path) const;

  // Whether `uri` is not in firn's storage at all.
  bool IsForeign(std::string_view uri) const { return !warehouse_->KeyOf(uri); }
  // Whether it is foreign, but can be read as this table's.
  Result<bool> IsLinked(std::string_view uri) const;
  // The path of `uri` in this table's folder, or kInvalid.
  Result<std::string> PathOf(std::string_view uri) const;

  Result<std::string> Read(std::string_view uri, int64_t limit) const;
  Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view uri) const;
  Result<int64_t> SizeOf(std::string_view uri) const;
  // As Read, but unpacks a file that is in gzip, as a metadata file may be.
  Result<std::string> ReadUnzipped(std::string_view uri, int64_t limit) const;

  // Writes a new file, and returns its URI. `path` must hold a new UUID: a store may not check it.
  Result<std::string> Create(std::string_view path, std::string_view bytes) const;

  // The same folder, where Create only adds to `held`, and Read looks there first.
  TableFiles Holding(HeldFiles& held) const;
  // Writes them, and empties `held`.
  Status Store(HeldFiles& held) const;
  // The same folder, where Read and SizeOf ask the store once. Null remembers nothing.
  TableFiles Remembering(SeenFiles* seen) const;

 private:
  const Warehouse* warehouse_;
  std::string table_id_;
  HeldFiles* held_ = nullptr;
  SeenFiles* seen_ = nullptr;
};

}  // namespace firn::table

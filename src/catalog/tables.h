#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/lru_cache.h"
#include "catalog/context.h"
#include "catalog/feed.h"
#include "catalog/names.h"
#include "iceberg/table_metadata.h"

namespace firn::catalog {

inline constexpr int64_t kMaxMetadataBytes = 64 * kMiB;

enum class TableState {
  kStaged,  // Has a folder for its first files, but no name yet.
  kLive,
  kDropped,  // Its files stay.
  kPurged,   // Its files are being removed.
};

// A table's row in the database.
struct TableRecord {
  std::string id;
  TableName name;
  TableState state = TableState::kStaged;
  int64_t version = 0;
  std::string metadata_path;
  int64_t overwrites = 0;
};

// One published version of a table. It never changes.
struct TableVersion {
  table::TableFiles files;
  int64_t version = 0;
  std::string metadata_location;
  iceberg::TableMetadata metadata;
  std::string json;  // The metadata file's text.
};
using TablePtr = std::shared_ptr<const TableVersion>;

// Finds, loads and names tables. Their content changes only through the Committer.
class Tables {
 public:
  Tables(Context context, Feed& feed, int64_t cache_bytes)
      : context_(context), feed_(feed), cache_(cache_bytes) {}

  // The live table of that name.
  Result<TableRecord> Find(const TableName& name) const;
  // The table with that id, in any state.
  Result<TableRecord> FindById(std::string_view id) const;
  Result<std::vector<TableRecord>> List(const NamespaceName& space, const Page& page) const;
  Result<std::vector<TableRecord>> ListBucket(std::string_view bucket) const;

  // The version that `record` points to, which must be that of a table that was once live.
  Result<TablePtr> Load(const TableRecord& record) const;
  // The newest version of a table that is live.
  Result<TablePtr> LoadById(std::string_view id) const;
  void Remember(const TablePtr& table) const;

  // Reserves a folder for a table that is to get this name, which must be free.
  Result<TableRecord> Stage(const TableName& name, std::string id);
  Status Rename(const TableName& from, const TableName& to);
  Status Drop(const TableName& name, bool purge);

 private:
  Context context_;
  Feed& feed_;
  mutable LruCache<TableVersion> cache_;
};

// For use inside another transaction. Fails unless the namespace exists and the name is not taken.
Status RequireFreeName(db::Session& session, const TableName& name);

}  // namespace firn::catalog

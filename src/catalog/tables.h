#pragma once

#include <memory>
#include <string>
#include <vector>

#include "access/unsaved.h"
#include "base/lru_cache.h"
#include "catalog/context.h"
#include "catalog/names.h"
#include "catalog/table_changes.h"
#include "catalog/traits.h"
#include "iceberg/table_metadata.h"
#include "wire/arn.h"

namespace firn::catalog {

inline constexpr int64_t kMaxMetadataBytes = 64 * kMiB;

// The code of an error that is the fault of a metadata file, and not of the store.
inline constexpr std::string_view kBrokenMetadata = "BrokenMetadata";

// Tables and views share their names, and each has a folder.
enum class Kind { kTable, kView };

enum class TableState {
  kStaged,  // Has a folder for its first files, but no name yet.
  kLive,
  kDropped,   // Its files stay until they are swept.
  kReleased,  // Unregistered: its files stay for good.
  kPurged,    // Its files are being removed.
};
std::string_view NameOf(TableState state);

// A table's or view's row in the database.
struct TableRecord {
  std::string id;
  TableName name;
  Kind kind = Kind::kTable;
  TableState state = TableState::kStaged;
  int64_t version = 0;
  std::string metadata_path;  // Empty before its first commit.
  int64_t overwrites = 0;
  int64_t created_ms = 0;
  int64_t modified_ms = 0;
  std::string source;  // Of a replica: its source table's ARN, or what it is imported from.
  bool is_tiered = false;

  bool IsReplica() const { return !source.empty(); }
  // A replica that an import keeps in step.
  bool IsFollower() const { return IsReplica() && !wire::Arn::IsMeant(source); }
};

// Whether a change needs the table to be still at the version of the record that is given.
enum class IfChanged { kProceed, kFail };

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
  Tables(Context context, TableChanges& changes, int64_t cache_bytes)
      : context_(context), changes_(changes), cache_(cache_bytes) {}

  const Context& context() const { return context_; }
  // `table` must outlive the result.
  table::Manifests ManifestsOf(const TableVersion& table) const {
    return {table.files, table.metadata, context_.manifests};
  }

  // The live one of that name.
  Result<TableRecord> Find(const TableName& name, Kind kind = Kind::kTable) const;
  // The one with that id, in any state.
  Result<TableRecord> FindById(std::string_view id) const;
  // The bucket's live replica of `source`, or else the one that is staged under `name`.
  Result<std::optional<TableRecord>> FindReplica(std::string_view source,
                                                 const TableName& name) const;
  Result<std::vector<TableRecord>> List(const NamespaceName& space, const Page& page,
                                        Kind kind = Kind::kTable) const;
  // Tables by namespace and name, and the newest first of dropped ones that share both.
  // `page.after` comes from PageKey.
  Result<std::vector<TableRecord>> ListBucket(std::string_view bucket, const Page& page = {},
                                              TableState state = TableState::kLive) const;
  static std::string PageKey(const TableName& name);

  // The version that `record` points to.
  Result<TablePtr> Load(const TableRecord& record) const;
  // The same from the store, whatever is cached.
  Result<TablePtr> Read(const TableRecord& record) const;
  // The newest version of a table that is live.
  Result<TablePtr> LoadById(std::string_view id) const;
  void Remember(const TablePtr& table) const;

  // Makes a row without metadata, which reserves the folder `id`. The name must be free.
  Result<TableRecord> Reserve(const TableName& name, const std::string& id,
                              TableState state = TableState::kStaged, Kind kind = Kind::kTable,
                              const Traits& traits = {});
  // As Reserve, for a staged one whose name need not be free yet, nor its namespace exist.
  Result<TableRecord> ReserveAhead(const TableName& name, Kind kind);
  // The folder of a metadata file that is to be registered under `name`.
  Result<TableRecord> FindForRegistering(const TableName& name, std::string_view metadata_uri,
                                         Kind kind);
  Status Rename(const TableRecord& record, const TableName& to,
                IfChanged if_changed = IfChanged::kProceed);
  // Takes it from the record's state to a later one, unless it has a locked snapshot.
  Status Retire(const TableRecord& record, TableState state,
                IfChanged if_changed = IfChanged::kProceed);
  // These two give the same as part of another transaction, a TableChanges::Write. In that the
  // table must by then have the record's name.
  Result<db::Database::Work> Renaming(const TableRecord& record, const TableName& to,
                                      IfChanged if_changed = IfChanged::kProceed);
  db::Database::Work Retiring(const TableRecord& record, TableState state,
                              IfChanged if_changed = IfChanged::kProceed);
  // Makes a replica an ordinary table, for good.
  Status Promote(const TableRecord& record);

 private:
  Result<TableRecord> Insert(const TableName& name, const std::string& id, TableState state,
                             Kind kind, const Traits& traits, bool needs_name);

  Context context_;
  TableChanges& changes_;
  mutable LruCache<TableVersion> cache_;
};

// As Tables::FindById, inside another transaction.
Result<TableRecord> FindTable(db::Session& session, std::string_view id);
// Those of the two that exist, in one statement.
Result<std::vector<TableRecord>> FindBoth(db::Session& session, std::string_view id,
                                          std::string_view other_id);
// For use inside another transaction. Fails unless the namespace exists and the name is not taken.
Status RequireFreeName(db::Session& session, const TableName& name, Kind kind);

// For use inside another transaction: makes `next` of `record`, and makes it live. The
// transaction fails with kLostSwap as its code if the row or a file in its folder has changed since
// `record` was read.
Status SwapVersion(db::Session& session, const TableRecord& record, const TableRecord& next,
                   access::Save save = access::Save::kBeforeAnswer);
// For use inside another transaction: each commit to the table that has passed its checks, but is
// not published yet, is checked again.
Status RecheckCommits(db::Session& session, std::string_view table_id);
// For use inside another transaction: the table is a replica or a follower no longer.
Status ClearSource(db::Session& session, std::string_view table_id);
inline constexpr std::string_view kLostSwap = "LostSwap";
Failure LostSwap();

}  // namespace firn::catalog

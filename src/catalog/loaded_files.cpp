#include "catalog/loaded_files.h"

#include <unordered_set>

namespace firn::catalog {
namespace {

using iceberg::Snapshot;

// Whether no row from before the snapshot is left in it.
bool StartsAfresh(const Snapshot& snapshot) {
  const auto total = snapshot.summary.find("total-records");
  const bool emptied = total != snapshot.summary.end() && total->second == "0" &&
                       snapshot.summary.contains("deleted-records");
  return emptied || snapshot.summary.contains(kReplacesAll);
}

// The retained snapshots whose rows main builds on.
class MainLine {
 public:
  explicit MainLine(const iceberg::TableMetadata& table) {
    for (const Snapshot* snapshot : table.Ancestry(table.Head())) {
      ids_.insert(snapshot->id);
      oldest_ = snapshot;
      if (StartsAfresh(*snapshot)) {
        fresh_ = true;
        return;
      }
    }
  }

  // Expiry may have cut the line between the head and an older snapshot that a tag keeps.
  bool Has(const Snapshot& snapshot) const {
    if (ids_.contains(snapshot.id)) return true;
    return GoesOn() && snapshot.timestamp_ms < oldest_->timestamp_ms &&
           snapshot.parent_id != oldest_->parent_id;
  }
  // Whether it goes on among the snapshots that have expired.
  bool GoesOn() const { return oldest_ != nullptr && oldest_->parent_id && !fresh_; }

 private:
  std::unordered_set<int64_t> ids_;
  const Snapshot* oldest_ = nullptr;
  bool fresh_ = false;
};

}  // namespace

Result<std::optional<LoadedFile>> FindLoaded(db::Database& database, const std::string& table_id,
                                             const iceberg::TableMetadata& table,
                                             std::string_view sha256) {
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT name, snapshot_id, at_ms FROM loaded_files WHERE table_id = "
                               "? AND sha256 = ? ORDER BY at_ms DESC",
                               {table_id, sha256}))) {
    const MainLine main(table);
    const Snapshot* snapshot = table.FindSnapshot(row.Int(1));
    if (snapshot == nullptr ? main.GoesOn() : main.Has(*snapshot))
      return LoadedFile{std::string(sha256), row.Text(0), row.Int(1), row.Int(2)};
  }
  return std::nullopt;
}

Status ForgetLoadedNames(db::Database& database, const std::string& table_id) {
  FIRN_TRY(database.Execute("UPDATE loaded_files SET name = '' WHERE table_id = ?", {table_id}));
  return {};
}

void LoadedFilesChange::NoteLoad(const Snapshot& snapshot, std::span<const LoadedFile> files) {
  for (const LoadedFile& file : files)
    added_.push_back({file.sha256, file.name, snapshot.id, snapshot.timestamp_ms});
}

void LoadedFilesChange::NoteExpiry(const iceberg::TableMetadata& before,
                                   const iceberg::TableMetadata& after) {
  std::unordered_set<int64_t> kept;
  for (const auto& snapshot : after.snapshots) kept.insert(snapshot->id);
  // Once a snapshot has expired, nothing else tells what it meant for the loads.
  const MainLine main(before);
  for (const auto& snapshot : before.snapshots) {
    if (kept.contains(snapshot->id)) continue;
    if (!main.Has(*snapshot)) {
      undone_.push_back(snapshot->id);
    } else if (StartsAfresh(*snapshot) || !snapshot->parent_id) {
      emptied_ms_ = std::max(emptied_ms_.value_or(0), snapshot->timestamp_ms);
    }
  }
}

Status LoadedFilesChange::Apply(db::Session& session, const std::string& table_id) const {
  for (const int64_t id : undone_) {
    FIRN_TRY(session.Execute("DELETE FROM loaded_files WHERE table_id = ? AND snapshot_id = ?",
                             {table_id, id}));
  }
  if (emptied_ms_) {
    FIRN_TRY(session.Execute("DELETE FROM loaded_files WHERE table_id = ? AND at_ms < ?",
                             {table_id, emptied_ms_}));
  }
  for (const LoadedFile& file : added_) {
    FIRN_TRY(
        session.Execute("INSERT INTO loaded_files VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
                        {table_id, file.sha256, file.snapshot_id, file.name, file.at_ms}));
  }
  return {};
}

}  // namespace firn::catalog

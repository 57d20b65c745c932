#include "load/loaded_files.h"

#include <ranges>
#include <unordered_map>

#include "access/unsaved.h"
#include "base/clock.h"
#include "table/marks.h"

// Main's ancestors tell what has become of a load, as far back as they follow each other without a
// gap. When expiry cuts that line, the commit writes into the records what the older part told.
//
// A checksum is marked as unsaved together with the table's id. Tables that have loaded the same
// files would otherwise lock the same marks, in any order, and deadlock.
namespace firn::load {
namespace {

using iceberg::Snapshot;

bool RemovesRows(const Snapshot& snapshot) {
  return snapshot.Operation() != "append" && snapshot.Operation() != "replace" &&
         !snapshot.summary.contains(table::kRemovesForGood);
}

// Whether no row from before the snapshot is left in it.
bool StartsAfresh(const Snapshot& snapshot) {
  const auto total = snapshot.summary.find("total-records");
  const bool emptied = total != snapshot.summary.end() && total->second == "0" &&
                       snapshot.summary.contains("deleted-records") && RemovesRows(snapshot);
  return emptied || snapshot.summary.contains(kReplacesAll) || !snapshot.parent_id;
}

// A load, and the times of the first later snapshots that removed some rows, and all rows.
struct LoadFate {
  // From a row that starts with these columns.
  static LoadFate Of(const db::Row& row) {
    return {row.Int(0), row.Int(1), row.Int(2), row.Int(3)};
  }

  int64_t snapshot_id = 0;
  int64_t at_ms = 0;
  int64_t removed_ms = kNever;
  int64_t undone_ms = kNever;  // The load's own time, if it was rolled back.

  bool operator==(const LoadFate&) const = default;
};

// Snapshots of main, each the child of the one before.
class MainLine {
 public:
  explicit MainLine(std::span<const Snapshot* const> newest_first) {
    int64_t removed_ms = kNever;
    int64_t undone_ms = kNever;
    for (const Snapshot* snapshot : newest_first) {
      fates_[snapshot->id] = {snapshot->id, snapshot->timestamp_ms, removed_ms, undone_ms};
      if (RemovesRows(*snapshot)) removed_ms = snapshot->timestamp_ms;
      if (StartsAfresh(*snapshot)) undone_ms = snapshot->timestamp_ms;
      start_ms_ = snapshot->timestamp_ms;
    }
    of_older_ = {.removed_ms = removed_ms, .undone_ms = undone_ms};
  }

  LoadFate FateOf(LoadFate recorded) const {
    if (const auto own = fates_.find(recorded.snapshot_id); own != fates_.end()) return own->second;
    if (recorded.at_ms > start_ms_)
      return {recorded.snapshot_id, recorded.at_ms, kNever, recorded.at_ms};
    // A later time was recorded from snapshots that are in this line again, or were rolled back.
    if (recorded.removed_ms > start_ms_) recorded.removed_ms = of_older_.removed_ms;
    if (recorded.undone_ms > start_ms_) recorded.undone_ms = of_older_.undone_ms;
    return recorded;
  }

  // FateOf changes no record whose times are all before this.
  int64_t FirstChangeMs() const {
    return of_older_.removed_ms == kNever && of_older_.undone_ms == kNever ? start_ms_ : 0;
  }

 private:
  std::unordered_map<int64_t, LoadFate> fates_;
  LoadFate of_older_;
  int64_t start_ms_ = 0;
};

// Records what `cut_off` tells of the loads up to `end_ms`. Main's line starts at `start_ms` now.
Status RecordFates(db::Session& session, const std::string& table_id, const MainLine& cut_off,
                   int64_t end_ms, int64_t start_ms) {
  const int64_t from_ms = cut_off.FirstChangeMs();
  for (const db::Row& row : FIRN_TRY(session.Query(
           "SELECT DISTINCT snapshot_id, at_ms, removed_ms, undone_ms FROM loaded_files WHERE "
           "table_id = ? AND at_ms <= ? AND (at_ms >= ? OR (removed_ms >= ? AND removed_ms < ?) OR "
           "(undone_ms >= ? AND undone_ms < ?))",
           {table_id, end_ms, from_ms, from_ms, kNever, from_ms, kNever}))) {
    LoadFate fate = cut_off.FateOf(LoadFate::Of(row));
    // A snapshot from a clock that ran ahead is still older than its children.
    for (int64_t* time : {&fate.at_ms, &fate.removed_ms, &fate.undone_ms}) {
      if (*time != kNever) *time = std::min(*time, start_ms);
    }
    if (fate == LoadFate::Of(row)) continue;
    FIRN_TRY(access::NoteUnsavedAll(
        session,
        "UPDATE loaded_files SET at_ms = ?, removed_ms = ?, undone_ms = ? WHERE table_id = ? AND "
        "snapshot_id = ? RETURNING sha256 || table_id",
        {fate.at_ms, fate.removed_ms, fate.undone_ms, table_id, fate.snapshot_id}));
  }
  return {};
}

}  // namespace

Result<std::optional<LoadedFile>> FindLoaded(db::Database& database, const std::string& table_id,
                                             const iceberg::TableMetadata& table,
                                             std::string_view branch, std::string_view sha256) {
  const std::vector<db::Row> loads =
      FIRN_TRY(database.Query("SELECT snapshot_id, at_ms, removed_ms, undone_ms, name FROM "
                              "loaded_files WHERE table_id = ? AND sha256 = ? ORDER BY at_ms DESC",
                              {table_id, sha256}));
  if (loads.empty()) return std::nullopt;
  const MainLine line(table.Ancestry(table.BaseOf(branch)));
  for (const db::Row& row : loads) {
    const LoadFate fate = line.FateOf(LoadFate::Of(row));
    if (fate.undone_ms == kNever)
      return LoadedFile{std::string(sha256), row.Text(4), fate.at_ms, fate.removed_ms != kNever};
  }
  return std::nullopt;
}

Status ForgetLoadedNames(db::Database& database, const std::string& table_id) {
  FIRN_TRY(database.Execute("UPDATE loaded_files SET name = '' WHERE table_id = ?", {table_id}));
  return {};
}

Status NoteLoadedFiles(db::Session& session, const std::string& table_id, int64_t snapshot_id,
                       int64_t at_ms, std::span<const LoadedFile> files) {
  std::vector<db::Parameter> values;
  std::set<std::string> marks;
  for (const LoadedFile& file : files) {
    values.insert(values.end(), {table_id, file.sha256, snapshot_id, file.name, at_ms});
    marks.insert(file.sha256 + table_id);
  }
  const db::Bulk insert{.sql =
                            "INSERT INTO loaded_files (table_id, sha256, snapshot_id, name, at_ms) "
                            "VALUES {} ON CONFLICT DO NOTHING",
                        .row = "(?, ?, ?, ?, ?)"};
  FIRN_TRY(insert.Send(session, values));
  return access::NoteUnsaved(session, marks);
}

db::Database::Work NoteExpiredLoads(const std::string& table_id,
                                    const iceberg::TableMetadata& before,
                                    const iceberg::TableMetadata& after) {
  const std::vector<const Snapshot*> line = after.Ancestry(after.Head());
  if (line.empty()) return nullptr;
  const Snapshot& first = *line.back();
  // There is none if main still starts where it did, or if it was moved to another line.
  const std::vector<const Snapshot*> cut_off =
      before.Ancestry(before.FindSnapshot(first.parent_id));
  const bool is_new = before.FindSnapshot(first.id) == nullptr;
  if (cut_off.empty() || (!is_new && !before.IsAncestor(first.id, before.Head()))) return nullptr;
  int64_t end_ms = first.timestamp_ms;
  for (const Snapshot* each : cut_off) end_ms = std::max(end_ms, each->timestamp_ms);
  int64_t oldest_ms = kNever;
  for (const auto& each : after.snapshots) oldest_ms = std::min(oldest_ms, each->timestamp_ms);
  return [table_id, told = MainLine(cut_off), end_ms, start_ms = first.timestamp_ms,
          oldest_ms](db::Session& session) -> Status {
    FIRN_TRY(RecordFates(session, table_id, told, end_ms, start_ms));
    // No rollback can bring these loads back.
    return access::NoteUnsavedAll(session,
                                  "DELETE FROM loaded_files WHERE table_id = ? AND undone_ms < ? "
                                  "RETURNING sha256 || table_id",
                                  {table_id, oldest_ms});
  };
}

Status ForgetLoadedFiles(db::Session& session, const std::string& table_id) {
  return access::NoteUnsavedAll(
      session, "DELETE FROM loaded_files WHERE table_id = ? RETURNING sha256 || table_id",
      {table_id});
}

}  // namespace firn::load

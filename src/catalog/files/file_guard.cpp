#include "catalog/files/file_guard.h"

#include <deque>
#include <ranges>

#include "base/digest.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "catalog/drops.h"
#include "catalog/feature.h"

namespace firn::catalog {
namespace {

using table::TablePath;

// By then every commit that saw the file has long ended, and a new one finds it missing.
constexpr int64_t kTombstoneMs = kDayMs;

std::vector<std::string> TombstoneKeys(const Paths& paths) {
  return {std::from_range, std::views::transform(paths, TombstoneKey)};
}

// One delete or overwrite of each path can no longer land.
Status DecrementPending(db::Session& session, std::string_view table_id, const Paths& paths) {
  return db::Bulk{
      "UPDATE tombstones SET pending = pending - 1 "
      "WHERE table_id = ? AND path IN ({}) AND pending > 0",
      {table_id}}
      .Send(session, db::ValuesOf(TombstoneKeys(paths)));
}

Status RequireSettled(db::Session& session, const TablePath& place, int64_t now_ms) {
  if (!FIRN_TRY(session.QueryOne(
          "SELECT 1 FROM tombstones WHERE table_id = ? AND path = ? AND pending > 0 AND at_ms > ?",
          {place.table_id, TombstoneKey(place.path), now_ms - kSettleMs}))) {
    return {};
  }
  return Unavailable(
      "an earlier delete or overwrite of '{}' has not ended and may still land; use another name, "
      "or wait {} s",
      place.Key(), kSettleMs / kSecondMs);
}

// Unless another change, on any server, may still land. Counting the overwrite makes a commit that
// checked the old bytes check again.
Status ClearTombstone(db::Session& session, const TablePath& place, int64_t now_ms) {
  if (FIRN_TRY(session.Execute(
          "DELETE FROM tombstones WHERE table_id = ? AND path = ? AND (pending = 0 OR at_ms <= ?)",
          {place.table_id, TombstoneKey(place.path), now_ms - kSettleMs})) > 0) {
    return RecheckCommits(session, place.table_id);
  }
  return {};
}

// Only for the paths that are not referenced, which it returns.
Result<Paths> AddTombstones(db::Session& session, std::string_view table_id, Paths paths,
                            int64_t now_ms) {
  for (const std::string& path : FIRN_TRY(ReferencedAmong(session, table_id, db::ValuesOf(paths))))
    paths.erase(path);
  if (paths.empty()) return paths;
  const std::vector<std::string> keys = TombstoneKeys(paths);
  std::vector<db::Parameter> values;
  for (const std::string& key : keys) values.insert(values.end(), {table_id, key, now_ms});
  const db::Bulk insert{
      "INSERT INTO tombstones VALUES {} ON CONFLICT (table_id, path) DO UPDATE SET "
      "pending = CASE WHEN tombstones.at_ms > ? THEN tombstones.pending + 1 ELSE 1 END, "
      "at_ms = excluded.at_ms",
      {now_ms - kSettleMs},
      "(?, ?, 1, ?)"};
  FIRN_TRY(insert.Send(session, values));
  // Old tombstones of any table go, a few more than have come.
  FIRN_TRY(session.Send(
      "DELETE FROM tombstones WHERE " +
          session.UnlockedRows("tombstones", "table_id, path", "at_ms < ? ORDER BY at_ms LIMIT ?"),
      {now_ms - kTombstoneMs, std::ssize(paths) + 100}));
  return paths;
}

// Once the files are surely gone.
Status FinishDelete(db::Session& session, std::string_view table_id, const Paths& paths) {
  FIRN_TRY(DecrementPending(session, table_id, paths));
  for (const char* name : {"objects", "noncurrent_files", "spent_metadata", "file_tiers"})
    FIRN_TRY(DeletePaths(session, name, table_id, db::ValuesOf(paths)));
  return {};
}

// After a change that failed. If it may yet land, the tombstone must stay.
Failure Abandon(const Context& context, const TablePath& place, const Error& error) {
  if (error.kind != ErrorKind::kOutcomeUnknown) {
    LogIfFailed("lifting a tombstone",
                context.database.WriteFor({place.table_id}, [&](db::Session& session) -> Status {
                  FIRN_TRY(DecrementPending(session, place.table_id, {place.path}));
                  return ClearTombstone(session, place, context.clock.NowMs());
                }));
  }
  return Failure(error);
}

}  // namespace

Status DropSettledTombstones(db::Session& session, std::string_view table_id) {
  return session.Send("DELETE FROM tombstones WHERE table_id = ? AND pending = 0", {table_id});
}

Result<TablePath> FileGuard::PlaceForWriting(std::string_view key) const {
  FIRN_TRY(storage::CheckKey(key));
  std::optional<TablePath> place = TablePath::OfKey(key);
  const Result<TableRecord> record = tables_.FindById(place ? place->table_id : "");
  if (Is(record, ErrorKind::kNotFound) || FIRN_TRY(record).state > TableState::kLive) {
    return Forbidden("{} is in no table's location; create a table, and write under its location",
                     context_.warehouse.Uri(key));
  }
  FIRN_TRY(context_.features.CheckNotReserved(place->path));
  return *std::move(place);
}

Result<StoredObject> FileGuard::Describe(storage::ObjectInfo info) const {
  const TablePath place = TablePath::OfKey(info.key).value_or(TablePath());
  const auto row =
      FIRN_TRY(context_.database.QueryOne("SELECT etag, crc64, headers, upload_id FROM objects "
                                          "WHERE table_id = ? AND path = ? AND version = ?",
                                          {place.table_id, place.path, info.version}));
  ObjectFacts facts;
  if (row) {
    Properties headers = FIRN_TRY(As<Properties>(FIRN_TRY(ParseJson(row->Text(2)))));
    facts = {row->Text(0), row->Text(1), std::move(headers), row->Text(3)};
  } else {
    // The suffix tells clients, as for an upload in parts, that this is no MD5 of the bytes.
    facts.etag = Hex(DigestOf(DigestKind::kMd5, info.version)) + "-1";
  }
  return StoredObject{std::move(info), std::move(facts)};
}

Result<std::optional<StoredObject>> FileGuard::Find(const TablePath& place) const {
  Result<storage::ObjectInfo> info = context_.warehouse.store.Head(place.Key());
  if (Is(info, ErrorKind::kNotFound)) return std::nullopt;
  return Describe(FIRN_TRY(std::move(info)));
}

Status FileGuard::AddTombstone(const TablePath& place) {
  const auto attempt = [&](db::Session& session) -> Status {
    if (!FIRN_TRY(AddTombstones(session, place.table_id, {place.path}, context_.clock.NowMs()))
             .empty())
      return {};
    return Forbidden(
        "{} is needed by its table, so it cannot be deleted or replaced; expire the snapshots "
        "that use it, or drop the table",
        context_.warehouse.Uri(place.Key()));
  };
  const Status tombstoned = context_.database.WriteFor({place.table_id}, attempt);
  if (!Is(tombstoned, ErrorKind::kForbidden)) return tombstoned;
  const Status pruned = ledger_.PruneReferences(place.table_id);
  LogIfFailed("finding which files a table needs", pruned);
  return pruned ? context_.database.WriteFor({place.table_id}, attempt) : tombstoned;
}

Result<StoredObject> FileGuard::Store(const TablePath& place, const Write& write) {
  const KeyLock lock(locks_, place.Key());
  FIRN_TRY(context_.database.CheckWritable());
  FIRN_TRY(context_.database.ReadOnce([&](db::Session& session) {
    return RequireSettled(session, place, context_.clock.NowMs());
  }));
  std::optional<StoredObject> existing = FIRN_TRY(Find(place));
  if (write.precondition) FIRN_TRY(write.precondition(existing ? &*existing : nullptr));

  const ObjectFacts& facts = write.facts;
  const bool unchanged = existing && existing->info.size == write.size &&
                         existing->facts.etag == facts.etag && existing->facts.crc64 == facts.crc64;
  const bool replaces = existing && !unchanged;
  if (replaces) FIRN_TRY(AddTombstone(place));
  Result<storage::ObjectInfo> info =
      unchanged ? existing->info
                : write.commit(replaces ? storage::IfExists::kReplace : storage::IfExists::kFail);
  if (!info) return replaces ? Abandon(context_, place, info.error()) : Failure(info.error());

  FIRN_TRY(changes_.WriteFor({place.table_id}, [&](db::Session& session) -> Status {
    if (replaces) FIRN_TRY(DecrementPending(session, place.table_id, {place.path}));
    FIRN_TRY(RequireSettled(session, place, context_.clock.NowMs()));
    FIRN_TRY(session.Send(
        "INSERT INTO objects VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (table_id, path) DO "
        "UPDATE "
        "SET version = excluded.version, etag = excluded.etag, crc64 = excluded.crc64, "
        "headers = excluded.headers, upload_id = excluded.upload_id, at_ms = excluded.at_ms",
        {place.table_id, place.path, info->version, facts.etag, facts.crc64,
         Serialize(ToJson(facts.headers)), facts.upload_id, context_.clock.NowMs()}));
    FIRN_TRY(changes_.NoteUpload(session, place.table_id));
    return ClearTombstone(session, place, context_.clock.NowMs());
  }));
  return StoredObject{*std::move(info), facts};
}

Status FileGuard::Remove(const TablePath& place, const Precondition& precondition) {
  FIRN_TRY(context_.features.CheckNotReserved(place.path));
  const KeyLock lock(locks_, place.Key());
  const std::optional<StoredObject> existing = FIRN_TRY(Find(place));
  if (!existing) return {};
  if (precondition) FIRN_TRY(precondition(&*existing));
  // Without its row, nobody can say what a folder's files are needed for.
  const Result<TableRecord> record = tables_.FindById(place.table_id);
  if (Is(record, ErrorKind::kNotFound)) {
    return Forbidden("'{}' belongs to no table of this catalog, so firn leaves it alone",
                     place.Key());
  }
  // Spark purges a table by dropping it and then deleting each file. The deletes are put off, so
  // that the drop can be undone, and that of the metadata file counts as asking for the purge.
  if (FIRN_TRY(record).state == TableState::kDropped)
    return place.path == record->metadata_path ? RequestPurge(context_, changes_, record->id)
                                               : Status();
  FIRN_TRY(AddTombstone(place));
  const Status deleted = context_.warehouse.store.Delete(place.Key());
  if (!deleted) return Abandon(context_, place, deleted.error());
  return context_.database.WriteFor({place.table_id}, [&](db::Session& session) {
    return FinishDelete(session, place.table_id, {place.path});
  });
}

Result<Paths> FileGuard::RemoveUnneeded(const std::string& table_id, const Paths& paths,
                                        std::optional<int64_t> unreached_at) {
  if (paths.empty()) return Paths();
  std::deque<KeyLock> locks;  // In the set's order, so that two callers cannot wait for each other.
  for (const std::string& path : paths) locks.emplace_back(locks_, TablePath{table_id, path}.Key());
  Paths removed;
  FIRN_TRY(context_.database.WriteFor({table_id}, [&](db::Session& session) -> Status {
    if (unreached_at) {
      const db::Bulk release{
          "DELETE FROM referenced_files WHERE table_id = ? AND path IN ({}) AND version <= ?",
          {table_id, *unreached_at}};
      FIRN_TRY(release.Send(session, db::ValuesOf(paths)));
    }
    removed = FIRN_TRY(AddTombstones(session, table_id, paths, context_.clock.NowMs()));
    return {};
  }));
  std::vector<std::string> keys;
  for (const std::string& path : removed) keys.push_back(TablePath{table_id, path}.Key());
  // After a failure the tombstones stay, and the next try finds the files that are left.
  FIRN_TRY(ParallelFor(keys.size(), static_cast<int>(std::min<size_t>(keys.size() / 4 + 1, 16)),
                       [&](size_t i) { return context_.warehouse.store.Delete(keys[i]); }));
  FIRN_TRY(context_.database.WriteFor(
      {table_id}, [&](db::Session& session) { return FinishDelete(session, table_id, removed); }));
  return removed;
}

Result<std::vector<std::string>> FileGuard::PendingUploads(std::string_view table_id,
                                                           int64_t since_ms) const {
  std::vector<std::string> paths;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT path FROM objects WHERE table_id = ? AND at_ms > ? AND NOT EXISTS (SELECT 1 "
           "FROM "
           "referenced_files AS r WHERE r.table_id = objects.table_id AND r.path = objects.path) "
           "UNION SELECT path FROM uploads WHERE table_id = ? AND created_ms > ?",
           {table_id, since_ms, table_id, since_ms}))) {
    paths.push_back(row.Text(0));
  }
  return paths;
}

void FileGuard::Discard(const table::TableFiles& files, std::span<const std::string> uris) {
  for (const auto some : std::views::chunk(uris, db::kRowsPerWrite)) {
    Paths paths;
    for (const std::string& uri : some) paths.insert(*files.PathOf(uri));
    LogIfFailed("removing unused files",
                RemoveUnneeded(files.table_id(), paths).transform([](const auto&) {}));
  }
}

}  // namespace firn::catalog

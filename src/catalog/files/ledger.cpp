#include "catalog/files/ledger.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

#include "base/text.h"
#include "catalog/schema.h"
#include "table/read/deletes.h"
#include "table/write/sort_keys.h"

namespace firn::catalog {
namespace {

using iceberg::DataFile;
using iceberg::ManifestEntry;

constexpr std::string_view kDamaged = "it is damaged: ";
constexpr int64_t kDeleteReaderBytes = 8 * kMiB;

// What the ledger keeps of a manifest entry.
struct Counted {
  LiveFile file;
  bool is_data = true;
  std::optional<std::string> targets;  // As the column of that name.
};

struct Changes {
  std::vector<std::string> removed;
  std::vector<Counted> added;
  std::map<std::string, PartitionFigures> partitions;  // Of what is added; without counts.
};

Result<std::string> ProblemOf(const DataFile& file, const table::TableFiles& files) {
  if (files.IsForeign(file.path) && !FIRN_TRY(files.IsLinked(file.path)))
    return "it is outside the table's location";

  return file.key_metadata ? "it is encrypted" : "";
}

// A line "COUNT PATH" for each data file in which `deletes` has positions. A file that cannot be
// read gets no line. So it looks dangling, and the job that tries to drop it reports the damage.
Result<std::string> TargetsOf(const table::Manifests& manifests, const DataFile& deletes,
                              bool may_read) {
  std::map<std::string, int64_t, std::less<>> counts;
  if (const std::string* target = table::TargetOf(deletes)) {
    counts[*target] = deletes.record_count;
  } else if (may_read) {
    auto last = counts.end();
    const Status read = table::ForEachDeletedPosition(
        manifests, deletes, kDeleteReaderBytes, [&](std::string_view path, int64_t /*position*/) {
          if (last == counts.end() || last->first != path)
            last = counts.try_emplace(std::string(path)).first;
          ++last->second;
        });
    if (Is(read, ErrorKind::kUnavailable)) return Failure(read.error());
    if (!read) return "";
  }
  std::string lines;
  for (const auto& [path, count] : counts)
    lines += fmt::format("{} {}\n", count, PercentEncode(path, "/:="));
  return lines;
}

Result<std::set<std::string>> CountedFiles(db::Database& database, std::string_view table_id) {
  std::set<std::string> identities;
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT identity FROM live_files WHERE table_id = ?", {table_id})))
    identities.insert(row.Text(0));
  return identities;
}

Result<Changes> ChangesSince(db::Database& database, const table::Manifests& manifests,
                             const std::string& counted_list) {
  const iceberg::TableMetadata& table = manifests.metadata();
  Changes changes;
  const auto add = [&](const ManifestEntry& entry) -> Status {
    const DataFile& file = entry.file;
    const std::string key = file.PartitionId();
    if (!changes.partitions.contains(key)) {
      const iceberg::BoundSpec spec = FIRN_TRY(table.BindSpec(file.spec_id));
      changes.partitions[key] = {key, file.spec_id, iceberg::PartitionLabel(spec, file.partition)};
    }
    changes.added.push_back(
        {{file.Identity(), key, file.size, file.record_count, *entry.sequence_number,
          FIRN_TRY(ProblemOf(file, manifests.files())), table::Arrangement::MarkOf(file)},
         file.content == iceberg::Content::kData});
    if (Counted& added = changes.added.back(); file.content == iceberg::Content::kPositionDeletes)
      added.targets = FIRN_TRY(TargetsOf(manifests, file, added.file.problem.empty()));
    return {};
  };
  const auto counted = std::ranges::find_if(table.snapshots, [&](const auto& snapshot) {
    return snapshot->manifest_list == counted_list;
  });
  if (counted == table.snapshots.end()) {
    // The ledger's rows are those of no snapshot that is left, so each is compared.
    std::set<std::string> stale = FIRN_TRY(CountedFiles(database, manifests.files().table_id()));
    const auto list = FIRN_TRY(manifests.List(table.Head()));
    FIRN_TRY(manifests.ForEachLive(*list, [&](const ManifestEntry& entry) {
      return stale.erase(entry.file.Identity()) > 0 ? Status() : add(entry);
    }));
    changes.removed.assign_range(stale);
    return changes;
  }
  const table::SnapshotDiff diff = FIRN_TRY(manifests.Diff(&**counted, table.Head()));
  for (const ManifestEntry& entry : diff.removed) changes.removed.push_back(entry.file.Identity());
  for (const ManifestEntry& entry : diff.added) FIRN_TRY(add(entry));
  return changes;
}

// Adds rows of live_files to their partitions' counts, or with a `sign` of -1 takes them off.
Status CountRows(db::Session& session, std::string_view table_id, const Changes& changes,
                 std::span<const db::Row> rows, int64_t sign) {
  std::map<std::string, PartitionFigures> partitions;
  for (const db::Row& row : rows) {
    const std::string key = row.Text(0);
    if (sign > 0) partitions.try_emplace(key, changes.partitions.at(key));
    FileCounts& counts = partitions[key].counts;
    const bool is_data = row.Int(3) != 0;
    (is_data ? counts.data_files : counts.delete_files) += sign;
    (is_data ? counts.data_bytes : counts.delete_bytes) += sign * row.Int(1);
    (is_data ? counts.records : counts.deletes) += sign * row.Int(2);
  }
  std::vector<db::Parameter> values;
  for (const auto& [key, partition] : partitions) {
    const FileCounts& by = partition.counts;
    values.insert(values.end(),
                  {table_id, key, partition.spec_id, partition.label, by.data_files, by.data_bytes,
                   by.records, by.delete_files, by.delete_bytes, by.deletes});
  }
  const db::Bulk add{.sql =
                         "INSERT INTO partitions VALUES {} "
                         "ON CONFLICT (table_id, partition_key) DO UPDATE SET "
                         "data_files = partitions.data_files + excluded.data_files, "
                         "data_bytes = partitions.data_bytes + excluded.data_bytes, "
                         "records = partitions.records + excluded.records, "
                         "delete_files = partitions.delete_files + excluded.delete_files, "
                         "delete_bytes = partitions.delete_bytes + excluded.delete_bytes, "
                         "deletes = partitions.deletes + excluded.deletes",
                     .row = "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"};
  FIRN_TRY(add.Send(session, values));
  if (sign > 0) return {};
  return db::Bulk{
      "DELETE FROM partitions WHERE table_id = ? AND partition_key IN ({}) "
      "AND data_files = 0 AND delete_files = 0",
      {table_id}}
      .Send(session, db::ValuesOf(std::views::keys(partitions)));
}

// Applies a part of `changes`. Applying it again changes nothing.
Status ApplyPart(db::Session& session, std::string_view table_id, const Changes& changes,
                 std::span<const std::string> removed, std::span<const Counted> added) {
  const db::Bulk remove{
      "DELETE FROM live_files WHERE table_id = ? AND identity IN ({}) "
      "RETURNING partition_key, size, records, is_data",
      {table_id}};
  const std::vector<db::Row> gone = FIRN_TRY(remove.Query(session, db::ValuesOf(removed)));
  FIRN_TRY(CountRows(session, table_id, changes, gone, -1));
  std::vector<db::Parameter> values;
  for (const auto& [file, is_data, targets] : added) {
    values.insert(values.end(),
                  {table_id, file.identity, file.partition_key, int64_t{is_data}, file.size,
                   file.records, file.sequence_number, file.arrangement, file.problem, targets});
  }
  const db::Bulk insert{.sql =
                            "INSERT INTO live_files VALUES {} ON CONFLICT DO NOTHING "
                            "RETURNING partition_key, size, records, is_data",
                        .row = "(?, ?, ?, ?, ?, ?, ?, ?, NULLIF(?, ''), ?)"};
  const std::vector<db::Row> inserted = FIRN_TRY(insert.Query(session, values));
  return CountRows(session, table_id, changes, inserted, 1);
}

Status WriteInParts(db::Database& database, const std::string& table_id, const db::Bulk& bulk,
                    std::span<const db::Parameter> values) {
  for (const std::span<const db::Parameter> some : std::views::chunk(values, db::kRowsPerWrite))
    FIRN_TRY(database.WriteFor({table_id},
                               [&](db::Session& session) { return bulk.Send(session, some); }));
  return {};
}

// What the ledger's rows describe. While they are on their way to a version, over several
// transactions, `version` is its negative and there is no list. Any server can finish that work.
struct CountedState {
  int64_t version = 0;
  std::string list;
};

Status SwapCounted(db::Session& session, std::string_view table_id, int64_t from_version,
                   const CountedState& to) {
  const int64_t swapped =
      FIRN_TRY(session.Execute("UPDATE tables SET counted_version = ?, counted_list = ? "
                               "WHERE id = ? AND counted_version = ? AND state <> 'purged'",
                               {to.version, to.list, table_id, from_version}));
  return swapped == 0 ? LostSwap() : Status();
}

// Fails with kLostSwap as its code if another server has moved the ledger meanwhile.
Status ApplyChanges(db::Database& database, const std::string& table_id, Changes changes,
                    int64_t from_version, const CountedState& to) {
  // Neighbours in the index share their pages.
  std::ranges::sort(changes.removed);
  std::ranges::sort(changes.added, {},
                    [](const Counted& each) -> const std::string& { return each.file.identity; });
  std::span<const std::string> removed = changes.removed;
  std::span<const Counted> added = changes.added;
  for (bool is_last = false; !is_last;) {
    const size_t removals = std::min(removed.size(), db::kRowsPerWrite);
    const size_t additions = std::min(added.size(), db::kRowsPerWrite - removals);
    is_last = removals == removed.size() && additions == added.size();
    FIRN_TRY(database.WriteFor({table_id}, [&](db::Session& session) -> Status {
      FIRN_TRY(
          SwapCounted(session, table_id, from_version, is_last ? to : CountedState{-to.version}));
      return ApplyPart(session, table_id, changes, removed.first(removals), added.first(additions));
    }));
    from_version = -to.version;
    removed = removed.subspan(removals);
    added = added.subspan(additions);
  }
  return {};
}

Status CountUpTo(const Context& context, const TableVersion& table, CountedState from) {
  const std::string& table_id = table.files.table_id();
  if (from.version < 0) {
    // Whoever is on the way to an older version must stop before the rows are compared.
    FIRN_TRY(context.database.WriteFor({table_id}, [&](db::Session& session) {
      return SwapCounted(session, table_id, from.version, {-table.version});
    }));
    from.version = -table.version;
  }
  const table::Manifests manifests(table.files, table.metadata, context.manifests);
  Changes changes = FIRN_TRY(ChangesSince(context.database, manifests, from.list));
  const iceberg::Snapshot* head = table.metadata.Head();
  return ApplyChanges(context.database, table_id, std::move(changes), from.version,
                      {table.version, head == nullptr ? "" : head->manifest_list});
}

}  // namespace

Result<ReachableFiles> ReachableFilesOf(const TableVersion& table, table::ManifestCache& cache) {
  const table::Manifests manifests(table.files, table.metadata, cache);
  ReachableFiles reachable;
  const auto add = [&](std::string_view uri) {
    if (Result<std::string> path = table.files.PathOf(uri)) {
      reachable.paths.insert(*std::move(path));
    } else {
      reachable.outside.emplace(uri);
      if (uri.contains(table.files.table_id())) reachable.unmatched = uri;
    }
  };
  add(table.metadata_location);
  for (const auto& entry : table.metadata.metadata_log) add(entry.file);
  for (const auto& file : table.metadata.statistics) add(file.path);
  for (const auto& file : table.metadata.partition_statistics) add(file.path);
  std::unordered_set<std::string> read;
  for (const auto& snapshot : table.metadata.snapshots) {
    add(snapshot->manifest_list);
    const auto list = FIRN_TRY(manifests.List(&*snapshot));
    for (const iceberg::ManifestFile& manifest : *list) {
      if (!read.insert(manifest.path).second) continue;
      add(manifest.path);
      FIRN_TRY(manifests.ForEachLive({&manifest, 1}, [&](const ManifestEntry& entry) {
        add(entry.file.path);
        return Status();
      }));
    }
  }
  return reachable;
}

Result<TablePtr> Ledger::CatchUp(const std::string& table_id) {
  const KeyLock lock(locks_, table_id);
  TablePtr table = FIRN_TRY(tables_.LoadById(table_id));
  while (true) {
    const auto row = FIRN_TRY(context_.database.QueryOne(
        "SELECT counted_version, counted_list FROM tables WHERE id = ?", {table_id}));
    if (row->Int(0) >= table->version) return table;
    if (-row->Int(0) > table->version) table = FIRN_TRY(tables_.LoadById(table_id));
    const Status counted = CountUpTo(context_, *table, {row->Int(0), row->Text(1)});
    if (counted) return table;
    if (counted.error().code != kLostSwap) return Failure(counted.error());
    // The table may have been purged.
    FIRN_TRY(tables_.LoadById(table_id));
  }
}

Result<std::vector<PartitionFigures>> Ledger::Partitions(const std::string& table_id) const {
  std::vector<PartitionFigures> partitions;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT partition_key, spec_id, label, data_files, data_bytes, records, delete_files, "
           "delete_bytes, deletes FROM partitions WHERE table_id = ? ORDER BY label",
           {table_id}))) {
    partitions.push_back(
        {row.Text(0),
         static_cast<int32_t>(row.Int(1)),
         row.Text(2),
         {row.Int(3), row.Int(4), row.Int(5), row.Int(6), row.Int(7), row.Int(8)}});
  }
  return partitions;
}

Result<std::vector<LiveFile>> Ledger::DataFiles(const std::string& table_id, int64_t size,
                                                int64_t arrangement) const {
  std::vector<LiveFile> files;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT identity, partition_key, size, records, "
           "sequence_number, problem, arrangement FROM live_files "
           "WHERE table_id = ? AND is_data = 1 AND size < ? AND (size < ? OR arrangement <> ?)",
           {table_id, arrangement == 0 ? size : INT64_MAX, size, arrangement}))) {
    files.push_back(
        {row.Text(0), row.Text(1), row.Int(2), row.Int(3), row.Int(4), row.Text(5), row.Int(6)});
  }
  return files;
}

Result<LiveDeletes> Ledger::Deletes(const std::string& table_id) const {
  LiveDeletes deletes;
  std::vector<std::vector<std::pair<std::string, int64_t>>> targets;  // Of each of its files.
  FIRN_TRY(context_.database.Read([&](db::Session& session) -> Status {
    deletes = {};
    targets.clear();
    std::set<std::string> named;
    for (const db::Row& row : FIRN_TRY(session.Query(
             "SELECT identity, partition_key, size, records, sequence_number, problem, targets, "
             "CASE WHEN targets IS NULL THEN 1 ELSE 0 END FROM live_files "
             "WHERE table_id = ? AND is_data = 0",
             {table_id}))) {
      deletes.files.push_back(
          {{row.Text(0), row.Text(1), row.Int(2), row.Int(3), row.Int(4), row.Text(5)},
           row.Int(7) != 0});
      auto& counts = targets.emplace_back();
      const std::string lines = row.Text(6);
      for (const std::string_view line : Split(lines, '\n')) {
        if (line.empty()) continue;
        const auto [count, path] = Cut(line, ' ');
        counts.emplace_back(FIRN_TRY(PercentDecode(path, Plus::kSpace)),
                            std::max<int64_t>(0, ParseInt(count).value_or(0)));
        named.insert(counts.back().first);
      }
    }
    const db::Bulk select{
        "SELECT identity, records FROM live_files WHERE table_id = ? AND identity IN ({})",
        {table_id}};
    for (const db::Row& row : FIRN_TRY(select.Query(session, db::ValuesOf(named))))
      deletes.by_data_file[row.Text(0)].records = row.Int(1);
    return {};
  }));
  for (auto [file, counts] : std::views::zip(deletes.files, targets)) {
    file.targets = std::ssize(counts);
    if (counts.size() == 1) file.only_target = counts[0].first;
    for (const auto& [path, count] : counts) {
      const auto data = deletes.by_data_file.find(path);
      if (data == deletes.by_data_file.end()) continue;
      data->second.dead = After(data->second.dead, count);
      file.live_positions += count;
    }
  }
  return deletes;
}

Result<std::set<std::string>> Ledger::PartitionsWithProblems(const std::string& table_id) const {
  std::set<std::string> keys;
  for (const db::Row& row :
       FIRN_TRY(context_.database.Query("SELECT DISTINCT partition_key FROM live_files "
                                        "WHERE table_id = ? AND problem IS NOT NULL",
                                        {table_id})))
    keys.insert(row.Text(0));
  return keys;
}

Result<FileCounts> Ledger::CountBySize(const std::string& table_id, int64_t least,
                                       int64_t below) const {
  const auto row = FIRN_TRY(
      context_.database.QueryOne("SELECT COUNT(*), CAST(SUM(size) AS BIGINT) FROM live_files "
                                 "WHERE table_id = ? AND is_data = 1 AND size >= ? AND size < ?",
                                 {table_id, least, below}));
  return FileCounts{row->Int(0), row->Int(1)};
}

Status Ledger::NoteDamage(const std::string& table_id, const std::string& identity,
                          std::string_view why) {
  FIRN_TRY(context_.database.ExecuteFor(
      {table_id}, "UPDATE live_files SET problem = ? WHERE table_id = ? AND identity = ?",
      {std::string(kDamaged).append(why), table_id, identity}));
  return {};
}

Result<int64_t> Ledger::CountDamaged(const std::string& table_id) const {
  return FIRN_TRY(context_.database.QueryOne(
                      "SELECT COUNT(*) FROM live_files WHERE table_id = ? AND problem LIKE ?",
                      {table_id, std::string(kDamaged) + "%"}))
      ->Int(0);
}

Status Ledger::ForgetDamage(const std::string& table_id) {
  FIRN_TRY(context_.database.ExecuteFor(
      {table_id}, "UPDATE live_files SET problem = NULL WHERE table_id = ? AND problem LIKE ?",
      {table_id, std::string(kDamaged) + "%"}));
  return {};
}

Status Ledger::NoteArrangement(const std::string& table_id, std::span<const std::string> identities,
                               int64_t arrangement) {
  const db::Bulk update{
      "UPDATE live_files SET arrangement = ? WHERE table_id = ? AND identity IN ({})",
      {arrangement, table_id}};
  return WriteInParts(context_.database, table_id, update, db::ValuesOf(identities));
}

Status Ledger::PruneReferences(const std::string& table_id) {
  const KeyLock lock(locks_, table_id);
  if (!FIRN_TRY(context_.database.QueryOne(
          "SELECT 1 FROM tables WHERE id = ? AND pruned_version < shrunk_version", {table_id}))) {
    return {};
  }
  const TablePtr table = FIRN_TRY(tables_.LoadById(table_id));
  return PruneReferences(*table, FIRN_TRY(ReachableFilesOf(*table, context_.manifests)));
}

Status Ledger::PruneReferences(const TableVersion& table, const ReachableFiles& reachable) {
  const std::string& table_id = table.files.table_id();
  std::vector<std::string> unreached;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT path FROM referenced_files WHERE table_id = ?", {table_id}))) {
    if (!reachable.paths.contains(row.Text(0))) unreached.push_back(row.Text(0));
  }
  // A later commit that refers to a path again has raised its version.
  const db::Bulk remove{
      "DELETE FROM referenced_files WHERE table_id = ? AND path IN ({}) AND version <= ?",
      {table_id, table.version}};
  FIRN_TRY(WriteInParts(context_.database, table_id, remove, db::ValuesOf(unreached)));
  FIRN_TRY(context_.database.ExecuteFor(
      {table_id}, "UPDATE tables SET pruned_version = ? WHERE id = ?", {table.version, table_id}));
  return {};
}

Status Ledger::Forget(const std::string& table_id) {
  const KeyLock lock(locks_, table_id);
  return ForgetTable(context_.database, context_.features, table_id);
}

Status Ledger::Reset(const std::string& table_id) {
  const KeyLock lock(locks_, table_id);
  db::Database& database = context_.database;
  FIRN_TRY(database.ExecuteFor(
      {table_id}, "UPDATE tables SET counted_version = 0, counted_list = NULL WHERE id = ?",
      {table_id}));
  const std::set<std::string> all = FIRN_TRY(CountedFiles(database, table_id));
  if (all.empty()) return {};
  return ApplyChanges(database, table_id, {.removed = {all.begin(), all.end()}}, 0, {});
}

}  // namespace firn::catalog

#include "catalog/files/thinned_snapshots.h"

#include "catalog/commit/snapshot_uses.h"

namespace firn::catalog {

Status RecordThinned(db::Session& session, std::string_view table_id,
                     std::span<const ThinnedSnapshot> snapshots) {
  std::vector<db::Parameter> values;
  for (const ThinnedSnapshot& each : snapshots) {
    values.insert(values.end(), {table_id, each.committed_ms, each.sequence_number, each.id,
                                 each.manifest_list, each.needed_until_ms});
  }
  return db::Bulk{.sql = "INSERT INTO thinned_snapshots VALUES {} ON CONFLICT DO NOTHING",
                  .row = "(?, ?, ?, ?, ?, ?)"}
      .Send(session, values);
}

Result<std::vector<ThinnedSnapshot>> ThinnedSnapshotsOf(db::Database& database,
                                                        std::string_view table_id) {
  std::vector<ThinnedSnapshot> snapshots;
  for (const db::Row& row : FIRN_TRY(database.Query(
           "SELECT snapshot_id, committed_ms, sequence_number, manifest_list, needed_until_ms, "
           "(SELECT MAX(at_ms) FROM snapshot_uses AS u WHERE u.table_id = t.table_id "
           "AND u.kind IN (?, ?) AND u.snapshot_id = t.snapshot_id) "
           "FROM thinned_snapshots AS t WHERE table_id = ? ORDER BY committed_ms, sequence_number",
           {static_cast<int64_t>(SnapshotUse::kReader), static_cast<int64_t>(SnapshotUse::kWriter),
            table_id}))) {
    snapshots.push_back({row.Int(0), row.Int(1), row.Int(2), row.Text(3),
                         std::max(row.Int(4), row.Int(5) + kLoadHoldMs)});
  }
  return snapshots;
}

Status ForgetThinned(db::Session& session, std::string_view table_id,
                     std::span<const db::Parameter> snapshot_ids) {
  return db::Bulk{"DELETE FROM thinned_snapshots WHERE table_id = ? AND snapshot_id IN ({})",
                  {table_id}}
      .Send(session, snapshot_ids);
}

}  // namespace firn::catalog

#include "catalog/backup/reinstate.h"

namespace firn::catalog {

Status Reinstate(db::Session& session, const Catalog& catalog, const TableVersion& table,
                 const Paths& paths) {
  const std::string& id = table.files.table_id();
  FIRN_TRY(session.Execute(
      "UPDATE tables SET version = ?, shrunk_version = ?, metadata_path = ?, counted_version = 0, "
      "counted_list = NULL, unswept_ms = ?, warm_since_ms = 0 WHERE id = ?",
      {table.version, table.version, FIRN_TRY(table.files.PathOf(table.metadata_location)),
       catalog.context.clock.NowMs(), id}));
  FIRN_TRY(session.Execute("DELETE FROM tombstones WHERE table_id = ?", {id}));
  FIRN_TRY(AddReferences(session, table.files, paths, table.version));
  if (!table.metadata.schemas.empty())
    FIRN_TRY(WriteFacts(session, id, {}, Facts::Of(table.metadata)));
  return catalog.changes.NoteSettings(session, id);
}

Status ForgetAllFiles(db::Session& session) {
  for (const char* name : {"referenced_files", "objects", "uploads", "own_snapshots",
                           "spent_metadata", "noncurrent_files", "file_tiers", "thinned_snapshots"})
    FIRN_TRY(session.Execute(fmt::format("DELETE FROM {}", name)));
  return {};
}

Result<int64_t> EndAllTiering(db::Session& session) {
  FIRN_TRY(session.Execute("DELETE FROM attributes WHERE kind = ?", {kStorageClassKind}));
  return session.Execute("UPDATE tables SET is_tiered = 0 WHERE is_tiered = 1");
}

Result<std::string> CatalogStamp(db::Database& database) {
  const auto row = FIRN_TRY(
      database.QueryOne("SELECT (SELECT MIN(id) FROM buckets WHERE name = 'default'), issued, "
                        "(SELECT CAST(SUM(version) AS BIGINT) FROM tables) FROM records"));
  return fmt::format("{} {} {}", row->Text(0), row->Int(1), row->Int(2));
}

Result<std::vector<std::string>> AllTableIds(db::Database& database) {
  std::vector<std::string> ids;
  for (const db::Row& row : FIRN_TRY(database.Query("SELECT id FROM tables")))
    ids.push_back(row.Text(0));
  return ids;
}

}  // namespace firn::catalog

#include "catalog/side_tables.h"

namespace firn::catalog {

Result<std::vector<TableRecord>> SideTablesOf(const Catalog& catalog, std::string_view table_id,
                                              std::optional<std::string_view> role) {
  std::vector<TableRecord> sides;
  for (const db::Row& row : FIRN_TRY(catalog.context.database.Query(
           "SELECT owner_id, value FROM attributes WHERE kind = ? AND key = ? ORDER BY owner_id",
           {kSourceKind, table_id}))) {
    if (role && row.Text(1) != *role) continue;
    TableRecord side = FIRN_TRY(catalog.tables.FindById(row.Text(0)));
    if (side.state == TableState::kLive) sides.push_back(std::move(side));
  }
  return sides;
}

Status BindSideTable(db::Database& database, std::string_view side_id, const std::string& table_id,
                     const std::string& role) {
  const Properties bound = FIRN_TRY(database.Fetch(
      [&](db::Session& session) { return ReadAttributes(session, side_id, kSourceKind); }));
  if (bound.contains(table_id)) return {};
  return database.Write([&](db::Session& session) {
    return WriteAttributes(session, side_id, kSourceKind, {{{table_id, role}}});
  });
}

}  // namespace firn::catalog

#include "catalog/side_tables.h"

namespace firn::catalog {

Result<std::vector<SideTableRecord>> AllSideTablesOf(const Tables& tables,
                                                     std::string_view table_id) {
  std::vector<SideTableRecord> sides;
  for (const db::Row& row : FIRN_TRY(tables.context().database.Query(
           "SELECT owner_id, value FROM attributes WHERE kind = ? AND key = ? ORDER BY owner_id",
           {kSourceKind, table_id}))) {
    TableRecord record = FIRN_TRY(tables.FindById(row.Text(0)));
    sides.push_back({std::move(record), row.Text(1)});
  }
  return sides;
}

Result<std::vector<TableRecord>> SideTablesOf(const Tables& tables, std::string_view table_id,
                                              std::optional<std::string_view> role) {
  std::vector<TableRecord> sides;
  for (SideTableRecord& side : FIRN_TRY(AllSideTablesOf(tables, table_id))) {
    if (side.record.state == TableState::kLive && role.value_or(side.role) == side.role)
      sides.push_back(std::move(side.record));
  }
  return sides;
}

Status BindSideTable(db::Database& database, std::string_view side_id, const std::string& table_id,
                     const std::string& role) {
  const Properties bound = FIRN_TRY(ReadAttributes(database, side_id, kSourceKind));
  if (bound.contains(table_id)) return {};
  return WriteAttributes(database, side_id, kSourceKind, {{{table_id, role}}});
}

}  // namespace firn::catalog

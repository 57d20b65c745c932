#include "access/unsaved.h"

namespace firn::access {

// A mark that needs no change is still locked, so CatalogBackup does not take it meanwhile.
Status NoteUnsaved(db::Session& session, std::string_view id, Save when) {
  if (id.size() > kMostIdBytes) return Internal("the id '{}' is too long to be saved", id);
  return session.Send(
      "INSERT INTO unsaved VALUES (?, ?, 0) ON CONFLICT (id) DO UPDATE "
      "SET is_urgent = unsaved.is_urgent | excluded.is_urgent, taken_by = 0 "
      "WHERE unsaved.is_urgent < excluded.is_urgent OR unsaved.taken_by <> 0",
      {id, int64_t{when == Save::kBeforeAnswer}});
}

Status NoteUnsaved(db::Session& session, const std::set<std::string>& ids) {
  return db::Bulk{.sql =
                      "INSERT INTO unsaved VALUES {} ON CONFLICT (id) DO UPDATE "
                      "SET is_urgent = 1, taken_by = 0",
                  .row = "(?, 1, 0)"}
      .Send(session, db::ValuesOf(ids));
}

Status NoteUnsavedAll(db::Session& session, std::string_view select, db::Parameters parameters) {
  std::set<std::string> ids;
  for (const db::Row& row : FIRN_TRY(session.Query(select, parameters))) ids.insert(row.Text(0));
  return NoteUnsaved(session, ids);
}

}  // namespace firn::access

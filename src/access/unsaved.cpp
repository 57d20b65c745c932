#include "access/unsaved.h"

namespace firn::access {

Status NoteUnsaved(db::Session& session, std::string_view id, Save when) {
  FIRN_TRY(
      session.Execute("INSERT INTO unsaved VALUES (?, ?, 0) ON CONFLICT (id) DO UPDATE "
                      "SET is_urgent = unsaved.is_urgent | excluded.is_urgent, taken_by = 0",
                      {id, int64_t{when == Save::kBeforeAnswer}}));
  return {};
}

Status NoteUnsavedAll(db::Session& session, std::string_view select, db::Parameters parameters) {
  for (const db::Row& row : FIRN_TRY(session.Query(select, parameters)))
    FIRN_TRY(NoteUnsaved(session, row.Text(0)));
  return {};
}

}  // namespace firn::access

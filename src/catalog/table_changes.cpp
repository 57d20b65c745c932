#include "catalog/table_changes.h"

namespace firn::catalog {

Status TableChanges::NoteSettings(db::Session& session, const std::string& table_id) const {
  FIRN_TRY(NoteChange(session, table_id));
  return queue_.Schedule(session, {{std::string(kPlanTask), table_id}});
}

Status TableChanges::NoteSettingsBelow(db::Session& session, const NamespaceName& space) const {
  const std::string start = space.levels.empty() ? "" : space.Joined() + kLevelSeparator;
  return queue_.NoteChangeAndSchedule(
      session, kPlanTask,
      "SELECT id FROM tables WHERE bucket = ? AND state IN ('staged', 'live', 'dropped') "
      "AND (namespace = ? OR substr(namespace, 1, length(?)) = ?)",
      {space.bucket, space.Joined(), start, start});
}

// Most get their first commit at once, and are then planned only once.
Status TableChanges::NoteStaged(db::Session& session, const std::string& table_id) const {
  return queue_.Schedule(session, {{std::string(kPlanTask), table_id}, {kSecondMs, kSecondMs}});
}

Status TableChanges::NoteUpload(db::Session& session, const std::string& table_id) const {
  const int64_t is_first = FIRN_TRY(
      session.Execute("UPDATE tables SET unswept_ms = ? WHERE id = ? AND unswept_ms IS NULL",
                      {clock_.NowMs(), table_id}));
  return is_first > 0 ? NoteChange(session, table_id) : Status();
}

}  // namespace firn::catalog

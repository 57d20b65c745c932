#include "streams/stream_pauses.h"

#include "catalog/attributes.h"
#include "table/marks.h"

namespace firn::streams {

std::vector<std::string> StreamsRolledBack(const iceberg::TableMetadata& before,
                                           const iceberg::TableMetadata& next) {
  const iceberg::Snapshot* was = before.Head();
  const iceberg::Snapshot* head = next.Head();
  if (was == nullptr || head == nullptr || head->id == was->id || head->parent_id == was->id ||
      next.IsAncestor(was->id, head))
    return {};
  Properties kept = table::OffsetsOnMain(next);
  std::vector<std::string> names;
  for (const auto& [mark, offsets] : table::OffsetsOnMain(before)) {
    if (kept[mark] != offsets) names.push_back(mark.substr(table::kOffsetsPrefix.size()));
  }
  return names;
}

Status PauseAfterRollback(db::Session& session, std::string_view table_id,
                          std::span<const std::string> names) {
  catalog::PropertyChange change;
  for (const auto& [name, text] :
       FIRN_TRY(catalog::ReadAttributes(session, table_id, kStreamKind))) {
    if (!std::ranges::contains(names, name)) continue;
    Json stream = FIRN_TRY(ParseJson(text));
    stream.as_object()[kPausedField] = true;
    stream.as_object()[kRolledBackField] = true;
    change.set[name] = Serialize(stream);
    FIRN_TRY(session.Execute("DELETE FROM stream_states WHERE table_id = ? AND name = ?",
                             {table_id, name}));
    FIRN_TRY(session.Execute("DELETE FROM stream_files WHERE table_id = ? AND name = ?",
                             {table_id, name}));
  }
  return catalog::WriteAttributes(session, table_id, kStreamKind, change);
}

std::string PausedByRollback(std::string_view name) {
  return fmt::format(
      "A rollback has paused the stream '{0}'. `firn stream resume {0}` reads the undone records "
      "again; add --skip START..END, with times or offsets, to leave out the bad ones, or --from "
      "to "
      "go on from another place",
      name);
}

Result<std::map<std::string, std::vector<std::string>>> StreamsPausedByRollback(
    db::Database& database) {
  std::map<std::string, std::vector<std::string>> paused;
  for (const auto& [table_id, name, text] :
       FIRN_TRY(catalog::FindAttributes(database, {kStreamKind}))) {
    if (FIRN_TRY(GetOr(FIRN_TRY(ParseJson(text)), kRolledBackField, false)))
      paused[table_id].push_back(name);
  }
  return paused;
}

}  // namespace firn::streams

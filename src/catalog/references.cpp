#include "catalog/references.h"

#include "base/digest.h"
#include "catalog/tables.h"

namespace firn::catalog {

std::string TombstoneKey(std::string_view path) { return Sha256Hex(path).substr(0, 32); }

Result<std::optional<std::string>> FirstBuried(db::Session& session, std::string_view table_id,
                                               const Paths& paths) {
  for (const std::string& path : paths) {
    if (FIRN_TRY(session.QueryOne("SELECT 1 FROM tombstones WHERE table_id = ? AND path = ?",
                                  {table_id, TombstoneKey(path)}))) {
      return path;
    }
  }
  return std::nullopt;
}

Status AddReferences(db::Session& session, std::string_view table_id, const Paths& paths,
                     int64_t version) {
  if (FIRN_TRY(FirstBuried(session, table_id, paths))) return LostSwap();
  for (const std::string& path : paths) {
    FIRN_TRY(
        session.Execute("INSERT INTO referenced_files VALUES (?, ?, ?) "
                        "ON CONFLICT (table_id, path) DO UPDATE SET version = excluded.version",
                        {table_id, path, version}));
  }
  return {};
}

Result<bool> IsReferenced(db::Session& session, std::string_view table_id, std::string_view path) {
  return FIRN_TRY(
             session.QueryOne("SELECT 1 FROM referenced_files JOIN tables ON id = table_id "
                              "WHERE table_id = ? AND path = ? AND state IN ('live', 'released')",
                              {table_id, path}))
      .has_value();
}

}  // namespace firn::catalog

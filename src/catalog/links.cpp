#include "catalog/links.h"

#include <algorithm>
#include <ranges>

namespace firn::catalog {

Result<std::vector<std::string>> FoldersOf(db::Database& database, std::string_view owner_id,
                                           std::string_view kind) {
  const Properties folders = FIRN_TRY(database.Fetch(
      [&](db::Session& session) { return ReadAttributes(session, owner_id, kind); }));
  return std::ranges::to<std::vector>(std::views::keys(folders));
}

Result<std::vector<std::string>> TablesLinking(db::Database& database, std::string_view uri) {
  std::vector<std::string> ids;
  for (size_t end = uri.rfind('/'); end != std::string_view::npos && end > uri.find("//") + 1;
       end = uri.rfind('/', end - 1)) {
    for (const db::Row& row :
         FIRN_TRY(database.Query("SELECT owner_id FROM attributes WHERE kind = ? AND key = ?",
                                 {kLinkKind, uri.substr(0, end)})))
      ids.push_back(row.Text(0));
  }
  return ids;
}

Result<bool> Links::Covers(std::string_view table_id, std::string_view uri) const {
  const auto folders = FIRN_TRY(FoldersOf(database_, table_id, kLinkKind));
  if (folders.empty()) return false;
  const Result<std::string> real = storage::ResolvedUri(uri);
  return real && std::ranges::any_of(folders, [&](const std::string& folder) {
           return storage::IsWithin(*real, folder);
         });
}

Result<std::shared_ptr<storage::ObjectReader>> Links::Open(std::string_view table_id,
                                                           std::string_view uri) const {
  if (!FIRN_TRY(Covers(table_id, uri))) return Invalid("{} is outside the table's locations", uri);
  return elsewhere_.Open(uri);
}

}  // namespace firn::catalog

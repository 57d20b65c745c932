#include "catalog/files/links.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "catalog/catalog.h"

namespace firn::catalog {

Result<std::vector<std::string>> FoldersOf(db::Database& database, std::string_view owner_id,
                                           std::string_view kind) {
  const Properties folders = FIRN_TRY(ReadAttributes(database, owner_id, kind));
  return std::ranges::to<std::vector>(std::views::keys(folders));
}

Result<std::vector<std::string>> TablesLinking(db::Database& database, std::string_view uri) {
  std::vector<std::string> ids;
  for (size_t end = uri.size(); end != std::string_view::npos && end > uri.find("//") + 1;
       end = uri.rfind('/', end - 1)) {
    for (const db::Row& row :
         FIRN_TRY(database.Query("SELECT owner_id FROM attributes WHERE kind = ? AND key = ?",
                                 {kLinkKind, uri.substr(0, end)})))
      ids.push_back(row.Text(0));
  }
  return ids;
}

Result<bool> HasLinkedFile(const Tables& tables, const TableRecord& table, std::string_view uri) {
  using Files = std::unordered_set<std::string>;
  // By metadata file, since an engine asks for each part of each file.
  static LruCache<Files> known(500'000);
  const TablePtr version = FIRN_TRY(tables.Load(table));
  std::shared_ptr<const Files> files = known.Get(version->metadata_location);
  if (!files) {
    Files found;
    for (const std::string& each :
         FIRN_TRY(ReachableFilesOf(*version, tables.context().manifests)).outside)
      found.insert(storage::NormalUri(each).value_or(each));
    files = std::make_shared<const Files>(std::move(found));
    known.Put(version->metadata_location, files, std::ssize(*files) + 1);
  }
  return files->contains(std::string(uri));
}

Result<bool> Links::Covers(std::string_view table_id, std::string_view uri) const {
  const auto remember = [&](const std::string& key) {
    known_.Put(key, std::make_shared<const bool>(true), 1);
  };
  const std::string id(table_id);
  if (!known_.Get(id)) {
    if (!FIRN_TRY(
            database_.QueryOne("SELECT 1 FROM attributes WHERE owner_id = ? AND kind = ? LIMIT 1",
                               {table_id, kLinkKind})))
      return false;
    remember(id);
  }
  const Result<std::string> real = storage::ResolvedUri(uri);
  if (!real) return false;
  // So that a table's files do not cost a round trip each.
  const std::string folder = real->substr(0, real->rfind('/'));
  if (known_.Get(id + folder)) return true;
  if (std::ranges::contains(FIRN_TRY(TablesLinking(database_, folder)), table_id)) {
    remember(id + folder);
    return true;
  }
  return FIRN_TRY(database_.QueryOne(
                      "SELECT 1 FROM attributes WHERE owner_id = ? AND kind = ? AND key = ?",
                      {table_id, kLinkKind, *real}))
      .has_value();
}

Result<std::shared_ptr<storage::ObjectReader>> Links::Open(std::string_view table_id,
                                                           std::string_view uri) const {
  if (!FIRN_TRY(Covers(table_id, uri))) return Invalid("{} is outside the table's locations", uri);
  return external_files_.Open(FIRN_TRY(storage::NormalUri(uri)));
}

}  // namespace firn::catalog

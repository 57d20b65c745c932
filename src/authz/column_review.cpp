#include "authz/column_review.h"

#include <algorithm>

#include "authz/column_paths.h"
#include "authz/rules.h"
#include "base/text.h"
#include "catalog/facts.h"
#include "catalog/namespaces.h"

namespace firn::authz {
namespace {

constexpr const char* kNamesKey = "names";

// One table's marks and reviewed names, read and written whole.
struct Review {
  static Result<Review> Read(db::Session& session, const std::string& table_id) {
    Review review{FIRN_TRY(ReadRules(session, table_id)).columns.unreviewed};
    for (const auto& [key, text] :
         FIRN_TRY(catalog::ReadAttributes(session, table_id, catalog::kReviewedNamesKind)))
      review.names = FIRN_TRY(ParseJson(text).and_then(ReviewedNamesFromJson));
    return review;
  }

  Status Write(db::Session& session, const std::string& table_id, const Review& before) const {
    catalog::PropertyChange change;
    for (const auto& [id, generation] : before.marks) {
      if (MarkOf(id) == 0) change.unset.push_back(std::to_string(id));
    }
    for (const auto& [id, generation] : marks) {
      if (generation != 0 && generation != before.MarkOf(id))
        change.set[std::to_string(id)] = std::to_string(generation);
    }
    FIRN_TRY(catalog::WriteAttributes(session, table_id, catalog::kUnreviewedColumnKind, change));
    if (names == before.names) return {};
    return catalog::WriteAttributes(session, table_id, catalog::kReviewedNamesKind,
                                    {.set = {{kNamesKey, Serialize(ReviewedNamesJson(names))}}});
  }

  int64_t MarkOf(int32_t id) const { return marks.contains(id) ? marks.at(id) : 0; }
  int64_t GenerationAt(const ColumnPath& field, int64_t newest) const {
    if (!field.is_named) return 0;
    return names.contains(field.path) ? std::min(names.at(field.path), newest) : newest;
  }

  std::map<int32_t, int64_t> marks;
  ReviewedNames names;
};

// 0 if no grant over the table masks by tag.
Result<int64_t> NewestGeneration(db::Session& session, const catalog::TableRecord& table) {
  int64_t newest = 0;
  for (const access::Grant& grant : FIRN_TRY(TagMasksOver(session, table)))
    newest = std::max(newest, grant.limits.generation + 1);
  return newest;
}

}  // namespace

JsonObject ReviewedNamesJson(const ReviewedNames& names) {
  JsonObject json;
  for (const auto& [path, generation] : names) json[path] = generation;
  return json;
}

Result<ReviewedNames> ReviewedNamesFromJson(const Json& json) {
  ReviewedNames names;
  for (const auto& [path, generation] : json.as_object())
    names[path] = FIRN_TRY(As<int64_t>(generation));
  return names;
}

Result<int64_t> GenerationOfNewGrant(db::Database& database) {
  int64_t highest = 0;
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT DISTINCT value FROM attributes WHERE kind = ?",
                               {catalog::kUnreviewedColumnKind})))
    highest = std::max(highest, *ParseInt(row.Text(0)));
  return highest;
}

Result<std::vector<std::string>> ColumnsToReview(const catalog::Tables& tables,
                                                 const catalog::TableRecord& table) {
  db::Database& database = tables.context().database;
  const access::Resource resource = FIRN_TRY(Resolver(database, tables, true).Of(table));
  const access::ColumnRules& rules = resource.rules.columns;
  const std::vector<access::Grant> grants =
      FIRN_TRY(database.Fetch([&](db::Session& session) { return TagMasksOver(session, table); }));
  const auto is_withheld = [&](int32_t id) {
    return rules.unreviewed.contains(id) &&
           std::ranges::any_of(grants, [&](const access::Grant& grant) {
             return grant.limits.Withholds(rules.unreviewed.at(id)) && IsLimitedBy(resource, grant);
           });
  };
  std::vector<std::string> names;
  for (const catalog::Facts::Column& column :
       FIRN_TRY(catalog::ReadFacts(tables.context(), tables, table)).columns) {
    if (is_withheld(column.id)) names.push_back(column.name);
  }
  for (const auto& [id, name] : rules.dropped) {
    if (is_withheld(id) && !std::ranges::contains(names, name)) names.push_back(name);
  }
  return names;
}

Result<std::vector<std::string>> TablesWithUnreviewedColumns(db::Database& database) {
  std::vector<std::string> ids;
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT DISTINCT owner_id FROM attributes WHERE kind = ?",
                               {catalog::kUnreviewedColumnKind})))
    ids.push_back(row.Text(0));
  return ids;
}

Status MarkReviewed(db::Database& database, const std::string& table_id,
                    const iceberg::Schema& schema, std::span<const int32_t> ids) {
  return database.Write([&](db::Session& session) -> Status {
    const Review before = FIRN_TRY(Review::Read(session, table_id));
    Review review = before;
    for (const int32_t id : ids) review.marks.erase(id);
    for (const auto& [id, field] : ColumnPathsOf(schema)) {
      if (std::ranges::contains(ids, field.top_id)) review.names[field.path] = 0;
    }
    return review.Write(session, table_id, before);
  });
}

Result<std::vector<access::Grant>> TagMasksOver(db::Session& session,
                                                const catalog::TableRecord& table) {
  const catalog::NamespaceName& home = table.name.space;
  std::vector<std::string> ids{"", table.id,
                               FIRN_TRY(catalog::ReadBucket(session, home.bucket)).id};
  for (catalog::NamespaceName space = home; !space.levels.empty(); space = space.Parent())
    ids.push_back(FIRN_TRY(catalog::ReadNamespace(session, space)).id);
  std::vector<access::Grant> grants;
  for (const std::string& id : ids)
    grants.append_range(FIRN_TRY(access::LimitingGrantsOn(session, id)));
  std::erase_if(grants, [](const access::Grant& grant) { return !grant.limits.MasksByTag(); });
  return grants;
}

Status MarkNewColumns(db::Session& session, const std::string& table_id,
                      const iceberg::Schema& before, const iceberg::Schema& after) {
  // It may have moved since the commit began.
  const catalog::TableRecord table = FIRN_TRY(catalog::FindTable(session, table_id));
  const int64_t newest = FIRN_TRY(NewestGeneration(session, table));
  const Review found = FIRN_TRY(Review::Read(session, table.id));
  Review review = found;
  const std::map<int32_t, ColumnPath> old_paths = ColumnPathsOf(before);
  const std::map<int32_t, ColumnPath> new_paths = ColumnPathsOf(after);
  for (const auto& [id, old] : old_paths) {
    if (!new_paths.contains(id)) {
      if (newest > 0) review.names[old.path] = found.MarkOf(old.top_id);
    } else if (new_paths.at(id).path != old.path) {
      // Its tags go with it, so its old name must not keep the review.
      review.names.erase(old.path);
    }
  }
  for (const auto& [id, field] : new_paths) {
    if (old_paths.contains(id)) continue;
    review.marks[field.top_id] =
        std::max(review.MarkOf(field.top_id), review.GenerationAt(field, newest));
  }
  return review.Write(session, table.id, found);
}

Result<ReviewedNames> ReviewOf(db::Session& session, const catalog::TableRecord& table,
                               const iceberg::Schema& schema) {
  const int64_t newest = FIRN_TRY(NewestGeneration(session, table));
  Review review = FIRN_TRY(Review::Read(session, table.id));
  if (newest == 0) return std::move(review.names);
  for (const auto& [id, field] : ColumnPathsOf(schema)) {
    const int64_t mark = review.MarkOf(field.top_id);
    review.names[field.path] = std::min(mark, review.GenerationAt(field, newest));
  }
  std::erase_if(review.names, [&](const auto& name) { return name.second >= newest; });
  return std::move(review.names);
}

Status InheritReview(db::Session& session, const catalog::TableRecord& table,
                     const iceberg::Schema& schema, const ReviewedNames& inherited, bool are_new) {
  const int64_t newest = FIRN_TRY(NewestGeneration(session, table));
  const Review found = FIRN_TRY(Review::Read(session, table.id));
  Review review = found;
  review.names.insert_range(inherited);
  std::map<int32_t, int64_t> by_name;
  for (const auto& [id, field] : ColumnPathsOf(schema))
    by_name[field.top_id] = std::max(by_name[field.top_id], review.GenerationAt(field, newest));
  for (const auto& [id, generation] : by_name) {
    if (newest > 0)
      review.marks[id] = are_new ? generation : std::min(found.MarkOf(id), generation);
  }
  return review.Write(session, table.id, found);
}

}  // namespace firn::authz

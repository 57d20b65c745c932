#include "authz/rules.h"

#include "base/text.h"
#include "catalog/namespaces.h"
#include "catalog/side_tables.h"

namespace firn::authz {
namespace {

using access::Resource;

constexpr int kTablesOfAListing = 32;

// What is stored: {"document": text, "accounts": {name: id}}.
constexpr const char* kPolicyKey = "policy";

Result<std::shared_ptr<const access::Policy>> Parsed(const std::string& stored) {
  static LruCache<access::Policy> known(4 * kMiB);
  if (auto cached = known.Get(stored)) return cached;
  const Json json = FIRN_TRY(ParseJson(stored));
  auto policy = std::make_shared<access::Policy>(
      FIRN_TRY(access::ParsePolicy(FIRN_TRY(Get<std::string>(json, "document")))));
  policy->account_ids = FIRN_TRY(Get<Properties>(json, "accounts"));
  known.Put(stored, policy, 6 * std::ssize(stored));
  return policy;
}

// From rows that start with kind, key and value.
Result<access::Rules> RulesOf(std::span<const db::Row> rows) {
  access::Rules rules;
  for (const db::Row& row : rows) {
    const std::string kind = row.Text(0);
    const std::string key = row.Text(1);
    if (kind == catalog::kTagKind) rules.tags[key] = row.Text(2);
    if (kind == catalog::kPolicyKind) rules.policy = FIRN_TRY(Parsed(row.Text(2)));
    if (kind == catalog::kSourceKind) rules.source_ids.push_back(key);
    if (kind == catalog::kInheritedTagKind) rules.inherited_tags[key] = row.Text(2);
    if (kind == catalog::kInheritedIdKind) rules.inherited_ids.push_back(key);
    if (kind == catalog::kUnreviewedColumnKind)
      rules.columns.unreviewed[static_cast<int32_t>(*ParseInt(key))] = *ParseInt(row.Text(2));
    if (kind == catalog::kDroppedColumnKind)
      rules.columns.dropped[static_cast<int32_t>(*ParseInt(key))] = row.Text(2);
    if (kind != catalog::kColumnTagKind) continue;
    const auto [field_id, name] = Cut(key, '/');
    rules.columns.tags[static_cast<int32_t>(*ParseInt(field_id))].emplace(name, row.Text(2));
  }
  return rules;
}

// The tables beside `table` whose rows it holds, as far as its name tells.
std::vector<std::string> SourcesByName(std::string_view table, const access::Rules& rules) {
  // A quarantine serves whichever table has the name, even before that one has put rows there.
  const std::string ending = catalog::SideTableSuffix(catalog::kQuarantine);
  if (!rules.source_ids.empty() && table.ends_with(ending))
    return {std::string(table.substr(0, table.size() - ending.size()))};
  // dbt builds the next table `orders` as orders__dbt_tmp, and renames the last one to
  // orders__dbt_backup just before the new one takes its name.
  const size_t suffix = table.rfind("__dbt_tmp");
  if (suffix == std::string_view::npos) return {};
  const std::string model(table.substr(0, suffix));
  return {model, model + "__dbt_backup"};
}

struct StoredPolicy {
  JsonObject document{{"Version", "2012-10-17"}};
  JsonArray statements;
  Properties accounts;
};

Result<StoredPolicy> ReadStoredPolicy(db::Session& session, std::string_view owner_id) {
  const Properties stored =
      FIRN_TRY(catalog::ReadAttributes(session, owner_id, catalog::kPolicyKind));
  if (stored.empty()) return {};
  const Json json = FIRN_TRY(ParseJson(stored.begin()->second));
  const Json document = FIRN_TRY(Get<std::string>(json, "document").and_then(ParseJson));
  const Json& statements = *FIRN_TRY(Member(document, "Statement"));
  Properties accounts = FIRN_TRY(Get<Properties>(json, "accounts"));
  return StoredPolicy{document.as_object(),
                      statements.is_array() ? statements.get_array() : JsonArray(1, statements),
                      std::move(accounts)};
}

}  // namespace

Result<std::string> ReadPolicy(db::Database& database, std::string_view owner_id) {
  const Properties stored =
      FIRN_TRY(catalog::ReadAttributes(database, owner_id, catalog::kPolicyKind));
  if (stored.empty()) return "";
  return Get<std::string>(FIRN_TRY(ParseJson(stored.begin()->second)), "document");
}

Status WritePolicy(db::Database& database, const access::Directory& directory,
                   std::string_view owner_id, const access::PolicyHome& home,
                   std::string_view text) {
  catalog::PropertyChange change{.unset = {kPolicyKey}};
  if (!text.empty()) {
    JsonObject accounts;
    for (const std::string& name : FIRN_TRY(access::ParsePolicy(text, &home)).Names()) {
      const Result<access::Account> account = directory.Find(name);
      if (!Is(account, ErrorKind::kNotFound)) accounts[name] = FIRN_TRY(account).id;
    }
    change.set[kPolicyKey] =
        Serialize(JsonObject{{"document", Serialize(*ParseJson(text))}, {"accounts", accounts}});
  }
  return catalog::WriteAttributes(database, owner_id, catalog::kPolicyKind, change);
}

Result<access::Rules> ReadRules(db::Session& session, std::string_view owner_id) {
  return RulesOf(FIRN_TRY(
      session.Query("SELECT kind, key, value FROM attributes WHERE owner_id = ? AND kind <> ?",
                    {owner_id, catalog::kReviewedNamesKind})));
}

Result<Json> ReadDenials(db::Session& session, std::string_view table_id) {
  const StoredPolicy policy = FIRN_TRY(ReadStoredPolicy(session, table_id));
  JsonArray denials;
  std::ranges::copy_if(policy.statements, std::back_inserter(denials),
                       [](const Json& each) { return each.at("Effect") == "Deny"; });
  if (denials.empty()) return Json();
  return JsonObject{{"statements", Serialize(denials)}, {"accounts", ToJson(policy.accounts)}};
}

Status AddDenials(db::Session& session, std::string_view table_id, const Json& denials,
                  std::string_view from_id) {
  StoredPolicy policy = FIRN_TRY(ReadStoredPolicy(session, table_id));
  std::string text = FIRN_TRY(Get<std::string>(denials, "statements"));
  // The statements name their table by its ARN, which ends in its id.
  for (size_t at = text.find(from_id); at != std::string::npos; at = text.find(from_id, at + 1))
    text.replace(at, from_id.size(), table_id);
  const Json statements = FIRN_TRY(ParseJson(text));
  for (const Json& statement : statements.as_array()) {
    if (!std::ranges::contains(policy.statements, statement))
      policy.statements.push_back(statement);
  }
  Properties accounts = FIRN_TRY(Get<Properties>(denials, "accounts"));
  accounts.merge(policy.accounts);
  policy.document["Statement"] = std::move(policy.statements);
  const JsonObject stored{{"document", Serialize(policy.document)}, {"accounts", ToJson(accounts)}};
  return catalog::WriteAttributes(session, table_id, catalog::kPolicyKind,
                                  {.set = {{kPolicyKey, Serialize(stored)}}});
}

std::string ColumnTagKey(int32_t field_id, std::string_view key) {
  return fmt::format("{}/{}", field_id, key);
}

Result<bool> AnyColumnHasTag(db::Database& database, std::string_view tag) {
  const auto rows = FIRN_TRY(database.Query(
      "SELECT DISTINCT key, value FROM attributes WHERE kind = ?", {catalog::kColumnTagKind}));
  return std::ranges::any_of(rows, [&](const db::Row& row) {
    return access::HasTag({{std::string(Cut(row.Text(0), '/').second), row.Text(1)}}, tag);
  });
}

Result<Resolver::Place> Resolver::ReadPlace(db::Session& session,
                                            const catalog::NamespaceName& space,
                                            std::span<const db::Row> rows) const {
  Place place{{.kind = space.levels.empty() ? Resource::Kind::kBucket : Resource::Kind::kNamespace,
               .bucket = space.bucket,
               .space = space.ToString()}};
  Resource& resource = place.resource;
  if (rows.empty()) return place;
  resource.bucket_id = rows[0].Text(3);
  resource.bucket_rules = FIRN_TRY(RulesOf(rows));
  for (catalog::NamespaceName each = space; wants_namespaces_ && !each.levels.empty();
       each = each.Parent()) {
    const Result<catalog::NamespaceRecord> found = catalog::ReadNamespace(session, each);
    if (Is(found, ErrorKind::kNotFound)) continue;
    resource.namespace_ids.push_back(FIRN_TRY(found).id);
    place.created_ms.push_back(found->created_ms);
    if (each == space) resource.id = found->id;
  }
  return place;
}

Result<access::Rules> Resolver::ReadPlaceAndRules(const catalog::NamespaceName& space,
                                                  std::string_view table_id) {
  access::Rules rules;
  const auto read = [&](db::Session& session) -> Status {
    std::vector<db::Row> rows = FIRN_TRY(session.Query(
        "SELECT kind, key, value, id FROM buckets LEFT JOIN attributes ON owner_id = id "
        "WHERE name = ? UNION ALL "
        "SELECT kind, key, value, NULL FROM attributes WHERE owner_id = ? AND kind <> ?",
        {space.bucket, table_id, catalog::kReviewedNamesKind}));
    const auto of_table = std::ranges::stable_partition(
        rows, [](const db::Row& row) { return !row.Text(3).empty(); });
    rules = FIRN_TRY(RulesOf(of_table));
    Place place = FIRN_TRY(ReadPlace(session, space, {rows.begin(), of_table.begin()}));
    places_.emplace(std::pair(space.bucket, space.Joined()), std::move(place));
    return {};
  };
  // Without the namespaces it is one statement, which needs no transaction.
  FIRN_TRY(wants_namespaces_ ? database_.Read(read) : database_.ReadOnce(read));
  return rules;
}

Result<Resource> Resolver::Of(const catalog::NamespaceName& space) {
  const std::pair key(space.bucket, space.Joined());
  if (!places_.contains(key)) FIRN_TRY(ReadPlaceAndRules(space, ""));
  return places_.at(key).resource;
}

Result<bool> Resolver::MayHaveRules(const std::string& table_id) {
  if (table_id.empty()) return false;
  if (++tables_read_ == kTablesOfAListing) {
    std::unordered_set<std::string> ids;
    for (const db::Row& row : FIRN_TRY(database_.Query("SELECT DISTINCT owner_id FROM attributes")))
      ids.insert(row.Text(0));
    with_rules_ = std::move(ids);
  }
  return !with_rules_ || with_rules_->contains(table_id);
}

Result<Resource> Resolver::Of(const catalog::TableRecord& table) {
  Resource resource = FIRN_TRY(WithoutSources(table));
  for (const std::string& id : resource.rules.source_ids)
    resource.sources.push_back(FIRN_TRY(WithoutSources(FIRN_TRY(tables_.FindById(id)))));
  for (const std::string& name : SourcesByName(table.name.name, resource.rules)) {
    const Result<catalog::TableRecord> source = tables_.Find({table.name.space, name});
    if (Is(source, ErrorKind::kNotFound)) continue;
    resource.sources.push_back(FIRN_TRY(WithoutSources(FIRN_TRY(source))));
  }
  return resource;
}

Result<Resource> Resolver::WithoutSources(const catalog::TableRecord& table) {
  const std::pair key(table.name.space.bucket, table.name.space.Joined());
  const bool may_have_rules = FIRN_TRY(MayHaveRules(table.id));
  access::Rules rules;
  if (!places_.contains(key)) {
    rules = FIRN_TRY(ReadPlaceAndRules(table.name.space, table.id));
  } else if (may_have_rules) {
    rules = FIRN_TRY(
        database_.FetchOnce([&](db::Session& session) { return ReadRules(session, table.id); }));
  }

  const Place& place = places_.at(key);
  Resource resource = place.resource;
  resource.kind = Resource::Kind::kTable;
  resource.table = table.name.name;
  resource.id = table.id;
  resource.rules = std::move(rules);
  // The files of a table's first commit arrive before its columns, which nobody has reviewed.
  if (!table.id.empty() && table.kind == catalog::Kind::kTable && table.metadata_path.empty())
    resource.rules.columns.unreviewed[0] = INT64_MAX;
  // A dropped table keeps its name, but is not in a later namespace of that name.
  for (size_t i = 0; i < place.created_ms.size(); ++i) {
    if (table.state > catalog::TableState::kLive && place.created_ms[i] > table.modified_ms)
      resource.namespace_ids[i] = "-";
  }
  return resource;
}

}  // namespace firn::authz

#include "authz/inheritance.h"

#include <algorithm>
#include <ranges>

#include "authz/column_paths.h"
#include "authz/column_review.h"
#include "authz/rules.h"
#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/facts.h"
#include "table/marks.h"
#include "wire/table_ref.h"

namespace firn::authz {
namespace {

using access::Grant;
using iceberg::Field;
using iceberg::Schema;
using Scope = access::Target::Scope;

// What a name keeps is one attribute, so the bucket's records hold it. Its key is the bucket's id.
// Names that differ only in case share the attribute, which has a member for each spelling.
constexpr std::string_view kLegacyKind = "legacy";

class Legacy {
 public:
  // Without a table's name, that of the namespace.
  static Result<Legacy> Of(db::Session& session, const catalog::TableName& name) {
    Legacy legacy(session);
    legacy.bucket_id_ = FIRN_TRY(catalog::ReadBucket(session, name.space.bucket)).id;
    legacy.spelling_ = Serialize(JsonArray{name.space.Joined(), name.name});
    legacy.id_ = Sha256Hex(legacy.bucket_id_ + Lower(legacy.spelling_));
    for (const auto& [key, text] :
         FIRN_TRY(catalog::ReadAttributes(session, legacy.id_, kLegacyKind)))
      legacy.by_spelling_ = FIRN_TRY(ParseJson(text)).as_object();
    return legacy;
  }

  // If this spelling of the name keeps nothing, what another spelling keeps.
  static Result<Legacy> InAnyCase(db::Session& session, const catalog::TableName& name) {
    Legacy legacy = FIRN_TRY(Of(session, name));
    if (!legacy.by_spelling_.empty() && !legacy.by_spelling_.contains(legacy.spelling_))
      legacy.spelling_ = std::string(legacy.by_spelling_.begin()->key());
    return legacy;
  }

  const std::string& bucket_id() const { return bucket_id_; }
  // Null if the name keeps nothing.
  Json json() const {
    return by_spelling_.contains(spelling_) ? by_spelling_.at(spelling_) : Json();
  }

  Status Set(const JsonObject& json) const {
    if (json.empty() && !by_spelling_.contains(spelling_)) return {};
    JsonObject all = by_spelling_;
    all.erase(spelling_);
    if (!json.empty()) all[spelling_] = json;
    catalog::PropertyChange change{.unset = {bucket_id_}};
    if (!all.empty()) change.set[bucket_id_] = Serialize(all);
    return catalog::WriteAttributes(*session_, id_, kLegacyKind, change);
  }

 private:
  explicit Legacy(db::Session& session) : session_(&session) {}

  db::Session* session_;
  std::string bucket_id_;
  std::string id_;
  std::string spelling_;
  JsonObject by_spelling_;
};

template <class Part>
void SetUnlessEmpty(JsonObject& json, std::string_view key, Part part) {
  if (!part.empty()) json[key] = std::move(part);
}

Result<JsonArray> LimitsOn(db::Session& session, std::string_view target_id) {
  return ToJsonArray(FIRN_TRY(access::LimitingGrantsOn(session, target_id)), [](const Grant& each) {
    return JsonObject{{"account", each.account_id},
                      {"limits", ToJson(each.limits)},
                      {"created-ms", each.created_ms},
                      {"created-by", each.created_by}};
  });
}

Result<Grant> LimitFromJson(const Json& json) {
  Grant grant{.level = access::Level::kLimit};
  grant.account_id = FIRN_TRY(Get<std::string>(json, "account"));
  grant.limits = FIRN_TRY(Get(json, "limits", access::LimitsFromJson));
  grant.created_ms = FIRN_TRY(Get<int64_t>(json, "created-ms"));
  grant.created_by = FIRN_TRY(Get<std::string>(json, "created-by"));
  return grant;
}

// Writes them with the level limit, unless the account is gone or has the same limits there.
Status AddLimits(db::Session& session, std::vector<Grant> limits, const access::Target& target) {
  const auto fingerprint = [](const Grant& grant) {
    JsonObject json = ToJson(grant.limits);
    json.erase("rows-schema");
    return Sha256Hex(grant.account_id + Serialize(json));
  };
  const std::vector<Grant> own = FIRN_TRY(access::LimitingGrantsOn(session, target.id));
  for (Grant& grant : limits) {
    grant.target = {target.scope, target.id, fingerprint(grant)};
    if (!std::ranges::contains(own, grant.target.tag, fingerprint) &&
        FIRN_TRY(session.QueryOne("SELECT 1 FROM accounts WHERE id = ?", {grant.account_id})))
      FIRN_TRY(access::WriteGrant(session, grant));
  }
  return {};
}

// Gives a field's new id, or a negative one if it has none.
using NewId = std::function<int32_t(int32_t)>;

// A condition that tests a field which is left out then fails, as it does for a dropped column.
void RebindFields(std::vector<Field>& fields, const NewId& new_id) {
  for (Field& field : fields) {
    const size_t children = field.type.fields.size();
    field.id = new_id(field.id);
    RebindFields(field.type.fields, new_id);
    if (field.type.fields.size() < children && field.type.id != iceberg::TypeId::kStruct)
      field.id = -1;
  }
  std::erase_if(fields, [](const Field& field) { return field.id < 0; });
}

Status Rebind(access::Limits& limits, const NewId& of_column, const NewId& of_field) {
  const auto rebind = [&](access::ColumnChoice& choice) {
    if (choice.tag.empty()) choice.id = of_column(choice.id);
  };
  std::ranges::for_each(limits.columns, rebind);
  std::ranges::for_each(std::views::keys(limits.masks), rebind);
  if (limits.rows.empty()) return {};
  Schema schema = FIRN_TRY(iceberg::SchemaFromJson(limits.rows_schema));
  RebindFields(schema.fields, of_field);
  limits.rows_schema = ToJson(Schema{.fields = std::move(schema.fields)});
  return {};
}

// Finds the new table's columns by their paths. A column that it lacks is noted as a dropped one,
// so that a later column of that name gets its tags and masks.
class HeirColumns {
 public:
  HeirColumns(const Schema& schema, const access::ColumnRules& rules) {
    for (const auto& [id, field] : ColumnPathsOf(schema)) {
      // Of columns whose names differ only in case, none is the one that is meant.
      if (!present_.emplace(field.path, id).second) present_[field.path] = -1;
    }
    for (const auto& [id, name] : rules.dropped) {
      if (id < 0) absent_.emplace(Lower(name), id);
      lowest_id_ = std::min(lowest_id_, id);
    }
  }

  int32_t Find(const std::string& path) const {
    return present_.contains(path) ? present_.at(path) : -1;
  }
  int32_t FindOrNote(const std::string& name) {
    if (const int32_t id = Find(name); id >= 0) return id;
    if (!absent_.contains(name)) {
      absent_[name] = --lowest_id_;
      noted_.set[std::to_string(lowest_id_)] = name;
    }
    return absent_.at(name);
  }
  const catalog::PropertyChange& noted() const { return noted_; }

 private:
  std::map<std::string, int32_t> present_;
  std::map<std::string, int32_t> absent_;
  int32_t lowest_id_ = 0;
  catalog::PropertyChange noted_;
};

JsonObject ColumnTagsByName(const Schema& schema, const access::ColumnRules& rules) {
  std::map<std::string, Properties> tags;
  for (const Field& field : schema.fields)
    tags[Lower(field.name)].merge(rules.TagsOf(field.id, field.name));
  for (const auto& [id, name] : rules.dropped) tags[Lower(name)].merge(rules.TagsOf(id, name));
  JsonObject json;
  for (const auto& [name, own] : tags) SetUnlessEmpty(json, name, ToJson(own));
  return json;
}

JsonObject PathsById(const Schema& schema, const access::ColumnRules& rules) {
  JsonObject json;
  for (const auto& [id, name] : rules.dropped) json[std::to_string(id)] = Lower(name);
  for (const auto& [id, field] : ColumnPathsOf(schema)) json[std::to_string(id)] = field.path;
  return json;
}

Status InheritDenials(db::Session& session, const std::string& table_id, const Json& legacy) {
  if (const Json* denials = Find(legacy, "denials"))
    FIRN_TRY(AddDenials(session, table_id, *denials, FIRN_TRY(Get<std::string>(legacy, "table"))));
  catalog::PropertyChange tags{FIRN_TRY(GetOr<Properties>(legacy, "tags", {}))};
  FIRN_TRY(catalog::WriteAttributes(session, table_id, catalog::kInheritedTagKind, tags));
  catalog::PropertyChange ids;
  for (const std::string& id : FIRN_TRY(GetOptionalList(legacy, "ids", As<std::string>)))
    ids.set[id] = "";
  return catalog::WriteAttributes(session, table_id, catalog::kInheritedIdKind, ids);
}

Status InheritTagsAndLimits(db::Session& session, const std::string& table_id, const Schema& schema,
                            const Json& legacy) {
  const access::ColumnRules rules = FIRN_TRY(ReadRules(session, table_id)).columns;
  HeirColumns columns(schema, rules);
  catalog::PropertyChange tags;
  if (const Json* by_name = Find(legacy, "column-tags")) {
    for (const auto& [name, inherited] : by_name->as_object()) {
      const int32_t id = columns.FindOrNote(name);
      const Properties own = rules.TagsOf(id, name);
      for (const auto& [key, value] : FIRN_TRY(As<Properties>(inherited))) {
        if (!own.contains(key)) tags.set[ColumnTagKey(id, key)] = value;
      }
    }
  }
  Properties paths = FIRN_TRY(GetOr<Properties>(legacy, "paths", {}));
  std::vector<Grant> limits = FIRN_TRY(GetOptionalList(legacy, "limits", LimitFromJson));
  for (Grant& grant : limits) {
    FIRN_TRY(Rebind(
        grant.limits, [&](int32_t id) { return columns.FindOrNote(paths[std::to_string(id)]); },
        [&](int32_t id) { return columns.Find(paths[std::to_string(id)]); }));
  }
  FIRN_TRY(catalog::WriteAttributes(session, table_id, catalog::kColumnTagKind, tags));
  FIRN_TRY(
      catalog::WriteAttributes(session, table_id, catalog::kDroppedColumnKind, columns.noted()));
  return AddLimits(session, std::move(limits), {Scope::kTable, table_id});
}

// A table's own contract stays, and a replica follows its source's `trusted`.
Status InheritContract(db::Session& session, const catalog::TableRecord& table,
                       bool has_trusted_ref, const Json& legacy) {
  const catalog::PropertyChange contract{FIRN_TRY(GetOr<Properties>(legacy, "contract", {}))};
  if (contract.set.empty() ||
      !FIRN_TRY(catalog::ReadAttributes(session, table.id, catalog::kContractKind)).empty() ||
      FIRN_TRY(session.QueryOne("SELECT 1 FROM tables WHERE id = ? AND source <> ''", {table.id})))
    return {};
  if (has_trusted_ref) {
    return Invalid(
        "the name {} comes with a contract, and this table has a ref '{}' that the contract has "
        "not checked; drop that ref first, or choose another name",
        table.name.ToString(), table::kTrustedRef);
  }
  return catalog::WriteAttributes(session, table.id, catalog::kContractKind, contract);
}

// `seen_by` are the grants that have seen the table's columns, or withhold them already.
Status Inherit(db::Session& session, const catalog::TableRecord& table,
               const catalog::TableOutline& outline, std::span<const Grant> seen_by) {
  if (table.kind != catalog::Kind::kTable) return {};
  const Schema& schema = outline.schema;
  const Legacy legacy = FIRN_TRY(Legacy::InAnyCase(session, table.name));
  const Json json = legacy.json();
  // A table that returns to its name still has what it left there.
  if (!json.is_null() && Get<std::string>(json, "table") != table.id) {
    FIRN_TRY(InheritDenials(session, table.id, json));
    // The rest waits for its first columns.
    if (schema.fields.empty()) return {};
    FIRN_TRY(InheritTagsAndLimits(session, table.id, schema, json));
    FIRN_TRY(InheritContract(session, table,
                             std::ranges::contains(outline.refs, table::kTrustedRef), json));
  }
  const bool are_new =
      std::ranges::any_of(FIRN_TRY(TagMasksOver(session, table)), [&](const Grant& grant) {
        return std::ranges::none_of(seen_by, std::bind_front(&Grant::IsSameAs, &grant));
      });
  ReviewedNames review;
  if (const Json* names = Find(json, "review")) review = FIRN_TRY(ReviewedNamesFromJson(*names));
  if (are_new || !review.empty()) FIRN_TRY(InheritReview(session, table, schema, review, are_new));
  return legacy.Set({});
}

// Keeps what protects a live table with the name that it is leaving. That outlasts the table.
Status LeaveName(db::Session& session, const catalog::TableRecord& table, const Schema& schema) {
  if (table.kind != catalog::Kind::kTable) return {};
  // It never had columns, and so never took what an earlier table left.
  if (schema.fields.empty() && !FIRN_TRY(Legacy::InAnyCase(session, table.name)).json().is_null())
    return {};
  const Legacy legacy = FIRN_TRY(Legacy::Of(session, table.name));
  const access::Rules rules = FIRN_TRY(ReadRules(session, table.id));
  JsonObject json;
  SetUnlessEmpty(json, "column-tags", ColumnTagsByName(schema, rules.columns));
  SetUnlessEmpty(json, "review", ReviewedNamesJson(FIRN_TRY(ReviewOf(session, table, schema))));
  SetUnlessEmpty(
      json, "contract",
      ToJson(FIRN_TRY(catalog::ReadAttributes(session, table.id, catalog::kContractKind))));
  SetUnlessEmpty(json, "limits", FIRN_TRY(LimitsOn(session, table.id)));
  if (json.contains("limits")) json["paths"] = PathsById(schema, rules.columns);

  if (Json denials = FIRN_TRY(ReadDenials(session, table.id)); !denials.is_null())
    json["denials"] = std::move(denials);
  Properties tags = rules.tags;
  tags.insert_range(rules.inherited_tags);
  SetUnlessEmpty(json, "tags", ToJson(tags));
  // Only the ids that the bucket's policy names are kept, or each rebuild would add one.
  const std::string bucket_denials = Serialize(FIRN_TRY(ReadDenials(session, legacy.bucket_id())));
  std::vector<std::string> ids = rules.inherited_ids;
  ids.push_back(table.id);
  std::erase_if(ids, [&](const std::string& id) { return !bucket_denials.contains(id); });
  SetUnlessEmpty(json, "ids", ToJsonArray(ids));

  if (!json.empty()) json["table"] = table.id;
  return legacy.Set(json);
}

Status ForgetNamesIn(db::Session& session, std::string_view bucket_id) {
  for (const db::Row& row : FIRN_TRY(
           session.Query("DELETE FROM attributes WHERE kind = ? AND key = ? RETURNING owner_id",
                         {kLegacyKind, bucket_id})))
    FIRN_TRY(access::NoteUnsaved(session, row.Text(0)));
  return {};
}

}  // namespace

Status Inheritance::OnSchemaChange(db::Session& session, const std::string& table_id,
                                   const Schema& before, const Schema& after) {
  return MarkNewColumns(session, table_id, before, after);
}

Status Inheritance::OnTableName(db::Session& session, const catalog::TableRecord& table,
                                const catalog::TableOutline& outline,
                                const catalog::TableName* before, const catalog::TableName* after) {
  if (before == nullptr) return Inherit(session, table, outline, {});
  FIRN_TRY(LeaveName(session, table, outline.schema));
  if (after == nullptr) return {};
  catalog::TableRecord moved = table;
  moved.name = *after;
  return Inherit(session, moved, outline, FIRN_TRY(TagMasksOver(session, table)));
}

Status Inheritance::OnNamespaceDrop(db::Session& session, const catalog::NamespaceName& name,
                                    const std::string& id) {
  if (name.levels.empty()) return ForgetNamesIn(session, id);
  JsonObject json;
  SetUnlessEmpty(json, "limits", FIRN_TRY(LimitsOn(session, id)));
  return FIRN_TRY(Legacy::Of(session, {name})).Set(json);
}

Status Inheritance::OnNamespaceCreate(db::Session& session, const catalog::NamespaceName& name,
                                      const std::string& id) {
  const Legacy legacy = FIRN_TRY(Legacy::InAnyCase(session, {name}));
  if (legacy.json().is_null()) return {};
  FIRN_TRY(AddLimits(session, FIRN_TRY(GetList(legacy.json(), "limits", LimitFromJson)),
                     {Scope::kNamespace, id}));
  return legacy.Set({});
}

Result<Properties> ContractLeftAt(db::Session& session, const catalog::TableName& name) {
  const Json legacy = FIRN_TRY(Legacy::InAnyCase(session, name)).json();
  return legacy.is_null() ? Properties() : GetOr<Properties>(legacy, "contract", {});
}

Status RebindRetypedColumn(db::Session& session, std::string_view table_id, int32_t old_id,
                           int32_t new_id) {
  const NewId replaced = [&](int32_t id) { return id == old_id ? new_id : id; };
  for (Grant& grant : FIRN_TRY(access::LimitingGrantsOn(session, table_id))) {
    FIRN_TRY(Rebind(grant.limits, replaced, replaced));
    FIRN_TRY(access::WriteGrant(session, grant));
  }
  return {};
}

Status Inheritance::ReportHealth(const catalog::ConditionOf& condition_of) const {
  constexpr int kMostNamed = 5;
  for (const std::string& id : FIRN_TRY(TablesWithUnreviewedColumns(tables_.context().database))) {
    catalog::TableCondition& table = condition_of(id);
    if (table.record.id != id) continue;
    const auto columns = FIRN_TRY(ColumnsToReview(tables_, table.record));
    if (columns.empty()) continue;
    const auto& [space, name] = table.record.name;
    table.problems.emplace_back(
        "review",
        fmt::format("Readers with masks by tag see null in {} ({}{}) until an admin's review; "
                    "run `firn access review {}`",
                    Count(std::ssize(columns), "new column"),
                    fmt::join(std::views::take(columns, kMostNamed), ", "),
                    std::ssize(columns) > kMostNamed ? ", ..." : "",
                    wire::TableRef{space.levels, name}.ToString()));
  }
  return {};
}

}  // namespace firn::authz

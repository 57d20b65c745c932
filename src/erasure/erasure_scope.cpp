#include "erasure/erasure_scope.h"

#include <algorithm>
#include <ranges>

#include "access/limits.h"
#include "authz/rules.h"
#include "base/text.h"
#include "catalog/drops.h"
#include "catalog/facts.h"
#include "catalog/side_tables.h"
#include "erasure/computed_condition.h"
#include "erasure/erase.h"
#include "iceberg/condition_words.h"
#include "replication/replicator.h"
#include "wire/arn.h"

namespace firn::erasure {
namespace {

using catalog::TableRecord;
using catalog::TableState;

// The columns that have `word` as an alias.
std::vector<iceberg::Field> ColumnsMeantBy(std::string_view word, const ErasureTarget& target,
                                           const iceberg::Schema& schema) {
  std::vector<iceberg::Field> columns;
  for (const auto& [alias, id] : target.aliases) {
    const iceberg::Field* column = schema.Find(id);
    if (column != nullptr && EqualsIgnoringCase(alias, word) &&
        !std::ranges::contains(columns, id, &iceberg::Field::id))
      columns.push_back(*column);
  }
  return columns;
}

class ScopeBuilder {
 public:
  explicit ScopeBuilder(const ScopeRequest& request) : request_(request) {}

  ErasureScope& scope() { return scope_; }
  bool HasSeen(const TableRecord& table) const { return seen_.contains(table.id); }

  std::string LocationOf(const TableRecord& table) const {
    return table::TableFiles(tables_.context().warehouse, table.id).Location();
  }

  // Fails if the condition does not fit the table's columns.
  Result<ErasureTarget> Aim(const TableRecord& table, ErasureTarget target = {}) const {
    target.table_id = table.id;
    const catalog::TablePtr loaded = FIRN_TRY(tables_.Load(table));
    FIRN_TRY(BindCondition(loaded->metadata, target, request_.where));
    target.schema_id = target.aliases.empty()
                           ? FIRN_TRY(SchemaFor(loaded->metadata, request_.where))->id
                           : loaded->metadata.current_schema_id;
    return target;
  }

  Status Add(ErasureTarget target) {
    seen_.insert(target.table_id);
    if (scope_.anchor_id.empty()) scope_.anchor_id = target.table_id;
    if (!target.is_spared && !scope_.is_whole) FIRN_TRY(AddSidesOf(target.table_id, target));
    seen_.insert_range(std::views::keys(target.sides));
    scope_.targets.push_back(std::move(target));
    return {};
  }

  // Of each target so far.
  Status AddNamesakes() {
    for (size_t own = 0, count = scope_.targets.size(); own < count; ++own) {
      const TableRecord table = FIRN_TRY(tables_.FindById(scope_.targets[own].table_id));
      for (const TableRecord& other : FIRN_TRY(catalog::NamesakesOf(tables_, table))) {
        if (seen_.insert(other.id).second) FIRN_TRY(AddNamesake(other, own));
      }
    }
    return {};
  }

  // Returns whether the caller may. If not, the table is left, under a location that tells no name.
  Result<bool> CheckRight(const TableRecord& table) {
    if (FIRN_TRY(request_.may_erase(table))) return true;
    seen_.insert(table.id);
    if (table.state != TableState::kPurged) {
      scope_.left.emplace_back(PlaceJson(
          LocationOf(table), "you may not erase from this table; ask an admin of its namespace"));
    }
    return false;
  }

  // For a table that Aim has failed on. If it has some of the condition's columns, it is likely to
  // have the rows too, so the erasure fails.
  void NoteMiss(const TableRecord& table, const ErasureTarget& target, const Error& error) {
    seen_.insert(table.id);
    const bool misfits = error.kind == ErrorKind::kInvalid;
    const bool lacks_columns = misfits && !HasSomeColumn(table, target).value_or(true);
    std::string remedy;
    if (misfits && !lacks_columns) remedy = "; erase there by the columns that it has";
    if (table.state == TableState::kDropped) {
      remedy += fmt::format("; `firn erase {} --dropped --id {}` erases all of it",
                            table.name.ToString(), table.id);
    }
    (lacks_columns ? scope_.survives : scope_.left)
        .emplace_back(PlaceJson(LocationOf(table),
                                fmt::format("{} could not be searched: {}{}", table.name.ToString(),
                                            error.message, remedy)));
  }

  // An alias stands only for columns that the table still has.
  Status NoteDroppedColumns(const TableRecord& table, const ErasureTarget& target) {
    const catalog::TablePtr loaded = FIRN_TRY(tables_.Load(table));
    const iceberg::Schema& schema = loaded->metadata.CurrentSchema();
    for (const int32_t id : std::set(std::from_range, std::views::values(target.aliases))) {
      const iceberg::Schema* earlier = loaded->metadata.SchemaWith(id);
      if (earlier == nullptr || schema.Find(id) != nullptr) continue;
      scope_.survives.emplace_back(PlaceJson(
          LocationOf(table), fmt::format("the dropped column '{}' of {} has the tag, and old files "
                                         "may hold its values; erase there by that name",
                                         earlier->NameOf(id), table.name.ToString())));
    }
    return {};
  }

  Result<ErasureScope> Finish() {
    for (const ErasureTarget& target : scope_.targets) {
      FIRN_TRY(NoteChanging(target.table_id));
      for (const std::string& id : std::views::keys(target.sides)) FIRN_TRY(NoteChanging(id));
    }
    return std::move(scope_);
  }

 private:
  Result<bool> HasSomeColumn(const TableRecord& table, const ErasureTarget& target) const {
    const catalog::TablePtr loaded = FIRN_TRY(tables_.Load(table));
    const iceberg::Schema& schema = loaded->metadata.CurrentSchema();
    const std::set<std::string> words = FIRN_TRY(iceberg::WordsOfCondition(request_.where));
    return std::ranges::any_of(words, [&](const std::string& word) {
      return iceberg::FindColumn(schema, word, false).has_value() ||
             !ColumnsMeantBy(word, target, schema).empty();
    });
  }

  Status AddSidesOf(const std::string& table_id, ErasureTarget& target) const {
    for (const auto& [side, role] : FIRN_TRY(catalog::AllSideTablesOf(tables_, table_id)))
      target.sides.emplace(side.id, role);
    return {};
  }

  Status AddNamesake(const TableRecord& other, size_t own) {
    if (other.state == TableState::kLive || other.state == TableState::kReleased) {
      scope_.survives.emplace_back(
          PlaceJson(LocationOf(other),
                    other.state == TableState::kLive
                        ? "this table had the name before it was renamed, has it in another "
                          "case, or is dbt's working copy; erase there too"
                        : "this table had the name, and another catalog may use it since "
                          "it was unregistered; register it, and erase there too"));
      return {};
    }
    if (!FIRN_TRY(CheckRight(other))) return {};
    if (other.state == TableState::kDropped && !other.metadata_path.empty()) {
      const ErasureTarget aliased{.aliases = AliasesFor(other, own)};
      Result<ErasureTarget> target = Aim(other, aliased);
      if (target) return Add(*std::move(target));
      NoteMiss(other, aliased, target.error());
    } else {
      scope_.targets.push_back({other.id});
    }
    // Its own columns are of no use, so its side tables are read by those of its successor.
    return AddSidesOf(other.id, scope_.targets[own]);
  }

  // The target's aliases, for the columns of the same names in an earlier table.
  std::vector<std::pair<std::string, int32_t>> AliasesFor(const TableRecord& other,
                                                          size_t own) const {
    const ErasureTarget& target = scope_.targets[own];
    std::vector<std::pair<std::string, int32_t>> aliases;
    if (target.aliases.empty()) return aliases;
    const auto earlier = tables_.Load(other);
    const auto later = tables_.FindById(target.table_id).and_then([&](const auto& record) {
      return tables_.Load(record);
    });
    if (!earlier || !later) return aliases;
    for (const auto& [alias, id] : target.aliases) {
      const std::string name = (*later)->metadata.CurrentSchema().NameOf(id);
      if (const auto found = iceberg::FindColumn((*earlier)->metadata.CurrentSchema(), name, true))
        aliases.emplace_back(alias, (*found)->id);
    }
    return aliases;
  }

  Status NoteChanging(const std::string& table_id) {
    if (FIRN_TRY(tables_.FindById(table_id)).state != TableState::kPurged)
      scope_.tables.insert(table_id);
    if (scope_.is_whole) return {};
    for (const auto& [arn, none] : FIRN_TRY(request_.replications.ReplicasEverMade(table_id))) {
      const auto [bucket, id] = SplitReplicaArn(arn);
      if (FIRN_TRY(wire::Arn::ParseBucket(bucket)).region != request_.own_region) {
        if (request_.may_manage_peers) scope_.replicas_in_reach.insert(id);
      } else if (const Result<TableRecord> replica = tables_.FindById(id)) {
        if (FIRN_TRY(request_.may_erase(*replica))) scope_.replicas_in_reach.insert(id);
        scope_.tables.insert(id);
      }
    }
    return {};
  }

  const ScopeRequest& request_;
  const catalog::Tables& tables_ = request_.tables;
  ErasureScope scope_;
  std::set<std::string> seen_;
};

// For a side table, when the condition is on the columns of the table that it belongs to.
Result<std::optional<ErasureTarget>> AimThroughOwner(const ScopeRequest& request,
                                                     const ScopeBuilder& builder,
                                                     const TableRecord& side) {
  const Properties owners = FIRN_TRY(
      catalog::ReadAttributes(request.tables.context().database, side.id, catalog::kSourceKind));
  for (const auto& [id, role] : owners) {
    const TableRecord owner = FIRN_TRY(request.tables.FindById(id));
    if (owner.state > TableState::kDropped || !FIRN_TRY(request.may_erase(owner))) continue;
    if (auto target = builder.Aim(owner, {.sides = {{side.id, role}}, .is_spared = true}))
      return *std::move(target);
  }
  return std::nullopt;
}

// Nothing if neither the table nor a column has the tag. A tag also counts if it has passed on with
// a table's or a column's name.
Result<std::optional<ErasureTarget>> TargetOfTag(const catalog::Tables& tables,
                                                 const TableRecord& table, const std::string& tag) {
  const access::Rules rules = FIRN_TRY(tables.context().database.Fetch(
      [&](db::Session& session) { return authz::ReadRules(session, table.id); }));
  std::map<int32_t, Properties> columns = rules.columns.tags;
  if (!columns.empty() && !rules.columns.dropped.empty()) {
    for (const auto& column : FIRN_TRY(catalog::ReadFacts(tables.context(), tables, table)).columns)
      columns[column.id] = rules.columns.TagsOf(column.id, column.name);
  }
  ErasureTarget target;
  for (const auto& [id, tags] : columns) {
    for (const auto& [key, value] : tags) {
      if (!access::HasTag({{key, value}}, tag)) continue;
      target.aliases.emplace_back(key, id);
      if (!value.empty()) target.aliases.emplace_back(value, id);
    }
  }
  if (target.aliases.empty() && !access::HasTag(rules.tags, tag) &&
      !access::HasTag(rules.inherited_tags, tag))
    return std::nullopt;
  return target;
}

// A quarantine is known by its name, so it may also serve a later table.
Result<bool> ServesAnother(const catalog::Tables& tables, const TableRecord& side,
                           std::span<const TableRecord> going) {
  const Properties owners =
      FIRN_TRY(catalog::ReadAttributes(tables.context().database, side.id, catalog::kSourceKind));
  for (const std::string& id : std::views::keys(owners)) {
    if (!std::ranges::contains(going, id, &TableRecord::id) &&
        FIRN_TRY(tables.FindById(id)).state != TableState::kPurged)
      return true;
  }
  return false;
}

}  // namespace

JsonObject PlaceJson(std::string_view location, std::string_view why) {
  return {{"location", location}, {"why", RepairUtf8(why)}};
}

std::pair<std::string, std::string> SplitReplicaArn(std::string_view arn) {
  return {std::string(arn.substr(0, arn.rfind("/table/"))), std::string(LastSegment(arn))};
}

JsonObject ToJson(const ErasureTarget& target) {
  const auto alias_json = [](const auto& alias) {
    return JsonObject{{"name", alias.first}, {"column", alias.second}};
  };
  JsonObject json{{"id", target.table_id},
                  {"aliases", ToJsonArray(target.aliases, alias_json)},
                  {"sides", firn::ToJson(target.sides)},
                  {"spared", target.is_spared},
                  {"detached", target.is_detached},
                  {"must_be_replica", target.must_be_replica}};
  SetIfPresent(json, "schema_id", target.schema_id);
  return json;
}

Result<ErasureTarget> ErasureTargetFromJson(const Json& json) {
  const auto alias_of = [](const Json& alias) -> Result<std::pair<std::string, int32_t>> {
    const int32_t column = FIRN_TRY(Get<int32_t>(alias, "column"));
    return std::pair(FIRN_TRY(Get<std::string>(alias, "name")), column);
  };
  ErasureTarget target{FIRN_TRY(Get<std::string>(json, "id"))};
  target.schema_id = FIRN_TRY(GetOptional<int32_t>(json, "schema_id"));
  target.aliases = FIRN_TRY(GetOptionalList(json, "aliases", alias_of));
  target.sides = FIRN_TRY(GetOr<Properties>(json, "sides", {}));
  target.is_spared = FIRN_TRY(GetOr(json, "spared", false));
  target.is_detached = FIRN_TRY(GetOr(json, "detached", false));
  target.must_be_replica = FIRN_TRY(GetOr(json, "must_be_replica", false));
  return target;
}

JsonObject ToJson(const ErasureScope& scope) {
  const auto target_json = [](const ErasureTarget& target) { return ToJson(target); };
  return {{"anchor", scope.anchor_id},
          {"targets", ToJsonArray(scope.targets, target_json)},
          {"tag", scope.tag},
          {"whole", scope.is_whole},
          {"replicas_in_reach", ToJsonArray(scope.replicas_in_reach)},
          {"tables", ToJsonArray(scope.tables)},
          {"left", scope.left},
          {"survives", scope.survives}};
}

Result<ErasureScope> ErasureScopeFromJson(const Json& json) {
  ErasureScope scope{FIRN_TRY(Get<std::string>(json, "anchor"))};
  scope.targets = FIRN_TRY(GetList(json, "targets", ErasureTargetFromJson));
  scope.tag = FIRN_TRY(Get<std::string>(json, "tag"));
  scope.is_whole = FIRN_TRY(Get<bool>(json, "whole"));
  scope.replicas_in_reach.insert_range(
      FIRN_TRY(GetList(json, "replicas_in_reach", As<std::string>)));
  scope.tables.insert_range(FIRN_TRY(GetList(json, "tables", As<std::string>)));
  scope.left = json.at("left").as_array();
  scope.survives = json.at("survives").as_array();
  return scope;
}

Result<iceberg::Expression> BindCondition(const iceberg::TableMetadata& table,
                                          const ErasureTarget& target, std::string_view where,
                                          const Compute& compute) {
  const iceberg::Schema* schema = &table.CurrentSchema();
  if (target.schema_id) {
    schema = table.FindSchema(*target.schema_id);
    if (schema == nullptr) return Invalid("the schema has changed since the request; erase again");
  } else if (target.aliases.empty()) {
    schema = FIRN_TRY(SchemaFor(table, where));
  }
  // One schema for each way to read the condition's words as columns.
  std::vector<iceberg::Schema> schemas{*schema};
  for (const std::string& word : FIRN_TRY(iceberg::WordsOfCondition(where))) {
    const size_t without_word = schemas.size();
    for (const iceberg::Field& column : ColumnsMeantBy(word, target, *schema)) {
      for (size_t i = 0; i < without_word; ++i) {
        iceberg::Schema widened = schemas[i];
        widened.fields.emplace_back(column).name = word;
        schemas.push_back(std::move(widened));
      }
    }
  }
  std::vector<iceberg::Expression> readings;
  for (const iceberg::Schema& each : schemas) {
    const auto simple = ParseIfSimple(where, each);
    if (!simple) continue;
    Result<iceberg::Expression> reading = *simple ? **simple : ParseCondition(where, each);
    if (!reading) continue;
    if (compute && !*simple) reading = compute(each);
    // Only the last schema is sure to have a column for each word.
    if (!reading && (&each == &schemas.back() || reading.error().code != "UndefinedColumn"))
      return reading;
    if (reading) readings.push_back(*std::move(reading));
  }
  if (readings.empty()) return ParseCondition(where, schemas.back());
  return iceberg::Join(iceberg::Expression::Op::kOr, std::move(readings));
}

Result<ErasureScope> ScopeOfTable(const ScopeRequest& request, const TableRecord& table) {
  ScopeBuilder builder(request);
  builder.scope().anchor_id = table.id;
  const Result<ErasureTarget> own = builder.Aim(table);
  if (own) {
    FIRN_TRY(builder.Add(*own));
    FIRN_TRY(builder.AddNamesakes());
    return builder.Finish();
  }
  const std::optional<ErasureTarget> owner = FIRN_TRY(AimThroughOwner(request, builder, table));
  if (!owner) return Failure(own.error());
  FIRN_TRY(builder.Add(*owner));
  return builder.Finish();
}

Result<ErasureScope> ScopeOfTag(const ScopeRequest& request, const std::string& bucket,
                                const std::string& tag) {
  ScopeBuilder builder(request);
  builder.scope().tag = tag;
  std::vector<TableRecord> tables = FIRN_TRY(request.tables.ListBucket(bucket));
  tables.append_range(FIRN_TRY(request.tables.ListBucket(bucket, {}, TableState::kDropped)));
  Failure refusal = NotFound(
      "no table that you may erase from has the tag '{}'; `firn search --tag` shows which have it",
      tag);
  for (const TableRecord& table : tables) {
    if (table.metadata_path.empty() || builder.HasSeen(table)) continue;
    const std::optional<ErasureTarget> tagged = FIRN_TRY(TargetOfTag(request.tables, table, tag));
    if (!tagged || !FIRN_TRY(builder.CheckRight(table))) continue;
    Result<ErasureTarget> target = builder.Aim(table, *tagged);
    if (target) {
      FIRN_TRY(builder.NoteDroppedColumns(table, *target));
      FIRN_TRY(builder.Add(*std::move(target)));
    } else {
      builder.NoteMiss(table, *tagged, target.error());
      refusal = Within(table.name.ToString(), target.error());
    }
  }
  if (builder.scope().targets.empty()) return refusal;
  FIRN_TRY(builder.AddNamesakes());
  return builder.Finish();
}

Result<ErasureScope> ScopeOfDrops(const ScopeRequest& request,
                                  std::span<const TableRecord> dropped) {
  ScopeBuilder builder(request);
  ErasureScope& scope = builder.scope();
  scope.is_whole = true;
  for (const TableRecord& table : dropped) {
    ErasureTarget target{table.id};
    for (const auto& [side, role] : FIRN_TRY(catalog::AllSideTablesOf(request.tables, table.id))) {
      if (!FIRN_TRY(ServesAnother(request.tables, side, dropped))) {
        target.sides.emplace(side.id, role);
      } else if (side.state != TableState::kPurged) {
        scope.survives.emplace_back(
            PlaceJson(builder.LocationOf(side),
                      side.name.ToString() + " also holds the rows of another table"));
      }
    }
    for (const auto& [arn, none] : FIRN_TRY(request.replications.ReplicasEverMade(table.id)))
      scope.survives.emplace_back(
          PlaceJson(arn, "a replica outlives its source; drop it, and erase it in the same way"));
    FIRN_TRY(builder.Add(std::move(target)));
  }
  return builder.Finish();
}

Result<ErasureScope> ScopeOfReplica(const ScopeRequest& request, ErasureTarget replica) {
  ScopeBuilder builder(request);
  FIRN_TRY(builder.Add(std::move(replica)));
  return builder.Finish();
}

}  // namespace firn::erasure

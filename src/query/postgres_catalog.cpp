#include "query/postgres_catalog.h"

#include "base/digest.h"
#include "catalog/facts.h"
#include "engine/postgres_types.h"
#include "iceberg/value_text.h"
#include "query/held_rows.h"
#include "query/listings.h"
#include "query/quoting.h"

namespace firn::query {
namespace {

constexpr int64_t kCatalogOid = 11;
constexpr int64_t kInformationSchemaOid = 13'000;
constexpr int64_t kFirstSystemViewOid = 12'000;
constexpr int64_t kFirstUserOid = 16'384;

iceberg::Value TextAt(const Properties& properties, std::string_view key) {
  const auto found = properties.find(key);
  return found == properties.end() ? iceberg::Value() : found->second;
}

// The bucket's namespaces and tables, numbered. A number follows from the object's id, so that it
// is the same in each query. A table's is even, and the next is that of its primary key.
class Numbering {
 public:
  struct Space {
    int64_t oid;
    catalog::NamespaceRecord record;
  };
  struct Table {
    int64_t oid;
    int64_t space_oid;
    FoundTable found;
  };

  static Result<Numbering> Of(const Visit& visit, const NameLookup& lookup, bool with_tables) {
    const std::string& bucket = lookup.path().bucket;
    std::vector<catalog::NamespaceRecord> records = FIRN_TRY(lookup.ListSpaces(bucket));
    const catalog::NamespaceName usual{bucket, {"public"}};
    if (!std::ranges::contains(records, usual, &catalog::NamespaceRecord::name))
      records.push_back({.name = usual});
    const auto is_temporary = [&](const auto& each) {
      return each.second.name.space == TemporarySpaceOf(bucket);
    };
    if (std::ranges::any_of(visit.work.tables, is_temporary))
      records.push_back({.name = TemporarySpaceOf(bucket)});
    Numbering all;
    for (catalog::NamespaceRecord& record : records)
      all.spaces.emplace_back(all.NewOid(record.name.Joined()), std::move(record));
    for (const Space& space : with_tables ? all.spaces : std::span<const Space>()) {
      for (FoundTable& found : FIRN_TRY(lookup.ListTables(space.record.name)))
        all.tables.emplace_back(all.NewOid(found.record.id), space.oid, std::move(found));
    }
    return all;
  }

  std::vector<Space> spaces;
  std::vector<Table> tables;

 private:
  int64_t NewOid(std::string_view id) {
    int64_t oid = kFirstUserOid + (2 * int64_t{Murmur3(id) >> 3});
    while (!taken_.insert(oid).second) oid += 2;
    return oid;
  }

  std::unordered_set<int64_t> taken_;
};

Result<engine::RelationPtr> SchemaRows(const Numbering& all) {
  HeldRows rows{{"number", kLong}, {"name", kText}, {"comment", kText}};
  FIRN_TRY(rows.Add({kCatalogOid, "pg_catalog", iceberg::Value()}));
  FIRN_TRY(rows.Add({kInformationSchemaOid, "information_schema", iceberg::Value()}));
  for (const auto& [oid, record] : all.spaces)
    FIRN_TRY(rows.Add(
        {oid, record.name.ToString(), TextAt(record.properties, catalog::kDescriptionProperty)}));
  return std::move(rows).Finish();
}

Result<engine::RelationPtr> RelationRows(const Numbering& all, const SearchPath& path) {
  HeldRows rows{{"number", kLong}, {"namespace", kLong}, {"schema_name", kText},
                {"name", kText},   {"kind", kText},      {"is_visible", kFlag}};
  for (int64_t next = kFirstSystemViewOid; const SystemView& view : SystemViews()) {
    const auto [schema, name] = Cut(view.name, '.');
    const bool is_catalog = schema == "pg_catalog";
    if (name.starts_with("firn_")) continue;
    FIRN_TRY(rows.Add({view.oid == 0 ? next++ : int64_t{view.oid},
                       is_catalog ? kCatalogOid : kInformationSchemaOid, std::string(schema),
                       std::string(name), "v", is_catalog}));
  }
  std::vector<catalog::NamespaceName> searched{TemporarySpaceOf(path.bucket)};
  searched.append_range(path.spaces);
  // For each name, the first of those namespaces that has it.
  std::map<std::string, ptrdiff_t> first;
  const auto rank_of = [&](const FoundTable& found) {
    return std::ranges::find(searched, found.name.space) - searched.begin();
  };
  for (const Numbering::Table& table : all.tables) {
    ptrdiff_t& rank =
        first.try_emplace(table.found.name.name, std::ssize(searched) - 1).first->second;
    rank = std::min(rank, rank_of(table.found));
  }
  for (const auto& [oid, space_oid, found] : all.tables) {
    FIRN_TRY(rows.Add({oid, space_oid, found.name.space.ToString(), found.name.name,
                       found.record.kind == catalog::Kind::kView ? "v" : "r",
                       first.at(found.name.name) == rank_of(found)}));
  }
  return std::move(rows).Finish();
}

Result<engine::RelationPtr> TypeRows() {
  HeldRows rows{{"number", kLong},   {"name", kText}, {"sql_name", kText}, {"size", kInt},
                {"category", kText}, {"item", kLong}, {"of_arrays", kLong}};
  for (const engine::PostgresType& type : engine::kPostgresTypes) {
    FIRN_TRY(rows.Add({int64_t{type.oid}, std::string(type.name), std::string(type.sql_name),
                       int64_t{type.size}, std::string(1, type.category), int64_t{0},
                       int64_t{type.array_oid}}));
    FIRN_TRY(rows.Add({int64_t{type.array_oid}, fmt::format("_{}", type.name),
                       fmt::format("{}[]", type.sql_name), int64_t{-1}, "A", int64_t{type.oid},
                       int64_t{0}}));
  }
  return std::move(rows).Finish();
}

Result<engine::RelationPtr> SettingRows(const Properties& settings) {
  HeldRows rows{{"name", kText}, {"setting", kText}};
  for (const auto& [name, value] : settings) {
    if (!name.starts_with("firn.")) FIRN_TRY(rows.Add({name, value}));
  }
  return std::move(rows).Finish();
}

// A row for each column, and one at position 0 for its table. It reads a table's metadata only if
// the query's filter and joins allow that table.
class ColumnRows final : public engine::Relation {
 public:
  ColumnRows(const Visit& visit, Numbering all) : visit_(visit), all_(std::move(all)) {}

  const iceberg::Schema& schema() const override { return shape_.schema(); }
  Result<std::unique_ptr<engine::Reading>> Plan(iceberg::Expression filter) const override {
    return std::make_unique<Pass>(*this, std::move(filter));
  }

 private:
  using Row = std::vector<iceberg::Value>;

  class Pass final : public engine::Reading {
   public:
    Pass(const ColumnRows& of, iceberg::Expression filter) : of_(of), filter_(std::move(filter)) {}

    size_t parts() const override { return 1; }
    int64_t MostRows() const override { return int64_t{1} << 32; }
    Result<engine::Facts> Describe() const override { return {}; }
    Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints& hints) override {
      return [this, columns, more = hints.filter](size_t, const table::BatchSink& sink) -> Status {
        const engine::RelationPtr rows = FIRN_TRY(of_.Gather(
            iceberg::Join(iceberg::Expression::Op::kAnd, {filter_, more ? more() : filter_})));
        const auto reading = FIRN_TRY(rows->Plan({}));
        const ReadPart read = FIRN_TRY(reading->Open(columns, {}));
        for (size_t part = 0; part < reading->parts(); ++part) FIRN_TRY(read(part, sink));
        return {};
      };
    }

   private:
    const ColumnRows& of_;
    const iceberg::Expression filter_;
  };

  static HeldRows NoRows() {
    return {{"relid", kLong},       {"key_oid", kLong},     {"namespace", kLong},
            {"schema_name", kText}, {"table_name", kText},  {"key_name", kText},
            {"position", kInt},     {"name", kText},        {"type", kLong},
            {"modifier", kInt},     {"is_required", kFlag}, {"definition", kText},
            {"comment", kText},     {"key_position", kInt}, {"bytes", kLong}};
  }

  // `known` are the values of the first columns.
  static bool MayHold(const iceberg::Expression& filter, const Row& known) {
    using enum iceberg::Expression::Op;
    const auto may_hold = [&](const iceberg::Expression& part) { return MayHold(part, known); };
    if (filter.op == kAnd) return std::ranges::all_of(filter.children, may_hold);
    if (filter.op == kOr) return std::ranges::any_of(filter.children, may_hold);
    if (!filter.IsTest()) return filter.op == kTrue;
    return filter.field_id > std::ssize(known) || filter.Holds(known[filter.field_id - 1]);
  }

  static Status AddTable(const Row& known, const Outline& outline, HeldRows& rows) {
    const auto add = [&](const Row& rest) {
      Row row = known;
      row.append_range(rest);
      return rows.Add(row);
    };
    const iceberg::Value none;
    const auto bytes =
        ParseInt(Get<std::string>(firn::ToJson(outline.summary), "total-files-size").value_or(""));
    FIRN_TRY(add({int64_t{0}, none, none, none, none, outline.sql.empty() ? none : outline.sql,
                  TextAt(outline.properties, catalog::kDescriptionProperty), none,
                  bytes ? *bytes : none}));
    const std::vector<int32_t>& key = outline.schema.identifier_field_ids;
    for (int64_t position = 0; const iceberg::Field& field : outline.schema.fields) {
      const auto [oid, modifier] = PostgresTypeOf(field.type);
      const iceberg::Value usual =
          iceberg::ValueFromJson(field.type, field.write_default).value_or(none);
      const int64_t in_key = std::ranges::find(key, field.id) - key.begin();
      FIRN_TRY(
          add({++position, field.name, int64_t{oid}, int64_t{modifier}, field.required,
               iceberg::IsNull(usual) ? none : SqlText(iceberg::ToText(field.type, usual)),
               field.doc ? *field.doc : none, in_key < std::ssize(key) ? in_key + 1 : none, none}));
    }
    return {};
  }

  Result<engine::RelationPtr> Gather(const iceberg::Expression& filter) const {
    // A query's scans run side by side, and its authorizer is for one thread at a time.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    HeldRows rows = NoRows();
    for (const auto& [oid, space_oid, found] : all_.tables) {
      const Row known{oid,
                      oid + 1,
                      space_oid,
                      found.name.space.ToString(),
                      found.name.name,
                      found.name.name + "_pkey"};
      if (!MayHold(filter, known)) continue;
      // One table that cannot be read does not hide the others.
      if (const Result<Outline> outline = OutlineOf(visit_, found))
        FIRN_TRY(AddTable(known, *outline, rows));
    }
    return std::move(rows).Finish();
  }

  const Visit& visit_;
  const Numbering all_;
  const HeldRows shape_ = NoRows();
};

// Null unless it is one of those that the views are built on.
Result<engine::RelationPtr> BaseRelation(const Visit& visit, const NameLookup& lookup,
                                         std::string_view name) {
  if (name == "firn_type_rows") return TypeRows();
  if (name == "pg_settings") return SettingRows(visit.query.settings);
  if (name == "firn_schema_rows") return SchemaRows(FIRN_TRY(Numbering::Of(visit, lookup, false)));
  if (name == "firn_relation_rows")
    return RelationRows(FIRN_TRY(Numbering::Of(visit, lookup, true)), lookup.path());
  if (name == "firn_columns")
    return std::make_shared<ColumnRows>(visit, FIRN_TRY(Numbering::Of(visit, lookup, true)));
  return nullptr;
}

std::string QueryOf(const SystemView& view, const Visit& visit, const std::string& bucket) {
  std::string sql;
  if (view.sql.starts_with("SELECT")) {
    sql = view.sql;
  } else {
    sql = fmt::format("SELECT unnest(NULL::STRUCT({})) WHERE false", view.sql);
  }
  return fmt::format("WITH session AS (SELECT {} AS bucket, {} AS who) {}", SqlText(bucket),
                     SqlText(visit.query.user), sql);
}

}  // namespace

std::pair<uint32_t, int32_t> PostgresTypeOf(const iceberg::Type& type) {
  using enum iceberg::TypeId;
  constexpr std::pair<iceberg::TypeId, uint32_t> kOids[] = {
      {kBoolean, engine::kBoolOid},
      {iceberg::TypeId::kInt, engine::kInt4Oid},
      {iceberg::TypeId::kLong, engine::kInt8Oid},
      {kFloat, engine::kFloat4Oid},
      {kDouble, engine::kFloat8Oid},
      {kDate, engine::kDateOid},
      {iceberg::TypeId::kTime, engine::kTimeOid},
      {kTimestamp, engine::kTimestampOid},
      {kTimestampTz, engine::kTimestampTzOid},
      {kUuid, engine::kUuidOid},
      {kBinary, engine::kByteaOid},
      {kFixed, engine::kByteaOid},
      {kGeometry, engine::kByteaOid},
      {kGeography, engine::kByteaOid},
      {kUnknown, engine::kInt4Oid}};
  for (const auto& [id, oid] : kOids) {
    if (id == type.id) return {oid, -1};
  }
  if (type.id == kDecimal)
    return {engine::kNumericOid, engine::NumericModifier(type.size, type.scale)};
  if (type.id != kList || type.fields[0].type.IsNested())
    return {type.IsNested() ? engine::kJsonOid : engine::kTextOid, -1};
  const auto [item, modifier] = PostgresTypeOf(type.fields[0].type);
  return {engine::FindPostgresType(item)->array_oid, modifier};
}

Result<std::optional<std::variant<engine::RelationPtr, engine::View>>> FindInPostgresCatalog(
    const Visit& visit, const NameLookup& lookup, const NameParts& parts) {
  const bool is_postgres = visit.query.is_postgres && lookup.path().view_bucket.empty();
  const std::string name = Lower(parts.back());
  std::string schema = parts.size() == 1 ? "" : Lower(parts[parts.size() - 2]);
  const bool is_short = is_postgres && schema.empty() && name.starts_with("pg_");
  if (is_short) schema = "pg_catalog";
  if ((parts.size() == 3 && parts[0] != lookup.path().bucket) ||
      (schema != "pg_catalog" && (schema != "information_schema" || !is_postgres)))
    return std::nullopt;
  if (engine::RelationPtr rows = FIRN_TRY(BaseRelation(visit, lookup, name))) return rows;
  const std::string whole = schema + "." + name;
  const auto view = std::ranges::find(SystemViews(), whole, &SystemView::name);
  if (view != SystemViews().end())
    return engine::View{whole, QueryOf(*view, visit, lookup.path().bucket), "duckdb"};
  if (is_short) return std::nullopt;
  return Coded("NoSuchTable", NotFound("firn's {} has no {}", schema, name));
}

}  // namespace firn::query

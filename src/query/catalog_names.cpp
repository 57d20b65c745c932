#include "query/catalog_names.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "query/audit_relation.h"
#include "query/listings.h"
#include "query/table_relation.h"
#include "table/history/time_travel.h"

namespace firn::query {
namespace {

using catalog::Kind;
using catalog::NamespaceName;
using catalog::TableRecord;
using Parts = std::vector<std::string>;
using Found = std::variant<engine::RelationPtr, engine::View>;

constexpr std::string_view kDialects[] = {"duckdb", "spark", "trino"};
// The name that `firn connect` gives the catalog in other engines, which their views record.
constexpr std::string_view kOwnCatalog = "firn";

template <class T>
Result<std::optional<T>> IfFound(Result<T> result) {
  if (Is(result, ErrorKind::kNotFound)) return std::nullopt;
  return FIRN_TRY(std::move(result));
}

// The one whose name differs from `wanted` in case at most.
template <class Record, class NameOf>
std::optional<Record> OnlyAlike(std::vector<Record> records, std::string_view wanted,
                                NameOf name_of) {
  const auto exact = std::ranges::find(records, wanted, name_of);
  if (exact != records.end()) return *exact;
  std::erase_if(records,
                [&](const Record& each) { return !EqualsIgnoringCase(name_of(each), wanted); });
  return records.size() == 1 ? std::optional(records[0]) : std::nullopt;
}

class CatalogNames final : public engine::Names {
 public:
  CatalogNames(Visit& visit, NamespaceName space, std::string view_bucket)
      : visit_(visit),
        catalog_(visit.catalog),
        space_(std::move(space)),
        view_bucket_(std::move(view_bucket)) {}

  Result<Found> Find(const Parts& parts, const std::optional<std::string>& version) override {
    // Before any table, so that none can stand in for it.
    if (parts.size() == 2 && Lower(parts[0]) == "system" && Lower(parts[1]) == "audit") {
      FIRN_TRY(visit_.authorizer.PermitAuditLog());
      if (version) return Invalid("AT is for tables; filter system.audit by its column time");
      visit_.read.push_back({{{space_.bucket, {"system"}}, "audit"}});
      return FIRN_TRY(AuditRecords(catalog_.audit, catalog_.context.warehouse));
    }
    if (const auto record = FIRN_TRY(Look(parts))) {
      if (record->kind == Kind::kView) {
        FIRN_TRY(visit_.authorizer.Permit("firn:ReadRows", *record));
        if (version) return Invalid("AT is for tables, and {} is a view", record->name.ToString());
        return FIRN_TRY(ViewOf(*record));
      }
      return RowsOf(visit_, FIRN_TRY(Open(*record, version)));
    }
    if (parts.size() == 2 && EqualsIgnoringCase(parts[0], "information_schema")) {
      return FIRN_TRY(ListCatalog(visit_, space_.bucket, Lower(parts[1])));
    }
    // Trino's orders$files, or Spark's orders.files.
    Parts table = parts;
    const size_t dollar = table.back().rfind('$');
    const std::string listing = Lower(table.back().substr(dollar + 1));
    if (dollar == std::string::npos) {
      table.pop_back();
    } else {
      table.back().resize(dollar);
    }
    const auto record = table.empty() ? std::nullopt : FIRN_TRY(Look(table));
    if (!record || record->kind != Kind::kTable) return Missing(parts);
    FIRN_TRY(visit_.authorizer.Permit("firn:Inspect", *record));
    return FIRN_TRY(ListTable(catalog_.tables, FIRN_TRY(Open(*record, version)), listing));
  }

  Result<engine::Difference> FindChanges(const Parts& parts, const std::string& from,
                                         const std::optional<std::string>& to) override {
    const auto record = FIRN_TRY(Look(parts));
    if (!record || record->kind != Kind::kTable) return Missing(parts);
    const TableAt before = FIRN_TRY(Open(*record, from));
    return ChangesOf(visit_, before, FIRN_TRY(Open(*record, to)));
  }

 private:
  authz::VisibleCatalog& view() const { return visit_.authorizer.view(); }

  // The first of three parts is a namespace of this bucket, or another bucket.
  Result<std::optional<TableRecord>> Look(const Parts& parts) const {
    const Parts above(parts.begin(), parts.end() - 1);
    std::vector<NamespaceName> places{above.empty() ? space_ : NamespaceName{space_.bucket, above}};
    if (above.size() == 2) places.push_back({Lower(above[0]), {above[1]}});
    if (above.size() == 2 && !view_bucket_.empty() && above[0] == kOwnCatalog)
      places.push_back({view_bucket_, {above[1]}});
    std::optional<TableRecord> found;
    for (const NamespaceName& place : places) {
      // SQL has room for three parts, so deeper levels share one: "a.b.c".orders.
      NamespaceName split{place.bucket};
      for (const std::string& level : place.levels) {
        for (const std::string_view piece : Split(level, '.')) split.levels.emplace_back(piece);
      }
      std::optional<TableRecord> record = FIRN_TRY(LookIn(place, parts.back()));
      if (!record && split != place) record = FIRN_TRY(LookIn(split, parts.back()));
      if (record && found && record->id != found->id) {
        return Invalid(
            R"({0}.{1}.{2} is both a table of this bucket and one of bucket {0}; write "{0}.{1}".{2} for the first, or pass --bucket {0})",
            parts[0], parts[1], parts[2]);
      }
      if (record) found = std::move(record);
    }
    return found;
  }

  Result<std::optional<TableRecord>> LookIn(const NamespaceName& wanted,
                                            const std::string& name) const {
    if (wanted.levels.empty()) return std::nullopt;
    for (const Kind kind : {Kind::kTable, Kind::kView}) {
      if (auto record = FIRN_TRY(IfFound(catalog_.tables.Find({wanted, name}, kind))))
        return record;
    }
    // SQL does not mind case, where that leaves no doubt.
    NamespaceName space{wanted.bucket};
    for (const std::string& level : wanted.levels) {
      const auto below = view().Visible(catalog_.namespaces.List(space, {}));
      if (Is(below, ErrorKind::kNotFound)) return std::nullopt;
      const auto found = OnlyAlike(FIRN_TRY(below), level,
                                   [](const auto& each) { return each.name.levels.back(); });
      if (!found) return std::nullopt;
      space = found->name;
    }
    std::vector<TableRecord> records = FIRN_TRY(view().Visible(catalog_.tables.List(space, {})));
    records.append_range(FIRN_TRY(view().Visible(catalog_.tables.List(space, {}, Kind::kView))));
    return OnlyAlike(std::move(records), name,
                     [](const TableRecord& each) { return each.name.name; });
  }

  Failure Missing(const Parts& parts) const {
    if (parts.size() > 1) {
      const bool in_bucket = parts.size() == 3 && catalog_.buckets.Find(parts[0]);
      const NamespaceName space =
          in_bucket ? NamespaceName{parts[0], {parts[1]}}
                    : NamespaceName{space_.bucket, Parts(parts.begin(), parts.end() - 1)};
      FIRN_TRY(visit_.authorizer.PermitMissing("firn:ReadRows", {space, parts.back()}));
    }
    std::string remedy = parts.size() == 1 && space_.levels.empty()
                             ? "write NAMESPACE.TABLE; SHOW TABLES lists them"
                             : "SHOW TABLES lists those that do";
    for (const TableRecord& each : catalog_.tables.ListBucket(space_.bucket).value_or({})) {
      if (EqualsIgnoringCase(each.name.name, parts.back()) && view().Sees(each).value_or(false))
        remedy = "there is " + each.name.ToString();
    }
    return Coded("NoSuchTable",
                 NotFound("table {} does not exist in bucket {}; {}",
                          fmt::to_string(fmt::join(parts, ".")), space_.bucket, remedy));
  }

  Result<TableAt> Open(const TableRecord& record, const std::optional<std::string>& version) {
    FIRN_TRY(visit_.authorizer.Permit("firn:ReadRows", record));
    catalog::TablePtr& table = visit_.tables[record.id];
    if (!table) table = FIRN_TRY(catalog_.tables.Load(record));
    const iceberg::TableMetadata& metadata = table->metadata;
    TableAt at{record.name, table, metadata.Head(), &metadata.CurrentSchema()};
    at.access = FIRN_TRY(view().RowsOf(record, *at.schema));
    if (const auto pin = visit_.pinned.find(record.id); pin != visit_.pinned.end()) {
      at.snapshot = metadata.FindSnapshot(ParseInt(pin->second));
      if (at.snapshot == nullptr) return Conflict("snapshot {} has expired", pin->second);
    }
    if (version) {
      at.snapshot =
          FIRN_TRY(Within(record.name.ToString(), table::FindSnapshotAt(metadata, *version)));
      // A branch has the table's columns; anything else has those of its time, unless there
      // are limits, which are in terms of today's.
      const auto ref = metadata.refs.find(*version);
      const iceberg::Schema* then = metadata.FindSchema(at.snapshot->schema_id.value_or(-1));
      if (then != nullptr && !at.access.is_limited &&
          (ref == metadata.refs.end() || ref->second.is_tag))
        at.schema = then;
    }
    SnapshotRead read{record.name, {}, record.id};
    if (at.snapshot != nullptr) read.snapshot_id = at.snapshot->id;
    if (!std::ranges::contains(visit_.read, read)) visit_.read.push_back(std::move(read));
    return at;
  }

  Result<engine::View> ViewOf(const TableRecord& record) const {
    const iceberg::ViewMetadata metadata = FIRN_TRY(catalog_.views.Load(record)).metadata;
    const iceberg::ViewVersion& version = *metadata.FindVersion(metadata.current_version_id);
    engine::View view{record.name.ToString()};
    for (const std::string_view dialect : kDialects) {
      for (const Json& each : version.representations) {
        if (!view.dialect.empty() ||
            !EqualsIgnoringCase(Get<std::string>(each, "dialect").value_or(""), dialect))
          continue;
        view.dialect = dialect;
        view.sql = FIRN_TRY(Get<std::string>(each, "sql"));
      }
    }
    if (view.dialect.empty())
      return Unsupported("view {} has no SQL of the dialects {}", view.name,
                         fmt::to_string(fmt::join(kDialects, ", ")));
    const auto schema =
        std::ranges::find(metadata.schemas, version.schema_id, &iceberg::Schema::id);
    for (const iceberg::Field& field : schema->fields) view.columns.push_back(field.name);

    // Short names that meant another catalog's tables must not find this one's.
    const std::string home = version.default_catalog.value_or(std::string(kOwnCatalog));
    NamespaceName space{home == kOwnCatalog ? record.name.space.bucket : home,
                        version.default_namespace};
    if (space.levels.empty()) space.levels = record.name.space.levels;
    view.names = std::make_shared<CatalogNames>(visit_, std::move(space), record.name.space.bucket);
    return view;
  }

  Visit& visit_;
  catalog::Catalog& catalog_;
  const NamespaceName space_;
  // For the names in a view: the bucket that it is in. Else empty.
  const std::string view_bucket_;
};

}  // namespace

std::shared_ptr<engine::Names> NamesIn(Visit& visit, NamespaceName space) {
  return std::make_shared<CatalogNames>(visit, std::move(space), "");
}

}  // namespace firn::query

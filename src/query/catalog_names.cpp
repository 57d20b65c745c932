#include "query/catalog_names.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/tokens.h"
#include "query/audit_relation.h"
#include "query/create_statement.h"
#include "query/listings.h"
#include "query/postgres_catalog.h"
#include "table/history/time_travel.h"

namespace firn::query {
namespace {

using catalog::Kind;
using catalog::NamespaceName;
using catalog::TableRecord;
using Found = std::variant<engine::RelationPtr, engine::View>;

constexpr std::string_view kDialects[] = {"duckdb", "spark", "trino"};

class CatalogNames final : public engine::Names, public std::enable_shared_from_this<CatalogNames> {
 public:
  CatalogNames(Visit& visit, SearchPath path)
      : visit_(visit),
        catalog_(visit.catalog),
        lookup_(visit.catalog, visit.authorizer.view(), visit.work, std::move(path)) {}

  Result<Found> Find(const NameParts& parts, const std::optional<std::string>& version) override {
    // Before any table, so that none can stand in for them.
    if (parts.size() == 2 && Lower(parts[0]) == "system" && Lower(parts[1]) == "audit") {
      FIRN_TRY(visit_.authorizer.PermitAuditLog());
      if (version) return Invalid("AT is for tables; filter system.audit by its column time");
      visit_.read.push_back({{{bucket(), {"system"}}, "audit"}});
      return FIRN_TRY(AuditRecords(catalog_.audit, catalog_.context.warehouse));
    }
    if (auto own = FIRN_TRY(FindInPostgresCatalog(visit_, lookup_, parts))) {
      if (auto* view = std::get_if<engine::View>(&*own)) view->names = shared_from_this();
      return *std::move(own);
    }
    if (const auto found = FIRN_TRY(lookup_.Find(parts))) {
      if (found->record.kind == Kind::kTable)
        return RowsOf(visit_, FIRN_TRY(Open(*found, version)));
      if (version) return Invalid("AT is for tables, and {} is a view", found->name.ToString());
      return FIRN_TRY(ViewOf(*found));
    }
    if (parts.size() == 2 && EqualsIgnoringCase(parts[0], "information_schema"))
      return FIRN_TRY(ListCatalog(visit_, lookup_, Lower(parts[1])));
    if (const auto [table, branch] = FIRN_TRY(FindBefore('@', parts)); table && !version)
      return RowsOf(visit_, FIRN_TRY(Open(*table, branch)));
    // Trino's orders$files, or Spark's orders.files.
    auto [table, listing] = FIRN_TRY(FindBefore('$', parts));
    if (!table && parts.size() > 1) {
      table = FIRN_TRY(lookup_.Find(NameParts(parts.begin(), parts.end() - 1)));
      listing = parts.back();
    }
    if (!table || table->record.kind != Kind::kTable) return Missing(parts);
    FIRN_TRY(Permit("firn:Inspect", *table));
    return FIRN_TRY(
        ListTable(catalog_.tables, FIRN_TRY(Open(Committed(*table), version)), Lower(listing)));
  }

  Result<engine::Difference> FindChanges(const NameParts& parts, const std::string& from,
                                         const std::optional<std::string>& to) override {
    const auto found = FIRN_TRY(lookup_.Find(parts));
    if (!found || found->record.kind != Kind::kTable) return Missing(parts);
    const TableAt before = FIRN_TRY(Open(Committed(*found), from));
    return ChangesOf(visit_, before, FIRN_TRY(Open(Committed(*found), to)));
  }

  Result<engine::Target> FindTarget(const NameParts& parts) override {
    std::pair<std::optional<FoundTable>, std::string> target{FIRN_TRY(lookup_.Find(parts)),
                                                             iceberg::kMainBranch};
    if (!target.first) target = FIRN_TRY(FindBefore('@', parts));
    const auto& [found, branch] = target;
    if (!found) return Missing(parts);
    FIRN_TRY(Permit(access::kToWrite, *found));
    if (found->record.kind == Kind::kView)
      return Coded("WrongObject", Invalid("{} is a view; change the tables that it reads",
                                          found->name.ToString()));
    TableAt at = FIRN_TRY(OpenHead(*found, branch));
    const iceberg::TableMetadata& metadata = at.table->metadata;
    if (branch.empty() || (metadata.refs.contains(branch) && metadata.refs.at(branch).is_tag))
      return Invalid("'{}' is no branch, and a tag's rows cannot change", branch);
    at.has_addresses = true;
    NoteRead(*found, at).changed_branch = branch;
    engine::Target result{RowsOf(visit_, at), *at.schema};
    for (const int32_t id : at.schema->identifier_field_ids)
      result.key.push_back(at.schema->NameOf(id));
    if (const iceberg::Field* row_id = result.rows->schema().Find(table::kRowIdId))
      result.row_id_column = row_id->name;
    return result;
  }

  Result<std::string> DefinitionOf(const NameParts& parts) override {
    const auto found = FIRN_TRY(lookup_.Find(parts));
    if (!found) return Missing(parts);
    if (found->record.kind == Kind::kView)
      return CreateViewStatement(found->name, FIRN_TRY(ViewOf(*found)).sql);
    FIRN_TRY(Permit("firn:Inspect", *found));
    return CreateTableStatement(found->name, FIRN_TRY(Open(*found, {})).table->metadata);
  }

  std::shared_ptr<engine::Names> ForView() override {
    SearchPath path = lookup_.path();
    path.spaces.resize(std::min<size_t>(path.spaces.size(), 1));
    path.view_bucket = path.bucket;
    return NamesIn(visit_, std::move(path));
  }

  Result<bool> AreOfOneMoment() override {
    if (visit_.versions.size() < 2 || std::exchange(are_settled_, true)) return true;
    bool are_current = true;
    FIRN_TRY(catalog_.context.database.Read([&](db::Session& session) -> Status {
      for (auto& [id, record] : visit_.versions) {
        TableRecord now = FIRN_TRY(catalog::FindTable(session, id));
        are_current = are_current && now.version == record.version;
        record = std::move(now);
      }
      return {};
    }));
    if (!are_current) visit_.read.clear();
    return are_current;
  }

 private:
  const std::string& bucket() const { return lookup_.path().bucket; }
  authz::VisibleCatalog& view() const { return visit_.authorizer.view(); }
  static bool IsNew(const FoundTable& table) {
    return table.open != nullptr && table.open->IsNew();
  }
  // A table's history has nothing of the transaction.
  static FoundTable Committed(const FoundTable& table) {
    return IsNew(table) ? table : FoundTable{table.record, table.name};
  }

  // What the transaction has made holds only what its caller could read.
  Status Permit(access::Actions actions, const FoundTable& table) const {
    return IsNew(table) ? Status() : visit_.authorizer.Permit(actions, table.record);
  }

  // The table whose name stands before the last `mark`, and what follows that.
  Result<std::pair<std::optional<FoundTable>, std::string>> FindBefore(char mark,
                                                                       NameParts parts) const {
    const size_t at = parts.back().rfind(mark);
    if (at == std::string::npos) return {};
    std::string rest = parts.back().substr(at + 1);
    parts.back().resize(at);
    std::optional<FoundTable> found = FIRN_TRY(lookup_.Find(parts));
    if (found && found->record.kind != Kind::kTable) found.reset();
    return std::pair(std::move(found), std::move(rest));
  }

  Failure Missing(const NameParts& parts) const {
    if (parts.size() > 1) {
      const bool in_bucket = parts.size() == 3 && catalog_.buckets.Find(parts[0]);
      const NamespaceName space =
          in_bucket ? NamespaceName{parts[0], {parts[1]}}
                    : NamespaceName{bucket(), NameParts(parts.begin(), parts.end() - 1)};
      FIRN_TRY(visit_.authorizer.PermitMissing("firn:ReadRows", {space, parts.back()}));
    }
    std::string remedy = parts.size() == 1 && lookup_.path().spaces.empty()
                             ? "write NAMESPACE.TABLE; SHOW TABLES lists them"
                             : "SHOW TABLES lists those that do";
    for (const TableRecord& each : catalog_.tables.ListBucket(bucket()).value_or({})) {
      if (EqualsIgnoringCase(each.name.name, parts.back()) &&
          visit_.work.Find(each.id) == nullptr && view().Sees(each).value_or(false))
        remedy = "there is " + each.name.ToString();
    }
    return Coded("NoSuchTable", NotFound("table {} does not exist in bucket {}; {}",
                                         fmt::to_string(fmt::join(parts, ".")), bucket(), remedy));
  }

  Result<TableAt> OpenHead(const FoundTable& found, const std::string& branch) {
    TableAt at{found.name};
    if (found.open != nullptr && found.open->table) {
      at.table = found.open->table;
      const auto changes = found.open->branches.find(branch);
      if (changes != found.open->branches.end()) at.changes = &changes->second;
    } else {
      at.table = FIRN_TRY(catalog_.tables.Load(
          visit_.versions.try_emplace(found.record.id, found.record).first->second));
    }
    at.snapshot = at.table->metadata.BaseOf(branch);
    at.schema = &at.table->metadata.CurrentSchema();
    if (!IsNew(found)) at.access = FIRN_TRY(view().RowsOf(found.record, *at.schema));
    // Only a new table takes tags over, and to read them would slow every small query.
    if (!engine::SqlReader(visit_.query.sql).Take("create")) return at;
    at.column_rules = FIRN_TRY(view().Resolve(found.record)).rules.columns;
    if (found.open == nullptr) return at;
    for (const auto& [id, tags] : found.open->new_column_tags)
      at.column_rules.tags[id].insert_range(tags);
    return at;
  }

  SnapshotRead& NoteRead(const FoundTable& found, const TableAt& at) {
    SnapshotRead read{found.name, {}, found.record.id};
    if (at.snapshot != nullptr) read.snapshot_id = at.snapshot->id;
    if (const auto known = visit_.versions.find(read.table_id); known != visit_.versions.end()) {
      read.version = known->second.version;
      read.metadata_path = known->second.metadata_path;
    }
    const auto same = std::ranges::find(visit_.read, read);
    return same != visit_.read.end() ? *same : visit_.read.emplace_back(std::move(read));
  }

  Result<TableAt> Open(const FoundTable& found, const std::optional<std::string>& version) {
    FIRN_TRY(Permit("firn:ReadRows", found));
    const bool is_open_branch =
        !version || (found.open != nullptr && found.open->branches.contains(*version));
    TableAt at = FIRN_TRY(OpenHead(is_open_branch ? found : Committed(found),
                                   version.value_or(std::string(iceberg::kMainBranch))));
    const iceberg::TableMetadata& metadata = at.table->metadata;
    if (const auto pin = visit_.pinned.find(found.record.id); pin != visit_.pinned.end()) {
      at.snapshot = metadata.FindSnapshot(pin->second);
      if (at.snapshot == nullptr) return Conflict("snapshot {} has expired", pin->second);
    }
    if (!is_open_branch) {
      at.snapshot =
          FIRN_TRY(Within(found.name.ToString(), table::FindSnapshotAt(metadata, *version)));
      // A branch has the table's columns; anything else has those of its time, unless there
      // are limits, which are in terms of today's.
      const auto ref = metadata.refs.find(*version);
      const iceberg::Schema* then = metadata.FindSchema(at.snapshot->schema_id.value_or(-1));
      if (then != nullptr && !at.access.is_limited &&
          (ref == metadata.refs.end() || ref->second.is_tag))
        at.schema = then;
    }
    NoteRead(found, at);
    return at;
  }

  Result<engine::View> ViewOf(const FoundTable& found) const {
    FIRN_TRY(Permit("firn:ReadRows", found));
    const iceberg::ViewMetadata metadata = FIRN_TRY(ViewMetadataOf(catalog_, found));
    const iceberg::ViewVersion& version = *metadata.FindVersion(metadata.current_version_id);
    engine::View view{found.name.ToString()};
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
    const std::string& own_bucket = found.name.space.bucket;
    const std::string home = version.default_catalog.value_or(std::string(kCatalogInViews));
    NamespaceName space{home == kCatalogInViews ? own_bucket : home, version.default_namespace};
    if (space.levels.empty()) space.levels = found.name.space.levels;
    view.names = NamesIn(visit_, {space.bucket, {space}, own_bucket});
    return view;
  }

  Visit& visit_;
  catalog::Catalog& catalog_;
  const NameLookup lookup_;
  bool are_settled_ = false;
};

}  // namespace

std::shared_ptr<engine::Names> NamesIn(Visit& visit, SearchPath path) {
  return std::make_shared<CatalogNames>(visit, std::move(path));
}

}  // namespace firn::query

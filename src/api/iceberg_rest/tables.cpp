#include <algorithm>
#include <set>

#include "api/engine_load.h"
#include "api/iceberg_rest/handlers.h"
#include "base/digest.h"
#include "base/metrics.h"
#include "base/text.h"
#include "catalog/drops.h"
#include "contracts/stored_contract.h"
#include "insight/advice.h"
#include "insight/meter.h"
#include "maintenance/spark.h"
#include "table/marks.h"

namespace firn::api::iceberg_rest {
namespace {

using catalog::TableName;
using catalog::TablePtr;
using catalog::TableRecord;
using catalog::TableState;

const metrics::Counter kScanned(
    "firn_engine_scanned_bytes_total",
    "The sizes of the files that engines have planned to read, by their scan reports.",
    {metrics::Labels()});

std::string_view LibraryOf(const Call& call) {
  return call.request.headers.Get("x-client-version");
}

// What a commit was made on.
std::string BaseOf(const Json& commit) {
  const Json* requirements = Find(commit, "requirements");
  return requirements == nullptr ? "" : Serialize(*requirements);
}

std::string ETagOf(const catalog::TableVersion& table, bool only_refs = false) {
  return fmt::format("\"{}{}\"", Sha256Hex(table.metadata_location).substr(0, 32),
                     only_refs ? "-refs" : "");
}

std::string WithOnlyRefs(iceberg::TableMetadata metadata) {
  std::set<int64_t> heads;
  for (const auto& [name, ref] : metadata.refs) heads.insert(ref.snapshot_id);
  std::erase_if(metadata.snapshots,
                [&](const auto& snapshot) { return !heads.contains(snapshot->id); });
  return iceberg::ToJsonText(metadata);
}

http::Response Tagged(JsonObject reply, const catalog::TableVersion& table,
                      bool only_refs = false) {
  http::Response response =
      only_refs
          ? WithMetadata(std::move(reply), table.metadata_location, WithOnlyRefs(table.metadata))
          : WithMetadata(std::move(reply), table.metadata_location, table.json);
  if (!table.metadata_location.empty()) response.headers.Add("ETag", ETagOf(table, only_refs));
  return response;
}

http::Response Loaded(const Call& call, const TableName& name, const catalog::TableVersion& table) {
  return Tagged(StorageAccess(call, name, table), table);
}

// For engines that cannot read a ref, NAME@trusted is the table with main at that one.
std::optional<TableName> TrustedName(const Call& call) {
  const std::string end = fmt::format("@{}", table::kTrustedRef);
  if (call.record || !call.name.name.ends_with(end)) return std::nullopt;
  return TableName{call.space(), call.name.name.substr(0, call.name.name.size() - end.size())};
}

Reply LoadTrusted(const Call& call, const TableName& name) {
  const TablePtr table =
      FIRN_TRY(LoadForEngine(call, FIRN_TRY(call.authorizer.Find(access::kToRead, name)),
                             LibraryOf(call), table::kTrustedRef));
  const iceberg::Snapshot* trusted = table->metadata.Head(table::kTrustedRef);
  if (trusted == nullptr)
    return Invalid("no snapshot of {} has passed a contract; see `firn status`", name.ToString());
  call.authorizer.NoteSnapshot(trusted);
  iceberg::TableMetadata metadata = table->metadata;
  metadata.refs = {{std::string(iceberg::kMainBranch), {trusted->id}}};
  metadata.snapshot_log = {{trusted->timestamp_ms, trusted->id}};
  // Without the file's location, so that no engine reads main from there.
  return WithMetadata(StorageAccess(call, name, *table), "", WithOnlyRefs(std::move(metadata)));
}

Result<catalog::CommitRequest> CommitFromJson(const Json& json) {
  catalog::CommitRequest request;
  request.requirements =
      FIRN_TRY(GetOptionalList(json, "requirements", iceberg::RequirementFromJson));
  request.updates = FIRN_TRY(GetList(json, "updates", iceberg::UpdateFromJson));
  // A snapshot's id is used once, so the same request again can only be a resend.
  if (std::ranges::any_of(request.updates, iceberg::IsAnyOf<iceberg::AddSnapshot>)) {
    request.receipt = Sha256Hex(Serialize(*Find(json, "updates")));
  }
  return request;
}

// Before a commit that asserts that its table does not exist has reserved a folder.
Status PermitCreation(const Call& call, const TableName& name,
                      const catalog::CommitRequest& request) {
  return catalog::AssertsCreate(request) ? call.authorizer.PermitCreate(name) : Status();
}

// For a commit, a name that is taken means that assert-create has failed.
Failure AsCommitError(const Error& error) {
  if (error.kind != ErrorKind::kAlreadyExists || error.Subject(Mention::Kind::kView))
    return Failure(error);
  return Conflict("Requirement failed: table already exists");
}

}  // namespace

http::Response WithMetadata(JsonObject reply, std::string_view location,
                            std::string_view metadata) {
  if (!location.empty()) reply["metadata-location"] = location;
  std::string text = Serialize(reply);
  text.pop_back();
  text.reserve(text.size() + metadata.size() + 16);
  text.append(R"(,"metadata":)").append(metadata) += '}';
  return http::JsonTextResponse(std::move(text));
}

Result<TableName> NameInBody(const Call& call, const Json& body) {
  std::string name = FIRN_TRY(Get<std::string>(body, "name"));
  return TableName{call.space(), std::move(name)};
}

Result<TableName> NameFromJson(const Call& call, const Json& body, std::string_view key) {
  const Json& json = *FIRN_TRY(Member(body, key));
  TableName name{{call.space().bucket}};
  name.space.levels = FIRN_TRY(GetList(json, "namespace", As<std::string>));
  name.name = FIRN_TRY(Get<std::string>(json, "name"));
  return name;
}

Reply List(const Call& call, catalog::Kind kind) {
  catalog::Page page = FIRN_TRY(PageOf(call));
  const auto records = FIRN_TRY(call.view().TablesIn(call.space(), page, kind));
  JsonArray names;
  for (const TableRecord& record : records) {
    // Engines load what they list, and a table that the s3tables API made empty cannot be loaded.
    if (record.metadata_path.empty()) {
      --page.limit;
    } else {
      names.emplace_back(JsonObject{{"namespace", ToJsonArray(record.name.space.levels)},
                                    {"name", record.name.name}});
    }
  }
  return PageResponse("identifiers", std::move(names), page,
                      records.empty() ? "" : records.back().name.name);
}

Reply Rename(const Call& call, catalog::Kind kind) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  const TableName from = FIRN_TRY(NameFromJson(call, body, "source"));
  const TableName to = FIRN_TRY(NameFromJson(call, body, "destination"));
  const TableRecord record = FIRN_TRY(call.authorizer.Find("RenameTable", from, kind));
  FIRN_TRY(call.authorizer.PermitMove(record, to));
  FIRN_TRY(call.catalog().tables.Rename(record, to));
  return NoContent();
}

Reply ListTables(const Call& call) { return List(call, catalog::Kind::kTable); }
Reply RenameTable(const Call& call) { return Rename(call, catalog::Kind::kTable); }

// A requested location is not used: each table has a folder of its own, which the reply names.
Reply CreateTable(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  const TableName name = FIRN_TRY(NameInBody(call, body));
  FIRN_TRY(call.authorizer.PermitCreate(name));
  iceberg::TableDefinition definition;
  definition.schema = FIRN_TRY(Get(body, "schema", iceberg::SchemaFromJson));
  definition.properties = FIRN_TRY(GetOr<Properties>(body, "properties", {}));
  if (Find(body, "partition-spec") != nullptr) {
    definition.spec = FIRN_TRY(Get(body, "partition-spec", iceberg::SpecFromJson));
  }
  if (Find(body, "write-order") != nullptr) {
    definition.order = FIRN_TRY(Get(body, "write-order", iceberg::SortOrderFromJson));
  }
  catalog::Committer& committer = call.catalog().committer;
  const bool staged = FIRN_TRY(GetOr(body, "stage-create", false));
  const TablePtr table = FIRN_TRY(
      staged ? committer.StageCreate(name, std::move(definition))
             : committer.Create(name, std::move(definition), call.authorizer.AsAuthor().actor));
  if (staged) call.authorizer.Note("staged", true);
  return Loaded(call, name, *table);
}

Reply CreateTableAgain(const Call& call) {
  // Staging once more changes nothing that anyone can see.
  if (call.id.empty()) return CreateTable(call);
  const catalog::Tables& tables = call.catalog().tables;
  const TableRecord record = FIRN_TRY(tables.FindById(call.id));
  FIRN_TRY(call.authorizer.PermitById(access::kToRead, record));
  return Loaded(call, record.name, *FIRN_TRY(tables.LoadById(call.id)));
}

Reply LoadTable(const Call& call) {
  const std::string snapshots = Lower(call.request.query.Find("snapshots").value_or("all"));
  if (snapshots != "all" && snapshots != "refs") return Invalid("snapshots must be all or refs");
  if (const auto name = TrustedName(call)) return LoadTrusted(call, *name);
  const TablePtr table = FIRN_TRY(LoadForEngine(call, FIRN_TRY(call.FindTable()), LibraryOf(call)));
  call.authorizer.NoteSnapshot(table->metadata.Head());
  const std::string etag = ETagOf(*table, snapshots == "refs");
  if (call.request.headers.Get("if-none-match").contains(etag))
    return http::Response{304, {{"ETag", etag}}};
  return Tagged(StorageAccess(call, call.name, *table), *table, snapshots == "refs");
}

Reply TableExists(const Call& call) {
  const auto name = TrustedName(call);
  const TableRecord record =
      FIRN_TRY(name ? call.authorizer.Find("GetTable", *name) : call.FindTable());
  if (record.metadata_path.empty()) FIRN_TRY(call.catalog().tables.Load(record));
  return NoContent();
}

Reply CommitTable(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  if (const auto named = NameFromJson(call, body, "identifier");
      named && named->name != call.name.name) {
    return Invalid("the body's identifier is {}, but the path's is {}", named->ToString(),
                   call.name.ToString());
  }
  catalog::CommitRequest request = FIRN_TRY(CommitFromJson(body));
  if (request.receipt.empty()) request.receipt = ReceiptOf(call);
  const Status permitted = call.record ? Status() : PermitCreation(call, call.name, request);
  if (!permitted) return AsCommitError(permitted.error());
  request.author = call.authorizer.AsAuthor();
  if (maintenance::IsSparkJob(call.principal())) request.origin = catalog::kFromMaintenance;
  const Result<TablePtr> table =
      call.catalog().committer.Commit(call.name, call.record, std::move(request));
  if (Is(table, ErrorKind::kConflict) && call.record)
    NoteEngineConflict(call, call.record->id, LibraryOf(call), BaseOf(body));
  if (!table) return AsCommitError(table.error());
  NoteEngineCommit(call, **table, LibraryOf(call));
  return Tagged({}, **table);
}

Reply CommitTransaction(const Call& call) {
  using Change = std::pair<TableName, catalog::CommitRequest>;
  std::string base;
  const auto decode = [&](const Json& json) -> Result<Change> {
    base += BaseOf(json);
    TableName name = FIRN_TRY(NameFromJson(call, json, "identifier"));
    return Change{std::move(name), FIRN_TRY(CommitFromJson(json))};
  };
  std::vector<Change> changes =
      FIRN_TRY(GetList(FIRN_TRY(ParseJson(call.body)), "table-changes", decode));
  if (changes.empty()) call.authorizer.PermitAnyone();
  std::set<std::string> table_ids;
  for (auto& [name, request] : changes) {
    const Result<TableRecord> record = call.authorizer.Find(access::kToWrite, name);
    if (record) table_ids.insert(record->id);
    const Status permitted = Is(record, ErrorKind::kNotFound)
                                 ? PermitCreation(call, name, request)
                                 : record.transform([](const auto&) {});
    if (!permitted) return AsCommitError(permitted.error());
    request.author = call.authorizer.AsAuthor();
  }
  // A resend must be known as one for every table, also for those that get no snapshot.
  std::string whole = ReceiptOf(call);
  for (const auto& [name, request] : changes) whole += request.receipt;
  for (size_t i = 0; i < changes.size() && !whole.empty(); ++i) {
    std::string& receipt = changes[i].second.receipt;
    if (receipt.empty()) receipt = Sha256Hex(fmt::format("{} {}", i, whole));
  }
  const Status committed = call.catalog().committer.CommitAll(std::move(changes));
  for (const std::string& id : table_ids) {
    if (Is(committed, ErrorKind::kConflict)) NoteEngineConflict(call, id, LibraryOf(call), base);
    if (const auto table = committed.and_then([&] { return call.catalog().tables.LoadById(id); }))
      NoteEngineCommit(call, **table, LibraryOf(call));
  }
  if (!committed) return AsCommitError(committed.error());
  return NoContent();
}

Reply DropTable(const Call& call) {
  const std::string purge = Lower(call.request.query.Find("purgeRequested").value_or("false"));
  if (purge != "true" && purge != "false") return Invalid("purgeRequested must be true or false");
  call.authorizer.Note("purge", purge == "true");
  FIRN_TRY(call.catalog().tables.Retire(FIRN_TRY(call.FindTable()), TableState::kDropped));
  if (purge == "true")
    FIRN_TRY(catalog::RequestPurge(call.context(), call.catalog().changes, call.record->id));
  return NoContent();
}

Reply RegisterTable(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  const TableName name = FIRN_TRY(NameInBody(call, body));
  const std::string location = FIRN_TRY(Get<std::string>(body, "metadata-location"));
  catalog::Tables& tables = call.catalog().tables;
  Result<TableRecord> record = tables.Find(name);
  if (record && FIRN_TRY(GetOr(body, "overwrite", false))) {
    FIRN_TRY(call.authorizer.Permit(access::kToWrite, *record));
  } else {
    FIRN_TRY(call.authorizer.PermitRegister(name, location));
    record = tables.FindForRegistering(name, location, catalog::Kind::kTable);
  }
  FIRN_TRY(record);
  record->name = name;
  return Loaded(call, name,
                *FIRN_TRY(call.catalog().committer.Adopt(*record, location,
                                                         call.authorizer.AsAuthor().actor)));
}

Reply UnregisterTable(const Call& call) {
  catalog::Tables& tables = call.catalog().tables;
  const TableRecord record = FIRN_TRY(call.FindTable());
  FIRN_TRY(tables.Load(record));
  FIRN_TRY(tables.Retire(record, TableState::kReleased));
  // Read again, for a commit that came between.
  const TablePtr table = FIRN_TRY(tables.Load(FIRN_TRY(tables.FindById(record.id))));
  return WithMetadata({}, table->metadata_location, table->json);
}

// Only counts are kept: a report's filter may quote values.
Reply ReportMetrics(const Call& call) {
  const Json report = FIRN_TRY(ParseJson(call.body));
  const std::string kind = FIRN_TRY(Get<std::string>(report, "report-type"));
  if (kind != "scan-report" && kind != "commit-report")
    return Invalid("report-type must be scan-report or commit-report");
  const Json& counters = *FIRN_TRY(Member(report, "metrics"));
  insight::Usage::Counts counts{{kind + 's', 1}};
  for (const char* name : {"result-data-files", "result-delete-files", "skipped-data-files",
                           "total-file-size-in-bytes", "attempts"}) {
    if (const Json* counter = Find(counters, name))
      counts[name] = FIRN_TRY(Get<int64_t>(*counter, "value"));
  }
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  FIRN_TRY(insight::Usage(call.context()).Add(call.record->id, counts));
  NoteEngineReport(call, *call.record, *table, LibraryOf(call), report);
  if (kind != "scan-report") return NoContent();
  kScanned.Add({}, std::max<int64_t>(0, counts["total-file-size-in-bytes"]));
  if (const Json* filter = Find(report, "filter")) {
    call.services.meter.Add(
        call.record->id,
        insight::CountsOfScan(*filter, table->metadata.CurrentSchema(), counts["result-data-files"],
                              counts["skipped-data-files"]));
  }
  return NoContent();
}

}  // namespace firn::api::iceberg_rest

#include "api/firn/firn_api.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "access/sign_in_codes.h"
#include "api/assets.h"
#include "api/console.h"
#include "api/firn/drops.h"
#include "api/firn/erasures.h"
#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/streams.h"
#include "api/firn/views.h"
#include "api/firn/volumes.h"
#include "api/json_api.h"
#include "base/units.h"
#include "base/version.h"

namespace firn::api::own {
namespace {

Reply Info(const Call& call) {
  return http::JsonResponse(JsonObject{{"version", Version()},
                                       {"url", call.services.UrlFor(call.request)},
                                       {"region", call.services.identity.region},
                                       {"arn", call.services.BucketArn(call.space().bucket)},
                                       {"bucket", call.space().bucket},
                                       {"storage_bucket", call.warehouse().bucket},
                                       {"storage_prefix", call.warehouse().prefix}});
}

Reply ListTables(const Call& call) {
  if (call.request.query.Get("dropped") == "true")
    return http::JsonResponse(JsonObject{{"tables", FIRN_TRY(AllDropsJson(call))}});
  FIRN_TRY(call.FindBucket());
  const auto records = FIRN_TRY(call.view().TablesOfBucket(call.space().bucket));
  const auto view = [&](const catalog::TableRecord& record) {
    return TableJson(call.warehouse(), record);
  };
  return http::JsonResponse(JsonObject{{"tables", ToJsonArray(records, view)}});
}

Result<JsonObject> StatusOf(const Call& call, const insight::TableHealth& table) {
  const catalog::TableRecord& record = table.record;
  JsonObject json =
      FIRN_TRY(StatusJson(call, record, FIRN_TRY(call.services.maintenance.StatusOf(record.id))));
  json["streams"] = FIRN_TRY(StreamsJson(call, record));
  json["quality"] = FIRN_TRY(QualityJson(call, record));
  FIRN_TRY(AddImportAndMirror(call, record, json));
  AddHealth(table, json);
  return json;
}

// One table that cannot be read does not hide the others.
Reply BucketStatus(const Call& call) {
  FIRN_TRY(call.database().CheckWritable());
  JsonArray tables;
  for (const auto& table :
       FIRN_TRY(HealthOf(call, FIRN_TRY(InspectableOf(call, call.space().bucket))))) {
    const Result<JsonObject> status = StatusOf(call, table);
    JsonObject json = status.value_or(TableJson(call.warehouse(), table.record));
    if (!status) json["error"] = RepairUtf8(status.error().message);
    tables.emplace_back(std::move(json));
  }
  return http::JsonResponse(
      JsonObject{{"tables", std::move(tables)}, {"drops", FIRN_TRY(RecentDropsJson(call))}});
}

Reply TableStatus(const Call& call) {
  return http::JsonResponse(FIRN_TRY(StatusOf(call, FIRN_TRY(HealthOfOne(call)))));
}

Reply Describe(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  return http::JsonResponse(FIRN_TRY(DescriptionJson(call, *call.record, *table)));
}

Reply History(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  JsonObject json = HistoryJson(TableJson(call.warehouse(), *call.record), *table);
  FIRN_TRY(AddVerdicts(call, json["snapshots"].as_array()));
  return http::JsonResponse(json);
}

Reply ListBuckets(const Call& call) {
  const auto view = [&](const catalog::BucketRecord& bucket) {
    return JsonObject{{"name", bucket.name}, {"arn", call.services.BucketArn(bucket.name)}};
  };
  return http::JsonResponse(
      JsonObject{{"buckets", ToJsonArray(FIRN_TRY(call.view().Buckets({})), view)}});
}

Reply MakeSignInLink(const Call& call) {
  FIRN_TRY(OptionsOf(call, {}));
  const int64_t until_ms = call.context().clock.NowMs() + access::kSignInCodeMs;
  const std::string url = FIRN_TRY(console::SignInLink(
      call.services, call.services.UrlFor(call.request), call.principal().access_key));
  return http::JsonResponse(JsonObject{{"url", url}, {"expires_at", FormatIsoTime(until_ms)}});
}

Reply OpenApi(const Call&) {
  return http::Response{
      200, {{"Content-Type", "application/yaml"}}, std::string(*FindAsset("openapi.yaml"))};
}

Reply ListRoutes(const Call&) { return http::JsonResponse(JsonObject{{"routes", AllRoutes()}}); }

constexpr Route kVolumeRoutes[] = {
    {"GET", "", kAnyone, ListVolumes},
    {"POST", "", kAsks, CreateVolume},
    {"GET", "/{id}", kAsks, ShowVolume},
    {"POST", "/{id}", kAsks, ChangeVolume},
    {"DELETE", "/{id}", kAsks, DeleteVolume},
    {"GET", "/{id}/entries", kAsks, ListEntries},
    {"GET", "/{id}/entry", kAsks, ShowEntry},
    {"POST", "/{id}/entry", kAsks, ChangeEntry},
    {"DELETE", "/{id}/entry", kAsks, RemoveEntry},
    {"POST", "/{id}/move", kAsks, MoveEntry},
    {"GET", "/{id}/changes", kAsks, WatchVolume},
    {"GET", "/{id}/content", kAsks, GetContent},
    {"PUT", "/{id}/content", kAsks, PutContent},
    {"POST", "/{id}/contents", kAsks, GetContents},
    {"POST", "/{id}/uploads", kAsks, BeginFileUpload},
    {"PUT", "/{id}/uploads", kAsks, PutFilePart},
    {"DELETE", "/{id}/uploads", kAsks, AbortFileUpload},
    {"POST", "/{id}/uploads/finish", kAsks, FinishFileUpload},
};

constexpr Route kTableRoutes[] = {
    {"POST", "/load", kAsks, Load},
    {"GET", "", OnTable("firn:ReadRows"), Describe},
    {"GET", "/history", OnTable("firn:Inspect"), History},
    {"GET", "/snapshot", OnTable("firn:Inspect"), ShowSnapshot},
    {"GET", "/status", OnTable("firn:Inspect"), TableStatus},
    {"POST", "/maintain", OnTable("firn:Maintain PutTableData GetTableData"), Maintain},
    {"POST", "/delete", OnTable("firn:DeleteRows PutTableData GetTableData"), Delete},
    {"POST", "/erase", kAsks, Erase, true},
    {"GET", "/jobs", OnTable("firn:Inspect"), ListJobs},
    {"GET", "/noncurrent", OnTable("firn:Inspect"), ListNoncurrent},
    {"POST", "/rollback", OnTable(access::kToWrite), Rollback},
    {"POST", "/refs", OnTable(access::kToWrite), ChangeRef},
    {"POST", "/create", kAsks, CreateTable},
    {"POST", "/rename", OnTable("RenameTable"), RenameTable},
    {"POST", "/alter", OnTable(access::kToWrite), Alter},
    {"POST", "/undrop", kAsks, UndropTable, true},
    {"POST", "/verify", OnTable("firn:Verify"), Verify},
    {"POST", "/lock", OnTable("firn:Lock UpdateTableMetadataLocation"), Lock},
    {"POST", "/annotate", OnTable("firn:Inspect"), Annotate},
    {"POST", "/review", OnTable(access::kToReview), ReviewColumns},
    {"POST", "/replication", OnTable("PutTableReplication"), ChangeReplication},
    {"POST", "/promote", OnTable("DisassociateTableReplication"), Promote},
    {"POST", "/rows", OnTable(access::kToWrite), PostRows},
    {"POST", "/replay", OnTable(access::kToWrite), Replay},
    {"GET", "/lineage", OnTable("firn:Inspect"), Lineage},
    {"POST", "/streams", kAsks, AddStream},
    {"GET", "/contract", OnTable("firn:Inspect"), ShowContract},
    {"POST", "/contract", OnTable("firn:SetContract UpdateTableMetadataLocation"), SetContract},
    {"DELETE", "/contract", OnTable("firn:SetContract UpdateTableMetadataLocation"),
     RemoveContract},
    {"POST", "/contract/check", OnTable("firn:Maintain GetTableData"), CheckContract},
    {"POST", "/contract/diff", OnTable("firn:Inspect"), DiffContract},
    {"POST", "/import", kAsks, ImportTable},
    {"GET", "/health", OnTable("firn:Inspect"), TableHealth},
    {"GET", "/files", OnTable("firn:Inspect"), TableFiles},
    {"GET", "/trend", OnTable("firn:Inspect"), TableTrend},
    {"GET", "/schemas", OnTable("firn:Inspect"), TableSchemas},
};

constexpr Route kBucketRoutes[] = {
    {"GET", "", kAnyone, Info},
    {"POST", "/recipes", kAnyone, WriteRecipes},
    {"GET", "/tables", OnSpace("ListTables"), ListTables, true},
    // The query's process authorizes each table that it reads.
    {"POST", "/sql", kAnyone, Sql},
    {"POST", "/sql/sessions", kAnyone, OpenSqlSession},
    {"GET", "/sql/sessions/{id}", kAnyone, ShowSqlSession},
    {"DELETE", "/sql/sessions/{id}", kAnyone, CloseSqlSession},
    {"GET", "/status", OnSpace("ListTables"), BucketStatus},
    {"POST", "/erase", kAsks, EraseInBucket},
    {"GET", "/defaults", OnSpace("GetTableBucketMaintenanceConfiguration"), ShowDefaults},
    {"POST", "/defaults", OnSpace("PutTableBucketMaintenanceConfiguration"), ChangeDefaults},
    {"GET", "/namespaces/{namespace}/defaults", OnSpace("GetTableBucketMaintenanceConfiguration"),
     ShowDefaults},
    {"POST", "/namespaces/{namespace}/defaults", OnSpace("PutTableBucketMaintenanceConfiguration"),
     ChangeDefaults},
    {"GET", "/search", OnSpace("ListTables"), Search},
    {"GET", "/grants", kAnyone, ListGrants},
    {"POST", "/grants", kAsks, PutGrant},
    {"POST", "/grants/revoke", kAsks, RevokeGrants},
    {"POST", "/grants/explain", kAsks, ExplainAccess},
    {"POST", "/replication", OnSpace("PutTableBucketReplication"), ChangeReplication},
    {"POST", "/replicas", OnSpace("firn:HoldReplicas"), OpenReplica},
    {"POST", "/replicas/{id}", OnSpace("firn:HoldReplicas"), UpdateReplica},
    {"GET", "/streams", OnSpace("ListTables"), ListStreams},
    {"POST", "/namespaces/{namespace}/streams", OnSpace("firn:ManageStreams"), FollowDatabase},
    {"GET", "/streams/{id}", OnSpace("ListTables"), ShowStream},
    {"POST", "/streams/{id}/verify", kAsks, VerifyStream},
    {"POST", "/streams/{id}/pause", kAsks, PauseStream},
    {"POST", "/streams/{id}/resume", kAsks, ResumeStream},
    {"DELETE", "/streams/{id}", kAsks, RemoveStream},
    {"POST", "/import", OnServer("firn:CallOut"), ImportCatalog},
    {"GET", "/locations", OnSpace("GetTableBucket"), ListLocations},
    {"POST", "/locations", OnServer("firn:AllowLocation"), ChangeLocations},
    {"GET", "/overview", OnSpace("ListTables"), Overview},
    {"GET", "/jobs", OnSpace("ListTables"), ListBucketJobs},
    {"GET", "/cost", OnSpace("ListTables"), Cost},
    {"GET", "/prices", OnSpace("ListTables"), ShowPrices},
    {"POST", "/prices", OnSpace("firn:SetPrices"), ChangePrices},
};

constexpr Route kServerRoutes[] = {
    {"GET", "/jobs/{id}", kAsks, ShowJob},
    {"GET", "/whoami", kAnyone, WhoAmI},
    {"POST", "/scoped-keys", OnServer("firn:DeriveKeys"), DeriveKeys},
    {"GET", "/users", OnServer("firn:ListUsers"), ListUsers},
    {"POST", "/users", OnServer("firn:ManageUsers"), AddUser},
    {"DELETE", "/users/{id}", OnServer("firn:ManageUsers"), RemoveUser},
    {"POST", "/users/{id}/rotate", OnServer("firn:ManageUsers"), RotateKeys},
    {"POST", "/users/{id}/revoke", OnServer("firn:ManageUsers"), RevokeKeys},
    {"GET", "/groups", OnServer("firn:ListUsers"), ListGroups},
    {"POST", "/groups", OnServer("firn:ManageUsers"), AddGroup},
    {"DELETE", "/groups/{id}", OnServer("firn:ManageUsers"), RemoveGroup},
    {"POST", "/groups/{id}/members", OnServer("firn:ManageUsers"), ChangeMembers},
    {"POST", "/encryption/rotate", OnServer("firn:RotateEncryptionKey"), RotateEncryptionKey},
    {"GET", "/sessions", OnServer("firn:ListSessions"), ListSessions},
    {"DELETE", "/sessions/{id}", OnServer("firn:EndSession"), EndSession},
    {"GET", "/peers", OnServer("firn:ListPeers"), ListPeers},
    {"POST", "/peers", OnServer("firn:ManagePeers"), PutPeer},
    {"DELETE", "/peers/{id}", OnServer("firn:ManagePeers"), RemovePeer},
    {"GET", "/table-buckets", OnServer("ListTableBuckets"), ListBuckets},
    {"POST", "/sign-in-links", OnServer("firn:MakeSignInLink"), MakeSignInLink},
    {"GET", "/openapi.yaml", kAnyone, OpenApi},
    {"GET", "/routes", kAnyone, ListRoutes},
};

// The volumes come first, as a mount asks often.
const Api kApi("api", kRoot,
               {
                   {"/volumes", kVolumeRoutes},
                   {"/buckets/{prefix}/namespaces/{namespace}/tables/{table}", kTableRoutes},
                   {"/buckets/{prefix}", kBucketRoutes},
                   {"", kServerRoutes},
               });

constexpr Route kMetricsRoutes[] = {{"GET", kMetrics, kAnyone, Metrics}};
const Api kMetricsApi("metrics", "", {{"", kMetricsRoutes}});

}  // namespace

http::Response Handle(const Services& services, const http::Request& request) {
  return Dispatch(services, kApi, request, std::string_view(request.path).substr(kRoot.size()));
}

http::Response HandleMetrics(const Services& services, const http::Request& request) {
  return Dispatch(services, kMetricsApi, request, request.path);
}

void AddRoutes(JsonArray& routes) {
  kApi.AddTo(routes);
  kMetricsApi.AddTo(routes);
}

Result<Json> OptionsOf(const Call& call, std::initializer_list<std::string_view> known) {
  Json body = FIRN_TRY(ParseJson(call.body.empty() ? "{}" : call.body));
  FIRN_TRY(CheckFields(body, known));
  return body;
}

Status CheckFields(const Json& options, std::span<const std::string_view> known) {
  if (!options.is_object()) return Invalid("the options must be a JSON object");
  for (const auto& field : options.get_object()) {
    if (std::ranges::contains(known, std::string_view(field.key()))) continue;
    return Invalid("'{}' is not an option here; there are {}", std::string_view(field.key()),
                   fmt::to_string(fmt::join(known, ", ")));
  }
  return {};
}

Result<catalog::PropertyChange> ChangeOf(const Json& options) {
  Properties set = FIRN_TRY(GetOr<Properties>(options, "set", {}));
  return catalog::PropertyChange{std::move(set),
                                 FIRN_TRY(GetOptionalList(options, "unset", As<std::string>))};
}

Result<int64_t> WholeOf(const Call& call, std::string_view key, int64_t usual, int64_t most) {
  const std::optional<std::string_view> text = call.request.query.Find(key);
  const int64_t number = text ? ParseInt(*text).value_or(-1) : usual;
  if (number >= 0 && number <= most) return number;
  return Invalid("{} must be a whole number from 0 to {}", key, most);
}

Result<std::optional<int64_t>> DurationOf(const Json& options, std::string_view key) {
  const auto text = FIRN_TRY(GetOptional<std::string>(options, key));
  if (!text) return std::nullopt;
  return FIRN_TRY(Within(key, ParseDuration(*text)));
}

}  // namespace firn::api::own

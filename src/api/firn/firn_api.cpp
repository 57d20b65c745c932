#include "api/firn/firn_api.h"

#include <algorithm>

#include "api/firn/views.h"
#include "api/json_api.h"
#include "base/version.h"

namespace firn::api::own {
namespace {

constexpr int64_t kMaxWaitMs = 30 * kSecondMs;

Reply Info(const Call& call) {
  const table::Warehouse& warehouse = call.catalog().context.warehouse;
  return http::JsonResponse(JsonObject{{"version", Version()},
                                       {"url", call.services.UrlFor(call.request)},
                                       {"region", kRegion},
                                       {"bucket", call.space().bucket},
                                       {"storage_bucket", warehouse.bucket},
                                       {"storage_prefix", warehouse.prefix}});
}

Reply ListTables(const Call& call) {
  const auto records = FIRN_TRY(call.catalog().tables.ListBucket(call.space().bucket));
  const auto view = [&](const auto& record) { return TableJson(call.catalog(), record); };
  return http::JsonResponse(JsonObject{{"tables", ToJsonArray(records, view)}});
}

Result<JsonObject> StatusOf(const Call& call, const catalog::TableRecord& record) {
  return StatusJson(call.catalog(), record, FIRN_TRY(call.services.scheduler.StatusOf(record.id)));
}

// One table that cannot be read does not hide the others.
Reply BucketStatus(const Call& call) {
  JsonArray tables;
  for (const auto& record : FIRN_TRY(call.catalog().tables.ListBucket(call.space().bucket))) {
    const Result<JsonObject> status = StatusOf(call, record);
    JsonObject json = status.value_or(TableJson(call.catalog(), record));
    if (!status) json["error"] = RepairUtf8(status.error().message);
    tables.emplace_back(std::move(json));
  }
  return http::JsonResponse(JsonObject{{"tables", std::move(tables)}});
}

Reply TableStatus(const Call& call) {
  return http::JsonResponse(
      FIRN_TRY(StatusOf(call, FIRN_TRY(call.catalog().tables.Find(call.name)))));
}

template <JsonObject (*View)(JsonObject, const catalog::TableVersion&)>
Reply ShowTable(const Call& call) {
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.Find(call.name));
  const catalog::TablePtr table = FIRN_TRY(call.catalog().tables.Load(record));
  return http::JsonResponse(View(TableJson(call.catalog(), record), *table));
}

Reply Maintain(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body.empty() ? "{}" : call.body));
  if (!body.is_object()) return Invalid("the body must be an object, or empty");
  for (const auto& [key, value] : body.get_object()) {
    if (key != "only") return Invalid("'{}' is not an option of maintenance; there is 'only'", key);
  }
  const std::string only = FIRN_TRY(GetOr<std::string>(body, "only", "compact"));
  if (only != "compact") return Unsupported("firn has no '{}' job; it has 'compact'", only);
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.Find(call.name));
  return http::JsonResponse(JobJson({FIRN_TRY(call.services.scheduler.Request(record.id))}), 202);
}

Reply ShowJob(const Call& call) {
  const int64_t wait_ms = ParseInt(call.request.query.Find("wait_ms").value_or("0")).value_or(-1);
  if (wait_ms < 0 || wait_ms > kMaxWaitMs) return Invalid("wait_ms must be 0 to {}", kMaxWaitMs);
  return http::JsonResponse(JobJson(
      FIRN_TRY(call.services.scheduler.Watch(call.name.name, std::chrono::milliseconds(wait_ms)))));
}

constexpr Route kRoutes[] = {
    {"GET", "/buckets/{prefix}", Info},
    {"GET", "/buckets/{prefix}/tables", ListTables},
    {"GET", "/buckets/{prefix}/status", BucketStatus},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}", ShowTable<DescriptionJson>},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/history",
     ShowTable<HistoryJson>},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/status", TableStatus},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/maintain", Maintain},
    {"GET", "/jobs/{id}", ShowJob},
};

}  // namespace

http::Response Handle(const Services& services, const http::Request& request) {
  return Dispatch(services, kRoutes, request, std::string_view(request.path).substr(kRoot.size()));
}

}  // namespace firn::api::own

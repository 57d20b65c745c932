#include "api/firn/firn_api.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/json_api.h"
#include "base/units.h"
#include "base/version.h"
#include "maintenance/purge.h"

namespace firn::api::own {
namespace {

Reply Info(const Call& call) {
  const table::Warehouse& warehouse = call.catalog().context.warehouse;
  return http::JsonResponse(JsonObject{{"version", Version()},
                                       {"url", call.services.UrlFor(call.request)},
                                       {"region", call.services.identity.region},
                                       {"arn", call.services.BucketArn(call.space().bucket)},
                                       {"bucket", call.space().bucket},
                                       {"storage_bucket", warehouse.bucket},
                                       {"storage_prefix", warehouse.prefix}});
}

Reply ListTables(const Call& call) {
  const bool dropped = call.request.query.Get("dropped") == "true";
  const auto records = FIRN_TRY(call.catalog().tables.ListBucket(
      call.space().bucket, {},
      dropped ? catalog::TableState::kDropped : catalog::TableState::kLive));
  const auto view = [&](const catalog::TableRecord& record) {
    JsonObject json = TableJson(call.catalog(), record);
    if (dropped) {
      json["dropped_at"] = FormatIsoTime(record.modified_ms);
      json["kept_until"] = DueJson(maintenance::PurgeTime(call.catalog(), record).value_or(kNever));
    }
    return json;
  };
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

constexpr Route kRoutes[] = {
    {"GET", "/buckets/{prefix}", Info},
    {"GET", "/buckets/{prefix}/tables", ListTables},
    {"POST", "/buckets/{prefix}/sql", Sql},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/load", Load},
    {"GET", "/buckets/{prefix}/status", BucketStatus},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}", ShowTable<DescriptionJson>},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/history",
     ShowTable<HistoryJson>},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/status", TableStatus},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/maintain", Maintain},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/delete", Delete},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/erase", Erase},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/jobs", ListJobs},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/noncurrent", ListNoncurrent},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/rollback", Rollback},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/refs", ChangeRef},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/alter", Alter},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/tables/{table}/undrop", Undrop},
    {"GET", "/buckets/{prefix}/defaults", ShowDefaults},
    {"POST", "/buckets/{prefix}/defaults", ChangeDefaults},
    {"GET", "/buckets/{prefix}/namespaces/{namespace}/defaults", ShowDefaults},
    {"POST", "/buckets/{prefix}/namespaces/{namespace}/defaults", ChangeDefaults},
    {"GET", "/jobs/{id}", ShowJob},

};

}  // namespace

http::Response Handle(const Services& services, const http::Request& request) {
  return Dispatch(services, kRoutes, request, std::string_view(request.path).substr(kRoot.size()));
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

Result<std::optional<int64_t>> DurationOf(const Json& options, std::string_view key) {
  const auto text = FIRN_TRY(GetOptional<std::string>(options, key));
  if (!text) return std::nullopt;
  return FIRN_TRY(Within(key, ParseDuration(*text)));
}

}  // namespace firn::api::own

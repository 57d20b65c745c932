#include "api/firn/insight.h"

#include "api/firn/views.h"

namespace firn::api::own {
namespace {

constexpr int64_t kPatienceMs = 250;
constexpr int64_t kPatienceForOneMs = kSecondMs;

JsonArray FindingsJson(std::span<const insight::Finding> findings) {
  return ToJsonArray(findings, [](const insight::Finding& each) { return insight::ToJson(each); });
}

}  // namespace

Result<bool> MayInspect(const Call& call, const catalog::TableRecord& table) {
  return call.May("firn:Inspect", table);
}

Result<std::vector<catalog::TableRecord>> InspectableOf(const Call& call, std::string_view bucket,
                                                        catalog::TableState state) {
  std::vector<catalog::TableRecord> allowed;
  for (catalog::TableRecord& table :
       FIRN_TRY(call.catalog().tables.ListBucket(bucket, {}, state))) {
    if (FIRN_TRY(MayInspect(call, table))) allowed.push_back(std::move(table));
  }
  return allowed;
}

Result<std::vector<insight::TableHealth>> HealthOf(const Call& call,
                                                   std::vector<catalog::TableRecord> tables) {
  return insight::HealthOf(call.catalog(), call.services.surveyor, std::move(tables), kPatienceMs);
}

Result<insight::TableHealth> HealthOfOne(const Call& call) {
  return FIRN_TRY(insight::HealthOf(call.catalog(), call.services.surveyor,
                                    {FIRN_TRY(call.FindTable())}, kPatienceForOneMs))
      .front();
}

Result<insight::PriceSheet> PricesOf(const Call& call) {
  return insight::PriceSheet::Of(call.database(), FIRN_TRY(call.FindBucket()).id);
}

void AddHealth(const insight::TableHealth& table, JsonObject& json) {
  json["health"] = table.HealthName();
  json["problems"] = FindingsJson(table.problems);
  json["quarantine"] = nullptr;
  if (const auto& side = table.quarantine) {
    json["quarantine"] = JsonObject{{"table", side->name.AsWritten()}, {"rows", side->rows}};
  }
  json["advice"] = table.survey ? FindingsJson(table.survey->advice) : JsonArray();
}

JsonObject HealthJson(const Call& call, const insight::TableHealth& table) {
  JsonObject json = TableJson(call.warehouse(), table.record);
  AddHealth(table, json);
  json["figures"] = table.survey ? Json(ToJson(table.survey->figures)) : Json();
  json["written_at"] =
      DueJson(table.survey && table.survey->written_ms > 0 ? table.survey->written_ms : kNever);
  json["stream_lag"] = OrNull(table.stream_lag);
  json["replication_lag_ms"] = OrNull(table.replication_lag_ms);
  json["passes_checks"] = OrNull(table.passes_checks);
  return json;
}

}  // namespace firn::api::own

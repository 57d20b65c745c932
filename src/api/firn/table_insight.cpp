// One table in depth: its health, files, trend and schemas.

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "iceberg/schema_diff.h"
#include "insight/cost.h"
#include "insight/meter.h"
#include "insight/trend.h"

namespace firn::api::own {
namespace {

constexpr int64_t kUsualPartitions = 100;
constexpr int64_t kMostPartitions = 10'000;

// Each bar is for files four times as large as the last one's.
Result<JsonArray> Histogram(const catalog::Ledger& ledger, const std::string& table_id) {
  JsonArray bars;
  for (int64_t least = 0, below = 16 * kKiB; least <= kGiB;
       least = std::exchange(below, below * 4)) {
    const bool is_last = least == kGiB;
    const catalog::FileCounts counts =
        FIRN_TRY(ledger.CountBySize(table_id, least, is_last ? INT64_MAX : below));
    bars.emplace_back(JsonObject{{"from_bytes", least},
                                 {"below_bytes", is_last ? Json() : Json(below)},
                                 {"files", counts.data_files},
                                 {"bytes", counts.data_bytes}});
  }
  return bars;
}

JsonObject PartitionJson(const catalog::PartitionFigures& partition) {
  const catalog::FileCounts& counts = partition.counts;
  return {{"label", RepairUtf8(partition.label)},
          {"spec_id", partition.spec_id},
          {"data_files", counts.data_files},
          {"data_bytes", counts.data_bytes},
          {"records", counts.records},
          {"delete_files", counts.delete_files},
          {"deletes", counts.deletes}};
}

}  // namespace

Reply TableHealth(const Call& call) {
  FIRN_TRY(call.services.meter.Flush());
  const insight::TableHealth table = FIRN_TRY(HealthOfOne(call));
  const insight::PriceSheet prices = FIRN_TRY(PricesOf(call));
  JsonObject json = HealthJson(call, table);
  json["cost"] = CostJson(
      {table.figures(), FIRN_TRY(insight::Usage(call.context()).Recent(table.record.id))}, prices);
  return http::JsonResponse(json);
}

Reply TableFiles(const Call& call) {
  const int64_t limit = FIRN_TRY(WholeOf(call, "limit", kUsualPartitions, kMostPartitions));
  const catalog::TableRecord record = FIRN_TRY(call.FindTable());
  const catalog::TablePtr table = FIRN_TRY(call.catalog().ledger.CatchUp(record.id));
  std::vector<catalog::PartitionFigures> partitions =
      FIRN_TRY(call.catalog().ledger.Partitions(record.id));
  std::ranges::sort(partitions, [](const auto& a, const auto& b) {
    return std::tie(b.counts.data_files, a.label) < std::tie(a.counts.data_files, b.label);
  });
  JsonObject json = TableJson(call.warehouse(), record);
  json["target_file_bytes"] =
      FIRN_TRY(catalog::SettingsOf(call.database(), record, table->metadata.properties))
          .target_file_bytes;
  json["histogram"] = FIRN_TRY(Histogram(call.catalog().ledger, record.id));
  json["partition_count"] = partitions.size();
  json["partitions"] = ToJsonArray(
      std::span(partitions).first(std::min<size_t>(limit, partitions.size())), PartitionJson);
  return http::JsonResponse(json);
}

Reply TableTrend(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  JsonObject json = TableJson(call.warehouse(), *call.record);
  json["samples"] = ToJsonArray(FIRN_TRY(insight::TrendOf(call.database(), *table)),
                                [](const insight::Sample& each) {
                                  return JsonObject{{"at", FormatIsoTime(each.at_ms)},
                                                    {"data_files", each.data_files},
                                                    {"delete_files", each.delete_files},
                                                    {"records", each.records},
                                                    {"deletes", each.deletes}};
                                });
  return http::JsonResponse(json);
}

// Iceberg dates no schema, so `first_used_at` is that of the oldest retained snapshot which has it.
Reply TableSchemas(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const iceberg::TableMetadata& metadata = table->metadata;
  std::map<std::optional<int32_t>, int64_t> first_used;
  for (const auto& snapshot : metadata.snapshots) {
    int64_t& at_ms = first_used.try_emplace(snapshot->schema_id, kNever).first->second;
    at_ms = std::min(at_ms, snapshot->timestamp_ms);
  }
  JsonArray schemas;
  const iceberg::Schema* before = nullptr;
  for (const auto& shared : metadata.schemas) {
    const iceberg::Schema& schema = *shared;
    JsonArray changes;
    if (before != nullptr)
      changes = ToJsonArray(iceberg::DiffSchemas(*before, schema),
                            [](const auto& each) { return ToJson(each); });
    schemas.emplace_back(JsonObject{
        {"id", schema.id},
        {"current", schema.id == metadata.CurrentSchema().id},
        {"first_used_at", DueJson(first_used.try_emplace(schema.id, kNever).first->second)},
        {"column_count", schema.fields.size()},
        {"changes", std::move(changes)}});
    before = &schema;
  }
  JsonObject json = TableJson(call.warehouse(), *call.record);
  json["schemas"] = std::move(schemas);
  return http::JsonResponse(json);
}

}  // namespace firn::api::own

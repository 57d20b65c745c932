// Scan planning. A plan is made at once; a large one comes in pages, whose tokens hold the request.

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "api/iceberg_rest/handlers.h"
#include "base/log.h"
#include "base/text.h"
#include "iceberg/value_text.h"
#include "table/snapshot/scan.h"

namespace firn::api::iceberg_rest {
namespace {

using iceberg::DataFile;
using iceberg::Snapshot;

constexpr int64_t kFilesPerPage = 2000;

// Java reads bounds as hex, whatever their type.
Json MetricValue(const std::string& bytes) { return Json(Upper(Hex(bytes))); }
Json MetricValue(int64_t count) { return count; }

template <class T>
void SetMetric(JsonObject& json, std::string_view key, const iceberg::ByField<T>& metrics,
               const std::set<int32_t>& wanted) {
  JsonArray keys;
  JsonArray values;
  for (const auto& [id, value] : metrics) {
    if (!wanted.contains(id)) continue;
    keys.emplace_back(id);
    values.push_back(MetricValue(value));
  }
  if (!keys.empty())
    json[key] = JsonObject{{"keys", std::move(keys)}, {"values", std::move(values)}};
}

Result<JsonObject> FileJson(const iceberg::TableMetadata& table, const DataFile& file,
                            const std::set<int32_t>& stats) {
  constexpr std::string_view kContents[] = {"data", "position-deletes", "equality-deletes"};
  const iceberg::BoundSpec spec = FIRN_TRY(table.BindSpec(file.spec_id));
  JsonArray partition;
  for (const auto& [type, value] : std::views::zip(spec.types, file.partition))
    partition.push_back(iceberg::ValueToJson(type, value));
  JsonObject json{{"content", kContents[static_cast<size_t>(file.content)]},
                  {"file-path", file.path},
                  {"file-format", Lower(file.format)},
                  {"spec-id", file.spec_id},
                  {"partition", std::move(partition)},
                  {"file-size-in-bytes", file.size},
                  {"record-count", file.record_count}};
  if (file.key_metadata) json["key-metadata"] = MetricValue(*file.key_metadata);
  if (!file.split_offsets.empty()) json["split-offsets"] = ToJsonArray(file.split_offsets);
  if (!file.equality_ids.empty()) json["equality-ids"] = ToJsonArray(file.equality_ids);
  if (const std::string* target = table::TargetOf(file)) json["referenced-data-file"] = *target;
  SetIfPresent(json, "sort-order-id", file.sort_order_id);
  SetIfPresent(json, "first-row-id", file.first_row_id);
  SetIfPresent(json, "content-offset", file.content_offset);
  SetIfPresent(json, "content-size-in-bytes", file.content_size);
  SetMetric(json, "column-sizes", file.column_sizes, stats);
  SetMetric(json, "value-counts", file.value_counts, stats);
  SetMetric(json, "null-value-counts", file.null_counts, stats);
  SetMetric(json, "nan-value-counts", file.nan_counts, stats);
  SetMetric(json, "lower-bounds", file.lower_bounds, stats);
  SetMetric(json, "upper-bounds", file.upper_bounds, stats);
  return json;
}

// Fills in the snapshot and the schema, so that later pages plan the same scan.
Result<Json> Pinned(Json request, const iceberg::TableMetadata& table) {
  if (!request.is_object()) return Invalid("the body must be an object");
  const bool incremental = Find(request, "start-snapshot-id") != nullptr;
  if (incremental != (Find(request, "end-snapshot-id") != nullptr) ||
      (incremental && Find(request, "snapshot-id") != nullptr)) {
    return Invalid("give either snapshot-id, or both start-snapshot-id and end-snapshot-id");
  }
  const auto id =
      FIRN_TRY(GetOptional<int64_t>(request, incremental ? "end-snapshot-id" : "snapshot-id"));
  const Snapshot* snapshot = id ? table.FindSnapshot(id) : table.Head();
  if (id && snapshot == nullptr)
    return Invalid("Cannot find snapshot with ID {}; it may have expired", *id);
  const bool own_schema = FIRN_TRY(GetOr(request, "use-snapshot-schema", false)) &&
                          snapshot != nullptr && snapshot->schema_id;
  request.get_object()["snapshot-id"] = snapshot == nullptr ? Json() : Json(snapshot->id);
  request.get_object()["schema-id"] = own_schema ? *snapshot->schema_id : table.current_schema_id;
  return request;
}

// Clients differ on the order of uuids, and a plan must have the rows of either.
iceberg::Expression WithoutUuidRanges(iceberg::Expression filter) {
  using Op = iceberg::Expression::Op;
  if (filter.op >= Op::kLess && filter.op <= Op::kLessOrEqual &&
      filter.transform.ResultType(filter.type).id == iceberg::TypeId::kUuid)
    return {};
  for (iceberg::Expression& child : filter.children) child = WithoutUuidRanges(std::move(child));
  return filter;
}

class Planner {
 public:
  Planner(const Call& call, const catalog::TableVersion& table, const Json& pinned)
      : manifests_(call.catalog().tables.ManifestsOf(table)), request_(pinned) {}

  // The tasks of the manifests from `first` on, as far as one page goes. The first page is filled
  // with files that match, and has the tokens of the others.
  Result<JsonObject> Page(size_t first) {
    const table::Scan scan = FIRN_TRY(Open());
    const std::span<const iceberg::ManifestFile> all = scan.data_manifests();
    const auto end_of_page = [&](size_t at) {
      for (int64_t files = 0; at < all.size() && files < kFilesPerPage; ++at)
        files += all[at].files[0].value_or(0) + all[at].files[1].value_or(kFilesPerPage);
      return at;
    };
    std::vector<table::ScanTask> tasks;
    JsonArray tokens;
    if (first == 0) {
      for (size_t at = FIRN_TRY(scan.Plan(all, kFilesPerPage, tasks)); at < all.size();
           at = end_of_page(at))
        tokens.emplace_back(Base64Url(Serialize(JsonObject{{"request", request_}, {"first", at}})));
    } else if (first < all.size()) {
      FIRN_TRY(scan.Plan(all.subspan(first, end_of_page(first) - first), SIZE_MAX, tasks));
    }
    JsonObject page = FIRN_TRY(Encode(tasks));
    if (!tokens.empty()) page["plan-tasks"] = std::move(tokens);
    return page;
  }

 private:
  Result<table::Scan> Open() {
    const iceberg::TableMetadata& table = manifests_.metadata();
    const auto id = FIRN_TRY(GetOptional<int64_t>(request_, "snapshot-id"));
    const Snapshot* snapshot = table.FindSnapshot(id);
    const iceberg::Schema* schema = table.FindSchema(FIRN_TRY(Get<int32_t>(request_, "schema-id")));
    if ((id && snapshot == nullptr) || schema == nullptr) {
      return Coded("NoSuchPlanTask",
                   NotFound("the plan's snapshot has expired; plan the scan again"));
    }
    const bool case_sensitive = FIRN_TRY(GetOr(request_, "case-sensitive", true));
    if (const Json* filter = Find(request_, "filter")) {
      filter_ = WithoutUuidRanges(FIRN_TRY(
          Within("filter", iceberg::ExpressionFromJson(*filter, *schema, case_sensitive))));
    }
    // Engines also name their own columns here, such as _pos, and parts of lists.
    for (const std::string& name :
         FIRN_TRY(GetOptionalList(request_, "stats-fields", As<std::string>))) {
      const auto column = iceberg::FindColumn(*schema, name, case_sensitive);
      // A client would take a uuid's bounds in its own order, which may not be the writer's.
      if (column && (*column)->type.id != iceberg::TypeId::kUuid) stats_.insert((*column)->id);
    }
    const auto start = FIRN_TRY(GetOptional<int64_t>(request_, "start-snapshot-id"));
    if (start && snapshot != nullptr)
      return table::Scan::OfAppends(manifests_, *start, *snapshot, filter_);
    return table::Scan::Of(manifests_, snapshot, filter_);
  }

  Result<JsonObject> Encode(std::span<const table::ScanTask> tasks) const {
    const Json* filter = Find(request_, "filter");
    JsonArray encoded;
    JsonArray deletes;
    std::map<const iceberg::ManifestEntry*, size_t> places;
    for (const table::ScanTask& task : tasks) {
      JsonArray references;
      for (const table::EntryPtr& entry : task.deletes) {
        const auto [place, added] = places.try_emplace(entry.get(), deletes.size());
        if (added) deletes.emplace_back(FIRN_TRY(FileJson(manifests_.metadata(), entry->file, {})));
        references.emplace_back(place->second);
      }
      JsonObject json;
      json["data-file"] = FIRN_TRY(FileJson(manifests_.metadata(), task.data->file, stats_));
      if (!references.empty()) json["delete-file-references"] = std::move(references);
      json["residual-filter"] = filter == nullptr ? Json(true) : *filter;
      encoded.emplace_back(std::move(json));
    }
    JsonObject page;
    if (!deletes.empty()) page["delete-files"] = std::move(deletes);
    page["file-scan-tasks"] = std::move(encoded);
    return page;
  }

  const table::Manifests manifests_;
  const Json& request_;
  iceberg::Expression filter_;
  std::set<int32_t> stats_;
};

Result<JsonObject> Completed(const Call& call, const catalog::TableVersion& table,
                             const Json& pinned) {
  JsonObject reply = FIRN_TRY(Planner(call, table, pinned).Page(0));
  call.authorizer.NoteSnapshot(
      table.metadata.FindSnapshot(FIRN_TRY(GetOptional<int64_t>(pinned, "snapshot-id"))));
  reply["status"] = "completed";
  return reply;
}

constexpr std::string_view kPlanPurpose = "scan plan";

// Where other servers may be asked about it, in the database. Sealed, as its filter has values.
Status KeepPlan(const Call& call, const std::string& key,
                const std::shared_ptr<const Json>& request) {
  if (call.database().IsShared())
    return call.catalog().replies.Save(
        key, {"", 200, call.services.keyring.sealer().Seal(kPlanPurpose, Serialize(*request))});
  call.services.plans.Put(key, request, 8 * std::ssize(call.body) + kKiB);
  return {};
}

Result<std::shared_ptr<const Json>> FindPlan(const Call& call, const std::string& table_id) {
  if (auto request = call.services.plans.Get(table_id + call.id)) return request;
  if (const auto stored = FIRN_TRY(call.catalog().replies.Find(table_id + call.id)))
    return std::make_shared<const Json>(FIRN_TRY(ParseJson(
        call.services.keyring.sealer().Open(kPlanPurpose, stored->body).value_or("null"))));
  return Coded("NoSuchPlanId", NotFound("there is no plan '{}'; plan the scan again", call.id));
}

}  // namespace

Reply PlanScan(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const auto request = std::make_shared<const Json>(
      FIRN_TRY(Pinned(FIRN_TRY(ParseJson(call.body)), table->metadata)));
  JsonObject reply = FIRN_TRY(Completed(call, *table, *request));
  const std::string id = call.context().ids.Uuid();
  LogIfFailed("keeping a scan plan", KeepPlan(call, table->files.table_id() + id, request));
  reply["plan-id"] = id;
  return http::JsonResponse(reply);
}

Reply FetchPlan(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const auto request = FIRN_TRY(FindPlan(call, table->files.table_id()));
  if (request->is_null()) return http::JsonResponse(JsonObject{{"status", "cancelled"}});
  return http::JsonResponse(FIRN_TRY(Completed(call, *table, *request)));
}

Reply CancelPlan(const Call& call) {
  const std::string table_id = FIRN_TRY(call.FindTable()).id;
  FIRN_TRY(FindPlan(call, table_id));
  FIRN_TRY(KeepPlan(call, table_id + call.id, std::make_shared<const Json>()));
  return NoContent();
}

Reply FetchTasks(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const std::string text = FIRN_TRY(Get<std::string>(FIRN_TRY(ParseJson(call.body)), "plan-task"));
  const Json token = ParseJson(FromBase64Url(text).value_or("")).value_or(Json());
  const int64_t first = Get<int64_t>(token, "first").value_or(0);
  if (first < 1 || Find(token, "request") == nullptr) {
    return Coded("NoSuchPlanTask",
                 NotFound("the plan-task is not one that this server gave; plan the scan again"));
  }
  return http::JsonResponse(FIRN_TRY(Planner(call, *table, token.at("request")).Page(first)));
}

}  // namespace firn::api::iceberg_rest

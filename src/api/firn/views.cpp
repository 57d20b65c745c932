#include "api/firn/views.h"

#include <algorithm>

#include "api/replication.h"
#include "authz/column_review.h"
#include "base/message_parts.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::api::own {
namespace {

JsonObject DueStatusJson(std::string_view kind, const maintenance::DueStatus& due) {
  return {{"kind", kind}, {"due_at", DueJson(due.due_ms)}, {"reason", RepairUtf8(due.reason)}};
}

void AddLayout(const catalog::TableVersion& table, JsonObject& json) {
  const iceberg::TableMetadata& metadata = table.metadata;
  const iceberg::Schema& schema = metadata.CurrentSchema();
  json["uuid"] = metadata.uuid;
  json["format_version"] = metadata.format_version;
  json["metadata_location"] = table.metadata_location;
  json["updated_at"] = FormatIsoTime(metadata.last_updated_ms);
  json["current_snapshot_id"] = IdOrNull(metadata.Head());
  json["partition_by"] =
      ToJsonArray(metadata.FindSpec(metadata.default_spec_id)->fields, [&](const auto& field) {
        return JsonObject{{"name", field.name},
                          {"column", schema.NameOf(field.source_id)},
                          {"transform", field.transform.ToString()}};
      });
  json["sort_by"] = ToJsonArray(metadata.FindSortOrder(metadata.default_sort_order_id)->fields,
                                [&](const auto& field) {
                                  return JsonObject{{"column", schema.NameOf(field.source_id)},
                                                    {"transform", field.transform.ToString()},
                                                    {"descending", field.descending},
                                                    {"nulls_first", field.nulls_first}};
                                });
  json["refs"] = ToJsonArray(metadata.refs, [](const auto& pair) {
    return JsonObject{{"name", pair.first},
                      {"type", pair.second.is_tag ? "tag" : "branch"},
                      {"snapshot_id", pair.second.snapshot_id}};
  });
  json["properties"] = ToJson(metadata.properties);
  json["properties"].get_object().erase(table::kHistoryProperty);
  json["properties"].get_object().erase(table::kBindingProperty);
}

}  // namespace

Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(RepairUtf8(text)); }

Json IdOrNull(const iceberg::Snapshot* snapshot) {
  return snapshot == nullptr ? Json() : Json(snapshot->id);
}

JsonObject TableJson(const table::Warehouse& warehouse, const catalog::TableRecord& record) {
  return {{"bucket", record.name.space.bucket},
          {"namespace", ToJsonArray(record.name.space.levels)},
          {"name", record.name.name},
          {"id", record.id},
          {"location", table::TableFiles(warehouse, record.id).Location()}};
}

void AddFacts(const catalog::Facts& facts, const Properties& tags, JsonObject& json) {
  json["owner"] = TextOrNull(facts.owner);
  json["description"] = TextOrNull(facts.description);
  json["tags"] = ToJson(tags);
}

Result<JsonObject> DescriptionJson(const Call& call, const catalog::TableRecord& record,
                                   const catalog::TableVersion& table) {
  authz::VisibleCatalog& view = call.view();
  const access::Rules rules = FIRN_TRY(view.Resolve(record)).rules;
  const iceberg::Schema& schema = table.metadata.CurrentSchema();
  // The caller may have changed it without being allowed to read it.
  const authz::RowAccess access = view.RowsOf(record, schema).value_or(authz::RowAccess{true});
  JsonObject json = TableJson(call.warehouse(), record);
  AddFacts(catalog::Facts::Of(table.metadata), rules.tags, json);
  json["limited"] = access.is_limited;
  JsonArray columns;
  JsonObject column_tags;
  JsonObject masks;
  for (const iceberg::Field& field : access.Shown(schema).fields) {
    columns.emplace_back(JsonObject{{"id", field.id},
                                    {"name", field.name},
                                    {"type", field.type.ToString()},
                                    {"required", field.required},
                                    {"doc", OrNull(field.doc)}});
    if (const Properties tags = rules.columns.TagsOf(field.id, field.name); !tags.empty())
      column_tags[field.name] = ToJson(tags);
    if (const access::Mask mask = access.MaskOf(field.id); mask != access::Mask::kNone)
      masks[field.name] = NameOf(mask);
  }
  json.insert({{"columns", std::move(columns)},
               {"column_tags", std::move(column_tags)},
               {"masks", std::move(masks)}});
  std::vector<std::string> unreviewed;
  if (!rules.columns.unreviewed.empty())
    unreviewed = FIRN_TRY(authz::ColumnsToReview(call.catalog().tables, record));
  std::erase_if(unreviewed, [&](const std::string& name) {
    return access.is_limited && !json.at("masks").get_object().contains(name);
  });
  json["unreviewed_columns"] = ToJsonArray(unreviewed);
  json["inherited_tags"] = ToJson(rules.inherited_tags);
  // The rest names hidden columns, and may quote hidden values.
  if (access.is_limited) return json;
  AddLayout(table, json);
  json["locks"] = ToJsonArray(FIRN_TRY(catalog::LocksOf(call.context(), record.id)),
                              [](const catalog::SnapshotLock& lock) {
                                return JsonObject{{"snapshot_id", lock.snapshot_id},
                                                  {"until", FormatIsoTime(lock.until_ms)},
                                                  {"locked_by", lock.locked_by},
                                                  {"reason", lock.reason}};
                              });
  return json;
}

JsonObject HistoryJson(JsonObject json, const catalog::TableVersion& table) {
  json["current_snapshot_id"] = IdOrNull(table.metadata.Head());
  const table::History history(table.metadata);
  json["snapshots"] = ToJsonArray(table.metadata.snapshots, [&](const auto& snapshot) {
    const iceberg::Snapshot* ancestor = history.NearestAncestor(*snapshot);
    JsonArray refs;
    for (const auto& [name, ref] : table.metadata.refs) {
      if (ref.snapshot_id == snapshot->id) refs.emplace_back(name);
    }
    return JsonObject{{"id", snapshot->id},
                      {"parent_id", OrNull(snapshot->parent_id)},
                      {"ancestor_id", IdOrNull(ancestor)},
                      {"sequence_number", snapshot->sequence_number},
                      {"committed_at", FormatIsoTime(snapshot->timestamp_ms)},
                      {"operation", snapshot->Operation()},
                      {"refs", std::move(refs)},
                      {"summary", ToJson(snapshot->summary)}};
  });
  return json;
}

Result<JsonObject> StatusJson(const Call& call, const catalog::TableRecord& record,
                              const maintenance::TableStatus& status) {
  const maintenance::CompactionPlan& plan = status.plan;
  const iceberg::TableMetadata& metadata = status.table->metadata;
  JsonObject json = TableJson(call.warehouse(), record);
  json["data_files"] = plan.totals.data_files;
  json["data_bytes"] = plan.totals.data_bytes;
  json["small_files"] = plan.small_files;
  json["delete_files"] = plan.totals.delete_files;
  json["delete_bytes"] = plan.totals.delete_bytes;
  json["records"] = plan.totals.records;
  json["deletes"] = plan.totals.deletes;
  json["partitions"] = plan.partitions.size();
  json["snapshots"] = metadata.snapshots.size();
  json["current_snapshot_id"] = IdOrNull(metadata.Head());
  json["running_job"] = status.current_job ? Json(JobJson(*status.current_job)) : Json();

  const maintenance::JobKindStatus* next = &*std::ranges::find(
      status.job_kinds, "compact", [](const auto& each) { return each.job_kind->kind; });
  JsonArray job_kinds;
  for (const maintenance::JobKindStatus& each : status.job_kinds) {
    JsonObject job_kind = DueStatusJson(each.job_kind->kind, each.due);
    job_kind["enabled"] = each.enabled;
    job_kind["last_job"] = each.last_job ? Json(JobJson(*each.last_job)) : Json();
    job_kinds.emplace_back(std::move(job_kind));
    if (each.due.due_ms < next->due.due_ms) next = &each;
  }
  json["last_job"] = status.last_job ? Json(JobJson(*status.last_job)) : Json();
  json["next_job"] = DueStatusJson(next->job_kind->kind, next->due);
  json["maintenance"] = std::move(job_kinds);
  JsonObject& reported = json["reported_by_engines"].emplace_object();
  for (const auto& [name, count] : FIRN_TRY(insight::Usage(call.context()).Of(record.id)))
    reported[name] = count;
  json["storage_class"] = record.is_tiered ? catalog::kTieredClass : catalog::kStandardClass;
  json["cold_files"] = plan.cold_files;
  json["replica_of"] = record.IsReplica() && !record.IsFollower() ? Json(record.source) : Json();
  const int64_t now_ms = call.context().clock.NowMs();
  json["replication"] =
      ToJsonArray(FIRN_TRY(ProgressOf(call, record)), [&](const ReplicationProgress& each) {
        return JsonObject{
            {"destination", each.copy.destination},
            {"state", each.State()},
            {"lag_ms", std::max<int64_t>(0, now_ms - each.behind_since_ms.value_or(now_ms))},
            {"copied_at", DueJson(each.copy.copied_ms.value_or(kNever))},
            {"error", TextOrNull(each.copy.error.text)},
            {"error_parts", PartsOf(each.copy.error)}};
      });
  json["skipped"] = ToJsonArray(plan.skipped, RepairUtf8);
  return json;
}

JsonObject JobJson(const tasks::JobView& view) {
  const tasks::Job& job = view.job;
  // The receipt of an erasure by tag names tables that a reader of this one may not see.
  const JsonObject details = job.kind == "erase" && job.details.contains("tag")
                                 ? JsonObject{{"summary", job.details.at("summary")}}
                                 : job.details;
  return {{"id", job.id},
          {"kind", job.kind},
          {"trigger", job.requested ? "requested" : "automatic"},
          {"state", NameOf(job.state)},
          {"reason", job.reason},
          {"error", TextOrNull(job.error)},
          {"error_parts", job.error_parts.empty() ? PartsOf(job.error) : job.error_parts},
          {"started_at", FormatIsoTime(job.started_ms)},
          {"finished_at", DueJson(job.finished_ms.value_or(kNever))},
          {"duration_ms", job.finished_ms ? Json(*job.finished_ms - job.started_ms) : Json()},
          {"files_in", job.files_in},
          {"bytes_in", job.bytes_in},
          {"files_out", job.files_out},
          {"bytes_out", job.bytes_out},
          {"records", job.records},
          {"details", details},
          {"bytes_done", view.bytes_done},
          {"bytes_planned", view.bytes_planned},
          {"waits_for", TextOrNull(view.waits_for)}};
}

JsonObject JobJson(const tasks::Job& ended) {
  return JobJson(tasks::JobView{ended, ended.bytes_in, ended.bytes_in});
}

// A wait may be set so long that no calendar has its end.
Json DueJson(int64_t due_ms) {
  return due_ms < int64_t{8000} * 365 * kDayMs ? Json(FormatIsoTime(due_ms)) : Json();
}

}  // namespace firn::api::own

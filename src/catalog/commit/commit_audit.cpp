#include "catalog/commit/commit_audit.h"

#include "table/marks.h"

namespace firn::catalog {
namespace {

// The keys that only one has, or whose values differ.
template <class Map, class Same>
void SetChangedKeys(JsonObject& json, std::string_view name, const Map& before, const Map& after,
                    Same same) {
  JsonArray keys;
  for (const auto& [key, value] : after) {
    const auto old = before.find(key);
    if (old == before.end() || !same(old->second, value)) keys.emplace_back(key);
  }
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) keys.emplace_back(key);
  }
  if (!keys.empty()) json[name] = std::move(keys);
}

}  // namespace

access::AuditEntry AuditEntryOn(const TableRecord& record) {
  return {.bucket = record.name.space.bucket,
          .space = record.name.space.ToString(),
          .table = record.name.name,
          .table_id = record.id};
}

access::AuditEntry AuditEntryOfNew(const NamespaceName& space, const access::Actor& actor) {
  return {.actor = actor,
          .action = "CreateNamespace",
          .bucket = space.bucket,
          .space = space.ToString()};
}

access::AuditEntry AuditEntryOfCommit(const TableRecord& record, const access::Actor& actor,
                                      const iceberg::TableMetadata& before,
                                      const iceberg::TableMetadata& after) {
  access::AuditEntry entry = AuditEntryOn(record);
  entry.actor = actor;
  entry.action = before.schemas.empty() ? "CreateTable" : "UpdateTableMetadataLocation";
  JsonObject& detail = entry.detail;
  // New snapshots stand last.
  int64_t added = 0;
  const int64_t count = std::ssize(after.snapshots);
  while (added < count && before.FindSnapshot(after.snapshots[count - added - 1]->id) == nullptr)
    ++added;
  if (const iceberg::Snapshot* shown = added > 0 ? &*after.snapshots.back() : after.Head()) {
    entry.snapshot_id = shown->id;
    entry.is_of_stream = table::IsBatch(*shown);
    if (added > 0) detail["operation"] = shown->Operation();
  }
  if (const int64_t removed = std::ssize(before.snapshots) + added - count; removed > 0)
    detail["snapshots_removed"] = removed;
  if (before.current_schema_id != after.current_schema_id)
    detail["schema_id"] = after.current_schema_id;
  if (before.default_spec_id != after.default_spec_id) detail["spec_id"] = after.default_spec_id;
  if (before.default_sort_order_id != after.default_sort_order_id)
    detail["sort_order_id"] = after.default_sort_order_id;
  if (before.format_version != after.format_version)
    detail["format_version"] = after.format_version;
  SetChangedKeys(detail, "refs", before.refs, after.refs,
                 [](const auto& a, const auto& b) { return a.snapshot_id == b.snapshot_id; });
  SetChangedKeys(detail, "properties", before.properties, after.properties, std::equal_to());
  return entry;
}

}  // namespace firn::catalog

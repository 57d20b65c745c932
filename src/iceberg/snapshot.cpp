#include "iceberg/snapshot.h"

#include <algorithm>

#include "base/text.h"

namespace firn::iceberg {
namespace {

constexpr std::string_view kOperations[] = {"append", "replace", "overwrite", "delete"};

// Readers refuse the whole table over one bad description, so each is checked on the way in.
Result<bool> CheckBlob(const Json& json) {
  FIRN_TRY(Get<std::string>(json, "type"));
  FIRN_TRY(Get<int64_t>(json, "snapshot-id"));
  FIRN_TRY(Get<int64_t>(json, "sequence-number"));
  FIRN_TRY(GetList(json, "fields", As<int32_t>));
  FIRN_TRY(GetOptional<Properties>(json, "properties"));
  return true;
}

}  // namespace

std::string_view Snapshot::Operation() const {
  const auto found = summary.find("operation");
  return found == summary.end() ? std::string_view() : found->second;
}

Result<Snapshot> SnapshotFromJson(const Json& json) {
  Snapshot snapshot;
  snapshot.id = FIRN_TRY(Get<int64_t>(json, "snapshot-id"));
  snapshot.parent_id = FIRN_TRY(GetOptional<int64_t>(json, "parent-snapshot-id"));
  if (snapshot.parent_id == -1) snapshot.parent_id.reset();
  snapshot.sequence_number = FIRN_TRY(GetOr<int64_t>(json, "sequence-number", 0));
  snapshot.timestamp_ms = FIRN_TRY(Get<int64_t>(json, "timestamp-ms"));
  snapshot.manifest_list = FIRN_TRY(Get<std::string>(json, "manifest-list"));
  snapshot.summary = FIRN_TRY(GetOr<Properties>(json, "summary", {}));
  snapshot.schema_id = FIRN_TRY(GetOptional<int32_t>(json, "schema-id"));
  snapshot.first_row_id = FIRN_TRY(GetOptional<int64_t>(json, "first-row-id"));
  snapshot.added_rows = FIRN_TRY(GetOptional<int64_t>(json, "added-rows"));
  snapshot.key_id = FIRN_TRY(GetOptional<std::string>(json, "key-id"));
  if (!snapshot.summary.empty() && !std::ranges::contains(kOperations, snapshot.Operation())) {
    return Invalid("the summary's operation is '{}'; use append, replace, overwrite or delete",
                   snapshot.Operation());
  }
  return snapshot;
}

JsonObject ToJson(const Snapshot& snapshot) {
  JsonObject json{{"snapshot-id", snapshot.id}};
  SetIfPresent(json, "parent-snapshot-id", snapshot.parent_id);
  if (snapshot.sequence_number != 0) json["sequence-number"] = snapshot.sequence_number;
  json["timestamp-ms"] = snapshot.timestamp_ms;
  json["manifest-list"] = snapshot.manifest_list;
  if (!snapshot.summary.empty()) json["summary"] = firn::ToJson(snapshot.summary);
  SetIfPresent(json, "schema-id", snapshot.schema_id);
  SetIfPresent(json, "first-row-id", snapshot.first_row_id);
  SetIfPresent(json, "added-rows", snapshot.added_rows);
  SetIfPresent(json, "key-id", snapshot.key_id);
  return json;
}

Result<SnapshotRef> RefFromJson(const Json& json) {
  SnapshotRef ref;
  ref.snapshot_id = FIRN_TRY(Get<int64_t>(json, "snapshot-id"));
  const std::string type = Lower(FIRN_TRY(Get<std::string>(json, "type")));
  if (type != "branch" && type != "tag")
    return Invalid("a ref is a branch or a tag, not '{}'", type);
  ref.is_tag = type == "tag";
  ref.min_snapshots_to_keep = FIRN_TRY(GetOptional<int32_t>(json, "min-snapshots-to-keep"));
  ref.max_snapshot_age_ms = FIRN_TRY(GetOptional<int64_t>(json, "max-snapshot-age-ms"));
  ref.max_ref_age_ms = FIRN_TRY(GetOptional<int64_t>(json, "max-ref-age-ms"));
  if (ref.is_tag && (ref.min_snapshots_to_keep || ref.max_snapshot_age_ms)) {
    return Invalid("min-snapshots-to-keep and max-snapshot-age-ms are for branches, not tags");
  }
  if (ref.min_snapshots_to_keep.value_or(1) < 1 || ref.max_snapshot_age_ms.value_or(1) < 1 ||
      ref.max_ref_age_ms.value_or(1) < 1) {
    return Invalid("a ref's retention settings must be above 0");
  }
  return ref;
}

JsonObject ToJson(const SnapshotRef& ref) {
  JsonObject json{{"snapshot-id", ref.snapshot_id}, {"type", ref.is_tag ? "tag" : "branch"}};
  SetIfPresent(json, "min-snapshots-to-keep", ref.min_snapshots_to_keep);
  SetIfPresent(json, "max-snapshot-age-ms", ref.max_snapshot_age_ms);
  SetIfPresent(json, "max-ref-age-ms", ref.max_ref_age_ms);
  return json;
}

Result<StatisticsFile> PartitionStatisticsFromJson(const Json& json) {
  StatisticsFile file;
  file.snapshot_id = FIRN_TRY(Get<int64_t>(json, "snapshot-id"));
  file.path = FIRN_TRY(Get<std::string>(json, "statistics-path"));
  FIRN_TRY(Get<int64_t>(json, "file-size-in-bytes"));
  file.json = json;
  return file;
}

Result<StatisticsFile> StatisticsFromJson(const Json& json) {
  FIRN_TRY(Get<int64_t>(json, "file-footer-size-in-bytes"));
  FIRN_TRY(GetList(json, "blob-metadata", CheckBlob));
  return PartitionStatisticsFromJson(json);
}

}  // namespace firn::iceberg

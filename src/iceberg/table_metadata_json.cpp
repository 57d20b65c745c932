#include <algorithm>

#include "iceberg/table_metadata.h"

namespace firn::iceberg {
namespace {

Result<SnapshotLogEntry> SnapshotLogFromJson(const Json& json) {
  const int64_t timestamp_ms = FIRN_TRY(Get<int64_t>(json, "timestamp-ms"));
  return SnapshotLogEntry{timestamp_ms, FIRN_TRY(Get<int64_t>(json, "snapshot-id"))};
}

Result<MetadataLogEntry> MetadataLogFromJson(const Json& json) {
  const int64_t timestamp_ms = FIRN_TRY(Get<int64_t>(json, "timestamp-ms"));
  return MetadataLogEntry{timestamp_ms, FIRN_TRY(Get<std::string>(json, "metadata-file"))};
}

// Format 1 may have one "schema" and one "partition-spec" in place of the lists, and no order.
Status ReadLayout(const Json& json, TableMetadata& table) {
  if (Find(json, "schemas") != nullptr) {
    for (Schema& schema : FIRN_TRY(GetList(json, "schemas", SchemaFromJson))) {
      table.schemas.emplace_back(std::move(schema));
    }
    table.current_schema_id = FIRN_TRY(Get<int32_t>(json, "current-schema-id"));
  } else {
    table.current_schema_id =
        table.schemas.emplace_back(FIRN_TRY(Get(json, "schema", SchemaFromJson)))->id;
  }
  if (Find(json, "partition-specs") != nullptr) {
    table.specs = FIRN_TRY(GetList(json, "partition-specs", SpecFromJson));
  } else {
    const Json* fields = FIRN_TRY(Member(json, "partition-spec"));
    table.specs.push_back(FIRN_TRY(SpecFromJson(JsonObject{{"fields", *fields}})));
  }
  table.default_spec_id = FIRN_TRY(GetOr<int32_t>(json, "default-spec-id", 0));
  table.last_partition_id = FIRN_TRY(GetOr(json, "last-partition-id", table.last_partition_id));
  for (const PartitionSpec& spec : table.specs) {
    for (const PartitionField& field : spec.fields) {
      table.last_partition_id = std::max(table.last_partition_id, field.field_id);
    }
  }
  table.sort_orders = FIRN_TRY(GetOptionalList(json, "sort-orders", SortOrderFromJson));
  if (table.sort_orders.empty()) table.sort_orders.emplace_back();
  table.default_sort_order_id = FIRN_TRY(GetOr<int32_t>(json, "default-sort-order-id", 0));
  if (table.FindSchema(table.current_schema_id) == nullptr ||
      table.FindSpec(table.default_spec_id) == nullptr ||
      table.FindSortOrder(table.default_sort_order_id) == nullptr) {
    return Invalid("the current schema, default spec or default sort order is not listed");
  }
  return {};
}

Status ReadHistory(const Json& json, TableMetadata& table) {
  for (Snapshot& snapshot : FIRN_TRY(GetOptionalList(json, "snapshots", SnapshotFromJson))) {
    table.snapshots.emplace_back(std::move(snapshot));
  }
  if (const Json* refs = Find(json, "refs")) {
    if (!refs->is_object()) return Invalid("field 'refs' must be an object");
    for (const auto& [name, ref] : refs->get_object()) {
      table.refs.emplace(name, FIRN_TRY(Get(*refs, name, RefFromJson)));
    }
  }
  const int64_t current = FIRN_TRY(GetOr<int64_t>(json, "current-snapshot-id", -1));
  if (current != -1) table.refs.emplace(kMainBranch, SnapshotRef{current});
  for (const auto& [name, ref] : table.refs) {
    if (table.FindSnapshot(ref.snapshot_id) == nullptr) {
      return Invalid("ref '{}' names snapshot {}, which is not listed", name, ref.snapshot_id);
    }
  }
  table.snapshot_log = FIRN_TRY(GetOptionalList(json, "snapshot-log", SnapshotLogFromJson));
  table.metadata_log = FIRN_TRY(GetOptionalList(json, "metadata-log", MetadataLogFromJson));
  table.statistics = FIRN_TRY(GetOptionalList(json, "statistics", StatisticsFromJson));
  table.partition_statistics =
      FIRN_TRY(GetOptionalList(json, "partition-statistics", PartitionStatisticsFromJson));
  return {};
}

// Appends `,"key":[...]`, with each item's text from `write`.
template <class Items, class Write>
void AppendList(std::string& out, std::string_view key, const Items& items, Write write) {
  out.append(",\"").append(key).append("\":[");
  for (const auto& item : items) out.append(write(item)) += ',';
  if (out.back() == ',') out.pop_back();
  out += ']';
}

}  // namespace

Result<TableMetadata> ParseTableMetadata(std::string_view text) {
  const Json json = FIRN_TRY(ParseJson(text));
  TableMetadata table;
  table.format_version = FIRN_TRY(Get<int32_t>(json, "format-version"));
  if (table.format_version < 1 || table.format_version > kMaxFormatVersion) {
    return Unsupported("format-version {} is not supported; firn serves 1 to {}",
                       table.format_version, kMaxFormatVersion);
  }
  table.uuid = FIRN_TRY(GetOr<std::string>(json, "table-uuid", ""));
  table.location = FIRN_TRY(Get<std::string>(json, "location"));
  table.last_sequence_number = FIRN_TRY(GetOr<int64_t>(json, "last-sequence-number", 0));
  table.last_updated_ms = FIRN_TRY(Get<int64_t>(json, "last-updated-ms"));
  table.last_column_id = FIRN_TRY(Get<int32_t>(json, "last-column-id"));
  table.next_row_id = FIRN_TRY(GetOr<int64_t>(json, "next-row-id", 0));
  table.properties = FIRN_TRY(GetOr<Properties>(json, "properties", {}));
  FIRN_TRY(ReadLayout(json, table));
  FIRN_TRY(ReadHistory(json, table));
  const auto whole = [](const Json& key) -> Result<Json> { return key; };
  for (const Json& key : FIRN_TRY(GetOptionalList(json, "encryption-keys", whole))) {
    table.encryption_keys[FIRN_TRY(Get<std::string>(key, "key-id"))] = key;
  }
  return table;
}

std::string ToJsonText(const TableMetadata& metadata) {
  JsonObject json{{"format-version", metadata.format_version},
                  {"table-uuid", metadata.uuid},
                  {"location", metadata.location},
                  {"last-updated-ms", metadata.last_updated_ms},
                  {"last-column-id", metadata.last_column_id},
                  {"current-schema-id", metadata.current_schema_id},
                  {"default-spec-id", metadata.default_spec_id},
                  {"last-partition-id", metadata.last_partition_id},
                  {"default-sort-order-id", metadata.default_sort_order_id},
                  {"properties", firn::ToJson(metadata.properties)}};
  if (metadata.format_version == 1) {
    json["schema"] = ToJson(metadata.CurrentSchema());
    json["partition-spec"] = ToJson(*metadata.FindSpec(metadata.default_spec_id))["fields"];
  } else {
    json["last-sequence-number"] = metadata.last_sequence_number;
  }
  if (const Snapshot* head = metadata.Head()) {
    json["current-snapshot-id"] = head->id;
  } else if (metadata.format_version < 3) {
    json["current-snapshot-id"] = -1;  // Older readers need the field.
  }
  if (metadata.format_version >= 3) json["next-row-id"] = metadata.next_row_id;
  JsonObject& refs = json["refs"].emplace_object();
  for (const auto& [name, ref] : metadata.refs) refs[name] = ToJson(ref);

  std::string out = Serialize(json);
  out.pop_back();
  const auto cached = [](const auto& part) -> const std::string& { return part.json(); };
  const auto encoded = [](const auto& part) { return Serialize(ToJson(part)); };
  const auto kept = [](const StatisticsFile& file) { return Serialize(file.json); };
  AppendList(out, "schemas", metadata.schemas, cached);
  AppendList(out, "partition-specs", metadata.specs, encoded);
  AppendList(out, "sort-orders", metadata.sort_orders, encoded);
  AppendList(out, "snapshots", metadata.snapshots, cached);
  AppendList(out, "statistics", metadata.statistics, kept);
  AppendList(out, "partition-statistics", metadata.partition_statistics, kept);
  AppendList(out, "snapshot-log", metadata.snapshot_log, [](const SnapshotLogEntry& entry) {
    return fmt::format(R"({{"timestamp-ms":{},"snapshot-id":{}}})", entry.timestamp_ms,
                       entry.snapshot_id);
  });
  AppendList(out, "metadata-log", metadata.metadata_log, [](const MetadataLogEntry& entry) {
    return fmt::format(R"({{"timestamp-ms":{},"metadata-file":{}}})", entry.timestamp_ms,
                       Serialize(Json(entry.file)));
  });
  if (!metadata.encryption_keys.empty()) {
    AppendList(out, "encryption-keys", metadata.encryption_keys,
               [](const auto& key) { return Serialize(key.second); });
  }
  out += '}';
  return out;
}

}  // namespace firn::iceberg

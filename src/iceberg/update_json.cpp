#include "iceberg/update.h"

namespace firn::iceberg {
namespace {

template <class Kind, class Value>
Result<Update> Make(Result<Value> value) {
  return Kind{FIRN_TRY(std::move(value))};
}

Result<Update> AddSchemaFromJson(const Json& json) {
  const int32_t last_column_id = FIRN_TRY(GetOr<int32_t>(json, "last-column-id", 0));
  return AddSchema{FIRN_TRY(Get(json, "schema", SchemaFromJson)), last_column_id};
}

Result<Update> SetRefFromJson(const Json& json) {
  const SnapshotRef ref = FIRN_TRY(RefFromJson(json));
  return SetRef{FIRN_TRY(Get<std::string>(json, "ref-name")), ref};
}

Result<Update> AddKeyFromJson(const Json& json) {
  const Json& key = *FIRN_TRY(Member(json, "encryption-key"));
  FIRN_TRY(Get<std::string>(key, "encrypted-key-metadata"));
  return AddEncryptionKey{FIRN_TRY(Get<std::string>(key, "key-id")), key};
}

Result<Update> Decode(const Json& json, std::string_view action) {
  if (action == "assign-uuid") return Make<AssignUuid>(Get<std::string>(json, "uuid"));
  if (action == "upgrade-format-version") {
    return Make<UpgradeFormatVersion>(Get<int32_t>(json, "format-version"));
  }
  if (action == "add-schema") return AddSchemaFromJson(json);
  if (action == "set-current-schema")
    return Make<SetCurrentSchema>(Get<int32_t>(json, "schema-id"));
  if (action == "remove-schemas")
    return Make<RemoveSchemas>(GetList(json, "schema-ids", As<int32_t>));
  if (action == "add-spec") return Make<AddSpec>(Get(json, "spec", SpecFromJson));
  if (action == "set-default-spec") return Make<SetDefaultSpec>(Get<int32_t>(json, "spec-id"));
  if (action == "remove-partition-specs") {
    return Make<RemoveSpecs>(GetList(json, "spec-ids", As<int32_t>));
  }
  if (action == "add-sort-order")
    return Make<AddSortOrder>(Get(json, "sort-order", SortOrderFromJson));
  if (action == "set-default-sort-order") {
    return Make<SetDefaultSortOrder>(Get<int32_t>(json, "sort-order-id"));
  }
  if (action == "add-snapshot") return Make<AddSnapshot>(Get(json, "snapshot", SnapshotFromJson));
  if (action == "remove-snapshots") {
    return Make<RemoveSnapshots>(GetList(json, "snapshot-ids", As<int64_t>));
  }
  if (action == "set-snapshot-ref") return SetRefFromJson(json);
  if (action == "remove-snapshot-ref") return Make<RemoveRef>(Get<std::string>(json, "ref-name"));
  if (action == "set-location") return Make<SetLocation>(Get<std::string>(json, "location"));
  if (action == "set-properties") return Make<SetProperties>(Get<Properties>(json, "updates"));
  if (action == "remove-properties") {
    return Make<RemoveProperties>(GetList(json, "removals", As<std::string>));
  }
  if (action == "set-statistics") {
    return SetStatistics{FIRN_TRY(Get(json, "statistics", StatisticsFromJson)), false};
  }
  if (action == "set-partition-statistics") {
    return SetStatistics{FIRN_TRY(Get(json, "partition-statistics", PartitionStatisticsFromJson)),
                         true};
  }
  if (action == "remove-statistics" || action == "remove-partition-statistics") {
    return RemoveStatistics{FIRN_TRY(Get<int64_t>(json, "snapshot-id")),
                            action != "remove-statistics"};
  }
  if (action == "add-encryption-key") return AddKeyFromJson(json);
  if (action == "remove-encryption-key") {
    return Make<RemoveEncryptionKey>(Get<std::string>(json, "key-id"));
  }
  return Invalid("this is not a table update of the Iceberg REST API");
}

}  // namespace

Result<Update> UpdateFromJson(const Json& json) {
  const std::string action = FIRN_TRY(Get<std::string>(json, "action"));
  return Within(fmt::format("action '{}'", action), Decode(json, action));
}

}  // namespace firn::iceberg

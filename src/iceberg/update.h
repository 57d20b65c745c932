#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// The table updates of the REST API. An id of -1 means the one last added in the same commit.
// clang-format off
struct AssignUuid { std::string uuid; };
struct UpgradeFormatVersion { int32_t version; };
struct AddSchema { Schema schema; int32_t last_column_id = 0; };
struct SetCurrentSchema { int32_t id; };
struct RemoveSchemas { std::vector<int32_t> ids; };
struct AddSpec { PartitionSpec spec; };
struct SetDefaultSpec { int32_t id; };
struct RemoveSpecs { std::vector<int32_t> ids; };
struct AddSortOrder { SortOrder order; };
struct SetDefaultSortOrder { int32_t id; };
struct AddSnapshot { Snapshot snapshot; };
struct RemoveSnapshots { std::vector<int64_t> ids; };
struct SetRef { std::string name; SnapshotRef ref; };
struct RemoveRef { std::string name; };
struct SetLocation { std::string location; };
struct SetProperties { Properties updates; };
struct RemoveProperties { std::vector<std::string> keys; };
struct SetStatistics { StatisticsFile file; bool of_partitions; };
struct RemoveStatistics { int64_t snapshot_id; bool of_partitions; };
struct AddEncryptionKey { std::string id; Json key; };
struct RemoveEncryptionKey { std::string id; };
// clang-format on

using Update = std::variant<AssignUuid, UpgradeFormatVersion, AddSchema, SetCurrentSchema,
                            RemoveSchemas, AddSpec, SetDefaultSpec, RemoveSpecs, AddSortOrder,
                            SetDefaultSortOrder, AddSnapshot, RemoveSnapshots, SetRef, RemoveRef,
                            SetLocation, SetProperties, RemoveProperties, SetStatistics,
                            RemoveStatistics, AddEncryptionKey, RemoveEncryptionKey>;

template <class... Kinds>
bool IsAnyOf(const Update& update) {
  return (std::holds_alternative<Kinds>(update) || ...);
}

Result<Update> UpdateFromJson(const Json& json);

// The table after all of `updates`. A `base` without schemas is a table yet to be made.
// kConflict if an update was made for an older version of the table; kInvalid if it is wrong for
// any. It reads no file, and leaves the metadata log to whoever writes the result.
Result<TableMetadata> ApplyUpdates(const TableMetadata& base, std::span<const Update> updates,
                                   int64_t now_ms);

// Checks metadata that was not made by ApplyUpdates: that it agrees with itself, and that it can
// follow `before`, unless that has no schemas. It may be an older version of the table.
Status CheckSuccessor(const TableMetadata& before, const TableMetadata& after);

// What a request to create a table asks for.
struct TableDefinition {
  Schema schema;
  PartitionSpec spec;
  SortOrder order;
  Properties properties;  // May hold "format-version".
};

// The updates that make the table from nothing. Ids are assigned afresh, as Java does.
Result<std::vector<Update>> UpdatesToCreate(TableDefinition definition);

}  // namespace firn::iceberg

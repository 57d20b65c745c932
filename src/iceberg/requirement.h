#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/result.h"
#include "iceberg/table_metadata.h"

namespace firn::iceberg {

// What a commit assumes about the table.
struct Requirement {
  enum class Kind {
    kCreate,
    kTableUuid,
    kRefSnapshotId,
    kLastAssignedFieldId,
    kCurrentSchemaId,
    kLastAssignedPartitionId,
    kDefaultSpecId,
    kDefaultSortOrderId,
  };

  Kind kind = Kind::kCreate;
  std::string name;  // The uuid, or the ref.
  // The expected id. For a ref, none means that it must not exist.
  std::optional<int64_t> id;
};

Result<Requirement> RequirementFromJson(const Json& json);

// kConflict if it does not hold of an existing table. Clients match the start of Java's messages.
Status CheckRequirement(const Requirement& requirement, const TableMetadata& table);

}  // namespace firn::iceberg

#include "iceberg/requirement.h"

#include <algorithm>

#include "base/text.h"

namespace firn::iceberg {
namespace {

using RequirementKind = Requirement::Kind;

struct IdRequirement {
  RequirementKind kind;
  std::string_view field;  // Its type is "assert-" and this.
  std::string_view subject;
  int32_t TableMetadata::* actual;
};

constexpr IdRequirement kIdRequirements[] = {
    {RequirementKind::kLastAssignedFieldId, "last-assigned-field-id", "last assigned field id",
     &TableMetadata::last_column_id},
    {RequirementKind::kCurrentSchemaId, "current-schema-id", "current schema",
     &TableMetadata::current_schema_id},
    {RequirementKind::kLastAssignedPartitionId, "last-assigned-partition-id",
     "last assigned partition id", &TableMetadata::last_partition_id},
    {RequirementKind::kDefaultSpecId, "default-spec-id", "default partition spec",
     &TableMetadata::default_spec_id},
    {RequirementKind::kDefaultSortOrderId, "default-sort-order-id", "default sort order",
     &TableMetadata::default_sort_order_id},
};

Failure Failed(std::string_view why) {
  return Conflict("Requirement failed: {}; reload the table and commit again", why);
}

Status CheckRef(const Requirement& requirement, const TableMetadata& table) {
  const auto found = table.refs.find(requirement.name);
  if (found == table.refs.end()) {
    if (!requirement.id) return {};
    return Failed(
        fmt::format("branch or tag {} is missing, expected {}", requirement.name, *requirement.id));
  }
  const SnapshotRef& ref = found->second;
  if (requirement.id == ref.snapshot_id) return {};
  const std::string subject = (ref.is_tag ? "tag " : "branch ") + requirement.name;
  if (!requirement.id) return Failed(subject + " was created concurrently");
  return Failed(fmt::format("{} has changed: expected id {} != {}", subject, *requirement.id,
                            ref.snapshot_id));
}

}  // namespace

Result<Requirement> RequirementFromJson(const Json& json) {
  const std::string type = FIRN_TRY(Get<std::string>(json, "type"));
  if (type == "assert-create") return Requirement{RequirementKind::kCreate};
  if (type == "assert-table-uuid") {
    return Requirement{RequirementKind::kTableUuid, FIRN_TRY(Get<std::string>(json, "uuid"))};
  }
  if (type == "assert-ref-snapshot-id") {
    Requirement requirement{RequirementKind::kRefSnapshotId,
                            FIRN_TRY(Get<std::string>(json, "ref"))};
    requirement.id = FIRN_TRY(GetOptional<int64_t>(json, "snapshot-id"));
    if (requirement.id == -1) requirement.id.reset();
    return requirement;
  }
  for (const IdRequirement& known : kIdRequirements) {
    if (type != fmt::format("assert-{}", known.field)) continue;
    Requirement requirement{known.kind};
    requirement.id = FIRN_TRY(Get<int32_t>(json, known.field));
    return requirement;
  }
  return Invalid("'{}' is not a table requirement of the Iceberg REST API", type);
}

Status CheckRequirement(const Requirement& requirement, const TableMetadata& table) {
  if (requirement.kind == RequirementKind::kCreate)
    return Conflict("Requirement failed: table already exists");
  if (requirement.kind == RequirementKind::kRefSnapshotId) return CheckRef(requirement, table);
  if (requirement.kind == RequirementKind::kTableUuid) {
    if (EqualsIgnoringCase(requirement.name, table.uuid)) return {};
    return Failed(
        fmt::format("UUID does not match: expected {} != {}", table.uuid, requirement.name));
  }
  const auto* known = std::ranges::find(kIdRequirements, requirement.kind, &IdRequirement::kind);
  if (requirement.id == table.*known->actual) return {};
  return Failed(fmt::format("{} changed: expected id {} != {}", known->subject, *requirement.id,
                            table.*known->actual));
}

}  // namespace firn::iceberg

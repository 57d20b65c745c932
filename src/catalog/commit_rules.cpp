#include "catalog/commit_rules.h"

#include <algorithm>

#include "table/settings.h"

namespace firn::catalog {
namespace {

using iceberg::TableMetadata;

constexpr std::string_view kPathProperties[] = {"write.data.path", "write.metadata.path",
                                                "write.object-storage.path",
                                                "write.folder-storage.path"};

Status CheckLocations(const TableMetadata& table, const table::TableFiles& files) {
  if (!files.PathOf(table.location.ends_with('/') ? table.location : table.location + "/")
           .value_or("?")
           .empty()) {
    return Invalid("firn keeps this table in {}, and its location cannot be changed",
                   files.Location());
  }
  for (const std::string_view key : kPathProperties) {
    const auto found = table.properties.find(key);
    if (found == table.properties.end()) continue;
    const std::string& folder = found->second;
    FIRN_TRY(Within(fmt::format("table property '{}'", key),
                    files.PathOf(folder.ends_with('/') ? folder : folder + "/")));
  }
  return {};
}

// Without a requirement, a new snapshot that does not build on the branch's head would silently
// drop what other writers have committed. REPLACE TABLE, which means to, removes the ref first.
Status CheckBlindMoves(const TableMetadata& before, const TableMetadata& after,
                       std::span<const iceberg::Requirement> requirements,
                       std::span<const iceberg::Update> updates) {
  for (const auto& [name, old_ref] : before.refs) {
    const iceberg::Snapshot* head = after.Head(name);
    if (head == nullptr || head->id == old_ref.snapshot_id || old_ref.is_tag) continue;
    const auto asserts = [&](const iceberg::Requirement& requirement) {
      return requirement.kind == iceberg::Requirement::Kind::kRefSnapshotId &&
             requirement.name == name;
    };
    const auto removes = [&](const iceberg::Update& update) {
      const auto* removal = std::get_if<iceberg::RemoveRef>(&update);
      return removal != nullptr && removal->name == name;
    };
    if (std::ranges::any_of(requirements, asserts) || std::ranges::any_of(updates, removes) ||
        before.FindSnapshot(head->id) != nullptr || head->parent_id == old_ref.snapshot_id ||
        after.IsAncestor(old_ref.snapshot_id, head)) {
      continue;
    }
    return Conflict(
        "snapshot {} does not build on {}, the head of branch {}; reload the table and commit "
        "again",
        head->id, old_ref.snapshot_id, name);
  }
  return {};
}

Status CheckSpecsInUse(const TableMetadata& before, const table::Manifests& after) {
  const TableMetadata& table = after.metadata();
  const auto is_kept = [&](const auto& spec) { return table.FindSpec(spec.id) != nullptr; };
  if (std::ranges::all_of(before.specs, is_kept)) return {};
  for (const auto& snapshot : table.snapshots) {
    const auto list = FIRN_TRY(after.List(&*snapshot));
    for (const iceberg::ManifestFile& manifest : *list) {
      if (table.FindSpec(manifest.spec_id) != nullptr) continue;
      return Invalid("partition spec {} is used by snapshot {}; expire that snapshot first",
                     manifest.spec_id, snapshot->id);
    }
  }
  return {};
}

}  // namespace

Status CheckCommitRules(const TableMetadata& before, const table::Manifests& after,
                        std::span<const iceberg::Requirement> requirements,
                        std::span<const iceberg::Update> updates) {
  FIRN_TRY(CheckTableRules(after));
  FIRN_TRY(CheckBlindMoves(before, after.metadata(), requirements, updates));
  return CheckSpecsInUse(before, after);
}

Status CheckTableRules(const table::Manifests& table) {
  const table::Settings settings = FIRN_TRY(table::ParseSettings(table.metadata().properties));
  if (!settings.record_column.empty())
    FIRN_TRY(table::RecordColumn(settings, table.metadata().CurrentSchema()));
  return CheckLocations(table.metadata(), table.files());
}

}  // namespace firn::catalog

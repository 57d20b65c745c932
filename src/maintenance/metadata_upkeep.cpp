#include "maintenance/metadata_upkeep.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/ranges.h>

#include "base/units.h"
#include "catalog/commit/metadata_path.h"
#include "maintenance/uuid_repair.h"
#include "maintenance/writers.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

using iceberg::ManifestFile;
using Group = std::vector<const ManifestFile*>;

constexpr int64_t kFewManifests = 8;
constexpr int64_t kSpentFilesWorthAJob = 20;
constexpr int64_t kFilesPerRemoval = 1000;
constexpr int64_t kRecentMetadataBytes = 8 * kMiB;
constexpr int64_t kFewestRecentFiles = 32;
// Writers wait while these are written, and all are in memory.
constexpr int64_t kMaxEntries = 25 * table::kEntriesPerManifest;

// The most manifests that span several values of the first partition field and share one of them.
Group DeepestOverlap(const Group& group, const iceberg::BoundSpec& spec) {
  struct Range {
    iceberg::Value lower;
    iceberg::Value upper;
    const ManifestFile* manifest;
  };
  std::vector<Range> ranges;
  for (const ManifestFile* manifest : group) {
    if (spec.types.empty() || !manifest->partitions || manifest->partitions->empty()) continue;
    const iceberg::FieldSummary& field = manifest->partitions->front();
    if (!field.lower_bound || !field.upper_bound || field.lower_bound == field.upper_bound)
      continue;
    const auto lower = iceberg::FromBytes(spec.types[0], *field.lower_bound);
    const auto upper = iceberg::FromBytes(spec.types[0], *field.upper_bound);
    if (lower && upper) ranges.push_back({*lower, *upper, manifest});
  }
  Group deepest;
  for (const Range& point : ranges) {
    Group covering;
    for (const Range& range : ranges) {
      if (iceberg::Compare(range.lower, point.lower) <= 0 &&
          iceberg::Compare(point.lower, range.upper) < 0)
        covering.push_back(range.manifest);
    }
    if (covering.size() > deepest.size()) deepest = std::move(covering);
  }
  return deepest;
}

Result<std::set<std::string>> ToRegroup(const Run& run, const table::Manifests& table) {
  if (run.record.IsReplica()) return {};
  const auto list = FIRN_TRY(table.List(table.metadata().Head()));
  std::map<std::pair<int32_t, bool>, std::pair<Group, Group>> groups;
  for (const ManifestFile& manifest : *list) {
    if (!manifest.MayHaveLiveFiles() || manifest.key_metadata) continue;
    auto& [small, full] = groups[{manifest.spec_id, manifest.has_deletes}];
    (table::IsSmallManifest(manifest) ? small : full).push_back(&manifest);
  }
  const int64_t least = run.options.requested ? std::min(run.settings.min_manifests, kFewManifests)
                                              : run.settings.min_manifests;
  std::set<std::string> paths;
  int64_t entries = 0;
  const auto take = [&](const Group& group, int64_t fewest) {
    if (std::ssize(group) < fewest) return;
    for (const auto [i, manifest] : std::views::enumerate(group)) {
      if (entries > kMaxEntries && i >= 2) break;
      paths.insert(manifest->path);
      entries += table::LiveEntriesOf(*manifest);
    }
  };
  for (const auto& [key, group] : groups) {
    const iceberg::BoundSpec spec = FIRN_TRY(table.metadata().BindSpec(key.first));
    take(group.first, least);
    take(DeepestOverlap(group.second, spec), kFewManifests);
    Group misleading = group.first;
    misleading.append_range(group.second);
    std::erase_if(misleading, [&](const auto* each) { return !HasMisleadingUuids(*each, spec); });
    take(misleading, 1);
  }
  return paths;
}

Result<catalog::Paths> ToTrim(const Run& run) {
  if (!run.settings.gc_enabled || !run.settings.trims_metadata) return catalog::Paths();
  catalog::Paths paths =
      FIRN_TRY(run.catalog.leftovers.SpentMetadata(run.table_id(), kFilesPerRemoval));
  if (run.options.requested || !table::IsStreaming(run.metadata(), run.NowMs())) return paths;
  // A stream's log covers only a moment, and a client may just have been told a file's location.
  const int64_t kept = std::clamp(kRecentMetadataBytes / std::ssize(run.table->json),
                                  kFewestRecentFiles, kFilesPerRemoval / 2);
  std::erase_if(paths, [&](const std::string& path) {
    return catalog::MetadataFileNumber(path) >= run.table->version - kept;
  });
  return paths;
}

}  // namespace

Result<DueStatus> MetadataDueStatus(const Run& run) {
  const int64_t spent = std::ssize(FIRN_TRY(ToTrim(run)));
  if (spent >= (run.options.requested ? 1 : kSpentFilesWorthAJob)) {
    return DueStatus{Count(spent, "old metadata file") + " to remove", 0};
  }
  const int64_t manifests = std::ssize(FIRN_TRY(ToRegroup(run, run.manifests())));
  if (manifests == 0) return DueStatus{"the manifests are in good order"};
  if (const std::string branch = BranchAhead(run); !branch.empty())
    return WaitForBranch(run, branch);
  return DueStatus{
      Count(manifests, "manifest") +
          " too small, spread over the same partitions, or with misleading uuid bounds",
      0};
}

Result<int64_t> TrimMetadata(const Run& run) {
  int64_t trimmed = 0;
  int64_t removed = 0;
  do {
    FIRN_TRY(run.control.Advance());
    removed = std::ssize(
        FIRN_TRY(run.catalog.guard.RemoveUnneeded(run.table_id(), FIRN_TRY(ToTrim(run)))));
    trimmed += removed;
  } while (removed >= kFilesPerRemoval / 2);
  return trimmed;
}

Status TidyMetadata(Run& run, tasks::Job& job) {
  table::SnapshotChange change{.operation = "replace"};
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    change.regrouped = FIRN_TRY(ToRegroup(run, now));
    if (change.regrouped.empty()) return {};
    return Extend(run, now, change);
  };
  if (BranchAhead(run).empty()) {
    FIRN_TRY(run.catalog.committer.Commit(
        run.table_id(),
        {.build = build, .origin = catalog::kFromMaintenance, .author = run.author}));
  }
  const int64_t trimmed = FIRN_TRY(TrimMetadata(run));
  const int64_t manifests = std::ssize(change.regrouped);
  job.files_in = manifests + trimmed;
  std::vector<std::string> parts;
  if (manifests > 0) parts.push_back("regrouped " + Count(manifests, "manifest"));
  if (trimmed > 0) parts.push_back("removed " + Count(trimmed, "old metadata file"));
  if (parts.empty()) return {};
  job.details = {{"summary", fmt::to_string(fmt::join(parts, " and "))},
                 {"manifests_rewritten", manifests},
                 {"metadata_files_removed", trimmed}};
  return {};
}

}  // namespace firn::maintenance

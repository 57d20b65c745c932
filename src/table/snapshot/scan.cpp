#include "table/snapshot/scan.h"

#include <atomic>

#include <fmt/ranges.h>

#include "base/parallel.h"
#include "base/text.h"

namespace firn::table {
namespace {

using iceberg::ColumnRange;
using iceberg::Content;
using iceberg::DataFile;
using iceberg::ManifestFile;

constexpr int64_t kFilesOfLargeScan = 20'000;

bool IsBelow(const iceberg::Value& upper, const iceberg::Value& lower) {
  return !iceberg::IsNull(upper) && !iceberg::IsNull(lower) && iceberg::Compare(upper, lower) < 0;
}

// False only if the metrics show that the two files have no key in common.
bool MayShareKeys(const iceberg::TableMetadata& table, const DataFile& data,
                  const DataFile& deletes) {
  return std::ranges::all_of(deletes.equality_ids, [&](int64_t id) {
    const iceberg::Field* field = table.FindColumn(static_cast<int32_t>(id));
    if (field == nullptr) return true;
    const ColumnRange rows = ColumnRange::Of(data, field->id, field->type);
    const ColumnRange keys = ColumnRange::Of(deletes, field->id, field->type);
    const bool nulls = !field->required && rows.may_have_null && keys.may_have_null;
    if (nulls || (rows.may_have_nan && keys.may_have_nan)) return true;
    return !rows.only_nulls && !keys.only_nulls && !IsBelow(rows.upper, keys.lower) &&
           !IsBelow(keys.upper, rows.lower);
  });
}

// False only if the bounds on the paths in a position delete file rule the data file out.
bool MayName(const DataFile& deletes, std::string_view path) {
  const std::string* lower = iceberg::FindMetric(deletes.lower_bounds, kDeletedPathId);
  const std::string* upper = iceberg::FindMetric(deletes.upper_bounds, kDeletedPathId);
  if (lower == nullptr || upper == nullptr) return true;
  // A writer may have cut the upper bound short without rounding it up.
  return path >= *lower && path.substr(0, upper->size()) <= *upper;
}

}  // namespace

iceberg::Schema PositionDeleteSchema() {
  return {0,
          {{kDeletedPathId, "file_path", {iceberg::TypeId::kString}, true},
           {kDeletedPositionId, "pos", {iceberg::TypeId::kLong}, true}}};
}

std::string ScanTask::Identity() const {
  std::set<std::string> sorted;
  for (const EntryPtr& each : deletes) sorted.insert(each->file.Identity());
  return fmt::format("{} {} {}", *data->sequence_number, data->file.path, fmt::join(sorted, " "));
}

const std::string* TargetOf(const DataFile& deletes) {
  if (deletes.content != Content::kPositionDeletes) return nullptr;
  if (deletes.referenced_data_file) return &*deletes.referenced_data_file;
  const std::string* lower = iceberg::FindMetric(deletes.lower_bounds, kDeletedPathId);
  const std::string* upper = iceberg::FindMetric(deletes.upper_bounds, kDeletedPathId);
  return lower != nullptr && upper != nullptr && *lower == *upper ? lower : nullptr;
}

bool IsRewritten(std::string_view uri) { return LastSegment(uri).starts_with("firn-"); }

void DeleteIndex::Add(EntryPtr deletes) {
  const DataFile& file = deletes->file;
  if (const std::string* target = TargetOf(file)) {
    by_target_.Add(HashIndex::HashOf(*target));
    targeted_.push_back(all_.size());
  } else if (file.content == Content::kEqualityDeletes &&
             table_->FindSpec(file.spec_id)->IsUnpartitioned()) {
    global_.push_back(deletes);
  } else {
    by_partition_[file.PartitionId()].push_back(deletes);
  }
  all_.push_back(std::move(deletes));
}

std::vector<EntryPtr> DeleteIndex::For(const iceberg::ManifestEntry& data) const {
  std::vector<EntryPtr> found;
  if (all_.empty()) return found;
  const auto consider = [&](const std::vector<EntryPtr>& candidates) {
    for (const EntryPtr& deletes : candidates) {
      const bool reaches = deletes->file.content == Content::kPositionDeletes
                               ? deletes->sequence_number >= data.sequence_number &&
                                     MayName(deletes->file, data.file.path)
                               : deletes->sequence_number > data.sequence_number &&
                                     MayShareKeys(*table_, data.file, deletes->file);
      if (reaches) found.push_back(deletes);
    }
  };
  consider(global_);
  if (!by_partition_.empty()) {
    const auto at = by_partition_.find(data.file.PartitionId());
    if (at != by_partition_.end()) consider(at->second);
  }
  const auto untargeted = std::ssize(found);
  by_target_.ForEach(HashIndex::HashOf(data.file.path), [&](size_t i) {
    const EntryPtr& deletes = all_[targeted_[i]];
    if (deletes->sequence_number >= data.sequence_number &&
        *TargetOf(deletes->file) == data.file.path)
      found.push_back(deletes);
  });
  std::reverse(found.begin() + untargeted, found.end());

  // A deletion vector includes the position delete files that it supersedes.
  if (std::ranges::any_of(found, [](const EntryPtr& each) { return each->file.IsVector(); })) {
    std::erase_if(found, [](const EntryPtr& each) {
      return each->file.content == Content::kPositionDeletes && !each->file.IsVector();
    });
  }
  return found;
}

const iceberg::Expression& Scan::Everything() {
  static const iceberg::Expression everything;
  return everything;
}

Scan::Scan(const Manifests& manifests, const iceberg::Expression& filter)
    : manifests_(&manifests), filter_(&filter), deletes_(manifests.metadata()) {}

Status Scan::AddManifest(const ManifestFile& manifest) {
  if (!pruners_.contains(manifest.spec_id)) {
    pruners_.try_emplace(manifest.spec_id, *filter_,
                         FIRN_TRY(manifests_->metadata().BindSpec(manifest.spec_id)));
  }
  if (!manifest.MayHaveLiveFiles() || !pruners_.at(manifest.spec_id).MayMatch(manifest)) return {};
  if (manifest.has_deletes) {
    for (EntryPtr& entry : FIRN_TRY(Matching(manifest))) deletes_.Add(std::move(entry));
  } else {
    data_manifests_.push_back(manifest);
    for (const auto& count : manifest.files)
      data_files_ += std::clamp<int64_t>(count.value_or(0), 0, INT32_MAX);
  }
  return {};
}

bool Scan::IsLarge() const { return data_files_ > kFilesOfLargeScan; }

Result<std::vector<EntryPtr>> Scan::Matching(const ManifestFile& manifest) const {
  const iceberg::Pruner& pruner = pruners_.at(manifest.spec_id);
  const auto matches = [&](const iceberg::ManifestEntry& entry) {
    const bool wanted = only_added_ ? entry.status == iceberg::EntryStatus::kAdded : entry.IsLive();
    return wanted && (filter_ == &Everything() || pruner.MayMatch(entry.file));
  };
  std::vector<EntryPtr> entries;
  if (IsLarge() && !manifest.has_deletes && filter_->op != iceberg::Expression::Op::kTrue) {
    for (auto& entry : FIRN_TRY(manifests_->Sift(manifest, filter_->FieldIds(), matches)))
      entries.push_back(std::make_shared<const iceberg::ManifestEntry>(std::move(entry)));
    return entries;
  }
  const std::shared_ptr<const Manifest> read = FIRN_TRY(manifests_->Read(manifest));
  for (const iceberg::ManifestEntry& entry : read->entries) {
    if (matches(entry)) entries.emplace_back(read, &entry);
  }
  return entries;
}

Result<Scan> Scan::Of(const Manifests& manifests, const iceberg::Snapshot* snapshot,
                      const iceberg::Expression& filter) {
  Scan scan(manifests, filter);
  const auto list = FIRN_TRY(manifests.List(snapshot));
  for (const ManifestFile& manifest : *list) FIRN_TRY(scan.AddManifest(manifest));
  return scan;
}

Result<Scan> Scan::OfAppends(const Manifests& manifests, int64_t start,
                             const iceberg::Snapshot& end, const iceberg::Expression& filter) {
  Scan scan(manifests, filter);
  scan.only_added_ = true;
  for (const iceberg::Snapshot* snapshot : manifests.metadata().Ancestry(&end)) {
    if (snapshot->id == start) return scan;
    const auto list =
        FIRN_TRY(manifests.List(snapshot->Operation() == "append" ? snapshot : nullptr));
    for (const ManifestFile& manifest : *list) {
      if (manifest.added_snapshot_id != snapshot->id || manifest.has_deletes) continue;
      FIRN_TRY(scan.AddManifest(manifest));
    }
    if (snapshot->parent_id == start) return scan;
  }
  return Invalid("snapshot {} is not an ancestor of snapshot {}", start, end.id);
}

Result<size_t> Scan::Plan(std::span<const ManifestFile> manifests, size_t enough,
                          std::vector<ScanTask>& tasks) const {
  std::vector<std::optional<std::vector<EntryPtr>>> matching(manifests.size());
  std::atomic<size_t> found = 0;
  FIRN_TRY(ParallelFor(manifests.size(), IsLarge() ? UsableCores() : 1, [&](size_t i) -> Status {
    if (i > 0 && found >= enough) return {};
    matching[i] = FIRN_TRY(Matching(manifests[i]));
    found += matching[i]->size();
    return {};
  }));
  size_t done = 0;
  for (; done < matching.size() && matching[done] && tasks.size() < enough; ++done) {
    for (const EntryPtr& entry : *matching[done]) tasks.push_back({entry, deletes_.For(*entry)});
  }
  return done;
}

Result<std::vector<ScanTask>> Scan::PlanAll() const {
  std::vector<ScanTask> tasks;
  FIRN_TRY(Plan(data_manifests_, SIZE_MAX, tasks));
  return tasks;
}

}  // namespace firn::table

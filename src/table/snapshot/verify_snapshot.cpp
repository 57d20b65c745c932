#include "table/snapshot/verify_snapshot.h"

#include <algorithm>
#include <ranges>

#include "base/parallel.h"

namespace firn::table {
namespace {

using iceberg::DataFile;
using iceberg::ManifestEntry;
using iceberg::ManifestFile;

constexpr int kParallelChecks = 16;
// In entries, of which a manifest's opening costs about a hundred.
constexpr int64_t kLongSearch = 2000;
constexpr int64_t kOpeningCost = 100;

// To the writer, a file that is missing is a fault of the commit, not a missing resource.
template <class T>
Result<T> MissingIsInvalid(Result<T> result) {
  if (!Is(result, ErrorKind::kNotFound)) return result;
  return Coded(kUnreadableFile,
               Invalid("{}; upload every file before the commit that names it", result.error()));
}

Status CheckSize(std::string_view uri, int64_t actual, int64_t stated) {
  if (actual == stated) return {};
  return Invalid("{} has {} bytes, but the commit says {}; write the file again", uri, actual,
                 stated);
}

Status CheckKind(const DataFile& file, int format_version) {
  if (file.content != iceberg::Content::kData && format_version == 1) {
    return Invalid("{} is a delete file, which needs format-version 2", file.path);
  }
  if (file.format == "PUFFIN" && format_version < 3) {
    return Invalid("{} holds deletion vectors, which need format-version 3", file.path);
  }
  if (file.IsVector() &&
      (!file.referenced_data_file || file.content_offset < 0 || file.content_size < 0 ||
       *file.content_size > file.size - *file.content_offset)) {
    return Invalid(
        "the deletion vector in {} needs its data file, and an offset and size within the file",
        file.path);
  }
  if (file.content == iceberg::Content::kEqualityDeletes && file.equality_ids.empty()) {
    return Invalid("{} holds equality deletes, but names no columns to compare", file.path);
  }
  return {};
}

// The spelling of the scheme does not make it another file.
std::string SameFileKey(const DataFile& file) {
  const std::string identity = file.Identity();
  return storage::S3Uri::Parse(identity) ? identity.substr(identity.find(':')) : identity;
}

int64_t CostOfSearching(const ManifestList& manifests) {
  int64_t cost = 0;
  for (const ManifestFile& each : manifests) {
    // The counts are a client's word, and may be any numbers.
    for (const std::optional<int64_t>& count : each.files)
      cost += std::clamp<int64_t>(count.value_or(0), 0, INT32_MAX);
    cost += kOpeningCost;
  }
  return cost;
}

std::string SearchKey(const ManifestFile& manifest) {
  return fmt::format("{} {} {}", manifest.added_snapshot_id, manifest.length, manifest.path);
}

Status CheckNotLive(const Manifests& manifests, const DuplicateSearch::Files& added,
                    const ManifestList& listed) {
  std::unordered_set<std::string> seen;
  const auto once = [&](const ManifestEntry& entry) -> Status {
    std::string key = SameFileKey(entry.file);
    if (!added.contains(key) || seen.insert(std::move(key)).second) return {};
    return Invalid("{} is in the table already, and adding it again would repeat its rows",
                   entry.file.path);
  };
  return manifests.ForEachLive(listed, once);
}

// Readers refuse a snapshot in which a data file has two.
Status CheckOneVectorEach(const Manifests& manifests, const SnapshotDiff& diff,
                          const ManifestList& listed) {
  if (std::ranges::none_of(diff.added, [](const auto& entry) { return entry.file.IsVector(); }))
    return {};
  ManifestList all = listed;
  std::erase_if(all, [](const ManifestFile& manifest) { return !manifest.has_deletes; });
  std::unordered_set<std::string> targets;
  return manifests.ForEachLive(all, [&](const ManifestEntry& entry) -> Status {
    const std::string target = entry.file.referenced_data_file.value_or("");
    if (!entry.file.IsVector() || targets.insert(target).second) return {};
    return Invalid("{} would have two deletion vectors; merge them, and remove the older", target);
  });
}

}  // namespace

void DuplicateSearch::Run(const Manifests& table) {
  constexpr size_t kManifestsAtOnce = 16;
  may_postpone_ = false;
  // The commit's next turn meets a duplicate or a failure again, and reports it.
  const auto listed = table.List(table.metadata().Head());
  if (!listed) return;
  const auto is_other = [&](const ManifestEntry& entry) -> Status {
    return files_.contains(SameFileKey(entry.file)) ? Conflict("it is live") : Status();
  };
  for (const std::span<const ManifestFile> some : std::views::chunk(**listed, kManifestsAtOnce)) {
    if (table.ForEachLive(some, is_other))
      searched_.insert_range(std::views::transform(some, SearchKey));
  }
}

ManifestList DuplicateSearch::Narrow(const Files& added, ManifestList listed,
                                     const ManifestList& new_manifests) {
  if (may_postpone_ && CostOfSearching(listed) - CostOfSearching(new_manifests) > kLongSearch) {
    files_.insert_range(added);
    return new_manifests;
  }
  if (std::ranges::all_of(added, [&](const std::string& file) { return files_.contains(file); }))
    std::erase_if(listed, [&](const auto& each) { return searched_.contains(SearchKey(each)); });
  return listed;
}

Status VerifyFileCounts(const Manifests& manifests, const ManifestFile& manifest) {
  if (manifest.MayHaveLiveFiles()) return {};
  return manifests.ForEachLive({&manifest, 1}, [&](const ManifestEntry& entry) -> Status {
    return Invalid("the manifest list counts no live files in {}, which has {}", manifest.path,
                   entry.file.path);
  });
}

Result<std::string> VerifyFile(const TableFiles& files, std::string_view uri, int64_t size) {
  const int64_t actual = FIRN_TRY(MissingIsInvalid(files.SizeOf(uri)));
  FIRN_TRY(CheckSize(uri, actual, size));
  return files.PathOf(uri);
}

Result<std::vector<std::string>> VerifySnapshot(const Manifests& manifests,
                                                const iceberg::Snapshot& snapshot,
                                                const MayBeKnown& may_be_known,
                                                DuplicateSearch* duplicates) {
  const TableFiles& files = manifests.files();
  const iceberg::TableMetadata& table = manifests.metadata();
  const iceberg::Snapshot* parent = table.FindSnapshot(snapshot.parent_id);
  const SnapshotDiff diff =
      FIRN_TRY(MissingIsInvalid(manifests.Diff(parent, &snapshot, ReadFrom::kStore)));
  if (snapshot.Operation() == "append" && !diff.removed.empty()) {
    return Invalid(
        "snapshot {} is an append, but it drops {} from its parent; carry over all of the "
        "parent's manifests",
        snapshot.id, diff.removed.front().file.path);
  }

  std::vector<const DataFile*> own;
  for (const ManifestEntry& entry : diff.added) {
    FIRN_TRY(CheckKind(entry.file, table.format_version));
    if (snapshot.first_row_id && entry.snapshot_id == snapshot.id &&
        entry.file.content == iceberg::Content::kPositionDeletes && !entry.file.IsVector()) {
      return Invalid("{} is a position delete file; in format 3 write deletion vectors",
                     entry.file.path);
    }
    if (!files.IsForeign(entry.file.path)) own.push_back(&entry.file);
  }
  std::vector<std::string> paths(own.size());
  const int threads = files.store().IsRemote()
                          ? 2 * kParallelChecks
                          : std::min(kParallelChecks, static_cast<int>(own.size() / 4)) + 1;
  FIRN_TRY(ParallelFor(own.size(), threads, [&](size_t i) -> Status {
    paths[i] = FIRN_TRY(VerifyFile(files, own[i]->path, own[i]->size));
    return {};
  }));
  // The ledger does not know foreign files, so only a look at every manifest can tell for those.
  const bool scan_kept = own.size() < diff.added.size() || FIRN_TRY(may_be_known(paths));
  const std::shared_ptr<const ManifestList> listed = FIRN_TRY(manifests.List(&snapshot));
  DuplicateSearch::Files added;
  for (const ManifestEntry& entry : diff.added) added.insert(SameFileKey(entry.file));
  ManifestList to_search = scan_kept ? *listed : diff.new_manifests;
  if (scan_kept && duplicates != nullptr)
    to_search = duplicates->Narrow(added, std::move(to_search), diff.new_manifests);
  FIRN_TRY(CheckNotLive(manifests, added, to_search));
  FIRN_TRY(CheckOneVectorEach(manifests, diff, *listed));

  paths.push_back(FIRN_TRY(files.PathOf(snapshot.manifest_list)));
  for (const ManifestFile& manifest : diff.new_manifests) {
    const int64_t size = FIRN_TRY(manifests.Read(manifest))->file_size;
    FIRN_TRY(CheckSize(manifest.path, size, manifest.length));
    FIRN_TRY(VerifyFileCounts(manifests, manifest));
    paths.push_back(FIRN_TRY(files.PathOf(manifest.path)));
  }
  return paths;
}

}  // namespace firn::table

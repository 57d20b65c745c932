#include "table/manifests.h"

#include <unordered_map>

namespace firn::table {
namespace {

using iceberg::ManifestEntry;
using iceberg::ManifestFile;

// Equal for two descriptions that give the same entries.
std::string IdentityOf(const ManifestFile& manifest) {
  return fmt::format("{}|{}|{}|{}|{}|{}", manifest.path, manifest.spec_id, manifest.has_deletes,
                     manifest.sequence_number, manifest.added_snapshot_id,
                     manifest.first_row_id.value_or(-1));
}

int64_t WeightOf(const Manifest& manifest) {
  size_t bytes = sizeof manifest + 500;
  for (const ManifestEntry& entry : manifest.entries) {
    bytes += sizeof entry + entry.file.path.size() + 64 * entry.file.column_sizes.size() +
             160 * entry.file.lower_bounds.size();
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace

Result<std::shared_ptr<const ManifestList>> Manifests::List(const iceberg::Snapshot* snapshot,
                                                            Source source) const {
  if (snapshot == nullptr) return std::make_shared<const ManifestList>();
  const std::string& uri = snapshot->manifest_list;
  const std::string key = files_.table_id() + uri;
  if (source == Source::kCacheOrStore) {
    if (auto cached = cache_.lists.Get(key)) return cached;
  }
  const std::string context = "manifest list " + uri;
  const std::string bytes = FIRN_TRY(Within(context, files_.Read(uri, kMaxManifestBytes)));
  auto list = std::make_shared<const ManifestList>(
      FIRN_TRY(Within(context, iceberg::DecodeManifestList(bytes))));
  cache_.lists.Put(key, list, (std::ssize(*list) + 1) * 600);
  return list;
}

Result<std::shared_ptr<const Manifest>> Manifests::Read(const ManifestFile& manifest,
                                                        Source source) const {
  const std::string context = "manifest " + manifest.path;
  const iceberg::PartitionSpec* spec = metadata_.FindSpec(manifest.spec_id);
  if (spec == nullptr)
    return Invalid("{} uses partition spec {}, which the table lacks", context, manifest.spec_id);
  // A spec's id can be used again, and entries must fit the spec that they are read with.
  const std::string key =
      fmt::format("{}|{}|{}", files_.table_id(), spec->fields.size(), IdentityOf(manifest));
  if (source == Source::kCacheOrStore) {
    if (auto cached = cache_.manifests.Get(key)) return cached;
  }
  const std::string bytes =
      FIRN_TRY(Within(context, files_.Read(manifest.path, kMaxManifestBytes)));
  auto decoded = std::make_shared<const Manifest>(
      FIRN_TRY(Within(context, iceberg::DecodeManifest(bytes, manifest, *spec))),
      std::ssize(bytes));
  cache_.manifests.Put(key, decoded, WeightOf(*decoded));
  return decoded;
}

Status Manifests::ForEachLive(std::span<const ManifestFile> manifests, const Visit& visit,
                              Source source) const {
  for (const ManifestFile& described : manifests) {
    const std::shared_ptr<const Manifest> manifest = FIRN_TRY(Read(described, source));
    for (const ManifestEntry& entry : manifest->entries) {
      if (entry.IsLive()) FIRN_TRY(visit(entry));
    }
  }
  return {};
}

Result<SnapshotDiff> Manifests::Diff(const iceberg::Snapshot* from, const iceberg::Snapshot* to,
                                     Source source) const {
  const std::shared_ptr<const ManifestList> before = FIRN_TRY(List(from));
  const std::shared_ptr<const ManifestList> after = FIRN_TRY(List(to, source));
  std::unordered_multimap<std::string, const ManifestFile*> dropped;
  for (const ManifestFile& manifest : *before) dropped.emplace(IdentityOf(manifest), &manifest);
  SnapshotDiff diff;
  for (const ManifestFile& manifest : *after) {
    const bool kept = !dropped.extract(IdentityOf(manifest)).empty();
    (kept ? diff.kept_manifests : diff.new_manifests).push_back(manifest);
  }

  // A file that only moved from a dropped manifest to a new one is neither added nor removed.
  std::unordered_multimap<std::string, ManifestEntry> gone;
  for (const auto& [identity, manifest] : dropped) {
    FIRN_TRY(ForEachLive({manifest, 1}, [&](const ManifestEntry& entry) {
      gone.emplace(entry.file.Identity(), entry);
      return Status();
    }));
  }
  const auto match = [&](const ManifestEntry& entry) {
    if (gone.extract(entry.file.Identity()).empty()) diff.added.push_back(entry);
    return Status();
  };
  FIRN_TRY(ForEachLive(diff.new_manifests, match, source));
  for (auto& [identity, entry] : gone) diff.removed.push_back(std::move(entry));
  return diff;
}

}  // namespace firn::table

#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/lru_cache.h"
#include "iceberg/manifest.h"
#include "iceberg/table_metadata.h"
#include "table/snapshot/synopsis.h"
#include "table/table_files.h"

namespace firn::table {

inline constexpr int64_t kMaxManifestBytes = 256 * kMiB;

using ManifestList = std::vector<iceberg::ManifestFile>;

struct Manifest {
  std::vector<iceberg::ManifestEntry> entries;
  int64_t file_size = 0;
};

struct DecodedDeletes;

// Decoded manifests, lists, position delete files and deletion vectors of all tables.
struct ManifestCache {
  explicit ManifestCache(int64_t bytes)
      : lists(bytes / 16), synopses(bytes / 8 * 3), manifests(bytes / 16 * 7), deletes(bytes / 8) {}

  LruCache<ManifestList> lists;
  LruCache<Synopsis> synopses;
  LruCache<Manifest> manifests;
  LruCache<DecodedDeletes> deletes;
};

// A file that a snapshot refers to cannot change. One that none refers to yet could have been
// replaced since it was cached, so it must be read afresh.
enum class ReadFrom { kCacheOrStore, kStore };

// How one snapshot differs from another.
struct SnapshotDiff {
  ManifestList new_manifests;
  std::vector<iceberg::ManifestEntry> added;
  std::vector<iceberg::ManifestEntry> removed;
};

// Reads the manifests of one version of a table. Its arguments must outlive it.
class Manifests {
 public:
  using Visit = std::function<Status(const iceberg::ManifestEntry&)>;

  Manifests(const TableFiles& files, const iceberg::TableMetadata& metadata, ManifestCache& cache)
      : files_(files), metadata_(metadata), cache_(cache) {}

  const TableFiles& files() const { return files_; }
  const iceberg::TableMetadata& metadata() const { return metadata_; }
  LruCache<DecodedDeletes>& cached_deletes() const { return cache_.deletes; }

  // The same for another version of the table.
  Manifests Of(const iceberg::TableMetadata& other) const { return {files_, other, cache_}; }

  // A null snapshot has no manifests.
  Result<std::shared_ptr<const ManifestList>> List(const iceberg::Snapshot* snapshot,
                                                   ReadFrom source = ReadFrom::kCacheOrStore) const;
  Result<std::shared_ptr<const Manifest>> Read(const iceberg::ManifestFile& manifest,
                                               ReadFrom source = ReadFrom::kCacheOrStore) const;
  // The entries for which `wanted` holds, of a manifest that a snapshot refers to. `wanted` sees
  // what a Synopsis of `columns` has, and only that is cached.
  Result<std::vector<iceberg::ManifestEntry>> Sift(
      const iceberg::ManifestFile& manifest, const std::set<int32_t>& columns,
      const std::function<bool(const iceberg::ManifestEntry&)>& wanted) const;
  Status ForEachLive(std::span<const iceberg::ManifestFile> manifests, const Visit& visit,
                     ReadFrom source = ReadFrom::kCacheOrStore) const;
  // Reads only the manifests that the two do not share. `source` is for those of `to`.
  Result<SnapshotDiff> Diff(const iceberg::Snapshot* from, const iceberg::Snapshot* to,
                            ReadFrom source = ReadFrom::kCacheOrStore) const;

 private:
  Result<const iceberg::PartitionSpec*> SpecOf(const iceberg::ManifestFile& manifest) const;
  std::string CacheKey(const iceberg::ManifestFile& manifest,
                       const iceberg::PartitionSpec& spec) const;

  const TableFiles& files_;
  const iceberg::TableMetadata& metadata_;
  ManifestCache& cache_;
};

}  // namespace firn::table

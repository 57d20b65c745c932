#pragma once

#include <unordered_map>

#include "iceberg/pruning.h"
#include "table/snapshot/hash_index.h"
#include "table/snapshot/manifests.h"

namespace firn::table {

// The columns of a position delete file.
inline constexpr int32_t kDeletedPathId = 2147483546;
inline constexpr int32_t kDeletedPositionId = 2147483545;
iceberg::Schema PositionDeleteSchema();

// Keeps the entry's manifest in memory.
using EntryPtr = std::shared_ptr<const iceberg::ManifestEntry>;

// A data file, and the delete files that may delete rows of it. A position delete file for several
// data files need not name this one; see NarrowDeletes.
struct ScanTask {
  EntryPtr data;
  std::vector<EntryPtr> deletes;

  // Equal for tasks that have the same rows.
  std::string Identity() const;
};

// The one data file that a position delete file or deletion vector is for, if its entry says.
const std::string* TargetOf(const iceberg::DataFile& deletes);

// Whether firn wrote it, going by its name.
bool IsRewritten(std::string_view uri);

// Finds the delete files that reach a data file. `table` must outlive it.
class DeleteIndex {
 public:
  explicit DeleteIndex(const iceberg::TableMetadata& table) : table_(&table) {}

  // Goes on with a later version of the table.
  void Follow(const iceberg::TableMetadata& table) { table_ = &table; }

  void Add(EntryPtr deletes);
  std::vector<EntryPtr> For(const iceberg::ManifestEntry& data) const;
  const std::vector<EntryPtr>& all() const { return all_; }

 private:
  const iceberg::TableMetadata* table_;
  std::vector<EntryPtr> all_;
  std::vector<EntryPtr> global_;
  std::vector<size_t> targeted_;  // The places in `all_` of those that have a TargetOf.
  HashIndex by_target_;           // Of `targeted_`.
  std::unordered_map<std::string, std::vector<EntryPtr>> by_partition_;
};

// The files of a snapshot that may hold rows that match a filter. Its arguments must outlive it.
class Scan {
 public:
  // Reads the delete manifests. A null snapshot has no files.
  static Result<Scan> Of(const Manifests& manifests, const iceberg::Snapshot* snapshot,
                         const iceberg::Expression& filter = Everything());
  // Of what was appended after `start` and up to `end`. Other snapshots between add nothing.
  static Result<Scan> OfAppends(const Manifests& manifests, int64_t start,
                                const iceberg::Snapshot& end, const iceberg::Expression& filter);

  static const iceberg::Expression& Everything();

  const ManifestList& data_manifests() const { return data_manifests_; }
  const DeleteIndex& deletes() const { return deletes_; }

  // Adds the tasks of some of the data manifests, in order, and stops after the one that makes
  // them `enough`. Returns how many manifests that took.
  Result<size_t> Plan(std::span<const iceberg::ManifestFile> manifests, size_t enough,
                      std::vector<ScanTask>& tasks) const;
  Result<std::vector<ScanTask>> PlanAll() const;

 private:
  Scan(const Manifests& manifests, const iceberg::Expression& filter);

  bool IsLarge() const;
  Status AddManifest(const iceberg::ManifestFile& manifest);
  Result<std::vector<EntryPtr>> Matching(const iceberg::ManifestFile& manifest) const;

  const Manifests* manifests_;
  const iceberg::Expression* filter_;
  std::map<int32_t, iceberg::Pruner> pruners_;  // By spec.
  ManifestList data_manifests_;
  DeleteIndex deletes_;
  int64_t data_files_ = 0;  // In those manifests.
  bool only_added_ = false;
};

}  // namespace firn::table

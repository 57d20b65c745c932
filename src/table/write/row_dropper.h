#pragma once

#include "iceberg/positions.h"
#include "table/snapshot/live_files.h"
#include "table/write/delete_files.h"
#include "table/write/merge.h"

namespace firn::table {

// Rows of data files, by the files' URIs.
using RowsByFile = std::map<std::string, iceberg::Positions>;

struct DropOptions {
  // Copy-on-write: data files are rewritten, although the format has delete files.
  bool rewrites = false;
  // If given, each delete file that is read and each data file that is rewritten must have this.
  ChecksumLookup checksum_of;
};

// The one way in which firn takes rows out of a table. A file that loses its last row leaves the
// table. The others get a deletion vector each in format 3, share a position delete file for each
// partition in format 2, and are rewritten in format 1.
//
// It remembers its work, so a first pass can do the bulk, and a second one in the commit queue only
// what has changed since. A file's rows must be the same in every pass.
class RowDropper {
 public:
  // `settings` and `ids` must outlive it.
  RowDropper(const Settings& settings, IdSource& ids, Resources resources, Progress progress,
             DropOptions options)
      : settings_(settings),
        ids_(ids),
        resources_(std::move(resources)),
        progress_(std::move(progress)),
        options_(std::move(options)) {}
  // For a load, which goes by write.merge.mode.
  RowDropper(const Settings& settings, IdSource& ids, Resources resources, Progress progress)
      : RowDropper(settings, ids, std::move(resources), std::move(progress),
                   {.rewrites = settings.merges_rewrite}) {}

  // Adds to `change` what drops those of `rows` that are live, and returns how many that is. If it
  // adds data files, it makes the change an overwrite.
  Result<int64_t> Drop(const Manifests& table, const LiveFiles& live, const RowsByFile& rows,
                       SnapshotChange& change);
  // As Drop, but it rewrites the file of each task, even one that loses no live row. `rows` must
  // have them all. The caller completes the change.
  Result<int64_t> Rewrite(const Manifests& table, std::span<const ScanTask> tasks,
                          const RowsByFile& rows, SnapshotChange& change);

  bool Rewrites(const iceberg::TableMetadata& table) const {
    return options_.rewrites || table.format_version == 1;
  }
  // Of the last pass: the data files that it changed, and the size of those that it removed.
  int64_t changed_files() const { return changed_files_; }
  int64_t removed_bytes() const { return removed_bytes_; }
  // The URIs of all that it has stored, used or not.
  const std::vector<std::string>& written() const { return written_; }

 private:
  enum class Method { kRewrite, kPositions, kVector };

  // What a data file loses.
  struct Loss {
    ScanTask task;
    iceberg::Positions fresh;  // The rows to drop that were still live.
    iceberg::Positions all;    // Those, and the rows that were deleted before.

    const iceberg::DataFile& file() const { return task.data->file; }
  };

  // The files that are written for the losses of one data file, or of one partition.
  struct Output {
    std::vector<const Loss*> losses;
    std::vector<iceberg::DataFile> files;
  };

  Result<std::vector<const Loss*>> LossesOf(const Manifests& table, std::span<const ScanTask> tasks,
                                            const RowsByFile& rows);
  Result<int64_t> Apply(const Manifests& table, Method method, std::span<const Loss* const> losses,
                        SnapshotChange& change);
  Status Produce(const Manifests& table, Method method, std::vector<Output> outputs,
                 SnapshotChange& change);
  Status WriteParquet(const Manifests& table, Method method, std::span<Output> outputs) const;
  Status WriteVectors(const Manifests& table, std::span<Output> outputs) const;

  const Settings& settings_;
  IdSource& ids_;
  const Resources resources_;
  const Progress progress_;
  const DropOptions options_;
  std::unordered_multimap<std::string, Loss> losses_;  // By the data file's URI.
  std::unordered_multimap<std::string, Output> done_;
  std::vector<std::string> written_;
  int64_t changed_files_ = 0;
  int64_t removed_bytes_ = 0;
};

}  // namespace firn::table

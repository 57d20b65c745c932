#pragma once

#include "iceberg/positions.h"
#include "table/snapshot/live_files.h"
#include "table/write/delete_files.h"
#include "table/write/merge.h"

namespace firn::table {

// Rows of data files, by the files' URIs.
using RowsByFile = std::map<std::string, iceberg::Positions>;

// Takes rows out of a table in the cheapest way that its format has: deletion vectors in format 3,
// position delete files in 2, and rewritten files in 1. It remembers its work, so a first pass can
// do the bulk, and a second one in the commit queue only what has changed since.
class RowDropper {
 public:
  // `settings` and `ids` must outlive it.
  RowDropper(const Settings& settings, IdSource& ids, Resources resources, Progress progress)
      : settings_(settings),
        ids_(ids),
        resources_(std::move(resources)),
        progress_(std::move(progress)) {}

  // Adds to `change` what drops those of `rows` that are live, and returns how many that is. A
  // file's rows must be the same in every pass.
  Result<int64_t> Drop(const Manifests& table, const LiveFiles& live, const RowsByFile& rows,
                       SnapshotChange& change);

  // The URIs of all that it has stored, used or not.
  const std::vector<std::string>& written() const { return written_; }

 private:
  struct Outcome {
    int64_t rows = 0;
    std::vector<std::string> removed;
    std::vector<iceberg::DataFile> added;
  };

  Status Work(const Manifests& table, std::span<const ScanTask> tasks, const RowsByFile& rows);

  const Settings& settings_;
  IdSource& ids_;
  const Resources resources_;
  const Progress progress_;
  std::map<std::string, Outcome> done_;
  std::vector<std::string> written_;
};

}  // namespace firn::table

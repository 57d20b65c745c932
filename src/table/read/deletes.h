// Works out which rows of data files their delete files delete.
#pragma once

#include <functional>
#include <mutex>

#include "base/resources.h"
#include "iceberg/positions.h"
#include "table/snapshot/scan.h"

namespace firn::table {

// Gives the checksum that a file must have, or "" if none is known.
using ChecksumLookup = std::function<Result<std::string>(const iceberg::DataFile&)>;

// For each task, the rows that its delete files delete. Position delete files and vectors are
// cached once they are decoded, so the tasks must be of a snapshot that has been committed. A
// caller that makes the answer permanent gives `checksum_of`: each delete file must then have its
// checksum, or have had it when it was cached.
Result<std::vector<iceberg::Positions>> FindDeleted(const Manifests& table,
                                                    std::span<const ScanTask> tasks,
                                                    const Resources& resources,
                                                    const ChecksumLookup& checksum_of = {});

// The same, but for each partition only when it is first asked for. Safe to share between threads.
// Its arguments must outlive it.
class DeletedRows {
 public:
  DeletedRows(const Manifests& table, std::span<const ScanTask> tasks, Resources resources);

  Result<const iceberg::Positions*> Of(size_t task);

 private:
  struct Group {
    std::vector<ScanTask> tasks;
    std::once_flag once;
    Result<std::vector<iceberg::Positions>> deleted;
  };

  const Manifests& table_;
  const Resources resources_;
  std::map<std::string, Group> groups_;
  std::unordered_map<size_t, std::pair<Group*, size_t>> places_;
};

// Takes out of each task the position delete files that do not name its data file. For that it
// decodes those that are for several data files.
Status NarrowDeletes(const Manifests& table, std::span<ScanTask> tasks, const Resources& resources);

// How many rows the tasks have left. It ignores equality deletes and delete files that cannot be
// read, and reads a delete file only if its entry does not say which data file it is for.
int64_t EstimateLiveRows(const Manifests& table, std::span<const ScanTask> tasks,
                         const Resources& resources);

// Calls `visit` with each data file's path and position in a position delete file. It caches
// nothing, so the file need not have been committed.
Status ForEachDeletedPosition(const Manifests& table, const iceberg::DataFile& deletes,
                              int64_t memory,
                              const std::function<void(std::string_view, int64_t)>& visit);

struct RowsOfFile {
  const iceberg::DataFile* data;
  const iceberg::Positions* rows;
};

// Caches the rows of a position delete file or vector that firn has just written.
void RememberDeletes(const Manifests& table, const iceberg::DataFile& written,
                     std::span<const RowsOfFile> deletes);

}  // namespace firn::table

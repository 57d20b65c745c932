#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "table/manifests.h"

namespace firn::table {

// What a new snapshot changes.
struct SnapshotChange {
  std::string operation;
  std::vector<iceberg::DataFile> added;
  // For a rewrite: the sequence number of the snapshot that was read, which its outputs keep so
  // that later equality deletes still reach them.
  std::optional<int64_t> data_sequence_number;
  // By DataFile::Identity. kConflict unless each is live in the parent.
  std::set<std::string> removed;
  Properties summary;
};

// Writes the manifests and the list of a child of `parent`, which may be null. Commits nothing.
Result<iceberg::Snapshot> WriteSnapshot(const Manifests& manifests, const iceberg::Snapshot* parent,
                                        const SnapshotChange& change, IdSource& ids,
                                        int64_t now_ms);

}  // namespace firn::table

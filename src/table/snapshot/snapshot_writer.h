#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "iceberg/update.h"
#include "table/snapshot/manifests.h"

namespace firn::table {

// About 2 MB for a table of ordinary width.
inline constexpr int64_t kEntriesPerManifest = 4000;
// A change of rows often replaces a delete file, and then writes that file's whole manifest again.
inline constexpr int64_t kEntriesPerDeleteManifest = 500;

// Whether the manifest is less than half full, and so is worth merging with others.
bool IsSmallManifest(const iceberg::ManifestFile& manifest);
int64_t LiveEntriesOf(const iceberg::ManifestFile& manifest);

// What a new snapshot changes.
struct SnapshotChange {
  std::string operation;
  std::vector<iceberg::DataFile> added;
  // If any, these list `added` already, in entries that inherit their numbers.
  ManifestList listed_in;
  // For a rewrite: the sequence number of the snapshot that was read, which its outputs keep so
  // that later equality deletes still reach them.
  std::optional<int64_t> data_sequence_number;
  // By DataFile::Identity. kConflict unless each is live in the parent.
  std::set<std::string> removed;
  // Manifests of the parent that are known to list none of those, and so need not be read.
  std::set<std::string> untouched;
  Properties summary;
  std::optional<int64_t> snapshot_id;  // A fresh one if not given.
  // Manifests of the parent whose files are to be listed anew, in the order of their partitions.
  std::set<std::string> regrouped;
  // Leaves no entry for any file that has been removed, now or before.
  bool traceless = false;
};

// Writes the manifests and the list of a child of `parent`, which may be null. Commits nothing.
// A stream's batch also merges small manifests, since batches come faster than maintenance does.
Result<iceberg::Snapshot> WriteSnapshot(const Manifests& manifests, const iceberg::Snapshot* parent,
                                        const SnapshotChange& change, IdSource& ids,
                                        int64_t now_ms);

// Writes a child of the branch's head, and returns the updates that make it the head. A branch that
// the table lacks starts at main's head.
Result<std::vector<iceberg::Update>> ExtendBranch(const Manifests& table,
                                                  const SnapshotChange& change, IdSource& ids,
                                                  int64_t now_ms,
                                                  std::string_view branch = iceberg::kMainBranch);

}  // namespace firn::table

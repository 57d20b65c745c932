#pragma once

#include "table/snapshot/scan.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::table {

// A snapshot's files. A writer reads them before it joins the commit queue, and there moves them to
// the head, which reads only what has changed since.
class LiveFiles {
 public:
  static Result<LiveFiles> Of(const Manifests& table, const iceberg::Snapshot* snapshot);

  // Reads only the manifests that it does not have yet. A failure changes nothing. The other
  // methods need the metadata of the last `table` to be alive.
  Status MoveTo(const Manifests& table, const iceberg::Snapshot* snapshot);
  // How often it has moved.
  int64_t moves() const { return moves_; }

  // By DataFile::Identity.
  std::optional<ScanTask> Find(const std::string& identity) const;
  std::vector<ScanTask> All() const;
  // The data files that may have matching rows, with all their deletes. It leaves out the manifests
  // that it has had ever since moves() was `after`.
  Result<std::vector<ScanTask>> Matching(const iceberg::Expression& filter,
                                         int64_t after = 0) const;
  const std::vector<EntryPtr>& delete_files() const { return deletes_->all(); }

  // The last step in making a change. It also removes the delete files that would reach no data
  // file afterwards, and returns how many. And it does NoteUntouched.
  int64_t Complete(SnapshotChange& change) const;
  // Makes the change remove every file. It reads none, so they may be damaged.
  void RemoveAll(SnapshotChange& change) const;
  // Notes which manifests lose no file.
  void NoteUntouched(SnapshotChange& change) const;

 private:
  struct Listing {
    iceberg::ManifestFile manifest;
    int64_t move = 0;  // The move that read it.
    std::shared_ptr<const Manifest> read;
    // The live entries, and the hashes of their identities.
    std::vector<const iceberg::ManifestEntry*> entries;
    std::vector<size_t> hashes;

    EntryPtr Share(const iceberg::ManifestEntry* entry) const { return {read, entry}; }
  };
  struct Listed {
    const iceberg::ManifestEntry* entry = nullptr;
    const Listing* in = nullptr;
  };

  void Index();
  // A faulty table may list a file twice.
  std::vector<Listed> ListedAs(const std::string& identity) const;
  ScanTask TaskOf(const Listed& data) const;
  std::vector<EntryPtr> SpentDeletes(const SnapshotChange& change) const;

  const iceberg::TableMetadata* table_ = nullptr;
  int64_t moves_ = 0;
  std::vector<std::shared_ptr<const Listing>> listings_;
  std::vector<Listed> files_;  // Data and delete files.
  HashIndex by_identity_;      // Of `files_`.
  std::optional<DeleteIndex> deletes_;
};

}  // namespace firn::table

// The changes of whole source transactions, which become one commit.
#pragma once

#include "pgstream/table_copy.h"
#include "storage/scratch.h"

namespace firn::pgstream {

// For each column that the log sends, the id of the table's column. 0 if it has none.
using Layout = std::shared_ptr<const std::vector<int32_t>>;

// What a batch does to one table.
struct TableChanges {
  // Messages of one layout, each after its length.
  struct Chunk {
    Layout layout;
    std::string bytes;  // Empty while they are in the batch's file.
    int64_t offset = 0;
    int64_t size = 0;
  };

  std::string stored;  // The binding's text that the table must still have.
  Binding binding;     // The one that it gets.
  // Its rows take the place of the table's, before the changes.
  std::shared_ptr<const StoredCopy> copy;
  bool truncates = false;
  std::vector<Chunk> chunks;
  int64_t bytes = 0;
};

// Keeps on disk what does not fit in `memory`.
class Batch {
 public:
  Batch(Path scratch, int64_t memory) : scratch_(std::move(scratch)), memory_(memory) {}

  // `changes` is one of `tables`.
  Status Add(TableChanges& changes, const Layout& layout, std::string_view message);
  // Several threads may call it at once.
  Status ForEach(const TableChanges::Chunk& chunk,
                 const std::function<Status(std::string_view message)>& take) const;

  int64_t bytes() const { return bytes_; }
  int64_t held_bytes() const { return held_bytes_; }
  int64_t changes() const { return changes_; }

  std::map<std::string, TableChanges> tables;  // By id.
  Progress end;
  int64_t first_commit_ms = kNever;  // By the source's clock.

 private:
  Status Spill();

  Path scratch_;
  int64_t memory_;
  std::unique_ptr<storage::ScratchFile> file_;
  int64_t file_bytes_ = 0;
  int64_t bytes_ = 0;
  int64_t held_bytes_ = 0;
  int64_t changes_ = 0;
};

// Commits all its tables together, or none. If a table cannot take its changes, it is stopped or
// marked for a copy, and the failure is kConflict: the others are to be read again.
Status CommitBatch(const Setting& setting, const Batch& batch);

}  // namespace firn::pgstream

// Works out where a merge has put the rows of its inputs.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "iceberg/positions.h"
#include "storage/scratch.h"
#include "table/snapshot/scan.h"

namespace firn::table {

// A scratch file in which sorts note the order of their outputs. A row's rank is its place among
// the rows that the merge has read, and the log holds the rank of each row that it has written.
// Safe to share between threads.
class SortLog {
 public:
  explicit SortLog(std::unique_ptr<storage::ScratchFile> file) : file_(std::move(file)) {}

  // Makes room for the ranks of one sort, and returns the place of the first.
  int64_t Reserve(int64_t rows) { return end_.fetch_add(rows); }
  Status Write(int64_t place, std::span<const uint32_t> ranks) const;
  Status Read(int64_t place, std::span<uint32_t> ranks) const;

 private:
  const std::unique_ptr<storage::ScratchFile> file_;
  std::atomic<int64_t> end_ = 0;
};

// One merge's part of a SortLog. Without a log, the merge has kept the order of its rows.
struct SortTrace {
  SortLog* log = nullptr;
  int64_t first = 0;
};

// What a call of MergeFiles was given, and what it made.
struct RowMoves {
  std::span<const ScanTask> inputs;
  std::span<const iceberg::Positions> dropped;
  std::span<const iceberg::DataFile> outputs;
  SortTrace trace;

  // Takes some rows of each input, none of them dropped, and returns the same rows by output.
  // kConflict for a sort of more rows than a rank can count.
  Result<std::vector<iceberg::Positions>> Follow(std::span<const iceberg::Positions> rows) const;
};

}  // namespace firn::table

#pragma once

#include <set>
#include <string>
#include <vector>

#include "maintenance/run.h"

namespace firn::maintenance {

inline constexpr std::string_view kMergeDeletes = "merge-deletes";
// From so many delete files on, a table's commits get it a pass every few seconds.
inline constexpr int64_t kManyDeleteFiles = 8;

// Chooses which of one partition's position delete files and vectors to write anew as one: the
// smallest ones, in size tiers, and those whose positions are mostly dangling. In format 3 each
// data file has one vector, so only the files with no use left are chosen.
std::vector<std::string> ChooseDeleteFiles(std::span<const catalog::LiveDeleteFile> files,
                                           int format_version);

struct DeletePlan {
  std::set<std::string> inputs;  // By identity.
  int64_t equality_files = 0;    // Among those.
  // With those that have to wait.
  int64_t backlog_files = 0;
  bool held = false;  // Some wait for writers.
  // When those that wait are to be looked at again.
  int64_t retry_ms = kNever;
  std::vector<catalog::PartitionFigures> partitions;  // Only if the table has delete files.
};

// Brings the ledger up to date, and plans from its figures.
Result<DeletePlan> PlanDeleteMerge(const Run& run);
Result<DueStatus> DeleteMergeDueStatus(const Run& run);

}  // namespace firn::maintenance

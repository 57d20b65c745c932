#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "maintenance/bin_pack.h"
#include "maintenance/run.h"
#include "maintenance/writers.h"
#include "table/write/sort_keys.h"

namespace firn::maintenance {

struct CompactionPlan {
  std::vector<Bin> bins;
  table::Arrangement arrangement;
  int64_t spent_deletes = 0;
  // Why there is work, or why there is none.
  std::string reason;
  // What is left alone, and why.
  std::vector<std::string> skipped;
  // There is more than one commit should hold, so plan again afterwards.
  bool partial = false;
  // Some work waits for writers.
  bool held = false;
  // As in DueStatus.
  bool is_long = false;

  std::vector<catalog::PartitionFigures> partitions;
  catalog::FileCounts totals;
  int64_t small_files = 0;
  int64_t cold_files = 0;
  // Of all that there is to rewrite, in this plan and later ones.
  int64_t backlog_bytes = 0;
  // How many files that is, with those that wait for writers.
  int64_t backlog_files = 0;

  bool HasWork() const { return !bins.empty() || spent_deletes > 0; }
};

// What a job's earlier plans mean for its next.
struct EarlierRounds {
  size_t most_files_per_bin = PackingPolicy().most_files;
  // Deletes that were carried over to these files are no reason to rewrite them again.
  std::set<std::string> outputs;
};

PackingPolicy PolicyFor(const table::Settings& settings, const RunOptions& options);

// The data files of which at least the share `ratio` is dead. A rewrite of one writes at most
// (1 - ratio) / ratio rows for each row that it frees.
std::set<std::string> WorthRewriting(const catalog::LiveDeletes& deletes, double ratio);

// Brings the ledger up to date, and plans from its figures. Only a request reads the manifests.
Result<CompactionPlan> PlanCompaction(const Run& run, const EarlierRounds& earlier = {});

Result<DueStatus> CompactionDueStatus(const Run& run);

}  // namespace firn::maintenance

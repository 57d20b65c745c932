#pragma once

#include <string>
#include <vector>

#include "maintenance/run.h"

namespace firn::maintenance {

struct ExpiryPlan {
  std::vector<std::string> refs;
  std::vector<int64_t> snapshots;
  // When the first ref or snapshot lapsed, or will.
  int64_t first_ms = kNever;
  // A branch has too many batches of rows, so its snapshots lapse early.
  bool is_over_cap = false;
};

// From the metadata alone.
ExpiryPlan PlanExpiry(const iceberg::TableMetadata& table, const table::Settings& settings,
                      std::span<const catalog::SnapshotLock> locks, int64_t now_ms);

// Which streaming writer committed the snapshot; empty for any other. Such a writer resumes by
// walking from the head back to its last commit.
std::string StreamOf(const iceberg::Snapshot& snapshot);

Result<Outlook> ExpiryOutlook(const Run& run);
Status Expire(Run& run, catalog::Job& job);

}  // namespace firn::maintenance

#pragma once

#include <set>
#include <span>
#include <string>

#include "maintenance/run.h"

namespace firn::maintenance {

// Where maintenance could fail another engine in its own client, before the server sees a commit
// that it could rebase. firn's own writers follow a compaction, and do not count.
struct Writers {
  // Looks at the recent commits that changed rows, and at delete files that await their commit.
  static Result<Writers> AtWork(const Run& run, const table::Manifests& table,
                                std::span<const catalog::PartitionFigures> partitions);
  // For a plan: also any engine that a stream waits for, though that may only be reading.
  static Result<Writers> Of(const Run& run, const table::Manifests& table,
                            std::span<const catalog::PartitionFigures> partitions);

  bool AreIn(const std::string& partition) const {
    return everywhere || partitions.contains(partition);
  }

  std::set<std::string> partitions;
  bool everywhere = false;
};

// Lets the engines that a stream waits for commit first, for as long as the stream would.
Status AwaitClaims(const Run& run);

// A branch to which main could be fast-forwarded, which any commit to main would prevent. Only
// while the table has changed within a day. Empty if there is none.
std::string BranchAhead(const Run& run);
DueStatus WaitForBranch(const Run& run, std::string_view branch);

}  // namespace firn::maintenance

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "catalog/files/ledger.h"

namespace firn::maintenance {

struct PackingPolicy {
  int64_t target_bytes = 0;
  int64_t min_files = 0;
  // A file is rewritten only with smaller ones that add up to this share of it. So each rewrite
  // moves its bytes up a size tier, and no byte is rewritten more than a few times.
  double least_company = 0;
  // The same for a file that has been rewritten before.
  double least_company_again = 0;
  // Files up to this size are cheap enough to rewrite whatever joins them.
  int64_t tiny_bytes = 1 * kMiB;
  // A sort takes several files' worth at a time, so that its outputs cover ranges of their own.
  int64_t targets_per_bin = 1;
  size_t most_files = 10'000;  // In a bin.

  // From this size on a file is left alone for good.
  int64_t LargeBytes() const { return target_bytes / 4 * 3; }
};

using Bin = std::vector<catalog::LiveFile>;

// Chooses which small files of one partition to merge, and with which. Files keep the order in
// which they were committed, so that rows close in time stay close. Those that are `forced`
// are rewritten whatever their size.
std::vector<Bin> PackBins(std::vector<catalog::LiveFile> files, const PackingPolicy& policy,
                          const std::set<std::string>& forced = {});

}  // namespace firn::maintenance

#include "maintenance/bin_pack.h"

#include <algorithm>

#include "table/snapshot/scan.h"

namespace firn::maintenance {
namespace {

using catalog::LiveFile;

// Keeps the most files, from the smallest up, of which the largest has company enough.
void KeepTier(std::vector<LiveFile>& files, const PackingPolicy& policy) {
  std::ranges::sort(files, {},
                    [](const LiveFile& file) { return std::tie(file.size, file.identity); });
  size_t count = 0;
  int64_t smaller = 0;
  for (size_t i = 0; i < files.size() && files[i].size < policy.LargeBytes(); ++i) {
    const bool again = table::IsRewritten(files[i].identity);
    const double wanted = (again ? policy.least_company_again : policy.least_company) *
                          static_cast<double>(files[i].size);
    if (files[i].size <= policy.tiny_bytes || static_cast<double>(smaller) >= wanted) count = i + 1;
    smaller += files[i].size;
  }
  files.resize(count);
}

void SortByCommit(std::vector<LiveFile>& files) {
  std::ranges::sort(files, {}, [](const LiveFile& file) {
    return std::tie(file.sequence_number, file.identity);
  });
}

}  // namespace

std::vector<Bin> PackBins(std::vector<LiveFile> files, const PackingPolicy& policy,
                          const std::set<std::string>& forced) {
  const auto is_forced = [&](const LiveFile& file) { return forced.contains(file.identity); };
  Bin chosen;
  std::ranges::copy_if(files, std::back_inserter(chosen), is_forced);
  std::erase_if(files, is_forced);
  KeepTier(files, policy);
  if (chosen.empty() && std::ssize(files) < policy.min_files) return {};
  chosen.append_range(files);
  SortByCommit(chosen);

  std::vector<Bin> bins;
  int64_t bytes = 0;
  for (LiveFile& file : chosen) {
    if (bins.empty() || bytes + file.size > policy.target_bytes * policy.targets_per_bin ||
        bins.back().size() >= policy.most_files) {
      bins.emplace_back();
      bytes = 0;
    }
    bytes += file.size;
    bins.back().push_back(std::move(file));
  }
  // The cut into bins may have parted a file from its company.
  PackingPolicy within = policy;
  within.least_company = within.least_company_again = std::min(policy.least_company, 0.25);
  for (Bin& bin : bins) {
    if (std::ranges::any_of(bin, is_forced)) continue;
    KeepTier(bin, within);
    SortByCommit(bin);
    if (bin.size() < 2) bin.clear();
  }
  std::erase_if(bins, [](const Bin& bin) { return bin.empty(); });
  return bins;
}

}  // namespace firn::maintenance

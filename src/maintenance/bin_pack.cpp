#include "maintenance/bin_pack.h"

#include <algorithm>

namespace firn::maintenance {
namespace {

using catalog::LiveFile;

// Keeps the most files, from the smallest up, of which the largest has company enough. Leaves
// them in commit order.
void KeepTier(std::vector<LiveFile>& files, const PackingPolicy& policy) {
  std::ranges::sort(files, {},
                    [](const LiveFile& file) { return std::tie(file.size, file.identity); });
  size_t count = 0;
  int64_t smaller = 0;
  for (size_t i = 0; i < files.size() && files[i].size < policy.LargeBytes(); ++i) {
    const double wanted = policy.least_company * static_cast<double>(files[i].size);
    if (files[i].size <= kTinyFileBytes || static_cast<double>(smaller) >= wanted) count = i + 1;
    smaller += files[i].size;
  }
  files.resize(count);
  std::ranges::sort(files, {}, [](const LiveFile& file) {
    return std::tie(file.sequence_number, file.identity);
  });
}

}  // namespace

std::vector<Bin> PackBins(std::vector<LiveFile> files, const PackingPolicy& policy) {
  KeepTier(files, policy);
  if (std::ssize(files) < policy.min_files) return {};
  std::vector<Bin> bins(1);
  int64_t bytes = 0;
  for (LiveFile& file : files) {
    if (bytes + file.size > policy.target_bytes || bins.back().size() == kMaxFilesPerBin) {
      bins.emplace_back();
      bytes = 0;
    }
    bytes += file.size;
    bins.back().push_back(std::move(file));
  }
  // The cut into bins may have parted a file from its company.
  PackingPolicy within = policy;
  within.least_company = std::min(policy.least_company, 0.25);
  for (Bin& bin : bins) KeepTier(bin, within);
  std::erase_if(bins, [](const Bin& bin) { return bin.size() < 2; });
  return bins;
}

}  // namespace firn::maintenance

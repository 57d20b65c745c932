#include "maintenance/bin_pack.h"

#include "base/test_support.h"
#include "maintenance/compaction_plan.h"

namespace firn::maintenance {
namespace {

using Sizes = std::vector<int64_t>;

std::vector<Sizes> Pack(const Sizes& megabytes, bool requested) {
  std::vector<catalog::LiveFile> files;
  for (const int64_t size : megabytes)
    files.push_back({.size = size * kMiB, .sequence_number = std::ssize(files)});
  std::vector<Sizes> bins;
  for (const Bin& bin : PackBins(files, PolicyFor({}, {.requested = requested}))) {
    bins.emplace_back();
    for (const catalog::LiveFile& file : bin) bins.back().push_back(file.size / kMiB);
  }
  return bins;
}

TEST(PackBins, MergesWithinASizeTier) {
  const std::tuple<const char*, Sizes, bool, std::vector<Sizes>> cases[] = {
      {"too few", {1, 1, 1}, false, {}},
      {"too few, but asked for", {1, 1, 1}, true, {{1, 1, 1}}},
      {"commit order is kept", {9, 7, 8, 6}, false, {{9, 7, 8, 6}}},
      {"a large file sits out", {100, 1, 1, 1, 1}, false, {{1, 1, 1, 1}}},
      {"also when asked for", {100, 1}, true, {}},
      {"until it has company", {100, 70, 70, 70}, false, {{100, 70, 70, 70}}},
      {"bins stop at the target", {200, 200, 200, 200, 200}, false, {{200, 200}, {200, 200}}},
      {"no bin pairs large with tiny", {300, 1, 300, 300, 300}, false, {}},
      {"near the target is done", {400, 100, 100}, true, {{100, 100}}},
  };
  for (const auto& [why, sizes, requested, bins] : cases)
    EXPECT_EQ(Pack(sizes, requested), bins) << why;
}

TEST(PackBins, RewritesEachByteAFewTimesEvenIfItRunsAfterEveryAppend) {
  std::vector<catalog::LiveFile> files;
  int64_t rewritten = 0;
  for (int64_t i = 0; i < 2000; ++i) {
    files.push_back({.identity = std::to_string(i), .size = 2 * kMiB, .sequence_number = i});
    for (const Bin& bin : PackBins(files, PolicyFor({}, {}))) {
      catalog::LiveFile merged{.identity = bin[0].identity, .sequence_number = i};
      for (const catalog::LiveFile& input : bin) {
        merged.size += input.size;
        std::erase_if(files, [&](const auto& file) { return file.identity == input.identity; });
      }
      files.push_back(merged);
      rewritten += merged.size;
    }
  }
  // Each rewrite at least triples a file, and five of those take 2 MB past 384 MB.
  EXPECT_LE(rewritten, 5 * (2000 * (2 * kMiB)));
  EXPECT_LE(files.size(), 25);
}

}  // namespace
}  // namespace firn::maintenance

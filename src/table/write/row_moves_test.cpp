#include "table/write/row_moves.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/test_support.h"

namespace firn::table {
namespace {

// The merge is played row by row, with files that span several of the steps in which Follow works.
TEST(RowMoves, FindsEachRowWhereTheMergePutIt) {
  constexpr int64_t kOutputRows = 70'001;
  for (const bool sorts : {false, true}) {
    std::mt19937_64 random(sorts ? 1 : 2);
    std::vector<ScanTask> inputs;
    std::vector<iceberg::Positions> dropped;
    std::vector<iceberg::Positions> followed;
    std::vector<bool> is_followed;  // By rank.
    for (const int64_t records : {140'000, 0, 3, 65'536}) {
      inputs.push_back({std::make_shared<const iceberg::ManifestEntry>(
          iceberg::ManifestEntry{.file = {.record_count = records}})});
      dropped.emplace_back().Add(records + 5);  // A delete file may name a row that is not there.
      followed.emplace_back();
      for (int64_t row = 0; row < records; ++row) {
        if (random() % 5 == 0) {
          dropped.back().Add(row);
          continue;
        }
        is_followed.push_back(random() % 7 == 0);
        if (is_followed.back()) followed.back().Add(row);
      }
    }
    std::vector<uint32_t> ranks(is_followed.size());
    std::ranges::iota(ranks, 0U);
    const TempFolder folder;
    SortLog log(Must(storage::ScratchFile::Create(folder.path())));
    SortTrace trace;
    if (sorts) {
      std::ranges::shuffle(ranks, random);
      log.Reserve(17);
      trace = {&log, log.Reserve(std::ssize(ranks))};
      Must(log.Write(trace.first, ranks));
    }
    std::vector<iceberg::DataFile> outputs;
    std::vector<std::vector<int64_t>> expected;
    for (int64_t place = 0; place < std::ssize(ranks); ++place) {
      if (place % kOutputRows == 0) {
        outputs.emplace_back();
        expected.emplace_back();
      }
      ++outputs.back().record_count;
      if (is_followed[ranks[place]]) expected.back().push_back(place % kOutputRows);
    }
    const auto moved = Must(RowMoves{inputs, dropped, outputs, trace}.Follow(followed));
    ASSERT_EQ(moved.size(), 3);
    for (size_t i = 0; i < moved.size(); ++i)
      EXPECT_TRUE(moved[i].Within(0, INT32_MAX) == expected[i]) << sorts << " " << i;
  }
}

}  // namespace
}  // namespace firn::table

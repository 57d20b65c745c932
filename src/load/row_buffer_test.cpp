#include "load/row_buffer.h"

#include <numeric>

#include "base/parallel.h"
#include "catalog/test_catalog.h"

namespace firn::load {
namespace {

class RowBufferThreads : public catalog::CatalogTest {
 protected:
  RowBufferThreads() {
    features.Add(loader);
    Must(catalog->Open());
  }

  Result<Posted> Post(std::string_view body, const std::string& key) {
    return buffer.Post({.table = Must(catalog->tables.FindById(table_id)),
                        .options = JsonObject(),
                        .row_batch = Must(RowBatch::OfJson(body, {}, folder.path())),
                        .key = key,
                        .fingerprint = key});
  }

  Budget budget{{2, 256 * kMiB, folder.path()}};
  Loader loader{*catalog, budget};
  RowBuffer buffer{*catalog, loader, kMiB, 100};
};

TEST_F(RowBufferThreads, EachGoodRequestLandsOnceBesideBadAndRepeatedOnes) {
  constexpr size_t kRows = 40;
  std::atomic<size_t> repeats = 0;
  // Each row is posted twice, by two threads at about the same time, and then comes a bad one.
  Must(ParallelFor(3 * kRows, 12, [&](size_t i) -> Status {
    if (i % 3 == 2) {
      EXPECT_THAT(Post(R"({"id": "text"})", ""), FailsWith(ErrorKind::kInvalid, "text"));
      return {};
    }
    const std::string row = Serialize(JsonObject{{"id", i / 3}});
    if (FIRN_TRY(Post(row, row)).is_repeat) ++repeats;
    return {};
  }));
  std::vector<int64_t> ids_posted(kRows);
  std::ranges::iota(ids_posted, 0);
  EXPECT_EQ(ReadIds(), ids_posted);
  EXPECT_EQ(repeats, kRows);
  EXPECT_LT(Current()->metadata.snapshots.size(), kRows);
}

}  // namespace
}  // namespace firn::load

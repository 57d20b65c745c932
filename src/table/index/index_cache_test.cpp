#include "table/index/index_cache.h"

#include "base/numbers.h"
#include "base/test_support.h"

namespace firn::table {
namespace {

class KeyIndexCache : public testing::Test {
 protected:
  KeyIndexCache() { cache_->Use("t", {{1}}); }

  static IndexPlace Place(std::string name) { return {"t", {{1}}, std::move(name)}; }

  // Each takes a third of the cache.
  bool Add(const std::string& name) {
    const auto file = Must(storage::ScratchFile::Create(folder_.path()));
    Must(file->file().Write(std::string(kIndexBytes, 'x')));
    return Must(cache_->Add(Place(name), *file, kIndexBytes, 1));
  }

  void Retain(
      std::optional<int64_t> version, const std::set<std::string>& live,
      const std::function<void()>& meanwhile = [] {}) {
    Must(cache_->Retain("t", version, [&](std::span<const KeyColumns>) {
      meanwhile();
      return live;
    }));
  }

  std::string OnDisk() const {
    std::set<std::string> names;
    for (const auto& each : std::filesystem::recursive_directory_iterator(folder_.path())) {
      if (each.is_regular_file()) names.insert(each.path().filename());
    }
    return fmt::to_string(fmt::join(names, " "));
  }

  std::unique_ptr<IndexCache> Open() const {
    return std::make_unique<IndexCache>(folder_.path() / "indexes", 100 * kKiB, "", clock_);
  }

  static constexpr int64_t kIndexBytes = 30 * kKiB;
  TempFolder folder_;
  ManualClock clock_;
  std::unique_ptr<IndexCache> cache_ = Open();
};

TEST_F(KeyIndexCache, EvictsOnlyIdleIndexes) {
  EXPECT_TRUE(Add("a") && Add("b") && Add("c"));
  EXPECT_FALSE(cache_->LacksRoom("t"));
  EXPECT_FALSE(Add("d"));
  EXPECT_TRUE(cache_->LacksRoom("t"));
  clock_.Advance(kHourMs);
  EXPECT_TRUE(cache_->Has(Place("a")) && cache_->Has(Place("c")));
  EXPECT_TRUE(Add("d"));
  EXPECT_EQ(OnDisk(), "a c d");
}

TEST_F(KeyIndexCache, SparesTheIndexOfAFileThatMayStillBeCommitted) {
  Add("a");
  IndexCache::Hold hold = cache_->HoldNew("t");
  Add("b");
  Retain(1, {}, [&] { Add("c"); });
  EXPECT_EQ(OnDisk(), "b c");
  cache_->Has(Place("b"));  // So it has been committed.
  Retain(1, {});
  EXPECT_EQ(OnDisk(), "c");
  Add("d");
  Retain(std::nullopt, {"d"});
  EXPECT_EQ(OnDisk(), "d");
  Add("e");
  hold.reset();
  Retain(2, {"d"});
  EXPECT_EQ(OnDisk(), "d");
}

TEST_F(KeyIndexCache, KnowsItsKeysAfterARestartUntilTheyAreIdle) {
  Add("a");
  cache_ = Open();
  EXPECT_TRUE(cache_->Has(Place("a")));
  EXPECT_EQ(cache_->InUse("t"), std::vector<KeyColumns>{{{1}}});
  clock_.Advance(9 * kDayMs);
  Retain(1, {"a"});
  EXPECT_EQ(OnDisk(), "");
  EXPECT_TRUE(cache_->Tables().empty());
}

TEST_F(KeyIndexCache, KeepsOneIndexForSearchesByOneKey) {
  Add("a");
  const KeyColumns carrying{{1}, 7};
  EXPECT_EQ(cache_->Use("t", carrying), carrying);
  EXPECT_EQ(cache_->Use("t", {{1}}), carrying);
  EXPECT_EQ(OnDisk(), "");
  const KeyColumns longer{{1, 2}};
  EXPECT_EQ(cache_->Use("t", longer), longer);
}

}  // namespace
}  // namespace firn::table

#include "maintenance/maintainer.h"

#include "catalog/test_catalog.h"
#include "iceberg/alter.h"
#include "maintenance/reclaim.h"
#include "table/marks.h"
#include "table/snapshot/scan.h"

namespace firn::maintenance {
namespace {

class Maintaining : public catalog::CatalogTest {
 protected:
  int64_t RunDue() {
    Maintainer::Pass pass;
    return Must(maintainer.RunDue(Must(catalog->tables.FindById(table_id)), control, pass));
  }
  size_t Snapshots() const { return Current()->metadata.snapshots.size(); }

  void AddBatch(catalog::CommitRequest request) {
    std::get<iceberg::AddSnapshot>(request.updates[0])
        .snapshot.summary.emplace(table::kBatchMark, "1");
    Must(Commit(request));
  }
  void AddBatches(int count) {
    for (int i = 0; i < count; ++i) {
      clock.Advance(10);
      AddBatch(Prepare("append", {WriteRow(i)}));
    }
  }
  void KeepThreeStates() {
    Must(Commit({.updates = {iceberg::SetProperties{{{"firn.ingest.max-snapshots", "3"},
                                                     {"firn.compaction.enabled", "false"}}}}}));
  }

  Budget budget;
  Maintainer maintainer{*catalog, budget};
  tasks::JobControl control;
};

TEST_F(Maintaining, AWrongClockDestroysNothingForADay) {
  Append(1);
  Append(2);
  clock.Jump(365 * kDayMs);
  EXPECT_EQ(RunDue(), clock.NowMs() + kDayMs);
  EXPECT_EQ(Snapshots(), 2);
  clock.Advance(kDayMs);
  RunDue();
  EXPECT_EQ(Snapshots(), 1);
}

TEST_F(Maintaining, ALoadHoldsAStreamsSnapshotsForAsLongAsTheClientMayNeedThem) {
  KeepThreeStates();
  const auto load = [&](bool may_commit) {
    catalog->snapshot_uses.NoteLoad(*Current(), Current()->metadata.Head(), may_commit);
  };
  AddBatches(5);
  load(false);
  AddBatches(5);
  load(true);
  AddBatches(5);
  const std::pair<int64_t, size_t> kept_after[] = {
      {0, 3 + 10}, {2 * kMinuteMs, 3 + 5 + 1}, {9 * kMinuteMs, 3 + 2}, {50 * kMinuteMs, 3}};
  for (const auto& [wait_ms, snapshots] : kept_after) {
    clock.Advance(wait_ms);
    RunDue();
    EXPECT_EQ(Snapshots(), snapshots) << wait_ms;
  }
  EXPECT_EQ(ReadIds().size(), 15);
}

// Each batch replaces the table's one file, so each state has a file of its own.
TEST_F(Maintaining, AThinnedStatesFilesGoOnceNothingCanBeReadingThem) {
  KeepThreeStates();
  const iceberg::DataFile shared = Append(0);
  std::vector<iceberg::DataFile> files;
  for (int64_t id = 1; id <= 30; ++id) {
    clock.Advance(10);
    std::set<std::string> removed;
    if (!files.empty()) removed.insert(files.back().Identity());
    files.push_back(WriteRow(id));
    AddBatch(Prepare("overwrite", {files.back()}, removed));
    // More loads than the metadata keeps.
    if (id > 10 && id <= 25)
      catalog->snapshot_uses.NoteLoad(*Current(), Current()->metadata.Head(), false);
  }
  const auto stored_after = [&](int64_t wait_ms) {
    clock.Advance(wait_ms);
    RunDue();
    Must(RunReclaimTask(*catalog, {{kReclaimTask, table_id}}, control));
    return std::ranges::count_if(
        files, [&](const auto& file) { return store.Head(PlaceOf(file).Key()).has_value(); });
  };
  std::shared_ptr<void> pin = catalog->snapshot_uses.Pin(table_id);
  clock.Advance(2 * kMinuteMs);
  EXPECT_EQ(stored_after(0), 30);
  EXPECT_EQ(Snapshots(), 1 + 3 + 8);
  EXPECT_EQ(stored_after(kMinuteMs), 30) << "a job of firn's may be reading them";
  pin.reset();
  EXPECT_LE(stored_after(0), 3 + 15);
  for (const iceberg::DataFile& loaded : std::span(files).subspan(10, 15))
    EXPECT_THAT(store.Head(PlaceOf(loaded).Key()), Succeeds());
  stored_after(kHourMs);
  EXPECT_EQ(stored_after(kHourMs), 3);

  EXPECT_THAT(ReadIds(), testing::ElementsAre(0, 30));
  const auto needed = Must(catalog::ReachableFilesOf(*Current(), manifests)).paths;
  EXPECT_TRUE(needed.contains(PlaceOf(shared).path));
  EXPECT_EQ(Must(store.List(Current()->files.Key(""), "", 999)).size(), needed.size());
}

TEST_F(Maintaining, ALongReadKeepsNoStateThatCameAfterIt) {
  KeepThreeStates();
  std::vector<iceberg::DataFile> files;
  std::shared_ptr<void> pin;
  for (int64_t id = 0; id < 20; ++id) {
    std::set<std::string> removed;
    if (!files.empty()) removed.insert(files.back().Identity());
    files.push_back(WriteRow(id));
    AddBatch(Prepare("overwrite", {files.back()}, removed));
    if (id == 5) pin = catalog->snapshot_uses.Pin(table_id);
    clock.Advance(kMinuteMs);
  }
  RunDue();
  clock.Advance(kHourMs);
  Must(RunReclaimTask(*catalog, {{kReclaimTask, table_id}}, control));
  const auto is_stored = [&](const auto& file) {
    return store.Head(PlaceOf(file).Key()).has_value();
  };
  EXPECT_TRUE(is_stored(files[5]));
  EXPECT_LE(std::ranges::count_if(std::span(files).subspan(6), is_stored), 3);
}

TEST_F(Maintaining, AStateThatIsThinnedWhileOthersAreReclaimedKeepsItsFiles) {
  const auto thin = [&](int64_t id) {
    Must(Commit({.updates = {iceberg::RemoveSnapshots{{id}}},
                 .also = RecordingOfThinned(*catalog, table_id, Current()->metadata,
                                            {.sweep_enabled = true}, {&id, 1})}));
  };
  const auto reclaim = [&] { Must(RunReclaimTask(*catalog, {{kReclaimTask, table_id}}, control)); };
  for (int moment = 1;; ++moment) {
    const iceberg::DataFile file = Append(moment);
    const int64_t first = Current()->metadata.Head()->id;
    Append(0);
    const int64_t second = Current()->metadata.Head()->id;
    Must(Commit(Prepare("delete", {}, {file.Identity()})));
    thin(first);
    clock.Advance(kHourMs);

    int reads = 0;
    database->after_read = [&] {
      if (++reads == moment) thin(second);
    };
    reclaim();
    database->after_read = nullptr;
    EXPECT_THAT(store.Head(PlaceOf(file).Key()), Succeeds()) << "after read " << moment;
    if (reads < moment) {
      EXPECT_GT(moment, 2);
      break;
    }
    clock.Advance(kHourMs);
    reclaim();
    EXPECT_FALSE(store.Head(PlaceOf(file).Key()).has_value());
  }
}

TEST_F(Maintaining, ATableThatIsLeftAloneStopsBeingWoken) {
  // The folder's files bear the real time.
  clock.Advance(SystemClock().NowMs() - clock.NowMs());
  for (int64_t id = 1; id <= 4; ++id) Append(id);
  int wake_ups = 0;
  for (int64_t at_ms = RunDue(); at_ms != kNever; at_ms = RunDue()) {
    ASSERT_LT(++wake_ups, 10);
    clock.Advance(at_ms - clock.NowMs());
  }
  EXPECT_EQ(Snapshots(), 1);
  EXPECT_EQ(Must(store.List(Current()->files.Key("data/"), "", 99)).size(), 1);
}

TEST_F(Maintaining, LargeManifestsThatAllSpanEveryPartitionAreRegrouped) {
  Must(Commit(
      {.updates = Must(iceberg::UpdatesToAlter(Current()->metadata, {.partition_by = "id"}))}));
  for (int commit = 0; commit < 8; ++commit) {
    std::vector<iceberg::DataFile> files;
    files.reserve(table::kEntriesPerManifest / 2);
    for (int64_t id = 0; id < table::kEntriesPerManifest / 2; ++id) {
      files.push_back({.path = fmt::format("s3://elsewhere/{}-{}", commit, id),
                       .spec_id = 1,
                       .partition = {id},
                       .record_count = 1,
                       .size = 1});
    }
    Must(Commit(Prepare("append", std::move(files))));
  }
  const auto manifests_read = [&] {
    const catalog::TablePtr table = Current();
    const table::Manifests reader = catalog->tables.ManifestsOf(*table);
    const iceberg::Expression filter =
        Must(iceberg::ParseExpression("id = 77", table->metadata.CurrentSchema()));
    const table::Scan scan = Must(table::Scan::Of(reader, table->metadata.Head(), filter));
    EXPECT_EQ(Must(scan.PlanAll()).size(), 8);
    return scan.data_manifests().size();
  };
  EXPECT_EQ(manifests_read(), 8);
  RunDue();
  EXPECT_EQ(manifests_read(), 1);
  const size_t settled = Snapshots();
  RunDue();
  EXPECT_EQ(Snapshots(), settled);
}

}  // namespace
}  // namespace firn::maintenance

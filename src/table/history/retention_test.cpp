#include "table/history/retention.h"

#include "base/test_support.h"
#include "iceberg/update.h"
#include "table/history/history.h"
#include "table/history/history_update.h"
#include "table/history/time_travel.h"
#include "table/marks.h"

namespace firn::table {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int64_t kRetentionMs = 120 * kHourMs;

// A table's metadata without any files. Snapshots are numbered from 1.
class Retention : public testing::Test {
 protected:
  Retention() {
    const iceberg::Schema schema{0, {{1, "id", {iceberg::TypeId::kLong}}}};
    Commit(Must(iceberg::UpdatesToCreate({.schema = schema})));
  }

  void Commit(const std::vector<iceberg::Update>& updates) {
    CorrectFutureTimes(table, now_ms);
    iceberg::TableMetadata next = Must(iceberg::ApplyUpdates(table, updates, now_ms));
    RecordHistory(table, next, now_ms);
    table = std::move(next);
  }
  int64_t Write(Properties summary = {}, const std::string& branch = "main", int64_t skew_ms = 0) {
    summary.emplace("operation", "append");
    iceberg::Snapshot snapshot{.id = ++last_id,
                               .sequence_number = last_id,
                               .timestamp_ms = now_ms + skew_ms,
                               .summary = std::move(summary)};
    if (const iceberg::Snapshot* head = table.Head(branch)) snapshot.parent_id = head->id;
    Commit({iceberg::AddSnapshot{snapshot}, iceberg::SetRef{branch, {last_id}}});
    return last_id;
  }
  // Thins as a stream's commits do.
  void Stream(int batches, int64_t every_ms, Properties summary = {}) {
    summary.emplace(kBatchMark, "1");
    for (int i = 0; i < batches; ++i) {
      now_ms += every_ms;
      written_ms[Write(summary)] = now_ms;
      if (i % 8 == 0 || i + 1 == batches) Expire();
    }
  }
  void Expire() {
    ExpiryPlan plan = PlanExpiry(table, settings, holds, now_ms);
    plan.snapshots.append_range(plan.thinned);
    if (!plan.snapshots.empty()) Commit({iceberg::RemoveSnapshots{plan.snapshots}});
  }
  bool Has(int64_t id) const { return table.FindSnapshot(id) != nullptr; }
  std::vector<int64_t> Lapsed() const {
    return PlanExpiry(table, settings, holds, now_ms).snapshots;
  }
  Result<KeptState> StateAt(int64_t at_ms) const {
    return FindKeptState(table, FormatIsoTime(at_ms), "main", now_ms - kRetentionMs);
  }

  iceberg::TableMetadata table;
  Settings settings{.max_batch_snapshots = 45};
  SnapshotHolds holds;
  int64_t now_ms = 1'700'000'000'000;
  int64_t last_id = 0;
  std::map<int64_t, int64_t> written_ms;
};

TEST_F(Retention, AnAgeCountsFromWhenTheSnapshotStoppedBeingAHead) {
  struct Case {
    std::string why;
    std::function<void()> mistake;
    int64_t victim;
  };
  const Case cases[] = {
      {"a write", [&] { Write(); }, 3},
      {"a write by a clock that is a week behind", [&] { Write({}, "main", -7 * kDayMs); }, 3},
      {"a write by a clock that is a year ahead", [&] { Write({}, "main", 365 * kDayMs); }, 3},
      {"a rollback", [&] { Commit({iceberg::SetRef{"main", {1}}}); }, 3},
      {"a write to a branch", [&] { Write({}, "dev"); }, 4},
      {"a dropped branch", [&] { Commit({iceberg::RemoveRef{"dev"}}); }, 4},
      {"a dropped tag", [&] { Commit({iceberg::RemoveRef{"v1"}}); }, 1},
      {"a moved tag", [&] { Commit({iceberg::SetRef{"v1", {3, true}}}); }, 1},
  };
  for (int i = 0; i < 3; ++i) Write();
  Commit({iceberg::SetRef{"v1", {1, true}}, iceberg::SetRef{"dev", {2}}});
  Write({}, "dev");
  now_ms += 7 * kDayMs;
  Expire();
  ASSERT_FALSE(Has(2));
  const auto idle = std::tuple(table, now_ms);
  for (const auto& [why, mistake, victim] : cases) {
    std::tie(table, now_ms) = idle;
    mistake();
    Expire();
    now_ms += kRetentionMs - kMinuteMs;
    Expire();
    EXPECT_TRUE(Has(victim)) << why;
    now_ms += 2 * kMinuteMs;
    Expire();
    EXPECT_FALSE(Has(victim)) << why;
  }
}

TEST_F(Retention, APlanTakesWhatNoRefSettingOrHoldKeeps) {
  struct Case {
    std::string why;
    std::function<void()> arrange;
    std::vector<int64_t> snapshots;
    std::vector<std::string> refs;
  };
  const auto set_ref = [&](const std::string& name, const iceberg::SnapshotRef& ref) {
    return [=, this] { Commit({iceberg::SetRef{name, ref}}); };
  };
  const Case cases[] = {
      {"only the head stays", [] {}, {1, 2, 3}},
      {"a longer period", [&] { settings.max_snapshot_age_ms = 8 * kDayMs; }, {}},
      {"a least number", [&] { settings.min_snapshots = 3; }, {1}},
      {"a tag", set_ref("v1", {2, true}), {1, 3}},
      {"a branch", set_ref("dev", {2}), {1, 3}},
      {"a branch's least number",
       set_ref("dev", {.snapshot_id = 2, .min_snapshots_to_keep = 2}),
       {3}},
      {"a branch's period", set_ref("dev", {.snapshot_id = 2, .max_snapshot_age_ms = kNever}), {3}},
      {"an old tag", set_ref("v1", {2, true, {}, {}, kDayMs}), {1, 2, 3}, {"v1"}},
      {"main is never too old", [&] { settings.max_ref_age_ms = 1; }, {1, 2, 3}},
      {"a hold", [&] { holds.against_age.Add(2, kNever); }, {1, 3}},
      {"a hold that has ended", [&] { holds.against_age.Add(2, now_ms); }, {1, 2, 3}},
      {"a later end as a head", [&] { holds.superseded.Add(1, now_ms + 6 * kDayMs); }, {2, 3}},
      {"the way to Flink's last commit", [&] { settings.keep_streams_ms = 30 * kDayMs; }, {1}},
  };
  for (int i = 1; i <= 4; ++i) Write(i == 2 ? Properties{{"flink.job-id", "j"}} : Properties());
  settings.keep_streams_ms = 0;
  const auto start = std::tuple(table, settings, holds);
  for (const auto& [why, arrange, snapshots, refs] : cases) {
    std::tie(table, settings, holds) = start;
    arrange();
    const ExpiryPlan plan = PlanExpiry(table, settings, holds, now_ms + 7 * kDayMs);
    EXPECT_EQ(plan.snapshots, snapshots) << why;
    EXPECT_EQ(plan.refs, refs) << why;
  }
}

TEST_F(Retention, OrdinaryCommitsAndExpiryNeedNoProperty) {
  for (int i = 0; i < 20; ++i) {
    now_ms += kDayMs;
    Write();
    Expire();
    EXPECT_FALSE(table.properties.contains(kHistoryProperty));
  }
  EXPECT_EQ(table.snapshots.size(), 7);
  Commit({iceberg::SetProperties{{{std::string(kHistoryProperty), R"({"superseded":[[20,1]]})"}}}});
  EXPECT_FALSE(table.properties.contains(kHistoryProperty));
}

TEST_F(Retention, AStreamIsThinnedWithAgeOverTheWholePeriod) {
  Stream(1000, 10 * kMinuteMs);
  Stream(300, kSecondMs);
  EXPECT_LE(table.snapshots.size(), 46);
  for (int64_t age_ms = kSecondMs; age_ms < kRetentionMs; age_ms += age_ms / 5) {
    const int64_t at_ms = now_ms - age_ms;
    const KeptState state = Must(StateAt(at_ms));
    const int64_t id = state.snapshot->id;
    EXPECT_LE(written_ms[id], at_ms);
    EXPECT_EQ(state.substitution.empty(), written_ms[id + 1] > at_ms) << age_ms;
    EXPECT_LE(at_ms - written_ms[id], std::max(2 * age_ms, age_ms < 300'000 ? 0 : 10 * kMinuteMs));
  }
  EXPECT_THAT(StateAt(now_ms - kRetentionMs), Succeeds());
  EXPECT_THAT(StateAt(written_ms[1]), FailsWith(ErrorKind::kInvalid, "does not reach back"));

  // Other engines see no gap in the log, and no snapshot with another parent.
  for (size_t i = 1; i < table.snapshot_log.size(); ++i)
    EXPECT_EQ(table.snapshot_log[i].snapshot_id, table.snapshot_log[i - 1].snapshot_id + 1);
  for (const auto& snapshot : table.snapshots) EXPECT_EQ(snapshot->parent_id, snapshot->id - 1);
  EXPECT_EQ(History(table).Lineage(table.Head()).size(), table.snapshots.size());
}

TEST_F(Retention, TheOldStatesThatStayAreThoseWithFewFiles) {
  settings.max_batch_snapshots = 30;
  for (int compactions = 0; compactions < 20; ++compactions) {
    for (int files = 1; files <= 2000; files += 40)
      Stream(1, 600, {{"total-data-files", std::to_string(files)}});
    Write({{"operation", "replace"}, {"total-data-files", "1"}});
  }
  int64_t old_files = 0;
  for (const auto& snapshot : table.snapshots) {
    if (snapshot->timestamp_ms < now_ms - (2 * kMinuteMs))
      old_files += std::stoll(snapshot->summary.at("total-data-files"));
  }
  EXPECT_LT(old_files, 200);
}

TEST_F(Retention, TimeTravelIntoAGapNamesTheKeptStates) {
  Stream(200, kSecondMs);
  int64_t gone = 2;
  while (Has(gone)) ++gone;
  EXPECT_THAT(FindSnapshotAt(table, FormatIsoTime(written_ms[gone])),
              FailsWith(ErrorKind::kInvalid, fmt::format("before it is snapshot {} ", gone - 1)));
  EXPECT_EQ(Must(FindSnapshotAt(table, FormatIsoTime(written_ms[gone] - 1)))->id, gone - 1);
}

TEST_F(Retention, ThinningKeepsTheStateBeforeWhatMayBeAMistake) {
  std::map<int64_t, std::string> kept;
  const auto then = [&](const std::string& why, const std::function<void()>& event) {
    kept[table.Head()->id] = why;
    event();
    Stream(100, 10);
  };
  Write();
  then("a stream begins", [] {});
  then("it wakes", [&] { now_ms += kHourMs; });
  then("another begins", [&] { Stream(1, 10, {{std::string(kOffsetsPrefix) + "other", "0:1"}}); });
  then("another writer overwrites", [&] { Write({{"operation", "overwrite"}}); });
  then("a rollback", [&] { Commit({iceberg::SetRef{"main", {last_id - 3}}}); });
  Write({{"operation", "replace"}});
  then("it wakes after a compaction", [&] { now_ms += kHourMs; });
  Stream(400, kMinuteMs);
  for (const auto& [id, why] : kept) EXPECT_TRUE(Has(id)) << why;
  EXPECT_LE(table.snapshots.size(), 45 + 8);
}

TEST_F(Retention, WhatWasRolledBackIsNoAncestorAcrossAGap) {
  Stream(20, 10);
  const int64_t undone = Write();
  Commit({iceberg::SetRef{"main", {undone - 1}}});
  Stream(200, 10);
  const History history(table);
  ASSERT_FALSE(table.IsAncestor(undone - 1, table.Head()));
  EXPECT_TRUE(history.IsAncestor(undone - 1, table.Head()));
  EXPECT_TRUE(Has(undone));
  EXPECT_FALSE(history.IsAncestor(undone, table.Head()));
}

TEST_F(Retention, HoldsKeepStatesFromThinningUntilTheyEnd) {
  Stream(60, 10);
  holds.against_thinning.Add(60, now_ms + kHourMs);
  holds.with_later.Add(60, now_ms + kMinuteMs);
  Stream(200, 10);
  EXPECT_TRUE(table.IsAncestor(60, table.Head()));
  EXPECT_EQ(PlanExpiry(table, settings, holds, now_ms).first_ms, written_ms[60] + kMinuteMs);
  now_ms += kMinuteMs;
  Expire();
  EXPECT_EQ(table.snapshots.size(), 46);
  EXPECT_TRUE(Has(60));
}

TEST_F(Retention, ATimeFromTheHistoryMeansItsSnapshot) {
  Write();
  now_ms += 10;
  Commit({iceberg::SetRef{"audit", {1}}});
  const int64_t staged = Write({}, "audit");
  const int64_t staged_ms = now_ms;
  now_ms += kHourMs;
  Commit({iceberg::SetRef{"main", {staged}}});
  EXPECT_EQ(Must(StateAt(staged_ms)).snapshot->id, staged);
  EXPECT_EQ(Must(StateAt(staged_ms + 1)).snapshot->id, 1);
  const std::string later = FormatIsoTime(staged_ms + 1);
  EXPECT_EQ(Must(FindKeptState(table, later, "audit", 0)).snapshot->id, staged);
}

TEST_F(Retention, ACommitDuringAForwardJumpDatesNoLaterOne) {
  Write();
  const int64_t first_ms = now_ms;
  now_ms += 365 * kDayMs;
  Write();
  now_ms = first_ms + kHourMs;
  Write();
  now_ms += kHourMs;
  Write();
  EXPECT_EQ(table.last_updated_ms, now_ms);
  EXPECT_EQ(Must(StateAt(first_ms + 1)).snapshot->id, 1);
  EXPECT_EQ(Must(StateAt(now_ms - 1)).snapshot->id, 3);
  EXPECT_THAT(Lapsed(), IsEmpty());
  now_ms += kRetentionMs + 1;
  EXPECT_THAT(Lapsed(), ElementsAre(1, 2, 3));
}

TEST_F(Retention, ACommitDuringABackwardJumpMakesNothingOlder) {
  Write();
  now_ms += kHourMs;
  Write();
  now_ms -= 365 * kDayMs;
  Commit({iceberg::SetProperties{}});
  now_ms += 365 * kDayMs;
  EXPECT_THAT(Lapsed(), IsEmpty());
  EXPECT_THAT(Must(StateAt(now_ms)).substitution, testing::Not(HasSubstr("not kept")));
}

}  // namespace
}  // namespace firn::table

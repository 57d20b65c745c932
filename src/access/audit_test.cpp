#include "access/audit.h"

#include "access/schema.h"
#include "base/test_support.h"
#include "db/test_database.h"
#include "storage/folder_store.h"

namespace firn::access {
namespace {

class Audit : public testing::Test {
 protected:
  Audit() { Must(MigrateAccess(*database)); }

  void Record(std::string_view action) {
    const AuditEntry entry{.action = action};
    log.Record({&entry, 1});
  }
  std::vector<ChainFault> Faults(AuditLog& of) const {
    return Must(CheckChain(*store, Must(of.Ship()), [](int64_t) { return Status(); }));
  }

  TempFolder folder;
  ManualClock clock;
  std::unique_ptr<db::Database> database = db::OpenTestDatabase(folder.path() / "db");
  std::unique_ptr<storage::ObjectStore> store =
      Must(storage::OpenFolderStore(folder.path() / "objects", folder.path() / "work"));
  AuditLog log{*database, *store, clock};
};

TEST_F(Audit, EveryChangedBitAndEveryCutIsFound) {
  Record("a");
  Record("b");
  const std::string lines = Must(log.Read()).pending;
  const ChainHead head = Must(log.Ship());
  const auto reaches_head = [&](const std::string& text) {
    ChainHead reached;
    return reached.Follow(text) && reached.hash == head.hash;
  };
  EXPECT_TRUE(reaches_head(lines));
  for (size_t bit = 0; bit < 8 * lines.size(); ++bit) {
    std::string changed = lines;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ (1 << (bit % 8)));
    EXPECT_FALSE(reaches_head(changed)) << bit;
    EXPECT_FALSE(reaches_head(lines.substr(0, bit / 8))) << bit;
  }
}

TEST_F(Audit, AShipmentThatWasCutOffIsNotRepeated) {
  Record("a");
  Must(store->Put(ChainHead().NextKey(), Must(log.Read()).pending, storage::IfExists::kFail));
  Record("b");
  EXPECT_EQ(Must(log.Ship()).seq, 2);
  EXPECT_THAT(Must(log.Adopted()), testing::IsEmpty());
  EXPECT_THAT(Faults(log), testing::IsEmpty());
}

TEST_F(Audit, ARecordThatCommitsLateIsShippedOnce) {
  for (const char* action : {"a", "late", "c"}) Record(action);
  // Another server saw the first and the third, and was cut off after it had stored them.
  const db::Row late = *Must(database->QueryOne("SELECT * FROM audit_pending WHERE number = 2"));
  Must(database->Execute("DELETE FROM audit_pending WHERE number = 2"));
  Must(store->Put(ChainHead().NextKey(), Must(log.Read()).pending, storage::IfExists::kFail));
  Must(database->Execute("INSERT INTO audit_pending VALUES (?, ?)", late.AsParameters()));
  EXPECT_EQ(Must(log.Ship()).seq, 3);
  EXPECT_THAT(Must(store->Get(ChainHead{2}.NextKey(), 1000)), testing::HasSubstr("late"));
  EXPECT_THAT(Must(log.Adopted()), testing::IsEmpty());
  EXPECT_THAT(Faults(log), testing::IsEmpty());
}

TEST_F(Audit, ANewDatabaseGoesOnWhereTheBucketEnds) {
  for (const char* action : {"a", "b"}) {
    Record(action);
    Must(log.Ship());
  }
  const auto fresh = db::OpenTestDatabase(folder.path() / "fresh");
  Must(MigrateAccess(*fresh));
  AuditLog later(*fresh, *store, clock);
  later.Count({.action = "c"});
  EXPECT_EQ(Must(later.Ship()).seq, 3);
  EXPECT_THAT(Faults(later), testing::IsEmpty());
  EXPECT_THAT(Must(later.Adopted()), testing::ElementsAre(testing::Pair(1, 2)));
}

TEST_F(Audit, AFileInTheWayStaysAndIsNamed) {
  Must(store->Put(ChainHead().NextKey(), "junk", storage::IfExists::kFail));
  Record("a");
  const std::vector<ChainFault> faults = Faults(log);
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].key, ChainHead().NextKey());
  EXPECT_EQ(Must(log.Read()).pending, "");
}

TEST_F(Audit, AFastStreamIsSummedUpAndLosesNoSnapshot) {
  const auto commit = [&](int64_t id, const char* principal) {
    const AuditEntry entry{.actor = {principal}, .snapshot_id = id, .is_of_stream = true};
    log.Record({&entry, 1});
  };
  for (int64_t id = 1; id <= 63; ++id) commit(id, "ann");
  commit(64, "bob");
  // As after a crash.
  AuditLog later(*database, *store, clock);
  EXPECT_EQ(Must(later.Ship()).seq, 62);
  const std::string lines = Must(store->Get(ChainHead().NextKey(), kMiB));
  EXPECT_THAT(lines, testing::ContainsRegex(R"("count":3,"principal":"ann".*\[61,62,63\])"));
  EXPECT_THAT(lines, testing::ContainsRegex(R"("count":1,"principal":"bob".*"snapshot_id":64)"));
  clock.Advance(kMinuteMs);
  commit(65, "ann");
  EXPECT_THAT(Must(log.Read()).pending, testing::HasSubstr(R"("snapshot_id":65)"));
}

TEST_F(Audit, WhatIsAlikeIsCounted) {
  for (const char* action : {"a", "b", "a", "a"}) log.Count({.action = action});
  Must(log.Flush());
  const std::string lines = Must(log.Read()).pending;
  EXPECT_EQ(std::ranges::count(lines, '\n'), 2);
  EXPECT_THAT(lines, testing::ContainsRegex(R"("count":3,[^}]*"action":"a")"));
}

}  // namespace
}  // namespace firn::access

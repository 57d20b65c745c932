// Compaction against writers, with the rival run while the files are being merged.
#include "maintenance/compactor.h"

#include "catalog/test_catalog.h"
#include "maintenance/scheduler.h"

namespace firn::maintenance {
namespace {

using catalog::JobState;
using testing::ElementsAre;
using testing::HasSubstr;

class Compaction : public catalog::CatalogTest {
 protected:
  Compaction() {
    for (int64_t id = 1; id <= 4; ++id) files.push_back(Append(id));
  }

  catalog::Job RunWith(const std::function<void()>& rival) {
    store.Before("write", "data/", [&] {
      rival();
      return Status();
    });
    return Run();
  }

  catalog::Job Run() {
    catalog::Job job{.table_id = table_id};
    Compact(*catalog, Must(PlanTable(*catalog, table_id, Urgency::kRequested)), {2}, control, job);
    return job;
  }

  size_t StoredDataFiles() {
    return Must(store.List(Current()->files.Key("data/"), "", 99)).size();
  }

  std::vector<iceberg::DataFile> files;
  JobControl control;
};

TEST_F(Compaction, KeepsWhatIsAppendedMeanwhile) {
  EXPECT_EQ(RunWith([&] { Append(5); }).state, JobState::kSucceeded);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(Must(PlanTable(*catalog, table_id, Urgency::kScheduled)).plan.totals.data_files, 2);
}

TEST_F(Compaction, DoesNotBringBackAFileThatIsDeletedMeanwhile) {
  const catalog::Job job = RunWith([&] { Must(Commit(Prepare("delete", {}, {files[0].path}))); });
  EXPECT_EQ(job.state, JobState::kSkipped);
  EXPECT_THAT(ReadIds(), ElementsAre(2, 3, 4));
  EXPECT_EQ(StoredDataFiles(), 4);
}

TEST_F(Compaction, GivesWayToADeleteFile) {
  const catalog::Job job = RunWith([&] {
    iceberg::DataFile deletes = WriteRow(0);
    deletes.content = iceberg::Content::kPositionDeletes;
    Must(Commit(Prepare("delete", {deletes})));
  });
  EXPECT_THAT(job.reason, HasSubstr("a writer changed the files"));
  EXPECT_EQ(Current()->metadata.Head()->Operation(), "delete");
}

TEST_F(Compaction, GivesWayToARollback) {
  const int64_t first = Current()->metadata.snapshots[0]->id;
  const catalog::Job job =
      RunWith([&] { Must(Commit({.updates = {iceberg::SetRef{"main", {first}}}})); });
  EXPECT_THAT(job.reason, HasSubstr("rolled back"));
  EXPECT_THAT(ReadIds(), ElementsAre(1));
}

TEST_F(Compaction, AStoreFaultBlamesNoFileAndLeavesNothing) {
  for (const auto& [operation, part] :
       {std::pair("get", "data/"), {"write", "data/"}, {"write", ".avro"}}) {
    store.Before(operation, part, [] { return Status(Unavailable("the disk is gone")); });
    EXPECT_THAT(Run().error, HasSubstr("the disk is gone"));
    EXPECT_EQ(StoredDataFiles(), 4);
  }
  EXPECT_EQ(Run().files_in, 4);
}

TEST_F(Compaction, StopsWhenCancelled) {
  control.cancelled = true;
  EXPECT_EQ(Run().state, JobState::kCancelled);
  EXPECT_EQ(StoredDataFiles(), 4);
}

TEST_F(Compaction, IsParkedAfterTwoCrashesUntilItIsAskedFor) {
  for (const char* id : {"a", "b"}) {
    Must(catalog->jobs.Save({.id = id, .table_id = table_id, .state = JobState::kRunning}));
    Must(catalog->jobs.CloseAbandoned());
  }
  Scheduler scheduler(*catalog, {});
  const TableStatus status = Must(scheduler.StatusOf(table_id));
  EXPECT_THAT(status.next_reason, HasSubstr("parked"));
  EXPECT_EQ(status.next_ms, clock.NowMs() + kHourMs);
  const std::string id = Must(scheduler.Request(table_id)).id;
  EXPECT_EQ(Must(scheduler.Watch(id, std::chrono::minutes(1))).job.state, JobState::kSucceeded);
}

}  // namespace
}  // namespace firn::maintenance

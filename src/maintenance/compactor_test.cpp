// Compaction against writers, with the rival run while the files are being merged.
#include "maintenance/compactor.h"

#include "catalog/test_catalog.h"
#include "catalog/test_rows.h"
#include "maintenance/maintenance.h"
#include "maintenance/row_removal.h"

namespace firn::maintenance {
namespace {

using tasks::JobState;
using testing::ElementsAre;
using testing::HasSubstr;

class Compaction : public catalog::CatalogTest {
 protected:
  Compaction() {
    for (int64_t id = 1; id <= 4; ++id) files.push_back(Append(id));
  }

  tasks::Job RunWith(const std::function<void()>& rival) {
    store.Before("write", "data/", [&] {
      rival();
      return Status();
    });
    return Perform();
  }

  maintenance::Run Open() {
    return Must(maintenance::Run::Open(*catalog, table_id, {.requested = true}, {2}, control));
  }

  tasks::Job Perform() {
    tasks::Job job = catalog->jobs.New(table_id, "compact");
    auto run = Open();
    Must(Maintainer(*catalog, budget).Perform(job, control, [&] { return Compact(run, job); }));
    return job;
  }

  size_t StoredDataFiles() {
    return Must(store.List(Current()->files.Key("data/"), "", 99)).size();
  }

  std::vector<iceberg::DataFile> files;
  tasks::JobControl control;
  Budget budget;
};

TEST_F(Compaction, KeepsWhatIsAppendedMeanwhile) {
  EXPECT_EQ(RunWith([&] { Append(5); }).state, JobState::kSucceeded);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(Must(PlanCompaction(Open())).totals.data_files, 2);
}

TEST_F(Compaction, DoesNotBringBackAFileThatIsDeletedMeanwhile) {
  const tasks::Job job = RunWith([&] { Must(Commit(Prepare("delete", {}, {files[0].path}))); });
  EXPECT_EQ(job.files_in, 3);  // At its second try.
  EXPECT_THAT(ReadIds(), ElementsAre(2, 3, 4));
  EXPECT_EQ(StoredDataFiles(), 5);
}

TEST_F(Compaction, AppliesAPositionDeleteThatOvertakesIt) {
  RunWith([&] { Must(Commit(Prepare("delete", {WritePositionDelete(files[1], 0)}))); });
  EXPECT_THAT(ReadIds(), ElementsAre(1, 3, 4));
  EXPECT_EQ(Must(PlanCompaction(Open())).totals.delete_files, 0);
}

TEST_F(Compaction, KeepsAnEqualityDeleteThatOvertakesIt) {
  const tasks::Job job =
      RunWith([&] { Must(Commit(Prepare("overwrite", {WriteEqualityDelete(2), WriteRow(5)}))); });
  EXPECT_EQ(job.files_in, 4);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 3, 4, 5));
}

// The table has many manifests, which the cache forgets while the job writes its files.
class InTheCommitQueue : public Compaction {
 protected:
  // Of the manifests that were there before `job`, how many it reads after its first data file.
  size_t OldManifestsReadBy(const std::function<void()>& job) {
    for (int64_t id = 10; id < 30; ++id) {
      iceberg::DataFile file = WriteRow(id);
      Must(Commit(Prepare("append", {file})));
      Must(catalog->ledger.CatchUp(table_id));
      Must(catalog->ledger.NoteDamage(table_id, file.Identity(), "so that no plan takes it"));
    }
    const catalog::TablePtr before = Current();
    std::set<std::string, std::less<>> old;
    for (const auto& each :
         *Must(catalog->tables.ManifestsOf(*before).List(before->metadata.Head())))
      old.insert(before->files.Key(Must(before->files.PathOf(each.path))));
    std::set<std::string> read;
    store.Before("write", "data/", [&] {
      Append(5);
      for (int i = 0; i < 64; ++i)
        manifests.manifests.Put(std::to_string(i), std::make_shared<const table::Manifest>(),
                                kMiB / 32);
      store.watch = [&](std::string_view operation, std::string_view key) {
        if (operation == "get" && old.contains(key)) read.emplace(key);
      };
      return Status();
    });
    job();
    store.watch = nullptr;
    return read.size();
  }
};

TEST_F(InTheCommitQueue, ACompactionReadsOnlyTheManifestsThatItChanges) {
  EXPECT_EQ(OldManifestsReadBy([&] { EXPECT_EQ(Perform().files_in, 4); }), 4);
  EXPECT_EQ(ReadIds().size(), 25);
}

TEST_F(InTheCommitQueue, ADeleteReadsNoOldManifestAndSeesNewRows) {
  const iceberg::Schema schema = Current()->metadata.CurrentSchema();
  const iceberg::Expression condition = Must(iceberg::ParseExpression("id IN (5, 6)", schema));
  Must(Commit(Prepare("append", {catalog::WriteRows(Current()->files, ids, schema,
                                                    {{int64_t{6}}, {int64_t{7}}})})));
  const auto remove = [&] {
    tasks::Job job = catalog->jobs.New(table_id, "delete");
    auto run = Open();
    Must(DeleteRows(run, condition, catalog::kFromClient, job));
  };
  EXPECT_EQ(OldManifestsReadBy(remove), 0);
  const std::vector<int64_t> left = ReadIds();
  EXPECT_THAT(std::span(left).first(6), ElementsAre(1, 2, 3, 4, 7, 10));
}

TEST_F(Compaction, GivesWayToARollback) {
  const int64_t first = Current()->metadata.snapshots[0]->id;
  const tasks::Job job =
      RunWith([&] { Must(Commit({.updates = {iceberg::SetRef{"main", {first}}}})); });
  EXPECT_THAT(job.reason, HasSubstr("rolled back"));
  EXPECT_THAT(ReadIds(), ElementsAre(1));
}

TEST_F(Compaction, AStoreFaultBlamesNoFileAndLeavesNothing) {
  for (const auto& [operation, part] :
       {std::pair("get", "data/"), {"write", "data/"}, {"write", ".avro"}}) {
    store.Before(operation, part, [] { return Status(Unavailable("the disk is gone")); });
    EXPECT_THAT(Perform().error, HasSubstr("the disk is gone"));
    EXPECT_EQ(StoredDataFiles(), 4);
  }
  EXPECT_EQ(Perform().files_in, 4);
}

TEST_F(Compaction, StopsWhenCancelled) {
  control.cancelled = true;
  EXPECT_EQ(Perform().state, JobState::kCancelled);
  EXPECT_EQ(StoredDataFiles(), 4);
}

TEST_F(Compaction, SaysThatItWaitsForTheBudgetAndGoesOnOnceThereIsRoom) {
  Maintenance maintenance(*catalog, budget, {});
  catalog->runner.Start(tasks::Runner::Mode::kOneCommand);
  Budget::Share all = Must(budget.Take({Budget::Use::kShort, budget.all().memory}, {}));
  const std::string id = Must(maintenance.Request(table_id, {"compact", Compact})).id;
  tasks::JobView view;
  while (!view.job.finished_ms && !view.waits_for.contains("memory"))
    view = Must(catalog->runner.Watch(id, std::chrono::milliseconds(10)));
  EXPECT_EQ(view.job.state, JobState::kRunning);
  all.reset();
  EXPECT_EQ(Must(catalog->runner.Watch(id, std::chrono::minutes(1))).job.files_in, 4);
  catalog->runner.Join();
}

TEST_F(Compaction, IsParkedAfterTwoCrashesUntilItIsAskedFor) {
  for (const char* id : {"a", "b"}) {
    Must(catalog->jobs.Save(
        {.id = id, .table_id = table_id, .kind = "compact", .state = JobState::kRunning}));
    Must(catalog->cluster.Leave());
    Must(catalog->cluster.Join("seat"));
  }
  Maintenance maintenance(*catalog, budget, {});
  catalog->runner.Start(tasks::Runner::Mode::kOneCommand);
  const DueStatus due = Must(maintenance.StatusOf(table_id)).job_kinds.at(1).due;
  EXPECT_THAT(due.reason, HasSubstr("parked"));
  EXPECT_EQ(due.due_ms, clock.NowMs() + kHourMs);
  const std::string id = Must(maintenance.Request(table_id, {"compact", Compact})).id;
  EXPECT_EQ(Must(catalog->runner.Watch(id, std::chrono::minutes(1))).job.state,
            JobState::kSucceeded);
  catalog->runner.Join();
}

}  // namespace
}  // namespace firn::maintenance

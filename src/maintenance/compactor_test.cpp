// Compaction against writers, with the rival run while the files are being merged.
#include "maintenance/compactor.h"

#include "catalog/test_catalog.h"
#include "catalog/test_rows.h"
#include "iceberg/alter.h"
#include "maintenance/delete_merger.h"
#include "maintenance/delete_plan.h"
#include "maintenance/maintenance.h"
#include "maintenance/row_removal.h"
#include "table/read/deletes.h"
#include "table/read/projection.h"
#include "table/write/delete_files.h"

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
    return Must(maintenance::Run::Open(*catalog, table_id, {.requested = !yields, .yields = yields},
                                       {2, 256 * kMiB, folder.path()}, control));
  }

  tasks::Job Perform() {
    tasks::Job job = catalog->jobs.New(table_id, "compact");
    auto run = Open();
    Must(Maintainer(*catalog, budget).Perform(job, control, [&] { return Compact(run, job); }));
    return job;
  }

  tasks::Job Merge() {
    tasks::Job job = catalog->jobs.New(table_id, kMergeDeletes);
    tasks::JobControl own;
    auto run = Must(maintenance::Run::Open(*catalog, table_id, {.requested = true}, {2}, own));
    Must(Maintainer(*catalog, budget).Perform(job, own, [&] { return MergeDeletes(run, job); }));
    return job;
  }

  void Alter(const iceberg::Alteration& change) {
    Must(Commit({.updates = Must(iceberg::UpdatesToAlter(Current()->metadata, change))}));
  }

  iceberg::DataFile AppendAll(const std::vector<catalog::Values>& rows) {
    iceberg::DataFile file =
        catalog::WriteRows(Current()->files, ids, Current()->metadata.CurrentSchema(), rows);
    Must(Commit(Prepare("append", {file})));
    return file;
  }

  // With the columns id and _row_id.
  std::vector<catalog::FoundRow> FindRows() const {
    const catalog::TablePtr table = Current();
    iceberg::Schema schema = table->metadata.CurrentSchema();
    schema.fields.push_back({table::kRowIdId, "_row_id", {iceberg::TypeId::kLong}});
    return catalog::ReadSnapshot(catalog->tables.ManifestsOf(*table), table->metadata.Head(),
                                 schema);
  }

  // Deletes the row by its position, as an engine would in the table's format.
  catalog::CommitRequest PrepareDelete(int64_t id) {
    const std::vector<catalog::FoundRow> rows = FindRows();
    const catalog::FoundRow& row = *std::ranges::find(
        rows, id, [](const catalog::FoundRow& each) { return std::get<int64_t>(each.values[0]); });
    const catalog::TablePtr table = Current();
    if (table->metadata.format_version < 3)
      return Prepare("delete", {WritePositionDelete(row.file, row.position)});
    const table::Manifests reader = catalog->tables.ManifestsOf(*table);
    const table::ScanTask task =
        *Must(table::LiveFiles::Of(reader, table->metadata.Head())).Find(row.file.path);
    std::vector<iceberg::Positions> dead = Must(table::FindDeleted(reader, {&task, 1}, {}));
    dead[0].Add(row.position);
    std::set<std::string> replaced;
    for (const table::EntryPtr& each : task.deletes) {
      if (each->file.IsVector()) replaced.insert(each->file.Identity());
    }
    return Prepare("delete", {Must(table::WriteVector(table->files, ids, row.file, dead[0]))},
                   replaced);
  }
  void Delete(int64_t id) { Must(Commit(PrepareDelete(id))); }

  int64_t DeleteFiles() { return Must(PlanCompaction(Open())).totals.delete_files; }

  size_t StoredDataFiles() {
    return Must(store.List(Current()->files.Key("data/"), "", 99)).size();
  }

  std::vector<iceberg::DataFile> files;
  bool yields = false;  // As automatic maintenance does.
  tasks::JobControl control;
  Budget budget;
};

TEST_F(Compaction, KeepsWhatIsAppendedMeanwhile) {
  EXPECT_EQ(RunWith([&] { Append(5); }).state, JobState::kSucceeded);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_EQ(Must(PlanCompaction(Open())).totals.data_files, 2);
}

TEST_F(Compaction, WaitsForAnEngineThatHasOnlyLoadedTheTableAndThenCommits) {
  Alter({.set = {{"firn.compaction.max-delay", "0s"}}});
  yields = true;
  clock.sleep_advances = true;
  int64_t loaded_ms = 0;
  const tasks::Job job = RunWith([&] {
    loaded_ms = clock.NowMs();
    EXPECT_TRUE(Must(catalog->claims.NoteLoad({table_id, "spark"}, true)));
  });
  EXPECT_GT(job.finished_ms, loaded_ms);
  EXPECT_EQ(job.files_in, 4);
  EXPECT_FALSE(job.details.contains("discarded_files"));
}

TEST_F(Compaction, DoesNotBringBackAFileThatIsDeletedMeanwhile) {
  const tasks::Job job = RunWith([&] { Must(Commit(Prepare("delete", {}, {files[0].path}))); });
  EXPECT_EQ(job.details.at("deletes_carried"), 1);
  EXPECT_THAT(ReadIds(), ElementsAre(2, 3, 4));
}

TEST_F(Compaction, SaysWhatItThrewAwayWhereItMayNotWriteDeletes) {
  Alter({.set = {{"write.delete.mode", "copy-on-write"}}});
  const tasks::Job job = RunWith([&] { Must(Commit(Prepare("delete", {}, {files[0].path}))); });
  EXPECT_EQ(job.files_in, 3);  // At its second try.
  EXPECT_THAT(job.details.at("summary").as_string().c_str(),
              HasSubstr(", but threw away 1 new file"));
  EXPECT_THAT(ReadIds(), ElementsAre(2, 3, 4));
  EXPECT_EQ(StoredDataFiles(), 5);
}

TEST_F(Compaction, DoesNotLoseRowsThatAreRestoredMeanwhile) {
  AppendAll({{int64_t{5}}, {int64_t{6}}});
  const iceberg::DataFile deletes = WritePositionDelete(files[1], 0);
  Must(Commit(Prepare("delete", {deletes})));
  RunWith([&] { Must(Commit(Prepare("overwrite", {}, {deletes.Identity()}))); });
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 5, 6));
}

// Each case has a format and a strategy. The ids run from 1 to 10, and 9 has been deleted.
class RowChanges : public Compaction,
                   public testing::WithParamInterface<std::tuple<int, const char*>> {
 protected:
  RowChanges() {
    const auto [format, strategy] = GetParam();
    if (format == 3) Must(Commit({.updates = {iceberg::UpgradeFormatVersion{3}}}));
    Alter({.sort_by = "id desc", .set = {{"firn.compaction.strategy", strategy}}});
    AppendAll({{int64_t{9}}, {int64_t{5}}, {int64_t{8}}});
    AppendAll({{int64_t{6}}, {int64_t{10}}, {int64_t{7}}});
    Delete(9);
  }

  std::map<iceberg::Value, iceberg::Value> RowIds() const {
    std::map<iceberg::Value, iceberg::Value> by_id;
    for (const catalog::FoundRow& row : FindRows()) by_id[row.values[0]] = row.values[1];
    return by_id;
  }
};
INSTANTIATE_TEST_SUITE_P(, RowChanges,
                         testing::Combine(testing::Values(2, 3),
                                          testing::Values("binpack", "sort", "z-order")));

TEST_P(RowChanges, AreCarriedOverBeforeAndInTheCommitQueue) {
  const auto before = RowIds();
  const tasks::Job job = RunWith([&] {
    Delete(8);
    Must(Commit(Prepare("delete", {}, {files[2].path})));
    // The job is then storing what it has carried over so far.
    store.Before("write", "deletes-", [&] {
      Delete(5);
      Delete(10);
      return Status();
    });
  });
  EXPECT_EQ(job.details.at("deletes_carried"), 4);
  EXPECT_FALSE(job.details.contains("discarded_files"));
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 4, 6, 7));
  EXPECT_EQ(Must(PlanCompaction(Open())).totals.data_files, 1);
  EXPECT_TRUE(std::ranges::includes(before, RowIds()));
}

TEST_P(RowChanges, AreCarriedOverAfterTheirConversion) {
  Must(Commit(Prepare("delete", {WriteEqualityDelete(5)})));
  const tasks::Job job = RunWith([&] {
    Must(Commit(Prepare("delete", {WriteEqualityDelete(10)})));
    EXPECT_EQ(Merge().details.at("equality_files_converted"), 2);
  });
  EXPECT_EQ(job.details.at("deletes_carried"), 1);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 6, 7, 8));
}

TEST_P(RowChanges, AreKeptByAConversionThatTheyOvertake) {
  Must(Commit(Prepare("delete", {WriteEqualityDelete(5), WriteEqualityDelete(9)})));
  store.Before("write", "deletes-", [&] {
    Delete(8);
    return Status();
  });
  EXPECT_EQ(Merge().state, JobState::kSucceeded);
  EXPECT_THAT(ReadIds(), ElementsAre(1, 2, 3, 4, 6, 7, 10));
  EXPECT_EQ(Must(PlanCompaction(Open())).totals.deletes, 3);
}

class Conversion : public Compaction {
 protected:
  // Another engine's compaction, which has read the table before `read_at`'s successor.
  catalog::CommitRequest PrepareRewrite(int64_t read_at) {
    const catalog::TablePtr table = Current();
    const table::SnapshotChange change{.operation = "replace",
                                       .added = {WriteRow(2)},
                                       .data_sequence_number = read_at,
                                       .removed = {files[1].path}};
    return {.updates = Must(table::ExtendBranch(catalog->tables.ManifestsOf(*table), change, ids,
                                                clock.NowMs()))};
  }
};

TEST_F(Conversion, GivesWayToARewriteThatCountsOnItsEqualityDeletes) {
  const int64_t read_at = Current()->metadata.last_sequence_number;
  Must(Commit(Prepare("delete", {WriteEqualityDelete(2)})));
  store.Before("write", "deletes-", [&] {
    Must(Commit(PrepareRewrite(read_at)));
    return Status();
  });
  EXPECT_THAT(Merge().reason, HasSubstr("it gave way and threw away 1 new file"));
  EXPECT_THAT(ReadIds(), ElementsAre(1, 3, 4));
}

TEST_F(Conversion, RefusesSuchARewriteAfterwards) {
  Maintenance maintenance(*catalog, budget, {.automatic = false});
  features.Add(maintenance);
  const int64_t read_at = Current()->metadata.last_sequence_number;
  Must(Commit(Prepare("delete", {WriteEqualityDelete(2)})));
  Merge();
  EXPECT_THAT(Commit(PrepareRewrite(read_at)),
              FailsWith(ErrorKind::kConflict, "would bring deleted rows back"));
  EXPECT_THAT(ReadIds(), ElementsAre(1, 3, 4));
}

TEST_F(Conversion, AnswersAStaleVectorWithAConflict) {
  Must(Commit({.updates = {iceberg::UpgradeFormatVersion{3}}}));
  AppendAll({{int64_t{5}}, {int64_t{6}}, {int64_t{7}}});
  Must(Commit(Prepare("delete", {WriteEqualityDelete(5)})));
  const catalog::CommitRequest stale = PrepareDelete(6);
  Merge();
  EXPECT_THAT(Commit(stale), FailsWith(ErrorKind::kConflict, "could not rebase"));
}

TEST_F(Compaction, DeleteFilesAndNewFilesAreMergedBesideALongOne) {
  std::vector<catalog::Values> rows;
  for (int64_t id = 100; id < 200; ++id) rows.push_back({id});
  AppendAll(rows);
  // The deletes come as another engine's would.
  Alter({.set = {{"firn.compaction.writer-pause", "0s"}}});
  const tasks::HeldLease lease = Must(catalog->cluster.Take({RewriteLease(table_id)}));
  const tasks::Job job = RunWith([&] {
    tasks::Job running = Must(catalog->jobs.Running(table_id)).at(0);
    running.details["sequence_number"] = Current()->metadata.last_sequence_number;
    Must(catalog->jobs.Save(running));
    for (int64_t id = 100; id < 108; ++id) {
      Append(id + 100);
      Delete(id);
    }
    Maintainer::Pass pass{.is_merge = true};
    tasks::JobControl own;
    Must(Maintainer(*catalog, budget).RunDue(Must(catalog->tables.FindById(table_id)), own, pass));
    EXPECT_EQ(Must(PlanCompaction(Open())).totals.data_files, 5 + 1);
    EXPECT_EQ(DeleteFiles(), 1);
  });
  EXPECT_EQ(job.details.at("deletes_carried"), 8);
  EXPECT_EQ(ReadIds().size(), 104);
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

#include <future>

#include "catalog/test_catalog.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::catalog {
namespace {

using Adopting = CatalogTest;

TEST_F(Adopting, WaivesTheChecksOnlyForMetadataThatIsBroken) {
  const std::string older = Current()->metadata_location;
  Append(1);
  const TableRecord record = Must(catalog->tables.FindById(table_id));
  // Another server's, whose cache is empty.
  Catalog other(catalog->context, kMiB);
  store.Before("get", record.metadata_path, [] { return Unavailable("the store is away"); });
  EXPECT_THAT(other.committer.Adopt(record, older), FailsWith(ErrorKind::kUnavailable, "is away"));
  store.Before("get", record.metadata_path, [] { return NotFound("it is gone"); });
  EXPECT_EQ(Must(other.committer.Adopt(record, older))->metadata_location, older);
}

using OwnSnapshots = CatalogTest;

TEST_F(OwnSnapshots, OnlyTheNewestAreRemembered) {
  Must(database->Write([&](db::Session& session) -> Status {
    for (int64_t id = 1; id <= 1100; ++id) {
      const OwnSnapshot own{id, id, id - 1, "list"};
      FIRN_TRY(RecordOwnSnapshots(session, table_id, {&own, 1}, clock.NowMs() + id));
    }
    return {};
  }));
  const std::set<int64_t> kept = Must(OwnSnapshotIds(*database, table_id));
  EXPECT_EQ(kept.size(), 1000);
  EXPECT_EQ(*kept.begin(), 101);
}

class ManyForeignFiles : public CatalogTest {
 protected:
  ManyForeignFiles() {
    std::vector<iceberg::DataFile> files(2500);
    for (size_t i = 0; i < files.size(); ++i) files[i] = Foreign(std::to_string(i));
    Must(Commit(Prepare("append", std::move(files))));
    const TablePtr table = Current();
    old_manifest = Must(table->files.PathOf(
        Must(catalog->tables.ManifestsOf(*table).List(table->metadata.Head()))->front().path));
  }

  static iceberg::DataFile Foreign(const std::string& name) {
    iceberg::DataFile file;
    file.path = "s3://elsewhere/" + name;
    file.format = "PARQUET";
    file.size = file.record_count = 1;
    return file;
  }

  std::string old_manifest;
  table::ManifestCache empty_cache{kMiB};
  Catalog cold{{*database, warehouse, empty_cache, clock, ids, features}, kMiB};
};

TEST_F(ManyForeignFiles, AreSearchedWhileOthersCommit) {
  const CommitRequest request = Prepare("append", {Foreign("new")});
  std::future<Result<TablePtr>> rival;
  store.Before("get", old_manifest, [&] {
    rival = std::async(std::launch::async, [&] {
      return cold.committer.Commit(table_id, {.updates = {iceberg::SetProperties{{{"a", "b"}}}}});
    });
    EXPECT_EQ(rival.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    return Status();
  });
  const TablePtr table = Must(cold.committer.Commit(table_id, request));
  EXPECT_EQ(table->metadata.snapshots.size(), 2);
  EXPECT_TRUE(table->metadata.properties.contains("a"));
}

TEST_F(ManyForeignFiles, CannotBeAddedAgain) {
  EXPECT_THAT(Commit(Prepare("append", {Foreign("7")})),
              FailsWith(ErrorKind::kInvalid, "is in the table already"));
}

TEST_F(ManyForeignFiles, CannotGetOneThatARivalAddsDuringTheSearch) {
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const iceberg::Snapshot snapshot = FIRN_TRY(table::WriteSnapshot(
        catalog->tables.ManifestsOf(*Current()), now.metadata().Head(),
        {.operation = "append", .added = {Foreign("new")}}, ids, clock.NowMs()));
    return {{iceberg::AddSnapshot{snapshot}, iceberg::SetRef{"main", {snapshot.id}}}};
  };
  store.Before("get", old_manifest, [&] {
    Must(Commit(Prepare("append", {Foreign("new")})));
    return Status();
  });
  EXPECT_THAT(cold.committer.Commit(table_id, {.build = build}),
              FailsWith(ErrorKind::kInvalid, "is in the table already"));
}

}  // namespace
}  // namespace firn::catalog

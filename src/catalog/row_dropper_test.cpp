// Two passes of a RowDropper, with a rival's commit between them, which takes a catalog.
#include "table/write/row_dropper.h"

#include "catalog/test_catalog.h"
#include "catalog/test_rows.h"

namespace firn::table {
namespace {

using testing::ElementsAre;

class TwoPasses : public catalog::CatalogTest {
 protected:
  // Drops the ids 0, 10 and 20, which are the first rows of three files.
  TwoPasses() {
    for (const int64_t id : {0, 10, 20}) {
      files.push_back(catalog::WriteRows(Current()->files, ids, Current()->metadata.CurrentSchema(),
                                         {{id}, {id + 1}, {id + 2}}));
      rows[files.back().path].Add(0);
    }
    Must(Commit(Prepare("append", files)));
    EXPECT_EQ(Pass(), 3);
  }

  int64_t Pass() {
    const catalog::TablePtr now = Current();
    const Manifests table = catalog->tables.ManifestsOf(*now);
    change = {};
    Must(live.MoveTo(table, now->metadata.Head()));
    return Must(dropper.Drop(table, live, rows, change));
  }

  std::vector<int64_t> IdsAfterCommit() {
    Must(Commit(Prepare("delete", change.added, change.removed)));
    return ReadIds();
  }

  const Settings settings;
  RowDropper dropper{settings, ids, {}, [](int64_t) { return Status(); }};
  std::vector<iceberg::DataFile> files;
  RowsByFile rows;
  LiveFiles live;
  SnapshotChange change;
};

TEST_F(TwoPasses, ARivalsDeleteOfOtherRowsCostsNoNewFile) {
  Must(Commit(Prepare("delete", {WritePositionDelete(files[1], 1)})));
  EXPECT_EQ(Pass(), 3);
  EXPECT_EQ(dropper.written().size(), 1U);
  EXPECT_THAT(IdsAfterCommit(), ElementsAre(1, 2, 12, 21, 22));
}

TEST_F(TwoPasses, ARowThatARivalDeletedIsNotDeletedAgain) {
  Must(Commit(Prepare("delete", {WritePositionDelete(files[1], 0)})));
  EXPECT_EQ(Pass(), 2);
  EXPECT_EQ(change.added.at(0).record_count, 2);
  EXPECT_THAT(IdsAfterCommit(), ElementsAre(1, 2, 11, 12, 21, 22));
}

TEST_F(TwoPasses, AFileThatARivalRemovedIsNotNamed) {
  Must(Commit(Prepare("delete", {}, {files[0].path, files[2].path})));
  EXPECT_EQ(Pass(), 1);
  EXPECT_EQ(change.added.at(0).referenced_data_file, files[1].path);
  EXPECT_THAT(IdsAfterCommit(), ElementsAre(11, 12));
}

TEST_F(TwoPasses, AFileGoesIfARivalTookItsOtherRows) {
  Must(Commit(Prepare("delete", {WritePositionDelete(files[1], 1), WriteEqualityDelete(12)})));
  EXPECT_EQ(Pass(), 3);
  EXPECT_TRUE(change.removed.contains(files[1].path));
  EXPECT_THAT(IdsAfterCommit(), ElementsAre(1, 2, 21, 22));
}

TEST_F(TwoPasses, ADeleteFileIsKeptForAFileThatItsBoundsDoNotName) {
  IdsAfterCommit();
  Pass();
  std::ranges::sort(files, {}, &iceberg::DataFile::path);
  SnapshotChange removal{.removed = {files[0].path, files[2].path}};
  EXPECT_EQ(live.Complete(removal), 0);
  removal.removed.insert(files[1].path);
  EXPECT_EQ(live.Complete(removal), 1);
}

}  // namespace
}  // namespace firn::table

// Work on many files takes few statements and short transactions, and survives a crash between two.
#include "catalog/files/ledger.h"

#include <filesystem>

#include "catalog/test_catalog.h"

namespace firn::catalog {
namespace {

constexpr int64_t kManyFiles = 3500;

class ManyFiles : public CatalogTest {
 protected:
  ManyFiles() {
    const iceberg::DataFile model = WriteRow(0);
    const Path stored = folder.path() / "objects" / PlaceOf(model).Key();
    for (int64_t i = 0; i < kManyFiles; ++i) {
      const std::string suffix = fmt::format(".{:04}", i);
      std::filesystem::create_hard_link(stored, stored.string() + suffix);
      files.push_back(model);
      files.back().path += suffix;
    }
  }

  void ExpectBulk(std::string_view what, const std::function<void()>& work) {
    database->statements = 0;
    database->most_values_in_a_write = 0;
    work();
    EXPECT_LT(database->statements, kManyFiles / 10) << what;
    EXPECT_LT(database->most_values_in_a_write, 11 * db::kRowsPerWrite) << what;
  }

  // Runs `action` before the write that comes after so many more.
  void AfterWrites(int count, std::function<Status()> action) {
    database->before_write = [count, action = std::move(action)] mutable {
      return count-- == 0 ? action() : Status();
    };
  }

  int64_t RowsIn(std::string_view name) {
    return Must(database->QueryOne(fmt::format("SELECT COUNT(*) FROM {}", name)))->Int(0);
  }

  void ExpectCounted(int64_t count) {
    EXPECT_EQ(RowsIn("live_files"), count);
    EXPECT_EQ(Must(catalog->ledger.Partitions(table_id)).at(0).counts.data_files, count);
  }

  std::vector<iceberg::DataFile> files;
};

TEST_F(ManyFiles, TakeFewStatementsFromCommitToPurge) {
  ExpectBulk("commit", [&] { Must(Commit(Prepare("append", files))); });
  EXPECT_THAT(catalog->guard.Remove(PlaceOf(files.back())),
              FailsWith(ErrorKind::kForbidden, "needed"));
  ExpectBulk("catch up", [&] { Must(catalog->ledger.CatchUp(table_id)); });
  ExpectCounted(kManyFiles);

  NoncurrentFiles noncurrent;
  Checksums checksums;
  std::vector<std::string> uris;
  for (const iceberg::DataFile& file : files) {
    const std::string path = file.path.substr(file.path.find("data/"));
    noncurrent[path] = {1, 2};
    checksums[path] = "00ff";
    uris.push_back(file.path);
  }
  ExpectBulk("checksums", [&] {
    Must(database->Write(
        [&](db::Session& session) { return RecordChecksums(session, table_id, checksums); }));
  });
  EXPECT_EQ(RowsIn("referenced_files WHERE crc64 = '00ff'"), kManyFiles);
  ExpectBulk("prune", [&] { Must(catalog->ledger.PruneReferences(*Current(), {})); });
  ExpectBulk("sweep", [&] { Must(catalog->leftovers.EndSweep(table_id, noncurrent, 0)); });
  EXPECT_EQ(std::ssize(Must(catalog->leftovers.Noncurrent(table_id))), kManyFiles);
  ExpectBulk("remove", [&] { catalog->guard.Discard(Current()->files, uris); });
  EXPECT_EQ(RowsIn("tombstones WHERE pending = 0"), kManyFiles);
  EXPECT_EQ(RowsIn("noncurrent_files"), 0);
  ExpectBulk("purge", [&] { Must(catalog->ledger.Forget(table_id)); });
  EXPECT_EQ(RowsIn("live_files"), 0);
}

TEST_F(ManyFiles, ACommitLosesToADeleteBetweenItsTransactions) {
  const CommitRequest request = Prepare("append", files);
  AfterWrites(1, [&] {
    EXPECT_THAT(catalog->guard.Remove(PlaceOf(files.front())),
                FailsWith(ErrorKind::kForbidden, "needed"));
    return catalog->guard.Remove(PlaceOf(files.back()));
  });
  EXPECT_THAT(Commit(request), FailsWith(ErrorKind::kInvalid, ".3499"));
  EXPECT_EQ(Current()->metadata.Head(), nullptr);
}

TEST_F(ManyFiles, NoPruningBetweenACommitsTransactionsFreesItsFiles) {
  const CommitRequest request = Prepare("append", files);
  AfterWrites(2, [&] { return catalog->ledger.PruneReferences(*Current(), {}); });
  Must(Commit(request));
  EXPECT_THAT(catalog->guard.Remove(PlaceOf(files.front())),
              FailsWith(ErrorKind::kForbidden, "needed"));
}

TEST_F(ManyFiles, TheLedgerEndsRightAfterACrashOrARival) {
  Append(1);
  Must(catalog->ledger.CatchUp(table_id));
  Must(Commit(Prepare("append", files)));
  AfterWrites(1, [] { return Status(Unavailable("the server died")); });
  EXPECT_THAT(catalog->ledger.CatchUp(table_id), FailsWith(ErrorKind::kUnavailable, "died"));
  // The ledger has the first of these by now, though no snapshot that it counted does.
  Must(Commit(Prepare("delete", {}, {files[0].path, files[3000].path})));
  Catalog other(catalog->context, kMiB);
  AfterWrites(2, [&] {
    Must(Commit(Prepare("delete", {}, {files[1].path, files[3001].path})));
    return other.ledger.CatchUp(table_id).transform([](const auto&) {});
  });
  Must(catalog->ledger.CatchUp(table_id));
  ExpectCounted(1 + kManyFiles - 4);
}

}  // namespace
}  // namespace firn::catalog

#include "db/database.h"

#include "base/parallel.h"
#include "base/test_support.h"
#include "db/migrations.h"
#include "db/sqlite.h"
#include "db/test_database.h"

namespace firn::db {
namespace {

constexpr std::string_view kScripts[] = {"CREATE TABLE t (a TEXT)", "ALTER TABLE t ADD b BIGINT",
                                         "CREATE TABLE u (a TEXT); THIS IS NOT SQL"};

TEST(Migrate, AppliesEachScriptOnceAndWholeOrNotAtAll) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  const auto migrate = [&](size_t count) {
    return Migrate(*database, {"test", std::span(kScripts, count)});
  };
  Must(migrate(1));
  Must(database->Execute("INSERT INTO t VALUES (?)", {"it's kept"}));
  Must(migrate(2));
  Must(migrate(2));
  EXPECT_THAT(migrate(3), FailsWith(ErrorKind::kUnavailable, "test migration 3"));
  EXPECT_THAT(database->Query("SELECT * FROM u"),
              FailsWith(ErrorKind::kUnavailable,
                        database->IsShared() ? "does not exist" : "no such table"));
  EXPECT_THAT(migrate(1), FailsWith(ErrorKind::kUnsupported, "upgrade firn"));
  const Row row = *Must(database->QueryOne("SELECT a, b FROM t"));
  EXPECT_EQ(row.Text(0), "it's kept");
  EXPECT_EQ(row.OptionalInt(1), std::nullopt);
}

TEST(Text, IsAnyBytesInTheirOrder) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(Migrate(*database, {"test", std::span(kScripts, 2)}));
  const std::vector<std::string> texts{"", "B", std::string("a\0b", 3), "a?", "b\\x41", "\xff"};
  for (const std::string& text : texts)
    Must(database->Execute("INSERT INTO t VALUES (?, ?)", {text, INT64_MIN}));
  std::vector<std::string> found;
  for (const Row& row :
       Must(database->Query("SELECT a FROM t WHERE b = ? ORDER BY a", {INT64_MIN})))
    found.push_back(row.Text(0));
  EXPECT_EQ(found, texts);
}

TEST(Write, KeepsOrUndoesEachOfManyAtOnce) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(database->Execute("CREATE TABLE t (n BIGINT)"));
  Must(ParallelFor(600, 16, [&](size_t i) -> Status {
    const auto n = static_cast<int64_t>(i);
    const Status written = database->Write([&](Session& session) -> Status {
      FIRN_TRY(session.Execute("INSERT INTO t VALUES (?)", {n}));
      if (n % 5 == 0) throw std::runtime_error("it broke");
      return n % 3 == 0 ? Conflict("it refuses") : Status();
    });
    EXPECT_EQ(written.has_value(), n % 5 != 0 && n % 3 != 0) << n;
    // Another connection sees only what is committed.
    EXPECT_EQ(FIRN_TRY(database->Query("SELECT 1 FROM t WHERE n = ?", {n})).size(),
              written ? 1 : 0);
    return {};
  }));
  EXPECT_EQ(Must(database->QueryOne("SELECT count(*) FROM t"))->Int(0), 320);
}

TEST(WriteFor, LosesNoUpdateUnderAnyMixOfKeys) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(database->Write([](Session& session) {
    return session.Script(
        "CREATE TABLE t (k TEXT, n BIGINT); INSERT INTO t VALUES ('a', 0), ('b', 0)");
  }));
  const Keys both{"a", "b"};
  const Keys mixes[] = {{"a"}, {"b"}, both, {"b", "a"}, {}};
  Must(ParallelFor(300, 16, [&](size_t i) -> Status {
    const Keys& keys = mixes[i % 5];
    const bool refuses = i % 3 == 0;
    const Status written = database->WriteFor(keys, [&](Session& session) -> Status {
      for (const std::string& key : keys.empty() ? both : keys) {
        const int64_t n = FIRN_TRY(session.QueryOne("SELECT n FROM t WHERE k = ?", {key}))->Int(0);
        FIRN_TRY(session.Send("UPDATE t SET n = ? WHERE k = ?", {n + 1, key}));
      }
      return refuses ? Conflict("it refuses") : Status();
    });
    EXPECT_EQ(written.has_value(), !refuses) << i;
    return {};
  }));
  for (const Row& row : Must(database->Query("SELECT n FROM t"))) EXPECT_EQ(row.Int(0), 160);
}

TEST(Send, AFailureUndoesTheWholeWrite) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(database->Execute("CREATE TABLE t (n BIGINT PRIMARY KEY)"));
  const auto insert = [&](std::vector<int64_t> numbers) {
    return database->WriteFor({"a"}, [&](Session& session) -> Status {
      for (const int64_t n : numbers) FIRN_TRY(session.Send("INSERT INTO t VALUES (?)", {n}));
      return {};
    });
  };
  Must(insert({1}));
  EXPECT_THAT(insert({2, 1, 3}), FailsWith(ErrorKind::kUnavailable, "the database failed"));
  Must(insert({4}));
  EXPECT_EQ(Must(database->QueryOne("SELECT CAST(SUM(n) AS BIGINT) FROM t"))->Int(0), 5);
  EXPECT_EQ(database->BrokenConnections(), 0);
}

TEST(Require, ARefusalUndoesItsOwnWorkAndNoOther) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(database->Execute("CREATE TABLE t (n BIGINT)"));
  Must(ParallelFor(300, 16, [&](size_t i) -> Status {
    const auto n = static_cast<int64_t>(i);
    const bool holds = i % 3 != 0;
    const Status written = database->WriteFor({"a"}, [&](Session& session) -> Status {
      FIRN_TRY(session.Send("INSERT INTO t VALUES (?)", {n}));
      FIRN_TRY(session.Require("UPDATE t SET n = n WHERE n = ?", {holds ? n : -1}, Conflict("no")));
      // The refusal may show here, and must hold even if nobody looks.
      if (i % 2 == 0) std::ignore = session.Query("SELECT 1");
      return {};
    });
    EXPECT_TRUE(holds ? written.has_value() : Is(written, ErrorKind::kConflict)) << i;
    return {};
  }));
  EXPECT_EQ(Must(database->QueryOne("SELECT count(*) FROM t"))->Int(0), 200);
}

TEST(Bulk, ReachesEachRowOnceAtAnyCount) {
  const TempFolder folder;
  const auto database = OpenTestDatabase(folder.path() / "db");
  Must(database->Execute("CREATE TABLE t (part BIGINT, n BIGINT)"));
  for (const int64_t count : {0, 1, 3, 4, 255, 256, 1000}) {
    std::vector<Parameter> numbers;
    std::vector<Parameter> rows;
    for (int64_t n = 0; n < count; ++n) {
      numbers.emplace_back(n);
      rows.insert(rows.end(), {count, n});
    }
    Must(database->Write([&](Session& session) -> Status {
      FIRN_TRY((Bulk{"INSERT INTO t VALUES {}", {}, "(?, ?)"}.Send(session, rows)));
      const Bulk select{"SELECT n FROM t WHERE part = ? AND n IN ({}) AND n >= ?",
                        {count, int64_t{1}}};
      EXPECT_EQ(std::ssize(FIRN_TRY(select.Query(session, numbers))),
                std::max<int64_t>(count - 1, 0));
      return {};
    }));
  }
}

TEST(Write, AcknowledgesNothingThatAnothersFullDiskRollsBack) {
  const TempFolder folder;
  const auto database = Must(OpenSqlite(folder.path() / "db"));
  Must(database->Execute("CREATE TABLE t (n BIGINT, filler BLOB)"));
  Must(database->Execute("PRAGMA max_page_count = 100"));
  Must(ParallelFor(400, 16, [&](size_t i) -> Status {
    const auto n = static_cast<int64_t>(i);
    const int64_t size = n % 7 == 0 ? 10'000'000 : 1;
    const auto written = database->Execute("INSERT INTO t VALUES (?, randomblob(?))", {n, size});
    EXPECT_TRUE(written ? size == 1 : Is(written, ErrorKind::kUnavailable)) << n;
    EXPECT_EQ(FIRN_TRY(database->Query("SELECT 1 FROM t WHERE n = ?", {n})).size(),
              written ? 1 : 0);
    return {};
  }));
}

}  // namespace
}  // namespace firn::db

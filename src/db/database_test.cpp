#include "db/database.h"

#include "base/test_support.h"
#include "db/sqlite.h"

namespace firn::db {
namespace {

constexpr std::string_view kScripts[] = {"CREATE TABLE t (a TEXT)", "ALTER TABLE t ADD b BIGINT",
                                         "CREATE TABLE u (a TEXT); THIS IS NOT SQL"};

TEST(Migrate, AppliesEachScriptOnceAndWholeOrNotAtAll) {
  const TempFolder folder;
  const auto database = Must(OpenSqlite(folder.path() / "db"));
  const auto migrate = [&](size_t count) {
    return Migrate(*database, "test", std::span(kScripts, count));
  };
  Must(migrate(1));
  Must(database->Execute("INSERT INTO t VALUES (?)", {"it's kept"}));
  Must(migrate(2));
  Must(migrate(2));
  EXPECT_THAT(migrate(3), FailsWith(ErrorKind::kUnavailable, "test migration 3"));
  EXPECT_THAT(database->Query("SELECT * FROM u"),
              FailsWith(ErrorKind::kUnavailable, "no such table"));
  EXPECT_THAT(migrate(1), FailsWith(ErrorKind::kUnsupported, "upgrade firn"));
  const Row row = *Must(database->QueryOne("SELECT a, b FROM t"));
  EXPECT_EQ(row.Text(0), "it's kept");
  EXPECT_EQ(row.OptionalInt(1), std::nullopt);
}

}  // namespace
}  // namespace firn::db

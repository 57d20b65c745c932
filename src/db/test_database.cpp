#include "db/test_database.h"

#include "base/test_support.h"
#include "base/text.h"
#include "db/postgres.h"
#include "db/sqlite.h"

namespace firn::db {

std::unique_ptr<Database> OpenTestDatabase(const Path& path) {
  const std::string url = Environment("FIRN_TEST_DB");
  if (url.empty()) return Must(OpenSqlite(path));
  const std::string schema = "s" + Hex(SecretBytes(8));
  auto database = Must(OpenPostgres(url + "?options=-csearch_path%3D" + schema));
  Must(database->Execute("CREATE SCHEMA " + schema));
  return database;
}

}  // namespace firn::db

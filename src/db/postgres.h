#pragma once

#include <memory>
#include <string>

#include "db/database.h"

namespace firn::db {

// `url` is libpq's, as in postgresql://USER@HOST/DATABASE. No error quotes its password.
Result<std::unique_ptr<Database>> OpenPostgres(const std::string& url);

// Fills `to`, a PostgreSQL database with the same tables, with all that a SQLite one holds, in
// one transaction. Returns how many rows that was.
Result<int64_t> CopyToPostgres(Database& sqlite, Database& to);

}  // namespace firn::db

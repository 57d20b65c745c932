#pragma once

#include <memory>

#include "base/file.h"
#include "db/database.h"

namespace firn::db {

// A fresh one: in the PostgreSQL that FIRN_TEST_DB names, or else SQLite at `path`.
std::unique_ptr<Database> OpenTestDatabase(const Path& path);

}  // namespace firn::db

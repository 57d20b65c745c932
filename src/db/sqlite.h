#pragma once

#include <memory>

#include "base/file.h"
#include "db/database.h"

namespace firn::db {

// Opens or creates the file, for its owner's eyes only. Every write is synced before it returns.
Result<std::unique_ptr<Database>> OpenSqlite(const Path& path);

}  // namespace firn::db

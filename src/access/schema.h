#pragma once

#include "db/database.h"

namespace firn::access {

Status MigrateAccess(db::Database& database);

}  // namespace firn::access

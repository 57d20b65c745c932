#pragma once

#include "db/database.h"

namespace firn::catalog {

Status MigrateCatalog(db::Database& database);

}  // namespace firn::catalog

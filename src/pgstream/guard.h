#pragma once

#include "catalog/feature.h"

namespace firn::pgstream {

// Keeps other writers from the rows and columns of a table that follows a source. It lets
// maintenance and erasures pass, and stops a table that is rolled back.
Status GuardCommit(db::Database& database, catalog::CheckedCommit& commit);

}  // namespace firn::pgstream

#pragma once

#include <atomic>
#include <string>

#include "catalog/catalog.h"

namespace firn::maintenance {

// Removes every file of a table that was dropped with purge. Safe to run again.
Status Purge(catalog::Catalog& catalog, const std::string& table_id,
             const std::atomic<bool>& cancelled);

}  // namespace firn::maintenance

// A key index goes when its data file leaves main, since it holds the keys of the file's rows.
#pragma once

#include <stop_token>

#include "catalog/tables.h"

namespace firn::catalog {

// How soon each server's own indexes follow a change, such as another server's erasure.
inline constexpr int64_t kIndexUpkeepMs = 10 * kSecondMs;

Status PruneIndexes(const Tables& tables, const std::stop_token& stop);
// For one table, and also those of files that are still to be committed.
Status PruneErasedIndexes(const Tables& tables, const std::string& table_id);

}  // namespace firn::catalog

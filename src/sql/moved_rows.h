#pragma once

#include "table/write/row_dropper.h"

namespace firn::sql {

// For the files of `rows` that `before` has and `now` lacks: finds the same rows in the files that
// `now` has gained, as after a compaction, and puts those in their place. Rows are the same if all
// their values are, so it does not matter which of two equal ones it takes. False if one is gone.
Result<bool> FollowMovedRows(const table::Manifests& table, const table::LiveFiles& before,
                             const table::LiveFiles& now, const Resources& resources,
                             const std::function<Status()>& wanted, table::RowsByFile& rows);

}  // namespace firn::sql

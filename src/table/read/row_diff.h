#pragma once

#include <map>

#include "table/read/deletes.h"

namespace firn::table {

// Some rows of a data file.
struct FileRows {
  EntryPtr data;
  iceberg::Positions rows;
};
using RowDiff = std::map<std::string, FileRows>;  // By the files' URIs.

// The rows that are live in `snapshot`, and not at the same place in `other`. It reads no data
// file, so a row that a rewrite has moved counts too. Either snapshot may be null.
Result<RowDiff> RowsOnlyIn(const Manifests& table, const iceberg::Snapshot* snapshot,
                           const iceberg::Snapshot* other, const Resources& resources);

}  // namespace firn::table

#pragma once

#include "iceberg/expression.h"
#include "iceberg/positions.h"
#include "table/snapshot/manifests.h"

namespace firn::table {

// The rows of a file for which `condition` holds, whether or not they have been deleted. If the
// condition names whole keys by which the file has an index, it asks that. Else it reads the
// condition's columns, in the row groups whose statistics allow a match.
Result<iceberg::Positions> FindMatching(const Manifests& table, const iceberg::ManifestEntry& data,
                                        const iceberg::Expression& condition, int64_t memory);

}  // namespace firn::table

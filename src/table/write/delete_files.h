// Writes the two kinds of files that delete rows by their positions.
#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "table/read/deletes.h"
#include "table/settings.h"

namespace firn::table {

// Writes delete files of the table's format and granularity, caches their rows, and appends them to
// `added`, also after a failure. Each data file must have rows to delete, all of which exist.
// Vectors come in the order of `deletes`. For format 2 the data files must be of one partition.
Status WriteDeletes(const Manifests& table, const Settings& settings, IdSource& ids,
                    const Resources& resources, std::span<const RowsOfFile> deletes,
                    std::vector<iceberg::DataFile>& added);

// Writes one position delete file for distinct data files of one partition, given in any order,
// and appends it to `added`. Positions past the end of a data file are left out. If that leaves
// none, it writes nothing.
Status WritePositions(const TableFiles& files, Settings settings, IdSource& ids,
                      const Resources& resources, std::span<const RowsOfFile> deletes,
                      std::vector<iceberg::DataFile>& added);

// Stores the deletion vector of `data` in a file of its own, and returns its manifest entry.
Result<iceberg::DataFile> WriteVector(const TableFiles& files, IdSource& ids,
                                      const iceberg::DataFile& data,
                                      const iceberg::Positions& rows);

}  // namespace firn::table

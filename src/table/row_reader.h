// Reads a table's rows: deletes are worked out first, as positions, and then left out.
#pragma once

#include "iceberg/positions.h"
#include "table/file_reader.h"
#include "table/resources.h"
#include "table/scan.h"

namespace firn::table {

// For each task, the rows that its delete files delete. The tasks must be of one partition.
Result<std::vector<iceberg::Positions>> FindDeleted(const Manifests& table,
                                                    std::span<const ScanTask> tasks,
                                                    const Resources& resources);

// Calls `visit` with each data file's path and position in a position delete file.
Status ForEachDeletedPosition(const Manifests& table, const iceberg::DataFile& deletes,
                              int64_t memory,
                              const std::function<void(std::string_view, int64_t)>& visit);

// The rows of a file for which `condition` holds, whether or not they have been deleted.
Result<iceberg::Positions> FindMatching(const Manifests& table, const iceberg::DataFile& file,
                                        const iceberg::Expression& condition, int64_t memory);

// As ReadDataFile, but without the rows in `deleted`. The lineage columns of `target`, if it has
// them, hold what each row inherits where the file stores nothing.
Status ReadRows(const TableFiles& files, const iceberg::ManifestEntry& data,
                const iceberg::Positions& deleted, const ReadSchema& target, int64_t memory,
                const BatchSink& sink);

}  // namespace firn::table

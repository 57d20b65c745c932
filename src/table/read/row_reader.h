// Reads a table's rows: deletes are worked out first, as positions, and then left out.
#pragma once

#include "table/read/deletes.h"
#include "table/read/file_reader.h"

namespace firn::table {

// The rows of a file for which `condition` holds, whether or not they have been deleted. It reads
// only the condition's columns, in the row groups whose statistics allow a match.
Result<iceberg::Positions> FindMatching(const Manifests& table, const iceberg::DataFile& file,
                                        const iceberg::Expression& condition, int64_t memory);

// As ReadDataFile, but without the rows in `deleted`. The lineage columns of `target`, if it has
// them, hold what each row inherits where the file stores nothing.
Status ReadRows(const TableFiles& files, const iceberg::ManifestEntry& data,
                const iceberg::Positions& deleted, const ReadSchema& target, int64_t memory,
                const BatchSink& sink, const ReadScope& scope = {});

// The batch without the rows at `positions`, among which its first row is `first`.
Result<Batch> Without(const Batch& batch, std::span<const int64_t> positions, int64_t first = 0);

}  // namespace firn::table

// Reads a table's rows: deletes are worked out first, as positions, and then left out.
#pragma once

#include "table/read/deletes.h"
#include "table/read/file_reader.h"

namespace firn::table {

// As ReadDataFile, but without the rows in `deleted`. The lineage columns of `target`, if it has
// them, hold what each row inherits where the file stores nothing. So does kPositionId.
Status ReadRows(const TableFiles& files, const iceberg::ManifestEntry& data,
                const iceberg::Positions& deleted, const ReadSchema& target, int64_t memory,
                const BatchSink& sink, const ReadScope& scope = {});

// What ReadRows makes of a batch of the file, whose first row is at the position `first`.
Result<Batch> LiveRowsOf(const Batch& batch, const ReadSchema& target,
                         const iceberg::ManifestEntry& data, const iceberg::Positions& deleted,
                         int64_t first);

// As ReadDataFile, but only the rows at these positions, and only from the row groups that have
// any.
Status ReadRowsAt(const TableFiles& files, const iceberg::DataFile& file,
                  const iceberg::Positions& rows, const ReadSchema& target, int64_t memory,
                  const BatchSink& sink);

// Reads these columns of main's live rows, and perhaps not those that `filter` rules out.
using ColumnsSink = std::function<Status(const arrow::RecordBatch&, const iceberg::Schema&)>;
Status ReadColumns(const Manifests& table, const std::set<int32_t>& ids,
                   const iceberg::Expression& filter, const Resources& resources,
                   const ColumnsSink& sink);

// The batch without the rows at `positions`, among which its first row is `first`.
Result<Batch> Without(const Batch& batch, std::span<const int64_t> positions, int64_t first = 0);

}  // namespace firn::table

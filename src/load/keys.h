// Finding a table's rows by their keys.
#pragma once

#include "table/index/keys.h"
#include "table/read/row_reader.h"

namespace firn::load {

using table::KeyFilter;
using table::Keys;

// Reads these columns of main's live rows, and perhaps not those that `filter` rules out.
using ColumnsSink = std::function<Status(const arrow::RecordBatch&, const iceberg::Schema&)>;
Status ReadColumns(const table::Manifests& table, const std::set<int32_t>& ids,
                   const iceberg::Expression& filter, const Resources& resources,
                   const ColumnsSink& sink);

// Reads the rows at these positions of a data file, in order, and only the row groups that have
// any.
Status ReadRowsAt(const table::TableFiles& files, const iceberg::DataFile& file,
                  const iceberg::Positions& rows, const table::ReadSchema& columns, int64_t memory,
                  const table::BatchSink& sink);

}  // namespace firn::load

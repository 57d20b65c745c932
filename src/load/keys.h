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
// The same in a shape that the table need not have yet.
Status ReadInShape(const table::Manifests& table, const table::ReadSchema& columns,
                   const iceberg::Expression& filter, const Resources& resources,
                   const ColumnsSink& sink);

}  // namespace firn::load

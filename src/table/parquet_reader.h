#pragma once

#include <functional>

#include "table/projection.h"
#include "table/table_files.h"

namespace firn::table {

using BatchSink = std::function<Status(Batch)>;

// Streams all rows of a Parquet file, in order and in the shape of `target`, holding about
// `memory` bytes. kInvalid or kNotFound: the fault is the file's, and it is named. An error from
// `sink` is passed on as it is.
Status ReadParquet(const TableFiles& files, const iceberg::DataFile& file, const ReadSchema& target,
                   int64_t memory, const BatchSink& sink);

}  // namespace firn::table

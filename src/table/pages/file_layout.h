#pragma once

#include "table/pages/chunk_reader.h"
#include "table/read/projection.h"

namespace parquet {
class FileMetaData;
}

namespace firn::table {

// Finds each leaf of `target` among a file's columns, as a Projection would. Nothing if a value
// needs more than a widening, or an absent column is anything but a top-level one of nulls.
std::optional<std::vector<LeafSource>> MatchLeaves(const ReadSchema& target,
                                                   const parquet::FileMetaData& footer);
// For a file from outside, whose ids mean nothing. No column may be absent, and the sources ask
// for the checks that Arrow's validation would make.
std::optional<std::vector<LeafSource>> MatchLeavesByName(const ReadSchema& target,
                                                         const parquet::FileMetaData& footer);

}  // namespace firn::table

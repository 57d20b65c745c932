// What a table's metadata says of the number of distinct values in its columns.
#pragma once

#include <map>

#include "iceberg/table_metadata.h"

namespace firn::table {

// The type of the Puffin blobs that hold such a count, in their property "ndv".
inline constexpr std::string_view kThetaBlob = "apache-datasketches-theta-v1";

// The one of `files` that is for `snapshot`, or else for its nearest ancestor. Null if none is.
const iceberg::StatisticsFile* NearestStatistics(const iceberg::TableMetadata& table,
                                                 std::span<const iceberg::StatisticsFile> files,
                                                 const iceberg::Snapshot* snapshot);

// The descriptions of those of `blobs` that are theta sketches of one column, by its field id.
// `blobs` is a JSON array, from the table's metadata or from a Puffin file's footer.
std::map<int32_t, const Json*> ThetaBlobsAmong(const Json& blobs);
// A blob's property, if it is a whole number.
std::optional<int64_t> BlobProperty(const Json& blob, std::string_view name);

// By field id, without nulls. It reads no file. The counts are estimates, which may lag behind the
// snapshot, and they cover rows and values that a limited reader must not learn of.
std::map<int32_t, int64_t> DistinctCounts(const iceberg::TableMetadata& table,
                                          const iceberg::Snapshot* snapshot);

}  // namespace firn::table

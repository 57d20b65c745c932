// Iceberg's partition statistics file: for each partition, its rows, files and bytes.
#pragma once

#include "base/ids.h"
#include "table/snapshot/manifests.h"

namespace firn::table {

// False for a table that has no partitions, or whose partitions have values of two types.
bool CanHavePartitionStatistics(const iceberg::TableMetadata& table);

// Writes the file for `snapshot`. If firn has written one for another snapshot, it starts from that
// and reads only the manifests in which the two snapshots differ.
Result<iceberg::StatisticsFile> WritePartitionStatistics(const Manifests& table,
                                                         const iceberg::Snapshot& snapshot,
                                                         IdSource& ids);

}  // namespace firn::table

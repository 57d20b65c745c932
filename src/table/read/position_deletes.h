#pragma once

#include "table/read/deletes.h"

namespace firn::table {

// The part of FindDeleted that leaves out equality deletes, and so reads no data file.
Result<std::vector<iceberg::Positions>> FindDeletedByPosition(
    const Manifests& table, std::span<const ScanTask> tasks, const Resources& resources,
    const ChecksumLookup& checksum_of = {});

}  // namespace firn::table

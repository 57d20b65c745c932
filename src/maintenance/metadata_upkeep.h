#pragma once

#include "maintenance/run.h"

// Keeps planning quick: merges small manifests, regroups by partition those that every scan would
// have to read, and removes metadata files that have left the metadata log.
namespace firn::maintenance {

Result<DueStatus> MetadataDueStatus(const Run& run);
Status TidyMetadata(Run& run, tasks::Job& job);
// Removes the metadata files that have left the log, and returns their number.
Result<int64_t> TrimMetadata(const Run& run);

}  // namespace firn::maintenance

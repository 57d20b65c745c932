#pragma once

#include "maintenance/run.h"

namespace firn::maintenance {

// Plans and commits in parts until nothing is left. Deletes that arrive meanwhile are carried over
// to the outputs. Where that cannot be done the writer wins, and that bin alone is planned again.
Status Compact(Run& run, tasks::Job& job);

// If a long compaction of the table runs on any server: the sequence number of the snapshot that
// it reads. It leaves newer files alone, so those can be merged beside it.
Result<std::optional<int64_t>> LongCompactionReadsUpTo(const Run& run);

}  // namespace firn::maintenance

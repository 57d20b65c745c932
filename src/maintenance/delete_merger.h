#pragma once

#include "maintenance/run.h"

namespace firn::maintenance {

// Replaces the delete files that PlanDeleteMerge chooses by one position delete file for each
// partition, or in format 3 by vectors. It rewrites no data file.
Status MergeDeletes(Run& run, tasks::Job& job);

// Another engine's compaction gives its outputs the sequence number that it read, and counts on
// later equality deletes to reach them. If firn has converted such deletes since, the rows would
// come back, and the engine cannot see that. So this refuses the commit with kConflict.
Status RefuseOvertakenRewrite(const catalog::Context& context,
                              const catalog::CheckedCommit& commit);

}  // namespace firn::maintenance

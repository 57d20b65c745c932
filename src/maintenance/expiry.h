#pragma once

#include "maintenance/run.h"

// The job that removes lapsed refs and old snapshots. table/history/retention.h decides which.
namespace firn::maintenance {

Result<DueStatus> ExpiryDueStatus(const Run& run);
Status Expire(Run& run, tasks::Job& job);

// Thins out a stream's history in the same version as `commit`, if that is due, so that the history
// stays short between two runs of the job.
void ThinAfter(catalog::Catalog& catalog, catalog::CheckedCommit& commit);

}  // namespace firn::maintenance

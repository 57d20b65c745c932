#pragma once

#include <atomic>

#include "catalog/catalog.h"
#include "maintenance/compaction_plan.h"
#include "table/resources.h"

namespace firn::maintenance {

// Shared between a job and those who watch or stop it.
struct JobControl {
  std::atomic<int64_t> bytes_done = 0;
  std::atomic<int64_t> bytes_planned = 0;
  std::atomic<bool> cancelled = false;
};

// Carries out the plan, and any that must follow it, and fills in the job's state and figures.
// Where a writer has changed a bin's files meanwhile, the writer wins and the bin is discarded.
void Compact(catalog::Catalog& catalog, PlannedTable planned, table::Resources resources,
             JobControl& control, catalog::Job& job);

}  // namespace firn::maintenance

#pragma once

#include <string>

#include "base/sealer.h"
#include "maintenance/scheduler.h"
#include "workflows/erase.h"

namespace firn::workflows {

// Queues erasures, and takes them up again after a restart. A condition is stored only until its
// job ends, and only encrypted.
class Erasures {
 public:
  // The arguments must outlive it, and it must outlive the scheduler's jobs.
  Erasures(catalog::Catalog& catalog, const Sealer& sealer) : catalog_(catalog), sealer_(sealer) {}

  static Status Migrate(db::Database& database);
  // Takes up those whose job has ended unfinished, on any server. At a start, also those that
  // never got a job.
  Status Resume(maintenance::Scheduler& scheduler, bool at_start = true);
  Result<catalog::Job> Start(maintenance::Scheduler& scheduler, const catalog::TableVersion& table,
                             const std::string& condition, const access::Actor& actor = {},
                             Locks locks = Locks::kHold);

 private:
  Result<catalog::Job> Queue(maintenance::Scheduler& scheduler, const std::string& job_id,
                             const std::string& table_id, const std::string& hash);
  Status Work(maintenance::Run& run, catalog::Job& job);

  catalog::Catalog& catalog_;
  const Sealer& sealer_;
};

}  // namespace firn::workflows

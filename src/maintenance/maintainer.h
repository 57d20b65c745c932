#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "maintenance/job_kinds.h"

namespace firn::maintenance {

// Held by each job that rewrites or removes a table's files, so that they run one at a time.
std::string RewriteLease(std::string_view table_id);

// Decides which of a table's jobs are due, and does them. It has no threads.
class Maintainer {
 public:
  // One look at a table.
  struct Pass {
    // The table is still changing, so compaction is left for the pass that the changes will get.
    bool is_busy = false;
    // It does the rewrites alone, however long, and its caller holds the RewriteLease.
    bool is_long = false;
    // It merges delete files and small data files alone, also beside a long pass.
    bool is_merge = false;
    // Set if it has found a job for a pass of one of those two kinds, and left it.
    bool leaves_long_job = false;
    bool leaves_merge = false;
    tasks::HeldLease rewrite_lease;
  };

  // The arguments must outlive it.
  Maintainer(catalog::Catalog& catalog, Budget& budget);
  Budget& budget() const { return budget_; }
  // Before any job runs. `spark` must outlive them.
  void UseSpark(const Spark& spark) { spark_ = &spark; }

  // Does what is due, and returns when time alone will give the table more.
  Result<int64_t> RunDue(const catalog::TableRecord& record, tasks::JobControl& control,
                         Pass& pass);
  // As Jobs::Perform. A job that a writer has overtaken counts as skipped, and work that was thrown
  // away is added to what the record says.
  Status Perform(tasks::Job& job, tasks::JobControl& control, const std::function<Status()>& work);

  // The result has no share of the budget yet, and is fit only for planning until it takes one.
  Result<Run> Open(const std::string& table_id, const RunOptions& options,
                   tasks::JobControl& control) const;
  // As the kind of job's own outlook, but with the reasons for which it would not run by itself.
  Result<DueStatus> Forecast(const JobKind& job_kind, const Run& run);

 private:
  Result<int64_t> PurgeIfDue(const catalog::TableRecord& record, tasks::JobControl& control,
                             Pass& pass);
  Result<DueStatus> HoldOf(const std::string& table_id, std::string_view kind, bool destroys);
  Result<int64_t> RunIfDue(const JobKind& job_kind, const std::string& table_id,
                           tasks::JobControl& control, Pass& pass);
  // False if another job has it.
  Result<bool> TakeRewriteLease(const std::string& table_id, Pass& pass);
  bool MayYield(const JobKind& job_kind, const Run& run);
  void NoteHeld(const JobKind& job_kind, const std::string& table_id, bool held);
  int64_t NowMs() const { return catalog_.context.clock.NowMs(); }

  catalog::Catalog& catalog_;
  Budget& budget_;
  const Spark* spark_ = nullptr;

  std::mutex mutex_;
  std::map<std::pair<const JobKind*, std::string>, int64_t> held_since_ms_;
  int64_t clock_offset_ms_;  // Of the wall clock from the elapsed time.
  int64_t paused_until_elapsed_ms_ = 0;
};

}  // namespace firn::maintenance

#pragma once

#include "maintenance/commit_priority.h"
#include "maintenance/compaction_plan.h"
#include "maintenance/maintainer.h"

namespace firn::maintenance {

// A job that someone has asked for.
struct JobRequest {
  std::string_view kind;
  std::function<Status(Run&, tasks::Job&)> work;
  std::optional<int64_t> grace_ms;
  // It changes rows as any writer might, and so need not wait for the table's other jobs.
  bool is_writer = false;
};

struct JobKindStatus {
  const JobKind* job_kind = nullptr;
  bool enabled = false;
  std::optional<tasks::Job> last_job;
  DueStatus due;  // Never due if nothing would start it.
};

struct TableStatus {
  catalog::TablePtr table;
  CompactionPlan plan;
  std::optional<tasks::JobView> current_job;
  std::vector<JobKindStatus> job_kinds;
  // The newest of any kind that had something to do, if there is one.
  std::optional<tasks::Job> last_job;
};

// The lease that a requested job runs under.
std::string LeaseOf(const std::string& table_id, const JobRequest& request);
// The leases that keep every job away from a table.
std::vector<std::string> AllJobLeases(const std::string& table_id);

// Looks after each table once it has changed, and when time gives it work. Long rewrites are tasks
// of a kind of their own, so that short jobs never wait for a thread behind them. So are merges
// of delete files, which must keep pace with a table's commits.
class Maintenance : public catalog::Feature {
 public:
  struct Options {
    // Whether commits and the passing of time start jobs.
    bool automatic = true;
    bool for_one_command = false;
  };

  // The references must outlive it.
  Maintenance(catalog::Catalog& catalog, Budget& budget, Options options);

  Maintainer& maintainer() { return maintainer_; }
  // A table's requests run one at a time, in order.
  Result<tasks::Job> Request(const std::string& table_id, JobRequest request);
  // Does a request on the caller's thread, which holds its lease.
  Status Perform(tasks::Job& job, const JobRequest& request, tasks::JobControl& control);
  Result<TableStatus> StatusOf(const std::string& table_id);

  Status Resume() override { return AfterServerLoss(); }
  Status AfterServerLoss() override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  Status AfterJob(db::Session& session, const tasks::Job& job) override;
  Status OnCommit(catalog::CheckedCommit& commit) override;

 private:
  Result<tasks::Next> RunTask(const tasks::Task& task, tasks::JobControl& control);
  int64_t NowMs() const { return catalog_.context.clock.NowMs(); }

  catalog::Catalog& catalog_;
  const Options options_;
  Maintainer maintainer_;
  PriorityWatch priority_;
};

}  // namespace firn::maintenance

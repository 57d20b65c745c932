#include "maintenance/maintenance.h"

#include <algorithm>

#include "base/text.h"
#include "maintenance/delete_merger.h"
#include "maintenance/delete_plan.h"
#include "maintenance/expiry.h"
#include "maintenance/reclaim.h"
#include "maintenance/spark.h"
#include "table/statistics/sketch_file.h"

namespace firn::maintenance {
namespace {

using tasks::JobState;

constexpr const char* kMaintainTask = "maintain";
constexpr const char* kRewriteTask = "rewrite";
constexpr const char* kMergeTask = "merge";
// For a table that is past bringing back. It runs even where automatic maintenance is off.
constexpr const char* kPurgeTask = "purge";

// How soon a merge follows a commit that leaves many delete files.
constexpr int64_t kMergeDelayMs = 2 * kSecondMs;

bool LeavesManyDeleteFiles(const catalog::CheckedCommit& commit) {
  const iceberg::Snapshot* head = commit.next.Head();
  if (head == nullptr || commit.request.origin == catalog::kFromMaintenance ||
      !commit.Has<iceberg::AddSnapshot>() || !head->summary.contains("added-delete-files"))
    return false;
  const auto total = head->summary.find("total-delete-files");
  return total != head->summary.end() && ParseInt(total->second) >= kManyDeleteFiles;
}

std::string WriterLease(std::string_view table_id) { return fmt::format("delete {}", table_id); }

}  // namespace

std::string LeaseOf(const std::string& table_id, const JobRequest& request) {
  return request.is_writer ? WriterLease(table_id) : RewriteLease(table_id);
}

std::vector<std::string> AllJobLeases(const std::string& table_id) {
  return {tasks::TaskId{kMaintainTask, table_id}.LeaseName(), RewriteLease(table_id),
          WriterLease(table_id), tasks::TaskId{kMergeTask, table_id}.LeaseName()};
}

Maintenance::Maintenance(catalog::Catalog& catalog, Budget& budget, Options options)
    : catalog_(catalog), options_(options), maintainer_(catalog, budget), priority_(catalog) {
  const auto run = std::bind_front(&Maintenance::RunTask, this);
  catalog.runner.Register({.name = kPurgeTask, .run = run});
  if (!options_.automatic) return;
  // Loads of rows are short work too, and get most of its places.
  catalog.runner.Register({.name = kMaintainTask,
                           .run = run,
                           .concurrency = budget.MostRunning(Budget::Use::kShort) / 4});
  catalog.runner.Register(
      {.name = kMergeTask, .run = run, .concurrency = budget.MostRunning(Budget::Use::kShort) / 4});
  // On a large table a run may read every manifest, so the task rests for longer than it works.
  catalog.runner.Register({.name = kReclaimTask,
                           .run = std::bind_front(RunReclaimTask, std::ref(catalog)),
                           .rest_factor = 2});
  catalog.runner.Register({.name = kRewriteTask,
                           .run = run,
                           .concurrency = budget.MostRunning(Budget::Use::kBackground),
                           .more_leases = [](const tasks::TaskId& id) {
                             return std::vector{RewriteLease(id.subject)};
                           }});
}

Result<std::vector<tasks::TaskPlan>> Maintenance::TasksFor(const catalog::TableRecord& table) {
  if (table.state == catalog::TableState::kPurged) return {{{{kPurgeTask, table.id}}}};
  // A table that cannot be loaded is due at once, and its jobs then report why.
  tasks::TaskPlan plan{.id = {kMaintainTask, table.id}, .follows_changes = true};
  tasks::JobControl unused;
  if (table.state == catalog::TableState::kStaged) {
    plan.debounce = {table::Settings().quiet_period_ms, table::Settings().max_delay_ms};
  } else if (const Result<Run> run = maintainer_.Open(table.id, {}, unused)) {
    plan.debounce = {run->settings.quiet_period_ms, run->settings.max_delay_ms};
  }
  return {{plan}};
}

Result<tasks::Next> Maintenance::RunTask(const tasks::Task& task, tasks::JobControl& control) {
  const std::string& table_id = task.id.subject;
  const catalog::TableRecord record = FIRN_TRY(catalog_.tables.FindById(table_id));
  if ((record.state == catalog::TableState::kPurged) != (task.id.kind == kPurgeTask)) return {};
  Maintainer::Pass pass{.is_busy = task.HasChanges() && task.ChangesDueMs() > NowMs(),
                        .is_long = task.id.kind == kRewriteTask,
                        .is_merge = task.id.kind == kMergeTask};
  pass.is_busy = pass.is_busy && !pass.is_merge;
  tasks::Next next{FIRN_TRY(maintainer_.RunDue(record, control, pass)), pass.is_busy};
  next.also = [this, table_id, rewrites = pass.leaves_long_job,
               merges = pass.leaves_merge](db::Session& session) -> Status {
    if (rewrites) FIRN_TRY(catalog_.queue.Schedule(session, {{kRewriteTask, table_id}}));
    if (merges) FIRN_TRY(catalog_.queue.Schedule(session, {{kMergeTask, table_id}}));
    return {};
  };
  return next;
}

Status Maintenance::AfterServerLoss() { return EndStraySparkKeys(catalog_); }

// A requested job may have changed what is due when.
Status Maintenance::AfterJob(db::Session& session, const tasks::Job& job) {
  return job.requested ? catalog_.queue.NoteChange(session, job.table_id, kMaintainTask) : Status();
}

Status Maintenance::OnCommit(catalog::CheckedCommit& commit) {
  FIRN_TRY(RefuseOvertakenRewrite(catalog_.context, commit));
  if (commit.updates != nullptr) table::CarrySketches(commit.before, commit.next);
  if (commit.Has<iceberg::AddSnapshot>()) priority_.GiveWay(commit.table.id);
  if (!options_.automatic) return {};
  if (LeavesManyDeleteFiles(commit)) {
    commit.also.emplace_back([this, table_id = commit.table.id](db::Session& session) {
      return catalog_.queue.Schedule(session,
                                     {{kMergeTask, table_id}, {kMergeDelayMs, kMergeDelayMs}});
    });
  }
  ThinAfter(catalog_, commit);
  return {};
}

Result<tasks::Job> Maintenance::Request(const std::string& table_id, JobRequest request) {
  tasks::Job queued = catalog_.jobs.New(table_id, request.kind);
  queued.requested = true;
  queued.reason = "requested";
  const std::string lease = LeaseOf(table_id, request);
  const auto run = [this, queued, request = std::move(request)](tasks::JobControl& control) {
    tasks::Job job = queued;
    return Perform(job, request, control);
  };
  FIRN_TRY(catalog_.runner.Submit({queued, {lease}, run}));
  return queued;
}

Status Maintenance::Perform(tasks::Job& job, const JobRequest& request,
                            tasks::JobControl& control) {
  return maintainer_.Perform(job, control, [&] -> Status {
    FIRN_TRY(control.Advance());
    Run run = FIRN_TRY(
        maintainer_.Open(job.table_id, {.requested = true, .grace_ms = request.grace_ms}, control));
    // Work that finds itself to be long takes another share.
    FIRN_TRY(run.TakeShare(Budget::Use::kShort));
    return request.work(run, job);
  });
}

Result<TableStatus> Maintenance::StatusOf(const std::string& table_id) {
  FIRN_TRY(catalog_.context.database.CheckWritable());
  TableStatus status{.current_job = FIRN_TRY(catalog_.runner.RunningOn(table_id))};
  const std::optional<tasks::Task> task = FIRN_TRY(catalog_.queue.Find({kMaintainTask, table_id}));
  tasks::JobControl unused;
  const Run run = FIRN_TRY(maintainer_.Open(table_id, {.yields = true}, unused));
  status.table = run.table;
  status.plan = FIRN_TRY(PlanCompaction(run));
  for (tasks::Job& job : FIRN_TRY(catalog_.jobs.Finished(table_id, "", 20))) {
    if (!status.last_job ||
        (status.last_job->state == JobState::kSkipped && job.state != JobState::kSkipped))
      status.last_job = std::move(job);
  }
  for (const JobKind& job_kind : JobKinds()) {
    if (!job_kind.AppliesTo(run.record)) continue;
    JobKindStatus& each = status.job_kinds.emplace_back(&job_kind, run.settings.*job_kind.enabled);
    if (auto last = FIRN_TRY(catalog_.jobs.Finished(table_id, job_kind.kind, 1)); !last.empty())
      each.last_job = std::move(last[0]);
    DueStatus& due = each.due = FIRN_TRY(maintainer_.Forecast(job_kind, run));
    if (due.due_ms == kNever) continue;
    if (!options_.automatic || options_.for_one_command) {
      due.reason += !options_.for_one_command
                        ? "; but automatic maintenance is off, so use `firn maintain`"
                        : "; but no server is running, so start one or use `firn maintain`";
      due.due_ms = kNever;
    } else if (due.due_ms <= NowMs()) {
      due.due_ms =
          std::min(task ? task->DueMs() : kNever, After(NowMs(), run.settings.quiet_period_ms));
    }
  }
  return status;
}

}  // namespace firn::maintenance

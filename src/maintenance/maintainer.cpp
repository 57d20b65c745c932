#include "maintenance/maintainer.h"

#include <algorithm>

#include "base/log.h"
#include "maintenance/compactor.h"
#include "maintenance/delete_plan.h"
#include "maintenance/purge.h"
#include "maintenance/rewrite.h"
#include "maintenance/statistics.h"

namespace firn::maintenance {
namespace {

using tasks::Job;
using tasks::JobState;

constexpr int64_t kFirstRetryMs = 10 * kSecondMs;
constexpr int64_t kParkedMs = kHourMs;
constexpr int64_t kClockJumpMs = 10 * kMinuteMs;
// Writers that never rest hold a partition for no more than this many pauses.
constexpr int64_t kMostPauses = 10;

// How soon to look again at a table whose RewriteLease is held.
constexpr int64_t kLeaseRetryMs = 3 * kSecondMs;

bool Takes(const Maintainer::Pass& pass, const JobKind& job_kind) {
  if (pass.is_merge) return job_kind.work == Compact || job_kind.job_class == JobClass::kMerge;
  if (pass.is_busy && (job_kind.group == "compact" || job_kind.group == kStatistics)) return false;
  return !pass.is_long || job_kind.job_class == JobClass::kRewrite;
}

}  // namespace

std::string RewriteLease(std::string_view table_id) { return fmt::format("rewrite {}", table_id); }

Maintainer::Maintainer(catalog::Catalog& catalog, Budget& budget)
    : catalog_(catalog),
      budget_(budget),
      clock_offset_ms_(NowMs() - catalog.context.clock.ElapsedMs()) {}

Result<Run> Maintainer::Open(const std::string& table_id, const RunOptions& options,
                             tasks::JobControl& control) const {
  Run run = FIRN_TRY(
      Run::Open(catalog_, table_id, options, {1, 32 * kMiB, budget_.all().scratch}, control));
  run.budget = &budget_;
  run.spark = spark_;
  return run;
}

Status Maintainer::Perform(Job& job, tasks::JobControl& control,
                           const std::function<Status()>& work) {
  return catalog_.jobs.Perform(job, control, [&] -> Status {
    Status outcome = work();
    const bool is_overtaken =
        Is(outcome, ErrorKind::kConflict) || (!outcome && outcome.error().code == "NoSuchTable");
    const std::string thrown_away = ThrownAway(job);
    if (Json* summary = job.details.if_contains("summary");
        summary != nullptr && !thrown_away.empty())
      summary->as_string().append(", but " + thrown_away);
    const bool gives_way = !job.requested || job.kind == "compact" || job.kind == kMergeDeletes ||
                           job.kind == kStatistics;
    if (!is_overtaken || !gives_way) return outcome;
    job.reason = thrown_away.empty() ? "it gave way, as " + outcome.error().message
                                     : "it gave way and " + thrown_away;
    return {};
  });
}

Result<bool> Maintainer::TakeRewriteLease(const std::string& table_id, Pass& pass) {
  if (!pass.is_long && !pass.rewrite_lease)
    pass.rewrite_lease = FIRN_TRY(catalog_.cluster.Take({RewriteLease(table_id)}));
  return pass.is_long || pass.rewrite_lease;
}

// Keeps a job that fails, or takes the server down with it, from running all the time; and keeps a
// wrong clock from destroying what is still wanted.
Result<DueStatus> Maintainer::HoldOf(const std::string& table_id, std::string_view kind,
                                     bool destroys) {
  if (destroys) {
    const std::scoped_lock lock(mutex_);
    const int64_t elapsed_ms = catalog_.context.clock.ElapsedMs();
    const int64_t offset_ms = NowMs() - elapsed_ms;
    if (std::abs(offset_ms - std::exchange(clock_offset_ms_, offset_ms)) > kClockJumpMs) {
      Log(LogLevel::kWarning,
          "the wall clock has jumped, so nothing expires or is swept for a day");
      paused_until_elapsed_ms_ = elapsed_ms + kDayMs;
    }
    if (elapsed_ms < paused_until_elapsed_ms_) {
      return DueStatus{
          "paused, as the wall clock has jumped; check it, and restart the server to go on",
          paused_until_elapsed_ms_ + offset_ms};
    }
  }
  const std::vector<Job> newest = FIRN_TRY(catalog_.jobs.Finished(table_id, kind, 10));
  const auto streak = [&](JobState state) {
    return std::ranges::find_if(newest, [&](const Job& job) { return job.state != state; }) -
           newest.begin();
  };
  if (streak(JobState::kInterrupted) >= 2) {
    return DueStatus{
        "parked, as the server died during the last two jobs; `firn maintain` runs it now",
        *newest[0].finished_ms + kParkedMs};
  }
  if (const int64_t failures = streak(JobState::kFailed); failures > 0) {
    return DueStatus{"waiting to try again after a failure",
                     *newest[0].finished_ms + std::min(kFirstRetryMs << (failures - 1), kParkedMs)};
  }
  return DueStatus{"", 0};
}

bool Maintainer::MayYield(const JobKind& job_kind, const Run& run) {
  const std::scoped_lock lock(mutex_);
  const auto since = held_since_ms_.find({&job_kind, run.table_id()});
  return since == held_since_ms_.end() ||
         (NowMs() - since->second) / kMostPauses < run.settings.writer_pause_ms;
}

void Maintainer::NoteHeld(const JobKind& job_kind, const std::string& table_id, bool held) {
  const std::scoped_lock lock(mutex_);
  if (held) {
    held_since_ms_.try_emplace({&job_kind, table_id}, NowMs());
  } else {
    held_since_ms_.erase({&job_kind, table_id});
  }
}

Result<DueStatus> Maintainer::Forecast(const JobKind& job_kind, const Run& run) {
  if (!(run.settings.*job_kind.enabled)) return DueStatus{"it is turned off for this table"};
  DueStatus due = FIRN_TRY(job_kind.look(run));
  if (due.due_ms == kNever) return due;
  const DueStatus hold = FIRN_TRY(HoldOf(run.table_id(), job_kind.kind, job_kind.destroys));
  if (hold.due_ms > std::max(due.due_ms, NowMs())) {
    due.reason += "; " + hold.reason;
    due.due_ms = hold.due_ms;
  }
  return due;
}

Result<int64_t> Maintainer::RunIfDue(const JobKind& job_kind, const std::string& table_id,
                                     tasks::JobControl& control, Pass& pass) {
  // Before the table is read, since reading it may be what fails.
  if (const int64_t until_ms = FIRN_TRY(HoldOf(table_id, job_kind.kind, job_kind.destroys)).due_ms;
      until_ms > NowMs())
    return until_ms;
  Result<Run> run = Open(table_id, {.frequent = pass.is_merge}, control);
  if (run && pass.is_merge && job_kind.work == Compact)
    run->options.merges_after = FIRN_TRY(LongCompactionReadsUpTo(*run));
  const auto look = [&] -> Result<DueStatus> {
    if (!run) return Failure(run.error());
    run->options.yields = MayYield(job_kind, *run);
    return Catching(ErrorKind::kInternal, [&] { return Forecast(job_kind, *run); });
  };
  const Result<DueStatus> due = look();
  if (!due && due.error().code == "NoSuchTable") return kNever;
  if (due) NoteHeld(job_kind, table_id, due->held);
  if (due && due->due_ms > NowMs()) return due->due_ms;
  if (due && due->is_long && !pass.is_long) {
    pass.leaves_long_job = true;
    return kNever;
  }
  if (due && job_kind.job_class == JobClass::kMerge && !pass.is_merge) {
    pass.leaves_merge = true;
    return kNever;
  }
  const bool runs_beside = job_kind.job_class == JobClass::kShared ||
                           job_kind.job_class == JobClass::kMerge ||
                           (run && run->options.merges_after);
  if (!runs_beside && !FIRN_TRY(TakeRewriteLease(table_id, pass))) return NowMs() + kLeaseRetryMs;

  Job job = catalog_.jobs.New(table_id, job_kind.kind);
  job.reason = due ? due->reason : "the table has changed";
  FIRN_TRY(Perform(job, control, [&] -> Status {
    FIRN_TRY(due);
    FIRN_TRY(run->TakeShare(due->is_long ? Budget::Use::kBackground : Budget::Use::kShort));
    // Another job may have ended since the table was read.
    FIRN_TRY(run->Refresh());
    return job_kind.work(*run, job);
  }));
  if (run) run->share.reset();
  const int64_t soonest_ms =
      NowMs() + (job.state == JobState::kSucceeded ? kSecondMs : kFirstRetryMs);
  if (pass.is_merge && job_kind.work == Compact) return soonest_ms;
  if (!job.error.empty() || !run->Refresh()) return soonest_ms;
  const DueStatus next = look().value_or(DueStatus{"", 0});
  // The job's commit has made the short pass due, and that takes what is left.
  if (pass.is_long && job.state == JobState::kSucceeded && job_kind.work == Compact &&
      !next.is_long)
    return kNever;
  return std::max(soonest_ms, next.due_ms);
}

Result<int64_t> Maintainer::PurgeIfDue(const catalog::TableRecord& record,
                                       tasks::JobControl& control, Pass& pass) {
  const bool by_clock = record.state != catalog::TableState::kPurged;
  const int64_t due_ms = std::max(FIRN_TRY(PurgeTime(catalog_.tables, record)),
                                  FIRN_TRY(HoldOf(record.id, "purge", by_clock)).due_ms);
  if (due_ms > NowMs()) return due_ms;
  if (!FIRN_TRY(TakeRewriteLease(record.id, pass))) return NowMs() + kLeaseRetryMs;
  Job job = catalog_.jobs.New(record.id, "purge");
  job.reason = fmt::format("the table is {}", NameOf(record.state));
  FIRN_TRY(Perform(job, control, [&] { return Purge(catalog_, record, control, job); }));
  return job.error.empty() ? kNever : NowMs() + kFirstRetryMs;
}

Result<int64_t> Maintainer::RunDue(const catalog::TableRecord& record, tasks::JobControl& control,
                                   Pass& pass) {
  const std::string& table_id = record.id;
  if (record.state != catalog::TableState::kLive) {
    for (const JobKind& job_kind : JobKinds()) NoteHeld(job_kind, table_id, false);
    if (pass.is_merge) return kNever;
    return PurgeIfDue(record, control, pass);
  }
  if (record.kind != catalog::Kind::kTable) return kNever;
  int64_t wake_ms = kNever;
  for (const JobKind& job_kind : JobKinds()) {
    FIRN_TRY(control.Advance());
    if (!Takes(pass, job_kind) || !job_kind.AppliesTo(record)) continue;
    const int64_t due_ms = FIRN_TRY(RunIfDue(job_kind, table_id, control, pass));
    // The short pass follows every change, and so sees to the compactions that a merge leaves.
    if (!pass.is_merge || job_kind.work != Compact) wake_ms = std::min(wake_ms, due_ms);
    if (pass.is_merge) pass.rewrite_lease.reset();
  }
  return wake_ms;
}

}  // namespace firn::maintenance

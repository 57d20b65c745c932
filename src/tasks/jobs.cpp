#include "tasks/jobs.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/message_parts.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/units.h"

namespace firn::tasks {
namespace {

constexpr int64_t kJobsKeptPerKind = 100;
// In the order of JobState.
constexpr std::string_view kJobStates[] = {"queued", "running",   "succeeded",  "skipped",
                                           "failed", "cancelled", "interrupted"};
constexpr std::string_view kColumns =
    "id, table_id, kind, requested, state, reason, error, started_ms, finished_ms, files_in, "
    "bytes_in, files_out, bytes_out, records, details, error_parts";

const metrics::Counter kJobs("firn_jobs_total", "Jobs that have ended.",
                             {{{"kind", "compact"}, {"state", "succeeded"}},
                              {{"kind", "compact"}, {"state", "failed"}}});
const metrics::Counter kBytesIn("firn_job_input_bytes_total",
                                "Of the files that jobs have rewritten, checked or removed.",
                                {{{"kind", "compact"}}});
const metrics::Counter kBytesOut("firn_job_output_bytes_total",
                                 "Of the files that jobs have written.", {{{"kind", "compact"}}});
const metrics::Timer kJobTime("firn_job_duration_seconds", "How long jobs took.", 0.1);

void CountJob(const Job& job, metrics::Timer::Start start) {
  const metrics::Labels kind{{"kind", job.kind}};
  kJobs.Add({{"kind", job.kind}, {"state", std::string(NameOf(job.state))}});
  kBytesIn.Add(kind, job.bytes_in);
  kBytesOut.Add(kind, job.bytes_out);
  kJobTime.Observe(kind, start);
}

}  // namespace

std::string_view NameOf(JobState state) { return kJobStates[static_cast<size_t>(state)]; }

Status CheckJobState(std::string_view name) {
  if (name.empty() || std::ranges::contains(kJobStates, name)) return {};
  return Invalid("state must be one of {}", fmt::to_string(fmt::join(kJobStates, ", ")));
}

Status JobControl::Advance(int64_t bytes) {
  bytes_done += bytes;
  if (cancelled)
    return Cancelled("it was stopped for a shutdown or an erasure, or its server stalled");
  return {};
}

void JobControl::Show(std::optional<Job> job) {
  const std::scoped_lock lock(mutex_);
  job_ = std::move(job);
}

void JobControl::ShowWait(std::string waits_for) {
  const std::scoped_lock lock(mutex_);
  waits_for_ = std::move(waits_for);
}

std::optional<JobView> JobControl::View() const {
  const std::scoped_lock lock(mutex_);
  if (!job_) return std::nullopt;
  return JobView{*job_, bytes_done, bytes_planned, waits_for_};
}

Job Jobs::New(const std::string& table_id, std::string_view kind) const {
  return {.id = ids_.Uuid(),
          .table_id = table_id,
          .kind = std::string(kind),
          .started_ms = clock_.NowMs()};
}

Status Jobs::Perform(Job& job, JobControl& control, const std::function<Status()>& work) {
  const LogField id("job_id", job.id);
  const metrics::Timer::Start start = metrics::Timer::Now();
  job.state = JobState::kRunning;
  job.started_ms = clock_.NowMs();
  control.bytes_done = control.bytes_planned = 0;
  control.job_id = job.id;
  const Status outcome = Save(job).and_then([&] {
    control.Show(job);
    return Catching(ErrorKind::kInternal, work);
  });
  job.finished_ms = clock_.NowMs();
  job.state = job.details.contains("summary") ? JobState::kSucceeded : JobState::kSkipped;
  if (!outcome) {
    job.error = outcome.error().message;
    job.error_parts = PartsOf(Compose("{}", outcome.error()));
    job.state = Is(outcome, ErrorKind::kCancelled) ? JobState::kCancelled : JobState::kFailed;
  }
  if (job.state != JobState::kSkipped) {
    Log(outcome ? LogLevel::kInfo : LogLevel::kWarning, "{} of table {} {} in {}: {}", job.kind,
        job.table_id, NameOf(job.state), FormatDuration(*job.finished_ms - job.started_ms),
        outcome ? job.details["summary"].as_string().c_str() : job.error);
  }
  CountJob(job, start);
  if (on_end) on_end(job, outcome);
  Status saved =
      Save(job, [&](db::Session& session) { return with_end ? with_end(session, job) : Status(); });
  // A watcher goes on waiting for a request's thread, so that its lease is free when it is told.
  if (!job.requested) control.Show(std::nullopt);
  return saved;
}

Status Jobs::Save(db::Session& session, const Job& job) const {
  FIRN_TRY(session.Send("DELETE FROM jobs WHERE id = ? AND server_id = ?", {job.id, server_id_}));
  FIRN_TRY(session.Send(
      fmt::format(
          "INSERT INTO jobs ({}, server_id) "
          "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
          kColumns),
      {job.id, job.table_id, job.kind, int64_t{job.requested}, NameOf(job.state),
       RepairUtf8(job.reason), RepairUtf8(job.error), job.started_ms, job.finished_ms, job.files_in,
       job.bytes_in, job.files_out, job.bytes_out, job.records, Serialize(job.details),
       Serialize(job.error_parts), server_id_}));
  FIRN_TRY(session.Send(
      "DELETE FROM jobs WHERE table_id = ? AND kind = ? AND kind <> 'erase' AND number <= "
      "(SELECT number "
      "FROM jobs WHERE table_id = ? AND kind = ? ORDER BY number DESC LIMIT 1 OFFSET ?)",
      {job.table_id, job.kind, job.table_id, job.kind, kJobsKeptPerKind}));
  return {};
}

Status Jobs::Save(const Job& job, const db::Database::Work& also) {
  Status saved = database_.WriteFor({job.table_id}, [&](db::Session& session) -> Status {
    FIRN_TRY(Save(session, job));
    return also ? also(session) : Status();
  });
  if (!saved && job.finished_ms && database_.IsShared() && database_.CheckWritable()) {
    const std::scoped_lock lock(mutex_);
    late_.push_back(job);
  }
  return saved;
}

Status Jobs::SaveLate() {
  std::unique_lock lock(mutex_);
  const std::vector<Job> jobs = std::exchange(late_, {});
  lock.unlock();
  Status outcome;
  for (const Job& job : jobs) {
    if (Status saved = Save(job); !saved) outcome = std::move(saved);
  }
  return outcome;
}

Status Jobs::TakeOver(std::string_view id, const Lease& lease) {
  return database_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(lease.CheckHeld(session));
    FIRN_TRY(session.Execute("UPDATE jobs SET server_id = ? WHERE id = ?", {server_id_, id}));
    return {};
  });
}

Status Jobs::Requeue(db::Session& session, std::string_view id) const {
  FIRN_TRY(session.Execute(
      "UPDATE jobs SET server_id = ?, state = 'queued', error = '', error_parts = '[]', "
      "finished_ms = NULL WHERE id = ? AND finished_ms IS NOT NULL",
      {server_id_, id}));
  return {};
}

Status Jobs::CloseAbandoned(db::Session& session, int64_t now_ms) {
  FIRN_TRY(session.Execute(
      "UPDATE jobs SET finished_ms = ?, error = 'the server stopped before the job ended', "
      "state = CASE state WHEN 'running' THEN ? ELSE ? END "
      "WHERE state IN ('queued', 'running') AND server_id NOT IN (SELECT id FROM servers)",
      {now_ms, NameOf(JobState::kInterrupted), NameOf(JobState::kCancelled)}));
  return {};
}

Status Jobs::Forget(db::Session& session, std::string_view table_id) {
  FIRN_TRY(session.Execute("DELETE FROM jobs WHERE table_id = ? AND kind NOT IN ('erase', 'purge')",
                           {table_id}));
  return {};
}

Result<std::vector<Job>> Jobs::Running(std::string_view table_id) const {
  return Select("state = 'running' AND table_id = ? ORDER BY started_ms", {table_id});
}

Result<std::vector<Job>> Jobs::Select(std::string_view condition, db::Parameters parameters) const {
  std::vector<Job> jobs;
  for (const db::Row& row : FIRN_TRY(database_.Query(
           fmt::format("SELECT {}, number FROM jobs WHERE {}", kColumns, condition), parameters))) {
    jobs.push_back({row.Text(0), row.Text(1), row.Text(2), row.Int(3) != 0,
                    static_cast<JobState>(std::ranges::find(kJobStates, row.Text(4)) - kJobStates),
                    row.Text(5), row.Text(6), row.Int(7), row.OptionalInt(8), row.Int(9),
                    row.Int(10), row.Int(11), row.Int(12), row.Int(13)});
    jobs.back().details = FIRN_TRY(ParseJson(row.Text(14))).as_object();
    jobs.back().error_parts = FIRN_TRY(ParseJson(row.Text(15))).as_array();
    jobs.back().number = row.Int(16);
  }
  return jobs;
}

Result<Job> Jobs::Find(std::string_view id) const {
  std::vector<Job> jobs = FIRN_TRY(Select("id = ?", {id}));
  if (jobs.empty()) return NotFound("there is no job '{}'", id);
  return std::move(jobs.front());
}

Result<std::vector<Job>> Jobs::Finished(std::string_view table_id, std::string_view kind,
                                        int64_t limit) const {
  if (kind.empty()) {
    return Select("table_id = ? AND finished_ms IS NOT NULL ORDER BY number DESC LIMIT ?",
                  {table_id, limit});
  }
  return Select(
      "table_id = ? AND kind = ? AND finished_ms IS NOT NULL ORDER BY number DESC LIMIT ?",
      {table_id, kind, limit});
}

Result<std::vector<Job>> Jobs::Newest(std::string_view bucket, std::string_view state,
                                      int64_t before, int64_t limit) const {
  std::vector<db::Parameter> parameters{before, bucket, limit};
  if (!state.empty()) parameters.insert(parameters.begin(), state);
  return Select(
      fmt::format("{}number < ? AND (SELECT bucket FROM tables WHERE tables.id = table_id) = ? "
                  "ORDER BY number DESC LIMIT ?",
                  state.empty() ? "" : "state = ? AND "),
      parameters);
}

Result<std::vector<Job>> Jobs::Failing() const {
  return Select(
      "state = 'failed' AND NOT EXISTS (SELECT 1 FROM jobs AS later WHERE "
      "later.table_id = jobs.table_id AND later.kind = jobs.kind AND later.number > jobs.number "
      "AND later.finished_ms IS NOT NULL AND later.state NOT IN ('cancelled', 'interrupted'))",
      {});
}

Status Jobs::Redact(std::string_view table_id) {
  FIRN_TRY(database_.Execute(
      "UPDATE jobs SET reason = CASE kind WHEN 'erase' THEN reason ELSE '(erased)' END, "
      "error = CASE error WHEN '' THEN error ELSE '(erased)' END, error_parts = '[]' "
      "WHERE table_id = ?",
      {table_id}));
  return {};
}

std::string Jobs::WhatHoldsUp(const Job& queued) const {
  for (const Job& other : Running(queued.table_id).value_or({})) {
    if (other.id != queued.id)
      return fmt::format("the table's {} job, which has run for {}", other.kind,
                         FormatDuration(clock_.NowMs() - other.started_ms));
  }
  return "earlier jobs";
}

}  // namespace firn::tasks

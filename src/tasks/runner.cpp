#include "tasks/runner.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/log.h"
#include "base/metrics.h"

namespace firn::tasks {
namespace {

using std::chrono::milliseconds;

// A busy server's changes are looked at in bunches.
constexpr int64_t kChangePauseMs = 50;
// For a lease that is not the runner's own, and so ends without waking it.
constexpr int64_t kLeasePollMs = 250;
constexpr milliseconds kJobPoll(100);
constexpr int kMostRunningRequests = 32;
constexpr size_t kMostListed = 100'000;

const metrics::Counter kTaskRuns("firn_task_runs_total",
                                 "Runs of background tasks that have ended.",
                                 {{{"kind", "maintain"}, {"outcome", "succeeded"}},
                                  {{"kind", "maintain"}, {"outcome", "failed"}}});

bool Overlaps(std::span<const std::string> names, const std::set<std::string>& taken) {
  return std::ranges::any_of(names, [&](const std::string& name) { return taken.contains(name); });
}

Result<std::vector<std::string>> LeasesOf(const TaskKind& kind, const TaskId& id) {
  std::vector<std::string> names{id.LeaseName()};
  if (kind.more_leases) names.append_range(FIRN_TRY(kind.more_leases(id)));
  return names;
}

Status OutcomeOf(const Result<Next>& next) {
  return next.and_then([](const Next& each) { return each.outcome; });
}

const char* LabelOf(const Status& outcome) {
  if (outcome) return "succeeded";
  return Is(outcome, ErrorKind::kCancelled) ? "cancelled" : "failed";
}

}  // namespace

void Runner::Register(TaskKind kind) {
  Check(!dispatcher_);
  kinds_.push_back(kind.name);
  lanes_.emplace_back(std::move(kind));
}

Runner::Lane& Runner::LaneOf(std::string_view kind) {
  const auto lane =
      std::ranges::find(lanes_, kind, [](const Lane& each) { return each.kind.name; });
  Check(lane != lanes_.end());
  return *lane;
}

void Runner::Start(Mode mode) {
  mode_ = mode;
  {
    const std::scoped_lock lock(mutex_);
    dispatcher_.emplace("reading the task queue", kChangePauseMs,
                        [this](const std::stop_token&) { return Dispatch(); });
  }
  listening_ = queue_.Listen([this] { dispatcher_->Wake(); });
}

void Runner::WakeDispatcher() {
  if (!stopping_ && dispatcher_) dispatcher_->WakeNow();
}

void Runner::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  for (Work& work : work_) work.control.cancelled = true;
  work_ended_.notify_all();
}

void Runner::Join() {
  Stop();
  listening_.reset();
  dispatcher_.reset();
  for (Work& work : work_) work.thread = {};
  const std::scoped_lock lock(mutex_);
  work_.clear();
}

void Runner::CancelRunning() {
  const std::scoped_lock lock(mutex_);
  // All is cancelled already, and Join may be ending the threads without the lock.
  if (stopping_) return;
  for (Work& work : work_) {
    if (work.thread.joinable()) work.control.cancelled = true;
  }
}

Result<int64_t> Runner::Dispatch() {
  std::set<std::string> taken;
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return kNever;
    // A thread sets the flag as the last thing that it does under the lock, so joining is quick.
    work_.remove_if([](const Work& work) { return work.has_ended; });
    StartRequests(taken);
  }
  // Other servers add tasks, and leave theirs behind when they die.
  const int64_t longest_ms = queue_.database().IsShared() ? kBeatMs : kMinuteMs;
  const int64_t again_ms = FIRN_TRY(StartTasks(std::move(taken)));
  return std::min(again_ms, longest_ms);
}

// Leaves in `taken` the leases that this server's work has or waits for.
void Runner::StartRequests(std::set<std::string>& taken) {
  int running = 0;
  for (const Work& work : work_) {
    if (!work.thread.joinable()) continue;
    taken.insert_range(work.leases);
    running += work.request.has_value();
  }
  for (Work& work : work_) {
    if (work.thread.joinable()) continue;
    if (running < kMostRunningRequests && !Overlaps(work.leases, taken)) {
      work.thread = std::jthread([this, &work] { Serve(work); });
      ++running;
    }
    taken.insert_range(work.leases);
  }
}

Result<int64_t> Runner::StartTasks(std::set<std::string> taken) {
  std::unique_lock lock(mutex_);
  const bool has_work = mode_ == Mode::kServer || !expected_.empty();
  lock.unlock();
  if (!has_work || !queue_.database().CheckWritable()) return kNever;
  const std::set<std::string> own = taken;
  // The tasks that are running stay due, so the list must reach past them.
  const auto limit_past = [&](size_t running) {
    return mode_ == Mode::kServer ? std::bit_ceil(running + 8) : kMostListed;
  };
  const size_t limit = limit_past(std::max(own.size(), held_count_));
  std::vector<Task> earliest = FIRN_TRY(queue_.Earliest(kinds_, limit));
  const int64_t now_ms = clock_.NowMs();
  int64_t again_ms = kNever;
  if (std::ranges::any_of(earliest, [&](const Task& task) { return task.look_ms <= now_ms; })) {
    taken.merge(FIRN_TRY(cluster_.Held()));
    held_count_ = taken.size();
    if (limit_past(held_count_) > limit) again_ms = 0;
  }
  std::ranges::sort(earliest, {}, [&](const Task& task) {
    return std::pair(!LaneOf(task.id.kind).kind.preempts, task.look_ms);
  });

  for (const Task& task : earliest) {
    Lane& lane = LaneOf(task.id.kind);
    if (const int64_t wait_ms = task.look_ms - now_ms; wait_ms > 0) {
      again_ms = std::min(again_ms, wait_ms);
      continue;
    }
    if (own.contains(task.id.LeaseName())) continue;
    // A failure comes again in the run, which then counts it.
    std::vector<std::string> leases =
        LeasesOf(lane.kind, task.id).value_or(std::vector{task.id.LeaseName()});
    const std::scoped_lock starting(mutex_);
    if (stopping_) break;
    if (mode_ == Mode::kOneCommand && !expected_.contains(task.id)) continue;
    if (const int64_t rest_ms = lane.rests_until_ms - clock_.ElapsedMs(); rest_ms > 0) {
      again_ms = std::min(again_ms, rest_ms);
    } else if (Overlaps(leases, taken)) {
      if (!queue_.database().IsShared()) again_ms = std::min(again_ms, kLeasePollMs);
      if (!lane.kind.preempts) continue;
      Preempt(leases);
      taken.insert_range(leases);
    } else if (std::ranges::count(work_, &lane, &Work::lane) < lane.kind.concurrency) {
      taken.insert_range(leases);
      StartTask(lane, task, std::move(leases));
      // More may be due than were listed, and a task that never ends wakes nobody.
      if (earliest.size() >= limit) WakeDispatcher();
    }
  }
  return again_ms;
}

void Runner::StartTask(Lane& lane, const Task& task, std::vector<std::string> leases) {
  Work& work = work_.emplace_back();
  work.lane = &lane;
  work.task = task.id;
  work.is_put_off = task.DueMs() > clock_.NowMs();
  work.leases = std::move(leases);
  work.thread = std::jthread([this, &work] { Serve(work); });
}

void Runner::Preempt(std::span<const std::string> leases) {
  const std::set<std::string> wanted(std::from_range, leases);
  for (Work& work : work_) {
    if (work.lane != nullptr && !work.lane->kind.preempts && Overlaps(work.leases, wanted))
      work.control.cancelled = true;
  }
}

void Runner::Serve(Work& work) {
  const int64_t start_ms = clock_.ElapsedMs();
  const Status served = Catching(ErrorKind::kInternal, [&] {
    if (work.request) return ServeRequest(work);
    if (work.is_put_off) return queue_.PutOff(work.task);
    return Run(work.task, work.control).transform([](bool) {});
  });
  if (!served && !Is(served, ErrorKind::kCancelled)) {
    Log(LogLevel::kWarning, "recording a run of {} failed: {}",
        work.request ? work.request->job.kind : work.task.kind, served.error().message);
  }
  const int64_t end_ms = clock_.ElapsedMs();
  const std::scoped_lock lock(mutex_);
  if (work.lane != nullptr) {
    // While the database fails or this server is dismissed, the task stays due, and must not run
    // again at once.
    const int64_t rest_ms = served ? (end_ms - start_ms) * work.lane->kind.rest_factor : kSecondMs;
    work.lane->rests_until_ms = end_ms + std::min(rest_ms, kMinuteMs);
  }
  work.has_ended = true;
  ++ended_count_;
  WakeDispatcher();
  work_ended_.notify_all();
}

Status Runner::ServeRequest(Work& work) {
  JobControl& control = work.control;
  HeldLease lease;
  // What a client has asked for waits even through an outage of the database.
  while (!(lease = cluster_.Take(work.leases).value_or(nullptr)) && control.Advance())
    std::this_thread::sleep_for(kJobPoll);
  if (lease) control.lease = *lease;
  // While this server stalled, another may have told the client that the job was cancelled.
  const Job& job = work.request->job;
  if (jobs_.Find(job.id).value_or(job).finished_ms) return {};
  return work.request->run(control);
}

Result<bool> Runner::Run(const TaskId& id, JobControl& control, int64_t by_ms) {
  const TaskKind& kind = LaneOf(id.kind).kind;
  const Result<std::vector<std::string>> names = LeasesOf(kind, id);
  const HeldLease lease = FIRN_TRY(cluster_.Take(names.value_or(std::vector{id.LeaseName()})));
  if (!lease) {
    FIRN_TRY(cluster_.CheckMember());
    return false;
  }
  const int64_t started_ms = clock_.NowMs();
  // Another server may have run it just before the lease was taken.
  const std::optional<Task> task = FIRN_TRY(queue_.Find(id));
  if (!task || task->DueMs() > std::max(by_ms, clock_.NowMs())) return false;
  control.lease = *lease;
  const Result<Next> next = names.and_then([&](const auto&) {
    return Catching(ErrorKind::kInternal, [&] { return kind.run(*task, control); });
  });
  const Status outcome = OutcomeOf(next);
  kTaskRuns.Add({{"kind", id.kind}, {"outcome", LabelOf(outcome)}});
  if (!outcome && !Is(outcome, ErrorKind::kCancelled) && task->failures == 0)
    Log(LogLevel::kWarning, "the task {} of {} failed: {}", id.kind, id.subject,
        outcome.error().message);
  FIRN_TRY(Finish(kind, *task, started_ms, next, *lease));
  return true;
}

Status Runner::Finish(const TaskKind& kind, const Task& started, int64_t started_ms,
                      const Result<Next>& next, const Lease& lease) {
  const int64_t now_ms = clock_.NowMs();
  return queue_.WriteFor({started.id.subject}, [&](db::Session& session) -> Status {
    FIRN_TRY(lease.CheckHeld(session));
    if (next && next->also) FIRN_TRY(next->also(session));
    std::optional<Task> task = FIRN_TRY(Queue::Find(session, started.id));
    if (!task) return {};
    if (const Status outcome = OutcomeOf(next); outcome) {
      task->failures = 0;
      task->wake_ms = next->wake_ms;
      if (!next->keeps_changes)
        task->first_change_ms = task->changes == started.changes ? kNever : started_ms;
    } else if (Is(outcome, ErrorKind::kCancelled)) {
      task->failures = 0;
      task->wake_ms = std::min(task->wake_ms, now_ms);
    } else {
      // A run that lasted is no sign of a fault that stays.
      if (now_ms - started_ms > kind.most_retry_ms) task->failures = 0;
      const int64_t pause_ms = kind.first_retry_ms << std::min<int64_t>(task->failures++, 20);
      task->wake_ms = task->look_ms = now_ms + std::min(pause_ms, kind.most_retry_ms);
    }
    return Queue::Save(session, *task);
  });
}

Result<std::vector<TaskId>> Runner::Due() const {
  std::vector<TaskId> due;
  for (const Task& task : FIRN_TRY(queue_.Earliest(kinds_, kMostListed))) {
    if (task.DueMs() <= clock_.NowMs()) due.push_back(task.id);
  }
  return due;
}

Status Runner::CompleteCommand() {
  for (const Lane& lane : lanes_) {
    if (!lane.kind.completes_commands) continue;
    for (const Task& task : FIRN_TRY(queue_.Earliest({&lane.kind.name, 1}, kMostListed))) {
      JobControl control;
      if (task.HasChanges()) FIRN_TRY(Run(task.id, control, task.ChangesDueMs()));
    }
  }
  return {};
}

Status Runner::Submit(JobRequest request) {
  FIRN_TRY(jobs_.Save(request.job));
  const std::scoped_lock lock(mutex_);
  if (stopping_) return Unavailable("the server is stopping");
  Work& work = work_.emplace_back();
  work.leases = request.leases;
  work.control.Show(request.job);
  work.request = std::move(request);
  WakeDispatcher();
  return {};
}

void Runner::Expect(const TaskId& id) {
  const std::scoped_lock lock(mutex_);
  if (mode_ == Mode::kOneCommand) expected_.insert(id);
  WakeDispatcher();
}

std::optional<JobView> Runner::LocalView(const std::function<bool(const Job&)>& matches) {
  const std::scoped_lock lock(mutex_);
  for (const Work& work : work_) {
    std::optional<JobView> view = work.control.View();
    if (!work.has_ended && view && matches(view->job)) return view;
  }
  return std::nullopt;
}

Result<JobView> Runner::Watch(const std::string& job_id, milliseconds wait) {
  const auto until = std::chrono::steady_clock::now() + wait;
  while (true) {
    std::unique_lock lock(mutex_);
    const bool is_last = stopping_ || std::chrono::steady_clock::now() >= until;
    const int64_t seen = ended_count_;
    lock.unlock();
    std::optional<JobView> view = LocalView([&](const Job& job) { return job.id == job_id; });
    const bool is_local = view.has_value();
    if (!is_local) {
      const Job job = FIRN_TRY(jobs_.Find(job_id));
      view = {job, job.bytes_in, job.bytes_in};
      if (job.finished_ms) return *view;
      // The job's end could never be recorded.
      FIRN_TRY(queue_.database().CheckWritable());
    }
    if (is_last) {
      if (view->job.state == JobState::kQueued) view->waits_for = jobs_.WhatHoldsUp(view->job);
      return *view;
    }
    lock.lock();
    work_ended_.wait_until(
        lock, is_local ? until : std::min(until, std::chrono::steady_clock::now() + kJobPoll),
        [&] { return stopping_ || ended_count_ != seen; });
  }
}

Result<std::optional<JobView>> Runner::RunningOn(const std::string& table_id) {
  if (auto view = LocalView([&](const Job& job) {
        return job.table_id == table_id && job.state == JobState::kRunning;
      }))
    return view;
  if (!queue_.database().IsShared()) return std::nullopt;
  const std::vector<Job> jobs = FIRN_TRY(jobs_.Running(table_id));
  if (jobs.empty()) return std::nullopt;
  return JobView{jobs.front()};
}

}  // namespace firn::tasks

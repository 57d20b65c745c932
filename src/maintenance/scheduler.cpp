#include "maintenance/scheduler.h"

#include <algorithm>

#include "base/log.h"
#include "base/units.h"
#include "maintenance/purge.h"

namespace firn::maintenance {
namespace {

using catalog::Job;
using catalog::JobState;
using std::chrono::milliseconds;

constexpr std::string_view kFollower = "maintenance";
constexpr int64_t kFeedPage = 10'000;
// A busy table's commits are read in bunches, not one by one.
constexpr milliseconds kFeedPause(100);
constexpr int64_t kFirstRetryMs = 10 * kSecondMs;
constexpr int64_t kParkedMs = kHourMs;

struct Hold {
  int64_t until_ms = 0;
  std::string why;
};

// Keeps a table whose jobs fail, or take the server down with them, from running all the time.
Result<Hold> HoldOf(const catalog::Jobs& jobs, const std::string& table_id) {
  const std::vector<Job> newest = FIRN_TRY(jobs.Finished(table_id, 10));
  const auto streak = [&](JobState state) {
    return std::ranges::find_if(newest, [&](const Job& job) { return job.state != state; }) -
           newest.begin();
  };
  if (streak(JobState::kInterrupted) >= 2) {
    return Hold{*newest[0].finished_ms + kParkedMs,
                "parked, as the server died during the last two jobs; `firn maintain` runs it now"};
  }
  if (const int64_t failures = streak(JobState::kFailed); failures > 0) {
    return Hold{*newest[0].finished_ms + std::min(kFirstRetryMs << (failures - 1), kParkedMs),
                "waiting to try again after a failure"};
  }
  return Hold();
}

}  // namespace

Scheduler::Scheduler(catalog::Catalog& catalog, Options options)
    : catalog_(catalog), options_(options) {
  for (int i = 0; i < kConcurrentJobs; ++i) threads_.emplace_back([this] { Work(); });
  if (!options_.follow_feed) return;
  catalog_.feed.Listen([this] {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(feed_has_news_, true)) feed_changed_.notify_one();
  });
  threads_.emplace_back([this] { Follow(); });
}

Scheduler::~Scheduler() {
  Stop();
  catalog_.feed.Listen({});
  threads_.clear();
}

void Scheduler::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  for (const Active& active : active_) active.control->cancelled = true;
  feed_changed_.notify_all();
  work_changed_.notify_all();
}

void Scheduler::Follow() {
  int64_t saved = catalog_.feed.Cursor(kFollower).value_or(0);
  int64_t position = saved;
  std::unique_lock lock(mutex_);
  while (true) {
    feed_changed_.wait(lock, [&] { return stopping_ || feed_has_news_; });
    if (stopping_) return;
    feed_has_news_ = false;
    const int64_t finished = agenda_.Finished(position);
    lock.unlock();
    // Without automatic jobs the work stays undone, for a later server that has them.
    if (options_.automatic && finished > saved && catalog_.feed.SaveCursor(kFollower, finished)) {
      saved = finished;
    }
    const Status read = Catching(ErrorKind::kInternal, [&] { return ReadFeed(position); });
    LogIfFailed("reading the commit feed", read);
    lock.lock();
    feed_has_news_ = feed_has_news_ || !read;
    feed_changed_.wait_for(lock, read ? kFeedPause : milliseconds(kFirstRetryMs),
                           [&] { return stopping_; });
  }
}

Status Scheduler::ReadFeed(int64_t& position) {
  while (true) {
    const auto entries = FIRN_TRY(catalog_.feed.ReadAfter(position, kFeedPage));
    std::map<std::string, int64_t> changed;
    for (const catalog::FeedEntry& entry : entries) {
      if (options_.automatic || entry.event == "purge")
        changed.emplace(entry.table_id, entry.position);
    }
    for (const auto& [table_id, first] : changed) {
      // A table that is gone or cannot be loaded is due at once, and its turn deals with that.
      Agenda::Timing timing;
      if (const auto table = catalog_.tables.LoadById(table_id)) {
        const auto settings = table::ParseSettings((*table)->metadata.properties);
        if (settings) timing = {settings->quiet_period_ms, settings->max_delay_ms};
      }
      const std::scoped_lock lock(mutex_);
      if (stopping_) return {};
      agenda_.NoteChange(table_id, first, NowMs(), timing);
      work_changed_.notify_all();
    }
    if (!entries.empty()) position = entries.back().position;
    if (std::ssize(entries) < kFeedPage) return {};
  }
}

Job Scheduler::NewJob(const std::string& table_id, bool requested) const {
  return {.id = catalog_.context.ids.Uuid(),
          .table_id = table_id,
          .kind = "compact",
          .requested = requested,
          .started_ms = NowMs()};
}

std::optional<Scheduler::Turn> Scheduler::AwaitTurn(std::unique_lock<std::mutex>& lock) {
  while (!stopping_) {
    for (auto turn = active_.begin(); turn != active_.end(); ++turn) {
      if (!turn->started && agenda_.TakeNow(turn->job.table_id)) return turn;
    }
    if (const auto table_id = agenda_.Take(NowMs())) {
      return active_.insert(active_.end(), {NewJob(*table_id, false)});
    }
    if (const auto due_ms = agenda_.NextDueMs()) {
      work_changed_.wait_for(lock,
                             milliseconds(std::clamp<int64_t>(*due_ms - NowMs(), 1, kMinuteMs)));
    } else {
      work_changed_.wait(lock);
    }
  }
  return std::nullopt;
}

void Scheduler::Work() {
  std::unique_lock lock(mutex_);
  while (const std::optional<Turn> turn = AwaitTurn(lock)) {
    (*turn)->started = true;
    Job job = (*turn)->job;
    lock.unlock();
    auto retry_ms = Catching(ErrorKind::kInternal, [&] { return Serve(*turn, job); });
    if (!retry_ms) {
      job.state = JobState::kFailed;
      job.error = retry_ms.error().message;
      job.finished_ms = NowMs();
      Log(LogLevel::kWarning, "maintenance of table {} failed: {}", job.table_id, job.error);
      LogIfFailed("recording a job", catalog_.jobs.Save(job));
      retry_ms = NowMs() + kFirstRetryMs;
    }
    lock.lock();
    agenda_.Release(job.table_id, options_.automatic ? *retry_ms : std::nullopt);
    active_.erase(*turn);
    feed_has_news_ = true;  // The cursor can move on.
    feed_changed_.notify_one();
    work_changed_.notify_all();
  }
}

Result<std::optional<int64_t>> Scheduler::Serve(Turn turn, Job& job) {
  const catalog::TableRecord record = FIRN_TRY(catalog_.tables.FindById(job.table_id));
  if (record.state != catalog::TableState::kLive) {
    if (record.state == catalog::TableState::kPurged) {
      FIRN_TRY(Purge(catalog_, job.table_id, turn->control->cancelled));
    }
    if (job.requested) return catalog::NoSuchTable(record.name.ToString());
    return std::nullopt;
  }
  if (job.requested) {
    FIRN_TRY(catalog_.ledger.ForgetDamage(job.table_id));
    return Run(turn, job, FIRN_TRY(PlanTable(catalog_, job.table_id, Urgency::kRequested)));
  }
  const Hold hold = FIRN_TRY(HoldOf(catalog_.jobs, job.table_id));
  if (hold.until_ms > NowMs()) return hold.until_ms;
  PlannedTable planned = FIRN_TRY(PlanTable(catalog_, job.table_id, Urgency::kScheduled));
  if (!planned.settings.compaction_enabled || planned.plan.bins.empty()) return std::nullopt;
  return Run(turn, job, std::move(planned));
}

Result<std::optional<int64_t>> Scheduler::Run(Turn turn, Job& job, PlannedTable planned) {
  job.state = JobState::kRunning;
  job.reason = planned.plan.reason;
  job.started_ms = NowMs();
  FIRN_TRY(catalog_.jobs.Save(job));
  {
    const std::scoped_lock lock(mutex_);
    turn->job = job;
  }
  const table::Resources share{options_.resources.threads,
                               options_.resources.memory / kConcurrentJobs};
  Compact(catalog_, std::move(planned), share, *turn->control, job);
  job.finished_ms = NowMs();
  Log(job.error.empty() ? LogLevel::kInfo : LogLevel::kWarning,
      "compaction of table {} {}: {} into {} in {}; {}", job.table_id, NameOf(job.state),
      Count(job.files_in, "file"), job.files_out, FormatDuration(*job.finished_ms - job.started_ms),
      job.error.empty() ? job.reason : job.error);
  FIRN_TRY(catalog_.jobs.Save(job));
  const bool unfinished = job.state == JobState::kFailed || job.state == JobState::kCancelled;
  return unfinished ? std::optional(NowMs() + kFirstRetryMs) : std::nullopt;
}

Result<Job> Scheduler::Request(const std::string& table_id) {
  Job job = NewJob(table_id, true);
  job.reason = "requested";
  FIRN_TRY(catalog_.jobs.Save(job));
  const std::scoped_lock lock(mutex_);
  if (stopping_) return Unavailable("the server is stopping");
  active_.push_back({job});
  work_changed_.notify_all();
  return job;
}

Result<JobView> Scheduler::Watch(const std::string& job_id, milliseconds wait) {
  std::unique_lock lock(mutex_);
  const auto find = [&] {
    return std::ranges::find_if(active_, [&](const Active& each) { return each.job.id == job_id; });
  };
  work_changed_.wait_for(lock, wait, [&] { return stopping_ || find() == active_.end(); });
  if (const auto found = find(); found != active_.end()) return found->View();
  lock.unlock();
  Job job = FIRN_TRY(catalog_.jobs.Find(job_id));
  const int64_t bytes = job.bytes_in;
  return JobView{std::move(job), bytes, bytes};
}

Result<TableStatus> Scheduler::StatusOf(const std::string& table_id) {
  TableStatus status;
  std::optional<int64_t> due_ms;
  {
    const std::scoped_lock lock(mutex_);
    due_ms = agenda_.DueMs(table_id);
    for (const Active& active : active_) {
      if (active.job.table_id == table_id && active.job.state == JobState::kRunning) {
        status.current_job = active.View();
      }
    }
  }
  status.planned = FIRN_TRY(PlanTable(catalog_, table_id, Urgency::kScheduled));
  if (auto last = FIRN_TRY(catalog_.jobs.Finished(table_id, 1)); !last.empty()) {
    status.last_job = std::move(last.front());
  }
  const table::Settings& settings = status.planned.settings;
  status.next_reason = status.planned.plan.reason;
  if (status.planned.plan.bins.empty()) return status;
  if (!settings.compaction_enabled) {
    status.next_reason += "; but the table sets firn.compaction.enabled=false";
  } else if (!options_.follow_feed) {
    status.next_reason += "; but no server is running, so start one or use `firn maintain`";
  } else if (!options_.automatic) {
    status.next_reason += "; but automatic maintenance is off, so use `firn maintain`";
  } else {
    const Hold hold = FIRN_TRY(HoldOf(catalog_.jobs, table_id));
    if (hold.until_ms > NowMs()) status.next_reason += "; " + hold.why;
    status.next_ms = std::max(hold.until_ms, due_ms.value_or(NowMs() + settings.quiet_period_ms));
  }
  return status;
}

}  // namespace firn::maintenance

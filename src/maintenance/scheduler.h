#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "maintenance/agenda.h"
#include "maintenance/compactor.h"

namespace firn::maintenance {

// So that one long job does not hold up every other table.
inline constexpr int kConcurrentJobs = 2;

struct JobView {
  catalog::Job job;
  int64_t bytes_done = 0;
  int64_t bytes_planned = 0;
};

struct TableStatus {
  PlannedTable planned;
  std::optional<JobView> current_job;
  std::optional<catalog::Job> last_job;
  // When the plan will run; nothing if it will not.
  std::optional<int64_t> next_ms;
  std::string next_reason;
};

// Follows the commit feed, and runs jobs on threads of its own. While no table changes, they sleep.
class Scheduler {
 public:
  struct Options {
    // Whether commits start compaction.
    bool automatic = true;
    // Off for a process that lives for one command, and does only what it is asked.
    bool follow_feed = true;
    table::Resources resources;  // For all jobs together.
  };

  // `catalog` must outlive it.
  Scheduler(catalog::Catalog& catalog, Options options);
  ~Scheduler();
  // Cancels running jobs, which leaves their tables whole, and wakes whoever waits for one.
  void Stop();

  // Queues a compaction to start at once.
  Result<catalog::Job> Request(const std::string& table_id);
  // The job when it has ended, or as it is after `wait`.
  Result<JobView> Watch(const std::string& job_id, std::chrono::milliseconds wait);
  Result<TableStatus> StatusOf(const std::string& table_id);

 private:
  struct Active {
    catalog::Job job;
    std::shared_ptr<JobControl> control = std::make_shared<JobControl>();
    bool started = false;

    JobView View() const { return {job, control->bytes_done, control->bytes_planned}; }
  };
  using Turn = std::list<Active>::iterator;

  void Follow();
  Status ReadFeed(int64_t& position);
  void Work();
  std::optional<Turn> AwaitTurn(std::unique_lock<std::mutex>& lock);
  // These return when to look at the table again, if its work is not done.
  Result<std::optional<int64_t>> Serve(Turn turn, catalog::Job& job);
  Result<std::optional<int64_t>> Run(Turn turn, catalog::Job& job, PlannedTable planned);
  catalog::Job NewJob(const std::string& table_id, bool requested) const;
  int64_t NowMs() const { return catalog_.context.clock.NowMs(); }

  catalog::Catalog& catalog_;
  const Options options_;
  std::mutex mutex_;
  std::condition_variable feed_changed_;
  std::condition_variable work_changed_;
  bool feed_has_news_ = true;
  bool stopping_ = false;
  Agenda agenda_;
  std::list<Active> active_;
  std::vector<std::jthread> threads_;
};

}  // namespace firn::maintenance

#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <thread>

#include "base/routine.h"
#include "tasks/jobs.h"
#include "tasks/queue.h"

namespace firn::tasks {

// How the tasks of one kind are run.
struct TaskKind {
  std::string_view name;
  // It passes `control.lease` to whatever it commits, and asks `control.Advance()` often.
  std::function<Result<Next>(const Task& task, JobControl& control)> run;
  // Each kind has its own threads, so long tasks of one kind hold up no other kind.
  int concurrency = 2;
  // The pause after a failure doubles from the first to the most.
  int64_t first_retry_ms = 2 * kSecondMs;
  int64_t most_retry_ms = kMinuteMs;
  // The leases that a task needs besides its own.
  std::function<Result<std::vector<std::string>>(const TaskId&)> more_leases;
  // It cancels the tasks that hold its leases, so as not to wait for them.
  bool preempts = false;
  // After each run the kind rests so many times as long, which bounds its share of a core.
  int rest_factor = 0;
  // A server that lives for one command runs the tasks of this kind before it ends.
  bool completes_commands = false;
};

// A job that a client waits for. It is not taken up again after a restart.
struct JobRequest {
  Job job;
  // Requests that share a lease run one at a time, in order.
  std::vector<std::string> leases;
  std::function<Status(JobControl&)> run;
};

// Runs the queue's tasks and the requested jobs, each on a thread and under a lease. A task stays
// due until a run has ended, so it passes to another server when a lease does.
class Runner {
 public:
  enum class Mode {
    kServer,
    kOneCommand,  // Only the tasks that were passed to Expect run by themselves.
  };

  // The arguments must outlive it.
  Runner(Queue& queue, Cluster& cluster, Jobs& jobs, const Clock& clock)
      : queue_(queue), cluster_(cluster), jobs_(jobs), clock_(clock) {}
  ~Runner() { Join(); }

  // Before Start. Tasks of other kinds stay in the queue, for a server that has their kind.
  void Register(TaskKind kind);
  void Start(Mode mode);
  // Cancels what is running, starts nothing more, and wakes whoever waits for a job.
  void Stop();
  // Stops, and waits for the threads. After that nothing calls the kinds' functions.
  void Join();
  // For when this server's leases have gone to others.
  void CancelRunning();

  // Records the job as queued, and starts it as soon as it has its leases.
  Status Submit(JobRequest request);
  // A client is going to wait for this task.
  void Expect(const TaskId& id);
  // The job when it has ended, or as it is after `wait`.
  Result<JobView> Watch(const std::string& job_id, std::chrono::milliseconds wait);
  // The oldest, on any server.
  Result<std::optional<JobView>> RunningOn(const std::string& table_id);

  // The tasks of the registered kinds that are due.
  Result<std::vector<TaskId>> Due() const;
  // On the caller's thread. False if the task is not due by `by_ms`, or its lease is held.
  Result<bool> Run(const TaskId& id, JobControl& control, int64_t by_ms = 0);
  // After Join: runs once each waiting task of the kinds that complete commands.
  Status CompleteCommand();

 private:
  struct Lane {
    TaskKind kind;
    int64_t rests_until_ms = 0;  // Of elapsed time.
  };
  // A task or a request.
  struct Work {
    Lane* lane = nullptr;
    TaskId task;
    bool is_put_off = false;  // The task is not due after all, so only its row changes.
    std::optional<JobRequest> request;
    std::vector<std::string> leases;
    JobControl control;
    bool has_ended = false;
    std::jthread thread;  // None while a request waits.
  };

  // These start what can start. Those with a result say how soon to look again.
  Result<int64_t> Dispatch();
  void StartRequests(std::set<std::string>& taken);
  Result<int64_t> StartTasks(std::set<std::string> taken);
  void StartTask(Lane& lane, const Task& task, std::vector<std::string> leases);
  // The caller holds `mutex_`.
  void WakeDispatcher();
  void Preempt(std::span<const std::string> leases);
  void Serve(Work& work);
  Status ServeRequest(Work& work);
  Status Finish(const TaskKind& kind, const Task& started, int64_t started_ms,
                const Result<Next>& next, const Lease& lease);
  Lane& LaneOf(std::string_view kind);
  std::optional<JobView> LocalView(const std::function<bool(const Job&)>& matches);

  Queue& queue_;
  Cluster& cluster_;
  Jobs& jobs_;
  const Clock& clock_;
  std::list<Lane> lanes_;
  std::vector<std::string_view> kinds_;  // Those of the lanes.
  Mode mode_ = Mode::kServer;
  size_t held_count_ = 0;  // Of all servers' leases, when the dispatcher last read them.

  std::mutex mutex_;
  std::condition_variable work_ended_;
  bool stopping_ = false;
  int64_t ended_count_ = 0;
  std::set<TaskId> expected_;
  std::list<Work> work_;
  std::shared_ptr<void> listening_;
  std::optional<Routine> dispatcher_;
};

}  // namespace firn::tasks

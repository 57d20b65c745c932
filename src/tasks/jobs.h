#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "tasks/cluster.h"

namespace firn::tasks {

enum class JobState {
  kQueued,
  kRunning,
  kSucceeded,
  kSkipped,  // There was nothing to do, or a writer got there first.
  kFailed,
  kCancelled,    // The server was stopped.
  kInterrupted,  // The server died.
};

std::string_view NameOf(JobState state);
// It may also be empty.
Status CheckJobState(std::string_view name);

struct Job {
  std::string id;
  std::string table_id;
  std::string kind;
  bool requested = false;  // By a user, not by a task.
  JobState state = JobState::kQueued;
  std::string reason;
  std::string error;
  int64_t started_ms = 0;
  std::optional<int64_t> finished_ms;
  int64_t files_in = 0;
  int64_t bytes_in = 0;
  int64_t files_out = 0;
  int64_t bytes_out = 0;
  int64_t records = 0;
  // What it did, as "summary" for people and in fields that depend on its kind.
  JsonObject details;
  JsonArray error_parts;  // As PartsOf gives them. Empty if `error` is plain text.
  int64_t number = 0;     // Rises with each Save.
};

struct JobView {
  Job job;
  int64_t bytes_done = 0;
  int64_t bytes_planned = 0;
  std::string waits_for;  // Empty unless something holds it up.
};

// Shared between a piece of work and those who watch or stop it.
class JobControl {
 public:
  // Hears of progress, and fails once the work is to stop.
  Status Advance(int64_t bytes = 0);
  // What watchers see: the job that the work is doing, and what that waits for.
  void Show(std::optional<Job> job);
  void ShowWait(std::string waits_for);
  std::optional<JobView> View() const;

  std::atomic<int64_t> bytes_done = 0;
  std::atomic<int64_t> bytes_planned = 0;
  std::atomic<bool> cancelled = false;
  Lease lease;
  std::string job_id;

 private:
  mutable std::mutex mutex_;
  std::optional<Job> job_;
  std::string waits_for_;
};

// The record of each table's newest jobs. A job is a piece of work that users get to see.
class Jobs {
 public:
  Jobs(db::Database& database, const Clock& clock, IdSource& ids, std::string server_id)
      : database_(database), clock_(clock), ids_(ids), server_id_(std::move(server_id)) {}

  Job New(const std::string& table_id, std::string_view kind) const;
  // Runs `work`, and records, logs and counts how it went. A job whose details get no "summary" has
  // changed nothing. It fails only if the record does.
  Status Perform(Job& job, JobControl& control, const std::function<Status()>& work);
  // These hear of each job that Perform has ended, the second as part of the transaction that
  // records the end. Set them before any job runs.
  std::function<void(const Job&, const Status&)> on_end;
  std::function<Status(db::Session&, const Job&)> with_end;

  // As this server's, unless another has taken it over.
  Status Save(const Job& job, const db::Database::Work& also = nullptr);
  Status Save(db::Session& session, const Job& job) const;
  // Tries again with those that ended while the database failed.
  Status SaveLate();
  // Makes the job's record this server's, for the holder of the lease that the job runs under.
  Status TakeOver(std::string_view id, const Lease& lease);
  // Shows a job that was cut off as queued again.
  Status Requeue(db::Session& session, std::string_view id) const;
  // Ends the jobs of the servers that are gone.
  static Status CloseAbandoned(db::Session& session, int64_t now_ms);
  // Of a purged table. The records of its erasures and its purge stay.
  static Status Forget(db::Session& session, std::string_view table_id);

  Result<Job> Find(std::string_view id) const;
  // On any server, the oldest first.
  Result<std::vector<Job>> Running(std::string_view table_id) const;
  // Newest first. Of every kind if `kind` is empty.
  Result<std::vector<Job>> Finished(std::string_view table_id, std::string_view kind,
                                    int64_t limit) const;
  // Of a bucket's tables, with numbers below `before`. In any state if `state` is empty.
  Result<std::vector<Job>> Newest(std::string_view bucket, std::string_view state, int64_t before,
                                  int64_t limit) const;
  // Those that have failed, and are the last of their table and kind to have run to an end.
  Result<std::vector<Job>> Failing() const;
  // Blanks the texts of the table's records, which may quote paths and partition values.
  Status Redact(std::string_view table_id);
  // For people: why a queued job has not started.
  std::string WhatHoldsUp(const Job& queued) const;

 private:
  Result<std::vector<Job>> Select(std::string_view condition, db::Parameters parameters) const;

  db::Database& database_;
  const Clock& clock_;
  IdSource& ids_;
  const std::string server_id_;
  std::mutex mutex_;
  std::vector<Job> late_;
};

}  // namespace firn::tasks

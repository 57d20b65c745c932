#pragma once

#include <string>

#include "base/clock.h"
#include "db/database.h"

namespace firn::tasks {

struct TaskId {
  std::string kind;
  std::string subject;  // The id of the table or volume that it works on.
  std::string key;      // Tells apart a subject's tasks of one kind. Mostly empty.

  // Whoever holds this lease keeps the task from running, on every server.
  std::string LeaseName() const { return fmt::format("{} {} {}", kind, subject, key); }
  auto operator<=>(const TaskId&) const = default;
};

// A changed task is due once its subject has been quiet for a while, or has waited long enough.
struct Debounce {
  int64_t quiet_ms = 0;
  int64_t max_delay_ms = 0;
};

// A task that is to run.
struct TaskPlan {
  TaskId id;
  Debounce debounce;
  // Whether each later change of its subject makes it due again.
  bool follows_changes = false;
};

// A row of the queue.
struct Task {
  TaskId id;
  Debounce debounce;
  bool follows_changes = false;
  // When to look at it next. Further changes may have put DueMs() later.
  int64_t look_ms = kNever;
  int64_t wake_ms = kNever;          // When time alone gives it work.
  int64_t changes = 0;               // Counts up for as long as the row exists.
  int64_t first_change_ms = kNever;  // Of the oldest change that no run has dealt with.
  int64_t last_change_ms = 0;
  int64_t failures = 0;  // In a row.

  bool HasChanges() const { return first_change_ms != kNever; }
  int64_t ChangesDueMs() const {
    if (!HasChanges()) return kNever;
    return std::min(After(last_change_ms, debounce.quiet_ms),
                    After(first_change_ms, debounce.max_delay_ms));
  }
  int64_t DueMs() const { return failures > 0 ? look_ms : std::min(wake_ms, ChangesDueMs()); }
};

// What a run leaves for later.
struct Next {
  int64_t wake_ms = kNever;
  // The run has not dealt with the changes, so they go on waiting.
  bool keeps_changes = false;
  // Part of the transaction that ends the run, which fails if the run has lost its lease. It
  // locks only the task's subject.
  db::Database::Work also;
  // If it is a failure, only a part of the work is done. `also` is stored, and the task is retried.
  Status outcome;
};

}  // namespace firn::tasks

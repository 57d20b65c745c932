#pragma once

#include <list>
#include <mutex>

#include "tasks/task.h"

namespace firn::tasks {

// All background work, as rows that every server shares. A task runs at least once after each time
// that it is scheduled, so it must be safe to repeat. Safe to share between threads.
class Queue {
 public:
  Queue(db::Database& database, const Clock& clock) : database_(database), clock_(clock) {}

  // Runs a transaction that may make tasks due, and then wakes the listeners.
  Status Write(const db::Database::Work& work) { return WriteFor({}, work); }
  // As Database::WriteFor. A task's row changes only under the key that is its subject.
  Status WriteFor(const db::Keys& keys, const db::Database::Work& work);

  // These are part of such a transaction, so that no crash separates a change from its work.

  // Adds the task, or counts as a change for it. It also ends its pause after a failure.
  Status Schedule(db::Session& session, const TaskPlan& plan) const;
  // Schedules these, and has the subject's other tasks follow its changes no longer.
  Status Replan(db::Session& session, std::string_view subject,
                std::span<const TaskPlan> plans) const;
  // For each task that follows the subject's changes, or only for those of one kind.
  Status NoteChange(db::Session& session, std::string_view subject,
                    std::string_view kind = "") const;
  // Both, for each subject that `select` gives as `id`. The task of that kind has no key.
  Status NoteChangeAndSchedule(db::Session& session, std::string_view kind, std::string_view select,
                               db::Parameters parameters) const;
  // Stores what a run has changed in the row, or removes a row that nothing can make due.
  static Status Save(db::Session& session, const Task& task);
  // Moves the look at a task that further changes have put off.
  Status PutOff(const TaskId& id) const;
  // For a recovery, which then schedules all anew.
  static Status Clear(db::Session& session);

  static Result<std::optional<Task>> Find(db::Session& session, const TaskId& id);
  Result<std::optional<Task>> Find(const TaskId& id) const;
  Result<std::vector<Task>> AllOf(std::string_view kind) const;
  // For each kind, up to so many of its tasks, the earliest first. It is one statement, which stays
  // prepared for each limit.
  Result<std::vector<Task>> Earliest(std::span<const std::string_view> kinds, size_t limit) const;

  // The listener must be quick. It is called for as long as the result is held.
  [[nodiscard]] std::shared_ptr<void> Listen(std::function<void()> listener);
  void Wake();

  db::Database& database() const { return database_; }

 private:
  db::Database& database_;
  const Clock& clock_;
  std::mutex mutex_;
  std::list<std::function<void()>> listeners_;
};

}  // namespace firn::tasks

#include "tasks/queue.h"

#include <ranges>

#include <fmt/ranges.h>

namespace firn::tasks {
namespace {

constexpr std::string_view kTaskColumns =
    "kind, subject, key, quiet_ms, max_delay_ms, follows_changes, look_ms, wake_ms, changes, "
    "first_change_ms, last_change_ms, failures";

constexpr std::string_view kCountAsChange =
    "ON CONFLICT (subject, kind, key) DO UPDATE SET quiet_ms = excluded.quiet_ms, "
    "max_delay_ms = excluded.max_delay_ms, follows_changes = excluded.follows_changes, "
    "changes = tasks.changes + 1, last_change_ms = excluded.last_change_ms, failures = 0, "
    "look_ms = CASE WHEN tasks.look_ms < excluded.look_ms THEN tasks.look_ms "
    "ELSE excluded.look_ms END, "
    "first_change_ms = CASE WHEN tasks.first_change_ms < excluded.first_change_ms "
    "THEN tasks.first_change_ms ELSE excluded.first_change_ms END";

// A setting may say "never", and the database's sums must not overflow.
constexpr int64_t kLongestDelayMs = int64_t{1000} * 365 * kDayMs;

Task TaskOf(const db::Row& row) {
  return {{row.Text(0), row.Text(1), row.Text(2)},
          {row.Int(3), row.Int(4)},
          row.Int(5) != 0,
          row.Int(6),
          row.Int(7),
          row.Int(8),
          row.Int(9),
          row.Int(10),
          row.Int(11)};
}

std::vector<Task> TasksOf(const std::vector<db::Row>& rows) {
  return {std::from_range, std::views::transform(rows, TaskOf)};
}

std::string SelectById() {
  return fmt::format("SELECT {} FROM tasks WHERE subject = ? AND kind = ? AND key = ?",
                     kTaskColumns);
}

// Only the first change of a burst moves look_ms, so the others leave its index alone.
Status NoteChangeWhere(db::Session& session, int64_t now_ms, std::string_view condition,
                       db::Parameters parameters) {
  std::vector<db::Parameter> all(5, now_ms);
  all.append_range(parameters);
  return session.Send(
      fmt::format(
          "UPDATE tasks SET changes = changes + 1, last_change_ms = ?, "
          "first_change_ms = CASE WHEN first_change_ms < ? THEN first_change_ms ELSE ? END, "
          "look_ms = CASE WHEN failures > 0 OR look_ms < ? + quiet_ms THEN look_ms "
          "ELSE ? + quiet_ms END WHERE follows_changes = 1 AND {}",
          condition),
      all);
}

}  // namespace

Status Queue::WriteFor(const db::Keys& keys, const db::Database::Work& work) {
  Status outcome = database_.WriteFor(keys, work);
  Wake();
  return outcome;
}

Status Queue::Schedule(db::Session& session, const TaskPlan& plan) const {
  const int64_t now_ms = clock_.NowMs();
  const int64_t max_delay_ms = std::min(plan.debounce.max_delay_ms, kLongestDelayMs);
  const int64_t quiet_ms = std::min(plan.debounce.quiet_ms, max_delay_ms);
  FIRN_TRY(session.Send(
      fmt::format("INSERT INTO tasks ({}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, 0) {}",
                  kTaskColumns, kCountAsChange),
      {plan.id.kind, plan.id.subject, plan.id.key, quiet_ms, max_delay_ms,
       int64_t{plan.follows_changes}, now_ms + quiet_ms, kNever, now_ms, now_ms}));
  return {};
}

Status Queue::NoteChangeAndSchedule(db::Session& session, std::string_view kind,
                                    std::string_view select, db::Parameters parameters) const {
  const int64_t now_ms = clock_.NowMs();
  FIRN_TRY(NoteChangeWhere(session, now_ms, fmt::format("subject IN ({})", select), parameters));
  std::vector<db::Parameter> all{kind, "", now_ms, kNever, now_ms, now_ms};
  all.append_range(parameters);
  // Without a WHERE, SQLite would take the ON for a join's.
  FIRN_TRY(
      session.Send(fmt::format("INSERT INTO tasks ({}) SELECT ?, id, ?, 0, 0, 0, ?, ?, 1, ?, ?, 0 "
                               "FROM ({}) AS subjects WHERE TRUE {}",
                               kTaskColumns, select, kCountAsChange),
                   all));
  return {};
}

Status Queue::Replan(db::Session& session, std::string_view subject,
                     std::span<const TaskPlan> plans) const {
  FIRN_TRY(session.Send(
      "UPDATE tasks SET follows_changes = 0 WHERE subject = ? AND follows_changes = 1", {subject}));
  for (const TaskPlan& plan : plans) FIRN_TRY(Schedule(session, plan));
  FIRN_TRY(
      session.Send("DELETE FROM tasks WHERE subject = ? AND follows_changes = 0 AND look_ms = ?",
                   {subject, kNever}));
  return {};
}

Status Queue::NoteChange(db::Session& session, std::string_view subject,
                         std::string_view kind) const {
  const int64_t now_ms = clock_.NowMs();
  return kind.empty()
             ? NoteChangeWhere(session, now_ms, "subject = ?", {subject})
             : NoteChangeWhere(session, now_ms, "subject = ? AND kind = ?", {subject, kind});
}

Status Queue::Save(db::Session& session, const Task& task) {
  const auto& [kind, subject, key] = task.id;
  if (task.DueMs() == kNever && !task.follows_changes) {
    FIRN_TRY(session.Send("DELETE FROM tasks WHERE subject = ? AND kind = ? AND key = ?",
                          {subject, kind, key}));
    return {};
  }
  FIRN_TRY(session.Send(
      "UPDATE tasks SET look_ms = ?, wake_ms = ?, first_change_ms = ?, failures = ? "
      "WHERE subject = ? AND kind = ? AND key = ?",
      {task.DueMs(), task.wake_ms, task.first_change_ms, task.failures, subject, kind, key}));
  return {};
}

Status Queue::PutOff(const TaskId& id) const {
  return database_.WriteFor({id.subject}, [&](db::Session& session) -> Status {
    const std::optional<Task> task = FIRN_TRY(Find(session, id));
    return task ? Save(session, *task) : Status();
  });
}

Status Queue::Clear(db::Session& session) {
  FIRN_TRY(session.Send("DELETE FROM tasks"));
  return {};
}

Result<std::optional<Task>> Queue::Find(db::Session& session, const TaskId& id) {
  return FIRN_TRY(session.QueryOne(SelectById(), {id.subject, id.kind, id.key})).transform(TaskOf);
}

Result<std::optional<Task>> Queue::Find(const TaskId& id) const {
  return FIRN_TRY(database_.QueryOne(SelectById(), {id.subject, id.kind, id.key}))
      .transform(TaskOf);
}

Result<std::vector<Task>> Queue::AllOf(std::string_view kind) const {
  return database_.Query(fmt::format("SELECT {} FROM tasks WHERE kind = ?", kTaskColumns), {kind})
      .transform(TasksOf);
}

Result<std::vector<Task>> Queue::Earliest(std::span<const std::string_view> kinds,
                                          size_t limit) const {
  if (kinds.empty()) return {};
  // With the limit as a parameter, PostgreSQL would plan the statement anew for each call.
  const std::string of_one_kind = fmt::format(
      "SELECT * FROM (SELECT {} FROM tasks WHERE kind = ? AND look_ms < {} ORDER BY look_ms "
      "LIMIT {}) AS earliest",
      kTaskColumns, kNever, limit);
  const std::vector<std::string_view> parts(kinds.size(), of_one_kind);
  return database_.Query(fmt::to_string(fmt::join(parts, " UNION ALL ")), db::ValuesOf(kinds))
      .transform(TasksOf);
}

std::shared_ptr<void> Queue::Listen(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  const auto place = listeners_.insert(listeners_.end(), std::move(listener));
  return {nullptr, [this, place](void*) {
            const std::scoped_lock release(mutex_);
            listeners_.erase(place);
          }};
}

void Queue::Wake() {
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : listeners_) listener();
}

}  // namespace firn::tasks

#include "delta/delta_mirror.h"

#include "base/text.h"
#include "delta/mirror_sync.h"

namespace firn::delta {
namespace {

constexpr const char* kMirrorTask = "mirror";
// A busy table's commits are mirrored in bunches.
constexpr int64_t kMirrorDelayMs = 50;

}  // namespace

DeltaMirror::DeltaMirror(catalog::Catalog& catalog, Budget& budget)
    : tables_(catalog.tables),
      changes_(catalog.changes),
      cluster_(catalog.cluster),
      budget_(budget),
      memory_(std::make_unique<MirrorMemory>()) {
  catalog.runner.Register(
      {.name = kMirrorTask,
       .run = [this](const tasks::Task& task,
                     tasks::JobControl& control) { return RunTask(task.id.subject, control); },
       .most_retry_ms = 10 * kSecondMs,
       .completes_commands = true});
}

DeltaMirror::~DeltaMirror() = default;

Result<bool> DeltaMirror::HasOrWantsLog(const catalog::TableRecord& table) const {
  if (table.kind != catalog::Kind::kTable || table.metadata_path.empty()) return false;
  if (FIRN_TRY(MirrorStateOf(database_, table.id))) return true;
  const catalog::TablePtr loaded = FIRN_TRY(tables_.Load(table));
  return FIRN_TRY(catalog::SettingsOf(database_, table, loaded->metadata.properties)).mirrors_delta;
}

Result<std::vector<tasks::TaskPlan>> DeltaMirror::TasksFor(const catalog::TableRecord& table) {
  if (table.state != catalog::TableState::kLive || !FIRN_TRY(HasOrWantsLog(table))) return {};
  return {{{{kMirrorTask, table.id}, {kMirrorDelayMs, kMirrorDelayMs}, true}}};
}

Status DeltaMirror::Sync(const catalog::TableRecord& table, const tasks::Lease& lease,
                         tasks::JobControl& control, bool restarts) {
  const Budget::Share share = FIRN_TRY(
      budget_.Take(budget_.ForLoad(Budget::Use::kShort), [&] { return control.Advance(); }));
  return SyncMirror(tables_, changes_, table, lease, {1, share->memory, share->scratch}, *memory_,
                    restarts);
}

Result<tasks::Next> DeltaMirror::RunTask(const std::string& table_id, tasks::JobControl& control) {
  const catalog::TableRecord table = FIRN_TRY(tables_.FindById(table_id));
  if (table.state != catalog::TableState::kLive || !FIRN_TRY(HasOrWantsLog(table))) return {};
  const Status synced = Sync(table, control.lease, control, false);
  if (synced) return {};
  FIRN_TRY(database_.WriteFor({table_id}, [&](db::Session& session) -> Status {
    FIRN_TRY(control.lease.CheckHeld(session));
    FIRN_TRY(session.Execute("UPDATE mirrors SET problem = ? WHERE table_id = ?",
                             {RepairUtf8(synced.error().message), table_id}));
    return {};
  }));
  return Failure(synced.error());
}

Status DeltaMirror::AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) {
  const tasks::HeldLease lease = FIRN_TRY(cluster_.Await(
      {tasks::TaskId{kMirrorTask, table.id}.LeaseName()}, [&] { return control.Advance(); }));
  return Within("its Delta log has not been begun anew",
                Sync(FIRN_TRY(tables_.FindById(table.id)), *lease, control, true));
}

// The files of the snapshot that the log shows stay for as long as it does.
Status DeltaMirror::AddHolds(const std::string& table_id, const iceberg::TableMetadata& /*table*/,
                             table::SnapshotHolds& holds) const {
  const auto mirror = FIRN_TRY(MirrorStateOf(database_, table_id));
  if (!mirror || !mirror->snapshot_id) return {};
  const int64_t until_ms = tables_.context().clock.NowMs() + kMinuteMs;
  holds.against_age.Add(*mirror->snapshot_id, until_ms);
  holds.against_thinning.Add(*mirror->snapshot_id, until_ms);
  return {};
}

Status DeltaMirror::AddFilesToRewrite(const std::string& table_id,
                                      std::set<std::string>& uris) const {
  if (const auto mirror = FIRN_TRY(MirrorStateOf(database_, table_id)))
    uris.insert_range(mirror->to_rewrite);
  return {};
}

Status DeltaMirror::ReportHealth(const catalog::ConditionOf& condition_of) const {
  for (const db::Row& row :
       FIRN_TRY(database_.Query("SELECT table_id, problem FROM mirrors WHERE problem <> ''")))
    condition_of(row.Text(0))
        .problems.emplace_back("mirror", "Its Delta log is behind: " + row.Text(1));
  return {};
}

Result<bool> IsMirrorCurrent(const tasks::Queue& queue, const std::string& table_id) {
  const std::optional<tasks::Task> task = FIRN_TRY(queue.Find({kMirrorTask, table_id}));
  return task && !task->HasChanges();
}

}  // namespace firn::delta

// Background work: tasks, requested jobs and heartbeats.

#include "erasure/erasure_run.h"
#include "maintenance/delete_merger.h"
#include "maintenance/delete_plan.h"
#include "maintenance/row_removal.h"
#include "simulation/test_simulation.h"

namespace firn::simulation {

void Simulation::Beat(Server& server, TableModel& /*table*/) {
  Note("beat", server.Beat());
  Note("record", server.catalog.backup.Save(access::Save::kSoon).and_then([&](bool) {
    return server.catalog.backup.Condense();
  }));
}

void Simulation::TakeOver(Server& server) {
  Note("take over");
  for (int beats = 0; beats <= tasks::kMostMissedBeats; ++beats) {
    world_.clock.now_ms += tasks::kBeatMs;
    Must(server.Beat());
  }
}

void Simulation::RunTask(Server& server, const tasks::TaskId& id) {
  tasks::JobControl control;
  const Actor outer =
      std::exchange(actor_, {.is_client = id.kind == "stream", .lease = &control.lease});
  if (const auto erasure = erasures_.find(id.key); erasure != erasures_.end()) {
    // It reports a fault as a place where the rows may be left.
    may_fail_jobs_ = may_fail_jobs_ || server.faults.MayFail();
    if (server.faults.MayFail()) cut_off_.insert(id.subject);
    actor_.erases = true;
    actor_.removes = erasure->second.row_id;
  }
  const Result<bool> ran = server.RunTask(id, control);
  actor_ = outer;
  if (ran != false) Note(fmt::format("task {} of {}", id.kind, id.subject.substr(0, 8)), ran);

  const auto erasure = erasures_.find(id.key);
  if (erasure == erasures_.end() || Must(model_.catalog().queue.Find(id))) return;
  Require(!Must(world_.session.QueryOne("SELECT 1 FROM erasures WHERE job_id = ?", {id.key})),
          "an erasure is stored only for as long as it has a task");
  if (Must(model_.catalog().jobs.Find(id.key)).state == tasks::JobState::kSucceeded) {
    for (const auto& [key, object] : world_.objects.by_key)
      Require(!object.bytes.contains(erasure->second.value), "no file holds an erased value");
    Note("erased");
  } else {
    failed_erasures_.push_back(erasure->second);
  }
  erasures_.erase(erasure);
}

void Simulation::RunTasks(Server& server, TableModel& /*table*/) {
  for (int64_t count = 1 + Below(4); count > 0; --count) {
    const std::vector<tasks::TaskId> due = server.catalog.runner.Due().value_or({});
    if (!due.empty()) RunTask(server, AnyOf(due));
  }
}

// If a job has work, now or later, then a task will look at its table by then.
void Simulation::CheckNoWorkLost(Server& server, const TableModel& table) {
  // The longest that a table waits after failed jobs.
  constexpr int64_t kSlackMs = kHourMs + kMinuteMs;
  if (table.record.state != catalog::TableState::kLive) return;
  int64_t look_ms = kNever;
  for (const char* kind : {"plan", "maintain", "rewrite", "merge"}) {
    if (const auto task = Must(server.catalog.queue.Find({kind, table.record.id})))
      look_ms = std::min(look_ms, task->DueMs());
  }
  if (look_ms <= NowMs() + kSlackMs) return;
  maintenance::Maintainer& maintainer = server.features.maintenance.maintainer();
  tasks::JobControl control;
  const maintenance::Run run = Must(maintainer.Open(table.record.id, {.yields = true}, control));
  for (const maintenance::JobKind& kind : maintenance::JobKinds()) {
    if (kind.kind == "sweep" && cut_off_.contains(table.record.id)) continue;
    Require(!kind.AppliesTo(run.record) ||
                look_ms <= After(Must(maintainer.Forecast(kind, run)).due_ms, kSlackMs),
            fmt::format("no due work is lost: {}", kind.kind));
  }
}

// What the runner does with a request, but without waiting for the lease.
bool Simulation::DoJob(Server& server, const TableModel& table,
                       const maintenance::JobRequest& request, std::optional<int64_t> removes) {
  const std::string table_id = table.record.id;
  const tasks::HeldLease lease =
      server.catalog.cluster.Take({maintenance::LeaseOf(table_id, request)}).value_or(nullptr);
  if (!lease) return false;
  if (server.faults.MayFail()) cut_off_.insert(table_id);
  tasks::JobControl control;
  control.lease = *lease;
  const Actor outer = std::exchange(actor_, {.removes = removes, .lease = &control.lease});
  tasks::Job job = server.catalog.jobs.New(table_id, request.kind);
  job.requested = true;
  const Status recorded = server.features.maintenance.Perform(job, request, control);
  actor_ = outer;
  Note(fmt::format("{} of {}: {}", job.kind, table.record.name.name, NameOf(job.state)));
  if (GetOr<int64_t>(job.details, "deletes_carried", 0).value_or(0) > 0)
    Note("deletes were carried over");
  return recorded && job.error.empty();
}

bool Simulation::DoJob(Server& server, const TableModel& table, const maintenance::JobKind& kind,
                       std::optional<int64_t> grace_ms) {
  const auto work = [&kind](maintenance::Run& run, tasks::Job& job) {
    run.options.is_named = true;
    return maintenance::DoIfDue(kind, run, job);
  };
  return DoJob(server, table, {kind.kind, work, grace_ms});
}

void Simulation::RequestJob(Server& server, TableModel& table) {
  DoJob(server, table, AnyOf(maintenance::JobKinds()), std::nullopt);
}

void Simulation::Compact(Server& server, TableModel& table) {
  if (!is_meanwhile_ && Chance(50))
    StallAt(server, Call::kDataWrite, 0, std::bind_front(&Simulation::Meanwhile, this));
  DoJob(server, table, *Must(maintenance::JobKindsOf("compact")).front(), std::nullopt);
}

// The deletes of an upsert, of `delete` or of an engine land while the outputs are being written.
void Simulation::ChangeRowsDuringCompaction(Server& server, TableModel& table) {
  if (!is_meanwhile_) {
    StallAt(server, Call::kDataWrite, 0, [this, &table](Server& other) {
      constexpr std::array<Step, 4> kChanges{&Simulation::LoadFile, &Simulation::DeleteRow,
                                             &Simulation::WriteOne, &Simulation::MergeDeletes};
      for (int64_t steps = Below(4); steps >= 0; --steps) {
        (this->*AnyOf(kChanges))(other, table);
        Must(other.SaveUrgent());
      }
    });
  }
  DoJob(server, table, *Must(maintenance::JobKindsOf("compact")).front(), std::nullopt);
}

// As the task that runs beside a compaction, and so without the compaction's lease.
void Simulation::MergeDeletes(Server& server, TableModel& table) {
  if (!is_meanwhile_ && Chance(50))
    StallAt(server, Call::kDataWrite, 0, std::bind_front(&Simulation::Meanwhile, this));
  DoJob(server, table,
        {.kind = maintenance::kMergeDeletes, .work = maintenance::MergeDeletes, .is_writer = true});
}

// Without a grace period it takes even the files of commits that are under way.
void Simulation::Sweep(Server& server, TableModel& table) {
  DoJob(server, table, *Must(maintenance::JobKindsOf("sweep")).front(), 0);
}

void Simulation::DeleteRow(Server& server, TableModel& table) {
  const Rows& rows = table.Of(table.metadata().Head()).rows;
  if (rows.empty()) return;
  const int64_t id = AnyOf(rows).first;
  const iceberg::Expression condition =
      Must(iceberg::ParseExpression(fmt::format("id = {}", id), ModelSchema()));
  const auto work = [&](maintenance::Run& run, tasks::Job& job) {
    return maintenance::DeleteRows(run, condition, catalog::kFromClient, job);
  };
  const bool is_done =
      DoJob(server, table, {.kind = "delete", .work = work, .is_writer = true}, id);
  // A writer may have overtaken the job, or have put the row back.
  may_fail_jobs_ = may_fail_jobs_ || was_stalled_;
  Require(!is_done || (was_stalled_ && !is_meanwhile_) ||
              !table.Of(table.metadata().Head()).rows.contains(id),
          "a delete removes its rows");
}

void Simulation::EraseRow(Server& server, TableModel& table) {
  if (table.metadata().snapshots.empty()) return;
  const Rows& rows = table.Of(&*AnyOf(table.metadata().snapshots)).rows;
  if (rows.empty()) return;
  const auto [id, value] = AnyOf(rows);
  StartErasure(server, {&table, id, value});
}

void Simulation::StartErasure(Server& server, const Erasure& erasure) {
  const std::string where = fmt::format("id = {}", erasure.row_id);
  const catalog::Catalog& catalog = model_.catalog();
  const replication::Replications replications(catalog.context, catalog.queue, catalog.changes);
  const erasure::ErasureScope scope =
      Must(erasure::ScopeOfTable({.tables = catalog.tables,
                                  .replications = replications,
                                  .may_erase = [](const auto&) { return true; },
                                  .where = where},
                                 erasure.table->record));
  Note("erase " + where, server.features.erasures.Start({scope, where}));
  // A request that failed may have been stored.
  for (const tasks::Task& task : Must(model_.catalog().queue.AllOf("erase"))) {
    if (erasures_.try_emplace(task.id.key, erasure).second && Chance(70)) RunTask(server, task.id);
  }
}

}  // namespace firn::simulation

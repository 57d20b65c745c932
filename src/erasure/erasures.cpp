#include "erasure/erasures.h"

#include "base/digest.h"
#include "base/units.h"
#include "erasure/erasure_run.h"
#include "maintenance/maintenance.h"

namespace firn::erasure {
namespace {

constexpr std::string_view kPurpose = "erasure";
// The kind of an erasure's job, and of its task. The task's key is the job's id.
constexpr const char* kErase = "erase";

constexpr std::string_view kMigrations[] = {R"(
CREATE TABLE erasures (
  job_id TEXT PRIMARY KEY,
  table_id TEXT NOT NULL,
  schema_id BIGINT NOT NULL,  -- In which the condition names its columns.
  sealed_condition TEXT NOT NULL,
  condition_hash TEXT NOT NULL,
  receipt TEXT NOT NULL       -- So far.
);
)",
                                            R"(
ALTER TABLE erasures ADD COLUMN actor TEXT NOT NULL DEFAULT '{}';
ALTER TABLE erasures ADD COLUMN overrides_locks BIGINT NOT NULL DEFAULT 0;
)",
                                            R"(
ALTER TABLE erasures ADD COLUMN scope TEXT NOT NULL DEFAULT '';  -- If empty, just the one table.
)"};

std::string ReasonOfWhole(std::string_view principal) {
  return fmt::format("{} asked for the whole table to go", principal);
}

// From the columns table_id, schema_id and scope.
Result<ErasureScope> StoredScope(const db::Row& row) {
  if (!row.Text(2).empty()) return ErasureScopeFromJson(FIRN_TRY(ParseJson(row.Text(2))));
  return ErasureScope{row.Text(0), {{row.Text(0), static_cast<int32_t>(row.Int(1))}}};
}

// A server that has stalled must not change an erasure that another has taken over.
Status ExecuteFenced(db::Database& database, const tasks::Lease& lease, std::string_view sql,
                     db::Parameters parameters) {
  return database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(lease.CheckHeld(session));
    FIRN_TRY(session.Execute(sql, parameters));
    return {};
  });
}

// Scrubs the database, and fails if the receipt then says that anything is left.
Status ScrubAndJudge(db::Database& database, JsonObject& receipt) {
  if (!receipt.contains("left")) receipt["left"].emplace_array();
  JsonArray& left = receipt["left"].as_array();
  if (const Status scrubbed = database.Scrub(); !scrubbed)
    left.emplace_back(PlaceJson("the catalog's database", scrubbed.error().message));
  if (left.empty()) return {};
  return Invalid("the rows may be left in {}, which the receipt names; erase again",
                 Count(std::ssize(left), "place"));
}

}  // namespace

struct Erasures::Stored {
  tasks::Job NewJob(const tasks::Jobs& jobs, const std::string& id) const {
    tasks::Job job = jobs.New(scope.anchor_id, kErase);
    job.id = id;
    job.requested = true;
    job.reason = scope.is_whole ? ReasonOfWhole(principal) : "the condition with the hash " + hash;
    return job;
  }

  ErasureScope scope;
  std::string hash;
  std::string principal;
};

Erasures::Erasures(catalog::Catalog& catalog, const Sealer& sealer,
                   maintenance::Maintainer& maintainer, replication::Replicator& replicator,
                   query::Queries& queries)
    : catalog_(catalog),
      sealer_(sealer),
      maintainer_(maintainer),
      replicator_(replicator),
      queries_(queries) {
  // It takes all its tables at once, so two erasures cannot wait for each other.
  const auto leases = [this](const tasks::TaskId& id) -> Result<std::vector<std::string>> {
    std::set<std::string> tables{id.subject};
    if (const auto stored = FIRN_TRY(Find(id.key))) tables.insert_range(stored->scope.tables);
    std::vector<std::string> names;
    for (const std::string& table : tables) names.append_range(maintenance::AllJobLeases(table));
    return names;
  };
  catalog.runner.Register({.name = kErase,
                           .run = std::bind_front(&Erasures::RunTask, this),
                           .concurrency = 4,
                           .more_leases = leases,
                           .preempts = true});
}

catalog::FeatureStorage Erasures::Storage() const { return {{"erasures", kMigrations}}; }

Result<std::optional<Erasures::Stored>> Erasures::Find(const std::string& job_id) const {
  const auto row = FIRN_TRY(catalog_.context.database.QueryOne(
      "SELECT table_id, schema_id, scope, condition_hash, actor FROM erasures WHERE job_id = ?",
      {job_id}));
  if (!row) return std::nullopt;
  return Stored{FIRN_TRY(StoredScope(*row)), row->Text(3),
                access::ActorFromJson(FIRN_TRY(ParseJson(row->Text(4)))).principal};
}

Status Erasures::Resume() {
  const auto rows =
      FIRN_TRY(catalog_.context.database.Query("SELECT table_id, job_id FROM erasures"));
  if (rows.empty()) return {};
  return catalog_.queue.Write([&](db::Session& session) -> Status {
    for (const db::Row& row : FIRN_TRY(session.Query("SELECT table_id, job_id FROM erasures"))) {
      FIRN_TRY(catalog_.jobs.Requeue(session, row.Text(1)));
      FIRN_TRY(catalog_.queue.Schedule(session, {{kErase, row.Text(0), row.Text(1)}}));
    }
    return {};
  });
}

// A stale database's erasures may have been done since, and must not take later rows.
Status Erasures::OnRecovery(db::Session& session, bool was_stale) {
  if (was_stale) FIRN_TRY(session.Execute("DELETE FROM erasures"));
  return {};
}

Result<tasks::Job> Erasures::Start(const ErasureOrder& order) {
  const std::string job_id = catalog_.context.ids.Uuid();
  // With the job's id, so that no list of hashes gives the value away.
  const std::string hash = Sha256Hex(job_id + ":" + order.where);
  tasks::Job job = Stored{order.scope, hash, order.actor.principal}.NewJob(catalog_.jobs, job_id);
  const tasks::TaskId task{kErase, job.table_id, job_id};
  FIRN_TRY(catalog_.queue.Write([&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Execute("INSERT INTO erasures VALUES (?, ?, 0, ?, ?, '{}', ?, ?, ?)",
                        {job_id, job.table_id, sealer_.Seal(kPurpose, order.where), hash,
                         Serialize(ToJson(order.actor)), int64_t{order.locks == Locks::kOverride},
                         Serialize(ToJson(order.scope))}));
    FIRN_TRY(catalog_.jobs.Save(session, job));
    return catalog_.queue.Schedule(session, {task});
  }));
  catalog_.runner.Expect(task);
  return job;
}

Result<JsonObject> Erasures::Plan(const ErasureOrder& order) {
  tasks::JobControl control;
  return PlanErasure({catalog_, maintainer_, replicator_, queries_, control}, order);
}

bool Erasures::WasAskedBy(const tasks::Job& job, std::string_view principal) {
  return job.kind == kErase && job.reason == ReasonOfWhole(principal);
}

// Only a stop or a crash leaves an erasure to be taken up again. A failure ends it.
Result<tasks::Next> Erasures::RunTask(const tasks::Task& task, tasks::JobControl& control) {
  const std::optional<Stored> stored = FIRN_TRY(Find(task.id.key));
  if (!stored) return {};
  tasks::Job job = stored->NewJob(catalog_.jobs, task.id.key);
  FIRN_TRY(catalog_.jobs.TakeOver(job.id, control.lease));
  Status ended = Unavailable("the erasure's job could not be recorded");
  FIRN_TRY(maintainer_.Perform(job, control, [&] -> Status {
    Status outcome =
        Catching(ErrorKind::kInternal, [&] { return Work(stored->scope, control, job); });
    ended = Is(outcome, ErrorKind::kCancelled)
                ? outcome
                : ExecuteFenced(catalog_.context.database, control.lease,
                                "DELETE FROM erasures WHERE job_id = ?", {job.id});
    return ended ? outcome : ended;
  }));
  // The task lasts as long as the erasure's row, or the erasure would run again at some later
  // start.
  FIRN_TRY(ended);
  return {};
}

Status Erasures::Work(const ErasureScope& scope, tasks::JobControl& control, tasks::Job& job) {
  db::Database& database = catalog_.context.database;
  const db::Row row =
      FIRN_TRY(database.Query("SELECT sealed_condition, condition_hash, receipt, "
                              "actor, overrides_locks FROM erasures WHERE job_id = ?",
                              {job.id}))
          .at(0);
  // While there is a condition, the column has the progress so far.
  const JsonObject saved = FIRN_TRY(ParseJson(row.Text(2))).as_object();
  if (row.Text(0).empty()) return ScrubAndJudge(database, job.details = saved);
  const std::optional<std::string> where = sealer_.Open(kPurpose, row.Text(0));
  if (!where) return Invalid("the master key has changed since the request; erase again");
  const ErasureOrder order{scope, *where, access::ActorFromJson(FIRN_TRY(ParseJson(row.Text(3)))),
                           row.Int(4) != 0 ? Locks::kOverride : Locks::kHold};
  const auto checkpoint = [&](const JsonObject& progress) {
    return ExecuteFenced(database, control.lease,
                         "UPDATE erasures SET receipt = ? WHERE job_id = ?",
                         {Serialize(progress), job.id});
  };
  FIRN_TRY(RunErasure({catalog_, maintainer_, replicator_, queries_, control}, order, saved,
                      checkpoint, job));
  if (!scope.is_whole) job.details["condition_sha256"] = row.Text(1);
  // The sealed condition goes before the scrub, so that not even that stays in a free page.
  FIRN_TRY(ExecuteFenced(database, control.lease,
                         "UPDATE erasures SET sealed_condition = '', receipt = ? WHERE job_id = ?",
                         {Serialize(job.details), job.id}));
  return ScrubAndJudge(database, job.details);
}

}  // namespace firn::erasure

#include "workflows/erasures.h"

#include "base/digest.h"

namespace firn::workflows {
namespace {

constexpr std::string_view kPurpose = "erasure";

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
)"};

}  // namespace

Status Erasures::Migrate(db::Database& database) {
  return db::Migrate(database, "erasures", kMigrations);
}

Status Erasures::Resume(maintenance::Scheduler& scheduler, bool at_start) {
  db::Database& database = catalog_.context.database;
  if (at_start) {
    FIRN_TRY(database.Execute(
        "DELETE FROM erasures WHERE table_id IN (SELECT id FROM tables WHERE state = 'purged')"));
  }
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT job_id, erasures.table_id, condition_hash FROM erasures "
                               "LEFT JOIN jobs ON id = job_id "
                               "WHERE finished_ms IS NOT NULL OR (id IS NULL AND ? = 1)",
                               {int64_t{at_start}}))) {
    if (FIRN_TRY(catalog_.jobs.TakeOver(row.Text(0))))
      FIRN_TRY(Queue(scheduler, row.Text(0), row.Text(1), row.Text(2)));
  }
  return {};
}

Result<catalog::Job> Erasures::Start(maintenance::Scheduler& scheduler,
                                     const catalog::TableVersion& table,
                                     const std::string& condition, const access::Actor& actor,
                                     Locks locks) {
  const int32_t schema_id = FIRN_TRY(SchemaFor(table.metadata, condition))->id;
  const std::string job_id = catalog_.context.ids.Uuid();
  // With the job's id, so that no list of hashes gives the value away.
  const std::string hash = Sha256Hex(job_id + ":" + condition);
  FIRN_TRY(catalog_.context.database.Execute(
      "INSERT INTO erasures VALUES (?, ?, ?, ?, ?, '{}', ?, ?)",
      {job_id, table.files.table_id(), schema_id, sealer_.Seal(kPurpose, condition), hash,
       Serialize(ToJson(actor)), int64_t{locks == Locks::kOverride}}));
  return Queue(scheduler, job_id, table.files.table_id(), hash);
}

Result<catalog::Job> Erasures::Queue(maintenance::Scheduler& scheduler, const std::string& job_id,
                                     const std::string& table_id, const std::string& hash) {
  const auto work = [this](maintenance::Run& run, catalog::Job& job) -> Status {
    Status outcome = Work(run, job);
    if (Is(outcome, ErrorKind::kCancelled)) return outcome;
    FIRN_TRY(catalog_.context.database.Execute("DELETE FROM erasures WHERE job_id = ?", {job.id}));
    return outcome;
  };
  return scheduler.Request(table_id, {.kind = "erase",
                                      .reason = "the condition with the hash " + hash,
                                      .work = work,
                                      .preempts = true,
                                      .job_id = job_id});
}

Status Erasures::Work(maintenance::Run& run, catalog::Job& job) {
  db::Database& database = catalog_.context.database;
  const db::Row row =
      FIRN_TRY(database.Query("SELECT schema_id, sealed_condition, condition_hash, "
                              "receipt, actor, overrides_locks FROM erasures WHERE job_id = ?",
                              {job.id}))
          .at(0);
  job.details = FIRN_TRY(ParseJson(row.Text(3))).as_object();
  if (row.Text(1).empty()) return database.Scrub();
  const std::optional<std::string> text = sealer_.Open(kPurpose, row.Text(1));
  const iceberg::Schema* schema = run.metadata().FindSchema(static_cast<int32_t>(row.Int(0)));
  if (!text || schema == nullptr)
    return Invalid("the master key or the schema has changed since the request; erase again");
  const iceberg::Expression condition = FIRN_TRY(iceberg::ParseExpression(*text, *schema));
  run.author.actor = access::ActorFromJson(FIRN_TRY(ParseJson(row.Text(4))));
  const auto checkpoint = [&](const JsonObject& receipt) {
    return database
        .Execute("UPDATE erasures SET receipt = ? WHERE job_id = ?", {Serialize(receipt), job.id})
        .transform([](int64_t) {});
  };
  FIRN_TRY(
      Erase(run, condition, job, checkpoint, row.Int(5) != 0 ? Locks::kOverride : Locks::kHold));
  job.details["condition_sha256"] = row.Text(2);
  // The sealed condition goes before the scrub, so that not even that stays in a free page.
  FIRN_TRY(
      database.Execute("UPDATE erasures SET sealed_condition = '', receipt = ? WHERE job_id = ?",
                       {Serialize(job.details), job.id}));
  return database.Scrub();
}

}  // namespace firn::workflows

#include "catalog/catalog.h"

#include "base/log.h"
#include "catalog/commit/commit_audit.h"
#include "catalog/schema.h"

namespace firn::catalog {
namespace {

Result<tasks::Next> PlanTasks(const Catalog& catalog, const std::string& table_id) {
  const TableRecord table = FIRN_TRY(catalog.tables.FindById(table_id));
  std::vector<tasks::TaskPlan> plans;
  Status outcome;
  for (Feature* feature : catalog.context.features) {
    const auto own = feature->TasksFor(table);
    if (own) plans.append_range(*own);
    if (!own) outcome = Failure(own.error());
  }
  // One feature's fault must not keep the others from their work.
  return tasks::Next{
      .also = [&catalog, table_id, plans](
                  db::Session& session) { return catalog.queue.Replan(session, table_id, plans); },
      .outcome = std::move(outcome)};
}

// The record leaves out the job's reason and error, which may quote values.
void AuditJob(Catalog& catalog, const tasks::Job& job, const Status& outcome) {
  access::AuditEntry entry =
      AuditEntryOn(catalog.tables.FindById(job.table_id).value_or(TableRecord{job.table_id}));
  entry.action = "firn:Job";
  entry.detail = {{"job", job.id}, {"kind", job.kind}};
  if (const Json* summary = job.details.if_contains("summary")) entry.detail["summary"] = *summary;
  if (!job.error.empty()) entry.outcome = access::kFailed;
  if (!outcome && outcome.error().code == kLocked) {
    entry.outcome = access::kDenied;
    entry.detail["reason"] = outcome.error().message;
  }
  catalog.audit.Record({&entry, 1});
}

}  // namespace

Catalog::Catalog(Context given, int64_t cache_bytes)
    : context(given), tables(given, changes, cache_bytes) {
  runner.Register({.name = kPlanTask,
                   .run = [this](const tasks::Task& task,
                                 tasks::JobControl&) { return PlanTasks(*this, task.id.subject); },
                   .concurrency = 4,
                   .completes_commands = true});
  jobs.on_end = [this](const tasks::Job& job, const Status& outcome) {
    if (job.requested || job.details.contains("summary")) AuditJob(*this, job, outcome);
  };
  jobs.with_end = [this](db::Session& session, const tasks::Job& job) -> Status {
    if (!job.requested && job.state == tasks::JobState::kSkipped) return {};
    return context.features.Each(&Feature::AfterJob, session, job);
  };
}

Status Catalog::Open(const std::string& seat) {
  FIRN_TRY(MigrateAll(context.database, context.features));
  FIRN_TRY(buckets.EnsureDefault());
  return cluster.Join(seat);
}

}  // namespace firn::catalog

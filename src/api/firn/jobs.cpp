#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "base/text.h"

namespace firn::api::own {
namespace {

using maintenance::JobKind;
using maintenance::Run;

constexpr int64_t kMaxWaitMs = 30 * kSecondMs;

// Only such a caller is shown the receipt of an erasure by tag, which names other tables.
Result<bool> IsBucketAdmin(const Call& call, const catalog::TableRecord& table) {
  return call.May("firn:Erase", catalog::NamespaceName{table.name.space.bucket});
}

Reply Explain(const Run& run, std::span<const JobKind* const> job_kinds) {
  JsonArray plan;
  for (const JobKind* job_kind : job_kinds) {
    const maintenance::DueStatus due = FIRN_TRY(maintenance::LookOnRequest(*job_kind, run));
    plan.emplace_back(JsonObject{{"kind", job_kind->kind},
                                 {"has_work", due.due_ms <= run.NowMs()},
                                 {"reason", RepairUtf8(due.reason)},
                                 {"notes", ToJsonArray(due.notes, RepairUtf8)}});
  }
  return http::JsonResponse(JsonObject{{"plan", std::move(plan)}});
}

Result<std::chrono::milliseconds> WaitOf(const Call& call) {
  const int64_t wait_ms = ParseInt(call.request.query.Find("wait_ms").value_or("0")).value_or(-1);
  if (wait_ms < 0 || wait_ms > kMaxWaitMs) return Invalid("wait_ms must be 0 to {}", kMaxWaitMs);
  return std::chrono::milliseconds(wait_ms);
}

}  // namespace

Reply Queue(const Call& call, maintenance::JobRequest request) {
  const std::chrono::milliseconds wait = FIRN_TRY(WaitOf(call));
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  call.authorizer.NoteSnapshot(table->metadata.Head());
  const tasks::Job job =
      FIRN_TRY(call.services.maintenance.Request(call.record->id, std::move(request)));
  call.authorizer.Note("job", job.id);
  if (wait.count() == 0) return http::JsonResponse(JobJson(job), 202);
  // The job has been accepted, whatever becomes of the wait.
  return http::JsonResponse(JobJson(call.catalog().runner.Watch(job.id, wait).value_or({job})),
                            202);
}

Reply Maintain(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"only", "grace", "dry_run"}));
  const std::string only = FIRN_TRY(GetOr<std::string>(options, "only", ""));
  const bool is_named = !only.empty();
  auto job_kinds = FIRN_TRY(maintenance::JobKindsOf(only));
  if (job_kinds.size() > 1)
    std::erase_if(job_kinds, [&](const JobKind* job_kind) {
      return call.record && !job_kind->AppliesTo(*call.record);
    });
  const std::optional<int64_t> grace_ms = FIRN_TRY(DurationOf(options, "grace"));
  if (grace_ms && job_kinds.back()->kind != "sweep")
    return Invalid("a grace period is for the sweep, which this run leaves out");
  const std::string table_id = FIRN_TRY(call.LoadTable())->files.table_id();
  maintenance::Maintenance& maintenance = call.services.maintenance;
  call.authorizer.Note("options", options);
  if (FIRN_TRY(GetOr(options, "dry_run", false))) {
    tasks::JobControl control;
    return Explain(
        FIRN_TRY(maintenance.maintainer().Open(
            table_id, {.requested = true, .is_named = is_named, .grace_ms = grace_ms}, control)),
        job_kinds);
  }
  JsonArray jobs;
  for (const JobKind* job_kind : job_kinds) {
    const auto work = [job_kind, is_named](Run& run, tasks::Job& job) {
      run.options.is_named = is_named;
      return maintenance::DoIfDue(*job_kind, run, job);
    };
    jobs.emplace_back(
        JobJson(FIRN_TRY(maintenance.Request(table_id, {job_kind->kind, work, grace_ms}))));
  }
  return http::JsonResponse(JsonObject{{"jobs", std::move(jobs)}}, 202);
}

Reply ShowJob(const Call& call) {
  const std::chrono::milliseconds wait = FIRN_TRY(WaitOf(call));
  const tasks::Job job = FIRN_TRY(call.catalog().jobs.Find(call.id));
  const catalog::TableRecord table = FIRN_TRY(call.catalog().tables.FindById(job.table_id));
  // Erasing a whole table takes the grants on it along, so its admin is known only as the
  // requester.
  if (erasure::Erasures::WasAskedBy(job, call.authorizer.actor().principal)) {
    call.authorizer.PermitAnyone();
  } else {
    FIRN_TRY(call.authorizer.PermitById("firn:Inspect", table));
  }
  const tasks::JobView view = FIRN_TRY(call.catalog().runner.Watch(call.id, wait));
  JsonObject json = JobJson(view);
  if (FIRN_TRY(IsBucketAdmin(call, table))) json["details"] = view.job.details;
  return http::JsonResponse(json);
}

Reply ListJobs(const Call& call) {
  const catalog::TableRecord table = FIRN_TRY(call.FindTable());
  const bool is_admin = FIRN_TRY(IsBucketAdmin(call, table));
  JsonArray jobs;
  for (const tasks::Job& job : FIRN_TRY(call.catalog().jobs.Finished(table.id, "", INT64_MAX))) {
    JsonObject json = JobJson(job);
    if (is_admin) json["details"] = job.details;
    jobs.emplace_back(std::move(json));
  }
  return http::JsonResponse(JsonObject{{"jobs", std::move(jobs)}});
}

Reply ListNoncurrent(const Call& call) {
  tasks::JobControl control;
  const Run run = FIRN_TRY(
      call.services.maintenance.maintainer().Open(FIRN_TRY(call.FindTable()).id, {}, control));
  JsonArray files;
  for (const auto& [path, file] : FIRN_TRY(call.catalog().leftovers.Noncurrent(run.table_id()))) {
    const bool swept = run.settings.gc_enabled && run.settings.sweep_enabled;
    files.emplace_back(
        JsonObject{{"location", run.table->files.Uri(path)},
                   {"size", file.size},
                   {"noncurrent_since", FormatIsoTime(file.since_ms)},
                   {"kept_until",
                    DueJson(swept ? After(file.since_ms, run.settings.noncurrent_ms) : kNever)}});
  }
  return http::JsonResponse(JsonObject{{"files", std::move(files)}});
}

}  // namespace firn::api::own

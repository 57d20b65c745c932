#include "maintenance/job_kinds.h"

#include "maintenance/compaction_plan.h"
#include "maintenance/compactor.h"
#include "maintenance/delete_merger.h"
#include "maintenance/delete_plan.h"
#include "maintenance/expiry.h"
#include "maintenance/metadata_upkeep.h"
#include "maintenance/row_removal.h"
#include "maintenance/statistics.h"
#include "maintenance/sweep.h"
#include "maintenance/tier.h"

namespace firn::maintenance {
namespace {

using table::Settings;

constexpr JobKind kJobKinds[] = {
    {kExpireRecords, "expire", &Settings::record_expiry_enabled, true, RecordExpiryDueStatus,
     ExpireRecords, JobClass::kRewrite},
    {"compact", "compact", &Settings::compaction_enabled, false, CompactionDueStatus, Compact,
     JobClass::kRewrite},
    {kMergeDeletes, "compact", &Settings::compaction_enabled, false, DeleteMergeDueStatus,
     MergeDeletes, JobClass::kMerge},
    {"metadata", "compact", &Settings::compaction_enabled, false, MetadataDueStatus, TidyMetadata,
     JobClass::kShared},
    {kStatistics, kStatistics, &Settings::compaction_enabled, false, StatisticsDueStatus,
     WriteStatistics, JobClass::kRewrite},
    {"expire", "expire", &Settings::expiry_enabled, true, ExpiryDueStatus, Expire},
    {"tier", "tier", &Settings::tiering_enabled, false, TierDueStatus, Tier, JobClass::kRewrite,
     true},
    {"sweep", "sweep", &Settings::sweep_enabled, true, SweepDueStatus, Sweep},
};

}  // namespace

std::span<const JobKind> JobKinds() { return kJobKinds; }

Result<std::vector<const JobKind*>> JobKindsOf(std::string_view group) {
  std::vector<const JobKind*> chosen;
  for (const JobKind& job_kind : kJobKinds) {
    if (group.empty() || job_kind.group == group) chosen.push_back(&job_kind);
  }
  if (chosen.empty())
    return Invalid("firn has no '{}' job; it has compact, statistics, expire, tier and sweep",
                   group);
  return chosen;
}

Result<DueStatus> LookOnRequest(const JobKind& job_kind, const Run& run) {
  // Asking does not override a choice to keep rows, snapshots or files. Asking for everything does
  // not override a choice to have no statistics.
  const bool heeds_setting =
      job_kind.destroys || (job_kind.kind == kStatistics && !run.options.is_named);
  if (heeds_setting && !(run.settings.*job_kind.enabled))
    return DueStatus{"it is turned off for this table"};
  return job_kind.look(run);
}

Status DoIfDue(const JobKind& job_kind, Run& run, tasks::Job& job) {
  if (job_kind.work == Compact) FIRN_TRY(run.catalog.ledger.ForgetDamage(run.table_id()));
  // To look first would be to list the folder twice.
  if (job_kind.work == Sweep && run.settings.gc_enabled && run.settings.sweep_enabled)
    return Sweep(run, job);
  const DueStatus due = FIRN_TRY(LookOnRequest(job_kind, run));
  job.reason = due.reason;
  if (due.due_ms > run.NowMs()) return {};
  if (due.is_long) FIRN_TRY(run.TakeShare(Budget::Use::kRequested));
  return job_kind.work(run, job);
}

}  // namespace firn::maintenance

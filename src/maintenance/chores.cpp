#include "maintenance/chores.h"

#include "maintenance/compaction_plan.h"
#include "maintenance/compactor.h"
#include "maintenance/expiry.h"
#include "maintenance/metadata_upkeep.h"
#include "maintenance/row_removal.h"
#include "maintenance/sweep.h"
#include "maintenance/tier.h"

namespace firn::maintenance {
namespace {

using table::Settings;

constexpr Chore kChores[] = {
    {kExpireRecords, "expire", &Settings::record_expiry_enabled, true, RecordExpiryOutlook,
     ExpireRecords},
    {"compact", "compact", &Settings::compaction_enabled, false, CompactionOutlook, Compact},
    {"metadata", "compact", &Settings::compaction_enabled, false, MetadataOutlook, TidyMetadata},
    {"expire", "expire", &Settings::expiry_enabled, true, ExpiryOutlook, Expire},
    {"tier", "tier", &Settings::tiering_enabled, false, TierOutlook, Tier, true},
    {"sweep", "sweep", &Settings::sweep_enabled, true, SweepOutlook, Sweep},
};

}  // namespace

std::span<const Chore> Chores() { return kChores; }

Result<std::vector<const Chore*>> ChoresOf(std::string_view group) {
  std::vector<const Chore*> chosen;
  for (const Chore& chore : kChores) {
    if (group.empty() || chore.group == group) chosen.push_back(&chore);
  }
  if (chosen.empty())
    return Invalid("firn has no '{}' job; it has compact, expire, tier and sweep", group);
  return chosen;
}

Result<Outlook> LookOnRequest(const Chore& chore, const Run& run) {
  // Asking for everything does not override a choice to keep rows, snapshots or files.
  if (chore.destroys && !(run.settings.*chore.enabled))
    return Outlook{"it is turned off for this table"};
  return chore.look(run);
}

Status DoIfDue(const Chore& chore, Run& run, catalog::Job& job) {
  if (chore.work == Compact) FIRN_TRY(run.catalog.ledger.ForgetDamage(run.table_id()));
  // To look first would be to list the folder twice.
  if (chore.work == Sweep && run.settings.gc_enabled && run.settings.sweep_enabled)
    return Sweep(run, job);
  const Outlook outlook = FIRN_TRY(LookOnRequest(chore, run));
  job.reason = outlook.reason;
  return outlook.due_ms <= run.NowMs() ? chore.work(run, job) : Status();
}

void Conclude(catalog::Job& job, const Status& outcome, int64_t now_ms) {
  using catalog::JobState;
  job.finished_ms = now_ms;
  job.state = job.details.contains("summary") ? JobState::kSucceeded : JobState::kSkipped;
  if (outcome) return;
  const bool overtaken = Is(outcome, ErrorKind::kConflict) || outcome.error().code == "NoSuchTable";
  if (overtaken && (!job.requested || job.kind == "compact")) {
    job.reason = "it gave way, as " + outcome.error().message;
    return;
  }
  job.error = outcome.error().message;
  job.state = Is(outcome, ErrorKind::kCancelled) ? JobState::kCancelled : JobState::kFailed;
}

}  // namespace firn::maintenance

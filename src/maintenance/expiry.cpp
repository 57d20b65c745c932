#include "maintenance/expiry.h"

#include <algorithm>

#include "base/units.h"
#include "maintenance/reclaim.h"
#include "table/history/retention.h"
#include "table/history/unused_schemas.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

using table::ExpiryPlan;

// Its `snapshots` include those that are thinned out.
Result<ExpiryPlan> PlanWithHolds(const Run& run, const iceberg::TableMetadata& table,
                                 const table::Settings& settings) {
  const table::SnapshotHolds holds =
      FIRN_TRY(run.catalog.snapshot_uses.HoldsOn(run.table_id(), table));
  ExpiryPlan plan = table::PlanExpiry(table, settings, holds, run.NowMs());
  plan.snapshots.append_range(plan.thinned);
  return plan;
}

std::string Describe(const ExpiryPlan& plan, std::span<const int32_t> schemas) {
  std::string text = Count(std::ssize(plan.snapshots), "snapshot");
  if (!plan.refs.empty()) text += " and " + Count(std::ssize(plan.refs), "ref");
  if (!schemas.empty()) text += " and " + Count(std::ssize(schemas), "schema");
  return text;
}

}  // namespace

Result<DueStatus> ExpiryDueStatus(const Run& run) {
  if (!run.settings.gc_enabled) return DueStatus{"the table sets gc.enabled=false"};
  const ExpiryPlan plan = FIRN_TRY(PlanWithHolds(run, run.metadata(), run.settings));
  // By itself it lets some gather, so that a busy table does not get a commit for each.
  const int64_t gather_ms =
      run.options.requested ? 1
                            : std::clamp(run.settings.max_snapshot_age_ms / 10, kSecondMs, kHourMs);
  DueStatus due{
      plan.first_ms == kNever ? "every snapshot must be kept" : "no snapshot is old enough yet",
      After(plan.first_ms, gather_ms)};
  const std::vector<int32_t> schemas = table::UnusedSchemas(run.metadata(), plan.snapshots);
  if (plan.snapshots.empty() && plan.refs.empty() && schemas.empty()) return due;
  // Unused schemas may be what keeps the metadata at its limit, so they do not wait.
  if (!table::UnusedSchemas(run.metadata(), {}).empty()) due.due_ms = 0;
  due.reason = Describe(plan, schemas) +
               (plan.thinned.empty() ? " past retention" : " to thin out or expire");
  for (const std::string& ref : plan.refs)
    due.notes.push_back(fmt::format("remove the ref '{}'", ref));
  for (const int64_t id : plan.snapshots)
    due.notes.push_back(fmt::format("expire snapshot {}", id));
  Abridge(due.notes, 20);
  return due;
}

Status Expire(Run& run, tasks::Job& job) {
  ExpiryPlan plan;
  std::vector<int32_t> schemas;
  db::Database::Work record_thinned;
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const table::Settings settings = FIRN_TRY(
        catalog::SettingsOf(run.catalog.context.database, run.record, now.metadata().properties));
    const bool wanted = settings.gc_enabled && settings.expiry_enabled;
    plan = wanted ? FIRN_TRY(PlanWithHolds(run, now.metadata(), settings)) : ExpiryPlan();
    schemas =
        wanted ? table::UnusedSchemas(now.metadata(), plan.snapshots) : std::vector<int32_t>();
    record_thinned =
        RecordingOfThinned(run.catalog, run.table_id(), now.metadata(), settings, plan.thinned);
    std::vector<iceberg::Update> updates;
    updates.reserve(plan.refs.size() + 3);
    for (const std::string& ref : plan.refs) updates.emplace_back(iceberg::RemoveRef{ref});
    if (!schemas.empty()) updates.emplace_back(iceberg::RemoveSchemas{schemas});
    if (plan.snapshots.empty()) return updates;
    updates.emplace_back(iceberg::RemoveSnapshots{plan.snapshots});
    updates.emplace_back(iceberg::RemoveSpecs{FIRN_TRY(table::UnusedSpecs(now, plan.snapshots))});
    return updates;
  };
  const auto also = [&](db::Session& session) -> Status {
    if (plan.thinned.empty()) return {};
    FIRN_TRY(record_thinned(session));
    return ScheduleReclaim(run.catalog, session, run.table_id());
  };
  FIRN_TRY(run.catalog.committer.Commit(
      run.table_id(),
      {.build = build, .origin = catalog::kFromMaintenance, .author = run.author, .also = also}));
  if (plan.snapshots.empty() && plan.refs.empty() && schemas.empty()) return {};
  job.details = {{"summary", "expired " + Describe(plan, schemas)},
                 {"snapshots_expired", plan.snapshots.size()},
                 {"schemas_removed", schemas.size()},
                 {"refs_removed", ToJsonArray(plan.refs)}};
  return {};
}

void ThinAfter(catalog::Catalog& catalog, catalog::CheckedCommit& commit) {
  // Thinning reads the holds from the database, so it waits for this many new versions.
  constexpr int64_t kVersionsPerThinning = 8;
  const auto& snapshots = commit.next.snapshots;
  if (!commit.Has<iceberg::AddSnapshot>() || snapshots.empty() ||
      !table::IsBatch(*snapshots.back()))
    return;
  // A batch that adds a schema may need the room that thinning makes in the metadata.
  if (commit.table.version % kVersionsPerThinning != 0 && !commit.Has<iceberg::AddSchema>()) return;
  // Old metadata files are removed even while every state is held.
  commit.also.emplace_back([&catalog, table_id = commit.table.id](db::Session& session) -> Status {
    FIRN_TRY(catalog::DropSettledTombstones(session, table_id));
    return ScheduleReclaim(catalog, session, table_id);
  });
  const auto record_thinned = std::make_shared<db::Database::Work>();
  const auto build = [&catalog, record = commit.table, record_thinned](
                         const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const table::Settings settings =
        FIRN_TRY(catalog::SettingsOf(catalog.context.database, record, now.metadata().properties));
    if (!settings.gc_enabled || !settings.expiry_enabled) return {};
    ExpiryPlan plan =
        table::PlanExpiry(now.metadata(), settings,
                          FIRN_TRY(catalog.snapshot_uses.HoldsOn(record.id, now.metadata())),
                          catalog.context.clock.NowMs());
    *record_thinned =
        RecordingOfThinned(catalog, record.id, now.metadata(), settings, plan.thinned);
    std::vector<iceberg::Update> updates;
    if (auto schemas = table::UnusedSchemas(now.metadata(), plan.thinned); !schemas.empty())
      updates.emplace_back(iceberg::RemoveSchemas{std::move(schemas)});
    if (!plan.thinned.empty())
      updates.emplace_back(iceberg::RemoveSnapshots{std::move(plan.thinned)});
    return updates;
  };
  commit.follow_ups.push_back(
      {.build = build,
       .origin = catalog::kFromMaintenance,
       .also = [record_thinned](db::Session& session) { return (*record_thinned)(session); }});
}

}  // namespace firn::maintenance

#include "maintenance/expiry.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/units.h"
#include "catalog/interop_state.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

using iceberg::Snapshot;
using KeepUntil = std::unordered_map<int64_t, int64_t>;

// So that a writer that has just read the table still finds its snapshot.
constexpr int64_t kLeastAgeMs = kMinuteMs;

// How much of a branch is within its cap on batches, which may come a hundred times a second. It is
// cut only once it is a quarter over, so that not every batch brings an expiry.
size_t WithinCap(std::span<const Snapshot* const> line, int64_t cap) {
  size_t within = line.size();
  int64_t batches = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i]->summary.contains(table::kBatchMark) && batches++ == cap) within = i;
  }
  return batches - cap > cap / 4 ? within : line.size();
}

void KeepHistory(std::span<const Snapshot* const> line, const iceberg::SnapshotRef& branch,
                 const table::Settings& settings, KeepUntil& keep, ExpiryPlan& plan) {
  const int64_t least =
      branch.min_snapshots_to_keep ? *branch.min_snapshots_to_keep : settings.min_snapshots;
  const int64_t age_ms = branch.max_snapshot_age_ms.value_or(settings.max_snapshot_age_ms);
  std::vector<int64_t> until(line.size(), kNever);
  std::set<std::string> streams;
  std::vector<int64_t> for_streams(line.size(), 0);
  const size_t within = WithinCap(line, settings.max_batch_snapshots);
  plan.is_over_cap = plan.is_over_cap || within < line.size();
  for (size_t i = 0; i < line.size(); ++i) {
    // No ancestor outlasts its child, so history has no gaps even if a writer's clock was wrong.
    if (i > 0 && std::cmp_greater_equal(i, least))
      until[i] = std::min(until[i - 1], After(line[i]->timestamp_ms,
                                              i < within ? age_ms : std::min(age_ms, kLeastAgeMs)));
    if (std::string stream = StreamOf(*line[i]);
        !stream.empty() && streams.insert(std::move(stream)).second) {
      for_streams[i] = After(line[i]->timestamp_ms, settings.keep_streams_ms);
    }
  }
  int64_t needed_ms = 0;
  for (size_t i = line.size(); i-- > 0;) {
    needed_ms = std::max(needed_ms, for_streams[i]);
    keep[line[i]->id] = std::max({keep[line[i]->id], until[i], needed_ms});
  }
}

// Locks, and the like for snapshots that a replica still lacks. Those hold for a minute at a time,
// and not for ever, since a destination may never come back.
Result<std::vector<catalog::SnapshotLock>> HoldsOn(const Run& run,
                                                   const iceberg::TableMetadata& table) {
  auto locks = FIRN_TRY(catalog::LocksOf(run.catalog.context, run.table_id()));
  db::Database& database = run.catalog.context.database;
  // The files of the snapshot that a Delta log shows stay for as long as it does.
  if (const auto mirror = FIRN_TRY(catalog::MirrorStateOf(database, run.table_id()));
      mirror && mirror->snapshot_id)
    locks.push_back({*mirror->snapshot_id, run.NowMs() + kMinuteMs});
  // History that an import brings is as old as the import.
  if (const auto origin = FIRN_TRY(catalog::OriginOf(database, run.table_id()))) {
    for (const auto& snapshot : table.snapshots)
      locks.push_back({snapshot->id, After(origin->imported_ms, run.settings.max_snapshot_age_ms)});
  }
  int64_t copied_ms = kNever;
  for (const catalog::Replication& each : FIRN_TRY(run.catalog.replications.Of(run.table_id()))) {
    if (each.is_wanted) copied_ms = std::min(copied_ms, each.newest_ms);
  }
  for (const auto& snapshot : table.snapshots) {
    if (snapshot->timestamp_ms <= copied_ms) continue;
    locks.push_back({snapshot->id, std::min(After(snapshot->timestamp_ms, catalog::kHistoryMs),
                                            run.NowMs() + kMinuteMs)});
  }
  return locks;
}

std::string Describe(const ExpiryPlan& plan) {
  std::string text = Count(std::ssize(plan.snapshots), "snapshot");
  if (!plan.refs.empty()) text += " and " + Count(std::ssize(plan.refs), "ref");
  return text;
}

}  // namespace

std::string StreamOf(const Snapshot& snapshot) {
  std::string stream;
  for (const auto& [key, value] : snapshot.summary) {
    if (key == "flink.job-id" || key == "flink.operator-id" || key == "spark.sql.streaming.queryId")
      stream += value + ' ';
    if (key.starts_with("kafka.connect.offsets.")) stream += key + ' ';
  }
  return stream;
}

ExpiryPlan PlanExpiry(const iceberg::TableMetadata& table, const table::Settings& settings,
                      std::span<const catalog::SnapshotLock> locks, int64_t now_ms) {
  ExpiryPlan plan;
  const auto has_lapsed = [&](int64_t until_ms) {
    plan.first_ms = std::min(plan.first_ms, until_ms);
    return until_ms < now_ms;
  };
  KeepUntil keep;
  for (const auto& [name, ref] : table.refs) {
    const Snapshot* head = table.Head(name);
    if (head == nullptr) continue;
    if (name != iceberg::kMainBranch &&
        has_lapsed(
            After(head->timestamp_ms, ref.max_ref_age_ms.value_or(settings.max_ref_age_ms)))) {
      plan.refs.push_back(name);
    } else if (ref.is_tag) {
      keep[head->id] = kNever;
    } else {
      KeepHistory(table.Ancestry(head), ref, settings, keep, plan);
    }
  }
  KeepUntil held_until;
  for (const catalog::SnapshotLock& lock : locks)
    held_until[lock.snapshot_id] = std::max(held_until[lock.snapshot_id], lock.until_ms);
  for (const auto& snapshot : table.snapshots) {
    const auto kept = keep.find(snapshot->id);
    int64_t until_ms = kept != keep.end()
                           ? kept->second
                           : After(snapshot->timestamp_ms, settings.max_snapshot_age_ms);
    if (const auto held = held_until.find(snapshot->id); held != held_until.end())
      until_ms = std::max(until_ms, held->second);
    if (has_lapsed(until_ms)) plan.snapshots.push_back(snapshot->id);
  }
  return plan;
}

Result<Outlook> ExpiryOutlook(const Run& run) {
  if (!run.settings.gc_enabled) return Outlook{"the table sets gc.enabled=false"};
  const auto locks = FIRN_TRY(HoldsOn(run, run.metadata()));
  const ExpiryPlan plan = PlanExpiry(run.metadata(), run.settings, locks, run.NowMs());
  // By itself it lets some gather, so that a busy table does not get a commit for each.
  const int64_t gather_ms = run.options.requested
                                ? 1
                                : std::clamp(run.settings.max_snapshot_age_ms / 10, kSecondMs,
                                             plan.is_over_cap ? kLeastAgeMs / 4 : kHourMs);
  Outlook outlook{
      plan.first_ms == kNever ? "every snapshot must be kept" : "no snapshot is old enough yet",
      After(plan.first_ms, gather_ms)};
  if (plan.snapshots.empty() && plan.refs.empty()) return outlook;
  outlook.reason = Describe(plan) + " past retention";
  for (const std::string& ref : plan.refs)
    outlook.notes.push_back(fmt::format("remove the ref '{}'", ref));
  for (const int64_t id : plan.snapshots)
    outlook.notes.push_back(fmt::format("expire snapshot {}", id));
  Abridge(outlook.notes, 20);
  return outlook;
}

Status Expire(Run& run, catalog::Job& job) {
  ExpiryPlan plan;
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const table::Settings settings = FIRN_TRY(
        catalog::SettingsOf(run.catalog.context.database, run.record, now.metadata().properties));
    const bool wanted = settings.gc_enabled && settings.expiry_enabled;
    const auto locks = FIRN_TRY(HoldsOn(run, now.metadata()));
    plan = wanted ? PlanExpiry(now.metadata(), settings, locks, run.NowMs()) : ExpiryPlan();
    std::vector<iceberg::Update> updates;
    updates.reserve(plan.refs.size() + 1);
    for (const std::string& ref : plan.refs) updates.emplace_back(iceberg::RemoveRef{ref});
    if (!plan.snapshots.empty()) updates.emplace_back(iceberg::RemoveSnapshots{plan.snapshots});
    return updates;
  };
  FIRN_TRY(run.catalog.committer.Commit(
      run.table_id(), {.build = build, .origin = catalog::kFromMaintenance, .author = run.author}));
  if (plan.snapshots.empty() && plan.refs.empty()) return {};
  job.details = {{"summary", "expired " + Describe(plan)},
                 {"snapshots_expired", plan.snapshots.size()},
                 {"refs_removed", ToJsonArray(plan.refs)}};
  return {};
}

}  // namespace firn::maintenance

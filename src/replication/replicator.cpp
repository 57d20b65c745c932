#include "replication/replicator.h"

#include <algorithm>

#include "base/retry.h"
#include "catalog/files/copies.h"
#include "replication/destination.h"

namespace firn::replication {
namespace {

// A busy table's commits are copied in bunches.
constexpr int64_t kCopyDelayMs = 100;
// Checking the files of a large backfill takes a peer long.
constexpr int64_t kMostSilenceMs = kHourMs;

}  // namespace

Replicator::Replicator(catalog::Catalog& catalog, const Peers& peers, wire::Arn own, Path scratch)
    : catalog_(catalog), peers_(peers), own_(std::move(own)), scratch_(std::move(scratch)) {
  catalog.runner.Register(
      {.name = kReplicateTask,
       .run = [this](const tasks::Task& task,
                     tasks::JobControl& control) { return RunTask(task.id, control); },
       .concurrency = 3,
       .first_retry_ms = kSecondMs});
}

Result<std::vector<tasks::TaskPlan>> Replicator::TasksFor(const catalog::TableRecord& table) {
  std::vector<tasks::TaskPlan> plans;
  for (const std::string& destination : FIRN_TRY(replications_.Plan(table)))
    plans.push_back({{kReplicateTask, table.id, destination}, {kCopyDelayMs, kCopyDelayMs}, true});
  return plans;
}

// What a replica still lacks is held for a minute at a time, and not for ever, since a destination
// may never come back.
Status Replicator::AddHolds(const std::string& table_id, const iceberg::TableMetadata& table,
                            table::SnapshotHolds& holds) const {
  const int64_t until_ms = catalog_.context.clock.NowMs() + kMinuteMs;
  for (const Replication& each : FIRN_TRY(replications_.Of(table_id))) {
    for (const auto& snapshot : table.snapshots) {
      if (each.is_wanted && snapshot->timestamp_ms > each.newest_ms) {
        holds.against_age.Add(
            snapshot->id, std::min(After(snapshot->timestamp_ms, catalog::kHistoryMs), until_ms));
      }
    }
  }
  return {};
}

Status Replicator::ReportHealth(const catalog::ConditionOf& condition_of) const {
  const int64_t now_ms = catalog_.context.clock.NowMs();
  for (const Replication& each : FIRN_TRY(replications_.AllWanted())) {
    catalog::TableCondition& table = condition_of(each.table_id);
    const int64_t since_ms =
        FIRN_TRY(replications_.BehindSince(table.record, each)).value_or(now_ms);
    table.replication_lag_ms = std::max(table.replication_lag_ms.value_or(0), now_ms - since_ms);
    if (!each.error.text.empty())
      table.problems.emplace_back(
          "replication", fmt::format("Copying to {} fails: {}", each.destination, each.error));
  }
  return {};
}

// Each replica is looked at afresh, since the tables' versions may have gone back.
Status Replicator::OnRecovery(db::Session& session, bool /*was_stale*/) {
  FIRN_TRY(session.Execute("UPDATE replications SET version = 0"));
  return {};
}

Result<std::optional<Peer>> Replicator::PeerOf(std::string_view destination) const {
  const std::string region = FIRN_TRY(wire::Arn::ParseBucket(destination)).region;
  if (region == own_.region) return std::nullopt;
  return FIRN_TRY(peers_.Find(region));
}

Result<bool> Replicator::CatchUp(const std::string& table_id, const std::string& destination,
                                 const std::function<Status()>& check) {
  catalog::TableRecord table = FIRN_TRY(catalog_.tables.FindById(table_id));
  // Its replica must still be in step if it is brought back.
  if (table.state == catalog::TableState::kDropped) table.state = catalog::TableState::kLive;
  const auto wanted = catalog_.context.database.Fetch(
      [&](db::Session& session) { return DestinationsOf(session, table); });
  if (Is(wanted, ErrorKind::kNotFound) || !std::ranges::contains(FIRN_TRY(wanted), destination))
    return false;
  const tasks::HeldLease lease = FIRN_TRY(catalog_.cluster.Await(
      {tasks::TaskId{kReplicateTask, table_id, destination}.LeaseName()}, check));
  Replication state{table_id, destination};
  for (Replication& known : FIRN_TRY(replications_.Of(table_id))) {
    if (known.destination == destination) state = std::move(known);
  }
  FIRN_TRY(RetryingConflicts([&] { return Copy(state, *lease, check); }));
  state.error = {};
  FIRN_TRY(replications_.Save(state, *lease));
  return true;
}

Result<tasks::Next> Replicator::RunTask(const tasks::TaskId& task, tasks::JobControl& control) {
  for (Replication& state : FIRN_TRY(replications_.Of(task.subject))) {
    if (state.destination != task.key || !state.is_wanted) continue;
    // The replica's own expiry may come between, which is no fault.
    const Status copied = RetryingConflicts(
        [&] { return Copy(state, control.lease, [&] { return control.Advance(); }); });
    FIRN_TRY(control.Advance());
    state.error = copied ? Message() : Compose("{}", copied.error());
    FIRN_TRY(replications_.Save(state, control.lease));
    FIRN_TRY(copied);
  }
  return {};
}

Status Replicator::Copy(Replication& state, const tasks::Lease& lease,
                        const std::function<Status()>& may_go_on) {
  const Clock& clock = catalog_.context.clock;
  const catalog::TableRecord record = FIRN_TRY(catalog_.tables.FindById(state.table_id));
  if (record.version <= state.version || record.state == catalog::TableState::kPurged) return {};
  const std::shared_ptr<void> pin = catalog_.snapshot_uses.Pin(record.id);
  const catalog::TablePtr table = FIRN_TRY(catalog_.tables.Load(record));
  std::atomic<int64_t> active_ms = clock.ElapsedMs();
  const auto check = [&]() -> Status {
    if (clock.ElapsedMs() > active_ms + kMostSilenceMs) return Unavailable("it is silent");
    return may_go_on();
  };

  const wire::Arn arn = FIRN_TRY(wire::Arn::ParseBucket(state.destination));
  std::unique_ptr<DestinationBucket> destination = OwnBucket(catalog_, arn.Bucket(), lease);
  if (std::optional<Peer> peer = FIRN_TRY(PeerOf(state.destination))) {
    peer->endpoint.check = check;
    destination = PeersBucket(*peer, arn.Bucket(), scratch_);
  }
  const std::string source =
      wire::Arn::InS3Tables(own_.region, own_.account, record.name.space.bucket, record.id)
          .ToString();
  const Replica replica =
      FIRN_TRY(destination->Open(record.name, source, state.version == 0 ? "" : state.replica_id));
  if (std::exchange(state.replica_id, replica.id) != replica.id || state.version == 0)
    FIRN_TRY(replications_.NoteReplica(state));

  const table::Manifests manifests = catalog_.tables.ManifestsOf(*table);
  const auto checksum_of = [&](const std::string& path) {
    return catalog::RecordedChecksum(catalog_.context.database, record.id, path);
  };
  const auto progress = [&](int64_t) {
    active_ms = clock.ElapsedMs();
    return check();
  };
  table::TableCopier copier(manifests, destination->folder(), {checksum_of, progress});
  const iceberg::TableMetadata copy = FIRN_TRY(
      copier.Move(catalog::SnapshotsToCopy(table->metadata, replica.snapshots), replica.snapshots));
  // Another server cannot check this lease, and a late copy would take its replica back.
  FIRN_TRY(lease.CheckHeld(catalog_.context.database));
  FIRN_TRY(destination->Update(replica, copy));

  state.version = table->version;
  state.metadata_location = table->metadata_location;
  state.copied_ms = clock.NowMs();
  for (const auto& snapshot : table->metadata.snapshots)
    state.newest_ms = std::max(state.newest_ms, snapshot->timestamp_ms);
  // A snapshot that is dated ahead must not make later ones look as if they had been copied.
  state.newest_ms = std::min(state.newest_ms, clock.NowMs());
  return {};
}

}  // namespace firn::replication

#include "erasure/erasure_run.h"

#include <algorithm>
#include <ranges>

#include "base/units.h"
#include "erasure/computed_condition.h"
#include "erasure/peer_erasure.h"
#include "erasure/side_search.h"
#include "load/cdc/erased_keys.h"
#include "load/side_table.h"
#include "maintenance/purge.h"
#include "storage/s3_remnants.h"
#include "storage/tiered_store.h"

namespace firn::erasure {
namespace {

using catalog::TableRecord;
using catalog::TableState;
using iceberg::Expression;
using maintenance::Run;

// Whether it has snapshots to search, and not just leftover files.
bool IsSearchable(const TableRecord& table) {
  return (table.state == TableState::kLive || table.state == TableState::kDropped) &&
         !table.metadata_path.empty();
}

int64_t FigureIn(const Json& object, std::string_view key) {
  return GetOr<int64_t>(object, key, 0).value_or(0);
}

class ErasureRun {
 public:
  using Checkpoint = std::function<Status(const JsonObject&)>;

  // Without `checkpoint` it is a dry run.
  ErasureRun(const ErasureMeans& means, const ErasureOrder& order, JsonObject progress,
             Checkpoint checkpoint, tasks::Job& job)
      : means_(means),
        catalog_(means.catalog),
        order_(order),
        scope_(order.scope),
        progress_(std::move(progress)),
        checkpoint_(std::move(checkpoint)),
        job_(job),
        left_(scope_.left),
        survives_(scope_.survives) {}

  Result<JsonObject> Perform() {
    // It must not wait, as an erasure that holds a share may be waiting for this one, of a replica.
    share_ = FIRN_TRY(means_.maintainer.budget().Take(
        {.use = Budget::Use::kRequested, .least = 32 * kMiB, .urgent = true}, {}));
    for (const ErasureTarget& target : scope_.targets) {
      const Status done = scope_.is_whole ? EraseWhole(target) : EraseRows(target);
      const bool was_named = &target == &scope_.targets.front() && scope_.tag.empty();
      if (!done && was_named && !progress_.contains(target.table_id)) return Failure(done.error());
      const TableRecord table = FIRN_TRY(catalog_.tables.FindById(target.table_id));
      FIRN_TRY(Leave(LocationOf(table.id), Within(table.name.ToString(), done)));
    }
    return Receipt();
  }

 private:
  bool IsDry() const { return !checkpoint_; }

  std::string LocationOf(const std::string& table_id) const {
    return table::TableFiles(catalog_.context.warehouse, table_id).Location();
  }

  // Notes a failure, so that the erasure can go on elsewhere. Only a stop is passed on.
  Status Leave(std::string_view location, const Status& outcome) {
    if (outcome || Is(outcome, ErrorKind::kCancelled)) return outcome;
    left_.emplace_back(PlaceJson(location, outcome.error().message));
    return {};
  }

  Result<Run> Open(const std::string& table_id, bool is_detached) const {
    Run run = FIRN_TRY(means_.maintainer.Open(table_id, {.requested = true, .takes_dropped = true},
                                              means_.control));
    run.resources = *share_;
    run.author.actor = order_.actor;
    // No source will send this replica the rewritten heads, so it is erased as any table.
    if (is_detached || run.record.state == TableState::kDropped) run.record.source.clear();
    return run;
  }

  // A replica's locks guard it against its source, so only a request made there overrides them.
  Locks LocksFor(const TableRecord& table) const {
    return replicas_.contains(table.id) ? Locks::kHold : order_.locks;
  }

  void Report(const TableRecord& table, std::string_view role, const Json& found) {
    int64_t rows = 0;
    const auto items = [&](std::string_view key) {
      return Find(found, key) == nullptr ? JsonArray() : found.at(key).as_array();
    };
    for (const Json& ref : items("refs")) rows = std::max(rows, FigureIn(ref, "rows"));
    if (table.id == scope_.anchor_id && scope_.tag.empty()) refs_ = items("refs");
    for (const Json& place : items("survives")) survives_.push_back(place);
    for (const Json& warning : items("warnings")) {
      warnings_.emplace_back(table.id == scope_.anchor_id && scope_.tag.empty()
                                 ? std::string(warning.as_string())
                                 : table.name.ToString() + ": " + warning.as_string().c_str());
    }
    JsonObject entry{{"name", table.name.ToString()},
                     {"location", LocationOf(table.id)},
                     {"role", role},
                     {"rows", rows}};
    for (const char* key : {"files_rewritten", "snapshots_expired", "files_removed"})
      entry[key] = FigureIn(found, key);
    tables_.emplace_back(std::move(entry));
  }

  Status RemoveRemnants(const std::string& table_id) {
    const table::Warehouse& warehouse = catalog_.context.warehouse;
    storage::ObjectStore* cold = warehouse.tiers == nullptr ? nullptr : warehouse.tiers->cold();
    return storage::RemoveRemnants(cold == nullptr ? warehouse.store : *cold,
                                   table::TablePath{table_id, ""}.Key(), remnants_);
  }

  Status EraseTable(Run& run, const Expression& condition, std::string_view role) {
    const std::string id = run.table_id();
    const Locks locks = LocksFor(run.record);
    if (IsDry()) {
      Report(run.record, role, FIRN_TRY(PreviewErasure(run, condition, locks)));
      return {};
    }
    tasks::Job part;
    // A quarantine comes up once for each table that has had its name.
    const int visit = visits_[id]++;
    const std::string step = visit == 0 ? id : fmt::format("{}/{}", id, visit);
    if (const Json* saved = progress_.if_contains(step)) part.details = saved->as_object();
    const auto save = [&](const JsonObject& found) {
      progress_[step] = found;
      return checkpoint_(progress_);
    };
    FIRN_TRY(Erase(run, condition, part, save, locks));
    job_.files_in += part.files_in;
    job_.bytes_in += part.bytes_in;
    job_.files_out += part.files_out;
    job_.bytes_out += part.bytes_out;
    job_.records += part.records;
    Report(run.record, role, part.details);
    return RemoveRemnants(id);
  }

  Status RemoveTable(const TableRecord& table, std::string_view role) {
    if (table.state == TableState::kReleased) {
      survives_.emplace_back(PlaceJson(LocationOf(table.id), "it has been unregistered"));
      return {};
    }
    tasks::Job part;
    if (!IsDry()) {
      FIRN_TRY(maintenance::Purge(catalog_, table, means_.control, part));
      FIRN_TRY(catalog_.jobs.Redact(table.id));
      progress_[table.id].emplace_object();
      job_.files_in += part.files_in;
      job_.bytes_in += part.bytes_in;
    }
    if (scope_.is_whole || part.files_in > 0)
      Report(table, role, JsonObject{{"files_removed", part.files_in}});
    return IsDry() ? Status() : RemoveRemnants(table.id);
  }

  Status EraseWhole(const ErasureTarget& target) {
    const TableRecord table = FIRN_TRY(catalog_.tables.FindById(target.table_id));
    if (table.state == TableState::kLive)
      return Invalid("{} has been brought back, and stays", table.name.ToString());
    FIRN_TRY(Leave(LocationOf(table.id), RemoveTable(table, "dropped")));
    for (const auto& [id, role] : target.sides)
      FIRN_TRY(Leave(LocationOf(id), RemoveTable(FIRN_TRY(catalog_.tables.FindById(id)), role)));
    return {};
  }

  Result<std::vector<SideSearch>> OpenSides(const ErasureTarget& target) {
    std::vector<SideSearch> sides;
    for (const auto& [id, role] : target.sides) {
      const TableRecord side = FIRN_TRY(catalog_.tables.FindById(id));
      // A load that is under way is making one that is staged.
      if (side.state == TableState::kStaged && !side.IsReplica()) continue;
      if (!IsSearchable(side)) {
        FIRN_TRY(Leave(LocationOf(id), RemoveTable(side, role)));
      } else if (Result<Run> run = Open(id, target.is_detached)) {
        sides.push_back({*std::move(run), role});
      } else {
        FIRN_TRY(Leave(LocationOf(id), Failure(run.error())));
      }
    }
    return sides;
  }

  // The side tables go first, and of those the deleted keys: after a crash, the tables that are
  // still to do must show which keys are meant.
  Status EraseSides(std::span<SideSearch> sides, const Run& table, const Expression& condition) {
    const Properties keys = FIRN_TRY(SearchSideTables(table, condition, sides));
    if (!IsDry() && !table.record.IsReplica())
      FIRN_TRY(load::NoteErasedKeys(catalog_.context.database, table.table_id(), keys));
    for (const bool of_keys : {true, false}) {
      for (SideSearch& side : sides) {
        if ((side.role == catalog::kDeletedKeys) != of_keys) continue;
        const std::string location = LocationOf(side.run.table_id());
        const std::string name = side.run.record.name.ToString();
        FIRN_TRY(Leave(location, Within(name, side.condition.and_then([&](const Expression& own) {
                         return EraseTable(side.run, own, side.role);
                       }))));
        if (side.unreadable == 0) continue;
        survives_.emplace_back(PlaceJson(
            location, fmt::format("{} has {} that cannot be read by column; look at them, and "
                                  "erase there by `raw`",
                                  name, Count(side.unreadable, "row"))));
      }
    }
    return {};
  }

  Status EraseRows(const ErasureTarget& target) {
    const TableRecord table = FIRN_TRY(catalog_.tables.FindById(target.table_id));
    if (target.must_be_replica && !table.IsReplica() && table.state != TableState::kPurged)
      return Invalid("this replica has been promoted; have its admin run the same erase there");
    std::string_view role = table.state == TableState::kLive ? "table" : "dropped";
    if (table.IsReplica()) role = "replica";
    if (IsSearchable(table)) {
      Run run = FIRN_TRY(Open(table.id, target.is_detached));
      std::vector<SideSearch> sides = FIRN_TRY(OpenSides(target));
      const Expression condition = FIRN_TRY(
          BindCondition(run.metadata(), target, order_.where, [&](const iceberg::Schema& schema) {
            return ComputeCondition(means_.queries, run, sides, order_.where, schema);
          }));
      // What the table refuses must stop the erasure before its side tables change.
      if (!target.is_spared && !IsDry())
        FIRN_TRY(CheckErasure(run, condition, LocksFor(run.record)));
      FIRN_TRY(EraseSides(sides, run, condition));
      if (!target.is_spared) {
        const Status done = EraseTable(run, condition, role);
        if (!done && !progress_.contains(table.id)) return done;
        FIRN_TRY(Leave(LocationOf(table.id), Within(table.name.ToString(), done)));
      }
    } else {
      FIRN_TRY(RemoveTable(table, role));
      for (const SideSearch& side : FIRN_TRY(OpenSides(target)))
        FIRN_TRY(LeaveLoneSide(LocationOf(side.run.table_id())));
    }
    return EraseReplicas(target);
  }

  Status LeaveLoneSide(std::string_view location) {
    return Leave(location, Invalid("the table whose columns it is read by is not beside it; erase "
                                   "there by its own columns, or drop and erase it"));
  }

  Status EraseReplicas(const ErasureTarget& target) {
    // By destination.
    std::map<std::string, Properties> sides;
    for (const auto& [id, role] : target.sides) {
      for (const auto& [arn, none] :
           FIRN_TRY(means_.replicator.replications().ReplicasEverMade(id))) {
        const auto [bucket, replica_id] = SplitReplicaArn(arn);
        sides[bucket].emplace(replica_id, role);
      }
    }
    std::map<std::string, Properties> lone = sides;
    for (const auto& [arn, none] :
         FIRN_TRY(means_.replicator.replications().ReplicasEverMade(target.table_id))) {
      const auto [bucket, id] = SplitReplicaArn(arn);
      lone.erase(bucket);
      if (IsDry()) {
        tables_.emplace_back(JsonObject{{"location", arn}, {"role", "replica"}});
        continue;
      }
      const ErasureTarget replica{.table_id = id,
                                  .aliases = target.aliases,
                                  .sides = sides[bucket],
                                  .is_spared = target.is_spared,
                                  .must_be_replica = !scope_.replicas_in_reach.contains(id)};
      FIRN_TRY(Leave(arn, EraseReplica(target, bucket, replica)));
    }
    for (const auto& [bucket, replicas] : lone) {
      for (const std::string& id : std::views::keys(replicas))
        FIRN_TRY(LeaveLoneSide(fmt::format("{}/table/{}", bucket, id)));
    }
    return {};
  }

  Status EraseReplica(const ErasureTarget& source, const std::string& bucket,
                      ErasureTarget replica) {
    const auto check = [&] { return means_.control.Advance(); };
    const Result<bool> follows = means_.replicator.CatchUp(source.table_id, bucket, check);
    replica.is_detached = !follows.value_or(true);
    // A side table's replica that has not caught up says so itself, by refusing.
    for (const std::string& id : std::views::keys(source.sides))
      std::ignore = means_.replicator.CatchUp(id, bucket, check);

    const std::optional<replication::Peer> peer = FIRN_TRY(means_.replicator.PeerOf(bucket));
    Status done;
    if (peer) {
      done = EraseOnPeer(*peer, bucket, replica, order_.where, check)
                 .transform([&](const JsonObject& receipt) { TakeFromPeer(receipt); });
    } else {
      replicas_.insert(replica.table_id);
      replicas_.insert_range(std::views::keys(replica.sides));
      done = EraseRows(replica);
    }
    if (done || follows) return done;
    return Within("it could not catch up", Status(Failure(follows.error())));
  }

  void TakeFromPeer(const JsonObject& receipt) {
    for (const auto& [key, own] : {std::pair("tables", &tables_),
                                   {"left", &left_},
                                   {"survives", &survives_},
                                   {"warnings", &warnings_}}) {
      const Json* items = receipt.if_contains(key);
      if (items != nullptr && items->is_array())
        own->insert(own->end(), items->get_array().begin(), items->get_array().end());
    }
  }

  JsonObject Receipt() {
    const auto total = [&](std::string_view key) {
      int64_t sum = 0;
      for (const Json& table : tables_) sum += FigureIn(table, key);
      return sum;
    };
    JsonObject receipt{{"refs", refs_},
                       {"files_rewritten", total("files_rewritten")},
                       {"snapshots_expired", total("snapshots_expired")},
                       {"tables", tables_},
                       {"left", left_},
                       {"survives", survives_},
                       {"warnings", warnings_}};
    if (!scope_.tag.empty()) receipt["tag"] = scope_.tag;
    if (IsDry()) return receipt;
    receipt["files_removed"] = total("files_removed");
    receipt["versions_removed"] = remnants_.versions;
    receipt["uploads_aborted"] = remnants_.uploads;
    const std::string files = Count(total("files_removed"), "file");
    receipt["summary"] =
        scope_.is_whole
            ? fmt::format("erased {} and removed {}", Count(std::ssize(tables_), "table"), files)
            : fmt::format("erased {}, expired {} and removed {}", Count(total("rows"), "row"),
                          Count(total("snapshots_expired"), "snapshot"), files);
    return receipt;
  }

  const ErasureMeans& means_;
  catalog::Catalog& catalog_;
  const ErasureOrder& order_;
  const ErasureScope& scope_;
  JsonObject progress_;  // What each table that has been begun was found to hold, by its id.
  const Checkpoint checkpoint_;
  tasks::Job& job_;
  std::set<std::string> replicas_;     // Those on this server that their source has led to.
  std::map<std::string, int> visits_;  // By table.
  storage::Remnants remnants_;
  JsonArray refs_;
  JsonArray tables_;
  JsonArray left_;
  JsonArray survives_;
  JsonArray warnings_;
  Budget::Share share_;
};

}  // namespace

Result<JsonObject> PlanErasure(const ErasureMeans& means, const ErasureOrder& order) {
  tasks::Job unused;
  return ErasureRun(means, order, {}, {}, unused).Perform();
}

Status RunErasure(const ErasureMeans& means, const ErasureOrder& order, JsonObject progress,
                  const std::function<Status(const JsonObject&)>& checkpoint, tasks::Job& job) {
  job.details = FIRN_TRY(ErasureRun(means, order, std::move(progress), checkpoint, job).Perform());
  return {};
}

}  // namespace firn::erasure

#include "catalog/commit/reconcile.h"

#include <algorithm>
#include <map>

#include "base/metrics.h"
#include "catalog/attributes.h"
#include "catalog/commit/commit_request.h"
#include "table/snapshot/rebase.h"

namespace firn::catalog {
namespace {

using iceberg::Requirement;
using iceberg::Snapshot;
using iceberg::Update;

// Of one table. Each stale commit reads them all.
constexpr int64_t kMostOwnSnapshots = 1000;

const metrics::Counter kRebases(
    "firn_commit_rebases_total",
    "Stale commits that were moved onto the head, by what had come between.",
    {{{"over", "maintenance"}}, {{"over", "appends"}}});

class Reconciler {
 public:
  Reconciler(const Present& present, std::vector<Update> updates)
      : present_(present), table_(present.table.metadata()), updates_(std::move(updates)) {
    for (const Update& update : updates_) {
      const auto* add = std::get_if<iceberg::AddSnapshot>(&update);
      if (add != nullptr && first_ == nullptr) first_ = &add->snapshot;
    }
  }

  Result<std::vector<Update>> Run(std::span<const Requirement> requirements) && {
    const Requirement* stale = nullptr;
    for (const Requirement& requirement : requirements) {
      const Status holds = iceberg::CheckRequirement(requirement, table_);
      if (holds ||
          (stale != nullptr && stale->name == requirement.name && stale->id == requirement.id))
        continue;
      if (stale != nullptr || requirement.kind != Requirement::Kind::kRefSnapshotId) {
        return Failure(holds.error());
      }
      stale = &requirement;
    }
    if (stale != nullptr) return OverMovedBranch(*stale);
    if (FIRN_TRY(LostItsNumberToMaintenance())) {
      const Snapshot* parent = table_.FindSnapshot(first_->parent_id);
      if (parent != nullptr)
        return Move({parent, *parent}, Conflict("its sequence number is taken").error());
    }
    return std::move(updates_);
  }

 private:
  Status LoadOwn() {
    for (const db::Row& row : FIRN_TRY(
             present_.context.database.Query("SELECT snapshot_id, sequence_number, parent_id, "
                                             "parent_list FROM own_snapshots WHERE table_id = ?",
                                             {present_.record.id}))) {
      own_[row.Int(0)] = {row.Int(0), row.Int(1), row.Int(2), row.Text(3)};
    }
    for (const OwnSnapshot& snapshot : present_.unpublished) own_[snapshot.id] = snapshot;
    return {};
  }

  // All branches share one counter, so maintenance of main can overtake a commit to another.
  Result<bool> LostItsNumberToMaintenance() {
    if (first_ == nullptr || table_.format_version < 2 || first_->sequence_number < 1 ||
        first_->sequence_number > table_.last_sequence_number) {
      return false;
    }
    FIRN_TRY(LoadOwn());
    const auto is_since = [&](const auto& own) {
      return own.second.sequence_number >= first_->sequence_number;
    };
    return std::ranges::count_if(own_, is_since) ==
           table_.last_sequence_number - first_->sequence_number + 1;
  }

  Result<std::vector<Update>> OverMovedBranch(const Requirement& stale) {
    const Error refusal = iceberg::CheckRequirement(stale, table_).error();
    const Snapshot* head = table_.Head(stale.name);
    if (head == nullptr || table_.refs.at(stale.name).is_tag) return Failure(refusal);
    FIRN_TRY(LoadOwn());
    const bool blind =
        FIRN_TRY(SettingsOf(present_.context.database, present_.record, table_.properties))
            .blind_appends;

    // Walks back from the head to the snapshot that the writer saw.
    Snapshot base;
    bool over_appends = false;
    std::optional<int64_t> at = head->id;
    auto next = table_.snapshots.rbegin();
    for (size_t steps = own_.size() + table_.snapshots.size(); at != stale.id; --steps) {
      if (!at || steps == 0) return Failure(refusal);
      // A parent is nearly always listed just before its child.
      const bool is_next = next != table_.snapshots.rend() && (*next)->id == *at;
      const Snapshot* retained = is_next ? &**next++ : table_.FindSnapshot(at);
      if (const auto own = own_.find(*at); own != own_.end()) {
        base = {.id = own->second.parent_id, .manifest_list = own->second.parent_list};
        at = base.id;
      } else if (blind && retained != nullptr && retained->Operation() == "append") {
        over_appends = true;
        at = retained->parent_id;
      } else {
        return Failure(refusal);
      }
    }
    if (const Snapshot* retained = table_.FindSnapshot(stale.id)) base = *retained;
    if (stale.id && base.id != *stale.id) return Failure(refusal);

    if (first_ == nullptr) {
      if (over_appends || !KeepsOrRollsBack(stale.name, base, *head)) return Failure(refusal);
      return std::move(updates_);
    }
    return Move({stale.id ? &base : nullptr, *head, over_appends}, refusal);
  }

  // For a commit without snapshots. One that only sets the branch's retention keeps its head.
  bool KeepsOrRollsBack(const std::string& branch, const Snapshot& base, const Snapshot& head) {
    for (Update& update : updates_) {
      auto* set = std::get_if<iceberg::SetRef>(&update);
      if (set == nullptr || set->name != branch) continue;
      if (set->ref.snapshot_id == base.id) set->ref.snapshot_id = head.id;
      if (!table_.IsAncestor(set->ref.snapshot_id, &head)) return false;
    }
    return true;
  }

  Result<std::vector<Update>> Move(const table::Rebase& rebase, const Error& refusal) const {
    const Context& context = present_.context;
    auto moved =
        table::RebaseUpdates(present_.table, rebase, updates_, context.ids, context.clock.NowMs());
    if (moved) kRebases.Add({{"over", rebase.over_appends ? "appends" : "maintenance"}});
    if (moved || Is(moved, ErrorKind::kUnavailable)) return moved;
    return Conflict("{} (firn could not rebase it: {})", refusal.message, moved.error());
  }

  const Present& present_;
  const iceberg::TableMetadata& table_;
  std::vector<Update> updates_;
  const Snapshot* first_ = nullptr;  // The first that the commit adds.
  std::map<int64_t, OwnSnapshot> own_;
};

}  // namespace

Status RecordOwnSnapshots(db::Session& session, std::string_view table_id,
                          std::span<const OwnSnapshot> snapshots, int64_t now_ms) {
  for (const OwnSnapshot& own : snapshots) {
    FIRN_TRY(
        session.Send("DELETE FROM own_snapshots WHERE table_id = ? AND (at_ms < ? OR at_ms <= "
                     "(SELECT at_ms FROM "
                     "own_snapshots WHERE table_id = ? ORDER BY at_ms DESC LIMIT 1 OFFSET ?))",
                     {table_id, now_ms - kHistoryMs, table_id, kMostOwnSnapshots - 1}));
    FIRN_TRY(session.Send(
        "INSERT INTO own_snapshots VALUES (?, ?, ?, ?, ?, ?)",
        {table_id, own.id, own.sequence_number, own.parent_id, own.parent_list, now_ms}));
  }
  return {};
}

Result<std::set<int64_t>> OwnSnapshotIds(db::Database& database, std::string_view table_id) {
  std::set<int64_t> ids;
  for (const db::Row& row : FIRN_TRY(
           database.Query("SELECT snapshot_id FROM own_snapshots WHERE table_id = ?", {table_id})))
    ids.insert(row.Int(0));
  return ids;
}

Result<std::vector<Update>> Reconcile(const Present& present,
                                      std::span<const Requirement> requirements,
                                      std::vector<Update> updates) {
  return Reconciler(present, std::move(updates)).Run(requirements);
}

}  // namespace firn::catalog

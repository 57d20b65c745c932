#include "catalog/commit/snapshot_uses.h"

#include <algorithm>

#include "base/log.h"
#include "catalog/commit/locks.h"
#include "catalog/feature.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::catalog {
namespace {

// What a use keeps in the table's metadata: its snapshot, and every later one. A job ends its own
// use, so its times only matter after a crash.
struct UseTerms {
  int64_t own_ms;
  int64_t later_ms;
  // Each batch writes all held snapshots again. So a use holds the later ones only while they fit
  // in these bytes, and only the newest loads count. An older load still keeps its files.
  int64_t later_bytes = INT64_MAX;
  int64_t most_loads = INT64_MAX;
};
constexpr UseTerms kUseTerms[] = {{kLoadHoldMs, kMinuteMs, 64 * kKiB, 8},
                                  {kLoadHoldMs, 10 * kMinuteMs, 256 * kKiB, 32},
                                  {kDayMs, 0},
                                  {0, 10 * kMinuteMs}};

// A client polls if it loads more often than this, and has got so many loads ahead of that pace.
constexpr int64_t kPollPaceMs = 6 * kSecondMs;
constexpr int64_t kLoadsBeforePolling = 10;

// A load of the same snapshot is noted again only after this long, so each note is dated so late.
constexpr int64_t kRenewalMs = 5 * kSecondMs;

// One lock for all tables' uses, since a flush stores those of many. Only uses of the kind
// kSuperseded change under their table's.
constexpr const char* kUsesKey = "snapshot uses";

bool IsRecent(int64_t at_ms, int64_t now_ms) {
  return at_ms >= now_ms && at_ms <= now_ms + kRenewalMs;
}

bool HasStream(const iceberg::TableMetadata& table) {
  return std::ranges::any_of(std::views::reverse(table.snapshots),
                             [](const auto& each) { return table::IsBatch(*each); });
}

Status StoreUse(db::Session& session, std::string_view table_id, int64_t snapshot_id,
                SnapshotUse use, int64_t at_ms) {
  FIRN_TRY(session.Send("DELETE FROM snapshot_uses WHERE table_id = ? AND kind = ? AND at_ms < ?",
                        {table_id, static_cast<int64_t>(use),
                         use == SnapshotUse::kSuperseded ? 0 : at_ms - kLoadHoldMs - kRenewalMs}));
  FIRN_TRY(
      session.Send("INSERT INTO snapshot_uses VALUES (?, ?, ?, ?) "
                   "ON CONFLICT (table_id, kind, snapshot_id) DO UPDATE SET at_ms = excluded.at_ms",
                   {table_id, static_cast<int64_t>(use), snapshot_id, at_ms}));
  return {};
}

Status EndUse(db::Session& session, std::string_view table_id, int64_t snapshot_id,
              SnapshotUse use) {
  FIRN_TRY(
      session.Send("DELETE FROM snapshot_uses WHERE table_id = ? AND kind = ? AND snapshot_id = ?",
                   {table_id, static_cast<int64_t>(use), snapshot_id}));
  return {};
}

// Turns uses into holds on one version of a table.
class HoldMaker {
 public:
  HoldMaker(const iceberg::TableMetadata& table, int64_t now_ms, table::SnapshotHolds& holds)
      : now_ms_(now_ms), holds_(holds) {
    std::unordered_map<int64_t, int64_t> sizes;
    for (const auto& snapshot : table.snapshots) sizes[snapshot->id] = std::ssize(snapshot.json());
    int64_t bytes = 0;
    for (const iceberg::Snapshot* snapshot : table.Ancestry(table.Head())) {
      later_bytes_[snapshot->id] = bytes;
      bytes += sizes.at(snapshot->id);
    }
  }

  void Add(int64_t snapshot_id, SnapshotUse use, int64_t at_ms) {
    if (at_ms > now_ms_ + kHourMs) return;  // It was noted while the clock was wrong.
    if (use == SnapshotUse::kSuperseded) {
      holds_.superseded.Add(snapshot_id, at_ms);
      return;
    }
    const UseTerms& terms = kUseTerms[static_cast<size_t>(use)];
    holds_.against_thinning.Add(snapshot_id, at_ms + terms.own_ms);
    // Once there is a gap after a loaded snapshot, the later ones are of no use to its client.
    const auto later = later_bytes_.find(snapshot_id);
    if ((later == later_bytes_.end() ? INT64_MAX : later->second) <= terms.later_bytes)
      holds_.with_later.Add(snapshot_id, at_ms + terms.later_ms);
  }

 private:
  const int64_t now_ms_;
  table::SnapshotHolds& holds_;
  // By snapshot in the unbroken line of main's head: the size of all later ones.
  std::unordered_map<int64_t, int64_t> later_bytes_;
};

}  // namespace

void SnapshotUses::NoteLoad(const TableVersion& table, const iceberg::Snapshot* snapshot,
                            bool may_commit, const std::string& client) {
  if (snapshot == nullptr) return;
  const int64_t now_ms = context_.clock.NowMs();
  const SnapshotUse use = may_commit ? SnapshotUse::kWriter : SnapshotUse::kReader;
  const std::string& table_id = table.files.table_id();
  bool stores = false;
  {
    const std::scoped_lock lock(mutex_);
    if (std::abs(now_ms - pruned_ms_) > kMinuteMs) {
      pruned_ms_ = now_ms;
      std::erase_if(loads_, [&](const auto& each) {
        return each.second.at_ms < now_ms - (each.second.is_stored ? 0 : kLoadHoldMs);
      });
      std::erase_if(poll_clocks_ms_, [&](const auto& each) { return each.second < now_ms; });
    }
    Load& load = loads_[{table_id, snapshot->id, use}];
    load.clients.insert(client);
    if (IsRecent(load.at_ms, now_ms)) return;
    stores = HasStream(table.metadata);
    load = {now_ms + kRenewalMs, stores, {client}};
    if (stores) {
      int64_t& clock_ms = poll_clocks_ms_[{table_id, client}];
      clock_ms = std::clamp(clock_ms, now_ms, now_ms + (2 * kLoadsBeforePolling * kPollPaceMs)) +
                 kPollPaceMs;
    }
  }
  if (!stores || !context_.database.CheckWritable()) return;
  LogIfFailed("noting that a table was loaded",
              context_.database.WriteFor({kUsesKey}, [&](db::Session& session) {
                return StoreUse(session, table_id, snapshot->id, use, now_ms + kRenewalMs);
              }));
}

bool SnapshotUses::HasNoted(const TableVersion& table, const iceberg::Snapshot* snapshot,
                            const std::string& client) {
  if (snapshot == nullptr) return true;
  const int64_t now_ms = context_.clock.NowMs();
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(
      std::array{SnapshotUse::kWriter, SnapshotUse::kReader}, [&](SnapshotUse use) {
        const auto load = loads_.find({table.files.table_id(), snapshot->id, use});
        return load != loads_.end() && IsRecent(load->second.at_ms, now_ms) &&
               load->second.clients.contains(client);
      });
}

Result<std::shared_ptr<void>> SnapshotUses::Begin(const TableVersion& table,
                                                  const iceberg::Snapshot* snapshot,
                                                  SnapshotUse use) {
  // The last state before a stream begins is never thinned.
  if (snapshot == nullptr || !HasStream(table.metadata)) return nullptr;
  FIRN_TRY(context_.database.WriteFor({kUsesKey}, [&](db::Session& session) {
    return StoreUse(session, table.files.table_id(), snapshot->id, use, context_.clock.NowMs());
  }));
  return std::shared_ptr<void>(
      nullptr, [this, table_id = table.files.table_id(), id = snapshot->id, use](void*) {
        LogIfFailed("releasing a snapshot",
                    context_.database.WriteFor({kUsesKey}, [&](db::Session& session) {
                      return EndUse(session, table_id, id, use);
                    }));
      });
}

bool SnapshotUses::IsPolling(const std::string& table_id, const std::string& client) {
  const std::scoped_lock lock(mutex_);
  const auto found = poll_clocks_ms_.find({table_id, client});
  return found != poll_clocks_ms_.end() &&
         found->second > context_.clock.NowMs() + (kLoadsBeforePolling * kPollPaceMs);
}

void SnapshotUses::NoteCommitAttempt(const std::string& table_id, const std::string& client) {
  const std::scoped_lock lock(mutex_);
  poll_clocks_ms_.erase({table_id, client});
}

std::shared_ptr<void> SnapshotUses::Pin(const std::string& table_id) {
  const std::scoped_lock lock(mutex_);
  const auto pin = pins_.emplace(table_id, context_.clock.NowMs());
  return std::shared_ptr<void>(nullptr, [this, pin](void*) {
    const std::scoped_lock releasing(mutex_);
    pins_.erase(pin);
  });
}

Result<std::set<int64_t>> SnapshotUses::PinTimes(const std::string& table_id) {
  std::set<int64_t> times_ms;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT DISTINCT since_ms FROM read_pins WHERE scope IN ('', ?) AND renewed_ms > ?",
           {table_id, context_.clock.NowMs() - kLeastGraceMs})))
    times_ms.insert(row.Int(0));
  const std::scoped_lock lock(mutex_);
  for (const auto& [scope, made_ms] : pins_) {
    if (scope.empty() || scope == table_id) times_ms.insert(made_ms);
  }
  return times_ms;
}

// A stored pin lapses unless it is renewed. Most pins end before they need to be stored.
Status SnapshotUses::FlushPins() {
  const int64_t now_ms = context_.clock.NowMs();
  std::set<std::pair<std::string, int64_t>> lasting;
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& pin : pins_) {
      if (pin.second < now_ms - (kLeastGraceMs / 4)) lasting.insert(pin);
    }
  }
  if (lasting.empty()) return {};
  return context_.database.WriteFor({kUsesKey}, [&](db::Session& session) -> Status {
    FIRN_TRY(session.Send("DELETE FROM read_pins WHERE renewed_ms < ?", {now_ms - kLeastGraceMs}));
    for (const auto& [scope, since_ms] : lasting)
      FIRN_TRY(session.Send("INSERT INTO read_pins VALUES (?, ?, ?)", {scope, since_ms, now_ms}));
    return {};
  });
}

Status SnapshotUses::Flush() {
  FIRN_TRY(FlushPins());
  std::vector<std::pair<Key, int64_t>> unstored;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [key, load] : loads_) {
      if (!std::exchange(load.is_stored, true)) unstored.emplace_back(key, load.at_ms);
    }
  }
  if (unstored.empty()) return {};
  return context_.database.WriteFor({kUsesKey}, [&](db::Session& session) -> Status {
    for (const auto& [key, at_ms] : unstored) {
      const auto& [table_id, snapshot_id, use] = key;
      FIRN_TRY(StoreUse(session, table_id, snapshot_id, use, at_ms));
    }
    return {};
  });
}

Result<table::SnapshotHolds> SnapshotUses::HoldsOn(const std::string& table_id,
                                                   const iceberg::TableMetadata& table) {
  const int64_t now_ms = context_.clock.NowMs();
  db::Database& database = context_.database;
  table::SnapshotHolds holds;
  for (const SnapshotLock& lock : FIRN_TRY(LocksOf(context_, table_id))) {
    holds.against_age.Add(lock.snapshot_id, lock.until_ms);
    holds.against_thinning.Add(lock.snapshot_id, lock.until_ms);
  }
  FIRN_TRY(context_.features.Each(&Feature::AddHolds, table_id, table, holds));
  // Without the snapshot that it last counted, the ledger would read all manifests again.
  if (const auto counted =
          FIRN_TRY(database.QueryOne("SELECT counted_list FROM tables WHERE id = ?", {table_id}))) {
    const std::string list = counted->Text(0);
    for (const auto& snapshot : table.snapshots) {
      if (snapshot->manifest_list == list) holds.against_thinning.Add(snapshot->id, kNever);
    }
  }
  HoldMaker maker(table, now_ms, holds);
  for (const SnapshotUse use : {SnapshotUse::kReader, SnapshotUse::kWriter}) {
    for (const db::Row& row : FIRN_TRY(database.Query(
             "SELECT snapshot_id, at_ms FROM snapshot_uses WHERE table_id = ? AND kind = ? "
             "ORDER BY at_ms DESC LIMIT ?",
             {table_id, static_cast<int64_t>(use),
              kUseTerms[static_cast<size_t>(use)].most_loads})))
      maker.Add(row.Int(0), use, row.Int(1));
  }
  for (const db::Row& row : FIRN_TRY(database.Query(
           "SELECT snapshot_id, kind, at_ms FROM snapshot_uses WHERE table_id = ? AND kind > ?",
           {table_id, static_cast<int64_t>(SnapshotUse::kWriter)})))
    maker.Add(row.Int(0), static_cast<SnapshotUse>(row.Int(1)), row.Int(2));
  const std::scoped_lock lock(mutex_);
  for (auto each = loads_.lower_bound({table_id, INT64_MIN, SnapshotUse::kReader});
       each != loads_.end() && std::get<0>(each->first) == table_id; ++each) {
    if (!each->second.is_stored)
      maker.Add(std::get<1>(each->first), std::get<2>(each->first), each->second.at_ms);
  }
  return holds;
}

Status NoteSupersededHeads(db::Session& session, std::string_view table_id,
                           const iceberg::TableMetadata& before,
                           const iceberg::TableMetadata& after, int64_t now_ms) {
  const table::History history(after);
  for (const db::Row& row : FIRN_TRY(
           session.Query("SELECT snapshot_id FROM snapshot_uses WHERE table_id = ? AND kind = ?",
                         {table_id, static_cast<int64_t>(SnapshotUse::kSuperseded)}))) {
    if (history.Find(row.Int(0)) == nullptr)
      FIRN_TRY(EndUse(session, table_id, row.Int(0), SnapshotUse::kSuperseded));
  }
  for (const auto& [name, ref] : before.refs) {
    const iceberg::Snapshot* former = history.Find(ref.snapshot_id);
    if (former != nullptr && former != after.Head(name) &&
        history.SupersededMs(*former, now_ms) < now_ms - kSecondMs)
      FIRN_TRY(StoreUse(session, table_id, former->id, SnapshotUse::kSuperseded, now_ms));
  }
  return {};
}

}  // namespace firn::catalog

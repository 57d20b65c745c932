#include "table/history/retention.h"

#include <algorithm>
#include <limits>
#include <list>
#include <ranges>
#include <set>

#include "base/text.h"
#include "table/history/history.h"
#include "table/history/unused_schemas.h"
#include "table/marks.h"

namespace firn::table {
namespace {

using iceberg::Snapshot;

// Past this, even firn's own holds on all later snapshots give way, or the metadata would reach its
// limit and the stream would stop.
constexpr size_t kMostHeldBytes = 32 * kMiB;
// Every batch writes all kept states again, so their number goes by their size. A stream's offsets
// make a state larger, but with fewer states than these the gaps would be too wide.
constexpr int64_t kStreamStateBytes = 24 * kKiB;
constexpr int64_t kLeastStreamStates = 20;
// A stream that keeps adding columns gives each state a schema of its own.
constexpr int64_t kMostOldSchemaBytes = kMiB;

struct StreamState {
  int64_t snapshot_id = 0;
  int64_t at_ms = 0;
  bool may_go = false;
  // How many times dearer it is to keep than a state that compaction has just made.
  double cost = 1;
};

// A state keeps the small files of all batches since the last compaction.
class StateCosts {
 public:
  // For each state in turn, oldest first.
  double Next(const Snapshot& snapshot) {
    constexpr double kFilesPerUnit = 50;
    constexpr double kMostCost = 8;
    const auto total = snapshot.summary.find("total-data-files");
    if (total == snapshot.summary.end()) return 1;
    const auto files = static_cast<double>(ParseInt(total->second).value_or(0));
    if (snapshot.Operation() == "replace" || files < compacted_files_) compacted_files_ = files;
    return std::min(1 + ((files - compacted_files_) / kFilesPerUnit), kMostCost);
  }

 private:
  double compacted_files_ = std::numeric_limits<double>::max();
};

// Picks `count` of the states, which are oldest first. It takes each time the one whose removal
// leaves the smallest gap for its age and its cost. So what stays is spread evenly over the
// logarithm of age, and the old states are mostly those that compaction has made.
std::vector<int64_t> PickMostCrowded(std::list<StreamState> states, int64_t count, int64_t now_ms) {
  using Place = std::list<StreamState>::iterator;
  using Rank = std::pair<double, int64_t>;
  std::map<Rank, Place> candidates;
  const auto rank_of = [&](Place place) -> std::optional<Rank> {
    if (!place->may_go || place == states.begin() || std::next(place) == states.end())
      return std::nullopt;
    const auto newer_ms = static_cast<double>(std::next(place)->at_ms);
    const double gap_ms = newer_ms - static_cast<double>(std::prev(place)->at_ms);
    const double age_ms = static_cast<double>(now_ms + kSecondMs) - newer_ms;
    return Rank{gap_ms / age_ms / place->cost, place->snapshot_id};
  };
  const auto enter = [&](Place place) {
    if (const auto rank = rank_of(place)) candidates.emplace(*rank, place);
  };
  for (auto place = states.begin(); place != states.end(); ++place) enter(place);
  std::vector<int64_t> picked;
  while (std::ssize(picked) < count && !candidates.empty()) {
    const auto place = candidates.extract(candidates.begin()).mapped();
    const Place neighbours[] = {std::prev(place), std::next(place)};
    for (const auto each : neighbours) {
      if (const auto rank = rank_of(each)) candidates.erase(*rank);
    }
    picked.push_back(place->snapshot_id);
    states.erase(place);
    std::ranges::for_each(neighbours, enter);
  }
  return picked;
}

// A setting above the default asks for that many, whatever their size.
int64_t StreamStatesToKeep(const iceberg::TableMetadata& table, const Settings& settings) {
  const int64_t most = settings.max_batch_snapshots;
  const auto newest_batch =
      std::ranges::find_last_if(table.snapshots, [](const auto& each) { return IsBatch(*each); });
  if (newest_batch.empty() || most > Settings().max_batch_snapshots) return most;
  if (OldSchemaBytes(table) > kMostOldSchemaBytes) return std::min(most, kLeastStreamStates);
  const int64_t fitting = kStreamStateBytes / std::ssize(newest_batch.front().json());
  return std::min(most, std::max(fitting, kLeastStreamStates));
}

class ExpiryPlanner {
 public:
  ExpiryPlanner(const iceberg::TableMetadata& table, const Settings& settings,
                const SnapshotHolds& holds, int64_t now_ms)
      : table_(table), history_(table), settings_(settings), holds_(holds), now_ms_(now_ms) {}

  ExpiryPlan Plan() && {
    for (const auto& [name, ref] : table_.refs) LookAtRef(name, ref);
    // A kept state stands in for those after it that were thinned out.
    for (const auto& [span, next] : std::views::pairwise(history_.spans())) {
      if (span.until_ms < next.from_ms) stands_in_.Add(span.snapshot_id, next.from_ms);
    }
    std::vector<const Snapshot*> unexpired;
    for (const auto& snapshot : table_.snapshots) {
      if (HasLapsed(KeptUntil(*snapshot))) {
        plan_.snapshots.push_back(snapshot->id);
      } else {
        unexpired.push_back(&*snapshot);
      }
    }
    const int64_t most = StreamStatesToKeep(table_, settings_);
    if (std::ssize(unexpired) > most) Thin(unexpired, most);
    return std::move(plan_);
  }

 private:
  bool HasLapsed(int64_t until_ms) {
    plan_.first_ms = std::min(plan_.first_ms, until_ms);
    return until_ms < now_ms_;
  }

  void LookAtRef(const std::string& name, const iceberg::SnapshotRef& ref) {
    const Snapshot* head = history_.Find(ref.snapshot_id);
    if (head == nullptr) return;
    const int64_t ref_age_ms = ref.max_ref_age_ms.value_or(settings_.max_ref_age_ms);
    if (name != iceberg::kMainBranch && HasLapsed(After(head->timestamp_ms, ref_age_ms))) {
      plan_.refs.push_back(name);
      return;
    }
    needed_.Add(head->id, kNever);
    if (ref.is_tag) return;
    const std::vector<const Snapshot*> line = history_.Lineage(head);
    const int64_t least =
        ref.min_snapshots_to_keep ? *ref.min_snapshots_to_keep : settings_.min_snapshots;
    for (const Snapshot* each : line | std::views::take(least)) needed_.Add(each->id, kNever);
    for (const Snapshot* each : line) {
      int64_t& age_ms = branch_age_ms_[each->id];
      age_ms = std::max(age_ms, ref.max_snapshot_age_ms.value_or(settings_.max_snapshot_age_ms));
    }
    KeepForOtherEngines(table_.Ancestry(head));
  }

  // Keeps each stream's last commit, and the way to it from the head.
  void KeepForOtherEngines(std::span<const Snapshot* const> line) {
    std::set<std::string> streams{""};
    std::vector<int64_t> until_ms(line.size(), 0);
    for (size_t i = 0; i < line.size(); ++i) {
      if (streams.insert(StreamOf(*line[i])).second)
        until_ms[i] = After(line[i]->timestamp_ms, settings_.keep_streams_ms);
    }
    int64_t needed_ms = 0;
    for (size_t i = line.size(); i-- > 0;) {
      needed_ms = std::max(needed_ms, until_ms[i]);
      if (needed_ms > 0) needed_.Add(line[i]->id, needed_ms);
    }
  }

  int64_t KeptUntil(const Snapshot& snapshot) const {
    const auto on_branch = branch_age_ms_.find(snapshot.id);
    const int64_t age_ms =
        on_branch == branch_age_ms_.end() ? settings_.max_snapshot_age_ms : on_branch->second;
    const int64_t superseded_ms =
        std::max({history_.SupersededMs(snapshot, now_ms_), stands_in_.Of(snapshot.id),
                  holds_.superseded.Of(snapshot.id)});
    return std::max({After(superseded_ms, age_ms), needed_.Of(snapshot.id),
                     holds_.against_age.Of(snapshot.id)});
  }

  void Thin(std::span<const Snapshot* const> snapshots, int64_t most) {
    auto bytes = static_cast<size_t>(OldSchemaBytes(table_));
    std::set<int64_t> restore_points = history_.notes().restore_points;
    for (const auto& snapshot : table_.snapshots) {
      bytes += snapshot.json().size();
      // A commit that came in another engine's metadata file has noted none.
      if (snapshot->parent_id && !history_.IsStreamState(*snapshot))
        restore_points.insert(*snapshot->parent_id);
    }
    // The newest third stay without gaps, for readers that follow the table commit by commit.
    const int64_t first_unbroken = std::ssize(snapshots) - most / 3;
    std::list<StreamState> states;
    StateCosts costs;
    int64_t excess = -most;
    int64_t later_ms = 0;
    int64_t first_release_ms = kNever;
    for (const auto [i, snapshot] : std::views::enumerate(snapshots)) {
      if (bytes < kMostHeldBytes) later_ms = std::max(later_ms, holds_.with_later.Of(snapshot->id));
      const bool is_spare =
          history_.IsStreamState(*snapshot) && !restore_points.contains(snapshot->id);
      const int64_t held_ms =
          std::max({later_ms, needed_.Of(snapshot->id), holds_.against_thinning.Of(snapshot->id)});
      const double cost = costs.Next(*snapshot);
      // A state that is only held for now must not make its neighbours look crowded.
      if (is_spare && held_ms >= now_ms_ && i < first_unbroken) {
        first_release_ms = std::min(first_release_ms, held_ms);
        continue;
      }
      excess += is_spare ? 1 : 0;
      states.push_back({snapshot->id, snapshot->timestamp_ms,
                        is_spare && held_ms < now_ms_ && i < first_unbroken, cost});
    }
    int64_t newer_ms = now_ms_;
    for (StreamState& state : std::views::reverse(states))
      state.at_ms = newer_ms = std::min(state.at_ms, newer_ms);
    plan_.thinned = PickMostCrowded(std::move(states), excess, now_ms_);
    plan_.first_ms = std::min(plan_.first_ms, plan_.thinned.empty() ? first_release_ms : 0);
  }

  const iceberg::TableMetadata& table_;
  const History history_;
  const Settings& settings_;
  const SnapshotHolds& holds_;
  const int64_t now_ms_;
  // By snapshot: until when a ref or another engine's stream needs it.
  SnapshotHolds::Times needed_;
  SnapshotHolds::Times stands_in_;
  std::unordered_map<int64_t, int64_t> branch_age_ms_;
  ExpiryPlan plan_;
};

}  // namespace

void SnapshotHolds::Times::Add(int64_t snapshot_id, int64_t at_ms) {
  int64_t& known_ms = times_[snapshot_id];
  known_ms = std::max(known_ms, at_ms);
}

int64_t SnapshotHolds::Times::Of(int64_t snapshot_id) const {
  const auto found = times_.find(snapshot_id);
  return found == times_.end() ? 0 : found->second;
}

std::string StreamOf(const Snapshot& snapshot) {
  std::string stream;
  for (const auto& [key, value] : snapshot.summary) {
    if (key == "flink.job-id" || key == "flink.operator-id" || key == "spark.sql.streaming.queryId")
      stream += value + ' ';
    if (key.starts_with("kafka.connect.offsets.")) stream += key + ' ';
  }
  return stream;
}

ExpiryPlan PlanExpiry(const iceberg::TableMetadata& table, const Settings& settings,
                      const SnapshotHolds& holds, int64_t now_ms) {
  return ExpiryPlanner(table, settings, holds, now_ms).Plan();
}

}  // namespace firn::table

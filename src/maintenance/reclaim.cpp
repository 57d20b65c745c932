#include "maintenance/reclaim.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "catalog/files/thinned_snapshots.h"
#include "maintenance/metadata_upkeep.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

using catalog::ThinnedSnapshot;
using iceberg::ManifestFile;

constexpr int64_t kReclaimPauseMs = kSecondMs;

// A client may read any state that the metadata listed when it was loaded. The older the state, the
// likelier that is, and the rarer its thinning. firn does not see the readers of a Delta log.
int64_t GraceOf(int64_t age_ms, const table::Settings& settings) {
  if (settings.mirrors_delta) return catalog::kLoadHoldMs;
  return std::clamp(age_ms / 4, catalog::kLeastGraceMs, catalog::kLoadHoldMs);
}

// A thinned state's list or manifest may have been removed by a sweep, or by an earlier try.
template <class T>
Result<std::shared_ptr<const T>> EmptyIfRemoved(Result<std::shared_ptr<const T>> read) {
  return Is(read, ErrorKind::kNotFound) ? std::make_shared<const T>() : std::move(read);
}

// Files that may go, unless a snapshot that stays turns out to need them. They are looked up by the
// last part of their names, so that another spelling of a URI keeps its file too.
class Unneeded {
 public:
  void Add(const table::TableFiles& files, std::string_view uri) {
    if (Result<std::string> path = files.PathOf(uri))
      by_name_[std::string(LastSegment(uri))] = *std::move(path);
  }
  void Keep(std::string_view uri) {
    if (const auto found = by_name_.find(LastSegment(uri)); found != by_name_.end())
      by_name_.erase(found);
  }
  bool empty() const { return by_name_.empty(); }
  auto paths() const { return std::views::values(by_name_); }

 private:
  std::map<std::string, std::string, std::less<>> by_name_;
};

class Reclaimer {
 public:
  explicit Reclaimer(const Run& run) : run_(run), table_(run.manifests()) {}

  // Removes the files of `unused` that neither the table nor any of `in_use` needs.
  Status Remove(std::span<const ThinnedSnapshot* const> unused,
                std::span<const ThinnedSnapshot* const> in_use) {
    for (const ThinnedSnapshot* snapshot : unused) {
      lists_.Add(table_.files(), snapshot->manifest_list);
      const auto list = FIRN_TRY(ListOf(*snapshot));
      for (const ManifestFile& manifest : *list) dropped_.try_emplace(manifest.path, manifest);
    }
    for (const auto& [path, manifest] : dropped_) manifests_.Add(table_.files(), path);
    for (const auto& snapshot : std::views::reverse(run_.metadata().snapshots))
      KeepList(snapshot->manifest_list, FIRN_TRY(table_.List(&*snapshot)), false);
    for (const ThinnedSnapshot* snapshot : in_use)
      KeepList(snapshot->manifest_list, FIRN_TRY(ListOf(*snapshot)), true);
    FIRN_TRY(FindUnneededData());
    // In this order, what is left after a failure still leads to all other files that are left.
    for (const Unneeded* files : {&data_, &manifests_, &lists_}) {
      for (const auto some : std::views::chunk(files->paths(), db::kRowsPerWrite)) {
        FIRN_TRY(run_.control.Advance());
        FIRN_TRY(run_.catalog.guard.RemoveUnneeded(
            run_.table_id(), catalog::Paths(std::from_range, some), run_.table->version));
      }
    }
    return {};
  }

 private:
  struct KeptManifest {
    ManifestFile manifest;
    bool is_thinned = false;
  };

  Result<std::shared_ptr<const table::ManifestList>> ListOf(const ThinnedSnapshot& thinned) const {
    const iceberg::Snapshot snapshot{.manifest_list = thinned.manifest_list};
    return EmptyIfRemoved(table_.List(&snapshot));
  }

  // Expiry may have removed the partition spec of a thinned state. Its files are left to the sweep.
  Result<std::shared_ptr<const table::Manifest>> ReadThinned(const ManifestFile& manifest) const {
    Result<std::shared_ptr<const table::Manifest>> read = EmptyIfRemoved(table_.Read(manifest));
    return Is(read, ErrorKind::kInvalid) ? std::make_shared<const table::Manifest>() : read;
  }

  void KeepList(std::string_view uri, const std::shared_ptr<const table::ManifestList>& list,
                bool is_thinned) {
    lists_.Keep(uri);
    for (const ManifestFile& manifest : *list) {
      if (!kept_paths_.insert(manifest.path).second) continue;
      kept_.push_back({manifest, is_thinned});
      manifests_.Keep(manifest.path);
      dropped_.erase(manifest.path);
    }
  }

  // Most files of a dropped manifest have only moved to a newer one, so the search ends early.
  Status FindUnneededData() {
    for (const auto& [path, manifest] : dropped_) {
      if (!manifest.MayHaveLiveFiles()) continue;
      const auto read = FIRN_TRY(ReadThinned(manifest));
      for (const iceberg::ManifestEntry& entry : read->entries) {
        if (entry.IsLive()) data_.Add(table_.files(), entry.file.path);
      }
    }
    for (const auto& file : run_.metadata().statistics) data_.Keep(file.path);
    for (const auto& file : run_.metadata().partition_statistics) data_.Keep(file.path);
    for (const auto& [manifest, is_thinned] : kept_) {
      if (data_.empty()) break;
      FIRN_TRY(run_.control.Advance());
      const auto read = FIRN_TRY(is_thinned ? ReadThinned(manifest) : table_.Read(manifest));
      for (const iceberg::ManifestEntry& entry : read->entries) {
        if (entry.IsLive()) data_.Keep(entry.file.path);
      }
    }
    return {};
  }

  const Run& run_;
  const table::Manifests table_;
  std::unordered_map<std::string, ManifestFile> dropped_;  // By path.
  std::vector<KeptManifest> kept_;                         // The head's come first.
  std::unordered_set<std::string> kept_paths_;
  Unneeded data_;
  Unneeded manifests_;
  Unneeded lists_;
};

// Returns when time alone will give it more to remove.
Result<int64_t> Reclaim(Run run) {
  catalog::Catalog& catalog = run.catalog;
  const int64_t now_ms = run.NowMs();
  // Before the thinned states are read, so that one which is thinned meanwhile is in either.
  FIRN_TRY(run.Refresh());
  run.pin.reset();
  const std::set<int64_t> pins_ms = FIRN_TRY(catalog.snapshot_uses.PinTimes(run.table_id()));
  const std::vector<ThinnedSnapshot> thinned =
      FIRN_TRY(catalog::ThinnedSnapshotsOf(catalog.context.database, run.table_id()));
  FIRN_TRY(TrimMetadata(run));

  // A file is live in an unbroken run of states. So of the thinned states that are in use, only the
  // neighbours of the unused ones need to be asked which files they share with those.
  std::vector<const ThinnedSnapshot*> unused;
  std::vector<const ThinnedSnapshot*> in_use;
  std::vector<db::Parameter> unused_ids;
  // TrimMetadata leaves some files for as long as the stream runs.
  int64_t wake_ms = table::IsStreaming(run.metadata(), now_ms) ? now_ms + kMinuteMs : kNever;
  const ThinnedSnapshot* last = nullptr;
  for (const ThinnedSnapshot& each : thinned) {
    const bool follows_unused = !unused.empty() && unused.back() == last;
    // A reader loads the table soon after it has made its pin, and reads no later state.
    const auto pin_ms = pins_ms.lower_bound(each.committed_ms - catalog::kLeastGraceMs);
    const bool is_pinned = pin_ms != pins_ms.end() && *pin_ms < each.needed_until_ms;
    if (each.needed_until_ms <= now_ms && !is_pinned && unused.size() < db::kRowsPerWrite) {
      if (last != nullptr && !follows_unused) in_use.push_back(last);
      unused.push_back(&each);
      unused_ids.emplace_back(each.id);
    } else {
      if (follows_unused) in_use.push_back(&each);
      wake_ms = std::min(wake_ms, each.needed_until_ms);
    }
    last = &each;
  }
  if (!unused.empty()) {
    if (run.settings.gc_enabled && run.settings.sweep_enabled)
      FIRN_TRY(Reclaimer(run).Remove(unused, in_use));
    FIRN_TRY(catalog.context.database.WriteFor({run.table_id()}, [&](db::Session& session) {
      return catalog::ForgetThinned(session, run.table_id(), unused_ids);
    }));
  }
  return unused.size() == db::kRowsPerWrite ? now_ms : std::max(wake_ms, now_ms + kReclaimPauseMs);
}

}  // namespace

db::Database::Work RecordingOfThinned(catalog::Catalog& catalog, const std::string& table_id,
                                      const iceberg::TableMetadata& table,
                                      const table::Settings& settings,
                                      std::span<const int64_t> thinned) {
  const int64_t now_ms = catalog.context.clock.NowMs();
  const std::set<int64_t> ids(std::from_range, thinned);
  std::vector<ThinnedSnapshot> snapshots;
  for (const auto& each : table.snapshots) {
    if (!ids.contains(each->id) || !settings.sweep_enabled) continue;
    snapshots.push_back({each->id, each->timestamp_ms, each->sequence_number, each->manifest_list,
                         now_ms + GraceOf(now_ms - each->timestamp_ms, settings)});
  }
  return [table_id, snapshots = std::move(snapshots)](db::Session& session) {
    return catalog::RecordThinned(session, table_id, snapshots);
  };
}

Status ScheduleReclaim(catalog::Catalog& catalog, db::Session& session,
                       const std::string& table_id) {
  return catalog.queue.Schedule(session,
                                {{kReclaimTask, table_id}, {kReclaimPauseMs, kReclaimPauseMs}});
}

Result<tasks::Next> RunReclaimTask(catalog::Catalog& catalog, const tasks::Task& task,
                                   tasks::JobControl& control) {
  const Result<int64_t> wake_ms =
      Run::Open(catalog, task.id.subject, {}, {}, control).and_then(Reclaim);
  if (!wake_ms && wake_ms.error().code == "NoSuchTable") return {};  // It has been dropped.
  return tasks::Next{FIRN_TRY(wake_ms)};
}

}  // namespace firn::maintenance

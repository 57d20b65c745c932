#include "table/snapshot/rebase.h"

#include "table/read/row_reader.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::table {
namespace {

using iceberg::Content;
using iceberg::DataFile;
using iceberg::Snapshot;

// Their writers rely on a 409 to look again at what was committed.
constexpr std::string_view kExactlyOnceKeys[] = {"flink.", "kafka.connect.", "spark.sql.streaming.",
                                                 "wap.", "published-wap-id"};

bool CanMove(const iceberg::Update& update) {
  return !iceberg::IsAnyOf<iceberg::RemoveSnapshots, iceberg::RemoveRef, iceberg::SetStatistics,
                           iceberg::UpgradeFormatVersion, iceberg::AddEncryptionKey>(update);
}

class Rebaser {
 public:
  Rebaser(const Manifests& table, const Rebase& rebase, IdSource& ids, int64_t now_ms)
      : table_(table),
        rebase_(rebase),
        ids_(ids),
        now_ms_(now_ms),
        metadata_(table.metadata()),
        manifests_(table.Of(metadata_)),
        old_parent_(rebase.base != nullptr ? std::optional(*rebase.base) : std::nullopt),
        new_parent_(rebase.head) {}

  Result<iceberg::Update> Move(iceberg::Update update) {
    if (!CanMove(update)) return Conflict("it also changes the table's history or statistics");
    if (auto* add = std::get_if<iceberg::AddSnapshot>(&update)) {
      new_parent_ = FIRN_TRY(MoveSnapshot(add->snapshot));
      old_parent_ = std::exchange(add->snapshot, new_parent_);
      moved_.insert(new_parent_.id);
    }
    const auto* set = std::get_if<iceberg::SetRef>(&update);
    if (set != nullptr && !moved_.contains(set->ref.snapshot_id)) {
      return Conflict("it also moves '{}' to an older snapshot", set->name);
    }
    pending_.push_back(update);
    return update;
  }

 private:
  Result<Snapshot> MoveSnapshot(const Snapshot& snapshot) {
    // It may use a spec that the commit adds, and needs the counters after earlier links.
    if (!pending_.empty()) metadata_ = FIRN_TRY(ApplyUpdates(table_.metadata(), pending_, now_ms_));
    FIRN_TRY(CheckKind(snapshot));
    const SnapshotDiff diff = FIRN_TRY(
        manifests_.Diff(old_parent_ ? &*old_parent_ : nullptr, &snapshot, ReadFrom::kStore));
    SnapshotChange change{.operation = std::string(snapshot.Operation()),
                          .summary = snapshot.summary,
                          .snapshot_id = snapshot.id};
    bool only_appends = diff.removed.empty();
    for (const iceberg::ManifestEntry& entry : diff.removed) {
      change.removed.insert(entry.file.Identity());
    }
    if (!diff.removed.empty()) {
      // The snapshot lacks the removed files, so its own manifests list none of them.
      const std::shared_ptr<const ManifestList> own = FIRN_TRY(manifests_.List(&snapshot));
      for (const iceberg::ManifestFile& manifest : *own) change.untouched.insert(manifest.path);
    }
    for (const iceberg::ManifestEntry& entry : diff.added) {
      if (entry.sequence_number != snapshot.sequence_number) {
        return Conflict("it gives {} a sequence number of its own", entry.file.path);
      }
      only_appends = only_appends && entry.file.content == Content::kData;
      FIRN_TRY(CheckTargets(entry.file));
      DataFile& file = change.added.emplace_back(entry.file);
      if (file.first_row_id >= snapshot.first_row_id) file.first_row_id.reset();
    }
    if (!only_appends) FIRN_TRY(CheckMayChangeRows());
    if (only_appends) change.listed_in = FIRN_TRY(Reusable(diff, snapshot.id));
    return WriteSnapshot(manifests_, &new_parent_, change, ids_, now_ms_);
  }

  // The writer's own manifests under the next sequence number, if they list only what it adds and
  // leave all numbers to be inherited. Else none.
  Result<ManifestList> Reusable(const SnapshotDiff& diff, int64_t snapshot_id) const {
    const int64_t number = metadata_.format_version < 2 ? 0 : metadata_.last_sequence_number + 1;
    const auto inherits = [&](const iceberg::ManifestEntry& entry) {
      return entry.status == iceberg::EntryStatus::kAdded && entry.snapshot_id == snapshot_id &&
             entry.sequence_number == number && entry.file_sequence_number == number &&
             !entry.file.first_row_id;
    };
    ManifestList reused;
    size_t entries = 0;
    for (iceberg::ManifestFile manifest : diff.new_manifests) {
      manifest.sequence_number = number;
      manifest.first_row_id.reset();
      const auto read = FIRN_TRY(manifests_.Read(manifest, ReadFrom::kStore));
      if (manifest.key_metadata || read->entries.empty() ||
          !std::ranges::all_of(read->entries, inherits)) {
        return ManifestList();
      }
      entries += read->entries.size();
      reused.push_back(iceberg::DescribeManifest(read->entries,
                                                 FIRN_TRY(metadata_.BindSpec(manifest.spec_id)),
                                                 {.id = snapshot_id, .sequence_number = number}));
      reused.back().path = manifest.path;
      reused.back().length = read->file_size;
    }
    return entries == diff.added.size() ? reused : ManifestList();
  }

  Status CheckKind(const Snapshot& snapshot) const {
    if (snapshot.parent_id != (old_parent_ ? std::optional(old_parent_->id) : std::nullopt))
      return Conflict("its snapshots are not one chain");
    const std::string_view operation = snapshot.Operation();
    if (operation.empty() || operation == "replace" || snapshot.key_id ||
        snapshot.summary.contains("source-snapshot-id")) {
      return Conflict("it is a rewrite or a cherry-pick, or is encrypted");
    }
    if ((metadata_.format_version >= 3 && !snapshot.first_row_id) ||
        (metadata_.format_version >= 2 && snapshot.sequence_number == 0)) {
      return Conflict("the table's format was upgraded");
    }
    if (!rebase_.over_appends) return {};
    const auto is_exactly_once = [&](std::string_view prefix) {
      const auto found = snapshot.summary.lower_bound(prefix);
      return found != snapshot.summary.end() && found->first.starts_with(prefix);
    };
    if (operation == "append" && moved_.empty() &&
        std::ranges::none_of(kExactlyOnceKeys, is_exactly_once)) {
      return {};
    }
    return Conflict("it is not one blind append");
  }

  Status CheckMayChangeRows() const {
    if (rebase_.over_appends) return Conflict("it is not one blind append");
    if (metadata_.format_version < 3) return {};
    const auto list = FIRN_TRY(manifests_.List(rebase_.base));
    const auto has_ids = [](const auto& each) { return each.has_deletes || each.first_row_id; };
    return std::ranges::all_of(*list, has_ids) ? Status()
                                               : Conflict("its rows have been given ids");
  }

  // A position in a file that has been replaced would delete nothing. And a data file may have only
  // one deletion vector, which maintenance may have given it.
  Status CheckTargets(const DataFile& deletes) {
    if (deletes.content != Content::kPositionDeletes) return {};
    if (!replaced_) {
      replaced_.emplace();
      const SnapshotDiff since = FIRN_TRY(manifests_.Diff(rebase_.base, &rebase_.head));
      for (const auto& entry : since.removed) replaced_->insert(entry.file.path);
      for (const auto& entry : since.added) {
        if (entry.file.IsVector()) replaced_->insert(entry.file.referenced_data_file.value_or(""));
      }
    }
    std::string lost;
    const auto check = [&](std::string_view path, int64_t) {
      if (replaced_->contains(path)) lost = path;
    };
    if (const std::string* target = TargetOf(deletes)) {
      check(*target, 0);
    } else if (!replaced_->empty()) {
      FIRN_TRY(ForEachDeletedPosition(manifests_, deletes, 64 * kMiB, check));
    }
    return lost.empty() ? Status() : Conflict("{} has been compacted since it was read", lost);
  }

  const Manifests& table_;
  const Rebase& rebase_;
  IdSource& ids_;
  const int64_t now_ms_;
  std::vector<iceberg::Update> pending_;
  iceberg::TableMetadata metadata_;
  const Manifests manifests_;
  std::optional<Snapshot> old_parent_;
  Snapshot new_parent_;
  std::set<int64_t> moved_;
  std::optional<std::set<std::string, std::less<>>> replaced_;
};

}  // namespace

Result<std::vector<iceberg::Update>> RebaseUpdates(const Manifests& table, const Rebase& rebase,
                                                   std::span<const iceberg::Update> updates,
                                                   IdSource& ids, int64_t now_ms) {
  Rebaser copier(table, rebase, ids, now_ms);
  std::vector<iceberg::Update> moved;
  for (const iceberg::Update& update : updates) moved.push_back(FIRN_TRY(copier.Move(update)));
  return moved;
}

}  // namespace firn::table

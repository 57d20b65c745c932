#include "table/read/deletes.h"

#include <arrow/record_batch.h>

#include "table/batches/column_view.h"
#include "table/batches/key_spool.h"
#include "table/read/file_reader.h"
#include "table/read/position_deletes.h"

namespace firn::table {
namespace {

using iceberg::DataFile;
using iceberg::Positions;

constexpr int64_t kMaxBuckets = 4096;
constexpr int64_t kBytesPerKey = 80;  // In a hash table, besides its own.

// Applies the equality deletes that compare one set of columns. Their keys are held in memory
// while they fit; else they and the rows' keys go to disk, to be matched bucket by bucket.
class EqualityJoin {
 public:
  EqualityJoin(const Manifests& table, const Resources& resources, std::set<int32_t> ids,
               const ChecksumLookup& checksum_of)
      : table_(table), resources_(resources), ids_(std::move(ids)), checksum_of_(checksum_of) {}

  void Add(const ScanTask& task, Positions& deleted, const EntryPtr& deletes) {
    if (files_.insert(deletes.get()).second) total_keys_ += deletes->file.record_count;
    if (!targets_.empty() && targets_.back().data == task.data.get()) return;
    targets_.push_back({task.data.get(), &deleted, total_rows_});
    total_rows_ += task.data->file.record_count;
  }

  Status Run() {
    columns_ = FIRN_TRY(ReadSchema::OfColumns(table_.metadata(), ids_));
    for (const iceberg::ManifestEntry* deletes : files_) {
      FIRN_TRY(ForEachKey(deletes->file, [&](std::string_view key, int64_t) {
        return AddKey(key, *deletes->sequence_number);
      }));
    }
    std::optional<KeySpool> rows;
    if (spilled_) rows = FIRN_TRY(KeySpool::Make(resources_.scratch, buckets_));
    for (const Target& target : targets_) {
      FIRN_TRY(ForEachKey(target.data->file, [&](std::string_view key, int64_t position) {
        if (rows) return rows->Add(key, target.first_row + position);
        Match(key, target, position);
        return Status();
      }));
    }
    for (size_t bucket = 0; bucket < buckets_; ++bucket) {
      newest_.clear();
      FIRN_TRY(spilled_->ForEachIn(
          bucket, [&](std::string_view key, int64_t number, int64_t) { Remember(key, number); }));
      FIRN_TRY(rows->ForEachIn(bucket, [&](std::string_view key, int64_t row, int64_t) {
        const Target& target = *--std::ranges::upper_bound(targets_, row, {}, &Target::first_row);
        Match(key, target, row - target.first_row);
      }));
    }
    return {};
  }

 private:
  struct Target {
    const iceberg::ManifestEntry* data;
    Positions* deleted;
    int64_t first_row;  // Counting through all targets.
  };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  template <class Visit>
  Status ForEachKey(const DataFile& file, Visit visit) const {
    int64_t position = 0;
    std::string key;
    const auto visit_batch = [&](const Batch& batch) -> Status {
      std::vector<ColumnView> views;
      for (const int32_t id : ids_) {
        views.push_back(FIRN_TRY(ColumnView::Of(*batch, columns_.schema, id)));
        if (views.back().type().IsOrdered() || views.back().type().id == iceberg::TypeId::kUnknown)
          continue;
        return Unsupported("an equality delete compares the type {}",
                           views.back().type().ToString());
      }
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        key.clear();
        for (const ColumnView& view : views) AppendKey(view.At(row), false, true, key);
        FIRN_TRY(visit(key, position++));
      }
      return {};
    };
    ReadScope scope;
    if (checksum_of_ && file.content != iceberg::Content::kData)
      scope.checksum = FIRN_TRY(checksum_of_(file));
    return ReadDataFile(table_.files(), file, columns_, resources_.memory / 4, visit_batch, scope);
  }

  void Remember(std::string_view key, int64_t sequence_number) {
    const auto [at, added] = newest_.try_emplace(std::string(key), sequence_number);
    at->second = std::max(at->second, sequence_number);
    if (added) held_bytes_ += std::ssize(key) + kBytesPerKey;
  }

  Status AddKey(std::string_view key, int64_t sequence_number) {
    if (spilled_) return spilled_->Add(key, sequence_number);
    Remember(key, sequence_number);
    if (held_bytes_ < resources_.memory / 2) return {};
    buckets_ = std::min(total_keys_ / std::ssize(newest_) * 2 + 2, kMaxBuckets);
    spilled_ = FIRN_TRY(KeySpool::Make(resources_.scratch, buckets_));
    for (const auto& [held, number] : std::exchange(newest_, {}))
      FIRN_TRY(spilled_->Add(held, number));
    return {};
  }

  void Match(std::string_view key, const Target& target, int64_t position) const {
    const auto found = newest_.find(key);
    if (found != newest_.end() && found->second > *target.data->sequence_number) {
      target.deleted->Add(position);
    }
  }

  const Manifests& table_;
  const Resources& resources_;
  const std::set<int32_t> ids_;
  const ChecksumLookup& checksum_of_;
  ReadSchema columns_;
  std::set<const iceberg::ManifestEntry*> files_;
  std::vector<Target> targets_;
  int64_t total_keys_ = 0;
  int64_t total_rows_ = 0;

  // Each key, with the highest sequence number at which it was deleted.
  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> newest_;
  int64_t held_bytes_ = 0;
  std::optional<KeySpool> spilled_;
  size_t buckets_ = 0;
};

}  // namespace

Result<std::vector<Positions>> FindDeleted(const Manifests& table, std::span<const ScanTask> tasks,
                                           const Resources& resources,
                                           const ChecksumLookup& checksum_of) {
  std::vector<Positions> deleted =
      FIRN_TRY(FindDeletedByPosition(table, tasks, resources, checksum_of));
  // By partition and columns.
  std::map<std::pair<std::string, std::set<int32_t>>, EqualityJoin> joins;
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const EntryPtr& entry : tasks[i].deletes) {
      const DataFile& file = entry->file;
      if (file.content != iceberg::Content::kEqualityDeletes) continue;
      if (file.equality_ids.empty()) {
        return BlameFile(file.path, Invalid("its entry names no columns to compare").error());
      }
      const std::set<int32_t> ids(file.equality_ids.begin(), file.equality_ids.end());
      const auto join = joins.try_emplace({tasks[i].data->file.PartitionId(), ids}, table,
                                          resources, ids, checksum_of);
      join.first->second.Add(tasks[i], deleted[i], entry);
    }
  }
  for (; !joins.empty(); joins.erase(joins.begin())) FIRN_TRY(joins.begin()->second.Run());
  return deleted;
}

DeletedRows::DeletedRows(const Manifests& table, std::span<const ScanTask> tasks,
                         Resources resources)
    : table_(table), resources_(std::move(resources)) {
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].deletes.empty()) continue;
    Group& group = groups_[tasks[i].data->file.PartitionId()];
    places_[i] = {&group, group.tasks.size()};
    group.tasks.push_back(tasks[i]);
  }
}

Result<const Positions*> DeletedRows::Of(size_t task) {
  static const Positions none;
  const auto found = places_.find(task);
  if (found == places_.end()) return &none;
  const auto [group, at] = found->second;
  std::call_once(group->once,
                 [&] { group->deleted = FindDeleted(table_, group->tasks, resources_); });
  if (!group->deleted) return Failure(group->deleted.error());
  return &(*group->deleted)[at];
}

}  // namespace firn::table

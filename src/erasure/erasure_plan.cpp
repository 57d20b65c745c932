#include "erasure/erasure_plan.h"

#include <algorithm>

#include "base/text.h"
#include "maintenance/row_removal.h"
#include "table/read/row_reader.h"

namespace firn::erasure {

using iceberg::Content;
using iceberg::Snapshot;
using table::EntryPtr;
using table::ScanTask;

namespace {

// Other engines may store a deleted row's values beside its position. firn never does.
bool MayQuoteRows(const iceberg::DataFile& deletes) {
  const auto is_place = [](const auto& column) {
    return column.first == table::kDeletedPathId || column.first == table::kDeletedPositionId;
  };
  return !LastSegment(deletes.path).starts_with("deletes-") || deletes.column_sizes.empty() ||
         !std::ranges::all_of(deletes.column_sizes, is_place);
}

}  // namespace

Result<bool> TaintFinder::Holds(const table::Manifests& table, const iceberg::ManifestEntry& entry,
                                const iceberg::Pruner& pruner) {
  const iceberg::DataFile& file = entry.file;
  // First, since a Puffin file also has entries in other partitions.
  if (const auto known = files_.find(file.path); known != files_.end()) return known->second;
  if (!pruner.MayMatch(file)) return false;
  const bool is_linked = FIRN_TRY(table.files().IsLinked(file.path));
  if (table.files().IsForeign(file.path) && !is_linked) {
    foreign_files_.insert(file.path);
    return false;
  }
  // It goes with the data file whose rows it deletes; but its partition and path may be the value.
  if (file.content == Content::kPositionDeletes) {
    const bool shows_value = std::ranges::any_of(
        table.metadata().FindSpec(file.spec_id)->fields, [&](const auto& field) {
          return field.transform.kind == iceberg::Transform::Kind::kIdentity &&
                 condition_.FieldIds().contains(field.source_id);
        });
    if (shows_value) found_delete_file_ = files_[file.path] = true;
    return shows_value;
  }
  FIRN_TRY(run_.control.Advance());
  const auto searched = search_.rows().find(file.path);
  const auto matching = searched != search_.rows().end()
                            ? searched->second.Copy()
                            : matcher_->Find(entry, run_.resources.memory / 4);
  if (!matching && matching.error().code == table::kUnreadableFile) {
    // A removed file's entry keeps its bounds, and an equality delete may lack a required column.
    if (!entry.IsLive() || file.content == Content::kEqualityDeletes) return true;
  }
  if (!matching) return Failure(matching.error());
  // The table stops using it, but the file is not firn's to remove.
  if (is_linked && !matching->IsEmpty()) foreign_files_.insert(file.path);
  return files_[file.path] = !matching->IsEmpty();
}

Result<bool> TaintFinder::IsTainted(const table::Manifests& table, const Snapshot& snapshot) {
  bool tainted = false;
  const auto list = FIRN_TRY(table.List(&snapshot));
  for (const iceberg::ManifestFile& manifest : *list) {
    if (!manifests_.contains(manifest.path)) {
      const iceberg::Pruner pruner(condition_,
                                   FIRN_TRY(table.metadata().BindSpec(manifest.spec_id)));
      const auto read = FIRN_TRY(table.Read(manifest));
      bool holds = false;
      for (const iceberg::ManifestEntry& entry : read->entries) {
        const bool this_one = FIRN_TRY(Holds(table, entry, pruner));
        if (this_one && entry.IsLive()) files_[entry.file.path] = true;
        holds |= this_one;
      }
      manifests_[manifest.path] = holds;
    }
    tainted |= manifests_[manifest.path];
  }
  return tainted;
}

Result<const table::LiveFiles*> TaintFinder::FilesOf(const table::Manifests& table,
                                                     const TaintedHead& head) {
  const std::string& ref = head.refs.front();
  // Refs share most of their manifests.
  if (!live_.empty()) live_.try_emplace(ref, live_.begin()->second);
  table::LiveFiles& live = live_[ref];
  FIRN_TRY(live.MoveTo(table, table.metadata().FindSnapshot(head.snapshot_id)));
  return &live;
}

// A delete file that reaches a matching row's file may quote that row. It can go only once it has
// been applied to every file that it reaches.
Result<std::vector<ScanTask>> TaintFinder::ToRewrite(const table::Manifests& table,
                                                     const TaintedHead& head) {
  const auto holds = [&](const EntryPtr& entry) {
    const auto found = files_.find(entry->file.path);
    return found != files_.end() && found->second;
  };
  const std::vector<ScanTask> live = FIRN_TRY(FilesOf(table, head))->All();
  std::set<const iceberg::ManifestEntry*> deletes;
  for (const ScanTask& task : live) {
    for (const EntryPtr& each : task.deletes) {
      if ((holds(task.data) && MayQuoteRows(each->file)) || holds(each)) deletes.insert(each.get());
    }
  }
  std::vector<ScanTask> tasks;
  for (const ScanTask& task : live) {
    const bool reached = std::ranges::any_of(
        task.deletes, [&](const EntryPtr& each) { return deletes.contains(each.get()); });
    if (holds(task.data) || reached) tasks.push_back(task);
  }
  std::ranges::sort(tasks, {}, [](const ScanTask& task) { return task.data->file.path; });
  return tasks;
}

// Most files are in main, and those can be searched side by side.
Status TaintFinder::SearchMain(const table::Manifests& table) {
  std::vector<ScanTask> tasks =
      FIRN_TRY(FIRN_TRY(table::Scan::Of(table, table.metadata().Head(), condition_)).PlanAll());
  std::erase_if(tasks, [&](const ScanTask& task) {
    const std::string& path = task.data->file.path;
    return table.files().IsForeign(path) && !table.files().IsLinked(path).value_or(false);
  });
  return search_.Cover(table, tasks);
}

Result<ErasurePlan> TaintFinder::Plan(const table::Manifests& table) {
  matcher_.emplace(FIRN_TRY(table::RowMatcher::Of(table, condition_)));
  const iceberg::TableMetadata& metadata = table.metadata();
  ErasurePlan plan;
  FIRN_TRY(maintenance::CheckStillBound(condition_, metadata));
  if (manifests_.empty()) FIRN_TRY(SearchMain(table));
  for (bool again = true; again; again = std::exchange(found_delete_file_, false)) {
    plan.snapshots.clear();
    for (const auto& snapshot : metadata.snapshots) {
      if (FIRN_TRY(IsTainted(table, *snapshot))) plan.snapshots.push_back(snapshot->id);
    }
    if (found_delete_file_) manifests_.clear();
  }
  std::map<std::pair<int64_t, int32_t>, TaintedHead> heads;
  for (const auto& [name, ref] : metadata.refs) {
    if (!std::ranges::contains(plan.snapshots, ref.snapshot_id)) continue;
    const Snapshot& head = *metadata.Head(name);
    const bool own_schema =
        ref.is_tag && head.schema_id && metadata.FindSchema(*head.schema_id) != nullptr;
    const int32_t schema_id = own_schema ? *head.schema_id : metadata.current_schema_id;
    const auto [at, added] = heads.try_emplace({head.id, schema_id}, head.id, schema_id);
    at->second.refs.push_back(name);
    if (added) at->second.tasks = FIRN_TRY(ToRewrite(table, at->second));
  }
  for (auto& [key, head] : heads) plan.heads.push_back(std::move(head));
  plan.foreign_files = foreign_files_;
  return plan;
}

Status TaintFinder::CountRows(const table::Manifests& table, ErasurePlan& plan) {
  for (TaintedHead& head : plan.heads) {
    FIRN_TRY(search_.Cover(table, head.tasks));
    for (const ScanTask& task : head.tasks) {
      FIRN_TRY(run_.control.Advance());
      const iceberg::DataFile& file = task.data->file;
      iceberg::Positions live = search_.rows().at(file.path).Copy();
      live.RemoveAll(FIRN_TRY(table::FindDeleted(table, {&task, 1}, run_.resources)).front());
      head.rows += live.CountBelow(file.record_count);
    }
  }
  return {};
}

}  // namespace firn::erasure

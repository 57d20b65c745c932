#include "maintenance/rewrite.h"

#include <algorithm>
#include <unordered_set>

#include "base/log.h"
#include "base/parallel.h"
#include "table/merge.h"
#include "table/row_reader.h"

namespace firn::maintenance {
namespace {

using iceberg::DataFile;
using table::EntryPtr;
using table::ScanTask;

constexpr int64_t kLeastLaneBytes = 128 * kMiB;

Status ProduceOne(const Run& run, const table::Manifests& table, const RewriteMode& mode,
                  const table::Resources& resources, Rewrite& rewrite) {
  FIRN_TRY(run.control.Advance());
  auto dropped = FIRN_TRY(table::FindDeleted(table, rewrite.inputs, resources));
  for (size_t i = 0; mode.condition != nullptr && i < dropped.size(); ++i) {
    const DataFile& file = rewrite.inputs[i].data->file;
    rewrite.matched -= dropped[i].CountBelow(file.record_count);
    dropped[i].AddAll(FIRN_TRY(
        table::FindMatching(*mode.matched_in, file, *mode.condition, resources.memory / 4)));
    rewrite.matched += dropped[i].CountBelow(file.record_count);
  }
  if (mode.only_if_matched && rewrite.matched == 0)
    return run.control.Advance(rewrite.inputs[0].data->file.size);
  const auto progress = [&](int64_t bytes) { return run.control.Advance(bytes); };
  return table::MergeFiles(
      {table, run.settings, run.catalog.context.ids, resources, progress, mode.arrangement},
      rewrite.inputs, dropped, rewrite.outputs);
}

}  // namespace

Status Produce(const Run& run, const table::Manifests& table, std::span<Rewrite* const> rewrites,
               const RewriteMode& mode) {
  for (const Rewrite* rewrite : rewrites) {
    for (const ScanTask& input : rewrite->inputs)
      run.control.bytes_planned += input.data->file.size;
  }
  const table::Resources& all = run.resources;
  const int64_t most_lanes = std::min<int64_t>(all.threads, all.memory / kLeastLaneBytes);
  const int lanes =
      static_cast<int>(std::max<int64_t>(1, std::min(most_lanes, std::ssize(rewrites))));
  const table::Resources each{std::min(all.threads, std::max(2, all.threads / lanes)),
                              all.memory / lanes, all.scratch};
  return ParallelFor(rewrites.size(), lanes, [&](size_t i) -> Status {
    Status& outcome = rewrites[i]->outcome;
    outcome = Catching(ErrorKind::kInternal,
                       [&] { return ProduceOne(run, table, mode, each, *rewrites[i]); });
    return outcome || outcome.error().code == table::kUnreadableFile ? Status() : outcome;
  });
}

void DiscardUnused(const Run& run, std::span<Rewrite* const> rewrites) {
  for (const Rewrite* rewrite : rewrites) {
    catalog::Paths paths;
    for (const DataFile& output : rewrite->outputs)
      paths.insert(*run.table->files.PathOf(output.path));
    LogIfFailed(
        "removing unused files",
        run.catalog.guard.RemoveUnneeded(run.table_id(), paths).transform([](const auto&) {}));
  }
}

void AddTo(table::SnapshotChange& change, const Rewrite& rewrite) {
  for (const ScanTask& input : rewrite.inputs) change.removed.insert(input.data->file.Identity());
  change.added.append_range(rewrite.outputs);
}

void AddTo(catalog::Job& job, const Rewrite& rewrite) {
  job.files_in += std::ssize(rewrite.inputs);
  job.files_out += std::ssize(rewrite.outputs);
  for (const ScanTask& input : rewrite.inputs) job.bytes_in += input.data->file.size;
  for (const DataFile& output : rewrite.outputs) {
    job.bytes_out += output.size;
    job.records += output.record_count;
  }
}

Result<LiveFiles> LiveFiles::Of(const table::Manifests& table, const iceberg::Snapshot* snapshot) {
  const table::Scan scan = FIRN_TRY(table::Scan::Of(table, snapshot));
  LiveFiles live{scan.deletes()};
  for (ScanTask& task : FIRN_TRY(scan.PlanAll())) {
    // A rewrite's output has an older data sequence number, but no earlier file can name its path.
    if (table::IsRewritten(task.data->file.path)) {
      std::erase_if(task.deletes, [&](const EntryPtr& each) {
        return each->file.content == iceberg::Content::kPositionDeletes &&
               table::TargetOf(each->file) == nullptr &&
               each->file_sequence_number < task.data->file_sequence_number;
      });
    }
    std::string identity = task.data->file.Identity();
    live.tasks.emplace(std::move(identity), std::move(task));
  }
  return live;
}

int64_t LiveFiles::DropSpentDeletes(table::SnapshotChange& change) const {
  if (deletes.all().empty()) return 0;
  std::unordered_set<const iceberg::ManifestEntry*> needed;
  for (const auto& [identity, task] : tasks) {
    if (change.removed.contains(identity)) continue;
    for (const EntryPtr& each : task.deletes) needed.insert(each.get());
  }
  for (const DataFile& file : change.added) {
    const int64_t number = change.data_sequence_number.value_or(INT64_MAX);
    for (const EntryPtr& each : deletes.For({.sequence_number = number, .file = file})) {
      if (each->file.content == iceberg::Content::kEqualityDeletes) needed.insert(each.get());
    }
  }
  int64_t spent = 0;
  for (const EntryPtr& each : deletes.all()) {
    if (!needed.contains(each.get())) spent += change.removed.insert(each->file.Identity()).second;
  }
  return spent;
}

}  // namespace firn::maintenance

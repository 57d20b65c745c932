#include "table/write/row_dropper.h"

#include "table/read/row_reader.h"

namespace firn::table {
namespace {

using iceberg::DataFile;
using iceberg::Positions;

// Equal where dropping the same rows takes the same change.
std::string TaskKey(const Manifests& table, const ScanTask& task) {
  return fmt::format("{} {}", table.metadata().format_version, task.Identity());
}

}  // namespace

Result<int64_t> RowDropper::Drop(const Manifests& table, const LiveFiles& live,
                                 const RowsByFile& rows, SnapshotChange& change) {
  std::vector<std::string> keys;
  std::vector<ScanTask> fresh;
  for (const auto& [uri, positions] : rows) {
    if (positions.CountBelow(INT64_MAX) == 0) continue;
    std::optional<ScanTask> task = live.Find(uri);
    if (!task) continue;
    keys.push_back(TaskKey(table, *task));
    if (!done_.contains(keys.back())) fresh.push_back(*std::move(task));
  }
  FIRN_TRY(Work(table, fresh, rows));
  int64_t dropped = 0;
  for (const std::string& key : keys) {
    const Outcome& outcome = done_.at(key);
    dropped += outcome.rows;
    change.removed.insert_range(outcome.removed);
    change.added.append_range(outcome.added);
  }
  if (dropped > 0) live.Complete(change);
  return dropped;
}

Status RowDropper::Work(const Manifests& table, std::span<const ScanTask> tasks,
                        const RowsByFile& rows) {
  const int format = table.metadata().format_version;
  DeletedRows deleted(table, tasks, resources_);
  std::map<std::string, Outcome> outcomes;
  for (size_t i = 0; i < tasks.size(); ++i) {
    FIRN_TRY(progress_(0));
    const DataFile& data = tasks[i].data->file;
    Positions gone;
    const Positions& earlier = *FIRN_TRY(deleted.Of(i));
    gone.AddAll(earlier);
    const int64_t before = gone.CountBelow(data.record_count);
    gone.AddAll(rows.at(data.path));
    Outcome& outcome = outcomes[TaskKey(table, tasks[i])];
    outcome.rows = gone.CountBelow(data.record_count) - before;
    if (outcome.rows == 0) continue;

    Status stored;
    if (before + outcome.rows == data.record_count) {
      outcome.removed = {data.Identity()};
    } else if (format == 1) {
      outcome.removed = {data.Identity()};
      stored = MergeFiles({table, settings_, ids_, resources_, progress_}, {&tasks[i], 1},
                          {&gone, 1}, outcome.added);
    } else if (format == 2) {
      gone.RemoveAll(earlier);
      const RowsOfFile fresh{&data, &gone};
      stored =
          WritePositions(table.files(), settings_, ids_, resources_, {&fresh, 1}, outcome.added);
    } else {
      // A file has one vector, which takes in its earlier position deletes.
      for (const EntryPtr& each : tasks[i].deletes) {
        if (TargetOf(each->file) != nullptr) outcome.removed.push_back(each->file.Identity());
      }
      outcome.added.push_back(FIRN_TRY(WriteVector(table.files(), ids_, data, gone)));
    }
    for (const DataFile& file : outcome.added) written_.push_back(file.path);
    FIRN_TRY(stored);
  }
  done_.merge(outcomes);
  return {};
}

}  // namespace firn::table

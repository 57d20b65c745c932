#include "table/read/row_diff.h"

#include "table/snapshot/live_files.h"

namespace firn::table {

Result<RowDiff> RowsOnlyIn(const Manifests& table, const iceberg::Snapshot* snapshot,
                           const iceberg::Snapshot* other, const Resources& resources) {
  const LiveFiles others = FIRN_TRY(LiveFiles::Of(table, other));
  std::vector<ScanTask> tasks;
  std::vector<ScanTask> twins;
  std::vector<std::optional<size_t>> twin_of;
  for (ScanTask& task : FIRN_TRY(LiveFiles::Of(table, snapshot)).All()) {
    std::optional<ScanTask> twin = others.Find(task.data->file.path);
    // A file that was removed and added again has other lineage.
    const bool is_same = twin && twin->data->sequence_number == task.data->sequence_number &&
                         twin->data->file.first_row_id == task.data->file.first_row_id;
    if (is_same && (twin->deletes.empty() || twin->Identity() == task.Identity())) continue;
    twin_of.push_back(is_same ? std::optional(twins.size()) : std::nullopt);
    if (is_same) twins.push_back(*std::move(twin));
    tasks.push_back(std::move(task));
  }

  const std::vector<iceberg::Positions> deleted = FIRN_TRY(FindDeleted(table, tasks, resources));
  std::vector<iceberg::Positions> gone = FIRN_TRY(FindDeleted(table, twins, resources));
  RowDiff diff;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const iceberg::DataFile& file = tasks[i].data->file;
    iceberg::Positions rows =
        twin_of[i] ? std::move(gone[*twin_of[i]]) : iceberg::Positions().Others(file.record_count);
    rows.RemoveAll(deleted[i]);
    rows.KeepBelow(file.record_count);
    // A new file is read even if its entry says that it is empty, which may be false.
    if (!twin_of[i] || !rows.IsEmpty()) diff.try_emplace(file.path, tasks[i].data, std::move(rows));
  }
  return diff;
}

}  // namespace firn::table

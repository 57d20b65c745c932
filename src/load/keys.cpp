#include "load/keys.h"

#include <arrow/record_batch.h>

namespace firn::load {

using iceberg::Expression;

Status ReadColumns(const table::Manifests& table, const std::set<int32_t>& ids,
                   const Expression& filter, const Resources& resources, const ColumnsSink& sink) {
  const table::ReadSchema columns = FIRN_TRY(table::ReadSchema::OfColumns(table.metadata(), ids));
  const std::vector<table::ScanTask> tasks =
      FIRN_TRY(FIRN_TRY(table::Scan::Of(table, table.metadata().Head(), filter)).PlanAll());
  table::DeletedRows deleted(table, tasks, resources);
  for (size_t i = 0; i < tasks.size(); ++i) {
    FIRN_TRY(table::ReadRows(
        table.files(), *tasks[i].data, *FIRN_TRY(deleted.Of(i)), columns, resources.memory / 4,
        [&](const table::Batch& batch) { return sink(*batch, columns.schema); },
        {.filter = &filter}));
  }
  return {};
}

Status ReadRowsAt(const table::TableFiles& files, const iceberg::DataFile& file,
                  const iceberg::Positions& rows, const table::ReadSchema& columns, int64_t memory,
                  const table::BatchSink& sink) {
  int64_t end = 0;
  const auto take = [&](const table::Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    std::vector<int64_t> others;
    for (int64_t row = start; row < end; ++row) {
      if (!rows.Contains(row)) others.push_back(row);
    }
    return sink(FIRN_TRY(table::Without(batch, others, start)));
  };
  return table::ReadDataFile(
      files, file, columns, memory, take,
      {.on_skip = [&](int64_t count, bool) { end += count; }, .rows = &rows});
}

}  // namespace firn::load

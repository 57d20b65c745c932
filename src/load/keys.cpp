#include "load/keys.h"

namespace firn::load {

using iceberg::Expression;

Status ReadColumns(const table::Manifests& table, const std::set<int32_t>& ids,
                   const Expression& filter, const Resources& resources, const ColumnsSink& sink) {
  return ReadInShape(table, FIRN_TRY(table::ReadSchema::OfColumns(table.metadata(), ids)), filter,
                     resources, sink);
}

Status ReadInShape(const table::Manifests& table, const table::ReadSchema& columns,
                   const Expression& filter, const Resources& resources, const ColumnsSink& sink) {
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

}  // namespace firn::load

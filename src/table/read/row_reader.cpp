#include "table/read/row_reader.h"

#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/record_batch.h>

namespace firn::table {
namespace {

// The column, with `first`, `first + step` and so on in the rows where it is null.
Result<Column> FillNulls(const Column& column, int64_t first, int64_t step) {
  if (column->null_count() == 0) return column;
  const auto& stored = static_cast<const arrow::Int64Array&>(*column);
  std::vector<int64_t> values(stored.length());
  for (int64_t i = 0; i < stored.length(); ++i) {
    values[i] = stored.IsValid(i) ? stored.Value(i) : first + i * step;
  }
  return std::make_shared<arrow::Int64Array>(stored.length(),
                                             arrow::Buffer::FromVector(std::move(values)));
}

Result<Batch> WithLineage(const Batch& batch, const ReadSchema& target,
                          const iceberg::ManifestEntry& data, int64_t position) {
  if (batch->num_columns() == 0) return batch;
  arrow::ArrayVector columns = batch->columns();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (target.schema.fields[i].id == kPositionId)
      columns[i] = FIRN_TRY(FillNulls(columns[i], position, 1));
    if (!data.file.first_row_id) continue;
    if (target.schema.fields[i].id == kRowIdId) {
      columns[i] = FIRN_TRY(FillNulls(columns[i], *data.file.first_row_id + position, 1));
    } else if (target.schema.fields[i].id == kLastUpdatedId) {
      columns[i] = FIRN_TRY(FillNulls(columns[i], *data.sequence_number, 0));
    }
  }
  return arrow::RecordBatch::Make(batch->schema(), batch->num_rows(), std::move(columns));
}

}  // namespace

Result<Batch> Without(const Batch& batch, std::span<const int64_t> positions, int64_t first) {
  if (positions.empty()) return batch;
  std::vector<uint8_t> keep((batch->num_rows() + 7) / 8, 0xff);
  for (const int64_t position : positions) arrow::bit_util::ClearBit(keep.data(), position - first);
  const Column mask = std::make_shared<arrow::BooleanArray>(
      batch->num_rows(), arrow::Buffer::FromVector(std::move(keep)));
  return FIRN_TRY(FromArrow(arrow::compute::Filter(batch, mask))).record_batch();
}

Result<Batch> LiveRowsOf(const Batch& batch, const ReadSchema& target,
                         const iceberg::ManifestEntry& data, const iceberg::Positions& deleted,
                         int64_t first) {
  return Without(FIRN_TRY(WithLineage(batch, target, data, first)),
                 deleted.Within(first, first + batch->num_rows()), first);
}

Status ReadRows(const TableFiles& files, const iceberg::ManifestEntry& data,
                const iceberg::Positions& deleted, const ReadSchema& target, int64_t memory,
                const BatchSink& sink, const ReadScope& scope) {
  int64_t end = 0;
  ReadScope counted = scope;
  counted.on_skip = [&](int64_t rows, bool pruned) {
    end += rows;
    if (scope.on_skip) scope.on_skip(rows, pruned);
  };
  const auto pass_on = [&](const Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    return sink(FIRN_TRY(LiveRowsOf(batch, target, data, deleted, start)));
  };
  return ReadDataFile(files, data.file, target, memory, pass_on, counted);
}

Status ReadRowsAt(const TableFiles& files, const iceberg::DataFile& file,
                  const iceberg::Positions& rows, const ReadSchema& target, int64_t memory,
                  const BatchSink& sink) {
  const iceberg::Positions others = rows.Others(file.record_count);
  int64_t end = 0;
  const auto pass_on = [&](const Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    return sink(FIRN_TRY(Without(batch, others.Within(start, end), start)));
  };
  return ReadDataFile(files, file, target, memory, pass_on,
                      {.rows = &rows, .on_skip = [&](int64_t count, bool) { end += count; }});
}

Status ReadColumns(const Manifests& table, const std::set<int32_t>& ids,
                   const iceberg::Expression& filter, const Resources& resources,
                   const ColumnsSink& sink) {
  const ReadSchema columns = FIRN_TRY(ReadSchema::OfColumns(table.metadata(), ids));
  const std::vector<ScanTask> tasks =
      FIRN_TRY(FIRN_TRY(Scan::Of(table, table.metadata().Head(), filter)).PlanAll());
  DeletedRows deleted(table, tasks, resources);
  for (size_t i = 0; i < tasks.size(); ++i) {
    FIRN_TRY(ReadRows(
        table.files(), *tasks[i].data, *FIRN_TRY(deleted.Of(i)), columns, resources.memory / 4,
        [&](const Batch& batch) { return sink(*batch, columns.schema); }, {.filter = &filter}));
  }
  return {};
}

}  // namespace firn::table

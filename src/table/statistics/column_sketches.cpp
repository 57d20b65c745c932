#include "table/statistics/column_sketches.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "table/batches/column_view.h"
#include "table/read/row_reader.h"

namespace firn::table {
namespace {

using iceberg::TypeId;

// Each adds about 150 bytes to every version of the table's metadata.
constexpr size_t kMostSketchedColumns = 100;
// A thread has its own reader and its own sketches.
constexpr int64_t kSketchThreadBytes = 32 * kMiB;

void AddColumn(const ColumnView& column, ThetaSketch& sketch) {
  const arrow::Array& array = column.array();
  const auto add_each = [&](const auto& bytes_at) {
    for (int64_t row = 0, rows = array.length(); row < rows; ++row) {
      if (array.IsValid(row)) sketch.Add(bytes_at(row));
    }
  };
  const iceberg::Type& type = column.type();
  if (type.id == TypeId::kString || type.id == TypeId::kBinary) {
    add_each(
        [&](int64_t row) { return static_cast<const arrow::BinaryArray&>(array).GetView(row); });
  } else if (type.id == TypeId::kBoolean || type.id == TypeId::kDecimal) {
    add_each([&](int64_t row) { return iceberg::ToBytes(type, column.At(row)); });
  } else {
    // Arrow holds the other types in Iceberg's binary form.
    const int64_t width = array.type()->byte_width();
    const char* values = array.data()->GetValues<char>(1, array.offset() * width);
    add_each([&](int64_t row) { return std::string_view(values + row * width, width); });
  }
}

}  // namespace

std::set<int32_t> ColumnsToSketch(const iceberg::Schema& schema, const Settings& settings) {
  std::set<int32_t> ids;
  for (const iceberg::Field& field : schema.fields) {
    if (ids.size() < kMostSketchedColumns && field.type.IsOrdered() &&
        settings.MetricsFor(field.name).counts)
      ids.insert(field.id);
  }
  return ids;
}

Result<int64_t> AddToSketches(const Manifests& table, std::span<const ScanTask> tasks,
                              const Resources& resources,
                              const std::function<Status(int64_t)>& progress, Sketches& sketches) {
  const ReadSchema columns = FIRN_TRY(ReadSchema::OfColumns(
      table.metadata(), std::set<int32_t>(std::from_range, std::views::keys(sketches))));
  const int threads = static_cast<int>(
      std::clamp<int64_t>(resources.memory / kSketchThreadBytes, 1, resources.threads));
  DeletedRows deleted(table, tasks, {1, resources.memory / 2 / threads, resources.scratch});
  std::vector<Sketches> of_threads(threads);
  std::atomic<size_t> next = 0;
  std::atomic<int64_t> rows = 0;
  const auto read = [&](size_t task, Sketches& own) -> Status {
    const auto add = [&](const Batch& batch) {
      for (const auto [i, field] : std::views::enumerate(columns.schema.fields))
        AddColumn({batch->column(static_cast<int>(i)), field.type}, own[field.id]);
      rows += batch->num_rows();
      return progress(0);
    };
    FIRN_TRY(ReadRows(table.files(), *tasks[task].data, *FIRN_TRY(deleted.Of(task)), columns,
                      resources.memory / 4 / threads, add));
    return progress(tasks[task].data->file.size);
  };
  FIRN_TRY(ParallelFor(of_threads.size(), threads, [&](size_t thread) {
    Status status;
    for (size_t task = 0; status && (task = next++) < tasks.size();)
      status = read(task, of_threads[thread]);
    next = tasks.size();  // After a failure, this stops the other threads too.
    return status;
  }));
  for (const Sketches& own : of_threads) {
    for (const auto& [id, sketch] : own) sketches[id].Merge(sketch);
  }
  return rows.load();
}

}  // namespace firn::table

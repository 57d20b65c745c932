#include "table/write/delete_files.h"

#include <algorithm>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "iceberg/puffin.h"
#include "table/write/data_writer.h"

namespace firn::table {
namespace {

using iceberg::DataFile;

constexpr int64_t kPositionsPerBatch = 65'536;

// Gathers the rows of a position delete file. Each path is held once, in a dictionary.
class PositionBatch {
 public:
  int64_t size() const { return std::ssize(positions_); }

  Status Add(const std::string& path, std::span<const int64_t> positions) {
    if (positions.empty()) return {};
    indices_.insert(indices_.end(), positions.size(), static_cast<int32_t>(paths_.length()));
    positions_.append_range(positions);
    return FromArrow(paths_.Append(path));
  }

  // Leaves it empty.
  Result<Batch> Take(const iceberg::Schema& schema) {
    const int64_t rows = size();
    const Column paths = std::make_shared<arrow::DictionaryArray>(
        arrow::dictionary(arrow::int32(), arrow::utf8()),
        std::make_shared<arrow::Int32Array>(rows,
                                            arrow::Buffer::FromVector(std::exchange(indices_, {}))),
        FIRN_TRY(FromArrow(paths_.Finish())));
    const Column positions = std::make_shared<arrow::Int64Array>(
        rows, arrow::Buffer::FromVector(std::exchange(positions_, {})));
    const std::shared_ptr<arrow::Schema> plain = ToArrow(schema);
    return arrow::RecordBatch::Make(
        arrow::schema({plain->field(0)->WithType(paths->type()), plain->field(1)}), rows,
        {paths, positions});
  }

 private:
  arrow::StringBuilder paths_;
  std::vector<int32_t> indices_;
  std::vector<int64_t> positions_;
};

// The vectors wait in memory, so that the store can take many of them at once.
Status WriteVectors(const Manifests& table, IdSource& ids, const Resources& resources,
                    std::span<const RowsOfFile> deletes, std::vector<DataFile>& added) {
  HeldFiles held;
  const TableFiles holding = table.files().Holding(held);
  int64_t held_bytes = 0;
  for (const RowsOfFile& each : deletes) {
    added.push_back(FIRN_TRY(WriteVector(holding, ids, *each.data, *each.rows)));
    RememberDeletes(table, added.back(), {&each, 1});
    held_bytes += added.back().size;
    if (held_bytes < resources.memory / 4) continue;
    FIRN_TRY(holding.Store(held));
    held_bytes = 0;
  }
  return holding.Store(held);
}

}  // namespace

Status WriteDeletes(const Manifests& table, const Settings& settings, IdSource& ids,
                    const Resources& resources, std::span<const RowsOfFile> deletes,
                    std::vector<DataFile>& added) {
  if (table.metadata().format_version >= 3)
    return WriteVectors(table, ids, resources, deletes, added);
  const size_t per_file = settings.deletes_per_file ? 1 : deletes.size();
  for (size_t i = 0; i < deletes.size(); i += per_file) {
    const std::span<const RowsOfFile> some = deletes.subspan(i, per_file);
    const size_t before = added.size();
    FIRN_TRY(WritePositions(table.files(), settings, ids, resources, some, added));
    if (added.size() == before + 1) RememberDeletes(table, added.back(), some);
  }
  return {};
}

Status WritePositions(const TableFiles& files, Settings settings, IdSource& ids,
                      const Resources& resources, std::span<const RowsOfFile> deletes,
                      std::vector<DataFile>& added) {
  std::vector<RowsOfFile> sorted(deletes.begin(), deletes.end());
  std::erase_if(sorted, [](const RowsOfFile& each) {
    return each.rows->CountBelow(each.data->record_count) == 0;
  });
  if (sorted.empty()) return {};
  std::ranges::sort(sorted, {},
                    [](const RowsOfFile& each) -> const std::string& { return each.data->path; });

  const iceberg::Schema schema = PositionDeleteSchema();
  settings.bloom_filters.clear();
  settings.target_file_bytes = INT64_MAX;
  // Readers find the data files by the whole paths in the bounds.
  settings.column_metrics = {{"file_path", {true, SIZE_MAX}}, {"pos", {true, SIZE_MAX}}};
  const DataFile& first = *sorted.front().data;
  DataWriter writer(
      {files, schema, settings, ids, first.spec_id, first.partition, resources, 0, "deletes-"});
  PositionBatch batch;
  for (const auto& [data, rows] : sorted) {
    for (int64_t start = 0; start < data->record_count; start += kPositionsPerBatch) {
      const int64_t end = std::min(start + kPositionsPerBatch, data->record_count);
      FIRN_TRY(batch.Add(data->path, rows->Within(start, end)));
      if (batch.size() >= kPositionsPerBatch) FIRN_TRY(writer.Write(FIRN_TRY(batch.Take(schema))));
    }
  }
  FIRN_TRY(writer.Write(FIRN_TRY(batch.Take(schema))));
  FIRN_TRY(writer.Finish());
  DataFile& file = added.emplace_back(writer.written().front());
  file.content = iceberg::Content::kPositionDeletes;
  if (sorted.size() == 1) file.referenced_data_file = first.path;
  return {};
}

Result<DataFile> WriteVector(const TableFiles& files, IdSource& ids, const DataFile& data,
                             const iceberg::Positions& rows) {
  iceberg::VectorFile file = iceberg::EncodeVectorFile(data, rows);
  file.entry.path =
      FIRN_TRY(files.Create(fmt::format("data/deletes-{}.puffin", ids.Uuid()), file.bytes));
  return std::move(file.entry);
}

}  // namespace firn::table

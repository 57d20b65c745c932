#include "erasure/history_rows.h"

#include <arrow/record_batch.h>

#include "iceberg/pruning.h"
#include "table/read/row_reader.h"

namespace firn::erasure {

using iceberg::Expression;
using iceberg::Value;
using maintenance::Run;

int32_t IdOfColumn(const iceberg::Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema.fields, name, &iceberg::Field::name);
  return found == schema.fields.end() ? kNoColumn : found->id;
}

std::string TextIn(const Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text == nullptr ? "" : *text;
}

std::string BytesOfKey(std::span<const Value> key) {
  std::string bytes;
  for (const Value& value : key) table::AppendKey(value, false, true, bytes);
  return bytes;
}

std::set<int32_t> ColumnsToRead(std::span<const int32_t> ids, const Expression& filter) {
  std::set<int32_t> all = filter.FieldIds();
  all.insert_range(ids);
  all.erase(kNoColumn);
  return all;
}

Status VisitBatch(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                  std::span<const int32_t> ids, const Expression& filter, bool wanted,
                  const VisitValues& visit) {
  std::vector<std::optional<table::ColumnView>> columns(ids.size());
  for (const auto& [id, column] : std::views::zip(ids, columns)) {
    if (id != kNoColumn) column = FIRN_TRY(table::ColumnView::Of(batch, schema, id));
  }
  const std::vector<bool> holds = FIRN_TRY(table::Evaluate(filter, schema, batch));
  for (int64_t row = 0; row < batch.num_rows(); ++row) {
    if (holds[row] != wanted) continue;
    Values values;
    for (const auto& column : columns) values.push_back(column ? column->At(row) : Value());
    FIRN_TRY(visit(std::move(values)));
  }
  return {};
}

Status VisitHistory(const Run& run, std::span<const int32_t> ids, const Expression& filter,
                    const VisitValues& visit,
                    const std::function<void(const iceberg::DataFile&)>& on_swept) {
  const table::Manifests table = run.manifests();
  const table::ReadSchema columns =
      FIRN_TRY(table::ReadSchema::OfColumns(run.metadata(), ColumnsToRead(ids, filter)));
  const auto take = [&](const table::Batch& batch) {
    return VisitBatch(*batch, columns.schema, ids, filter, true, visit);
  };
  std::set<std::string> seen;
  const auto read_manifest = [&](const iceberg::ManifestFile& manifest) -> Status {
    const iceberg::Pruner pruner(filter, FIRN_TRY(run.metadata().BindSpec(manifest.spec_id)));
    const auto read = FIRN_TRY(table.Read(manifest));
    for (const iceberg::ManifestEntry& entry : read->entries) {
      const iceberg::DataFile& file = entry.file;
      if (file.content != iceberg::Content::kData || !pruner.MayMatch(file) ||
          table.files().IsForeign(file.path) || !seen.insert(file.path).second)
        continue;
      FIRN_TRY(run.control.Advance());
      const Status done =
          table::ReadDataFile(table.files(), file, columns, run.resources.memory / 4, take);
      if (done) continue;
      if (entry.IsLive() || done.error().code != table::kUnreadableFile) return done;
      if (on_swept) on_swept(file);
    }
    return {};
  };
  for (const auto& snapshot : run.metadata().snapshots) {
    const auto list = FIRN_TRY(table.List(&*snapshot));
    for (const iceberg::ManifestFile& manifest : *list) {
      if (seen.insert(manifest.path).second) FIRN_TRY(read_manifest(manifest));
    }
  }
  return {};
}

}  // namespace firn::erasure

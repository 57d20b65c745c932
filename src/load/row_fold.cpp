#include "load/row_fold.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/record_batch.h>

#include "table/index/keys.h"

// In the sorter each row has two more columns after the schema's: its number, and its key.
namespace firn::load {
namespace {

using table::Batch;
using table::FromArrow;

constexpr int64_t kStoredRow = -1;  // The number of each of the table's rows.

}  // namespace

Status RowFold::AddStored(const arrow::RecordBatch& batch) {
  const auto schema = table::ToArrow(schema_);
  arrow::ArrayVector columns;
  for (const auto& field : schema->fields()) {
    const table::Column read = batch.GetColumnByName(field->name());
    columns.push_back(
        read ? read : FIRN_TRY(FromArrow(arrow::MakeArrayOfNull(field->type(), batch.num_rows()))));
  }
  return Add(arrow::RecordBatch::Make(schema, batch.num_rows(), std::move(columns)), std::nullopt);
}

Status RowFold::Add(const Batch& batch, std::optional<int64_t> first_number) {
  table::Keys keys = FIRN_TRY(table::Keys::Of(*batch, schema_, key_));
  arrow::Int64Builder numbers;
  arrow::BinaryBuilder plain_keys;
  arrow::BinaryBuilder sort_keys;
  for (int64_t row = 0; row < batch->num_rows(); ++row) {
    const int64_t number = first_number ? *first_number + row : kStoredRow;
    std::string key = keys.At(row);
    FIRN_TRY(FromArrow(numbers.Append(number) & plain_keys.Append(key)));
    table::AppendKey(number, false, true, key);
    FIRN_TRY(FromArrow(sort_keys.Append(key)));
  }
  Batch keyed = batch;
  for (arrow::ArrayBuilder* more :
       std::initializer_list<arrow::ArrayBuilder*>{&numbers, &plain_keys, &sort_keys}) {
    const table::Column column = FIRN_TRY(FromArrow(more->Finish()));
    keyed = FIRN_TRY(FromArrow(keyed->AddColumn(keyed->num_columns(), "", column)));
  }
  return sorter_.Add(std::move(keyed));
}

// Gives one row for each key.
Result<Batch> RowFold::Fold(const arrow::RecordBatch& sorted) const {
  const int width = static_cast<int>(schema_.fields.size());
  const arrow::Int64Array numbers(sorted.column_data(width));
  const arrow::BinaryArray keys(sorted.column_data(width + 1));
  std::vector<bool> starts_key(sorted.num_rows(), true);
  for (int64_t row = 1; row < sorted.num_rows(); ++row)
    starts_key[row] = keys.GetView(row) != keys.GetView(row - 1);

  arrow::ArrayVector columns = sorted.columns();
  for (int i = 0; i < sorted.num_columns(); ++i) {
    const auto unchanged = i < width ? unchanged_.find(schema_.fields[i].id) : unchanged_.end();
    const auto keeps = [&](int64_t row) {
      return unchanged != unchanged_.end() && numbers.Value(row) != kStoredRow &&
             unchanged->second.Contains(numbers.Value(row));
    };
    std::vector<int64_t> picks;
    for (int64_t row = 0; row < sorted.num_rows(); ++row) {
      if (starts_key[row]) {
        picks.push_back(row);
      } else if (!keeps(row)) {
        picks.back() = row;
      }
    }
    const int64_t count = std::ssize(picks);
    const arrow::Int64Array rows(count, arrow::Buffer::FromVector(std::move(picks)));
    columns[i] = FIRN_TRY(FromArrow(arrow::compute::Take(*columns[i], rows)));
  }
  return arrow::RecordBatch::Make(sorted.schema(), columns[0]->length(), columns);
}

Status RowFold::Emit(const Batch& folded, const table::BatchSink& sink) const {
  const size_t width = schema_.fields.size();
  if (folded->num_rows() == 0) return {};
  arrow::ArrayVector columns = folded->columns();
  columns.resize(width);
  for (size_t i = 0; i < width; ++i) {
    if (schema_.fields[i].required && columns[i]->null_count() > 0)
      return Invalid("a row with a new key lacks column '{}', which the table requires",
                     schema_.fields[i].name);
  }
  return sink(
      arrow::RecordBatch::Make(table::ToArrow(schema_), folded->num_rows(), std::move(columns)));
}

Status RowFold::Drain(const table::BatchSink& sink) {
  // The last key of a piece may go on in the next one, so its row waits and is folded again.
  Batch waiting;
  FIRN_TRY(sorter_.Drain([&](Batch piece) -> Status {
    if (waiting) piece = FIRN_TRY(FromArrow(arrow::ConcatenateRecordBatches({waiting, piece})));
    const Batch folded = FIRN_TRY(Fold(*piece));
    waiting = folded->Slice(folded->num_rows() - 1);
    return Emit(folded->Slice(0, folded->num_rows() - 1), sink);
  }));
  return waiting ? Emit(waiting, sink) : Status();
}

}  // namespace firn::load

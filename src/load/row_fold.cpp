#include "load/row_fold.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/record_batch.h>

#include "table/index/keys.h"
#include "table/read/row_reader.h"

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

Result<std::string> RowFold::OriginOf(const std::string& key, int64_t number) {
  constexpr int64_t kBytesPerMove = 200;  // Besides its keys.
  const auto origin_of = [&](const std::string& each) {
    const auto found = origins_.find(each);
    return found == origins_.end() ? each : found->second;
  };
  const std::string old_key = std::exchange(last_key_, key);
  if (!roles_.moved.Contains(number)) return origin_of(key);
  room_for_moves_ -= kBytesPerMove + (4 * std::ssize(key));
  if (room_for_moves_ < 0)
    return Coded(kLacksKeptValue,
                 TooLarge("very many rows with large values have changed their keys"));
  std::string origin = origin_of(old_key);
  // No row has such a key, as it starts with a null.
  std::string unused;
  table::AppendKey({}, false, true, unused);
  table::AppendKey(number, false, true, unused);
  origins_[old_key] = std::move(unused);
  return origins_[key] = std::move(origin);
}

Status RowFold::Add(const Batch& batch, std::optional<int64_t> first_number) {
  table::Keys keys = FIRN_TRY(table::Keys::Of(*batch, schema_, key_));
  arrow::Int64Builder numbers;
  arrow::BinaryBuilder plain_keys;
  arrow::BinaryBuilder sort_keys;
  for (int64_t row = 0; row < batch->num_rows(); ++row) {
    const int64_t number = first_number ? *first_number + row : kStoredRow;
    std::string key = keys.At(row);
    if (first_number && !roles_.moved.IsEmpty()) key = FIRN_TRY(OriginOf(key, number));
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
    const auto unchanged =
        i < width ? roles_.unchanged.find(schema_.fields[i].id) : roles_.unchanged.end();
    const auto keeps = [&](int64_t row) {
      const int64_t number = numbers.Value(row);
      return unchanged != roles_.unchanged.end() && number != kStoredRow &&
             (unchanged->second.Contains(number) || roles_.removals.Contains(number));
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
  const arrow::Int64Array numbers(folded->column_data(static_cast<int>(width)));
  std::vector<int64_t> gone;
  for (int64_t row = 0; row < numbers.length(); ++row) {
    const int64_t number = numbers.Value(row);
    if (number == kStoredRow || roles_.superseded.Contains(number)) {
      gone.push_back(row);
      continue;
    }
    for (size_t i = 0; roles_.needs_kept_values && i < width; ++i) {
      const auto unchanged = roles_.unchanged.find(schema_.fields[i].id);
      if (unchanged != roles_.unchanged.end() && unchanged->second.Contains(number) &&
          folded->column(static_cast<int>(i))->IsNull(row))
        return Coded(kLacksKeptValue,
                     Invalid("an update keeps column '{}' of a row that the table lacks",
                             schema_.fields[i].name));
    }
  }
  const Batch kept = FIRN_TRY(table::Without(folded, gone));
  if (kept->num_rows() == 0) return {};
  arrow::ArrayVector columns = kept->columns();
  columns.resize(width);
  for (size_t i = 0; i < width; ++i) {
    if (schema_.fields[i].required && columns[i]->null_count() > 0)
      return Invalid("a row with a new key lacks column '{}', which the table requires",
                     schema_.fields[i].name);
  }
  return sink(
      arrow::RecordBatch::Make(table::ToArrow(schema_), kept->num_rows(), std::move(columns)));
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

#include "table/index/keys.h"

#include <numeric>
#include <ranges>

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include "table/pages/stored_column.h"
#include "table/read/projection.h"

namespace firn::table {
namespace {

using iceberg::Expression;
using iceberg::Value;

constexpr size_t kFewValues = 4096;
constexpr const char* kRowIdField = "row_id";
constexpr const char* kCarriedField = "carried";

void SortUnique(std::vector<Value>& values) {
  std::ranges::sort(values, iceberg::Precedes);
  values.erase(std::ranges::unique(values).begin(), values.end());
}

// A compaction's batches may have dictionary arrays.
Result<ColumnView> PlainView(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                             int32_t id) {
  ColumnView view = FIRN_TRY(ColumnView::Of(batch, schema, id));
  if (view.array().type_id() != arrow::Type::DICTIONARY) return view;
  return ColumnView(FIRN_TRY(Decoded(arrow::MakeArray(view.array().data()))), view.type());
}

}  // namespace

Result<Keys> Keys::Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                      std::span<const int32_t> ids) {
  Keys keys;
  for (const int32_t id : ids) keys.columns_.push_back(FIRN_TRY(PlainView(batch, schema, id)));
  return keys;
}

bool Keys::HasNull(int64_t row) const {
  return std::ranges::any_of(columns_,
                             [&](const ColumnView& each) { return each.array().IsNull(row); });
}

const std::string& Keys::At(int64_t row) {
  key_.clear();
  for (const ColumnView& column : columns_) column.AppendKeyAt(row, key_);
  return key_;
}

void KeyFilter::Add(const Keys& keys) {
  ranges_.resize(keys.columns().size());
  for (const auto& [column, range] : std::views::zip(keys.columns(), ranges_)) {
    range.stats.Add(column.type(), column.array());
    for (int64_t row = 0; row < column.array().length() && !range.is_many; ++row) {
      if (column.array().IsNull(row)) continue;
      range.few.push_back(column.At(row));
      if (range.few.size() <= kFewValues + kFewValues / 4) continue;
      SortUnique(range.few);
      range.is_many = range.few.size() > kFewValues;
    }
  }
}

Expression KeyFilter::For(const iceberg::Schema& schema, std::span<const int32_t> ids) const {
  if (ranges_.empty() ||
      std::ranges::any_of(ranges_, [](const Range& each) { return each.few.empty(); }))
    return {Expression::Op::kFalse};
  std::vector<Expression> tests;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto test = [&](Expression::Op op, std::vector<Value> values) {
      tests.push_back({.op = op,
                       .field_id = ids[i],
                       .type = schema.Find(ids[i])->type,
                       .values = std::move(values)});
    };
    if (!ranges_[i].is_many) {
      test(Expression::Op::kIn, ranges_[i].few);
      SortUnique(tests.back().values);
    } else {
      test(Expression::Op::kGreaterOrEqual, {ranges_[i].stats.lower});
      test(Expression::Op::kLessOrEqual, {ranges_[i].stats.upper});
    }
  }
  return iceberg::Join(Expression::Op::kAnd, std::move(tests));
}

bool HasExtras(const iceberg::Schema& schema, const KeyColumns& columns) {
  return columns.carried != 0 || schema.Find(kRowIdId) != nullptr;
}

Result<Batch> KeyRows::Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                          const KeyColumns& columns, int64_t first) {
  const int64_t count = batch.num_rows();
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  const auto add = [&](const char* name, Column column) {
    fields.push_back(arrow::field(name, column->type()));
    arrays.push_back(std::move(column));
  };
  std::vector<int64_t> positions(count);
  std::ranges::iota(positions, first);
  add("position",
      std::make_shared<arrow::Int64Array>(count, arrow::Buffer::FromVector(std::move(positions))));
  // Copies, since a slice would keep all of its page or batch in memory.
  for (const auto& [name, id] :
       {std::pair(kRowIdField, kRowIdId), {kCarriedField, columns.carried}}) {
    if (schema.Find(id) == nullptr) continue;
    const ColumnView view = FIRN_TRY(PlainView(batch, schema, id));
    if (id != kRowIdId && view.type().id != iceberg::TypeId::kString)
      return Invalid("column '{}' does not hold text", schema.NameOf(id));
    add(name, FIRN_TRY(FromArrow(arrow::Concatenate({arrow::MakeArray(view.array().data())}))));
  }

  const Keys keys = FIRN_TRY(Keys::Of(batch, schema, columns.key));
  std::string bytes;
  std::vector<int32_t> ends(count + 1);
  for (int64_t row = 0; row < count; ++row) {
    for (const ColumnView& column : keys.columns()) column.AppendKeyAt(row, bytes);
    if (!std::in_range<int32_t>(bytes.size())) return TooLarge("the keys of one batch pass 2 GB");
    ends[row + 1] = static_cast<int32_t>(bytes.size());
  }
  add("key", std::make_shared<arrow::BinaryArray>(count, arrow::Buffer::FromVector(std::move(ends)),
                                                  arrow::Buffer::FromString(std::move(bytes))));
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), count, std::move(arrays));
}

KeyRows::KeyRows(const arrow::RecordBatch& rows)
    : keys_(static_cast<const arrow::BinaryArray*>(rows.columns().back().get())),
      positions_(static_cast<const arrow::Int64Array*>(rows.column(0).get())),
      row_ids_(static_cast<const arrow::Int64Array*>(rows.GetColumnByName(kRowIdField).get())),
      carried_(static_cast<const arrow::BinaryArray*>(rows.GetColumnByName(kCarriedField).get())) {}

IndexEntry KeyRows::operator[](int64_t row) const {
  IndexEntry entry{keys_->GetView(row), positions_->Value(row)};
  if (row_ids_ != nullptr && row_ids_->IsValid(row)) entry.row_id = row_ids_->Value(row);
  if (carried_ != nullptr && carried_->IsValid(row)) entry.carried = carried_->GetView(row);
  return entry;
}

}  // namespace firn::table

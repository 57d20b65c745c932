#include "table/batches/column_view.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/record_batch.h>

#include "table/batches/ordered_word.h"

namespace firn::table {
namespace {

using iceberg::TypeId;
using iceberg::Value;

void AppendWord(uint64_t word, std::string& key) {
  word = std::byteswap(word);
  key.append(reinterpret_cast<const char*>(&word), sizeof word);
}

void AppendEscaped(std::string_view bytes, std::string& key) {
  for (size_t zero = bytes.find('\0'); zero != std::string_view::npos; zero = bytes.find('\0')) {
    key.append(bytes.substr(0, zero + 1)) += '\xff';
    bytes.remove_prefix(zero + 1);
  }
  key.append(bytes).append(2, '\0');
}

void AppendOrdered(const Value& value, std::string& key) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    AppendWord(OrderedWord(*number), key);
  } else if (const auto* bytes = std::get_if<std::string>(&value)) {
    AppendEscaped(*bytes, key);
  } else if (const auto* real = std::get_if<double>(&value)) {
    AppendWord(OrderedWord(*real), key);
  } else if (const auto* unscaled = std::get_if<Int128>(&value)) {
    AppendWord(OrderedWord(static_cast<int64_t>(*unscaled >> 64)), key);
    AppendWord(static_cast<uint64_t>(*unscaled), key);
  } else {
    key += static_cast<char>(std::get<bool>(value));
  }
}

// A test of whole numbers has one answer for all that lie below its values, and one for all above
// them. So most rows need only two comparisons.
template <class Stored>
std::vector<bool> TestIntegers(const iceberg::Expression& test, const arrow::Array& column) {
  const int64_t least = std::get<int64_t>(test.values.front());
  const int64_t most = std::get<int64_t>(test.values.back());
  const bool below = test.Holds(Value(int64_t{INT64_MIN}));
  const bool above = test.Holds(Value(int64_t{INT64_MAX}));
  const auto* values = column.data()->GetValues<Stored>(1);
  const int64_t rows = column.length();
  std::vector<bool> holds(rows, below);
  for (int64_t i = 0; i < rows; ++i) {
    const int64_t value = values[i];
    // One unsigned comparison, since two would each be a toss-up for the branch predictor.
    if (static_cast<uint64_t>(value) - static_cast<uint64_t>(least) <=
        static_cast<uint64_t>(most) - static_cast<uint64_t>(least)) {
      holds[i] = test.Holds(Value(value));
    } else if (above != below && value > most) {
      holds[i] = above;
    }
  }
  for (int64_t i = 0, end = column.null_count() > 0 ? rows : 0; i < end; ++i) {
    if (column.IsNull(i)) holds[i] = false;
  }
  return holds;
}

// Likewise for text, which spares most rows a copy.
std::vector<bool> TestText(const iceberg::Expression& test, const arrow::BinaryArray& column) {
  using Op = iceberg::Expression::Op;
  const std::string_view least = std::get<std::string>(test.values.front());
  const std::string_view most = std::get<std::string>(test.values.back());
  const bool is_prefix = test.op == Op::kStartsWith || test.op == Op::kNotStartsWith;
  const bool below = test.Holds(Value(std::string()));  // Nothing is below empty text.
  const bool above = test.Holds(Value(std::string(most) + '\0'));
  std::vector<bool> holds(column.length());
  for (int64_t i = 0; i < column.length(); ++i) {
    if (column.IsNull(i)) continue;
    const std::string_view text = column.GetView(i);
    if (is_prefix) {
      holds[i] = text.starts_with(least) == (test.op == Op::kStartsWith);
    } else if (text < least) {
      holds[i] = below;
    } else {
      holds[i] = text > most ? above : test.Holds(Value(std::string(text)));
    }
  }
  return holds;
}

}  // namespace

Result<ColumnView> ColumnView::Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                                  int32_t field_id) {
  const std::vector<const iceberg::Field*> path = schema.PathTo(field_id);
  if (path.empty()) return Invalid("the table has no column {}", field_id);
  Column column = batch.column(static_cast<int>(path[0] - schema.fields.data()));
  for (size_t i = 1; i < path.size(); ++i) {
    const iceberg::Type& parent = path[i - 1]->type;
    if (parent.id != TypeId::kStruct) return Invalid("column {} is in a list or map", field_id);
    column = FIRN_TRY(FromArrow(static_cast<const arrow::StructArray&>(*column).GetFlattenedField(
        static_cast<int>(path[i] - parent.fields.data()))));
  }
  return ColumnView(std::move(column), path.back()->type);
}

Value ColumnView::At(int64_t row) const {
  if (column_->IsNull(row)) return {};
  const arrow::ArrayData& data = *column_->data();
  const auto fixed = [&](int64_t width) {
    return std::string_view(data.GetValues<char>(1, (data.offset + row) * width), width);
  };
  switch (type_->id) {
    case TypeId::kString:
    case TypeId::kBinary: {
      const int32_t* offsets = data.GetValues<int32_t>(1) + row;
      return std::string(data.GetValues<char>(2, offsets[0]), offsets[1] - offsets[0]);
    }
    case TypeId::kBoolean:
      return arrow::bit_util::GetBit(data.GetValues<uint8_t>(1, 0), data.offset + row);
      // clang-format off
    case TypeId::kInt: case TypeId::kDate: return int64_t{data.GetValues<int32_t>(1)[row]};
    case TypeId::kFloat: return double{data.GetValues<float>(1)[row]};
    case TypeId::kDouble: return data.GetValues<double>(1)[row];
    case TypeId::kDecimal: return FromLittleEndian<Int128>(fixed(sizeof(Int128)));
    case TypeId::kUuid: return std::string(fixed(16));
    case TypeId::kFixed: return std::string(fixed(type_->size));
    default: return type_->IsOrdered() ? Value(data.GetValues<int64_t>(1)[row]) : Value(true);
      // clang-format on
  }
}

void ColumnView::AppendKeyAt(int64_t row, std::string& key) const {
  if (type_->id == TypeId::kString && column_->IsValid(row)) {
    AppendEscaped(static_cast<const arrow::StringArray&>(*column_).GetView(row), key += '\1');
  } else if (type_->id == TypeId::kLong && column_->IsValid(row)) {
    AppendWord(OrderedWord(column_->data()->GetValues<int64_t>(1)[row]), key += '\1');
  } else {
    AppendKey(At(row), false, true, key);
  }
}

void AppendKey(const Value& value, bool descending, bool nulls_first, std::string& key) {
  if (iceberg::IsNull(value)) {
    key += nulls_first ? '\0' : '\2';
    return;
  }
  key += '\1';
  const size_t start = key.size();
  AppendOrdered(value, key);
  for (size_t i = start; descending && i < key.size(); ++i) key[i] = static_cast<char>(~key[i]);
}

Result<std::vector<bool>> Evaluate(const iceberg::Expression& condition,
                                   const iceberg::Schema& schema, const arrow::RecordBatch& batch) {
  using Op = iceberg::Expression::Op;
  const bool all = condition.op == Op::kAnd;
  std::vector<bool> holds(batch.num_rows(), all || condition.op == Op::kTrue);
  for (const iceberg::Expression& child : condition.children) {
    const std::vector<bool> part = FIRN_TRY(Evaluate(child, schema, batch));
    for (size_t i = 0; i < part.size(); ++i) {
      if (part[i] != all) holds[i] = !all;
    }
  }
  if (!condition.IsTest()) return holds;
  const ColumnView column = FIRN_TRY(ColumnView::Of(batch, schema, condition.field_id));
  const bool is_plain = condition.transform == iceberg::Transform() && !condition.values.empty() &&
                        column.type() == condition.type;
  if (is_plain && column.type().id == TypeId::kString)
    return TestText(condition, static_cast<const arrow::BinaryArray&>(column.array()));
  if (is_plain && std::holds_alternative<int64_t>(condition.values.front())) {
    return column.array().type()->bit_width() == 32
               ? TestIntegers<int32_t>(condition, column.array())
               : TestIntegers<int64_t>(condition, column.array());
  }
  for (int64_t i = 0; i < batch.num_rows(); ++i) {
    holds[i] = condition.Holds(condition.transform.Apply(column.type(), column.At(i)));
  }
  return holds;
}

}  // namespace firn::table

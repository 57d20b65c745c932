#include <arrow/array/builder_binary.h>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/text.h"
#include "engine/duck.h"

namespace firn::engine {
namespace {

using duckdb::LogicalTypeId;
using table::FromArrow;

// `text` is DuckDB's own for a value that is not nested, or a blob's bytes.
std::string Scalar(const duckdb::LogicalType& type, std::string_view text, Cells cells) {
  if (type.id() == LogicalTypeId::BLOB)
    return cells == Cells::kJson ? Quoted(Hex(text)) : Hex(text);
  const bool finite = type.IsNumeric() && !text.ends_with("nan") && !text.ends_with("inf");
  if (cells == Cells::kText || finite || type.id() == LogicalTypeId::BOOLEAN) {
    // DuckDB leaves out the 0 of a decimal that has no room for whole digits.
    const size_t sign = text.starts_with('-') ? 1 : 0;
    return finite && text.substr(sign).starts_with('.') ? std::string(text).insert(sign, "0")
                                                        : std::string(text);
  }
  return Quoted(text);
}

std::string TextOf(const duckdb::Value& value) {
  return value.type().id() == LogicalTypeId::BLOB ? duckdb::StringValue::Get(value)
                                                  : value.ToString();
}

// Not DuckDB's to_json, which rounds decimals and writes NaN bare.
void AppendJson(const duckdb::Value& value, std::string& out) {
  const auto each = [&](char open, char close, const duckdb::vector<duckdb::Value>& items,
                        const auto& append) {
    out += open;
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out += ',';
      append(i, items[i]);
    }
    out += close;
  };
  const auto item = [&](size_t, const duckdb::Value& part) { AppendJson(part, out); };
  if (value.IsNull()) {
    out += "null";
    return;
  }
  switch (value.type().id()) {
    case LogicalTypeId::LIST:
      each('[', ']', duckdb::ListValue::GetChildren(value), item);
      return;
    case LogicalTypeId::ARRAY:
      each('[', ']', duckdb::ArrayValue::GetChildren(value), item);
      return;
    case LogicalTypeId::UNION:
      AppendJson(duckdb::UnionValue::GetValue(value), out);
      return;
    case LogicalTypeId::STRUCT:
      if (duckdb::StructType::IsUnnamed(value.type())) {
        each('[', ']', duckdb::StructValue::GetChildren(value), item);
        return;
      }
      each('{', '}', duckdb::StructValue::GetChildren(value),
           [&](size_t i, const duckdb::Value& part) {
             out += Quoted(duckdb::StructType::GetChildName(value.type(), i)) + ':';
             AppendJson(part, out);
           });
      return;
    case LogicalTypeId::MAP:
      each('{', '}', duckdb::MapValue::GetChildren(value), [&](size_t, const duckdb::Value& entry) {
        const auto& pair = duckdb::StructValue::GetChildren(entry);
        out += Quoted(Scalar(pair[0].type(), TextOf(pair[0]), Cells::kText)) + ':';
        AppendJson(pair[1], out);
      });
      return;
    default:
      out += Scalar(value.type(), TextOf(value), Cells::kJson);
  }
}

}  // namespace

Result<table::Column> Render(duckdb::Vector& values, size_t count, Cells cells) {
  const duckdb::LogicalType& type = values.GetType();
  const bool nested = type.IsNested() && type.id() != LogicalTypeId::VARIANT;
  duckdb::Vector texts(duckdb::LogicalType::VARCHAR, count);
  const bool as_is =
      nested || type.id() == LogicalTypeId::BLOB || type.id() == LogicalTypeId::VARCHAR;
  if (!as_is) duckdb::VectorOperations::DefaultCast(values, texts, count);
  duckdb::UnifiedVectorFormat view;
  (as_is ? values : texts).ToUnifiedFormat(count, view);

  arrow::StringBuilder column;
  std::string cell;
  for (size_t row = 0; row < count; ++row) {
    const duckdb::idx_t at = view.sel->get_index(row);
    if (!view.validity.RowIsValid(at)) {
      FIRN_TRY(FromArrow(column.AppendNull()));
      continue;
    }
    cell.clear();
    if (nested) {
      AppendJson(values.GetValue(row), cell);
    } else {
      const duckdb::string_t& text =
          duckdb::UnifiedVectorFormat::GetData<duckdb::string_t>(view)[at];
      cell = Scalar(type, {text.GetData(), text.GetSize()}, cells);
    }
    FIRN_TRY(FromArrow(column.Append(cell)));
  }
  return FromArrow(column.Finish());
}

}  // namespace firn::engine

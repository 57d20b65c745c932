#pragma once

#include "iceberg/expression.h"
#include "table/batches/arrow_bridge.h"

namespace firn::table {

// One column of a batch, read as Iceberg values. It is null wherever a struct above it is.
class ColumnView {
 public:
  // `batch` must have the Arrow form of `schema`, where the column is in no list or map.
  static Result<ColumnView> Of(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                               int32_t field_id);

  ColumnView(Column column, const iceberg::Type& type) : column_(std::move(column)), type_(&type) {}

  // Any value of a type without an order reads as true.
  iceberg::Value At(int64_t row) const;
  // As the type that iceberg::Value holds it in. A null reads as empty, or 0.
  template <class T>
  T As(int64_t row) const {
    iceberg::Value value = At(row);
    return iceberg::IsNull(value) ? T() : std::get<T>(std::move(value));
  }
  // As AppendKey does with At(row), ascending and with nulls first, but quicker.
  void AppendKeyAt(int64_t row, std::string& key) const;
  const iceberg::Type& type() const { return *type_; }
  const arrow::Array& array() const { return *column_; }

 private:
  Column column_;
  const iceberg::Type* type_;
};

// Appends bytes that compare as the values of one type do, and are never the start of another
// value's. So keys of several columns can stand one after the other.
void AppendKey(const iceberg::Value& value, bool descending, bool nulls_first, std::string& key);

// For each row, whether the condition holds.
Result<std::vector<bool>> Evaluate(const iceberg::Expression& condition,
                                   const iceberg::Schema& schema, const arrow::RecordBatch& batch);

}  // namespace firn::table

#include "table/read/row_probe.h"

#include <algorithm>
#include <numeric>

#include <arrow/array.h>
#include <arrow/record_batch.h>

namespace firn::table {
namespace {

bool IsQuickToTest(const iceberg::Expression& test) {
  using enum iceberg::TypeId;
  using Op = iceberg::Expression::Op;
  return test.op >= Op::kLess && test.op <= Op::kIn && !test.values.empty() &&
         test.transform.kind == iceberg::Transform::Kind::kIdentity && test.type.IsOrdered() &&
         !test.type.IsFloating() && test.type.id != kBoolean && test.type.id != kDecimal;
}

// Keeps those of `rows` for which `holds` does.
template <class Holds>
void KeepRows(std::vector<int32_t>& rows, Holds holds) {
  size_t kept = 0;
  for (const int32_t row : rows) {
    rows[kept] = row;
    kept += holds(row) ? 1 : 0;
  }
  rows.resize(kept);
}

// `Held` is the type in which the test has its values, and `Key` the one that `at` gives.
template <class Held, class Key, class At>
void KeepComparing(const iceberg::Expression& test, std::vector<int32_t>& rows, At at) {
  using Op = iceberg::Expression::Op;
  std::vector<Key> keys;
  keys.reserve(test.values.size());
  for (const iceberg::Value& value : test.values) keys.emplace_back(std::get<Held>(value));
  const Key first = keys[0];
  if (test.op == Op::kIn && keys.size() == 1) {
    KeepRows(rows, [&](int32_t row) { return at(row) == first; });
  } else if (test.op == Op::kIn) {
    KeepRows(rows, [&](int32_t row) { return std::ranges::binary_search(keys, at(row)); });
  } else if (const bool passes = test.op == Op::kLess || test.op == Op::kLessOrEqual;
             test.op == Op::kLess || test.op == Op::kGreaterOrEqual) {
    KeepRows(rows, [&](int32_t row) { return (at(row) < first) == passes; });
  } else {
    KeepRows(rows, [&](int32_t row) { return (at(row) <= first) == passes; });
  }
}

void KeepPassing(const iceberg::Expression& test, const arrow::ArrayData& values,
                 std::vector<int32_t>& rows) {
  const auto integers = [&](const auto* numbers) {
    KeepComparing<int64_t, int64_t>(test, rows,
                                    [=](int32_t row) -> int64_t { return numbers[row]; });
  };
  const int64_t width = test.type.id == iceberg::TypeId::kUuid ? 16 : values.type->byte_width();
  if (std::holds_alternative<int64_t>(test.values[0])) {
    if (width == 4) {
      integers(values.GetValues<int32_t>(1));
    } else {
      integers(values.GetValues<int64_t>(1));
    }
  } else if (width >= 0) {
    const char* bytes = values.GetValues<char>(1, values.offset * width);
    KeepComparing<std::string, std::string_view>(
        test, rows, [=](int32_t row) { return std::string_view(bytes + (row * width), width); });
  } else {
    const auto* offsets = values.GetValues<int32_t>(1);
    const char* bytes = values.GetValues<char>(2, 0);
    KeepComparing<std::string, std::string_view>(test, rows, [=](int32_t row) {
      return std::string_view(bytes + offsets[row], offsets[row + 1] - offsets[row]);
    });
  }
}

std::vector<int32_t> AllRows(int64_t count) {
  std::vector<int32_t> rows(count);
  std::ranges::iota(rows, 0);
  return rows;
}

}  // namespace

RowProbe::RowProbe(const iceberg::Expression& filter, const iceberg::Schema& schema) {
  for (std::vector pending{&filter}; !pending.empty();) {
    const iceberg::Expression& test = *pending.back();
    pending.pop_back();
    if (test.op == iceberg::Expression::Op::kAnd) {
      for (const iceberg::Expression& child : test.children) pending.push_back(&child);
    }
    const auto field = std::ranges::find(schema.fields, test.field_id, &iceberg::Field::id);
    if (!IsQuickToTest(test) || field == schema.fields.end()) continue;
    std::vector<iceberg::Field>& tested = columns_.fields;
    const auto at = std::ranges::find(tested, field->id, &iceberg::Field::id) - tested.begin();
    if (at == std::ssize(tested)) tested.push_back(*field);
    tests_.push_back({&test, static_cast<int>(at)});
  }
}

std::vector<int32_t> RowProbe::Passing(const arrow::RecordBatch& batch) {
  std::vector<int32_t> rows = AllRows(batch.num_rows());
  for (Test& each : tests_) {
    const std::shared_ptr<arrow::ArrayData> values = batch.column_data(each.column);
    if (values->GetNullCount() > 0)
      KeepRows(rows, [&](int32_t row) { return values->IsValid(row); });
    if (!values->dictionary) {
      KeepPassing(*each.test, *values, rows);
      continue;
    }
    if (each.dictionary != values->dictionary) {
      each.dictionary = values->dictionary;
      std::vector<int32_t> entries = AllRows(each.dictionary->length);
      each.passes.assign(entries.size(), 0);
      KeepPassing(*each.test, *each.dictionary, entries);
      for (const int32_t entry : entries) each.passes[entry] = 1;
    }
    KeepRows(rows, [passes = each.passes.data(), indices = values->GetValues<int32_t>(1)](
                       int32_t row) { return passes[indices[row]] != 0; });
  }
  return rows;
}

}  // namespace firn::table

#include "engine/vectors.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/c/bridge.h>
#include <arrow/util/bitmap_ops.h>
#include <duckdb/common/types/arrow_aux_data.hpp>

#include "base/vectorised.h"
#include "table/pages/stored_column.h"

namespace firn::engine {
namespace {

using duckdb::idx_t;

// DuckDB's own conversion checks each value's range, which takes several times as long.
template <class Narrow>
void NarrowDecimals(const arrow::ArrayData& values, idx_t offset, idx_t count,
                    duckdb::Vector& out) {
  const int64_t* halves = values.GetValues<int64_t>(1, 0) + (2 * (values.offset + offset));
  auto* narrow = duckdb::FlatVector::GetData<Narrow>(out);
  for (idx_t row = 0; row < count; ++row) narrow[row] = static_cast<Narrow>(halves[2 * row]);
}

// Copies the indices, with `null` in place of those whose bit is clear.
FIRN_VECTORISED void PickOrNull(const uint32_t* __restrict indices, const uint32_t* validity,
                                idx_t count, uint32_t null, uint32_t* __restrict picks) {
  static constexpr auto kBits = []<size_t... Bit>(std::index_sequence<Bit...>) {
    return std::array{(1U << Bit)...};
  }(std::make_index_sequence<32>());
  for (idx_t first = 0; first < count; first += kBits.size()) {
    const uint32_t word = validity[first / kBits.size()];
    for (idx_t i = 0; i < std::min<idx_t>(kBits.size(), count - first); ++i) {
      const uint32_t index = indices[first + i];
      picks[first + i] = (word & kBits[i]) != 0 ? index : null;
    }
  }
}

bool IsSliced(const arrow::ArrayData& values) {
  return values.offset != 0 ||
         std::ranges::any_of(values.child_data, [](const auto& child) { return IsSliced(*child); });
}

bool NestsTwice(const arrow::ArrayData& values) {
  return std::ranges::any_of(values.child_data,
                             [](const auto& child) { return !child->child_data.empty(); });
}

}  // namespace

Status ColumnVectors::Export(const arrow::Array& values) {
  exported_ = std::make_unique<duckdb::ArrowArrayScanState>(*context_);
  exported_->owned_data = duckdb::make_shared_ptr<duckdb::ArrowArrayWrapper>();
  std::ignore = values.null_count();  // A slice has not counted its nulls yet.
  return table::FromArrow(arrow::ExportArray(values, &exported_->owned_data->arrow_array));
}

void ColumnVectors::Convert(const arrow::ArrayData& values, idx_t offset, idx_t count,
                            duckdb::Vector& out) {
  ArrowArray& array = exported_->owned_data->arrow_array;
  duckdb::ArrowToDuckDBConversion::SetValidityMask(out, array, offset, count, 0, -1);
  const bool is_decimal = values.type->id() == arrow::Type::DECIMAL128;
  if (is_decimal && out.GetType().InternalType() == duckdb::PhysicalType::INT64) {
    NarrowDecimals<int64_t>(values, offset, count, out);
  } else if (is_decimal && out.GetType().InternalType() == duckdb::PhysicalType::INT32) {
    NarrowDecimals<int32_t>(values, offset, count, out);
  } else {
    duckdb::ArrowToDuckDBConversion::ColumnArrowToDuckDB(out, array, offset, *exported_, count,
                                                         *type_);
  }
}

Status ColumnVectors::SetDictionary(const std::shared_ptr<arrow::ArrayData>& entries) {
  FIRN_TRY(Export(*arrow::MakeArray(entries)));
  const duckdb::LogicalType type = type_->GetDuckType();
  const auto count = static_cast<idx_t>(entries->length);
  duckdb::Vector converted(type, count);
  Convert(*entries, 0, count, converted);

  entries_ = entries;
  dictionary_ = duckdb::DictionaryVector::CreateReusableDictionary(type, count + 1);
  duckdb::Vector& all = dictionary_->data;
  const idx_t width = duckdb::GetTypeIdSize(type.InternalType());
  std::memcpy(all.GetData(), converted.GetData(), count * width);
  std::memset(all.GetData() + (count * width), 0, width);
  duckdb::FlatVector::Validity(all).Initialize(count + 1);
  duckdb::FlatVector::SetNull(all, count, true);
  // Its strings point into the Arrow array.
  all.GetBuffer()->SetAuxiliaryData(
      duckdb::make_uniq<duckdb::ArrowAuxiliaryData>(exported_->owned_data));
  return {};
}

Status ColumnVectors::SetArray(table::Column column) {
  column_ = std::move(column);
  if (const auto entries = column_->data()->dictionary) {
    if (entries == entries_) return {};
    // A few rows do not repay the conversion of a large dictionary.
    const bool repays = std::cmp_greater_equal(column_->length(), STANDARD_VECTOR_SIZE) ||
                        entries->length <= 4 * column_->length();
    if (repays && entries->length > 0 && entries->GetNullCount() == 0)
      return SetDictionary(entries);
    column_ = FIRN_TRY(table::Decoded(column_));
  }
  // DuckDB hands a struct's offset down one level only, and would give deeper values of other rows.
  if (NestsTwice(*column_->data()) && IsSliced(*column_->data()))
    column_ = FIRN_TRY(table::FromArrow(arrow::Concatenate({column_})));
  return Export(*column_);
}

void ColumnVectors::Fill(idx_t offset, idx_t count, duckdb::Vector& out) {
  const arrow::ArrayData& values = *column_->data();
  if (!values.dictionary) {
    Convert(values, offset, count, out);
    return;
  }
  // DuckDB only reads through the pointer.
  auto* indices = const_cast<duckdb::sel_t*>(values.GetValues<duckdb::sel_t>(1)) + offset;
  if (!values.MayHaveNulls()) {
    out.Dictionary(dictionary_, duckdb::SelectionVector(indices));
    return;
  }
  duckdb::SelectionVector picks(count);
  std::array<uint32_t, STANDARD_VECTOR_SIZE / 32> validity{};
  arrow::internal::CopyBitmap(
      values.buffers[0]->data(), static_cast<int64_t>(values.offset + offset),
      static_cast<int64_t>(count), reinterpret_cast<uint8_t*>(validity.data()), 0);
  PickOrNull(indices, validity.data(), count, static_cast<uint32_t>(entries_->length),
             picks.data());
  out.Dictionary(dictionary_, picks);
}

}  // namespace firn::engine

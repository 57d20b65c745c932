#include "table/coded_column.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/util/bitmap_generate.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

namespace firn::table {
namespace {

using Arrow = arrow::Type;
using Physical = parquet::Type;

// Whether Arrow takes the stored values as they are, or as a decimal's digits.
bool IsPlain(const parquet::ColumnDescriptor& column, const arrow::DataType& type) {
  const Arrow::type id = type.id();
  switch (column.physical_type()) {
      // clang-format off
    case Physical::INT32: return id == Arrow::INT32 || id == Arrow::DATE32 || id == Arrow::DECIMAL128;
    case Physical::INT64: return id == Arrow::INT64 || id == Arrow::TIMESTAMP || id == Arrow::TIME64 || id == Arrow::DECIMAL128;
    case Physical::FLOAT: return id == Arrow::FLOAT;
    case Physical::DOUBLE: return id == Arrow::DOUBLE;
    case Physical::BYTE_ARRAY: return id == Arrow::STRING || id == Arrow::BINARY;
    default: return false;
      // clang-format on
  }
}

template <class Value>
Result<Column> ToColumn(std::span<const Value> values,
                        const std::shared_ptr<arrow::DataType>& type) {
  if constexpr (std::is_same_v<Value, parquet::ByteArray>) {
    int64_t bytes = 0;
    for (const Value& value : values) bytes += value.len;
    arrow::BinaryBuilder texts;
    FIRN_TRY(FromArrow(texts.Reserve(std::ssize(values)) & texts.ReserveData(bytes)));
    for (const Value& value : values)
      texts.UnsafeAppend(value.ptr, static_cast<int32_t>(value.len));
    return Retyped(*FIRN_TRY(FromArrow(texts.Finish())), type);
  } else {
    const std::shared_ptr<arrow::Buffer> buffer =
        FIRN_TRY(FromArrow(arrow::AllocateBuffer(std::ssize(values) * type->byte_width())));
    if (type->id() == Arrow::DECIMAL128) {
      std::ranges::transform(values, buffer->mutable_data_as<Int128>(),
                             [](Value value) { return static_cast<Int128>(value); });
    } else {
      std::ranges::copy(values, buffer->mutable_data_as<Value>());
    }
    return arrow::MakeArray(arrow::ArrayData::Make(type, std::ssize(values), {nullptr, buffer}, 0));
  }
}

}  // namespace

std::optional<CodedColumn> CodedColumn::Open(parquet::RowGroupReader& group, int leaf,
                                             std::shared_ptr<arrow::Field> field) {
  const parquet::ColumnDescriptor& column = *group.metadata()->schema()->Column(leaf);
  if (column.max_repetition_level() > 0 || !IsPlain(column, *field->type())) return std::nullopt;
  // Before the chunk is opened, which reads it.
  const auto chunk = group.metadata()->ColumnChunk(leaf);
  const auto is_coded = [](const parquet::PageEncodingStats& pages) {
    return pages.page_type == parquet::PageType::DICTIONARY_PAGE ||
           pages.encoding == parquet::Encoding::RLE_DICTIONARY ||
           pages.encoding == parquet::Encoding::PLAIN_DICTIONARY;
  };
  if (chunk->encoding_stats().empty() || !std::ranges::all_of(chunk->encoding_stats(), is_coded))
    return std::nullopt;
  CodedColumn coded;
  coded.reader_ = group.ColumnWithExposeEncoding(leaf, parquet::ExposedEncoding::DICTIONARY);
  coded.field_ = std::move(field);
  if (coded.reader_->GetExposedEncoding() != parquet::ExposedEncoding::DICTIONARY)
    return std::nullopt;
  return coded;
}

template <class Stored>
Status CodedColumn::Read(int64_t rows, int32_t* indices, int64_t& present) {
  auto& reader = static_cast<parquet::TypedColumnReader<Stored>&>(*reader_);
  for (int64_t done = 0; done < rows;) {
    const typename Stored::c_type* entries = nullptr;
    int32_t size = 0;
    int64_t found = 0;
    const int64_t read = reader.ReadBatchWithDictionary(rows - done, levels_.data() + done, nullptr,
                                                        indices + present, &found, &entries, &size);
    if (read == 0) return Invalid("column '{}' ends before its row group", field_->name());
    if (!dictionary_) dictionary_ = FIRN_TRY(ToColumn(std::span(entries, size), field_->type()));
    done += read;
    present += found;
  }
  return {};
}

Result<Column> CodedColumn::Next(int64_t rows) {
  const std::shared_ptr<arrow::Buffer> buffer =
      FIRN_TRY(FromArrow(arrow::AllocateBuffer(rows * 4)));
  auto* indices = buffer->mutable_data_as<int32_t>();
  levels_.resize(rows);
  auto read = &CodedColumn::Read<parquet::ByteArrayType>;
  if (reader_->type() == Physical::INT32) read = &CodedColumn::Read<parquet::Int32Type>;
  if (reader_->type() == Physical::INT64) read = &CodedColumn::Read<parquet::Int64Type>;
  if (reader_->type() == Physical::FLOAT) read = &CodedColumn::Read<parquet::FloatType>;
  if (reader_->type() == Physical::DOUBLE) read = &CodedColumn::Read<parquet::DoubleType>;
  int64_t present = 0;
  FIRN_TRY((this->*read)(rows, indices, present));

  // Parquet's decoder does not look at them.
  const auto size = static_cast<uint32_t>(dictionary_->length());
  uint32_t outside = 0;
  for (const uint32_t index : std::span(buffer->data_as<uint32_t>(), present))
    outside |= index >= size ? 1 : 0;
  if (outside != 0) return Invalid("column '{}' points outside its dictionary", field_->name());

  std::shared_ptr<arrow::Buffer> valid;
  if (present < rows) {
    if (std::ranges::count(levels_, 1) != present)
      return Invalid("column '{}' has too few values", field_->name());
    valid = FIRN_TRY(FromArrow(arrow::AllocateEmptyBitmap(rows)));
    arrow::internal::GenerateBitsUnrolled(
        valid->mutable_data(), 0, rows,
        [level = levels_.begin()]() mutable { return *level++ == 1; });
    for (int64_t row = rows - 1, next = present; row >= 0; --row) {
      next -= levels_[row] == 1 ? 1 : 0;
      indices[row] = levels_[row] == 1 ? indices[next] : 0;
    }
  }
  const auto data = arrow::ArrayData::Make(arrow::dictionary(arrow::int32(), field_->type()), rows,
                                           {valid, buffer}, rows - present);
  data->dictionary = dictionary_->data();
  return arrow::MakeArray(data);
}

Result<Column> Decoded(const Column& column) {
  if (column->type_id() != Arrow::DICTIONARY) return column;
  const auto& coded = static_cast<const arrow::DictionaryArray&>(*column);
  const Column& entries = coded.dictionary();
  if (coded.null_count() == coded.length())
    return FromArrow(arrow::MakeArrayOfNull(entries->type(), coded.length()));
  // Writers number values as they meet them, so those of a column of unique values just count up.
  const auto* indices = coded.data()->GetValues<int32_t>(1);
  int32_t gaps = coded.null_count() == 0 ? 0 : 1;
  for (int32_t i = 0; i < coded.length(); ++i) gaps |= indices[i] - indices[0] - i;
  if (gaps == 0) return entries->Slice(indices[0], coded.length());
  return FromArrow(arrow::compute::Take(*entries, *coded.indices(),
                                        arrow::compute::TakeOptions::NoBoundsCheck()));
}

}  // namespace firn::table

#include "table/pages/stored_column.h"

#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/bitmap_generate.h>
#include <arrow/util/bitmap_ops.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/metadata.h>

#include "table/pages/large_pages.h"
#include "table/pages/page_encoding.h"
#include "table/pages/thrift.h"

namespace firn::table {
namespace {

using Arrow = arrow::Type;
using parquet::Encoding;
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

bool IsKnown(Encoding::type encoding) {
  return UsesDictionary(encoding) || encoding == Encoding::PLAIN || encoding == Encoding::RLE ||
         encoding == Encoding::BIT_PACKED;  // Listed for the levels of a column that has none.
}

Failure Unusual() { return Unsupported("a page is not of a usual form"); }

Result<Bytes> Allocate(int64_t size) { return FromArrow(arrow::AllocateBuffer(size)); }

// Moves the values that are present, which stand first, to their rows.
template <class T>
void Spread(T* values, int64_t rows, int64_t present, const Bytes& validity) {
  for (int64_t row = rows - 1; row >= present; --row) {
    const bool valid = arrow::bit_util::GetBit(validity->data(), row);
    present -= valid ? 1 : 0;
    values[row] = valid ? values[present] : T();
  }
}

template <class Stored, class Held>
void WidenValues(std::string_view bytes, Held* out) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Stored))
    *out++ = FromLittleEndian<Stored>({bytes.data() + at, sizeof(Stored)});
}

// Returns how many bytes of text there are, or nothing unless `bytes` is just those values.
std::optional<int32_t> SplitTexts(std::string_view bytes, int64_t rows, const Bytes& validity,
                                  int32_t* offsets, char* texts) {
  int32_t end = 0;
  for (int64_t row = 0; row < rows; ++row) {
    offsets[row] = end;
    if (validity && !arrow::bit_util::GetBit(validity->data(), row)) continue;
    if (bytes.size() < 4) return std::nullopt;
    const size_t size = FromLittleEndian<uint32_t>(bytes);
    bytes.remove_prefix(4);
    if (size > bytes.size()) return std::nullopt;
    // A copy of a fixed size is quicker. `texts` has room for all of `bytes`.
    if (size <= 32 && bytes.size() >= 32) {
      std::memcpy(texts + end, bytes.data(), 32);
    } else {
      std::memcpy(texts + end, bytes.data(), size);
    }
    bytes.remove_prefix(size);
    end += static_cast<int32_t>(size);
  }
  offsets[rows] = end;
  return bytes.empty() ? std::optional(end) : std::nullopt;
}

}  // namespace

Result<std::optional<StoredColumn>> StoredColumn::Open(
    const std::shared_ptr<arrow::io::RandomAccessFile>& file,
    const parquet::ColumnChunkMetaData& chunk, const parquet::ColumnDescriptor& column,
    const parquet::ReaderProperties& properties, std::shared_ptr<arrow::Field> field,
    Limits limits) {
  if (column.max_repetition_level() > 0 || !IsPlain(column, *field->type()) ||
      !std::ranges::all_of(chunk.encodings(), IsKnown) || chunk.crypto_metadata()) {
    return std::nullopt;
  }
  const auto stream = OpenChunk(file, chunk, properties);
  // That is how the header of a dictionary page starts.
  const bool has_dictionary = FIRN_TRY(FromArrow(stream->Peek(16))).starts_with("\x15\x04\x15");

  StoredColumn stored;
  // Told that nothing is compressed, it gives each page's bytes as they are, after their checksum.
  stored.pages_ = parquet::PageReader::Open(stream, chunk.num_values(),
                                            arrow::Compression::UNCOMPRESSED, properties, column);
  stored.codec_ = FIRN_TRY(PageCodec::Make(chunk.compression()));
  stored.field_ = std::move(field);
  if (column.physical_type() != Physical::BYTE_ARRAY)
    stored.width_ = parquet::GetTypeByteSize(column.physical_type());
  stored.is_optional_ = column.max_definition_level() > 0;
  stored.limits_ = limits;
  stored.stream_ = stream;
  if (stored.IsAtLargePage()) return std::nullopt;
  // Parquet's reader does not pass on a dictionary page's size.
  if (has_dictionary) FIRN_TRY(stored.ReadDictionary(UnpackedSize(*stream)));
  return stored;
}

bool StoredColumn::IsAtLargePage() const {
  return width_ == 0 && UnpackedSize(*stream_) > limits_.text_bytes;
}

// It lasts until the next call.
Result<std::string_view> StoredColumn::Unpack(std::string_view packed, int64_t size) {
  if (size < 0 || size > INT32_MAX) return Unusual();
  if (!unpacked_ || unpacked_->size() < size) unpacked_ = FIRN_TRY(Allocate(size));
  const std::span out(unpacked_->mutable_data_as<char>(), size);
  FIRN_TRY(codec_.Decompress(packed, out));
  return std::string_view(out);
}

Status StoredColumn::ReadDictionary(int64_t size) {
  const auto page = std::dynamic_pointer_cast<parquet::DictionaryPage>(pages_->NextPage());
  if (!page || page->num_values() < 0 || page->num_values() > size / 4 ||
      (page->encoding() != Encoding::PLAIN && page->encoding() != Encoding::PLAIN_DICTIONARY)) {
    return Unusual();
  }
  const std::string_view packed(*page->buffer());
  dictionary_ = FIRN_TRY(
      DecodePlain(FIRN_TRY(Unpack(packed, size)), {page->num_values(), page->num_values()}));
  for (int64_t i = 0; width_ == 0 && i < dictionary_->length(); ++i) {
    longest_entry_ = std::max<int64_t>(
        longest_entry_, static_cast<const arrow::BinaryArray&>(*dictionary_).value_length(i));
  }
  return {};
}

Result<Column> StoredColumn::Next() {
  if (IsAtLargePage()) return Unusual();
  const auto page = std::dynamic_pointer_cast<parquet::DataPage>(pages_->NextPage());
  if (!page || page->num_values() < 0 || page->num_values() > limits_.rows) return Unusual();
  return Decode(*page);
}

Result<Column> StoredColumn::Decode(const parquet::DataPage& page) {
  if (!UsesDictionary(page.encoding()) && page.encoding() != Encoding::PLAIN) return Unusual();
  std::string_view packed(*page.buffer());
  std::string_view levels;
  std::string_view values;
  if (const auto* second = dynamic_cast<const parquet::DataPageV2*>(&page)) {
    const int64_t size = second->definition_levels_byte_length();
    if (second->repetition_levels_byte_length() != 0 || size < 0 || size > std::ssize(packed))
      return Unusual();
    levels = packed.substr(0, size);
    packed.remove_prefix(size);
    const bool is_packed = second->is_compressed() && !packed.empty();
    values = is_packed ? FIRN_TRY(Unpack(packed, page.uncompressed_size() - size)) : packed;
  } else {
    values = FIRN_TRY(Unpack(packed, page.uncompressed_size()));
  }
  if (is_optional_ && page.type() == parquet::PageType::DATA_PAGE) {
    const auto& first = static_cast<const parquet::DataPageV1&>(page);
    if (first.definition_level_encoding() != Encoding::RLE || values.size() < 4) return Unusual();
    levels = values.substr(4, FromLittleEndian<uint32_t>(values));
    values.remove_prefix(4 + levels.size());
  }
  const Rows rows = FIRN_TRY(DecodeLevels(levels, page.num_values()));
  return UsesDictionary(page.encoding()) ? DecodeIndices(values, rows) : DecodePlain(values, rows);
}

Result<StoredColumn::Rows> StoredColumn::DecodeLevels(std::string_view levels,
                                                      int64_t count) const {
  if (!is_optional_ || IsOneRun(levels, 1, count)) return Rows{count, count};
  std::vector<uint32_t> numbers(count);
  if (!TakeRunsAndBits(levels, 1, numbers)) return Unusual();
  Rows rows{count, 0, FIRN_TRY(FromArrow(arrow::AllocateEmptyBitmap(count)))};
  arrow::internal::GenerateBitsUnrolled(rows.validity->mutable_data(), 0, count,
                                        [at = numbers.begin()]() mutable { return *at++ != 0; });
  rows.present = arrow::internal::CountSetBits(rows.validity->data(), 0, count);
  if (rows.present == count) rows.validity.reset();
  return rows;
}

Result<Column> StoredColumn::DecodePlain(std::string_view bytes, const Rows& rows) const {
  const std::shared_ptr<arrow::DataType>& type = field_->type();
  arrow::BufferVector buffers{rows.validity};
  const auto fill = [&]<class Stored, class Held>(Stored, Held) -> Status {
    if (bytes.size() != rows.present * sizeof(Stored)) return Unusual();
    buffers.push_back(FIRN_TRY(Allocate(rows.count * static_cast<int64_t>(sizeof(Held)))));
    auto* values = buffers[1]->mutable_data_as<Held>();
    if constexpr (std::is_same_v<Stored, Held>) {
      bytes.copy(reinterpret_cast<char*>(values), bytes.size());
    } else {
      WidenValues<Stored>(bytes, values);
    }
    Spread(values, rows.count, rows.present, rows.validity);
    return {};
  };
  if (width_ == 0) {
    const Bytes offsets = FIRN_TRY(Allocate((rows.count + 1) * 4));
    const Bytes texts = FIRN_TRY(Allocate(std::ssize(bytes)));
    const auto size =
        SplitTexts(bytes, rows.count, rows.validity, offsets->mutable_data_as<int32_t>(),
                   texts->mutable_data_as<char>());
    if (!size) return Unusual();
    buffers.insert(buffers.end(), {offsets, arrow::SliceBuffer(texts, 0, *size)});
  } else if (type->id() == Arrow::DECIMAL128) {
    FIRN_TRY(width_ == 4 ? fill(int32_t{}, Int128{}) : fill(int64_t{}, Int128{}));
  } else {
    FIRN_TRY(width_ == 4 ? fill(int32_t{}, int32_t{}) : fill(int64_t{}, int64_t{}));
  }
  return arrow::MakeArray(
      arrow::ArrayData::Make(type, rows.count, std::move(buffers), rows.count - rows.present));
}

Result<Column> StoredColumn::DecodeIndices(std::string_view bytes, const Rows& rows) const {
  if (!dictionary_ || bytes.empty()) return Unusual();
  const Bytes buffer = FIRN_TRY(Allocate(rows.count * 4));
  const std::span indices(buffer->mutable_data_as<uint32_t>(), rows.present);
  if (!TakeRunsAndBits(bytes.substr(1), static_cast<uint8_t>(bytes[0]), indices)) return Unusual();
  if (!indices.empty() && Greatest(indices) >= dictionary_->length()) return Unusual();
  // Writers number values as they meet them. So where all differ, the dictionary is the page.
  if (rows.count == rows.present && rows.count == dictionary_->length() && CountsUp(indices))
    return dictionary_;
  Spread(indices.data(), rows.count, rows.present, rows.validity);
  const auto data =
      arrow::ArrayData::Make(arrow::dictionary(arrow::int32(), field_->type()), rows.count,
                             {rows.validity, buffer}, rows.count - rows.present);
  data->dictionary = dictionary_->data();
  return arrow::MakeArray(data);
}

Result<Column> Decoded(const Column& column) {
  if (column->type_id() != Arrow::DICTIONARY) return column;
  const auto& coded = static_cast<const arrow::DictionaryArray&>(*column);
  const Column& entries = coded.dictionary();
  if (coded.null_count() == coded.length())
    return FromArrow(arrow::MakeArrayOfNull(entries->type(), coded.length()));
  const std::span indices(coded.data()->GetValues<uint32_t>(1), coded.length());
  if (coded.null_count() == 0 && CountsUp(indices))
    return entries->Slice(indices[0], coded.length());
  return FromArrow(arrow::compute::Take(*entries, *coded.indices(),
                                        arrow::compute::TakeOptions::NoBoundsCheck()));
}

int64_t RowsDecodingTo(const arrow::Array& column, int64_t bytes) {
  const std::shared_ptr<arrow::ArrayData>& entries = column.data()->dictionary;
  if (!entries || entries->type->byte_width() > 0) return column.length();
  const auto* offsets = entries->GetValues<int32_t>(1);
  const auto* indices = column.data()->GetValues<uint32_t>(1);
  for (int64_t row = 0; row < column.length(); ++row) {
    if (column.IsValid(row)) bytes -= offsets[indices[row] + 1] - offsets[indices[row]];
    if (bytes < 0) return std::max<int64_t>(row, 1);
  }
  return column.length();
}

}  // namespace firn::table

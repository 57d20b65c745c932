#include "table/chunk_encoder.h"

#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/util/bit_run_reader.h>
#include <arrow/util/byte_size.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include "table/coded_column.h"

namespace firn::table {
namespace {

using iceberg::TypeId;
using parquet::Encoding;

constexpr size_t kBoundLength = 64;
// Rows go into a page this many at a time, between which its size is looked at.
constexpr int64_t kStepRows = 4096;

size_t WidthOf(const iceberg::Type& type) {
  switch (type.id) {
      // clang-format off
    case TypeId::kString: case TypeId::kBinary: return 0;
    case TypeId::kBoolean: return 1;  // Until the page ends, when they are packed.
    case TypeId::kInt: case TypeId::kDate: case TypeId::kFloat: return 4;
    case TypeId::kUuid: return 16;
    case TypeId::kFixed: return type.size;
    // clang-format on
    case TypeId::kDecimal:
      if (type.size > 18) return iceberg::DecimalBytes(type.size);
      return type.size > 9 ? 8 : 4;
    default:
      return 8;
  }
}

std::string StoredDecimal(Int128 unscaled, const iceberg::Type& type) {
  return type.size > 18 ? iceberg::DecimalToBytes(unscaled, WidthOf(type))
                        : LittleEndian(static_cast<int64_t>(unscaled)).substr(0, WidthOf(type));
}

}  // namespace

ChunkEncoder::ChunkEncoder(const iceberg::Field& field, const Settings& settings,
                           arrow::util::Codec* codec)
    : field_(field),
      settings_(settings),
      codec_(codec),
      width_(WidthOf(field.type)),
      dictionary_(width_),
      uses_dictionary_(field.type.id != TypeId::kBoolean) {}

void ChunkEncoder::Add(const Column& column) {
  int64_t start = 0;
  while (start < column->length() && uses_dictionary_ && Follow(*column)) {
    const int64_t count = std::min(
        {column->length() - start, settings_.page_rows - page_stats_.values, kStepRows * 4});
    AddCoded(*column->Slice(start, count));
    start += count;
    EndPageIfFull();
  }
  const Result<Column> rest = Decoded(column->Slice(start));
  if (!rest) throw parquet::ParquetException(rest.error().message);
  for (start = 0; start < (*rest)->length();) {
    const int64_t count = RoomInPage(**rest, start);
    AddPart(*(*rest)->Slice(start, count));
    start += count;
    EndPageIfFull();
  }
}

void ChunkEncoder::EndPageIfFull() {
  const bool overgrown =
      uses_dictionary_ && std::ssize(dictionary_.plain()) >= settings_.dictionary_bytes;
  const auto bytes = static_cast<int64_t>(plain_.size() + indices_.size() * 2);
  if (!overgrown && page_stats_.values < settings_.page_rows && bytes < settings_.page_bytes)
    return;
  EndPage();
  if (overgrown) uses_dictionary_ = false;
}

// At least one row.
int64_t ChunkEncoder::RoomInPage(const arrow::Array& column, int64_t start) const {
  int64_t count =
      std::min({column.length() - start, settings_.page_rows - page_stats_.values, kStepRows});
  const auto bytes_of = [&](int64_t rows) -> int64_t {
    if (width_ > 0) return rows * static_cast<int64_t>(width_);
    const int32_t* offsets = column.data()->GetValues<int32_t>(1) + start;
    return offsets[rows] - offsets[0];
  };
  while (count > 1 && bytes_of(count) > settings_.page_bytes / 2) count /= 2;
  return count;
}

void ChunkEncoder::AddPlain(std::string_view value) {
  if (width_ == 0) {
    const auto size = static_cast<uint32_t>(value.size());
    plain_.append(reinterpret_cast<const char*>(&size), sizeof size);
  }
  plain_ += value;
}

template <class ValueAt>
void ChunkEncoder::AddValues(const arrow::Array& column, ValueAt value_at) {
  const size_t before = indices_.size();
  if (uses_dictionary_) indices_.resize(before + column.length() - column.null_count());
  uint32_t* index = indices_.data() + before;
  const auto add_run = [&](int64_t start, int64_t length) {
    for (int64_t i = start; i < start + length; ++i) {
      if (uses_dictionary_) {
        *index++ = dictionary_.IndexOf(value_at(i));
      } else {
        AddPlain(value_at(i));
      }
    }
  };
  arrow::internal::VisitSetBitRunsVoid(column.null_bitmap_data(), column.offset(), column.length(),
                                       add_run);
}

// Calls `visit` with a function that gives each row's value as it is stored.
template <class Visit>
void ChunkEncoder::WithValues(const arrow::Array& column, Visit visit) const {
  const arrow::ArrayData& data = *column.data();
  const auto fixed = [&](auto width) {
    const char* values = data.GetValues<char>(1, data.offset * static_cast<int64_t>(width));
    return [=](int64_t i) { return std::string_view(values + i * width, width); };
  };
  if (field_.type.id == TypeId::kBoolean) {
    const auto& flags = static_cast<const arrow::BooleanArray&>(column);
    visit([&](int64_t i) { return std::string_view(flags.Value(i) ? "\1" : "\0", 1); });
  } else if (field_.type.id == TypeId::kDecimal && field_.type.size <= 18) {
    visit([&, whole = fixed(sizeof(Int128))](int64_t i) { return whole(i).substr(0, width_); });
  } else if (field_.type.id == TypeId::kDecimal) {
    visit([&, whole = fixed(sizeof(Int128))](int64_t i) {
      return StoredDecimal(FromLittleEndian<Int128>(whole(i)), field_.type);
    });
  } else if (width_ == 0) {
    visit([&](int64_t i) { return static_cast<const arrow::BinaryArray&>(column).GetView(i); });
  } else if (width_ == 8) {  // A width known to the compiler makes the commonest cases quicker.
    visit(fixed(std::integral_constant<size_t, 8>()));
  } else if (width_ == 4) {
    visit(fixed(std::integral_constant<size_t, 4>()));
  } else {
    visit(fixed(width_));
  }
}

void ChunkEncoder::AddLevels(const arrow::Array& column) {
  if (column.null_count() > 0 && field_.required) {
    throw parquet::ParquetException("column '", field_.name, "' is required, but has nulls");
  }
  if (column.null_count() == 0 && levels_.empty()) return;
  levels_.resize(page_stats_.values + column.length(), 1);
  const uint8_t* valid = column.null_bitmap_data();
  for (int64_t i = 0; valid != nullptr && i < column.length(); ++i) {
    levels_[page_stats_.values + i] = arrow::bit_util::GetBit(valid, column.offset() + i);
  }
}

void ChunkEncoder::AddPart(const arrow::Array& column) {
  AddLevels(column);
  page_stats_.Add(field_.type, column);
  if (width_ == 0)
    text_bytes_ += static_cast<const arrow::BinaryArray&>(column).total_values_length();
  if (!uses_dictionary_ && column.null_count() == 0 &&
      std::cmp_equal(column.type()->bit_width(), width_ * 8) &&
      field_.type.id != TypeId::kDecimal) {
    plain_.append(column.data()->GetValues<char>(1, column.offset() * static_cast<int64_t>(width_)),
                  column.length() * width_);
  } else {
    WithValues(column, [&](auto value_at) { AddValues(column, value_at); });
  }
}

// Whether the column is a dictionary array that can be taken as such.
bool ChunkEncoder::Follow(const arrow::Array& column) {
  const std::shared_ptr<arrow::ArrayData>& entries = column.data()->dictionary;
  if (!entries || entries == followed_) return entries && may_follow_;
  followed_ = entries;
  mappings_.assign(entries->length, {});
  // NaNs are counted by row.
  ColumnStats all;
  if (field_.type.IsFloating()) all.Add(field_.type, *arrow::MakeArray(entries));
  may_follow_ =
      all.nans == 0 && arrow::util::TotalBufferSize(*entries) <= settings_.dictionary_bytes * 2;
  return may_follow_;
}

void ChunkEncoder::AddCoded(const arrow::Array& column) {
  AddLevels(column);
  const size_t before = indices_.size();
  const auto* given = column.data()->GetValues<uint32_t>(1);
  arrow::internal::VisitSetBitRunsVoid(column.null_bitmap_data(), column.offset(), column.length(),
                                       [&](int64_t start, int64_t length) {
                                         indices_.insert(indices_.end(), given + start,
                                                         given + start + length);
                                       });
  const std::span<uint32_t> indices = std::span(indices_).subspan(before);

  // Without a branch, which would be a toss-up.
  const auto page = static_cast<uint32_t>(pages_.size());
  fresh_.resize(indices.size() + 1);
  int64_t count = 0;
  for (const uint32_t index : indices) {
    fresh_[count] = static_cast<int32_t>(index);
    count += std::exchange(mappings_[index].page, page) != page ? 1 : 0;
  }
  const Column entries = arrow::MakeArray(followed_);
  ColumnStats bounds;
  bounds.AddSome(field_.type, *entries, std::span(fresh_).first(count));
  page_stats_.Add(
      {column.length(), column.null_count(), 0, std::move(bounds.lower), std::move(bounds.upper)});

  WithValues(*entries, [&](auto value_at) {
    for (const int32_t entry : std::span(fresh_).first(count)) {
      uint32_t& index = mappings_[entry].index;
      if (index == UINT32_MAX) index = dictionary_.IndexOf(value_at(entry));
    }
  });
  if (width_ == 0) {
    const auto* offsets = followed_->GetValues<int32_t>(1);
    for (const uint32_t index : indices) text_bytes_ += offsets[index + 1] - offsets[index];
  }
  for (uint32_t& index : indices) index = mappings_[index].index;
}

// The first page shows whether nearly every value is new.
void ChunkEncoder::DropDictionaryIfUseless() {
  if (!uses_dictionary_ || !pages_.empty() || dictionary_.size() * 10 <= indices_.size() * 9)
    return;
  for (const uint32_t index : std::exchange(indices_, {})) AddPlain(dictionary_.Entry(index));
  dictionary_ = Dictionary(width_);
  uses_dictionary_ = false;
}

std::string ChunkEncoder::PageBytes() const {
  std::string bytes;
  if (!field_.required) {
    std::string levels;
    if (levels_.empty()) {
      PutRun(1, page_stats_.values, 1, levels);
    } else {
      PutRunsAndBits(levels_, 1, levels);
    }
    bytes = LittleEndian(static_cast<uint32_t>(levels.size())) + levels;
  }
  if (uses_dictionary_) {
    const int bits = std::max(1, std::bit_width(dictionary_.size() - 1));
    bytes += static_cast<char>(bits);
    PutRunsAndBits(indices_, bits, bytes);
  } else if (field_.type.id == TypeId::kBoolean) {
    const size_t start = bytes.size();
    bytes.resize(start + (plain_.size() + 7) / 8);
    for (size_t i = 0; i < plain_.size(); ++i) {
      bytes[start + i / 8] = static_cast<char>(bytes[start + i / 8] | plain_[i] << (i % 8));
    }
  } else {
    bytes += plain_;
  }
  return bytes;
}

void ChunkEncoder::EndPage() {
  if (page_stats_.values == 0) return;
  DropDictionaryIfUseless();
  // Some readers fail on an empty dictionary, or on plain pages before those that use one.
  if (dictionary_.size() == 0) uses_dictionary_ = false;
  std::string bytes = PageBytes();
  const int64_t size = std::ssize(bytes);
  pages_.emplace_back(Compress(std::move(bytes)), static_cast<int32_t>(page_stats_.values),
                      uses_dictionary_ ? Encoding::RLE_DICTIONARY : Encoding::PLAIN, Encoding::RLE,
                      Encoding::RLE, size, Encode(page_stats_), chunk_stats_.values);
  page_bytes_ += pages_.back().size();
  chunk_stats_.Add(std::exchange(page_stats_, {}));
  indices_.clear();
  plain_.clear();
  levels_.clear();
}

void ChunkEncoder::Finish() { EndPage(); }

std::shared_ptr<arrow::Buffer> ChunkEncoder::Compress(std::string bytes) {
  if (codec_ == nullptr) return arrow::Buffer::FromString(std::move(bytes));
  const auto* in = reinterpret_cast<const uint8_t*>(bytes.data());
  const int64_t room = codec_->MaxCompressedLen(std::ssize(bytes), in);
  const auto out = std::make_unique_for_overwrite<uint8_t[]>(room);
  PARQUET_ASSIGN_OR_THROW(const int64_t size,
                          codec_->Compress(std::ssize(bytes), in, room, out.get()));
  return arrow::Buffer::FromString(std::string(reinterpret_cast<const char*>(out.get()), size));
}

parquet::EncodedStatistics ChunkEncoder::Encode(const ColumnStats& stats) const {
  const iceberg::Type& type = field_.type;
  parquet::EncodedStatistics encoded;
  encoded.set_null_count(stats.nulls);
  encoded.all_null_value = stats.nulls == stats.values;
  // Parquet has no count of NaNs, so a reader would trust bounds that leave them out.
  if (iceberg::IsNull(stats.lower) || stats.nans > 0) return encoded;
  if (width_ == 0) {
    const auto& lower = std::get<std::string>(stats.lower);
    const auto& upper = std::get<std::string>(stats.upper);
    const std::optional<std::string> cut = iceberg::CutUpperBound(type, upper, kBoundLength);
    if (!cut) return encoded;
    encoded.set_min(iceberg::CutLowerBound(type, lower, kBoundLength)).set_max(*cut);
    encoded.is_min_value_exact = encoded.min() == lower;
    encoded.is_max_value_exact = encoded.max() == upper;
    return encoded;
  }
  const auto stored = [&](const iceberg::Value& bound, double zero) {
    const auto* unscaled = std::get_if<Int128>(&bound);
    if (unscaled != nullptr) return StoredDecimal(*unscaled, type);
    // To Parquet the two zeros are equal, and a bound must take in both.
    return iceberg::ToBytes(type, bound == iceberg::Value(0.0) ? zero : bound);
  };
  encoded.set_min(stored(stats.lower, -0.0)).set_max(stored(stats.upper, 0.0));
  encoded.is_min_value_exact = encoded.is_max_value_exact = true;
  encoded.set_is_signed(!std::holds_alternative<std::string>(stats.lower) &&
                        type.id != TypeId::kBoolean);
  return encoded;
}

int64_t ChunkEncoder::WriteTo(parquet::PageWriter& pages,
                              parquet::ColumnChunkMetaDataBuilder& chunk) const {
  const bool has_dictionary = dictionary_.size() > 0;
  int64_t bytes = 0;
  if (has_dictionary) {
    bytes += pages.WriteDictionaryPage({std::make_shared<arrow::Buffer>(dictionary_.plain()),
                                        static_cast<int32_t>(dictionary_.size()), Encoding::PLAIN});
  }
  for (const parquet::DataPageV1& page : pages_) bytes += pages.WriteDataPage(page);
  chunk.SetStatistics(Encode(chunk_stats_));
  if (width_ == 0) chunk.SetSizeStatistics({.unencoded_byte_array_data_bytes = text_bytes_});
  pages.Close(has_dictionary, has_dictionary && !uses_dictionary_);
  return bytes;
}

int64_t ChunkEncoder::MemoryBytes() const {
  return page_bytes_ +
         static_cast<int64_t>(
             dictionary_.MemoryBytes() + plain_.capacity() +
             (indices_.capacity() + levels_.capacity() + mappings_.capacity() * 2) * 4);
}

}  // namespace firn::table

#include "table/write/sort_keys.h"

#include <algorithm>
#include <array>

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "table/batches/column_view.h"
#include "table/batches/ordered_word.h"
#include "table/pages/stored_column.h"
#include "table/write/column_stats.h"

namespace firn::table {
namespace {

using iceberg::Value;

constexpr std::string_view kZOrderPrefix = "firn-z";

std::string KeyOf(const Value& value) {
  std::string key;
  AppendKey(value, false, true, key);
  return key;
}

uint64_t WordAt(std::string_view key, size_t start) {
  uint64_t word = 0;
  key.copy(reinterpret_cast<char*>(&word), sizeof word, std::min(start, key.size()));
  return std::byteswap(word);
}

// Writes the lowest `bytes` of the word, and may overwrite up to 8 bytes in all.
char* PutBigEndian(uint64_t word, size_t bytes, char* out) {
  word = std::byteswap(word << (64 - 8 * bytes));
  std::memcpy(out, &word, sizeof word);
  return out + bytes;
}

// Each value of a column of integers or floats, as the word that AppendKey gives it. Nothing for
// another type.
std::optional<std::vector<uint64_t>> OrderedWords(const ColumnView& column) {
  const arrow::ArrayData& data = *column.array().data();
  const auto each = [&]<class Stored, class Held>(Stored, Held) {
    std::vector<uint64_t> words(data.length);
    std::ranges::transform(std::span(data.GetValues<Stored>(1), data.length), words.begin(),
                           [](Held value) { return OrderedWord(value); });
    return words;
  };
  switch (data.type->id()) {
      // clang-format off
    case arrow::Type::INT32: case arrow::Type::DATE32: return each(int32_t{}, int64_t{});
    case arrow::Type::INT64: case arrow::Type::TIME64: case arrow::Type::TIMESTAMP:
      return each(int64_t{}, int64_t{});
    case arrow::Type::FLOAT: return each(float{}, double{});
    case arrow::Type::DOUBLE: return each(double{}, double{});
    default: return std::nullopt;
      // clang-format on
  }
}

// One sort field of a batch. Numbers and texts without a transform make no iceberg::Value.
class FieldKeys {
 public:
  FieldKeys(const iceberg::SortField& field, ColumnView column)
      : field_(field), column_(std::move(column)) {
    if (field.transform.kind == iceberg::Transform::Kind::kIdentity) words_ = OrderedWords(column_);
    if (words_) {
      most_bytes_ = column_.array().length() * 9;
      return;
    }
    const bool is_text = arrow::is_binary_like(column_.array().type_id());
    if (field.transform.kind == iceberg::Transform::Kind::kIdentity && is_text) {
      const auto& texts = static_cast<const arrow::BinaryArray&>(column_.array());
      const int64_t bytes = texts.total_values_length();
      // A zero byte needs an escape.
      if (bytes == 0 ||
          std::memchr(texts.raw_data() + texts.value_offset(0), 0, bytes) == nullptr) {
        texts_ = &texts;
        most_bytes_ = bytes + texts.length() * 3;
        return;
      }
    }
    starts_.push_back(0);
    for (int64_t row = 0; row < column_.array().length(); ++row) {
      AppendKey(field.transform.Apply(column_.type(), column_.At(row)), field.descending,
                field.nulls_first, others_);
      starts_.push_back(others_.size());
    }
    most_bytes_ = std::ssize(others_);
  }

  int64_t most_bytes() const { return most_bytes_; }

  // Writes what AppendKey would, and returns its end.
  char* Write(int64_t row, char* out) const {
    if (!starts_.empty()) return std::copy(&others_[starts_[row]], &others_[starts_[row + 1]], out);
    if (column_.array().IsNull(row)) {
      *out = field_.nulls_first ? '\0' : '\2';
      return out + 1;
    }
    *out++ = '\1';
    if (words_) return PutBigEndian(field_.descending ? ~(*words_)[row] : (*words_)[row], 8, out);
    char* end = std::fill_n(std::ranges::copy(texts_->GetView(row), out).out, 2, '\0');
    for (; field_.descending && out < end; ++out) *out = static_cast<char>(~*out);
    return end;
  }

 private:
  const iceberg::SortField& field_;
  ColumnView column_;
  int64_t most_bytes_ = 0;
  // It has one of these three.
  std::optional<std::vector<uint64_t>> words_;
  const arrow::BinaryArray* texts_ = nullptr;
  std::string others_;
  std::vector<size_t> starts_;  // In `others_`.
};

// Writes the highest bit of each column's word, then the next, and so on.
class Interleaver {
 public:
  explicit Interleaver(size_t columns) : columns_(columns) {
    for (size_t byte = 0; columns > 0 && columns <= 8 && byte < spread_.size(); ++byte) {
      for (size_t bit = 0; bit < 8; ++bit) spread_[byte] |= (byte >> bit & 1) << (bit * columns);
    }
  }

  // `words` has each column's rows. Returns the end of what it has written.
  char* Write(std::span<const std::vector<uint64_t>> words, int64_t row, char* out) const {
    if (columns_ > 8) return WriteBitByBit(words, row, out);
    uint64_t parts[8] = {};
    for (const std::vector<uint64_t>& column : words) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i)
        parts[i] = parts[i] << 1 | spread_[column[row] >> (56 - 8 * i) & 0xff];
    }
    for (const uint64_t part : parts) out = PutBigEndian(part, columns_, out);
    return out;
  }

 private:
  static char* WriteBitByBit(std::span<const std::vector<uint64_t>> words, int64_t row, char* out) {
    unsigned byte = 1;
    for (int bit = 63; bit >= 0; --bit) {
      for (const std::vector<uint64_t>& column : words) {
        byte = byte << 1 | (column[row] >> bit & 1);
        if (byte >= 256) *out++ = static_cast<char>(std::exchange(byte, 1));
      }
    }
    return out;
  }

  const size_t columns_;
  // By byte: its bits, with room between them for those of the other columns.
  std::array<uint64_t, 256> spread_{};
};

// `write` puts a row's key at a place, and returns the key's end.
template <class Write>
Result<Column> KeyColumn(int64_t rows, int64_t most_bytes, const Write& write) {
  if (most_bytes > INT32_MAX) return TooLarge("a batch has more than 2 GB of sort keys");
  const Bytes offsets = FIRN_TRY(FromArrow(arrow::AllocateBuffer((rows + 1) * 4)));
  const Bytes keys = FIRN_TRY(FromArrow(arrow::AllocateBuffer(most_bytes + 8)));
  auto* ends = offsets->mutable_data_as<int32_t>();
  char* const first = keys->mutable_data_as<char>();
  ends[0] = 0;
  for (int64_t row = 0; row < rows; ++row)
    ends[row + 1] = static_cast<int32_t>(write(row, first + ends[row]) - first);
  return std::make_shared<arrow::BinaryArray>(rows, offsets, keys);
}

}  // namespace

std::string Arrangement::FilePrefix() const {
  return kind == Kind::kZOrder ? fmt::format("{}{}-", kZOrderPrefix, order.id) : "firn-";
}

int64_t Arrangement::MarkOf(const iceberg::DataFile& file) {
  std::string_view name = LastSegment(file.path);
  if (!Consume(name, kZOrderPrefix)) return file.sort_order_id.value_or(0);
  return -std::max<int64_t>(0, ParseInt(Cut(name, '-').first).value_or(0));
}

std::vector<uint64_t> SortKeys::Scale::Of(const ColumnView& column,
                                          const iceberg::Transform& transform) const {
  const auto scaled = [&](uint64_t word) {
    uint64_t product = 0;
    return __builtin_mul_overflow(word - std::min(word, least), factor, &product) ? UINT64_MAX
                                                                                  : product;
  };
  const arrow::Array& array = column.array();
  std::optional<std::vector<uint64_t>> plain;
  if (transform.kind == iceberg::Transform::Kind::kIdentity) plain = OrderedWords(column);
  const bool has_words = plain.has_value();
  std::vector<uint64_t> words =
      has_words ? *std::move(plain) : std::vector<uint64_t>(array.length());
  std::string key;
  for (int64_t row = 0; row < array.length(); ++row) {
    if (!has_words) {
      key.clear();
      AppendKey(transform.Apply(column.type(), column.At(row)), false, true, key);
      words[row] = WordAt(key, shared_bytes);
    }
    words[row] = array.IsNull(row) ? 0 : scaled(words[row]);
  }
  return words;
}

SortKeys::Scale SortKeys::ScaleOf(const iceberg::SortField& field, const iceberg::Type& type,
                                  std::span<const ScanTask> inputs) {
  ColumnStats all;
  for (const ScanTask& input : inputs) {
    const auto range = iceberg::ColumnRange::Of(input.data->file, field.source_id, type);
    // A file has no uuid bounds if its values are spread widely.
    if (iceberg::IsNull(range.upper) && type.id == iceberg::TypeId::kUuid && !range.only_nulls) {
      all = {};
      break;
    }
    if (iceberg::IsNull(range.upper)) continue;
    all.Add({.lower = field.transform.Apply(type, range.lower),
             .upper = field.transform.Apply(type, range.upper)});
  }
  if (field.transform.kind == iceberg::Transform::Kind::kBucket) {
    all = {.lower = int64_t{0}, .upper = int64_t{field.transform.width}};
  }
  if (iceberg::IsNull(all.lower)) return {1};  // Past the byte that says it is not null.
  const std::string lower = KeyOf(all.lower);
  const std::string upper = KeyOf(all.upper);
  // Only whole words are passed over in a number, so that 255 and 256 keep their distance.
  size_t shared = std::ranges::mismatch(lower, upper).in1 - lower.begin();
  if (!std::holds_alternative<std::string>(all.lower)) {
    shared = std::holds_alternative<Int128>(all.lower) && shared > 8 ? 9 : 1;
  }
  const uint64_t least = WordAt(lower, shared);
  return {shared, least, UINT64_MAX / std::max<uint64_t>(WordAt(upper, shared) - least, 1)};
}

SortKeys::SortKeys(Arrangement arrangement, const iceberg::Schema& schema,
                   std::span<const ScanTask> inputs)
    : arrangement_(std::move(arrangement)), schema_(&schema) {
  // A column that is not stored is null in every row.
  std::erase_if(arrangement_.order.fields,
                [&](const auto& field) { return schema.Find(field.source_id) == nullptr; });
  if (arrangement_.kind != Arrangement::Kind::kZOrder) return;
  for (const iceberg::SortField& field : arrangement_.order.fields) {
    scales_.push_back(ScaleOf(field, schema.Find(field.source_id)->type, inputs));
  }
}

Result<Batch> SortKeys::AddTo(const Batch& batch) const {
  const std::vector<iceberg::SortField>& fields = arrangement_.order.fields;
  Batch plain = batch;
  for (int i = 0; i < batch->num_columns(); ++i) {
    if (!std::ranges::contains(fields, schema_->fields[i].id, &iceberg::SortField::source_id))
      continue;
    const Column values = FIRN_TRY(Decoded(batch->column(i)));
    plain = FIRN_TRY(FromArrow(plain->SetColumn(i, arrow::field("", values->type()), values)));
  }
  const int64_t rows = batch->num_rows();
  std::vector<FieldKeys> sorted;
  std::vector<std::vector<uint64_t>> scaled;
  int64_t most_bytes = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const ColumnView column = FIRN_TRY(ColumnView::Of(*plain, *schema_, fields[i].source_id));
    if (scales_.empty()) {
      most_bytes += sorted.emplace_back(fields[i], column).most_bytes();
    } else {
      scaled.push_back(scales_[i].Of(column, fields[i].transform));
      most_bytes += rows * 8;
    }
  }
  const Interleaver interleaver(scaled.size());
  const Column keys = FIRN_TRY(KeyColumn(rows, most_bytes, [&](int64_t row, char* out) {
    for (const FieldKeys& field : sorted) out = field.Write(row, out);
    return scaled.empty() ? out : interleaver.Write(scaled, row, out);
  }));
  return FromArrow(batch->AddColumn(batch->num_columns(), "key", keys));
}

}  // namespace firn::table

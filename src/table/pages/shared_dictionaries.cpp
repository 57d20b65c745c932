#include "table/pages/shared_dictionaries.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/util/bitmap_ops.h>

#include "table/pages/stored_column.h"

namespace firn::table {
namespace {

constexpr size_t kMostEntries = size_t{1} << 16;
constexpr int64_t kLookUpsAhead = 16;

size_t ByteWidth(const arrow::DataType& type) { return std::max(type.byte_width(), 0); }

Batch WithColumns(const arrow::RecordBatch& batch, arrow::ArrayVector columns) {
  arrow::FieldVector fields = batch.schema()->fields();
  for (size_t i = 0; i < fields.size(); ++i) fields[i] = fields[i]->WithType(columns[i]->type());
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), batch.num_rows(),
                                  std::move(columns));
}

// An array with the nulls of `column`, whose values are yet to be written.
Result<std::shared_ptr<arrow::ArrayData>> Blank(const arrow::Array& column,
                                                const std::shared_ptr<arrow::DataType>& type) {
  Bytes validity;
  if (column.null_count() > 0) {
    validity = FIRN_TRY(FromArrow(arrow::internal::CopyBitmap(arrow::default_memory_pool(),
                                                              column.null_bitmap_data(),
                                                              column.offset(), column.length())));
  }
  const Bytes values =
      FIRN_TRY(FromArrow(arrow::AllocateBuffer(column.length() * type->byte_width())));
  return arrow::ArrayData::Make(type, column.length(), {validity, values}, column.null_count());
}

}  // namespace

bool SharedDictionaries::LookUp(const arrow::Array& values, Dictionary& dictionary,
                                uint16_t* numbers) {
  const size_t width = ByteWidth(*values.type());
  const char* fixed =
      values.data()->GetValues<char>(1, values.offset() * static_cast<int64_t>(width));
  const auto value_at = [&](int64_t i) {
    return width > 0 ? std::string_view(fixed + i * width, width)
                     : static_cast<const arrow::BinaryArray&>(values).GetView(i);
  };
  for (int64_t i = 0; i < values.length(); ++i) {
    if (i + kLookUpsAhead < values.length()) dictionary.Expect(value_at(i + kLookUpsAhead));
    numbers[i] = values.IsValid(i) ? static_cast<uint16_t>(dictionary.IndexOf(value_at(i))) : 0;
    if (dictionary.size() > kMostEntries) return false;
  }
  return true;
}

Result<Column> SharedDictionaries::Number(const arrow::Array& column, Numbering& numbering) {
  const auto data = FIRN_TRY(Blank(column, arrow::uint16()));
  auto* out = data->GetMutableValues<uint16_t>(1);
  const std::shared_ptr<arrow::ArrayData>& entries = column.data()->dictionary;
  if (!entries) return LookUp(column, numbering.dictionary, out) ? arrow::MakeArray(data) : nullptr;
  if (std::exchange(numbering.followed, entries) != entries) {
    numbering.numbers.assign(entries->length + 1, 0);
    if (!LookUp(*arrow::MakeArray(entries), numbering.dictionary, numbering.numbers.data()))
      return nullptr;
  }
  // A null's index may be anything.
  const auto last = static_cast<uint32_t>(entries->length);
  const uint16_t* numbers = numbering.numbers.data();
  for (const uint32_t index : std::span(column.data()->GetValues<uint32_t>(1), column.length()))
    *out++ = numbers[std::min(index, last)];
  return arrow::MakeArray(data);
}

Result<Batch> SharedDictionaries::Number(const Batch& batch) {
  arrow::ArrayVector columns = batch->columns();
  int64_t bytes = 0;
  for (int i = 0; i < batch->num_columns(); ++i) {
    if (const auto& entries = columns[i]->data()->dictionary; entries && !chosen_)
      columns_.try_emplace(i, entries->type, Dictionary(ByteWidth(*entries->type)));
    const auto numbered = columns_.find(i);
    if (numbered == columns_.end()) {
      columns[i] = FIRN_TRY(Decoded(columns[i]));
      continue;
    }
    columns[i] = FIRN_TRY(Number(*columns[i], numbered->second));
    bytes += static_cast<int64_t>(numbered->second.dictionary.MemoryBytes());
  }
  chosen_ = true;
  if (bytes > memory_ || std::ranges::contains(columns, nullptr)) return DropFullest();
  return WithColumns(*batch, std::move(columns));
}

// With it go those that would be next.
Failure SharedDictionaries::DropFullest() {
  size_t most = 0;
  for (const auto& [i, each] : columns_) most = std::max(most, each.dictionary.size());
  std::erase_if(columns_,
                [&](const auto& each) { return each.second.dictionary.size() * 4 >= most * 3; });
  return Coded(kDictionaryFull, TooLarge("a column has too many values for a dictionary"));
}

void SharedDictionaries::GiveUp() {
  chosen_ = true;
  columns_.clear();
}

Result<Column> SharedDictionaries::EntriesOf(const Numbering& numbering) {
  const Dictionary& dictionary = numbering.dictionary;
  const auto size = static_cast<int64_t>(dictionary.size());
  if (ByteWidth(*numbering.type) > 0) {
    const Bytes values = FIRN_TRY(
        FromArrow(arrow::Buffer(dictionary.plain()).CopySlice(0, std::ssize(dictionary.plain()))));
    return arrow::MakeArray(arrow::ArrayData::Make(numbering.type, size, {nullptr, values}, 0));
  }
  arrow::BinaryBuilder texts;
  for (uint32_t i = 0; i < dictionary.size(); ++i)
    FIRN_TRY(FromArrow(texts.Append(dictionary.Entry(i))));
  return Retyped(*FIRN_TRY(FromArrow(texts.Finish())), numbering.type);
}

Result<Batch> SharedDictionaries::Restore(const Batch& batch) {
  arrow::ArrayVector columns = batch->columns();
  for (auto& [i, numbering] : columns_) {
    if (!numbering.entries) numbering.entries = FIRN_TRY(EntriesOf(numbering));
    const auto data =
        FIRN_TRY(Blank(*columns[i], arrow::dictionary(arrow::int32(), numbering.type)));
    std::copy_n(columns[i]->data()->GetValues<uint16_t>(1), data->length,
                data->GetMutableValues<uint32_t>(1));
    data->dictionary = numbering.entries->data();
    columns[i] = arrow::MakeArray(data);
  }
  return WithColumns(*batch, std::move(columns));
}

}  // namespace firn::table

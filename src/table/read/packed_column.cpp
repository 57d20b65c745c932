#include "table/read/packed_column.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/util/bitmap_ops.h>
#include <arrow/util/byte_size.h>

#include "base/vectorised.h"

namespace firn::table {
namespace {

constexpr int64_t kPieceOverheadBytes = 512;

// The bytes of each value if they are integers that fit 64 bits, and else 0.
int IntegerWidthOf(const arrow::DataType& type) {
  using enum arrow::Type::type;
  if (type.id() == DECIMAL128)
    return static_cast<const arrow::DecimalType&>(type).precision() <= 18 ? 16 : 0;
  constexpr arrow::Type::type kIntegers[] = {INT32, INT64, DATE32, TIME64, TIMESTAMP, DICTIONARY};
  return std::ranges::contains(kIntegers, type.id()) ? type.byte_width() : 0;
}

template <class Wide>
FIRN_VECTORISED std::pair<int64_t, int64_t> LeastAndGreatest(const Wide* values, int64_t count) {
  int64_t least = INT64_MAX;
  int64_t greatest = INT64_MIN;
  for (int64_t i = 0; i < count; ++i) {
    least = std::min(least, static_cast<int64_t>(values[i]));
    greatest = std::max(greatest, static_cast<int64_t>(values[i]));
  }
  return {least, greatest};
}

// The sums wrap round.
template <class From, class To>
FIRN_VECTORISED void AddToEach(const From* __restrict from, int64_t count, uint64_t addend,
                               To* __restrict to) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = static_cast<To>(static_cast<int64_t>(static_cast<uint64_t>(from[i]) + addend));
}

// Calls `work` with a value of the type of a column's integers, and one of their packed type.
template <class Work>
void WithWidths(int wide, int packed, Work work) {
  const auto with = [&](auto value) {
    if (packed == 1) work(value, uint8_t{});
    if (packed == 2) work(value, uint16_t{});
    if (packed == 4) work(value, uint32_t{});
    if (packed == 8) work(value, uint64_t{});
  };
  if (wide == 4) with(int32_t{});
  if (wide == 8) with(int64_t{});
  if (wide == 16) with(Int128{});
}

// Null if no row is null.
Result<std::shared_ptr<arrow::Buffer>> CopyValidity(const arrow::ArrayData& data, int64_t offset,
                                                    int64_t count) {
  if (data.GetNullCount() == 0) return nullptr;
  return FromArrow(arrow::internal::CopyBitmap(
      arrow::default_memory_pool(), data.buffers[0]->data(), data.offset + offset, count));
}

}  // namespace

void PackedColumn::CountDictionary(const std::shared_ptr<arrow::ArrayData>& entries) {
  if (!entries || (!pieces_.empty() && pieces_.back().data->dictionary == entries)) return;
  bytes_ += arrow::util::TotalBufferSize(*entries);
  if (entries->type->byte_width() > 0) return;
  const auto* offsets = entries->GetValues<int32_t>(1);
  for (int64_t i = 0; i < entries->length; ++i)
    row_bytes_ = std::max<int64_t>(row_bytes_, offsets[i + 1] - offsets[i]);
}

Status PackedColumn::Append(const arrow::Array& rows) {
  const arrow::ArrayData& data = *rows.data();
  const int64_t count = data.length;
  if (count == 0) return {};
  Piece piece{{end_, end_ + count}};
  if (const int wide = IntegerWidthOf(*data.type); wide == 0) {
    piece.data = FIRN_TRY(FromArrow(arrow::Concatenate({arrow::MakeArray(rows.data())})))->data();
    bytes_ += arrow::util::TotalBufferSize(*piece.data);
  } else {
    WithWidths(wide, 1, [&]<class Wide>(Wide, auto) {
      const auto [least, greatest] = LeastAndGreatest(data.GetValues<Wide>(1), count);
      const uint64_t range = static_cast<uint64_t>(greatest) - static_cast<uint64_t>(least);
      piece.base = least;
      for (piece.width = 1; piece.width < 8 && range >> (8 * piece.width) != 0;) piece.width *= 2;
    });
    const std::shared_ptr<arrow::Buffer> values =
        FIRN_TRY(FromArrow(arrow::AllocateBuffer(count * piece.width)));
    WithWidths(wide, piece.width, [&]<class Wide, class Packed>(Wide, Packed) {
      AddToEach(data.GetValues<Wide>(1), count, -static_cast<uint64_t>(piece.base),
                values->mutable_data_as<Packed>());
    });
    const auto validity = FIRN_TRY(CopyValidity(data, 0, count));
    piece.data = arrow::ArrayData::Make(data.type, count, {validity, values}, rows.null_count());
    piece.data->dictionary = data.dictionary;
    CountDictionary(data.dictionary);
    bytes_ += values->size() + (validity ? validity->size() : 0);
  }
  bytes_ += kPieceOverheadBytes;
  end_ += count;
  pieces_.push_back(std::move(piece));
  return {};
}

const PackedColumn::Piece& PackedColumn::PieceOf(int64_t row) const {
  return *std::ranges::upper_bound(pieces_, row, {},
                                   [](const Piece& piece) { return piece.rows.end; });
}

Result<Column> PackedColumn::Unpack(RowRange rows) const {
  const Piece& piece = PieceOf(rows.start);
  const arrow::ArrayData& packed = *piece.data;
  const int64_t offset = rows.start - piece.rows.start;
  if (piece.width == 0) return arrow::MakeArray(packed.Slice(offset, rows.size()));
  const int wide = packed.type->byte_width();
  const std::shared_ptr<arrow::Buffer> values =
      FIRN_TRY(FromArrow(arrow::AllocateBuffer(rows.size() * wide)));
  WithWidths(wide, piece.width, [&]<class Wide, class Packed>(Wide, Packed) {
    AddToEach(packed.GetValues<Packed>(1) + offset, rows.size(), piece.base,
              values->mutable_data_as<Wide>());
  });
  const auto validity = FIRN_TRY(CopyValidity(packed, offset, rows.size()));
  const auto data = arrow::ArrayData::Make(packed.type, rows.size(), {validity, values});
  data->dictionary = packed.dictionary;
  return arrow::MakeArray(data);
}

}  // namespace firn::table

#include "table/pages/row_packer.h"

#include <algorithm>
#include <ranges>

#include <arrow/array.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/util/bitmap_generate.h>

#include "table/pages/gather.h"

namespace firn::table {
namespace {

constexpr size_t kLeastPackedColumns = 4;

// Copies values of `width` bytes, which lie at the given distances from each other.
void CopySpaced(const uint8_t* from, int64_t from_step, uint8_t* to, int64_t to_step, int64_t width,
                int64_t count) {
  WithWidth(width, [=](auto bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
  });
}

}  // namespace

std::optional<RowPacker> RowPacker::For(std::shared_ptr<arrow::Schema> schema) {
  RowPacker packer;
  arrow::FieldVector fields(1);
  for (int i = 0; i < schema->num_fields(); ++i) {
    const arrow::DataType& type = *schema->field(i)->type();
    if (Gatherer::ReadsInPlace(type) && type.byte_width() > 0 && type.byte_width() <= 16) {
      packer.members_.push_back({i, type.byte_width()});
    } else {
      packer.others_.push_back(i);
      fields.push_back(schema->field(i));
    }
  }
  if (packer.members_.size() < kLeastPackedColumns) return std::nullopt;
  packer.row_bytes_ = arrow::bit_util::BytesForBits(std::ssize(packer.members_));
  for (Member& member : packer.members_)
    member.offset = std::exchange(packer.row_bytes_, packer.row_bytes_ + member.width);
  fields[0] =
      arrow::field("rows", arrow::fixed_size_binary(static_cast<int32_t>(packer.row_bytes_)));
  packer.packed_schema_ = arrow::schema(std::move(fields));
  packer.schema_ = std::move(schema);
  return packer;
}

int64_t RowPacker::RowsInCache() const {
  return std::max<int64_t>(64, 16 * kKiB / row_bytes_ / 8 * 8);
}

Result<Batch> RowPacker::Pack(const arrow::RecordBatch& batch) {
  const int64_t rows = batch.num_rows();
  const std::shared_ptr<arrow::Buffer> packed =
      FIRN_TRY(FromArrow(arrow::AllocateBuffer(rows * row_bytes_)));
  const arrow::ArrayDataVector& data = batch.column_data();
  for (int64_t first = 0; first < rows; first += RowsInCache()) {
    const int64_t count = std::min(RowsInCache(), rows - first);
    uint8_t* out = packed->mutable_data() + first * row_bytes_;
    std::memset(out, 0, count * row_bytes_);
    for (const auto [i, member] : std::views::enumerate(members_)) {
      const arrow::ArrayData& column = *data[member.column];
      const int64_t start = column.offset + first;
      CopySpaced(column.GetValues<uint8_t>(1, start * member.width), member.width,
                 out + member.offset, row_bytes_, member.width, count);
      if (column.GetNullCount() == 0) continue;
      member.has_nulls = true;
      const uint8_t* validity = column.buffers[0]->data();
      uint8_t* flags = out + i / 8;
      for (int64_t row = 0; row < count; ++row, flags += row_bytes_)
        *flags |=
            static_cast<uint8_t>((arrow::bit_util::GetBit(validity, start + row) ? 0 : 1) << i % 8);
    }
  }
  arrow::ArrayDataVector columns{
      arrow::ArrayData::Make(packed_schema_->field(0)->type(), rows, {nullptr, packed}, 0)};
  for (const int column : others_) columns.push_back(data[column]);
  return arrow::RecordBatch::Make(packed_schema_, rows, std::move(columns));
}

Result<Batch> RowPacker::Unpack(const arrow::RecordBatch& batch) const {
  const int64_t rows = batch.num_rows();
  arrow::ArrayDataVector columns(members_.size() + batch.num_columns() - 1);
  for (int i = 1; i < batch.num_columns(); ++i) columns[others_[i - 1]] = batch.column_data(i);
  for (const Member& member : members_) {
    arrow::BufferVector buffers{nullptr,
                                FIRN_TRY(FromArrow(arrow::AllocateBuffer(rows * member.width)))};
    if (member.has_nulls) buffers[0] = FIRN_TRY(FromArrow(arrow::AllocateEmptyBitmap(rows)));
    columns[member.column] =
        arrow::ArrayData::Make(schema_->field(member.column)->type(), rows, std::move(buffers));
  }
  const arrow::ArrayData& packed = *batch.column_data()[0];
  for (int64_t first = 0; first < rows; first += RowsInCache()) {
    const int64_t count = std::min(RowsInCache(), rows - first);
    const auto* in = packed.GetValues<uint8_t>(1, (packed.offset + first) * row_bytes_);
    for (const auto [i, member] : std::views::enumerate(members_)) {
      const arrow::BufferVector& buffers = columns[member.column]->buffers;
      CopySpaced(in + member.offset, row_bytes_, buffers[1]->mutable_data() + first * member.width,
                 member.width, member.width, count);
      if (!member.has_nulls) continue;
      arrow::internal::GenerateBitsUnrolled(
          buffers[0]->mutable_data(), first, count,
          [in, at = i / 8, bit = i % 8, step = row_bytes_]() mutable {
            return (in[std::exchange(at, at + step)] >> bit & 1) == 0;
          });
    }
  }
  std::shared_ptr<arrow::Schema> schema = schema_;
  if (std::ssize(columns) < schema->num_fields())
    schema = FIRN_TRY(FromArrow(schema->RemoveField(schema->num_fields() - 1)));
  return arrow::RecordBatch::Make(std::move(schema), rows, std::move(columns));
}

}  // namespace firn::table

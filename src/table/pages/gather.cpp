#include "table/pages/gather.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/util/bitmap_generate.h>

namespace firn::table {
namespace {

// Nearly every read misses the cache, so each is asked for this many rows early.
constexpr size_t kAhead = 32;
constexpr size_t kCacheLineBytes = 64;

bool IsText(const arrow::DataType& type) { return arrow::is_binary_like(type.id()); }

}  // namespace

bool Gatherer::ReadsInPlace(const arrow::DataType& type) {
  return IsText(type) || (type.byte_width() > 0 && type.id() != arrow::Type::EXTENSION &&
                          type.id() != arrow::Type::DICTIONARY);
}

Result<Gatherer> Gatherer::Make(std::vector<Column> parts, const RowOrder& order) {
  Gatherer gatherer;
  gatherer.order_ = &order;
  const arrow::DataType& type = *parts[0]->type();
  const bool in_place = ReadsInPlace(type);
  for (int64_t rows = 0; const Column& column : parts) {
    Part& part = gatherer.parts_.emplace_back();
    part.first_row = std::exchange(rows, rows + column->length());
    if (!in_place) continue;
    const arrow::ArrayData& data = *column->data();
    part.values = data.GetValues<char>(1, data.offset * (IsText(type) ? 4 : type.byte_width()));
    if (IsText(type)) part.texts = data.GetValues<char>(2, 0);
    gatherer.has_nulls_ = gatherer.has_nulls_ || column->null_count() > 0;
  }
  if (!in_place) parts = {FIRN_TRY(FromArrow(arrow::Concatenate(parts)))};
  gatherer.columns_ = std::move(parts);
  return gatherer;
}

Result<std::shared_ptr<arrow::Buffer>> Gatherer::TakeValidity(
    std::span<const uint64_t> places) const {
  if (!has_nulls_) return nullptr;
  auto validity = FIRN_TRY(FromArrow(arrow::AllocateEmptyBitmap(std::ssize(places))));
  arrow::internal::GenerateBitsUnrolled(
      validity->mutable_data(), 0, std::ssize(places), [&, next = places.begin()]() mutable {
        const uint64_t place = *next++;
        return columns_[order_->BatchOf(place)]->IsValid(order_->RowOf(place));
      });
  return validity;
}

template <class Width>
void Gatherer::TakeValues(std::span<const uint64_t> places, Width width, char* out) const {
  const auto address = [&](uint64_t place) {
    return parts_[order_->BatchOf(place)].values + order_->RowOf(place) * width;
  };
  for (size_t i = 0; i < places.size(); ++i) {
    if (i + kAhead < places.size()) {
      const char* later = address(places[i + kAhead]);
      __builtin_prefetch(later);
      if (width > 8) __builtin_prefetch(later + std::min<size_t>(width - 1, kCacheLineBytes));
    }
    std::memcpy(out + i * width, address(places[i]), width);
  }
}

Status Gatherer::TakeTexts(std::span<const uint64_t> places, arrow::ArrayData& taken) const {
  const auto offsets_at = [&](uint64_t place) {
    return reinterpret_cast<const int32_t*>(parts_[order_->BatchOf(place)].values) +
           order_->RowOf(place);
  };
  std::vector<const char*> starts(places.size());
  taken.buffers.push_back(FIRN_TRY(FromArrow(arrow::AllocateBuffer((taken.length + 1) * 4))));
  auto* offsets = taken.buffers[1]->mutable_data_as<int32_t>();
  int64_t end = offsets[0] = 0;
  for (size_t i = 0; i < places.size(); ++i) {
    if (i + kAhead < places.size()) __builtin_prefetch(offsets_at(places[i + kAhead]));
    const int32_t* from = offsets_at(places[i]);
    starts[i] = parts_[order_->BatchOf(places[i])].texts + from[0];
    end += from[1] - from[0];
    offsets[i + 1] = static_cast<int32_t>(end);
  }
  if (end > INT32_MAX) return TooLarge("a batch has more than 2 GB of text in one column");
  taken.buffers.push_back(FIRN_TRY(FromArrow(arrow::AllocateBuffer(end))));
  char* texts = taken.buffers[2]->mutable_data_as<char>();
  for (size_t i = 0; i < places.size(); ++i) {
    if (i + kAhead < places.size()) __builtin_prefetch(starts[i + kAhead]);
    std::copy_n(starts[i], offsets[i + 1] - offsets[i], texts + offsets[i]);
  }
  return {};
}

Result<Column> Gatherer::Take(std::span<const uint64_t> places) const {
  const std::shared_ptr<arrow::DataType>& type = columns_[0]->type();
  if (!ReadsInPlace(*type)) {
    std::vector<int64_t> rows(places.size());
    std::ranges::transform(places, rows.begin(), [&](uint64_t place) {
      return parts_[order_->BatchOf(place)].first_row + order_->RowOf(place);
    });
    const arrow::Int64Array picks(std::ssize(places), arrow::Buffer::FromVector(std::move(rows)));
    return FromArrow(
        arrow::compute::Take(*columns_[0], picks, arrow::compute::TakeOptions::NoBoundsCheck()));
  }
  const auto taken =
      arrow::ArrayData::Make(type, std::ssize(places), {FIRN_TRY(TakeValidity(places))});
  if (IsText(*type)) {
    FIRN_TRY(TakeTexts(places, *taken));
    return arrow::MakeArray(taken);
  }
  const int64_t width = type->byte_width();
  taken->buffers.push_back(FIRN_TRY(FromArrow(arrow::AllocateBuffer(taken->length * width))));
  char* out = taken->buffers[1]->mutable_data_as<char>();
  WithWidth(width, [&](auto bytes) { TakeValues(places, bytes, out); });
  return arrow::MakeArray(taken);
}

}  // namespace firn::table

#include "table/index/key_set.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "table/read/row_reader.h"

namespace firn::table {
namespace {

constexpr int64_t kBytesPerSortedKey = 64;  // Besides its own.
constexpr int64_t kMostPartBytes = 256 * kMiB;

// A part while it grows.
struct GrowingPart {
  std::string_view LastKey() const { return std::string_view(bytes).substr(ends[ends.size() - 2]); }

  Batch Finish() && {
    const int64_t count = std::ssize(last_rows);
    using arrow::Buffer;
    return arrow::RecordBatch::Make(
        arrow::schema({arrow::field("", arrow::int64()), arrow::field("", arrow::binary())}), count,
        {std::make_shared<arrow::Int64Array>(count, Buffer::FromVector(std::move(last_rows))),
         std::make_shared<arrow::BinaryArray>(count, Buffer::FromVector(std::move(ends)),
                                              Buffer::FromString(std::move(bytes)))});
  }

  std::string bytes;
  std::vector<int32_t> ends{0};
  std::vector<int64_t> last_rows;
};

}  // namespace

KeySet::KeySet(Resources resources)
    : resources_(std::move(resources)),
      sorter_(std::make_unique<Sorter>(
          Resources{resources_.threads, resources_.memory / 2, resources_.scratch})),
      parts_(resources_.scratch, resources_.memory / 4) {}

Status KeySet::Add(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                   std::span<const int32_t> key) {
  const Keys keys = FIRN_TRY(Keys::Of(batch, schema, key));
  filter_.Add(keys);
  std::vector<int64_t> with_null;
  const auto has_nulls = [](const ColumnView& each) { return each.array().null_count() > 0; };
  for (int64_t row = 0; row < batch.num_rows() && std::ranges::any_of(keys.columns(), has_nulls);
       ++row) {
    if (keys.HasNull(row)) with_null.push_back(row);
  }
  const int64_t first = std::exchange(rows_, rows_ + batch.num_rows());
  const Batch keyed = FIRN_TRY(KeyRows::Of(batch, schema, {{std::from_range, key}}, first));
  return sorter_->Add(FIRN_TRY(Without(keyed, with_null)));
}

Status KeySet::Sort(const std::function<void(int64_t)>& superseded) {
  const int64_t part_bytes = std::min(resources_.memory / 4, kMostPartBytes);
  GrowingPart part;
  const auto take = [&](const Batch& sorted) -> Status {
    const KeyRows rows(*sorted);
    for (int64_t row = 0; row < sorted->num_rows(); ++row) {
      const IndexEntry entry = rows[row];
      if (!part.last_rows.empty() && part.LastKey() == entry.key) {
        if (superseded) superseded(std::min(part.last_rows.back(), entry.position));
        part.last_rows.back() = std::max(part.last_rows.back(), entry.position);
        continue;
      }
      if (std::ssize(part.bytes) + std::ssize(part.last_rows) * kBytesPerSortedKey > part_bytes)
        FIRN_TRY(parts_.Add(std::exchange(part, {}).Finish()));
      part.ends.push_back(static_cast<int32_t>(part.bytes.append(entry.key).size()));
      part.last_rows.push_back(entry.position);
      ++size_;
    }
    return {};
  };
  FIRN_TRY(std::exchange(sorter_, nullptr)->Drain(take, true));
  return part.last_rows.empty() ? Status() : parts_.Add(std::move(part).Finish());
}

Status KeySet::ForEachPart(const std::function<Status(const Part&)>& visit) const {
  return parts_.Replay([&](const Batch& part) {
    const auto count = static_cast<size_t>(part->num_rows());
    const arrow::BinaryArray bytes(part->column_data(1));
    std::vector<std::string_view> keys(count);
    for (auto [row, key] : std::views::enumerate(keys)) key = bytes.GetView(row);
    return visit({keys, {part->column_data(0)->GetValues<int64_t>(1), count}});
  });
}

}  // namespace firn::table

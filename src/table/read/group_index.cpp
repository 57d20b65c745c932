#include "table/read/group_index.h"

#include <numeric>

#include <parquet/bloom_filter.h>
#include <parquet/exception.h>
#include <parquet/page_index.h>

#include "iceberg/avro.h"
#include "iceberg/pruning.h"
#include "table/read/row_groups.h"

namespace firn::table {
namespace {

constexpr int64_t kMostIndexBytes = 16 * kMiB;
constexpr size_t kMostBloomLookups = 64;
constexpr int64_t kBloomBlockBytes = 32;
// In Thrift, what follows the size in the header of a split-block filter that is hashed with
// xxHash and is not compressed. Parquet defines no other kind.
constexpr std::string_view kBloomHeaderEnd{"\x1c\x1c\0\0\x1c\x1c\0\0\x1c\x1c\0\0\0", 13};
constexpr int64_t kBloomHeaderBytes = 6 + kBloomHeaderEnd.size();

bool IsUsable(const std::optional<parquet::IndexLocation>& place) {
  return place && place->offset > 0 && place->length > 0 && place->length <= kMostIndexBytes;
}

// Whether a stored value, which is what a bloom filter hashes, is in Iceberg's binary form.
bool HasIcebergsBytes(const iceberg::Type& type, parquet::Type::type stored) {
  using enum iceberg::TypeId;
  return type.id != kDecimal && type.id != kBoolean && stored != parquet::Type::INT96 &&
         (type.id != kLong || stored == parquet::Type::INT64);
}

}  // namespace

std::vector<size_t> ValueOrder::Rank(
    size_t count, const std::function<const iceberg::DataFile&(size_t)>& metrics) const {
  std::vector<iceberg::Value> bounds;
  std::vector<bool> only_nulls;
  for (size_t i = 0; i < count; ++i) {
    iceberg::ColumnRange range = iceberg::ColumnRange::Of(metrics(i), field_id, type);
    bounds.push_back(std::move(descending ? range.upper : range.lower));
    only_nulls.push_back(range.only_nulls);
  }
  std::vector<size_t> ranked(count);
  std::ranges::iota(ranked, 0);
  std::ranges::stable_sort(ranked, [&](size_t a, size_t b) -> bool {
    if (only_nulls[a] || only_nulls[b]) return !only_nulls[a];
    if (iceberg::IsNull(bounds[a]) || iceberg::IsNull(bounds[b]))
      return !iceberg::IsNull(bounds[b]);
    return iceberg::Compare(bounds[descending ? b : a], bounds[descending ? a : b]) < 0;
  });
  return ranked;
}

std::string GroupIndex::ReadBytes(int64_t offset, int64_t size) const {
  std::string bytes(size, '\0');
  if (const Status read = object_.ReadAt(offset, bytes); !read)
    throw parquet::ParquetException(read.error().message);
  return bytes;
}

const std::vector<GroupIndex::Page>& GroupIndex::PagesOf(int leaf) {
  const auto [known, is_new] = pages_.try_emplace(leaf);
  if (!is_new) return known->second;
  const auto chunk = group_->ColumnChunk(leaf);
  const auto place = chunk->GetOffsetIndexLocation();
  if (!IsUsable(place)) return known->second;
  const std::string bytes = ReadBytes(place->offset, place->length);
  const auto index =
      parquet::OffsetIndex::Make(bytes.data(), place->length, parquet::default_reader_properties());
  const int64_t size = object_.info().size;
  std::vector<Page> pages;
  for (const auto& [offset, page_bytes, first_row] : index->page_locations()) {
    const bool follows = pages.empty() ? first_row == 0 && offset >= 0
                                       : first_row > pages.back().rows.start &&
                                             offset == pages.back().offset + pages.back().bytes;
    if (!follows || first_row >= group_->num_rows() || page_bytes <= 0 ||
        offset > size - page_bytes)
      return known->second;
    if (!pages.empty()) pages.back().rows.end = first_row;
    pages.push_back({{first_row, group_->num_rows()}, offset, page_bytes});
  }
  // An index that leaves out the last pages would give their rows to the page before.
  int64_t start = chunk->data_page_offset();
  if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0)
    start = std::min(start, chunk->dictionary_page_offset());
  if (!pages.empty() && start >= 0 && pages[0].offset >= start &&
      pages.back().offset + pages.back().bytes - start == chunk->total_compressed_size())
    known->second = std::move(pages);
  return known->second;
}

const std::vector<iceberg::DataFile>& GroupIndex::PageMetricsOf(int leaf, int32_t field_id,
                                                                const iceberg::Type& type) {
  const auto [known, is_new] = metrics_.try_emplace(leaf);
  if (!is_new) return known->second;
  const auto chunk = group_->ColumnChunk(leaf);
  const auto place = chunk->GetColumnIndexLocation();
  // Parquet's library knows which writers ordered which types wrongly, and hides their statistics.
  if (!IsUsable(place) || !chunk->is_stats_set() || PagesOf(leaf).size() < 2) return known->second;
  const std::vector<Page>& pages = PagesOf(leaf);
  const parquet::ColumnDescriptor& column = *group_->schema()->Column(leaf);
  const std::string bytes = ReadBytes(place->offset, place->length);
  const auto index = parquet::ColumnIndex::Make(column, bytes.data(), place->length,
                                                parquet::default_reader_properties());
  if (index->null_pages().size() != pages.size()) return known->second;
  for (size_t i = 0; i < pages.size(); ++i) {
    iceberg::DataFile& metrics = known->second.emplace_back();
    metrics.split_offsets = {pages[i].offset};
    metrics.value_counts = {{field_id, pages[i].rows.size()}};
    if (index->has_null_counts()) metrics.null_counts = {{field_id, index->null_counts().at(i)}};
    // Some writers also mark a page so when they have no bounds for it.
    if (index->null_pages()[i]) continue;
    metrics.lower_bounds = {{field_id, ToBound(index->encoded_min_values().at(i), column, type)}};
    metrics.upper_bounds = {{field_id, ToBound(index->encoded_max_values().at(i), column, type)}};
  }
  return known->second;
}

// Parquet's library would read the whole filter, of which each value needs one block.
bool GroupIndex::BloomFilterAllows(int leaf, const iceberg::Expression& test) const {
  const std::optional<int64_t> offset = group_->ColumnChunk(leaf)->bloom_filter_offset();
  if (!offset || test.op != iceberg::Expression::Op::kIn ||
      test.values.size() > kMostBloomLookups ||
      test.transform.kind != iceberg::Transform::Kind::kIdentity ||
      !HasIcebergsBytes(test.type, group_->schema()->Column(leaf)->physical_type()))
    return true;
  const std::string header = ReadBytes(*offset, kBloomHeaderBytes);
  const size_t end = header.find(kBloomHeaderEnd);
  if (header[0] != '\x15' || end == std::string::npos || end < 2) return true;
  const int64_t size = iceberg::avro::Decoder(std::string_view(header).substr(1, end - 1)).Long();
  if (size <= 0 || size > INT32_MAX || size % kBloomBlockBytes != 0) return true;
  const int64_t start = *offset + static_cast<int64_t>(end + kBloomHeaderEnd.size());
  parquet::BlockSplitBloomFilter block;
  block.Init(kBloomBlockBytes);
  return std::ranges::any_of(test.values, [&](const iceberg::Value& value) {
    if (!iceberg::Fits(test.type, value)) return true;
    const uint64_t hash = block.Hash(std::string_view(iceberg::ToBytes(test.type, value)));
    const auto number = static_cast<int64_t>(((hash >> 32) * (size / kBloomBlockBytes)) >> 32);
    const std::string bits = ReadBytes(start + (number * kBloomBlockBytes), kBloomBlockBytes);
    block.Init(reinterpret_cast<const uint8_t*>(bits.data()), kBloomBlockBytes);
    return block.FindHash(hash);
  });
}

RowRanges GroupIndex::Narrow(const iceberg::Expression& filter, const RowRanges& rows) {
  using Op = iceberg::Expression::Op;
  if (rows.empty() || filter.op == Op::kTrue) return rows;
  if (!filter.IsTest()) {
    // Of a conjunction, the rows that have passed so far. Else those that have failed so far.
    RowRanges left = rows;
    for (const iceberg::Expression& child : filter.children)
      left = filter.op == Op::kAnd ? Narrow(child, left) : Difference(left, Narrow(child, left));
    return filter.op == Op::kAnd ? left : Difference(rows, left);
  }
  const std::optional<int> leaf = LeafStoring(layout_.columns, filter.field_id, filter.type);
  if (!leaf) return rows;
  if (!BloomFilterAllows(*leaf, filter)) return {};
  const std::vector<iceberg::DataFile>& metrics =
      PageMetricsOf(*leaf, filter.field_id, filter.type);
  if (metrics.empty()) return rows;
  const iceberg::Pruner pruner(filter, {});
  const std::vector<Page>& pages = PagesOf(*leaf);
  RowRanges allowed;
  for (size_t i = 0; i < pages.size(); ++i) {
    if (pruner.MayMatch(metrics[i])) AppendRange(allowed, pages[i].rows);
  }
  return Intersection(rows, allowed);
}

RowRanges GroupIndex::FirstPages(const ValueOrder& order, const RowRanges& rows, size_t count) {
  const std::optional<int> leaf = LeafStoring(layout_.columns, order.field_id, order.type);
  if (!leaf) return rows;
  const std::vector<iceberg::DataFile>& metrics = PageMetricsOf(*leaf, order.field_id, order.type);
  if (metrics.empty()) return rows;
  std::vector<RowRange> picked;
  for (const size_t page :
       order.Rank(metrics.size(), [&](size_t i) -> const auto& { return metrics[i]; })) {
    const RowRange range = PagesOf(*leaf)[page].rows;
    if (picked.size() < count && !Intersection(rows, {range}).empty()) picked.push_back(range);
  }
  std::ranges::sort(picked);
  RowRanges first;
  for (const RowRange& range : picked) AppendRange(first, range);
  return Intersection(rows, first);
}

}  // namespace firn::table

#include "table/write/parquet_encoder.h"

#include <chrono>

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/compression.h>
#include <parquet/bloom_filter.h>
#include <parquet/file_writer.h>
#include <parquet/metadata.h>
#include <parquet/page_index.h>
#include <parquet/properties.h>

#include "base/parallel.h"
#include "table/batches/batch_size.h"

namespace firn::table {
namespace {

// Rows wait until there are enough to be worth sharing out between threads. The more columns there
// are, the more it takes for each to stay in the processor's cache for a while.
constexpr int64_t kWaitingBytesPerLeaf = 128 * kKiB;
constexpr int64_t kLeastWaitingBytes = 24 * kMiB;
constexpr int64_t kShredRows = 8192;

Result<PageCodec> CodecOf(const Settings& settings) {
  using arrow::util::Codec;
  std::string name = settings.codec == "none" ? "uncompressed" : settings.codec;
  if (name == "lz4") name = "lz4_raw";  // Parquet has given up the other framings.
  const auto kind = FIRN_TRY(FromArrow(Codec::GetCompressionType(name)));
  if (!settings.codec_level || !Codec::SupportsCompressionLevel(kind)) return PageCodec::Make(kind);
  return PageCodec::Make(kind,
                         std::clamp(*settings.codec_level, *Codec::MinimumCompressionLevel(kind),
                                    *Codec::MaximumCompressionLevel(kind)));
}

const BloomFilter* FilterOf(const Leaf& leaf, const ParquetEncoder::Options& options) {
  const auto& filters = options.settings.bloom_filters;
  const iceberg::TypeId type = leaf.field->type.id;
  if (filters.empty() || type == iceberg::TypeId::kBoolean || type == iceberg::TypeId::kVariant)
    return nullptr;
  const auto found = filters.find(options.schema.NameOf(leaf.field->id));
  return found == filters.end() ? nullptr : &found->second;
}

}  // namespace

struct ParquetEncoder::Footer {
  parquet::SchemaDescriptor columns;
  std::unique_ptr<parquet::FileMetaDataBuilder> builder;
  std::unique_ptr<parquet::PageIndexBuilder> index;
  parquet::IndexLocations filters;
  int32_t groups = 0;
};

ParquetEncoder::ParquetEncoder(Options options)
    : options_(std::move(options)),
      leaves_(LeavesOf(options_.schema)),
      footer_(std::make_unique<Footer>()) {}

ParquetEncoder::~ParquetEncoder() = default;

Status ParquetEncoder::StartGroup(int64_t expected_rows) {
  if (!footer_->builder) {
    while (codecs_.size() < leaves_.size() + options_.resources.threads)
      codecs_.push_back(FIRN_TRY(CodecOf(options_.settings)));
    for (size_t i = 0; i < leaves_.size(); ++i) order_.emplace_back(0, i);
    footer_->columns.Init(ToParquet(options_.schema));
    footer_->builder = parquet::FileMetaDataBuilder::Make(
        &footer_->columns,
        parquet::WriterProperties::Builder().compression(codecs_[0].kind())->build());
    footer_->index = parquet::PageIndexBuilder::Make(&footer_->columns);
    FIRN_TRY(FromArrow(options_.output->Write("PAR1")));
  }
  FIRN_TRY(EndGroup());
  for (size_t i = 0; i < leaves_.size(); ++i) {
    chunks_.emplace_back(ChunkEncoder::Options{leaves_[i], options_.settings, codecs_[i],
                                               FilterOf(leaves_[i], options_), expected_rows});
  }
  return {};
}

Status ParquetEncoder::Write(RowSlice rows) {
  waiting_bytes_ += rows.batch
                        ? FIRN_TRY(FromArrow(arrow::util::ReferencedBufferSize(*rows.batch))) +
                              OverheadOf(*rows.batch)
                        : rows.HeldBytes();
  waiting_.push_back(std::move(rows));
  const int64_t enough = std::max(kLeastWaitingBytes, std::ssize(leaves_) * kWaitingBytesPerLeaf);
  return waiting_bytes_ < std::min(enough, options_.resources.memory / 16) ? Status()
                                                                           : Encode(false);
}

Status ParquetEncoder::EncodeLeaf(size_t leaf, bool last, PageHelpers& helpers,
                                  std::atomic<int64_t>& page_bytes) {
  ChunkEncoder& chunk = chunks_[leaf];
  const std::function<Status(LeafRun)> add_stored = [&](LeafRun run) -> Status {
    const int64_t before = chunk.OwnPageBytes();
    FIRN_TRY(chunk.Add(std::move(run), helpers));
    // A few stored bytes can stand for more text than fits, of which only Arrow's batches warn.
    const int64_t grown = chunk.OwnPageBytes() - before;
    if (grown > 0 && page_bytes.fetch_add(grown) + grown > options_.resources.memory / 2)
      return NeedsArrow();
    return {};
  };
  const Leaf& shape = leaves_[leaf];
  Shredder shredder;
  for (const auto& [batch, group, rows] : waiting_) {
    if (group) FIRN_TRY(group->chunks[leaf].Read(rows, add_stored));
    for (int64_t first = 0; batch && first < rows; first += kShredRows) {
      const arrow::ArrayData& column = *batch->column_data()[shape.path[0].position];
      FIRN_TRY(chunk.Add(
          FIRN_TRY(shredder.Shred(shape, column, first, std::min(kShredRows, rows - first))),
          helpers));
    }
  }
  return last ? chunk.Finish(helpers) : Status();
}

Status ParquetEncoder::Encode(bool last) {
  const int threads = BufferedBytes() < kMiB ? 1 : options_.resources.threads;
  PageHelpers helpers(leaves_.size());
  std::atomic<int64_t> page_bytes = 0;
  FIRN_TRY(ParallelFor(leaves_.size() + threads, threads, [&](size_t i) {
    if (i >= leaves_.size()) return helpers.Help(codecs_[i]);
    const auto start = std::chrono::steady_clock::now();
    auto& [time, leaf] = order_[i];
    Status encoded =
        Catching(ErrorKind::kInternal, [&] { return EncodeLeaf(leaf, last, helpers, page_bytes); });
    helpers.EndColumn();
    time = (std::chrono::steady_clock::now() - start).count();
    return encoded;
  }));
  std::ranges::sort(order_, std::greater());
  waiting_.clear();
  waiting_bytes_ = encoded_bytes_ = 0;
  for (ChunkEncoder& chunk : chunks_) encoded_bytes_ += chunk.MemoryBytes();
  return {};
}

Status ParquetEncoder::EndGroup() {
  if (chunks_.empty()) return {};
  FIRN_TRY(Encode(true));
  arrow::io::OutputStream& out = *options_.output;
  parquet::RowGroupMetaDataBuilder& group = *footer_->builder->AppendRowGroup();
  group.set_num_rows(chunks_.front().rows());
  parquet::PageIndexBuilder& index = *footer_->index;
  index.AppendRowGroup();
  int64_t bytes = 0;
  for (int i = 0; i < std::ssize(chunks_); ++i) {
    const Leaf& leaf = leaves_[i];
    const bool has_bounds = leaf.field->type.IsOrdered();
    bytes += chunks_[i].WriteTo(out, *group.NextColumnChunk(),
                                has_bounds ? index.GetColumnIndexBuilder(i) : nullptr,
                                *index.GetOffsetIndexBuilder(i));
    // The two leaves of a variant have the same nulls.
    if (i == 0 || leaf.field != leaves_[i - 1].field)
      options_.metrics.Add(leaf.field->id, chunks_[i].stats());
  }
  group.Finish(bytes);
  for (int i = 0; i < std::ssize(chunks_); ++i) {
    if (chunks_[i].filter() == nullptr) continue;
    const int64_t start = FIRN_TRY(FromArrow(out.Tell()));
    chunks_[i].filter()->WriteTo(&out);
    const auto size = static_cast<int32_t>(FIRN_TRY(FromArrow(out.Tell())) - start);
    footer_->filters.push_back({{footer_->groups, i}, {start, size}});
  }
  ++footer_->groups;
  chunks_.clear();
  encoded_bytes_ = 0;
  return {};
}

Result<std::shared_ptr<parquet::FileMetaData>> ParquetEncoder::Close() {
  FIRN_TRY(EndGroup());
  footer_->index->Finish();
  const auto [column_index, offset_index] = footer_->index->WriteTo(options_.output.get());
  parquet::FileMetaDataBuilder& builder = *footer_->builder;
  builder.SetIndexLocations(parquet::IndexKind::kColumnIndex, column_index);
  builder.SetIndexLocations(parquet::IndexKind::kOffsetIndex, offset_index);
  builder.SetIndexLocations(parquet::IndexKind::kBloomFilter, footer_->filters);
  std::shared_ptr<parquet::FileMetaData> footer = builder.Finish();
  parquet::WriteFileMetaData(*footer, options_.output.get());
  return footer;
}

}  // namespace firn::table

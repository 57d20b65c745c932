#include "load/row_batch.h"

#include <arrow/array/array_dict.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/conform.h"
#include "formats/json/json_rows.h"
#include "formats/spool.h"
#include "formats/text_blocks.h"

namespace firn::load {
namespace {

using table::FromArrow;

constexpr size_t kRecordsPerPart = 8192;
constexpr int64_t kMaxRows = 4'000'000;

Failure TooMuch() {
  return TooLarge("the rows pass the limit of {} unpacked, or of {}; send fewer at a time",
                  FormatSize(kMaxUnpackedBytes), Count(kMaxRows, "row"));
}

Result<std::string> Decoded(std::string_view body, const formats::Options& options,
                            const Path& scratch) {
  formats::Spool spool(scratch);
  FIRN_TRY(spool.Start(""));
  FIRN_TRY(spool.Append(body));
  const formats::SourceContext context{options,
                                       {1, kMaxUnpackedBytes, scratch},
                                       [](const Message&) {},
                                       [](int64_t) { return Status(); }};
  formats::TextBlocks text =
      FIRN_TRY(formats::TextBlocks::Open(std::move(spool).Finish()[0].bytes, context));
  const std::string_view all = FIRN_TRY(text.Peek(kMaxUnpackedBytes));
  if (!text.is_all_held()) return TooMuch();
  return std::string(all);
}

// What its buffers are unpacked into. It outlives them, as they may outlive any request.
arrow::MemoryPool* UnpackingPool() {
  static auto* const pool = new arrow::CappedMemoryPool(
      new arrow::ProxyMemoryPool(arrow::default_memory_pool()), 4 * kMaxUnpackedBytes);
  return pool;
}

// What the dictionary arrays in `data` grow by when a load decodes them.
int64_t DictionaryGrowth(const std::shared_ptr<arrow::ArrayData>& data) {
  int64_t bytes = 0;
  for (const auto& child : data->child_data) bytes += DictionaryGrowth(child);
  if (!data->dictionary) return bytes;
  const arrow::DictionaryArray coded(data);
  std::vector<int64_t> sizes(coded.dictionary()->length(), -1);
  for (int64_t row = 0; row < coded.length() && bytes <= kMaxUnpackedBytes; ++row) {
    if (coded.IsNull(row)) continue;
    const int64_t index = coded.GetValueIndex(row);
    if (sizes[index] < 0)
      sizes[index] =
          arrow::util::ReferencedBufferSize(*coded.dictionary()->Slice(index, 1)).ValueOr(0);
    bytes += sizes[index];
  }
  return bytes;
}

}  // namespace

Result<RowBatch> RowBatch::OfJson(std::string_view body, const formats::Options& options,
                                  const Path& scratch) {
  RowBatch row_batch;
  if (!options.encoding.empty() || !body.starts_with('{') || body.contains('\0') || !IsUtf8(body)) {
    row_batch.decoded = std::make_shared<std::string>(FIRN_TRY(Decoded(body, options, scratch)));
    body = *row_batch.decoded;
  }
  size_t skip = 0;
  const formats::Framing framing = formats::FramingOf(body.substr(0, kMiB), skip);
  if (formats::CountLines(body) > kMaxRows) return TooMuch();
  bool closed = false;
  row_batch.bytes = std::ssize(body);
  row_batch.records = formats::RecordsOf(
      body.substr(skip), 1 + formats::CountLines(body.substr(0, skip)), framing, closed);
  if (framing == formats::Framing::kArray && !closed)
    return Invalid("the array of rows is never closed");
  if (row_batch.Size() > kMaxRows) return TooMuch();
  return row_batch;
}

Result<RowBatch> RowBatch::OfArrow(std::string_view body) {
  RowBatch row_batch;
  const Status read = Catching(ErrorKind::kInvalid, [&]() -> Status {
    arrow::ipc::IpcReadOptions options;
    options.use_threads = false;
    options.memory_pool = UnpackingPool();
    const auto reader = FIRN_TRY(FromArrow(arrow::ipc::RecordBatchStreamReader::Open(
        std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(body)),
        options)));
    int64_t rows = 0;
    for (table::Batch batch = FIRN_TRY(table::EmptyBatch(reader->schema())); batch;
         batch = FIRN_TRY(FromArrow(reader->Next()))) {
      FIRN_TRY(FromArrow(batch->ValidateFull()));
      row_batch.bytes += arrow::util::TotalBufferSize(*batch);
      for (const auto& column : batch->column_data()) row_batch.bytes += DictionaryGrowth(column);
      rows += std::min(batch->num_rows(), kMaxRows + 1);
      if (row_batch.bytes > kMaxUnpackedBytes || rows > kMaxRows) return TooMuch();
      row_batch.batches.push_back(batch);
    }
    return {};
  });
  FIRN_TRY(Within("the body cannot be read as an Arrow IPC stream", read));
  return row_batch;
}

int64_t RowBatch::Size() const {
  int64_t rows = std::ssize(records);
  for (const table::Batch& batch : batches) rows += batch->num_rows();
  return rows;
}

Result<std::vector<formats::Shape>> RowBatch::InferColumns(std::span<const iceberg::Field> known,
                                                           const formats::Options& options) const {
  if (!batches.empty()) return formats::ShapesOf(*batches[0]->schema());
  const iceberg::Type row{.id = iceberg::TypeId::kStruct, .fields = {known.begin(), known.end()}};
  formats::Profile profile("", &row, options.spelling);
  Status ignored;
  FIRN_TRY(formats::ProfileRecords(records, known, options, profile, ignored));
  return profile.ToShape(FIRN_TRY(profile.ChooseSpelling(',')), [](const Message&) {}).parts;
}

Result<std::vector<formats::Rows>> RowBatch::Convert(const iceberg::Schema& target,
                                                     const formats::Options& options,
                                                     int threads) const {
  std::vector<formats::Rows> parts((records.size() + kRecordsPerPart - 1) / kRecordsPerPart);
  FIRN_TRY(ParallelFor(parts.size(), threads, [&](size_t i) -> Status {
    const std::span<const formats::Record> rest = std::span(records).subspan(i * kRecordsPerPart);
    parts[i] = FIRN_TRY(formats::ConvertRecords(rest.first(std::min(rest.size(), kRecordsPerPart)),
                                                target, options, options.spelling));
    return {};
  }));
  if (batches.empty()) return parts;
  const formats::TypedRows rows = [&](const table::BatchSink& sink) -> Status {
    for (const table::Batch& batch : batches) FIRN_TRY(sink(batch));
    return {};
  };
  FIRN_TRY(formats::TypedSource(rows, {options, {}, {}, [](int64_t) { return Status(); }})
               ->Read(target, [&](formats::Rows& part) {
                 parts.push_back(std::move(part));
                 return Status();
               }));
  return parts;
}

}  // namespace firn::load

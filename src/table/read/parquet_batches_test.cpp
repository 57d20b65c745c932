#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_nested.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/writer.h>

#include "base/test_support.h"
#include "table/batches/batch_size.h"

namespace firn::table {
namespace {

using arrow::Compression;
using parquet::Encoding;

constexpr int64_t kReaderMemory = 4 * kMiB;

class BytesAsObject final : public storage::ObjectReader {
 public:
  explicit BytesAsObject(std::string bytes) : bytes_(std::move(bytes)) {
    info_.size = std::ssize(bytes_);
  }
  const storage::ObjectInfo& info() const override { return info_; }
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    bytes_.copy(out.data(), out.size(), offset);
    return {};
  }

 private:
  std::string bytes_;
  storage::ObjectInfo info_;
};

struct Layout {
  std::string why;
  Compression::type codec = Compression::ZSTD;
  Encoding::type encoding = Encoding::PLAIN;
  bool has_v2_pages = false;
  bool has_lists = false;
  bool repeats = false;  // All long strings are the same.
};

// Short strings and nulls, then 30 MB of long ones, and then short ones again.
Column SkewedColumn(const Layout& layout) {
  const auto texts = std::make_shared<arrow::StringBuilder>();
  arrow::ListBuilder lists(arrow::default_memory_pool(), texts);
  for (int i = 0; i < 21'000; ++i) {
    if (i % 300 == 0) Must(FromArrow(lists.AppendNull()));
    if (i % 3 == 0) Must(FromArrow(lists.Append()));
    std::string text = std::to_string(i % 50);
    if (i >= 20'000 && i < 20'300)
      text = std::string(100'000, 'x') + (layout.repeats ? "" : std::to_string(i));
    Must(FromArrow(i % 7 == 0 ? texts->AppendNull() : texts->Append(text)));
  }
  return Must(FromArrow(layout.has_lists ? lists.Finish() : texts->Finish()));
}

std::string ParquetOf(const Column& column, const Layout& layout) {
  parquet::WriterProperties::Builder builder;
  builder.compression(layout.codec)->enable_page_checksum()->write_batch_size(4096);
  if (layout.encoding != Encoding::RLE_DICTIONARY)
    builder.disable_dictionary()->encoding(layout.encoding);
  if (layout.has_v2_pages) builder.data_page_version(parquet::ParquetDataPageVersion::V2);
  const auto out = Must(FromArrow(arrow::io::BufferOutputStream::Create()));
  const auto rows = arrow::Table::Make(arrow::schema({{"s", column->type()}}), {column});
  Must(FromArrow(
      parquet::arrow::WriteTable(*rows, arrow::default_memory_pool(), out, kMiB, builder.build())));
  return Must(FromArrow(out->Finish()))->ToString();
}

TEST(ParquetBatches, FitTheMemoryWhateverTheRowsDecodeTo) {
  const Layout layouts[] = {
      {"one large page"},
      {"with snappy", Compression::SNAPPY},
      {"with gzip", Compression::GZIP},
      {"with LZ4", Compression::LZ4},
      {"uncompressed", Compression::UNCOMPRESSED},
      {"of version 2", Compression::ZSTD, Encoding::PLAIN, true},
      {"lengths as deltas", Compression::SNAPPY, Encoding::DELTA_LENGTH_BYTE_ARRAY},
      {"shared prefixes", Compression::ZSTD, Encoding::DELTA_BYTE_ARRAY, true},
      {"a large dictionary", Compression::SNAPPY, Encoding::RLE_DICTIONARY},
      {"a small dictionary", Compression::ZSTD, Encoding::RLE_DICTIONARY, false, false, true},
      {"lists", Compression::ZSTD, Encoding::PLAIN, false, true},
      {"lists of version 2", Compression::SNAPPY, Encoding::PLAIN, true, true},
      {"lists with a large dictionary", Compression::ZSTD, Encoding::RLE_DICTIONARY, true, true},
  };
  const TempFolder scratch;
  for (const Layout& layout : layouts) {
    const Column column = SkewedColumn(layout);
    const BytesAsObject file(ParquetOf(column, layout));
    const int64_t before = arrow::default_memory_pool()->bytes_allocated();
    int64_t peak = 0;
    int64_t rows = 0;
    int64_t batches = 0;
    const BatchSink compare = [&](const Batch& batch) {
      peak = std::max(peak, arrow::default_memory_pool()->bytes_allocated() - before);
      EXPECT_TRUE(batch->column(0)->Equals(column->Slice(rows, batch->num_rows()))) << layout.why;
      rows += batch->num_rows();
      ++batches;
      return Status();
    };
    EXPECT_THAT(ReadParquetAsWritten(file, {1, kReaderMemory, scratch.path()}, compare), Succeeds())
        << layout.why;
    EXPECT_EQ(rows, column->length()) << layout.why;
    EXPECT_LT(peak, 4 * kReaderMemory) << layout.why;
    EXPECT_LT(batches, 200) << layout.why;
  }
}

TEST(ParquetBatches, TellADamagedLargePageFromAFaultOfTheScratchFolder) {
  const Layout layout{"", Compression::UNCOMPRESSED};
  std::string bytes = ParquetOf(SkewedColumn(layout), layout);
  const TempFolder scratch;
  const auto read_with = [&](const Path& folder) {
    return ReadParquetAsWritten(BytesAsObject(bytes), {1, kReaderMemory, folder},
                                [](const Batch&) { return Status(); });
  };
  EXPECT_THAT(read_with(scratch.path() / "missing/too"),
              FailsWith(ErrorKind::kUnavailable, "missing"));
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_THAT(read_with(scratch.path()), FailsWith(ErrorKind::kInvalid, "a page is damaged"));
}

TEST(InSlices, HalvesABatchUntilEachPartFits) {
  const Column column = SkewedColumn({});
  const Batch batch =
      arrow::RecordBatch::Make(arrow::schema({{"s", column->type()}}), column->length(), {column});
  int64_t rows = 0;
  Must(InSlices(batch, kMiB, [&](const Batch& slice) {
    EXPECT_LE(*arrow::util::ReferencedBufferSize(*slice), kMiB);
    EXPECT_TRUE(slice->Equals(*batch->Slice(rows, slice->num_rows())));
    rows += slice->num_rows();
    return Status();
  }));
  EXPECT_EQ(rows, batch->num_rows());
}

}  // namespace
}  // namespace firn::table

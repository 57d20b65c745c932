#include "table/read/parquet_batches.h"

#include <algorithm>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/size_statistics.h>

#include "table/pages/large_pages.h"

namespace firn::table {
namespace {

constexpr int64_t kMaxBatchRows = 65'536;

class ObjectInput final : public arrow::io::RandomAccessFile {
 public:
  explicit ObjectInput(const storage::ObjectReader& object) : object_(&object) {}

  arrow::Result<int64_t> GetSize() override { return object_->info().size; }
  using RandomAccessFile::ReadAt;
  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    size = std::clamp<int64_t>(object_->info().size - position_, 0, std::max<int64_t>(size, 0));
    const Status read =
        object_->ReadAt(position_, {static_cast<char*>(out), static_cast<size_t>(size)});
    if (!read) return arrow::Status::IOError(read.error().message);
    position_ += size;
    return size;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    size = std::min(size, object_->info().size);
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(size));
    ARROW_ASSIGN_OR_RAISE(size, Read(size, buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(size));
    return buffer;
  }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return position < 0 ? arrow::Status::Invalid("an offset is negative") : arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  const storage::ObjectReader* object_;
  int64_t position_ = 0;
};

// What this thread's decoders may still allocate. Negative once they have been refused.
thread_local std::optional<int64_t> decoding_room;

class DecodingPool final : public arrow::ProxyMemoryPool {
 public:
  // It is never destroyed, as batches outlive their readers.
  static DecodingPool* Get() {
    static auto* const pool = new DecodingPool(arrow::default_memory_pool());
    return pool;
  }

  using ProxyMemoryPool::Allocate;
  using ProxyMemoryPool::Free;
  using ProxyMemoryPool::ProxyMemoryPool;
  using ProxyMemoryPool::Reallocate;

  arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t** out) override {
    ARROW_RETURN_NOT_OK(Count(size));
    return ProxyMemoryPool::Allocate(size, alignment, out);
  }
  arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
                           uint8_t** ptr) override {
    ARROW_RETURN_NOT_OK(Count(new_size - old_size));
    return ProxyMemoryPool::Reallocate(old_size, new_size, alignment, ptr);
  }
  void Free(uint8_t* buffer, int64_t size, int64_t alignment) override {
    std::ignore = Count(-size);
    ProxyMemoryPool::Free(buffer, size, alignment);
  }

 private:
  static arrow::Status Count(int64_t bytes) {
    if (!decoding_room) return arrow::Status::OK();
    if (*decoding_room >= 0) *decoding_room -= bytes;
    return *decoding_room >= 0 || bytes <= 0 ? arrow::Status::OK()
                                             : arrow::Status::OutOfMemory("a batch is too large");
  }
};

// The most that a row takes in memory, on average over any row group.
int64_t BytesPerRow(const parquet::FileMetaData& footer) {
  int64_t most = 1;
  for (int g = 0; g < footer.num_row_groups(); ++g) {
    const std::unique_ptr<parquet::RowGroupMetaData> group = footer.RowGroup(g);
    double bytes = 0;
    for (int c = 0; c < group->num_columns(); ++c) {
      const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = group->ColumnChunk(c);
      // A dictionary can make long values look tiny; newer writers say what they really take.
      const auto sizes = chunk->size_statistics();
      const int64_t plain = sizes ? sizes->unencoded_byte_array_data_bytes.value_or(0) : 0;
      bytes += static_cast<double>(std::max(chunk->total_uncompressed_size(), plain)) +
               8 * static_cast<double>(chunk->num_values());
    }
    const double rows = std::max(1.0, static_cast<double>(group->num_rows()));
    most = std::max(most, static_cast<int64_t>(std::clamp(bytes / rows, 1.0, 1e12)));
  }
  return most;
}

// The first row brings in each column's dictionary. Large ones would pass any batch's cap.
int64_t FirstRows(const ParquetFile& file, int group, std::span<const int> leaves) {
  const auto about = file.Group(group);
  double bytes = 0;
  for (const int leaf : leaves) {
    if (const auto chunk = about->ColumnChunk(leaf); chunk->has_dictionary_page())
      bytes += static_cast<double>(chunk->total_uncompressed_size());
  }
  return bytes * 4 > static_cast<double>(BatchBytes(file.memory)) ? 1 : file.batch_rows;
}

}  // namespace

std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(const storage::ObjectReader& object) {
  return std::make_shared<ObjectInput>(object);
}

Result<std::unique_ptr<ParquetFile>> ParquetFile::Open(
    std::shared_ptr<arrow::io::RandomAccessFile> input, const Resources& resources, size_t columns,
    ParquetTyping typing, const ParsedFooter& known) {
  auto file = std::make_unique<ParquetFile>(std::move(input));
  file->memory = resources.memory;
  file->properties.set_page_checksum_verification(true);
  const auto width = static_cast<int64_t>(columns + 1);
  if (!file->input->supports_zero_copy()) {
    file->properties.enable_buffered_stream();
    file->properties.set_buffer_size(
        std::clamp(file->memory / 4 / width, 64 * kKiB, known.buffer_bytes));
  }
  auto pages = OpenWithSmallPages(file->input, file->properties, resources, file->scratch_fault,
                                  known.metadata);
  // The writer's Arrow schema would bring dictionaries and wide offsets.
  if (const auto& extra = pages->metadata()->key_value_metadata(); extra && !typing.recorded) {
    std::ignore = std::const_pointer_cast<arrow::KeyValueMetadata>(extra)->Delete("ARROW:schema");
  }
  file->row_bytes = known.metadata ? known.row_bytes : BytesPerRow(*pages->metadata());
  // A column that the file lacks takes room too.
  const int64_t row_bytes = std::max(file->row_bytes, 8 * width);
  file->batch_rows = std::clamp<int64_t>(BatchBytes(file->memory) / row_bytes, 1, kMaxBatchRows);
  parquet::ArrowReaderProperties options(/*use_threads=*/false);
  options.set_pre_buffer(false);
  options.set_arrow_extensions_enabled(false);
  options.set_coerce_int96_timestamp_unit(typing.int96);
  options.set_batch_size(file->batch_rows);
  file->reader = FIRN_TRY(
      FromArrow(parquet::arrow::FileReader::Make(DecodingPool::Get(), std::move(pages), options)));
  return file;
}

std::unique_ptr<parquet::RowGroupMetaData> ParquetFile::Group(int group) const {
  return reader->parquet_reader()->metadata()->RowGroup(group);
}

ParquetBatches::ParquetBatches(ParquetFile& file, int group, std::vector<int> leaves)
    : file_(file),
      group_(group),
      leaves_(std::move(leaves)),
      largest_page_(LargestPage(*file.Group(group), file.memory)),
      sizer_(file.memory, FirstRows(file, group, leaves_), file.batch_rows) {}

Result<Batch> ParquetBatches::Decode(int64_t rows) {
  file_.reader->set_batch_size(rows);
  Result<Batch> batch = Catching(ErrorKind::kInvalid, [&] { return FromArrow(batches_->Next()); });
  FIRN_TRY(file_.scratch_fault);
  return batch;
}

// Arrow cannot seek, so the batches so far are decoded again.
Status ParquetBatches::Rewind() {
  file_.reader->set_batch_size(file_.batch_rows);
  batches_ = FIRN_TRY(FromArrow(file_.reader->GetRecordBatchReader({group_}, leaves_)));
  for (const int64_t rows : batch_rows_) FIRN_TRY(Decode(rows));
  return {};
}

Result<Batch> ParquetBatches::Next() {
  while (true) {
    if (!batches_) FIRN_TRY(Rewind());
    // A decoder of strings makes room for all that is left of its page.
    decoding_room = sizer_.Cap(2 * largest_page_);
    Result<Batch> batch = Decode(sizer_.rows());
    if (std::exchange(decoding_room, std::nullopt) < 0) {
      batches_.reset();
      sizer_.Overflowed();
      continue;
    }
    if (!batch || !*batch) return batch;
    FIRN_TRY(FromArrow((*batch)->Validate()));
    batch_rows_.push_back((*batch)->num_rows());
    sizer_.Took((*batch)->num_rows(), arrow::util::TotalBufferSize(**batch));
    return batch;
  }
}

}  // namespace firn::table

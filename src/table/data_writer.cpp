#include "table/data_writer.h"

#include <algorithm>
#include <map>

#include <arrow/datum.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include "table/metrics.h"
#include "table/parquet_encoder.h"

namespace firn::table {
namespace {

constexpr size_t kWriteBytes = 1 * kMiB;

// An object as an Arrow stream. It keeps a fault of the store, whose kind Arrow would lose.
class ObjectOutput final : public arrow::io::OutputStream {
 public:
  explicit ObjectOutput(std::unique_ptr<storage::ObjectWriter> object)
      : object_(std::move(object)) {}

  const Status& fault() const { return fault_; }
  int64_t size() const { return size_; }

  Status Commit() {
    FIRN_TRY(object_->Append(pending_));
    const auto stored = object_->Commit(storage::IfExists::kFail);
    if (!stored) return Unavailable("{}", stored.error().message);
    return {};
  }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    std::string_view bytes(static_cast<const char*>(data), size);
    size_ += size;
    if (fault_ && pending_.size() + bytes.size() >= kWriteBytes) {
      fault_ = object_->Append(pending_);
      if (fault_) fault_ = object_->Append(std::exchange(bytes, {}));
      pending_.clear();
    }
    if (!fault_) return arrow::Status::IOError(fault_.error().message);
    pending_ += bytes;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::unique_ptr<storage::ObjectWriter> object_;
  std::string pending_;
  int64_t size_ = 0;
  Status fault_;
};

void DescribeLayout(const parquet::FileMetaData& footer, iceberg::DataFile& file) {
  std::map<int32_t, int64_t> sizes;
  for (int g = 0; g < footer.num_row_groups(); ++g) {
    const std::unique_ptr<parquet::RowGroupMetaData> group = footer.RowGroup(g);
    for (int c = 0; c < group->num_columns(); ++c) {
      const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = group->ColumnChunk(c);
      const parquet::schema::Node* node = footer.schema()->Column(c)->schema_node().get();
      if (node->field_id() < 0) node = node->parent();  // A part of a variant.
      sizes[node->field_id()] += chunk->total_compressed_size();
      if (c > 0) continue;
      file.split_offsets.push_back(chunk->has_dictionary_page() ? chunk->dictionary_page_offset()
                                                                : chunk->data_page_offset());
    }
  }
  file.column_sizes.assign(sizes.begin(), sizes.end());
  file.record_count = footer.num_rows();
}

}  // namespace

class DataWriter::OpenFile {
 public:
  explicit OpenFile(const Options& options)
      : options_(options),
        path_(fmt::format("data/{}{}.parquet", options.file_prefix, options.ids.Uuid())),
        metrics_(options.schema, options.settings),
        bytes_per_row_(options.bytes_per_row) {}

  Status Start(std::span<const Batch> sample) {
    const TableFiles& files = options_.files;
    output_ = std::make_shared<ObjectOutput>(FIRN_TRY(files.store().NewWriter(files.Key(path_))));
    encoder_ = FIRN_TRY(OpenEncoder(
        {options_.schema, options_.settings, options_.resources, output_, metrics_}, sample));
    return {};
  }

  // Writes as many rows as the row group has room for, and returns how many.
  Result<int64_t> WriteSome(const arrow::RecordBatch& batch) {
    if (group_rows_ == 0 || IsGroupFull()) FIRN_TRY(StartGroup());
    const Batch part = batch.Slice(0, group_limit_ - group_rows_);
    FIRN_TRY(Checked(encoder_->Write(part)));
    group_rows_ += part->num_rows();
    rows_ += part->num_rows();
    return part->num_rows();
  }

  bool IsFull() const {
    const double open_bytes = static_cast<double>(group_rows_) * bytes_per_row_;
    return IsGroupFull() && static_cast<double>(output_->size()) + open_bytes >=
                                static_cast<double>(options_.settings.target_file_bytes);
  }

  Result<iceberg::DataFile> Close() {
    const auto footer = FIRN_TRY(Checked(encoder_->Close()));
    iceberg::DataFile file{.path = options_.files.Uri(path_),
                           .spec_id = options_.spec_id,
                           .partition = options_.partition,
                           .size = output_->size()};
    DescribeLayout(*footer, file);
    metrics_.WriteTo(file);
    FIRN_TRY(output_->Commit());
    return file;
  }

 private:
  template <class T>
  Result<T> Checked(Result<T> result) const {
    FIRN_TRY(output_->fault());
    return result;
  }

  // A row group waits in memory until it ends.
  bool IsGroupFull() const {
    return group_rows_ >= group_limit_ || encoder_->BufferedBytes() > options_.resources.memory / 2;
  }

  Status StartGroup() {
    FIRN_TRY(Checked(encoder_->StartGroup()));
    if (rows_ > 0)
      bytes_per_row_ = static_cast<double>(output_->size()) / static_cast<double>(rows_);
    const Settings& settings = options_.settings;
    const auto bytes =
        static_cast<double>(std::min(settings.row_group_bytes, settings.target_file_bytes));
    group_limit_ = std::min(settings.row_group_rows,
                            static_cast<int64_t>(bytes / std::max(bytes_per_row_, 0.001)) + 1);
    group_rows_ = 0;
    return {};
  }

  const Options& options_;
  const std::string path_;
  Metrics metrics_;
  std::shared_ptr<ObjectOutput> output_;
  std::unique_ptr<ParquetEncoder> encoder_;
  double bytes_per_row_;
  int64_t rows_ = 0;
  int64_t group_rows_ = 0;
  int64_t group_limit_ = 0;
};

DataWriter::DataWriter(Options options) : options_(std::move(options)) {}

DataWriter::~DataWriter() = default;

Status DataWriter::Write(Batch batch) {
  if (batch->num_rows() == 0) return {};
  held_rows_ += batch->num_rows();
  held_bytes_ += arrow::util::TotalBufferSize(*batch);
  held_.push_back(std::move(batch));
  const bool sampled = held_rows_ >= kSampleRows || held_bytes_ >= options_.resources.memory / 8;
  return file_ || sampled ? WriteHeld() : Status();
}

Status DataWriter::Finish() {
  FIRN_TRY(WriteHeld());
  return CloseFile();
}

Status DataWriter::WriteHeld() {
  const std::vector<Batch> batches = std::exchange(held_, {});
  held_rows_ = held_bytes_ = 0;
  return Catching(ErrorKind::kInternal, [&]() -> Status {
    for (Batch rest : batches) {
      while (rest->num_rows() > 0) {
        if (file_ && file_->IsFull()) FIRN_TRY(CloseFile());
        if (!file_) {
          file_ = std::make_unique<OpenFile>(options_);
          FIRN_TRY(file_->Start(batches));
        }
        rest = rest->Slice(FIRN_TRY(file_->WriteSome(*rest)));
      }
    }
    return {};
  });
}

Status DataWriter::CloseFile() {
  if (!file_) return {};
  written_.push_back(FIRN_TRY(Catching(ErrorKind::kInternal, [&] { return file_->Close(); })));
  file_.reset();
  return {};
}

}  // namespace firn::table

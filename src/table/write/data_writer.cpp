#include "table/write/data_writer.h"

#include <algorithm>
#include <map>

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include "base/digest.h"
#include "base/double_buffer.h"
#include "base/parallel.h"
#include "base/text.h"
#include "table/index/index_builder.h"
#include "table/write/metrics.h"
#include "table/write/parquet_encoder.h"

namespace firn::table {
namespace {

constexpr int64_t kMostPieceBytes = 16 * kMiB;

// An object as an Arrow stream. One piece is stored while the next is encoded. It keeps a fault of
// the store, whose kind Arrow would lose.
class ObjectOutput final : public arrow::io::OutputStream {
 public:
  ObjectOutput(std::unique_ptr<storage::ObjectWriter> object, size_t piece_bytes)
      : object_(std::move(object)), pieces_(piece_bytes, [this](std::string_view piece) {
          crc_.Update(piece);
          return object_->Append(piece);
        }) {}

  const Status& fault() const { return pieces_.status(); }
  int64_t size() const { return size_; }

  // Returns the checksum.
  Result<std::string> Commit() {
    FIRN_TRY(pieces_.Flush());
    const auto stored = object_->Commit(storage::IfExists::kFail);
    if (!stored) return Unavailable("{}", stored.error());
    return Hex(crc_.Finish());
  }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    size_ += size;
    const Status taken = pieces_.Write({static_cast<const char*>(data), static_cast<size_t>(size)});
    return taken ? arrow::Status::OK() : arrow::Status::IOError(taken.error().message);
  }
  arrow::Result<int64_t> Tell() const override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  const std::unique_ptr<storage::ObjectWriter> object_;
  int64_t size_ = 0;
  Digest crc_{DigestKind::kCrc64Nvme};
  DoubleBuffer pieces_;  // Last, since its end waits for the thread that uses the others.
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
  OpenFile(const Options& options, GroupSizer& sizer)
      : options_(options),
        sizer_(sizer),
        path_(fmt::format("data/{}{}.parquet", options.file_prefix, options.ids.Uuid())),
        metrics_(options.schema, options.settings),
        indexes_(options.files, options.schema, options.expected_rows, options.resources),
        bytes_per_row_(options.bytes_per_row) {}

  Status Start() {
    const TableFiles& files = options_.files;
    output_ = std::make_shared<ObjectOutput>(
        FIRN_TRY(files.store().NewWriter(files.Key(path_))),
        std::clamp(options_.resources.memory / 64, 256 * kKiB, kMostPieceBytes));
    encoder_.emplace(ParquetEncoder::Options{options_.schema, options_.settings, options_.resources,
                                             output_, metrics_});
    return {};
  }

  // Takes as many rows as the row group has room for.
  Status WriteSome(RowSlice& rows) {
    if (group_rows_ == 0 || IsGroupFull(rows)) FIRN_TRY(StartGroup());
    RowSlice part = rows.TakeFirst(RoomInGroup(rows));
    if (part.batch) indexes_.Add(*part.batch);
    has_stored_rows_ = has_stored_rows_ || !part.batch;
    sizer_.Took(part.rows);
    group_rows_ += part.rows;
    rows_ += part.rows;
    return Checked(encoder_->Write(std::move(part)));
  }

  bool IsFull(const RowSlice& next) {
    const double open_bytes = static_cast<double>(group_rows_) * bytes_per_row_;
    return IsGroupFull(next) && static_cast<double>(output_->size()) + open_bytes >=
                                    static_cast<double>(options_.settings.target_file_bytes);
  }

  // The indexes are sorted while the file waits for the store.
  Result<iceberg::DataFile> Close() {
    if (indexes_.empty() || has_stored_rows_) return Store();
    iceberg::DataFile file;
    FIRN_TRY(ParallelFor(2, 2, [&](size_t part) -> Status {
      if (part == 0) file = FIRN_TRY(Store());
      if (part == 1) indexes_.Finish(options_.files.Uri(path_));
      return {};
    }));
    return file;
  }

 private:
  Result<iceberg::DataFile> Store() {
    const auto footer = FIRN_TRY(Checked(encoder_->Close()));
    iceberg::DataFile file{.path = options_.files.Uri(path_),
                           .spec_id = options_.spec_id,
                           .partition = options_.partition,
                           .size = output_->size()};
    DescribeLayout(*footer, file);
    metrics_.WriteTo(file);
    options_.files.checksums().Note(options_.files.Key(path_), FIRN_TRY(output_->Commit()));
    return file;
  }

  template <class T>
  Result<T> Checked(Result<T> result) const {
    FIRN_TRY(output_->fault());
    return result;
  }

  int64_t RoomInGroup(const RowSlice& next) {
    // A file of few groups needs full ones to come out at its target size.
    const bool few = static_cast<double>(group_limit_) * bytes_per_row_ * 3 >
                     static_cast<double>(options_.settings.target_file_bytes);
    return few ? group_limit_ - group_rows_ : sizer_.Room(next, group_rows_, group_limit_);
  }

  // A row group waits in memory until it ends.
  bool IsGroupFull(const RowSlice& next) {
    return RoomInGroup(next) <= 0 || encoder_->BufferedBytes() > options_.resources.memory / 2;
  }

  Status StartGroup() {
    const int64_t expected = options_.expected_rows;
    const int64_t most = options_.settings.row_group_rows;
    FIRN_TRY(
        Checked(encoder_->StartGroup(expected > rows_ ? std::min(expected - rows_, most) : most)));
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
  GroupSizer& sizer_;
  const std::string path_;
  Metrics metrics_;
  NewIndexes indexes_;
  std::shared_ptr<ObjectOutput> output_;
  std::optional<ParquetEncoder> encoder_;
  double bytes_per_row_;
  bool has_stored_rows_ = false;
  int64_t rows_ = 0;
  int64_t group_rows_ = 0;
  int64_t group_limit_ = 0;
};

DataWriter::DataWriter(Options options)
    : options_(std::move(options)), sizer_(options_.expected_rows) {}

DataWriter::~DataWriter() = default;

bool DataWriter::TakesStoredRows(const TableFiles& files) {
  return files.indexes() == nullptr || files.indexes()->InUse(files.table_id()).empty();
}

Status DataWriter::Write(Batch batch) { return Write(RowSlice::Of(std::move(batch))); }

Status DataWriter::Write(RowSlice rows) {
  return Catching(ErrorKind::kInternal, [&]() -> Status {
    while (rows.rows > 0) {
      if (file_ && file_->IsFull(rows)) FIRN_TRY(Finish());
      if (!file_) {
        file_ = std::make_unique<OpenFile>(options_, sizer_);
        FIRN_TRY(file_->Start());
      }
      FIRN_TRY(file_->WriteSome(rows));
    }
    return {};
  });
}

Status DataWriter::Finish() {
  if (!file_) return {};
  written_.push_back(FIRN_TRY(Catching(ErrorKind::kInternal, [&] { return file_->Close(); })));
  file_.reset();
  return {};
}

}  // namespace firn::table

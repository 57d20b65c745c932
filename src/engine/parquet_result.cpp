#include "engine/parquet_result.h"

#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>

#include "formats/conform.h"

namespace firn::engine {
namespace {

// Fewer than in a table's row group, since nothing is sent until a group is whole.
constexpr int64_t kResultGroupRows = 1 << 18;

}  // namespace

// Keeps a failure of the caller's, whose kind Arrow would lose.
class ParquetResult::Output final : public arrow::io::OutputStream {
 public:
  explicit Output(const Query& query) : query_(query) {}

  const Status& sent() const { return sent_; }

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    // The server holds a whole piece, and a page may be large.
    const std::string_view bytes(static_cast<const char*>(data), size);
    for (size_t at = 0; sent_ && at < bytes.size(); at += kMiB)
      sent_ = query_.take(bytes.substr(at, kMiB), 0);
    size_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return size_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  const Query& query_;
  Status sent_;
  int64_t size_ = 0;
};

ParquetResult::ParquetResult(const Query& query, Resources resources)
    : resources_(std::move(resources)), output_(std::make_shared<Output>(query)) {}

Status ParquetResult::Start(const arrow::Schema& columns) {
  int32_t last_id = columns.num_fields();
  const std::vector<formats::Shape> shapes = FIRN_TRY(formats::ShapesOf(columns));
  for (int32_t id = 0; const formats::Shape& shape : shapes)
    schema_.fields.push_back({++id, shape.name, formats::TypeFor(shape, 3, last_id)});
  arrow_schema_ = table::ToArrow(schema_);
  encoder_.emplace(table::ParquetEncoder::Options{schema_, settings_, resources_, output_,
                                                  metrics_.emplace(schema_, settings_)});
  return encoder_->StartGroup(kResultGroupRows);
}

Result<table::Batch> ParquetResult::InFileTypes(const table::Batch& batch) const {
  if (batch->schema()->Equals(*arrow_schema_)) return batch;
  formats::Rows rows;
  arrow::ArrayVector columns = FIRN_TRY(formats::Conform(*batch, schema_, {}, rows));
  if (!rows.faults.empty()) {
    const formats::Fault& fault = rows.faults.begin()->second;
    return Invalid("column '{}' cannot be written as Parquet: {}", fault.column, fault.reason);
  }
  return arrow::RecordBatch::Make(arrow_schema_, batch->num_rows(), std::move(columns));
}

Status ParquetResult::Add(const table::Batch& batch) {
  if (group_rows_ >= kResultGroupRows ||
      encoder_->BufferedBytes() > std::min(settings_.row_group_bytes, resources_.memory / 4)) {
    FIRN_TRY(encoder_->StartGroup(kResultGroupRows));
    group_rows_ = 0;
  }
  group_rows_ += batch->num_rows();
  FIRN_TRY(encoder_->Write(table::RowSlice::Of(FIRN_TRY(InFileTypes(batch)))));
  return output_->sent();
}

Status ParquetResult::Finish() {
  FIRN_TRY(encoder_->Close());
  return output_->sent();
}

}  // namespace firn::engine

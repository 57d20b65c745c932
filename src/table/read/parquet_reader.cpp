#include <algorithm>
#include <numeric>

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include "table/pages/row_group_reader.h"
#include "table/read/file_reader.h"
#include "table/read/parquet_annotations.h"
#include "table/read/row_groups.h"

namespace firn::table {
namespace {

void CollectTimestamps(const arrow::ArrayData& data, std::vector<std::optional<int64_t>>& values) {
  for (const auto& child : data.child_data) CollectTimestamps(*child, values);
  for (int64_t i = 0; data.type->id() == arrow::Type::TIMESTAMP && i < data.length; ++i) {
    values.push_back(data.IsValid(i) ? std::optional(data.GetValues<int64_t>(1)[i]) : std::nullopt);
  }
}

// Arrow cuts an INT96 short in microseconds and lets it wrap round in nanoseconds, both silently.
// So the two readings are compared.
Result<arrow::TimeUnit::type> UnitOfInt96(const std::shared_ptr<arrow::io::RandomAccessFile>& input,
                                          const Resources& resources) {
  const auto coarse_file = FIRN_TRY(ParquetFile::Open(input, resources, 1));
  const auto exact_file =
      FIRN_TRY(ParquetFile::Open(input, resources, 1, {.int96 = arrow::TimeUnit::NANO}));
  const auto& micros = coarse_file->reader;
  const auto& nanos = exact_file->reader;
  const parquet::SchemaDescriptor& columns = *micros->parquet_reader()->metadata()->schema();
  std::string fine;
  bool far = false;
  for (int c = 0; c < columns.num_columns(); ++c) {
    if (columns.Column(c)->physical_type() != parquet::Type::INT96) continue;
    for (int group = 0; group < micros->num_row_groups(); ++group) {
      const auto coarse = FIRN_TRY(FromArrow(micros->GetRecordBatchReader({group}, {c})));
      const auto exact = FIRN_TRY(FromArrow(nanos->GetRecordBatchReader({group}, {c})));
      while (const Batch batch = FIRN_TRY(FromArrow(coarse->Next()))) {
        std::vector<std::optional<int64_t>> us;
        std::vector<std::optional<int64_t>> ns;
        CollectTimestamps(*batch->column_data(0), us);
        CollectTimestamps(*FIRN_TRY(FromArrow(exact->Next()))->column_data(0), ns);
        for (size_t i = 0; i < us.size(); ++i) {
          int64_t scaled = 0;
          far = __builtin_mul_overflow(us[i].value_or(0), 1000, &scaled) || far;
          if (scaled != ns[i].value_or(0)) fine = columns.Column(c)->name();
        }
      }
    }
  }
  if (fine.empty()) return arrow::TimeUnit::MICRO;
  if (!far) return arrow::TimeUnit::NANO;
  return Invalid(
      "column '{}' has nanoseconds, but the file has times outside the years 1678 to 2262, where "
      "those end",
      fine);
}

}  // namespace

Status ReadParquet(const FileRead& read, std::optional<std::string> whole) {
  std::shared_ptr<arrow::io::RandomAccessFile> input = AsArrowFile(read.object);
  if (whole) {
    input = std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(*std::move(whole)));
  }
  const auto file =
      FIRN_TRY(ParquetFile::Open(input, read.resources, read.target.schema.fields.size()));
  const auto& reader = file->reader;
  std::shared_ptr<arrow::Schema> written;
  FIRN_TRY(FromArrow(reader->GetSchema(&written)));
  const Projection projection = FIRN_TRY(Projection::Make(read.target, read.file, *written));
  int64_t end = 0;
  for (int group = 0; group < reader->num_row_groups(); ++group) {
    const auto about = file->Group(group);
    const ReadScope& scope = read.scope;
    const int64_t start = std::exchange(end, end + about->num_rows());
    const bool within = StartOf(*about) >= scope.first_byte && StartOf(*about) < scope.end_byte;
    if (!within ||
        (scope.rows != nullptr && scope.rows->CountBelow(end) == scope.rows->CountBelow(start)) ||
        (scope.filter != nullptr && !MayMatch(*about, reader->manifest(), *scope.filter))) {
      scope.on_skip(about->num_rows(), within);
      continue;
    }
    FIRN_TRY(ReadRowGroup(*file, projection, group, scope.as_stored, read.sink));
  }
  return {};
}

Status ReadParquetAsWritten(const storage::ObjectReader& object, const Resources& resources,
                            const BatchSink& sink) {
  const auto input = AsArrowFile(object);
  const arrow::TimeUnit::type int96 = FIRN_TRY(UnitOfInt96(input, resources));
  std::unique_ptr<ParquetFile> file;
  std::shared_ptr<arrow::Schema> written;
  // Only a duration needs the recorded types, with some of which Arrow fails to read its own files.
  for (const bool recorded : {true, false}) {
    file = FIRN_TRY(ParquetFile::Open(input, resources, 32, {recorded, int96}));
    FIRN_TRY(FromArrow(file->reader->GetSchema(&written)));
    if (written->ToString().contains("duration[")) break;
  }
  const parquet::FileMetaData& footer = *file->reader->parquet_reader()->metadata();
  written = AnnotatedSchema(file->reader->manifest(), footer);
  FIRN_TRY(sink(FIRN_TRY(EmptyBatch(written))));
  std::vector<int> leaves(footer.num_columns());
  std::ranges::iota(leaves, 0);
  for (int group = 0; group < footer.num_row_groups(); ++group) {
    ParquetBatches batches(*file, group, leaves);
    while (const Batch batch = FIRN_TRY(batches.Next())) {
      arrow::ArrayVector columns = batch->columns();
      for (int i = 0; Column& column : columns)
        column = Retyped(*column, written->field(i++)->type());
      FIRN_TRY(sink(arrow::RecordBatch::Make(written, batch->num_rows(), std::move(columns))));
    }
  }
  return {};
}

}  // namespace firn::table

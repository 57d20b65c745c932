#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <duckdb/common/arrow/arrow_appender.hpp>
#include <duckdb/common/arrow/arrow_converter.hpp>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <duckdb/function/table/arrow/arrow_duck_schema.hpp>

#include "engine/results.h"
#include "table/batches/batch_size.h"

namespace firn::engine {
namespace {

constexpr duckdb::idx_t kResultBatchRows = 16'384;
constexpr int64_t kResultBatchBytes = 4 * kMiB;
// One chunk of long values is cut up, since the server holds a whole piece.
constexpr int64_t kMostMessageBytes = 8 * kMiB;

// The type, but for parts that Arrow would get as a dictionary, as DuckDB's own bytes, or with a
// loss.
duckdb::LogicalType Portable(const duckdb::LogicalType& type) {
  using Id = duckdb::LogicalTypeId;
  return duckdb::TypeVisitor::VisitReplace(type, [](const duckdb::LogicalType& part) {
    if (part.id() == Id::HUGEINT || part.id() == Id::UHUGEINT)
      return duckdb::LogicalType::DECIMAL(38, 0);
    constexpr Id kAsText[] = {Id::ENUM, Id::TIME_TZ, Id::BIT, Id::BIGNUM, Id::VARIANT};
    return std::ranges::contains(kAsText, part.id()) ? duckdb::LogicalType(Id::VARCHAR) : part;
  });
}

Types PortableTypes(Types types) {
  std::ranges::transform(types, types.begin(), Portable);
  return types;
}

// A chunk's own size leaves out its strings.
int64_t TextBytes(duckdb::Vector& values, duckdb::idx_t count) {
  int64_t bytes = 0;
  const duckdb::PhysicalType type = values.GetType().InternalType();
  if (type == duckdb::PhysicalType::LIST)
    return TextBytes(duckdb::ListVector::GetEntry(values), duckdb::ListVector::GetListSize(values));
  if (type != duckdb::PhysicalType::STRUCT && type != duckdb::PhysicalType::VARCHAR) return 0;
  values.Flatten(count);
  if (type == duckdb::PhysicalType::STRUCT) {
    for (const auto& part : duckdb::StructVector::GetEntries(values))
      bytes += TextBytes(*part, count);
    return bytes;
  }
  const auto* texts = duckdb::FlatVector::GetData<duckdb::string_t>(values);
  for (duckdb::idx_t row = 0; row < count; ++row) {
    if (!duckdb::FlatVector::IsNull(values, row))
      bytes += static_cast<int64_t>(texts[row].GetSize());
  }
  return bytes;
}

class ArrowEncoder final : public RowEncoder {
 public:
  ArrowEncoder(duckdb::ClientContext& context, std::shared_ptr<arrow::Schema> schema,
               const Types& types, Format format)
      : context_(context),
        schema_(std::move(schema)),
        types_(PortableTypes(types)),
        format_(format) {}

  Status Add(duckdb::DataChunk& rows, const PieceSink& sink) override {
    duckdb::DataChunk portable;
    portable.InitializeEmpty(types_);
    portable.SetCardinality(rows);
    for (size_t i = 0; i < types_.size(); ++i) {
      if (types_[i] == rows.data[i].GetType()) {
        portable.data[i].Reference(rows.data[i]);
      } else {
        portable.data[i].Initialize();
        duckdb::VectorOperations::DefaultCast(rows.data[i], portable.data[i], rows.size());
      }
    }
    if (!gathered_) {
      gathered_.emplace(types_, std::max(last_rows_, rows.size()), context_.GetClientProperties(),
                        duckdb::ArrowTypeExtensionData::GetExtensionTypes(context_, types_));
    }
    gathered_->Append(portable, 0, rows.size(), rows.size());
    bytes_ += static_cast<int64_t>(portable.GetAllocationSize());
    for (duckdb::Vector& values : portable.data) bytes_ += TextBytes(values, rows.size());
    const bool has_room = gathered_->RowCount() < kResultBatchRows && bytes_ < kResultBatchBytes;
    return has_room ? Status() : Flush(sink);
  }

  Status Flush(const PieceSink& sink) override {
    if (!gathered_) return {};
    last_rows_ = gathered_->RowCount();
    ArrowArray array = gathered_->Finalize();
    gathered_.reset();
    bytes_ = 0;
    const table::Batch batch =
        FIRN_TRY(table::FromArrow(arrow::ImportRecordBatch(&array, schema_)));
    return table::InSlices(batch, kMostMessageBytes, [&](const table::Batch& slice) -> Status {
      if (format_ == Format::kParquet) return sink({.batch = slice});
      auto message = FIRN_TRY(table::FromArrow(
          arrow::ipc::SerializeRecordBatch(*slice, arrow::ipc::IpcWriteOptions::Defaults())));
      return sink({std::move(message), slice->num_rows()});
    });
  }

 private:
  duckdb::ClientContext& context_;
  const std::shared_ptr<arrow::Schema> schema_;
  const Types types_;
  const Format format_;
  std::optional<duckdb::ArrowAppender> gathered_;
  int64_t bytes_ = 0;
  duckdb::idx_t last_rows_ = 0;  // The next batch is likely to have as many.
};

}  // namespace

Result<std::shared_ptr<arrow::Schema>> ArrowSchemaOf(duckdb::ClientContext& context,
                                                     std::span<const ResultColumn> columns,
                                                     const Types& types) {
  duckdb::ClientProperties properties = context.GetClientProperties();
  duckdb::vector<std::string> names;
  for (const ResultColumn& column : columns) names.push_back(column.name);
  ArrowSchema exported;
  duckdb::ArrowConverter::ToArrowSchema(&exported, PortableTypes(types), names, properties);
  arrow::FieldVector fields = FIRN_TRY(table::FromArrow(arrow::ImportSchema(&exported)))->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    if (types[i].id() != duckdb::LogicalTypeId::UUID) continue;
    fields[i] =
        fields[i]->WithMetadata(arrow::key_value_metadata({std::string(table::kUuidText)}, {""}));
  }
  return arrow::schema(std::move(fields));
}

std::unique_ptr<RowEncoder> NewArrowEncoder(duckdb::ClientContext& context,
                                            std::shared_ptr<arrow::Schema> schema,
                                            const Types& types, Format format) {
  return std::make_unique<ArrowEncoder>(context, std::move(schema), types, format);
}

Status ReadBatches(std::string_view bytes, const std::shared_ptr<arrow::Schema>& schema,
                   const table::BatchSink& sink) {
  arrow::io::BufferReader in(arrow::Buffer::FromString(std::string(bytes)));
  const arrow::ipc::DictionaryMemo none;
  while (FIRN_TRY(table::FromArrow(in.Tell())) < std::ssize(bytes)) {
    FIRN_TRY(sink(FIRN_TRY(table::FromArrow(
        arrow::ipc::ReadRecordBatch(schema, &none, arrow::ipc::IpcReadOptions::Defaults(), &in)))));
  }
  return {};
}

}  // namespace firn::engine

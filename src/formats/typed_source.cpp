#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>

#include "base/text.h"
#include "formats/conform.h"

namespace firn::formats {
namespace {

std::string TextOf(const arrow::RecordBatch& batch, int64_t row) {
  JsonObject cells;
  for (int i = 0; i < batch.num_columns(); ++i) {
    const auto value = batch.column(i)->GetScalar(row);
    cells[batch.column_name(i)] =
        value.ok() && (*value)->is_valid ? Json(RepairUtf8((*value)->ToString())) : Json();
  }
  return Serialize(cells);
}

class Typed final : public Source {
 public:
  Typed(TypedRows rows, SourceContext context, Object parquet)
      : rows_(std::move(rows)), context_(std::move(context)), parquet_(std::move(parquet)) {}

  std::string_view unit() const override { return "row"; }
  Object parquet() const override { return parquet_; }

  Result<std::vector<Shape>> InferColumns(std::span<const iceberg::Field>) override {
    std::shared_ptr<arrow::Schema> schema;
    const Status stopped = rows_([&](const table::Batch& batch) {
      schema = batch->schema();
      return Cancelled("its columns are all that is wanted");
    });
    if (!schema) FIRN_TRY(stopped);
    return ShapesOf(*schema);
  }

  Status Read(const iceberg::Schema& target, const Sink& sink) override {
    const auto schema = table::ToArrow(target);
    int64_t done = 0;
    return rows_([&](const table::Batch& batch) -> Status {
      if (batch->num_rows() == 0) return {};
      Rows rows{.place = [done](int64_t row) { return done + row + 1; },
                .text = [batch](int64_t row) { return TextOf(*batch, row); }};
      rows.batch = arrow::RecordBatch::Make(
          schema, batch->num_rows(), FIRN_TRY(Conform(*batch, target, context_.options, rows)));
      FIRN_TRY(sink(rows));
      done += batch->num_rows();
      return context_.progress(0);
    });
  }

 private:
  const TypedRows rows_;
  const SourceContext context_;
  const Object parquet_;
};

}  // namespace

std::unique_ptr<Source> TypedSource(TypedRows rows, SourceContext context, Object parquet) {
  return std::make_unique<Typed>(std::move(rows), std::move(context), std::move(parquet));
}

}  // namespace firn::formats

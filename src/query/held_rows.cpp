#include "query/held_rows.h"

#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include "table/read/row_builder.h"

namespace firn::query {
namespace {

constexpr int64_t kHeldBatchRows = 8192;

class HeldReading final : public engine::Reading {
 public:
  explicit HeldReading(std::span<const table::Batch> batches) : batches_(batches) {}

  size_t parts() const override { return batches_.size(); }
  int64_t MostRows() const override {
    return batches_.empty()
               ? 0
               : (std::ssize(batches_) - 1) * kHeldBatchRows + batches_.back()->num_rows();
  }
  Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints&) override {
    return [this, picks = std::vector<int>(columns.begin(), columns.end())](
               size_t part, const table::BatchSink& sink) -> Status {
      return sink(FIRN_TRY(table::FromArrow(batches_[part]->SelectColumns(picks))));
    };
  }
  Result<engine::Facts> Describe() const override { return {}; }

 private:
  std::span<const table::Batch> batches_;
};

}  // namespace

HeldRows::HeldRows(std::initializer_list<std::pair<const char*, iceberg::Type>> columns) {
  for (const auto& [name, type] : columns)
    schema_.fields.push_back({static_cast<int32_t>(schema_.fields.size()) + 1, name, type});
}

Status HeldRows::Add(const std::vector<iceberg::Value>& row, const Properties* map) {
  if (!rows_) {
    rows_ = FIRN_TRY(table::FromArrow(
        arrow::RecordBatchBuilder::Make(table::ToArrow(schema_), arrow::default_memory_pool())));
  }
  for (int i = 0; const iceberg::Value& value : row) {
    FIRN_TRY(table::AppendValue(*rows_->GetField(i), schema_.fields[i].type, value));
    ++i;
  }
  if (map != nullptr) {
    const auto parts = FIRN_TRY(table::StartNested(*rows_->GetField(static_cast<int>(row.size()))));
    for (const auto& [key, value] : *map) {
      FIRN_TRY(table::AppendValue(*parts[0], kText, key));
      FIRN_TRY(table::AppendValue(*parts[1], kText, value));
    }
  }
  return rows_->GetField(0)->length() < kHeldBatchRows ? Status() : Flush();
}

Status HeldRows::Flush() {
  if (rows_) batches_.push_back(FIRN_TRY(table::FromArrow(rows_->Flush())));
  return {};
}

Result<engine::RelationPtr> HeldRows::Finish() && {
  FIRN_TRY(Flush());
  return std::make_shared<HeldRows>(std::move(*this));
}

Result<std::unique_ptr<engine::Reading>> HeldRows::Plan(iceberg::Expression /*filter*/) const {
  return std::make_unique<HeldReading>(batches_);
}

}  // namespace firn::query

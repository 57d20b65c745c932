#pragma once

#include <arrow/table_builder.h>

#include "engine/relation.h"

namespace firn::query {

inline const iceberg::Type kFlag{iceberg::TypeId::kBoolean};
inline const iceberg::Type kInt{iceberg::TypeId::kInt};
inline const iceberg::Type kLong{iceberg::TypeId::kLong};
inline const iceberg::Type kText{iceberg::TypeId::kString};

// A relation whose rows are made up front, and held.
class HeldRows final : public engine::Relation {
 public:
  HeldRows(std::initializer_list<std::pair<const char*, iceberg::Type>> columns);

  // `map` is for a last column of that type.
  Status Add(const std::vector<iceberg::Value>& row, const Properties* map = nullptr);
  Result<engine::RelationPtr> Finish() &&;

  const iceberg::Schema& schema() const override { return schema_; }
  Result<std::unique_ptr<engine::Reading>> Plan(iceberg::Expression filter) const override;

 private:
  Status Flush();

  iceberg::Schema schema_;
  std::unique_ptr<arrow::RecordBatchBuilder> rows_;
  std::vector<table::Batch> batches_;
};

}  // namespace firn::query

// What the scan and the rules that rewrite plans around it share.
#pragma once

#include <duckdb/function/table/arrow/arrow_duck_schema.hpp>
#include <duckdb/planner/filter/constant_filter.hpp>
#include <duckdb/planner/filter/dynamic_filter.hpp>

#include "engine/duck.h"

namespace firn::engine {

// One call of the scan function in a plan.
struct BoundScan : duckdb::FunctionData {
  // A top-N operator above the scan, which publishes the worst value that it still keeps.
  struct TopN {
    size_t column = 0;  // Among those that the scan gives.
    bool descending = false;
    bool nulls_first = false;
    duckdb::shared_ptr<duckdb::DynamicFilterData> threshold;
  };

  BoundScan(duckdb::ClientContext& context, Scans::Entry& of);
  BoundScan(const BoundScan&) = default;

  Owned<FunctionData> Copy() const override { return duckdb::make_uniq<BoundScan>(*this); }
  bool Equals(const FunctionData& other) const override {
    return scan == other.Cast<BoundScan>().scan;
  }

  size_t width() const { return scan->relation->schema().fields.size(); }
  size_t shown() const { return width() - scan->relation->hidden_columns(); }
  // The column's place in the relation's schema, or width() if the relation lacks it.
  size_t PositionOf(duckdb::column_t id) const;
  // The columns as ToFilter takes them.
  std::vector<const iceberg::Field*> FieldsOf(std::span<const duckdb::ColumnIndex> ids) const;
  Reading& reading() const;

  Scans::Entry* scan;
  std::shared_ptr<duckdb::ArrowTableSchema> columns = std::make_shared<duckdb::ArrowTableSchema>();
  std::optional<TopN> top;
};

// Adds the rules that answer aggregates from metadata, and that bring join keys and top-N
// thresholds to scans.
void RegisterPlanRules(duckdb::ClientContext& context);

// `type` is the one in which DuckDB reads the value's column. Nothing for a type without an order,
// for a uuid, and for text that is not UTF-8.
std::optional<duckdb::Value> FromValue(const iceberg::Value& value,
                                       const duckdb::LogicalType& type);

}  // namespace firn::engine

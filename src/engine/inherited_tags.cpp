#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/list.hpp>

#include "engine/scan_plans.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

// Follows tags through a plan that has not been optimized. Where it does not know how an operator
// computes a column, the column gets the tags of all that the operator reads.
class TagFlow {
 public:
  using Columns = std::vector<Properties>;

  Columns Of(duckdb::LogicalOperator& step) {
    using enum duckdb::LogicalOperatorType;
    std::vector<Columns> inputs;
    for (const auto& child : step.children) {
      inputs.push_back(Of(*child));
      // A WITH's query is its first child, and the second refers to it.
      if (inputs.size() == 1 && step.type == LOGICAL_MATERIALIZED_CTE)
        queries_[step.Cast<duckdb::LogicalCTE>().table_index] = inputs[0];
    }
    Columns outputs;
    for (const duckdb::ColumnBinding& column : step.GetColumnBindings()) {
      const std::pair key(column.table_index, column.column_index);
      if (!tags_.contains(key)) tags_[key] = Computed(step, column, inputs);
      outputs.push_back(tags_[key]);
    }
    return outputs;
  }

 private:
  Properties Computed(duckdb::LogicalOperator& step, const duckdb::ColumnBinding& column,
                      std::span<const Columns> inputs) {
    using enum duckdb::LogicalOperatorType;
    const size_t at = column.column_index;
    Properties tags;
    if (step.type == LOGICAL_GET && step.Cast<duckdb::LogicalGet>().function.name == kScanFunction)
      return OfScan(step.Cast<duckdb::LogicalGet>(), at);
    if (step.type == LOGICAL_CTE_REF) {
      const Columns& all = queries_[step.Cast<duckdb::LogicalCTERef>().cte_index];
      return at < all.size() ? all[at] : tags;
    }
    if (step.type == LOGICAL_PROJECTION || step.type == LOGICAL_WINDOW ||
        step.type == LOGICAL_UNNEST) {
      Gather(*step.expressions[at], tags);
    } else if (step.type == LOGICAL_AGGREGATE_AND_GROUP_BY) {
      const auto& grouping = step.Cast<duckdb::LogicalAggregate>();
      if (column.table_index == grouping.group_index) Gather(*grouping.groups[at], tags);
      if (column.table_index == grouping.aggregate_index) Gather(*grouping.expressions[at], tags);
    } else if (step.type == LOGICAL_UNION || step.type == LOGICAL_EXCEPT ||
               step.type == LOGICAL_INTERSECT) {
      for (const Columns& input : inputs) tags.insert_range(input[at]);
    } else {
      for (const Properties& each : std::views::join(inputs)) tags.insert_range(each);
    }
    return tags;
  }

  static Properties OfScan(const duckdb::LogicalGet& get, size_t at) {
    const auto& bound = get.bind_data->Cast<BoundScan>();
    const auto fields = bound.FieldsOf(get.GetColumnIds());
    if (at >= fields.size() || fields[at] == nullptr) return {};
    return bound.scan->relation->ColumnTags()[fields[at]->id];
  }

  void Gather(const duckdb::Expression& value, Properties& tags) {
    using duckdb::ExpressionClass;
    if (value.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
      const duckdb::ColumnBinding& source = value.Cast<duckdb::BoundColumnRefExpression>().binding;
      tags.insert_range(tags_[{source.table_index, source.column_index}]);
    }
    // A count holds none of the values.
    if (value.GetExpressionClass() == ExpressionClass::BOUND_AGGREGATE &&
        value.Cast<duckdb::BoundAggregateExpression>().function.name == "count")
      return;
    // Nor does a window hold those by which it only orders and partitions the rows.
    if (value.GetExpressionClass() == ExpressionClass::BOUND_WINDOW) {
      const auto& window = value.Cast<duckdb::BoundWindowExpression>();
      for (const auto& child : window.children) Gather(*child, tags);
      if (window.default_expr) Gather(*window.default_expr, tags);
      return;
    }
    duckdb::ExpressionIterator::EnumerateChildren(
        value, [&](const duckdb::Expression& child) { Gather(child, tags); });
  }

  std::map<std::pair<duckdb::idx_t, duckdb::idx_t>, Properties> tags_;
  std::map<duckdb::idx_t, Columns> queries_;
};

}  // namespace

std::vector<Properties> InheritedTags(const Translator& translator,
                                      const duckdb::SelectStatement& bound) {
  duckdb::ClientContext& context = *translator.connection.context;
  std::vector<Properties> tags;
  context.RunFunctionInTransaction([&] {
    const auto binder = duckdb::Binder::CreateBinder(context);
    tags = TagFlow().Of(*binder->Bind(*bound.Copy()).plan);
  });
  return tags;
}

}  // namespace firn::engine

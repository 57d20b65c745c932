#include <duckdb/execution/operator/join/join_filter_pushdown.hpp>
#include <duckdb/main/config.hpp>
#include <duckdb/optimizer/join_filter_pushdown_optimizer.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/filter/constant_filter.hpp>
#include <duckdb/planner/operator/logical_aggregate.hpp>
#include <duckdb/planner/operator/logical_distinct.hpp>
#include <duckdb/planner/operator/logical_dummy_scan.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/operator/logical_join.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include <duckdb/planner/operator/logical_top_n.hpp>

#include "engine/scan_plans.h"

namespace firn::engine {
namespace {

using duckdb::LogicalOperator;
using Operator = duckdb::LogicalOperatorType;

// Null for any other operator.
duckdb::LogicalGet* AsScan(LogicalOperator& step) {
  if (step.type != Operator::LOGICAL_GET) return nullptr;
  auto& get = step.Cast<duckdb::LogicalGet>();
  return get.function.name == kScanFunction && !get.ordinality_idx.IsValid() ? &get : nullptr;
}

// The scan whose rows all come out of `step`, or null.
duckdb::LogicalGet* WholeScanUnder(LogicalOperator& step) {
  return step.type == Operator::LOGICAL_PROJECTION ? WholeScanUnder(*step.children[0])
                                                   : AsScan(step);
}

// Which of its scan's columns an expression over `step` is, if it is just a column.
std::optional<size_t> ScanColumnOf(const duckdb::Expression& value, LogicalOperator& step) {
  if (value.GetExpressionClass() != duckdb::ExpressionClass::BOUND_COLUMN_REF) return std::nullopt;
  const auto& reference = value.Cast<duckdb::BoundColumnRefExpression>();
  if (reference.depth != 0 || reference.binding.table_index != step.GetTableIndex().at(0))
    return std::nullopt;
  const size_t at = reference.binding.column_index;
  if (step.type == Operator::LOGICAL_GET) return at;
  return ScanColumnOf(*step.expressions[at], *step.children[0]);
}

// An aggregate that a relation may know without a scan.
struct Question {
  std::optional<size_t> column;  // In the relation's schema. Nothing for a count of the rows.
  bool greatest = false;
};

std::optional<Question> QuestionOf(const duckdb::BoundAggregateExpression& call,
                                   LogicalOperator& rows, const duckdb::LogicalGet& get) {
  if (call.filter || call.order_bys) return std::nullopt;
  const std::string& name = call.function.name;
  if (name == "count_star") return Question();
  if (call.children.size() != 1) return std::nullopt;
  const duckdb::Expression& argument = *call.children[0];
  if (name == "count" && !call.IsDistinct() &&
      argument.GetExpressionClass() == duckdb::ExpressionClass::BOUND_CONSTANT &&
      !argument.Cast<duckdb::BoundConstantExpression>().value.IsNull())
    return Question();
  const std::optional<size_t> at = ScanColumnOf(argument, rows);
  if ((name != "min" && name != "max") || !at || !FromValue({}, call.return_type))
    return std::nullopt;
  const auto& bound = get.bind_data->Cast<BoundScan>();
  const size_t position = bound.PositionOf(get.GetColumnIds()[*at].GetPrimaryIndex());
  return position < bound.shown() ? std::optional(Question{position, name == "max"}) : std::nullopt;
}

// Empty unless the relation knows every one of the aggregates.
duckdb::vector<Owned<duckdb::Expression>> KnownAnswers(duckdb::LogicalAggregate& aggregate) {
  const duckdb::LogicalGet* get = WholeScanUnder(*aggregate.children[0]);
  if (get == nullptr || !aggregate.groups.empty() || aggregate.grouping_sets.size() > 1 ||
      !aggregate.grouping_functions.empty())
    return {};
  std::vector<Question> questions;
  for (const auto& call : aggregate.expressions) {
    const auto question =
        QuestionOf(call->Cast<duckdb::BoundAggregateExpression>(), *aggregate.children[0], *get);
    if (!question) return {};
    questions.push_back(*question);
  }
  const Scans::Entry& scan = *get->bind_data->Cast<BoundScan>().scan;
  duckdb::vector<Owned<duckdb::Expression>> answers;
  for (const auto& [column, greatest] : questions) {
    const std::optional<iceberg::Value> known = scan.owner->Must(
        column ? scan.relation->Extreme(*column, greatest) : scan.relation->CountRows());
    const auto answer = known
                            ? FromValue(*known, aggregate.expressions[answers.size()]->return_type)
                            : std::nullopt;
    if (!answer) return {};
    answers.push_back(duckdb::make_uniq<duckdb::BoundConstantExpression>(*answer));
  }
  return answers;
}

// It runs before DuckDB's own rules, so any condition is still an operator between the two.
void AnswerFromMetadata(duckdb::OptimizerExtensionInput& input, Owned<LogicalOperator>& plan) {
  for (Owned<LogicalOperator>& child : plan->children) AnswerFromMetadata(input, child);
  if (plan->type != Operator::LOGICAL_AGGREGATE_AND_GROUP_BY) return;
  auto& aggregate = plan->Cast<duckdb::LogicalAggregate>();
  auto answers = KnownAnswers(aggregate);
  if (answers.empty()) return;
  plan =
      duckdb::make_uniq<duckdb::LogicalProjection>(aggregate.aggregate_index, std::move(answers));
  plan->AddChild(
      duckdb::make_uniq<duckdb::LogicalDummyScan>(input.optimizer.binder.GenerateTableIndex()));
}

// Whether dropping some of its input can change the other rows of its output. DuckDB 1.5.1 pushes
// filters through these all the same, and gives wrong results.
bool NeedsAllInput(const LogicalOperator& step) {
  switch (step.type) {
    case Operator::LOGICAL_LIMIT:
    case Operator::LOGICAL_TOP_N:
      return true;
    case Operator::LOGICAL_DISTINCT:
      return step.Cast<duckdb::LogicalDistinct>().distinct_type != duckdb::DistinctType::DISTINCT;
    case Operator::LOGICAL_AGGREGATE_AND_GROUP_BY:
      return step.Cast<duckdb::LogicalAggregate>().grouping_sets.size() > 1;
    case Operator::LOGICAL_COMPARISON_JOIN:
      return duckdb::IsRightOuterJoin(step.Cast<duckdb::LogicalJoin>().join_type);
    default:
      return false;
  }
}

void LinkTopN(duckdb::LogicalTopN& top) {
  using enum duckdb::ExpressionType;
  const duckdb::BoundOrderByNode& first = top.orders[0];
  if (top.dynamic_filter || first.expression->GetExpressionType() != BOUND_COLUMN_REF ||
      !FromValue({}, first.expression->return_type))
    return;
  duckdb::vector<duckdb::PushdownFilterTarget> targets;
  duckdb::JoinFilterPushdownOptimizer::GetPushdownFilterTargets(
      *top.children[0], {{first.expression->Cast<duckdb::BoundColumnRefExpression>().binding}},
      targets);
  if (targets.empty()) return;
  const bool descending = first.type == duckdb::OrderType::DESCENDING;
  // A row that ties with the threshold matters only if a later key can break the tie.
  const auto better = top.orders.size() == 1 ? COMPARE_LESSTHAN : COMPARE_LESSTHANOREQUALTO;
  top.dynamic_filter = duckdb::make_shared_ptr<duckdb::DynamicFilterData>();
  top.dynamic_filter->filter = duckdb::make_uniq<duckdb::ConstantFilter>(
      descending ? duckdb::FlipComparisonExpression(better) : better, duckdb::Value::INTEGER(0));
  for (const duckdb::PushdownFilterTarget& target : targets) {
    if (AsScan(target.get) == nullptr) continue;
    target.get.bind_data->Cast<BoundScan>().top = {
        target.columns[0].probe_column_index.column_index, descending,
        first.null_order == duckdb::OrderByNullType::NULLS_FIRST, top.dynamic_filter};
  }
}

// Which filters that are made while the query runs may come down to an operator.
enum class Pushed { kNone, kSound, kUnsound };

// Returns whether it has let any scan under a join or a top-N take such filters.
bool AdmitRuntimeFilters(LogicalOperator& step, Pushed pushed) {
  if (duckdb::LogicalGet* get = AsScan(step))
    return get->function.filter_pushdown = pushed == Pushed::kSound;
  const bool is_join = step.type == Operator::LOGICAL_COMPARISON_JOIN;
  const bool is_top = step.type == Operator::LOGICAL_TOP_N;
  if (pushed != Pushed::kNone && NeedsAllInput(step)) pushed = Pushed::kUnsound;
  if (pushed == Pushed::kNone && (is_join || is_top)) pushed = Pushed::kSound;
  bool any = false;
  for (size_t i = 0; i < step.children.size(); ++i) {
    // Nothing is pushed into the side from which a join builds its hash table.
    any |= AdmitRuntimeFilters(*step.children[i], is_join && i == 1 ? Pushed::kNone : pushed);
  }
  if (is_top && any) LinkTopN(step.Cast<duckdb::LogicalTopN>());
  return any;
}

// The scan declares that it takes filters only after DuckDB's own rules. So a query's conditions
// stay in its plan, and no result depends on what the scan leaves out.
void PushRuntimeFilters(duckdb::OptimizerExtensionInput& input, Owned<LogicalOperator>& plan) {
  if (AdmitRuntimeFilters(*plan, Pushed::kNone))
    duckdb::JoinFilterPushdownOptimizer(input.optimizer).VisitOperator(*plan);
}

}  // namespace

void RegisterPlanRules(duckdb::ClientContext& context) {
  duckdb::OptimizerExtension rules;
  rules.pre_optimize_function = AnswerFromMetadata;
  rules.optimize_function = PushRuntimeFilters;
  duckdb::OptimizerExtension::Register(duckdb::DBConfig::GetConfig(context), std::move(rules));
}

}  // namespace firn::engine

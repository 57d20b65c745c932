// PostgreSQL compares rows field by field, where a null is unknown. DuckDB takes a row for one
// value.
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ExpressionType;

// Null unless it is written as a row, as in (a, b).
const Exprs* FieldsOf(const Expr& value) {
  if (value->GetExpressionClass() != ExpressionClass::FUNCTION) return nullptr;
  const auto& call = value->Cast<duckdb::FunctionExpression>();
  return call.function_name == "row" && !call.children.empty() ? &call.children : nullptr;
}

Expr Negated(Expr value) {
  return duckdb::make_uniq<duckdb::OperatorExpression>(ExpressionType::OPERATOR_NOT,
                                                       std::move(value));
}

Expr Either(Exprs values) {
  return duckdb::make_uniq<duckdb::ConjunctionExpression>(ExpressionType::CONJUNCTION_OR,
                                                          std::move(values));
}

Expr Compared(ExpressionType type, const Expr& left, const Expr& right) {
  auto test = duckdb::make_uniq<duckdb::ComparisonExpression>(type, left->Copy(), right->Copy());
  ReadPostgresLiteralsAlike(std::array{&test->left, &test->right});
  return test;
}

// Null unless both are rows of one length.
Expr ComparedRows(ExpressionType type, const Expr& one, const Expr& other) {
  using enum ExpressionType;
  const Exprs* left = FieldsOf(one);
  const Exprs* right = FieldsOf(other);
  if (left == nullptr || right == nullptr || left->size() != right->size()) return nullptr;
  if (type == COMPARE_NOTEQUAL) return Negated(ComparedRows(COMPARE_EQUAL, one, other));
  const ExpressionType strict = type == COMPARE_LESSTHAN || type == COMPARE_LESSTHANOREQUALTO
                                    ? COMPARE_LESSTHAN
                                    : COMPARE_GREATERTHAN;
  Expr rest = Compared(type, left->back(), right->back());
  for (size_t i = left->size() - 1; i-- > 0;) {
    rest = Both(Compared(COMPARE_EQUAL, (*left)[i], (*right)[i]), std::move(rest));
    if (type != COMPARE_EQUAL)
      rest = Either(ListOf(Compared(strict, (*left)[i], (*right)[i]), std::move(rest)));
  }
  return rest;
}

}  // namespace

Expr ExpandRowTest(const Expr& value) {
  using enum ExpressionType;
  const ExpressionType type = value->GetExpressionType();
  if (value->GetExpressionClass() == ExpressionClass::COMPARISON) {
    const auto& test = value->Cast<duckdb::ComparisonExpression>();
    if (type == COMPARE_DISTINCT_FROM || type == COMPARE_NOT_DISTINCT_FROM) return nullptr;
    return ComparedRows(type, test.left, test.right);
  }
  if (value->GetExpressionClass() != ExpressionClass::OPERATOR) return nullptr;
  const Exprs& operands = value->Cast<duckdb::OperatorExpression>().children;
  const Exprs* fields = operands.empty() ? nullptr : FieldsOf(operands[0]);
  if (fields == nullptr) return nullptr;
  if (type == OPERATOR_IS_NULL || type == OPERATOR_IS_NOT_NULL) {
    Expr all;
    for (const Expr& field : *fields)
      all = Both(std::move(all), IsNull(field->Copy(), type == OPERATOR_IS_NULL));
    return all;
  }
  if (type != COMPARE_IN && type != COMPARE_NOT_IN) return nullptr;
  Exprs matches;
  for (const Expr& row : std::views::drop(operands, 1)) {
    if (!matches.emplace_back(ComparedRows(COMPARE_EQUAL, operands[0], row))) return nullptr;
  }
  Expr any = matches.size() == 1 ? std::move(matches[0]) : Either(std::move(matches));
  return type == COMPARE_IN ? std::move(any) : Negated(std::move(any));
}

}  // namespace firn::engine

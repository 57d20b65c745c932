#include "engine/syntax.h"

#include <duckdb/parser/parsed_expression_iterator.hpp>

namespace firn::engine {

Expr Constant(duckdb::Value value) {
  return duckdb::make_uniq<duckdb::ConstantExpression>(std::move(value));
}

Expr ColumnAt(std::vector<std::string> qualifier, const std::string& name) {
  qualifier.push_back(name);
  return duckdb::make_uniq<duckdb::ColumnRefExpression>(
      duckdb::vector<std::string>(qualifier.begin(), qualifier.end()));
}

Expr CastTo(const duckdb::LogicalType& type, Expr value) {
  return duckdb::make_uniq<duckdb::CastExpression>(type, std::move(value));
}

Expr Call(const std::string& function, Exprs arguments) {
  return duckdb::make_uniq<duckdb::FunctionExpression>(function, std::move(arguments));
}

Expr ValueOf(const Json& json) {
  if (json.is_string()) return Constant(std::string(json.get_string()));
  if (json.is_bool()) return Constant(duckdb::Value::BOOLEAN(json.get_bool()));
  if (json.is_double()) return Constant(duckdb::Value::DOUBLE(json.get_double()));
  if (json.is_uint64()) return Constant(duckdb::Value::UBIGINT(json.get_uint64()));
  if (json.is_null()) return Constant(duckdb::Value());
  if (const int64_t* number = json.if_int64()) {
    return Constant(std::in_range<int32_t>(*number)
                        ? duckdb::Value::INTEGER(static_cast<int32_t>(*number))
                        : duckdb::Value::BIGINT(*number));
  }
  Exprs parts;
  if (json.is_array()) {
    for (const Json& item : json.get_array()) parts.push_back(ValueOf(item));
  } else {
    for (const auto& [key, item] : json.get_object()) parts.push_back(Named(ValueOf(item), key));
  }
  return Call(json.is_array() ? "list_value" : "struct_pack", std::move(parts));
}

Expr Named(Expr value, std::string name) {
  value->SetAlias(std::move(name));
  return value;
}

Expr IsNull(Expr value, bool is) {
  return duckdb::make_uniq<duckdb::OperatorExpression>(
      is ? duckdb::ExpressionType::OPERATOR_IS_NULL : duckdb::ExpressionType::OPERATOR_IS_NOT_NULL,
      std::move(value));
}

Expr Both(Expr left, Expr right) {
  if (!left || !right) return left ? std::move(left) : std::move(right);
  return duckdb::make_uniq<duckdb::ConjunctionExpression>(duckdb::ExpressionType::CONJUNCTION_AND,
                                                          std::move(left), std::move(right));
}

Select SelectOf(Exprs list, From from, Expr where) {
  auto node = duckdb::make_uniq<duckdb::SelectNode>();
  node->select_list = std::move(list);
  node->from_table = from ? std::move(from) : duckdb::make_uniq<duckdb::EmptyTableRef>();
  node->where_clause = std::move(where);
  auto query = duckdb::make_uniq<duckdb::SelectStatement>();
  query->node = std::move(node);
  return query;
}

Select SelectAll(From from) {
  return SelectOf(ListOf(duckdb::make_uniq<duckdb::StarExpression>()), std::move(from));
}

From Subquery(Select query, std::string alias, duckdb::vector<std::string> columns) {
  auto from = duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query), std::move(alias));
  from->column_name_alias = std::move(columns);
  return from;
}

From Joined(From left, From right) {
  auto join = duckdb::make_uniq<duckdb::JoinRef>(duckdb::JoinRefType::CROSS);
  join->left = std::move(left);
  join->right = std::move(right);
  return join;
}

duckdb::SelectNode& NodeOf(const Select& query) { return query->node->Cast<duckdb::SelectNode>(); }

Expr FromTemplate(std::string_view sql, const Exprs& arguments) {
  Expr whole = std::move(NodeOf(ParseSelect(fmt::format("SELECT {}", sql))).select_list[0]);
  Walker{[&](Expr& part) {
    if (part->GetExpressionClass() != duckdb::ExpressionClass::PARAMETER) return;
    part =
        arguments.at(std::stoul(part->Cast<duckdb::ParameterExpression>().identifier) - 1)->Copy();
  }}.Walk(whole);
  return whole;
}

const std::string* StringOf(const duckdb::ParsedExpression& value) {
  if (value.GetExpressionClass() != duckdb::ExpressionClass::CONSTANT) return nullptr;
  const duckdb::Value& constant = value.Cast<duckdb::ConstantExpression>().value;
  if (constant.IsNull() || constant.type().id() != duckdb::LogicalTypeId::VARCHAR) return nullptr;
  return &duckdb::StringValue::Get(constant);
}

const std::string* StringUnderCast(const duckdb::ParsedExpression& value) {
  const bool is_cast = value.GetExpressionClass() == duckdb::ExpressionClass::CAST;
  return StringOf(is_cast ? *value.Cast<duckdb::CastExpression>().child : value);
}

void Walker::Walk(duckdb::QueryNode& node) const {
  if (before_node) before_node(node);
  for (auto& [name, cte] : node.cte_map.map) Walk(*cte->query->node);
  if (node.type == duckdb::QueryNodeType::RECURSIVE_CTE_NODE) {
    Walk(*node.Cast<duckdb::RecursiveCTENode>().left);
    Walk(*node.Cast<duckdb::RecursiveCTENode>().right);
  } else if (node.type == duckdb::QueryNodeType::SET_OPERATION_NODE) {
    for (auto& child : node.Cast<duckdb::SetOperationNode>().children) Walk(*child);
  } else if (node.type == duckdb::QueryNodeType::SELECT_NODE) {
    auto& select = node.Cast<duckdb::SelectNode>();
    Walk(select.from_table);
    for (Expr& item : select.select_list) Walk(item);
    for (Expr& key : select.groups.group_expressions) Walk(key);
    for (Expr* clause : {&select.where_clause, &select.having, &select.qualify}) Walk(*clause);
  }
  duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(node,
                                                                [&](Expr& child) { Walk(child); });
}

void Walker::Walk(From& from) const {
  using enum duckdb::TableReferenceType;
  if (from->type == BASE_TABLE) {
    if (const auto& at = from->Cast<duckdb::BaseTableRef>().at_clause)
      Walk(at->ExpressionMutable());
  } else if (from->type == TABLE_FUNCTION) {
    auto& call =
        from->Cast<duckdb::TableFunctionRef>().function->Cast<duckdb::FunctionExpression>();
    for (Expr& argument : call.children) Walk(argument);
  } else if (from->type == SHOW_REF) {
    if (const auto& query = from->Cast<duckdb::ShowRef>().query) Walk(*query);
  } else if (from->type == SUBQUERY) {
    Walk(*from->Cast<duckdb::SubqueryRef>().subquery->node);
  } else if (from->type == JOIN) {
    auto& join = from->Cast<duckdb::JoinRef>();
    Walk(join.left);
    Walk(join.right);
    Walk(join.condition);
  } else if (from->type == PIVOT) {
    Walk(from->Cast<duckdb::PivotRef>().source);
    for (Expr& aggregate : from->Cast<duckdb::PivotRef>().aggregates) Walk(aggregate);
  } else if (from->type == EXPRESSION_LIST) {
    for (Exprs& row : from->Cast<duckdb::ExpressionListRef>().values) {
      for (Expr& value : row) Walk(value);
    }
  }
  if (on_from) on_from(from);
}

void Walker::Walk(Expr& value) const {
  if (!value) return;
  if (value->GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY)
    Walk(*value->Cast<duckdb::SubqueryExpression>().subquery->node);
  duckdb::ParsedExpressionIterator::EnumerateChildren(*value, [&](Expr& child) { Walk(child); });
  if (on_expression) on_expression(value);
}

}  // namespace firn::engine

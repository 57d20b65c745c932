// Builds and walks DuckDB's syntax trees.
#pragma once

#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>

#include "engine/duck.h"

namespace firn::engine {

using Expr = Owned<duckdb::ParsedExpression>;
using Exprs = duckdb::vector<Expr>;
using Select = Owned<duckdb::SelectStatement>;
using From = Owned<duckdb::TableRef>;

template <class... Each>
Exprs ListOf(Each... each) {
  Exprs list;
  (list.push_back(std::move(each)), ...);
  return list;
}

Expr Constant(duckdb::Value value);
Expr ColumnAt(std::vector<std::string> qualifier, const std::string& name);
Expr CastTo(const duckdb::LogicalType& type, Expr value);
Expr Call(const std::string& function, Exprs arguments);
// A constant, or a list or struct of them.
Expr ValueOf(const Json& json);
Expr Named(Expr value, std::string name);
Expr IsNull(Expr value, bool is = true);
// Either may be null, which stands for true.
Expr Both(Expr left, Expr right);

Select SelectOf(Exprs list, From from = nullptr, Expr where = nullptr);
Select SelectAll(From from);
From Subquery(Select query, std::string alias, duckdb::vector<std::string> columns = {});
From Joined(From left, From right);
duckdb::SelectNode& NodeOf(const Select& query);

// An expression from SQL in which $1, $2 and so on stand for `arguments`.
Expr FromTemplate(std::string_view sql, const Exprs& arguments = {});

// Null unless it is a string literal.
const std::string* StringOf(const duckdb::ParsedExpression& value);

// The same, but it may be cast, as drivers cast their parameters.
const std::string* StringUnderCast(const duckdb::ParsedExpression& value);

// Visits a tree at every depth, each part after what it holds. A visit may replace its part.
struct Walker {
  void Walk(duckdb::QueryNode& node) const;
  void Walk(From& from) const;
  void Walk(Expr& value) const;

  std::function<void(Expr&)> on_expression;
  std::function<void(duckdb::QueryNode&)> before_node;
  std::function<void(From&)> on_from;
};

}  // namespace firn::engine

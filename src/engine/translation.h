// Every statement is run as at most one query. These files make that query, and the command that
// goes with it.
#pragma once

#include "engine/results.h"
#include "engine/syntax.h"

namespace firn::engine {

struct Translated {
  std::optional<Command> command;
  Select query;  // Null for a command that needs no rows.
  // In `query`, the name of the table whose rows change.
  const duckdb::TableRef* target = nullptr;
  RelationPtr target_rows;
};

// What the translation of one statement works with. Its calls throw, as DuckDB's do.
struct Translator {
  // Puts in the parameters' values, and turns PostgreSQL's meaning into DuckDB's.
  void Normalize(duckdb::QueryNode& node) const;
  // The names of the columns that a query, which is not normalized yet, would give.
  duckdb::vector<std::string> ColumnNamesOf(const duckdb::SelectStatement& select) const;
  [[noreturn]] void Raise(Failure failure) const { scans.Raise(std::move(failure).error()); }

  const Query& query;
  Names& names;
  Scans& scans;
  duckdb::Connection& connection;
};

// INSERT, UPDATE, DELETE or MERGE.
Translated TranslateRowChange(const Translator& translator, duckdb::SQLStatement& statement);
// CREATE, ALTER, COMMENT or DROP.
Translated TranslateDefinition(const Translator& translator, duckdb::SQLStatement& statement);

// With `as_nulls`, a parameter needs no value. Otherwise a description leaves it in place.
void BindParameters(const Translator& translator, duckdb::QueryNode& node, bool as_nulls = false);
// For a query whose names are bound. Returns each parameter's type, and the result's columns.
struct Description {
  std::vector<uint32_t> parameter_types;
  duckdb::vector<std::string> names;
  Types types;
};
Description DescribeWithParameters(const Translator& translator, duckdb::SQLStatement& bound);

// For each column of a query whose names are bound, the tags of the columns that it is computed
// from.
std::vector<Properties> InheritedTags(const Translator& translator,
                                      const duckdb::SelectStatement& bound);

// The parts of PostgreSQL's syntax that DuckDB's parser refuses or misreads, in forms that it
// takes.
std::string RespellPostgres(std::string_view sql);
// For a query that was parsed from such text.
void RewritePostgres(const Translator& translator, duckdb::QueryNode& node);
// Makes a value that is cast to `type` what PostgreSQL would read it as.
void ReadPostgresLiteral(const Translator& translator, Expr& value,
                         const duckdb::LogicalType& type);
// The same for the literals among values that are to have one type.
void ReadPostgresLiteralsAlike(std::span<Expr* const> values);
// The functions that such a query may call, and that DuckDB lacks.
void RegisterPostgresNumerics(duckdb::ClientContext& context);
// What a comparison of rows comes to, field by field. Null for any other expression.
Expr ExpandRowTest(const Expr& value);
// What a call of one of PostgreSQL's own functions comes to, or null if DuckDB's will do.
Expr ExpandPostgresCall(const Translator& translator, duckdb::FunctionExpression& call);

}  // namespace firn::engine

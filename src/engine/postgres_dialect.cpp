// Makes a PostgreSQL client's SQL mean in DuckDB what it means in PostgreSQL. docs/postgres.md
// lists the differences that remain.
#include <duckdb/parser/expression/type_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>

#include "base/text.h"
#include "engine/postgres_types.h"
#include "engine/results.h"
#include "engine/tokens.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ExpressionType;

// For PostgreSQL's numeric without a precision, where DuckDB would keep three decimals.
constexpr int kPlainNumericScale = 9;

template <class Kind>
Kind* IfIs(const Expr& value) {
  return value && value->GetExpressionClass() == Kind::TYPE ? &value->Cast<Kind>() : nullptr;
}

// In lower case. Empty for a type that firn has put in the tree.
std::string TypeNameOf(const duckdb::LogicalType& type) {
  if (type.id() != duckdb::LogicalTypeId::UNBOUND) return "";
  return Lower(
      IfIs<duckdb::TypeExpression>(duckdb::UnboundType::GetTypeExpression(type))->GetTypeName());
}

void RespellType(Expr& type) {
  constexpr std::pair<std::string_view, const char*> kStandIns[] = {
      {"jsonb", "json"},       {"name", "varchar"},         {"xid", "uinteger"},
      {"regproc", "varchar"},  {"regprocedure", "varchar"}, {"regtype", "varchar"},
      {"regclass", "varchar"}, {"regnamespace", "varchar"}, {"regrole", "varchar"},
      {"unknown", "varchar"}};
  auto* named = IfIs<duckdb::TypeExpression>(type);
  if (named == nullptr) return;
  const std::string name = Lower(named->GetTypeName());
  for (Expr& part : named->GetChildren()) RespellType(part);
  if ((name == "numeric" || name == "decimal") && named->GetChildren().empty())
    named->GetChildren() = ListOf(Constant(38), Constant(kPlainNumericScale));
  if (name.starts_with("time") && !named->GetChildren().empty()) named->GetChildren().clear();
  for (const auto& [own, stand_in] : kStandIns) {
    if (name == own) type = duckdb::make_uniq<duckdb::TypeExpression>(stand_in, Exprs());
  }
}

// A type as the parser has it, without its size. Null for one that only the binder knows.
duckdb::LogicalType KindOf(const duckdb::LogicalType& type) {
  if (type.id() != duckdb::LogicalTypeId::UNBOUND) return type;
  const Expr& written = duckdb::UnboundType::GetTypeExpression(type);
  const duckdb::LogicalType kind = duckdb::TransformStringToLogicalTypeId(TypeNameOf(type));
  const Exprs& parts = IfIs<duckdb::TypeExpression>(written)->GetChildren();
  if (kind.id() == duckdb::LogicalTypeId::LIST && !parts.empty() &&
      IfIs<duckdb::TypeExpression>(parts[0]) != nullptr)
    return duckdb::LogicalType::LIST(KindOf(duckdb::LogicalType::UNBOUND(parts[0]->Copy())));
  return kind.id() == duckdb::LogicalTypeId::UNBOUND || kind.IsNested() ? duckdb::LogicalType()
                                                                        : kind;
}

std::string PostgresNameOf(const duckdb::LogicalType& type) {
  duckdb::LogicalType kind = KindOf(type);
  if (kind.id() == duckdb::LogicalTypeId::LIST)
    kind = duckdb::LogicalType(duckdb::ListType::GetChildType(kind));
  return kind.IsValid() ? std::string(FindPostgresType(OidOf(kind))->name) : TypeNameOf(type);
}

// The parts of an expression that PostgreSQL gives one type.
std::vector<Expr*> PartsAlikeOf(const Expr& value) {
  constexpr ExpressionType kOperators[] = {ExpressionType::COMPARE_IN,
                                           ExpressionType::COMPARE_NOT_IN,
                                           ExpressionType::OPERATOR_COALESCE};
  constexpr std::string_view kFunctions[] = {"nullif", "greatest", "least", "||"};
  std::vector<Expr*> parts;
  const auto* call = IfIs<duckdb::FunctionExpression>(value);
  if (auto* choice = IfIs<duckdb::CaseExpression>(value)) {
    for (duckdb::CaseCheck& check : choice->case_checks) parts.push_back(&check.then_expr);
    parts.push_back(&choice->else_expr);
  } else if (value->GetExpressionClass() == ExpressionClass::COMPARISON ||
             value->GetExpressionClass() == ExpressionClass::BETWEEN ||
             std::ranges::contains(kOperators, value->GetExpressionType()) ||
             (call != nullptr && std::ranges::contains(kFunctions, call->function_name))) {
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        *value, [&](Expr& part) { parts.push_back(&part); });
  }
  return parts;
}

// The name that PostgreSQL gives a column which has no alias. Empty if it has none to give.
std::string ImplicitNameOf(const Expr& value) {
  if (value->HasAlias()) return value->GetAlias();
  if (const auto* column = IfIs<duckdb::ColumnRefExpression>(value)) return column->GetColumnName();
  if (const auto* window = IfIs<duckdb::WindowExpression>(value)) return window->function_name;
  if (const auto* call = IfIs<duckdb::FunctionExpression>(value)) {
    if (call->function_name == "count_star") return "count";
    if (call->function_name == "regexp_full_match") return "";
    return call->is_operator || std::isalpha(call->function_name[0]) == 0 ? ""
                                                                          : call->function_name;
  }
  if (const auto* cast = IfIs<duckdb::CastExpression>(value)) {
    const Expr* inner = &cast->child;
    while (const auto* more = IfIs<duckdb::CastExpression>(*inner)) inner = &more->child;
    const std::string name = ImplicitNameOf(*inner);
    return name.empty() ? PostgresNameOf(cast->cast_type) : name;
  }
  if (value->GetExpressionType() == ExpressionType::ARRAY_EXTRACT)
    return ImplicitNameOf(value->Cast<duckdb::OperatorExpression>().children[0]);
  if (const auto* query = IfIs<duckdb::SubqueryExpression>(value)) {
    if (query->subquery_type == duckdb::SubqueryType::EXISTS) return "exists";
    if (query->subquery_type != duckdb::SubqueryType::SCALAR ||
        query->subquery->node->type != duckdb::QueryNodeType::SELECT_NODE)
      return "";
    return ImplicitNameOf(NodeOf(query->subquery).select_list[0]);
  }
  if (value->GetExpressionType() == ExpressionType::OPERATOR_COALESCE) return "coalesce";
  if (value->GetExpressionType() == ExpressionType::ARRAY_CONSTRUCTOR) return "array";
  return value->GetExpressionClass() == ExpressionClass::CASE ? "case" : "";
}

// PostgreSQL sorts nulls as the greatest values, and DuckDB last in either direction.
void PlaceNulls(duckdb::vector<duckdb::OrderByNode>& orders) {
  for (duckdb::OrderByNode& order : orders) {
    if (order.type == duckdb::OrderType::DESCENDING &&
        order.null_order == duckdb::OrderByNullType::ORDER_DEFAULT)
      order.null_order = duckdb::OrderByNullType::NULLS_FIRST;
  }
}

void ChooseAggregate(std::string& name) {
  if (name == "sum" || name == "avg") name = "pg_" + name;
}

class PostgresMeaning {
 public:
  explicit PostgresMeaning(const Translator& translator) : translator_(translator) {}

  static void OfNode(duckdb::QueryNode& node) {
    for (const auto& modifier : node.modifiers) {
      if (modifier->type == duckdb::ResultModifierType::ORDER_MODIFIER)
        PlaceNulls(modifier->Cast<duckdb::OrderModifier>().orders);
    }
    if (node.type != duckdb::QueryNodeType::SELECT_NODE) return;
    for (Expr& item : node.Cast<duckdb::SelectNode>().select_list) {
      if (item->GetExpressionClass() == ExpressionClass::STAR) continue;
      const std::string name = ImplicitNameOf(item);
      const bool has_name = item->GetExpressionClass() == ExpressionClass::COLUMN_REF;
      const auto* call = IfIs<duckdb::FunctionExpression>(item);
      if (call != nullptr && call->function_name == "generate_series")
        item = Call("unnest", ListOf(Named(std::move(item), "")));
      if (!has_name) item->SetAlias(name.empty() ? "?column?" : name);
    }
  }

  // A function that gives one column lends that its alias.
  static void OfFrom(From& from) {
    if (from->type != duckdb::TableReferenceType::TABLE_FUNCTION) return;
    auto& source = from->Cast<duckdb::TableFunctionRef>();
    auto& call = source.function->Cast<duckdb::FunctionExpression>();
    if (call.function_name == "pg_get_keywords") {
      from =
          Subquery(ParseSelect("SELECT keyword_name AS word, upper(keyword_category[1]) AS catcode "
                               "FROM duckdb_keywords()"),
                   from->alias.empty() ? "pg_get_keywords" : from->alias);
    } else if ((call.function_name == "generate_series" || call.function_name == "unnest") &&
               !from->alias.empty() && from->column_name_alias.empty()) {
      from->column_name_alias = {from->alias};
    }
  }

  void OfExpression(Expr& value) const {
    ReadPostgresLiteralsAlike(PartsAlikeOf(value));
    if (Expr other = Replacement(value)) value = Named(std::move(other), value->GetAlias());
  }

 private:
  Expr Replacement(const Expr& value) const {
    if (Expr by_fields = ExpandRowTest(value)) return by_fields;
    if (auto* cast = IfIs<duckdb::CastExpression>(value)) return OfCast(*cast);
    if (auto* query = IfIs<duckdb::SubqueryExpression>(value)) return OfAny(*query);
    if (auto* call = IfIs<duckdb::FunctionExpression>(value)) {
      if (call->function_name == "||") OfConcatenation(*call);
      if (call->order_bys) PlaceNulls(call->order_bys->orders);
      ChooseAggregate(call->function_name);
      return ExpandPostgresCall(translator_, *call);
    }
    if (auto* window = IfIs<duckdb::WindowExpression>(value)) {
      PlaceNulls(window->orders);
      ChooseAggregate(window->function_name);
    }
    // DuckDB's parser takes these keywords for columns.
    constexpr std::string_view kBareFunctions[] = {
        "current_catalog", "current_role", "current_schema", "current_user", "session_user"};
    const auto* column = IfIs<duckdb::ColumnRefExpression>(value);
    if (column == nullptr || column->IsQualified() ||
        !std::ranges::contains(kBareFunctions, column->GetColumnName()))
      return nullptr;
    if (!value->HasAlias()) value->SetAlias(column->GetColumnName());
    duckdb::FunctionExpression call(column->GetColumnName(), {});
    return ExpandPostgresCall(translator_, call);
  }

  void OfConcatenation(duckdb::FunctionExpression& call) const {
    for (const Expr& side : call.children) {
      const auto* cast = IfIs<duckdb::CastExpression>(side);
      if (cast != nullptr &&
          (TypeNameOf(cast->cast_type) == "json" || cast->cast_type.IsJSONType()))
        translator_.Raise(Unsupported("|| does not merge JSON here; use json_merge_patch"));
      if (side->GetExpressionType() == ExpressionType::ARRAY_CONSTRUCTOR ||
          (cast != nullptr && KindOf(cast->cast_type).id() == duckdb::LogicalTypeId::LIST)) {
        call.function_name = "list_concat";  // It passes over a null.
        call.is_operator = false;
      }
    }
  }

  // An object's name becomes its number, and its number its name.
  Expr OfReference(const std::string& type, Expr value) const {
    const std::string* text = StringUnderCast(*value);
    const bool is_name = text != nullptr && !ParseInt(*text);
    if (text != nullptr && !is_name) return CastTo(duckdb::LogicalType::UINTEGER, std::move(value));
    duckdb::FunctionExpression call((is_name ? "require_" : "name_of_") + type,
                                    ListOf(std::move(value)));
    return ExpandPostgresCall(translator_, call);
  }

  Expr OfCast(duckdb::CastExpression& cast) const {
    const std::string name = TypeNameOf(cast.cast_type);
    if (name == "regclass" || name == "regtype" || name == "regnamespace")
      return OfReference(name, std::move(cast.child));
    if (!name.empty()) {
      Expr type = duckdb::UnboundType::GetTypeExpression(cast.cast_type)->Copy();
      RespellType(type);
      cast.cast_type = duckdb::LogicalType::UNBOUND(std::move(type));
    }
    ReadPostgresLiteral(translator_, cast.child, KindOf(cast.cast_type));
    return nullptr;
  }

  // The parser writes `x = ANY(array)` as a subquery, which could neither type nor prune.
  Expr OfAny(duckdb::SubqueryExpression& any) const {
    if (any.subquery_type != duckdb::SubqueryType::ANY ||
        any.comparison_type != ExpressionType::COMPARE_EQUAL ||
        any.subquery->node->type != duckdb::QueryNodeType::SELECT_NODE)
      return nullptr;
    duckdb::SelectNode& select = NodeOf(any.subquery);
    auto* unnest = IfIs<duckdb::FunctionExpression>(select.select_list[0]);
    if (unnest == nullptr || Lower(unnest->function_name) != "unnest" || select.where_clause ||
        select.from_table->type != duckdb::TableReferenceType::EMPTY_FROM)
      return nullptr;
    Expr& array = unnest->children[0];
    ReadPostgresLiteral(translator_, array,
                        duckdb::LogicalType::LIST(duckdb::LogicalType::VARCHAR));
    auto* cast = IfIs<duckdb::CastExpression>(array);
    const bool is_typed = cast != nullptr && cast->cast_type.id() == duckdb::LogicalTypeId::LIST;
    auto* list = IfIs<duckdb::FunctionExpression>(is_typed ? cast->child : array);
    Exprs operands = ListOf(std::move(any.child));
    if (list == nullptr || list->function_name != "list_value" || list->children.empty()) {
      operands.push_back(std::move(array));
      return FromTemplate(
          "CASE WHEN list_contains($2, $1) THEN true WHEN len($2) = 0 OR ($1 IS NOT NULL AND "
          "len($2) = list_count($2)) THEN false END",
          operands);
    }
    for (Expr& item : list->children) {
      operands.push_back(
          is_typed ? CastTo(duckdb::ListType::GetChildType(cast->cast_type), std::move(item))
                   : std::move(item));
    }
    Expr among = duckdb::make_uniq<duckdb::OperatorExpression>(ExpressionType::COMPARE_IN,
                                                               std::move(operands));
    ReadPostgresLiteralsAlike(PartsAlikeOf(among));
    return among;
  }

  const Translator& translator_;
};

// What the tokens at the front of `reader` are to be replaced with. It takes them if so.
std::optional<std::string> RespellFront(SqlReader& reader, std::string_view last) {
  if (reader.Take("operator ( pg_catalog .")) {
    std::string symbol;
    while (!reader.AtEnd() && !reader.Take(")")) symbol += reader.Next().text;
    return symbol;
  }
  if (reader.Take("collate pg_catalog . default") || reader.Take("collate pg_catalog . \"c\"") ||
      reader.Take("collate \"default\"") || reader.Take("collate \"c\""))
    return "";
  // In PostgreSQL's catalog these name functions, yet compare with numbers; and that counts from 0.
  if (reader.Take("typreceive ! = 0") || reader.Take("typsend ! = 0")) return "true";
  if (last == "." && reader.Take("indkey [")) return "indkey[1 +";
  // DuckDB's parser would make it a bigint.
  if (last == ":" && (reader.Take("oid") || reader.Take("pg_catalog . oid"))) return "uinteger";
  // Tools write the database's name without quotes, and the usual one is a keyword.
  if (last != "." && reader.Take("default .")) return "\"default\".";
  if (last == "create" && reader.Take("unlogged")) return "";
  if (last != "." && reader.Take("float"))
    return reader.rest().starts_with('(') ? "float" : "float8";
  // DuckDB keeps its functions and types in another schema.
  if (!reader.Take("pg_catalog .") && !reader.Take("information_schema .")) return std::nullopt;
  SqlReader ahead = reader;
  ahead.Next();
  return last == ":" || last == "as" || ahead.Take("(") ? std::optional("") : std::nullopt;
}

}  // namespace

std::string RespellPostgres(std::string_view sql) {
  std::string text;
  std::string last;
  while (!sql.empty()) {
    std::string_view rest = sql;
    const SqlToken token = TakeSqlToken(rest);
    SqlReader reader(token.kind == SqlToken::Kind::kWord ? sql : "");
    if (const auto other = reader.AtEnd() ? std::nullopt : RespellFront(reader, last)) {
      text.append(*other).append(" ");
      rest = reader.rest();
    } else {
      text += token.text;
    }
    if (token.kind != SqlToken::Kind::kSpace) last = Lower(token.text.substr(0, 8));
    sql = rest;
  }
  return text;
}

void RewritePostgres(const Translator& translator, duckdb::QueryNode& node) {
  const PostgresMeaning meaning(translator);
  Walker{std::bind_front(&PostgresMeaning::OfExpression, &meaning), PostgresMeaning::OfNode,
         PostgresMeaning::OfFrom}
      .Walk(node);
}

}  // namespace firn::engine

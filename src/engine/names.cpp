#include <ranges>

#include <duckdb/parser/expression/list.hpp>
#include <duckdb/parser/keyword_helper.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/qualified_name.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>
#include <duckdb/planner/binder.hpp>
#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/duck.h"

namespace firn::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ParsedExpression;
using duckdb::QueryNode;
using duckdb::QueryNodeType;
using duckdb::TableRef;
using duckdb::TableReferenceType;

constexpr int kMaxViewDepth = 16;
constexpr int kMaxTables = 1000;

// Rows that a rewrite has only moved are on both sides, and cancel out.
constexpr std::string_view kDifference = R"(
  SELECT 'delete' AS _change_type, * FROM (FROM old_rows EXCEPT ALL FROM new_rows)
  UNION ALL SELECT 'insert', * FROM (FROM new_rows EXCEPT ALL FROM old_rows))";

// What the whole query shares.
struct Setting {
  Scans& scans;
  duckdb::Connection& connection;
  const TableRef* target;
  RelationPtr target_rows;
  int tables = 0;
  int withholding_tables = 0;
};

// Something in a FROM.
struct FromItem {
  std::vector<std::string> parts;
  std::string alias;
  // Another in the same FROM has the same last part.
  bool is_shared = false;
};

// Walks a query, and copies itself where a WITH brings names into sight. A name that it missed
// would be one that DuckDB does not know, so it cannot give wrong rows.
class Binder {
 public:
  // `whole` is the query or view that is to be walked.
  Binder(Setting& setting, Names& names, int depth, const QueryNode& whole)
      : setting_(&setting),
        names_(&names),
        depth_(depth),
        text_(std::make_shared<std::string>(Lower(whole.ToString()))) {}

  void Walk(QueryNode& node) const {
    Binder inner = *this;
    inner.outer_ = in_sight_.size();
    for (auto& [name, cte] : node.cte_map.map) {
      inner.Walk(*cte->query->node);
      inner.local_.insert(Lower(name));
    }
    inner.WalkBody(node);
  }

 private:
  void WalkBody(QueryNode& node) {
    if (node.type == QueryNodeType::RECURSIVE_CTE_NODE) {
      auto& recursive = node.Cast<duckdb::RecursiveCTENode>();
      Walk(*recursive.left);
      local_.insert(Lower(recursive.ctename));
      Walk(*recursive.right);
    } else if (node.type == QueryNodeType::SET_OPERATION_NODE) {
      for (auto& child : node.Cast<duckdb::SetOperationNode>().children) Walk(*child);
    } else if (node.type == QueryNodeType::SELECT_NODE) {
      auto& select = node.Cast<duckdb::SelectNode>();
      Walk(select.from_table);
      for (auto& item : select.select_list) {
        // DuckDB would name the column after the text of the scans.
        if (item->HasSubquery() && !item->HasAlias() &&
            item->GetExpressionClass() != ExpressionClass::STAR)
          item->SetAlias(item->ToString());
        Walk(item);
      }
      for (auto& key : select.groups.group_expressions) Walk(key);
      for (auto* clause : {&select.where_clause, &select.having, &select.qualify}) Walk(*clause);
    }
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeModifiers(
        node, [&](auto& child) { Walk(child); });
  }

  void Walk(Owned<ParsedExpression>& expression) const {
    if (!expression) return;
    if (expression->GetExpressionClass() == ExpressionClass::SUBQUERY)
      Walk(*expression->Cast<duckdb::SubqueryExpression>().subquery->node);
    if (expression->GetExpressionClass() == ExpressionClass::COLUMN_REF) {
      Requalify(expression->Cast<duckdb::ColumnRefExpression>().column_names);
    }
    if (expression->GetExpressionClass() == ExpressionClass::STAR) {
      std::string& table = expression->Cast<duckdb::StarExpression>().relation_name;
      duckdb::vector<std::string> parts{table, "*"};
      Requalify(parts);
      table = parts[0];
    }
    duckdb::ParsedExpressionIterator::EnumerateChildren(
        *expression, [&](Owned<ParsedExpression>& child) { Walk(child); });
  }

  // Puts a scan's alias in place of the name by which a column refers to it. The innermost counts.
  void Requalify(duckdb::vector<std::string>& column) const {
    for (const FromItem& source : std::views::reverse(in_sight_)) {
      for (size_t length = std::min(source.parts.size(), column.size() - 1); length > 0; --length) {
        if (!std::ranges::equal(std::span(source.parts).last(length),
                                std::span(column).first(length), EqualsIgnoringCase))
          continue;
        if (length == 1 && source.is_shared)
          setting_->scans.Raise(Invalid("more than one table here is called {}; name it with its "
                                        "namespace, or give it an alias",
                                        column[0])
                                    .error());
        column.erase(column.begin(), column.begin() + static_cast<ptrdiff_t>(length) - 1);
        column[0] = source.alias;
        return;
      }
    }
  }

  // An alias has one part. Where the last part of a name would not do, the whole name is that.
  std::string AliasFor(const std::vector<std::string>& parts) {
    bool is_shared = false;
    for (FromItem& other : std::span(in_sight_).subspan(outer_)) {
      if (EqualsIgnoringCase(other.parts.back(), parts.back())) is_shared = other.is_shared = true;
    }
    const bool is_qualified = text_->contains(
        "." + Lower(duckdb::KeywordHelper::WriteOptionallyQuoted(parts.back())) + ".");
    in_sight_.push_back(
        {parts, is_shared || is_qualified ? fmt::to_string(fmt::join(parts, ".")) : parts.back(),
         is_shared});
    return in_sight_.back().alias;
  }

  void Walk(Owned<TableRef>& from) {
    const std::string alias = from->alias;
    WalkSource(from);
    if (!alias.empty()) in_sight_.push_back({{alias}, alias});
  }

  void WalkSource(Owned<TableRef>& from) {
    switch (from->type) {
      case TableReferenceType::BASE_TABLE:
        BindTable(from);
        return;
      case TableReferenceType::TABLE_FUNCTION:
        BindFunction(from);
        return;
      case TableReferenceType::SHOW_REF:
        BindShow(from);
        return;
      case TableReferenceType::SUBQUERY:
        Walk(*from->Cast<duckdb::SubqueryRef>().subquery->node);
        return;
      case TableReferenceType::JOIN: {
        auto& join = from->Cast<duckdb::JoinRef>();
        Walk(join.left);
        Walk(join.right);
        Walk(join.condition);
        return;
      }
      case TableReferenceType::PIVOT:
        Walk(from->Cast<duckdb::PivotRef>().source);
        for (auto& aggregate : from->Cast<duckdb::PivotRef>().aggregates) Walk(aggregate);
        return;
      case TableReferenceType::EXPRESSION_LIST:
        for (auto& row : from->Cast<duckdb::ExpressionListRef>().values) {
          for (auto& value : row) Walk(value);
        }
        return;
      default:
        return;
    }
  }

  void BindTable(Owned<TableRef>& from) {
    auto& table = from->Cast<duckdb::BaseTableRef>();
    const std::vector<std::string> parts =
        NamePartsOf(table.catalog_name, table.schema_name, table.table_name);
    if (from.get() == setting_->target) {
      setting_->target = nullptr;  // Its address is about to be free for another.
      Replace(from, setting_->scans.Refer(setting_->target_rows),
              table.alias.empty() ? AliasFor(parts) : "");
      return;
    }
    if ((parts.size() == 1 || parts[0] == "recurring") &&
        local_.contains(Lower(table.table_name))) {
      if (table.at_clause)
        setting_->scans.Raise(
            Invalid("AT is for tables, and {} is a query", table.table_name).error());
      if (table.alias.empty()) in_sight_.push_back({{table.table_name}, table.table_name});
      return;
    }
    if (++setting_->tables > kMaxTables)
      setting_->scans.Raise(TooLarge("the query names more than {} tables", kMaxTables).error());
    std::optional<std::string> version;
    if (table.at_clause) {
      Owned<ParsedExpression> value = std::move(table.at_clause->ExpressionMutable());
      if (EqualsIgnoringCase(table.at_clause->Unit(), "timestamp")) {
        value = duckdb::make_uniq<duckdb::CastExpression>(duckdb::LogicalType::TIMESTAMP_TZ,
                                                          std::move(value));
      }
      version = Evaluate(std::move(value));
    }
    const auto found = setting_->scans.Must(names_->Find(parts, version));
    const std::string alias = table.alias.empty() ? AliasFor(parts) : "";
    const auto* relation = std::get_if<RelationPtr>(&found);
    if (relation != nullptr && (*relation)->withholds_columns()) ++setting_->withholding_tables;
    Replace(from,
            relation != nullptr ? setting_->scans.Refer(*relation) : Expand(std::get<View>(found)),
            alias);
  }

  Owned<TableRef> Expand(const View& view) const {
    if (depth_ >= kMaxViewDepth) {
      setting_->scans.Raise(Invalid("view {} refers to itself, or views nest more than {} deep",
                                    view.name, kMaxViewDepth)
                                .error());
    }
    Owned<duckdb::SelectStatement> query = setting_->scans.Must(ParseView(view));
    const auto is_star = [](const auto& item) {
      return item->GetExpressionClass() == ExpressionClass::STAR;
    };
    // What `*` stands for may have changed since the view was made.
    const bool by_name =
        query->node->type == QueryNodeType::SELECT_NODE &&
        std::ranges::any_of(query->node->Cast<duckdb::SelectNode>().select_list, is_star);
    const int withholding_before = setting_->withholding_tables;
    Binder(*setting_, *view.names, depth_ + 1, *query->node).Walk(*query->node);
    if (view.columns.empty()) return duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query));

    std::vector<std::string> columns = view.columns;
    // It is also only what the reader may see.
    if (by_name && setting_->withholding_tables > withholding_before) {
      const auto given = ColumnsOfBound(setting_->connection, *query).first;
      std::erase_if(columns, [&](const std::string& name) {
        return std::ranges::none_of(given, std::bind_front(EqualsIgnoringCase, name));
      });
    }
    auto outer = duckdb::make_uniq<duckdb::SelectNode>();
    outer->from_table = duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query));
    for (const std::string& column : columns) {
      outer->select_list.push_back(duckdb::make_uniq<duckdb::ColumnRefExpression>(column));
      if (!by_name) outer->from_table->column_name_alias.push_back(column);
    }
    query = duckdb::make_uniq<duckdb::SelectStatement>();
    query->node = std::move(outer);
    return duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query));
  }

  void BindFunction(Owned<TableRef>& from) const {
    auto& function = from->Cast<duckdb::TableFunctionRef>().function;
    auto& call = function->Cast<duckdb::FunctionExpression>();
    if (!EqualsIgnoringCase(call.function_name, "changes")) {
      Walk(function);
      return;
    }
    if (call.children.size() < 2 || call.children.size() > 3) {
      setting_->scans.Raise(
          Invalid("write changes('NAMESPACE.TABLE', FROM) or changes('NAMESPACE.TABLE', FROM, TO), "
                  "each a snapshot's id, a ref or a time")
              .error());
    }
    const auto name = duckdb::QualifiedName::Parse(Evaluate(std::move(call.children[0])));
    const std::string start = Evaluate(std::move(call.children[1]));
    std::optional<std::string> end;
    if (call.children.size() == 3) end = Evaluate(std::move(call.children[2]));
    const Difference sides = setting_->scans.Must(
        names_->FindChanges(NamePartsOf(name.catalog, name.schema, name.name), start, end));

    Owned<duckdb::SelectStatement> query = ParseSelect(kDifference);
    duckdb::ParsedExpressionIterator::EnumerateQueryNodeChildren(
        *query->node, [](auto&) {},
        [&](TableRef& each) {
          if (each.type != TableReferenceType::SUBQUERY) return;
          for (auto& side : each.Cast<duckdb::SubqueryRef>()
                                .subquery->node->Cast<duckdb::SetOperationNode>()
                                .children) {
            Owned<TableRef>& rows = side->Cast<duckdb::SelectNode>().from_table;
            rows = setting_->scans.Refer(rows->Cast<duckdb::BaseTableRef>().table_name == "old_rows"
                                             ? sides.before
                                             : sides.after);
          }
        });
    Replace(from, duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query)), "changes");
  }

  void BindShow(Owned<TableRef>& from) const {
    const auto& show = from->Cast<duckdb::ShowRef>();
    if (show.query) {
      Walk(*show.query);
      return;
    }
    std::string sql =
        "SELECT table_schema AS namespace, table_name AS name FROM information_schema.tables";
    if (show.show_type == duckdb::ShowType::SHOW_FROM) {
      const std::string space =
          fmt::to_string(fmt::join(NamePartsOf("", show.catalog_name, show.schema_name), "."));
      sql += " WHERE lower(table_schema) = " + duckdb::Value(Lower(space)).ToSQLString();
    } else if (show.table_name.contains("schemas") || show.table_name.contains("databases")) {
      sql = "SELECT schema_name AS namespace FROM information_schema.schemata";
    } else if (!show.table_name.contains("tables")) {
      setting_->scans.Raise(Invalid("SHOW takes TABLES or SCHEMAS").error());
    }
    Owned<duckdb::SelectStatement> query = ParseSelect(sql);
    Walk(*query->node);
    from = duckdb::make_uniq<duckdb::SubqueryRef>(std::move(query));
  }

  std::string Evaluate(Owned<ParsedExpression> expression) const {
    Owned<duckdb::SelectStatement> query = ParseSelect("SELECT NULL");
    query->node->Cast<duckdb::SelectNode>().select_list[0] = std::move(expression);
    Binder(*setting_, *names_, depth_, *query->node).Walk(*query->node);
    const auto result = setting_->connection.Query(std::move(query));
    if (result->HasError()) result->ThrowError();
    return result->GetValue(0, 0).ToString();
  }

  static void Replace(Owned<TableRef>& from, Owned<TableRef> with, const std::string& name) {
    with->alias = from->alias.empty() ? name : from->alias;
    with->column_name_alias = from->column_name_alias;
    with->sample = std::move(from->sample);
    from = std::move(with);
  }

  Setting* setting_;
  Names* names_;
  int depth_;
  std::set<std::string> local_;
  std::shared_ptr<const std::string> text_;
  std::vector<FromItem> in_sight_;
  // How many of those belong to the queries around this one.
  size_t outer_ = 0;
};

}  // namespace

std::vector<std::string> NamePartsOf(const std::string& first, const std::string& second,
                                     const std::string& last) {
  std::vector<std::string> parts{first, second, last};
  std::erase(parts, "");
  return parts;
}

Owned<duckdb::SelectStatement> ParseSelect(std::string_view sql) {
  duckdb::Parser parser;
  parser.ParseQuery(std::string(sql));
  return duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
      std::move(parser.statements[0]));
}

std::pair<duckdb::vector<std::string>, duckdb::vector<duckdb::LogicalType>> ColumnsOfBound(
    duckdb::Connection& connection, const duckdb::SQLStatement& bound) {
  duckdb::BoundStatement plan;
  connection.context->RunFunctionInTransaction(
      [&] { plan = duckdb::Binder::CreateBinder(*connection.context)->Bind(*bound.Copy()); });
  return {plan.names, plan.types};
}

void BindNames(QueryNode& query, Names& names, Scans& scans, duckdb::Connection& connection,
               const TableRef* target, RelationPtr target_rows) {
  Setting setting{scans, connection, target, std::move(target_rows)};
  Binder(setting, names, 0, query).Walk(query);
}

}  // namespace firn::engine

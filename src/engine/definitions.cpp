// Turns CREATE, ALTER, COMMENT and DROP into commands. A column's type and default travel as a
// query's result, so that they are worked out as those of any other rows are.
#include <duckdb/parser/constraints/list.hpp>
#include <duckdb/parser/parsed_data/alter_table_info.hpp>
#include <duckdb/parser/parsed_data/comment_on_column_info.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/statement/alter_statement.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/drop_statement.hpp>
#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/tokens.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::CatalogType;

bool IsLiteral(const duckdb::ParsedExpression& value) {
  if (value.GetExpressionClass() == duckdb::ExpressionClass::CAST)
    return IsLiteral(*value.Cast<duckdb::CastExpression>().child);
  return value.GetExpressionClass() == duckdb::ExpressionClass::CONSTANT;
}

// As iceberg::ParseSpec reads it.
std::string TermOf(const duckdb::ParsedExpression& term) {
  if (term.GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF) {
    const auto& path = term.Cast<duckdb::ColumnRefExpression>().column_names;
    return Enclosed(fmt::to_string(fmt::join(path, ".")), '"');
  }
  if (term.GetExpressionClass() != duckdb::ExpressionClass::FUNCTION) return term.ToString();
  const auto& call = term.Cast<duckdb::FunctionExpression>();
  std::vector<std::string> arguments;
  for (const Expr& each : call.children) arguments.push_back(TermOf(*each));
  return fmt::format("{}({})", call.function_name, fmt::join(arguments, ", "));
}

std::string TermsOf(const Exprs& terms) {
  std::vector<std::string> texts;
  for (const Expr& term : terms) texts.push_back(TermOf(*term));
  return fmt::to_string(fmt::join(texts, ", "));
}

std::string SortTermsOf(const duckdb::vector<duckdb::OrderByNode>& orders) {
  std::vector<std::string> texts;
  for (const duckdb::OrderByNode& order : orders) {
    std::string& text = texts.emplace_back(TermOf(*order.expression));
    text += order.type == duckdb::OrderType::DESCENDING ? " desc" : " asc";
    if (order.null_order == duckdb::OrderByNullType::NULLS_FIRST) text += " nulls first";
    if (order.null_order == duckdb::OrderByNullType::NULLS_LAST) text += " nulls last";
  }
  return fmt::to_string(fmt::join(texts, ", "));
}

// What follows CREATE VIEW's own AS, as the user wrote it.
std::string_view ViewTextIn(std::string_view sql) {
  SqlReader reader(sql);
  while (!reader.AtEnd() && !reader.Take("as")) {
    if (!reader.TakeGroup()) reader.Next();
  }
  return Trim(reader.rest());
}

class Definition {
 public:
  explicit Definition(const Translator& translator) : translator_(translator) {}

  Translated Of(duckdb::SQLStatement& statement) && {
    if (statement.type == duckdb::StatementType::CREATE_STATEMENT) {
      Create(*statement.Cast<duckdb::CreateStatement>().info);
    } else if (statement.type == duckdb::StatementType::DROP_STATEMENT) {
      const duckdb::DropInfo& drop = *statement.Cast<duckdb::DropStatement>().info;
      Start(Command::Verb::kDrop, drop.type, NamePartsOf(drop.catalog, drop.schema, drop.name));
      command_.is_conditional = drop.if_not_found == duckdb::OnEntryNotFound::RETURN_NULL;
      command_.cascades = drop.cascade;
    } else {
      Alter(*statement.Cast<duckdb::AlterStatement>().info);
    }
    return {std::move(command_), std::move(query_)};
  }

 private:
  using enum Command::Verb;

  void Start(Command::Verb verb, CatalogType type, std::vector<std::string> name) {
    command_.verb = verb;
    command_.name = std::move(name);
    if (type == CatalogType::VIEW_ENTRY) {
      command_.object = Command::Object::kView;
    } else if (type == CatalogType::SCHEMA_ENTRY) {
      command_.object = Command::Object::kSchema;
    } else if (type == CatalogType::INDEX_ENTRY) {
      translator_.Raise(
          Unsupported("firn has no unique indexes; use a PRIMARY KEY, or a contract"));
    } else if (type != CatalogType::TABLE_ENTRY) {
      translator_.Raise(Unsupported("firn has schemas, tables and views, and no {}",
                                    Lower(duckdb::CatalogTypeToString(type))));
    }
  }

  void Create(duckdb::CreateInfo& info) {
    Start(kCreate, info.type, NamePartsOf("", info.catalog, info.schema));
    command_.is_conditional = info.on_conflict == duckdb::OnCreateConflict::IGNORE_ON_CONFLICT;
    command_.replaces = info.on_conflict == duckdb::OnCreateConflict::REPLACE_ON_CONFLICT;
    command_.is_temporary = info.temporary;
    if (info.type == CatalogType::TABLE_ENTRY) CreateTable(info.Cast<duckdb::CreateTableInfo>());
    if (info.type == CatalogType::VIEW_ENTRY) CreateView(info.Cast<duckdb::CreateViewInfo>());
  }

  void CreateTable(duckdb::CreateTableInfo& table) {
    command_.name.push_back(table.table);
    if (!table.partition_keys.empty()) command_.partition_by = TermsOf(table.partition_keys);
    SetProperties(table.options);
    if (table.query) {
      command_.has_rows = true;
      query_ = std::move(table.query);
      if (table.columns.LogicalColumnCount() > 0)
        query_ = SelectAll(Subquery(std::move(query_), "rows", table.columns.GetColumnNames()));
      return;
    }
    Exprs columns;
    for (const duckdb::ColumnDefinition& column : table.columns.Logical())
      columns.push_back(ColumnOf(column));
    query_ = SelectOf(std::move(columns));
    for (const auto& constraint : table.constraints) Constrain(*constraint, table.columns);
  }

  void Constrain(const duckdb::Constraint& constraint, const duckdb::ColumnList& columns) {
    if (constraint.type == duckdb::ConstraintType::NOT_NULL) {
      const duckdb::LogicalIndex index = constraint.Cast<duckdb::NotNullConstraint>().index;
      command_.required.push_back(columns.GetColumn(index).Name());
      return;
    }
    if (constraint.type != duckdb::ConstraintType::UNIQUE || !command_.key.empty() ||
        !constraint.Cast<duckdb::UniqueConstraint>().IsPrimaryKey()) {
      translator_.Raise(Unsupported(
          "a table takes NOT NULL and one PRIMARY KEY; put other checks in a contract, with `firn "
          "contract set`"));
    }
    const auto& key = constraint.Cast<duckdb::UniqueConstraint>();
    if (key.HasIndex()) {
      command_.key = {columns.GetColumn(key.GetIndex()).Name()};
    } else {
      command_.key = key.GetColumnNames();
    }
  }

  Expr DefaultOf(const duckdb::ParsedExpression* value, const std::string& column) const {
    if (value == nullptr) return Constant(duckdb::Value());
    if (!IsLiteral(*value))
      translator_.Raise(Unsupported("the default of column '{}' must be a constant", column));
    return value->Copy();
  }

  Expr ColumnOf(const duckdb::ColumnDefinition& column) const {
    if (column.Generated())
      translator_.Raise(Unsupported("a column cannot be generated; compute it in a view"));
    Expr value =
        DefaultOf(column.HasDefaultValue() ? &column.DefaultValue() : nullptr, column.Name());
    return Named(CastTo(column.Type(), std::move(value)), column.Name());
  }

  void CreateView(duckdb::CreateViewInfo& view) {
    command_.name.push_back(view.view_name);
    if (view.temporary) translator_.Raise(Unsupported("a view cannot be temporary; a table can"));
    query_ = std::move(view.query);
    bool is_as_written = !translator_.query.is_postgres && translator_.query.parameters.empty();
    if (!view.aliases.empty()) {
      query_ = SelectAll(Subquery(std::move(query_), view.view_name, view.aliases));
      is_as_written = false;
    }
    // It is stored in DuckDB's dialect, so that it means the same on every route.
    translator_.Normalize(*query_->node);
    command_.text =
        is_as_written ? std::string(ViewTextIn(translator_.query.sql)) : query_->ToString();
    query_ = SelectAll(Subquery(ParseSelect(*command_.text), "rows"));
    NodeOf(query_).where_clause = Constant(duckdb::Value::BOOLEAN(false));
  }

  void SetProperties(const duckdb::case_insensitive_map_t<Expr>& options) {
    for (const auto& [key, value] : options) {
      if (!value || !IsLiteral(*value))
        translator_.Raise(Invalid("write the property as '{}' = 'VALUE'", key));
      const duckdb::ParsedExpression* inner = value.get();
      while (inner->GetExpressionClass() == duckdb::ExpressionClass::CAST)
        inner = inner->Cast<duckdb::CastExpression>().child.get();
      std::string text = inner->Cast<duckdb::ConstantExpression>().value.ToString();
      // The parser makes casts of true and false.
      if (inner != value.get() && (text == "t" || text == "f"))
        text = text == "t" ? "true" : "false";
      command_.set[key] = std::move(text);
    }
  }

  void Comment(const duckdb::Value& comment) {
    if (!comment.IsNull() && !comment.ToString().empty()) command_.text = comment.ToString();
  }

  void Alter(duckdb::AlterInfo& info) {
    const bool is_on_column = info.type == duckdb::AlterType::SET_COLUMN_COMMENT;
    Start(kAlter, is_on_column ? CatalogType::TABLE_ENTRY : info.GetCatalogType(),
          NamePartsOf(info.catalog, info.schema, info.name));
    command_.is_conditional = info.if_not_found == duckdb::OnEntryNotFound::RETURN_NULL;
    if (is_on_column) {
      const auto& comment = info.Cast<duckdb::SetColumnCommentInfo>();
      OnColumn(kCommentColumn, {comment.column_name});
      Comment(comment.comment_value);
    } else if (info.type == duckdb::AlterType::SET_COMMENT) {
      command_.verb = kComment;
      Comment(info.Cast<duckdb::SetCommentInfo>().comment_value);
    } else if (info.type == duckdb::AlterType::ALTER_VIEW) {
      command_.verb = kRename;
      command_.text = info.Cast<duckdb::RenameViewInfo>().new_view_name;
    } else if (info.type == duckdb::AlterType::ALTER_TABLE) {
      AlterTable(info.Cast<duckdb::AlterTableInfo>());
    } else {
      translator_.Raise(Unsupported("that ALTER is not supported"));
    }
  }

  void OnColumn(Command::Verb verb, std::vector<std::string> path, bool is_conditional = false) {
    command_.verb = verb;
    command_.column = std::move(path);
    command_.is_column_conditional = is_conditional;
  }

  void AddColumn(std::vector<std::string> path, const duckdb::ColumnDefinition& column,
                 bool is_conditional) {
    path.push_back(column.Name());
    OnColumn(kAddColumn, std::move(path), is_conditional);
    query_ = SelectOf(ListOf(ColumnOf(column)));
  }

  void Retype(const duckdb::ChangeColumnTypeInfo& change) {
    // The parser writes a plain change as USING CAST(column AS type).
    const duckdb::ParsedExpression* value = change.expression.get();
    if (value->GetExpressionClass() == duckdb::ExpressionClass::CAST)
      value = value->Cast<duckdb::CastExpression>().child.get();
    if (!value->Equals(*ColumnAt({}, change.column_name))) {
      translator_.Raise(Unsupported(
          "a column's type can only widen, without USING; for more, write CREATE OR REPLACE TABLE "
          "with a query"));
    }
    OnColumn(kRetypeColumn, {change.column_name});
    query_ = SelectOf(
        ListOf(Named(CastTo(change.target_type, Constant(duckdb::Value())), change.column_name)));
  }

  void FindNulls(const duckdb::AlterInfo& info) {
    auto table = duckdb::make_uniq<duckdb::BaseTableRef>();
    table->catalog_name = info.catalog;
    table->schema_name = info.schema;
    table->table_name = info.name;
    query_ = ParseSelect("SELECT true FROM t LIMIT 1");
    NodeOf(query_).from_table = std::move(table);
    NodeOf(query_).where_clause = IsNull(ColumnAt({}, command_.column[0]));
  }

  void AlterTable(duckdb::AlterTableInfo& info) {
    using enum duckdb::AlterTableType;
    switch (info.alter_table_type) {
      case RENAME_TABLE:
        command_.verb = kRename;
        command_.text = info.Cast<duckdb::RenameTableInfo>().new_table_name;
        break;
      case RENAME_COLUMN:
        OnColumn(kRenameColumn, {info.Cast<duckdb::RenameColumnInfo>().old_name});
        command_.text = info.Cast<duckdb::RenameColumnInfo>().new_name;
        break;
      case RENAME_FIELD:
        OnColumn(kRenameColumn, info.Cast<duckdb::RenameFieldInfo>().column_path);
        command_.text = info.Cast<duckdb::RenameFieldInfo>().new_name;
        break;
      case ADD_COLUMN: {
        const auto& added = info.Cast<duckdb::AddColumnInfo>();
        AddColumn({}, added.new_column, added.if_column_not_exists);
        break;
      }
      case ADD_FIELD: {
        const auto& added = info.Cast<duckdb::AddFieldInfo>();
        AddColumn(added.column_path, added.new_field, added.if_field_not_exists);
        break;
      }
      case REMOVE_COLUMN: {
        const auto& removed = info.Cast<duckdb::RemoveColumnInfo>();
        OnColumn(kDropColumn, {removed.removed_column}, removed.if_column_exists);
        break;
      }
      case REMOVE_FIELD: {
        const auto& removed = info.Cast<duckdb::RemoveFieldInfo>();
        OnColumn(kDropColumn, removed.column_path, removed.if_column_exists);
        break;
      }
      case ALTER_COLUMN_TYPE:
        Retype(info.Cast<duckdb::ChangeColumnTypeInfo>());
        break;
      case SET_DEFAULT: {
        const auto& set = info.Cast<duckdb::SetDefaultInfo>();
        OnColumn(kSetDefault, {set.column_name});
        query_ = SelectOf(
            ListOf(Named(DefaultOf(set.expression.get(), set.column_name), set.column_name)));
        break;
      }
      case SET_NOT_NULL:
        OnColumn(kRequireColumn, {info.Cast<duckdb::SetNotNullInfo>().column_name});
        FindNulls(info);
        break;
      case DROP_NOT_NULL:
        OnColumn(kAllowNulls, {info.Cast<duckdb::DropNotNullInfo>().column_name});
        break;
      case SET_PARTITIONED_BY:
        command_.partition_by = TermsOf(info.Cast<duckdb::SetPartitionedByInfo>().partition_keys);
        break;
      case SET_SORTED_BY:
        command_.sort_by = SortTermsOf(info.Cast<duckdb::SetSortedByInfo>().orders);
        break;
      case SET_TABLE_OPTIONS:
        SetProperties(info.Cast<duckdb::SetTableOptionsInfo>().table_options);
        break;
      case RESET_TABLE_OPTIONS:
        command_.unset.assign_range(info.Cast<duckdb::ResetTableOptionsInfo>().table_options);
        break;
      default:
        translator_.Raise(Unsupported(
            "a constraint cannot be added; put it in a contract, with `firn contract set`"));
    }
  }

  const Translator& translator_;
  Command command_;
  Select query_;
};

}  // namespace

Translated TranslateDefinition(const Translator& translator, duckdb::SQLStatement& statement) {
  return Definition(translator).Of(statement);
}

}  // namespace firn::engine

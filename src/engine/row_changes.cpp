// Turns INSERT, UPDATE, DELETE and MERGE into queries for the rows to remove and to add.
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/statement/delete_statement.hpp>
#include <duckdb/parser/statement/insert_statement.hpp>
#include <duckdb/parser/statement/merge_into_statement.hpp>
#include <duckdb/parser/statement/update_statement.hpp>
#include <fmt/ranges.h>

#include "base/text.h"
#include "engine/scan_plans.h"
#include "engine/translation.h"
#include "iceberg/value_text.h"

namespace firn::engine {
namespace {

using Verb = Command::Verb;
using When = duckdb::MergeActionCondition;
using Action = duckdb::MergeActionType;
using ColumnNames = duckdb::vector<std::string>;

constexpr const char* kWritesColumn = "firn$writes";
constexpr const char* kPresentColumn = "firn$present";
constexpr const char* kSourceAlias = "firn$source";

// How a query's columns refer to something in its FROM.
std::vector<std::string> QualifierOf(const duckdb::TableRef& from) {
  if (!from.alias.empty()) return {from.alias};
  const auto& table = from.Cast<duckdb::BaseTableRef>();
  return NamePartsOf(table.catalog_name, table.schema_name, table.table_name);
}

bool HasName(std::span<const std::string> names, std::string_view name) {
  return std::ranges::any_of(names,
                             [&](const auto& each) { return EqualsIgnoringCase(each, name); });
}

// Makes bare names among `names` refer to one side of a join.
void Qualify(Expr& value, std::span<const std::string> names,
             const std::vector<std::string>& qualifier) {
  if (!value) return;
  if (value->GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF) {
    auto& parts = value->Cast<duckdb::ColumnRefExpression>().column_names;
    if (parts.size() == 1 && HasName(names, parts[0]))
      parts.insert(parts.begin(), qualifier.begin(), qualifier.end());
  }
  duckdb::ParsedExpressionIterator::EnumerateChildren(
      *value, [&](Expr& child) { Qualify(child, names, qualifier); });
}

class RowChange {
 public:
  RowChange(const Translator& translator, From table, duckdb::CommonTableExpressionMap& ctes)
      : translator_(translator), table_(std::move(table)), ctes_(ctes) {
    if (table_->type != duckdb::TableReferenceType::BASE_TABLE ||
        table_->Cast<duckdb::BaseTableRef>().at_clause)
      Raise(Invalid(R"(name the table to change, and a branch as in sales."orders@audit")"));
    const auto& name = table_->Cast<duckdb::BaseTableRef>();
    command_.name = NamePartsOf(name.catalog_name, name.schema_name, name.table_name);
    target_ = translator.scans.Must(translator.names.FindTarget(command_.name));
    qualifier_ = QualifierOf(*table_);
    for (const iceberg::Field& field : target_.schema.fields) names_.push_back(field.name);
    duckdb::ClientContext& context = *translator.connection.context;
    context.RunFunctionInTransaction([&] {
      types_ = BoundScan(context, translator.scans.Add(target_.rows)).columns->GetTypes();
    });
  }

  Translated Insert(duckdb::InsertStatement& insert) && {
    ColumnNames listed = insert.columns;
    Select rows = NewRows(insert, listed);
    const duckdb::OnConflictInfo* conflict = insert.on_conflict_info.get();
    if (conflict == nullptr || conflict->action_type == duckdb::OnConflictAction::THROW) {
      table_.reset();
      return Finish(Verb::kInsert, std::move(rows));
    }
    return Upsert(*insert.on_conflict_info, std::move(rows), listed);
  }

  Translated Update(duckdb::UpdateStatement& update) && {
    duckdb::UpdateSetInfo& set = *update.set_info;
    Exprs list = ListOf(Address(), Constant(duckdb::Value::BOOLEAN(true)));
    for (Expr& value : UpdatedRow(set.columns, std::move(set.expressions)))
      list.push_back(std::move(value));
    From from = TakeTarget();
    if (update.from_table) from = Joined(std::move(from), std::move(update.from_table));
    return Finish(Verb::kUpdate,
                  SelectOf(WithNames(std::move(list)), std::move(from), std::move(set.condition)));
  }

  Translated Delete(duckdb::DeleteStatement& removal) && {
    From from = TakeTarget();
    for (From& other : removal.using_clauses) from = Joined(std::move(from), std::move(other));
    return Finish(Verb::kDelete,
                  SelectOf(ListOf(Address()), std::move(from), std::move(removal.condition)));
  }

  Translated Merge(duckdb::MergeIntoStatement& merge) && {
    From source = std::move(merge.source);
    const ColumnNames given = ColumnsOf(SelectAll(source->Copy()));
    // The two sides of a join keep their own names.
    const bool is_join = source->type == duckdb::TableReferenceType::JOIN;
    if (source->alias.empty() && !is_join && source->type != duckdb::TableReferenceType::BASE_TABLE)
      source->alias = kSourceAlias;
    const std::vector<std::string> of_source =
        is_join ? std::vector<std::string>() : QualifierOf(*source);
    std::vector<Clause> clauses;
    for (auto& [when, actions] : merge.actions) {
      for (const auto& action : actions) {
        Clause& clause =
            clauses.emplace_back(when, action->action_type, std::move(action->condition),
                                 RowOf(*action, given, of_source));
        // A clause for rows of one side sees only that side's columns.
        if (when == When::WHEN_MATCHED) continue;
        const bool is_new = when == When::WHEN_NOT_MATCHED_BY_TARGET;
        Qualify(clause.condition, is_new ? given : names_, is_new ? of_source : qualifier_);
        for (Expr& value : clause.row)
          Qualify(value, is_new ? given : names_, is_new ? of_source : qualifier_);
      }
    }
    auto join = duckdb::make_uniq<duckdb::JoinRef>();
    join->left = std::move(source);
    join->condition = std::move(merge.join_condition);
    join->using_columns = merge.using_columns;
    return Finish(Verb::kMerge, Merged(std::move(join), std::move(clauses)));
  }

 private:
  struct Clause {
    When when;
    Action action;
    Expr condition;
    Exprs row;  // Of an update or insert; for an error, perhaps its message.
  };

  [[noreturn]] void Raise(Failure failure) const { translator_.Raise(std::move(failure)); }

  size_t PositionOf(const std::string& column) const {
    const auto found = std::ranges::find_if(
        names_, [&](const std::string& each) { return EqualsIgnoringCase(each, column); });
    if (found == names_.end()) {
      Raise(
          Coded("UndefinedColumn", Invalid("{} has no column '{}'; it has {}", command_.name.back(),
                                           column, fmt::to_string(fmt::join(names_, ", ")))));
    }
    return found - names_.begin();
  }

  Expr Address() const { return ColumnAt(qualifier_, kAddressColumn); }

  From TakeTarget() {
    in_query_ = table_.get();
    return std::move(table_);
  }

  ColumnNames ColumnsOf(Select select) const {
    select->node->cte_map = ctes_.Copy();
    return translator_.ColumnNamesOf(*select);
  }

  Expr DefaultOf(size_t column) const {
    const iceberg::Field& field = target_.schema.fields[column];
    if (field.write_default.is_null()) return Constant(duckdb::Value(types_[column]));
    const auto value = iceberg::ValueFromJson(field.type, field.write_default);
    if (const auto exact = value ? FromValue(*value, types_[column]) : std::nullopt)
      return Constant(*exact);
    if (value) return CastTo(types_[column], Constant(iceberg::ToText(field.type, *value)));
    Raise(Unsupported("SQL cannot apply the default of column '{}'; give it a value", field.name));
  }

  Expr Fitted(size_t column, Expr value) const {
    if (value->GetExpressionClass() == duckdb::ExpressionClass::DEFAULT) return DefaultOf(column);
    return CastTo(types_[column], std::move(value));
  }

  // A value for each of the target's columns, and null for those that are not listed.
  Exprs Assigned(const ColumnNames& columns, Exprs values) const {
    if (columns.size() != values.size()) {
      Raise(
          Coded("SyntaxError",
                Invalid("there are {} values for {} columns of {}; list the columns that you give",
                        values.size(), columns.size(), command_.name.back())));
    }
    Exprs row(names_.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      const size_t at = PositionOf(columns[i]);
      if (row[at])
        Raise(Coded("DuplicateColumn", Invalid("column '{}' is given twice", names_[at])));
      row[at] = Fitted(at, std::move(values[i]));
    }
    return row;
  }

  Exprs InsertedRow(ColumnNames columns, Exprs values) const {
    if (columns.empty()) {
      columns = names_;
      // PostgreSQL gives the last columns their defaults.
      if (translator_.query.is_postgres || values.empty())
        columns.resize(std::min(columns.size(), values.size()));
    }
    Exprs row = Assigned(columns, std::move(values));
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i]) row[i] = DefaultOf(i);
    }
    return row;
  }

  Exprs UpdatedRow(const ColumnNames& columns, Exprs values) {
    Exprs row = Assigned(columns, std::move(values));
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i]) {
        command_.assigned.push_back(names_[i]);
      } else if (target_.schema.fields[i].type.id == iceberg::TypeId::kVariant) {
        Raise(
            Unsupported("SQL sees the variant '{0}' as JSON, which would lose the types in it; add "
                        "SET {0} = {0} "
                        "if that will do, or use `firn load --mode upsert --missing keep`",
                        names_[i]));
      } else {
        row[i] = ColumnAt(qualifier_, names_[i]);
      }
    }
    if (target_.row_id_column) row.push_back(ColumnAt(qualifier_, *target_.row_id_column));
    return row;
  }

  // The columns of a result that removes rows and adds others.
  ColumnNames ResultNames() const {
    ColumnNames names{kAddressColumn, kWritesColumn};
    names.append_range(names_);
    if (target_.row_id_column) names.push_back(*target_.row_id_column);
    return names;
  }

  // Its own names could hide the columns that the values and the WHERE refer to.
  static Exprs WithNames(Exprs list) {
    for (size_t i = 0; i < list.size(); ++i) list[i]->SetAlias(fmt::format("firn${}", i));
    return list;
  }

  // PostgreSQL reads the quoted text in an inserted SELECT as a value of its column.
  void TypeLiterals(duckdb::QueryNode& node, const ColumnNames& columns) const {
    if (node.type != duckdb::QueryNodeType::SELECT_NODE) return;
    for (auto&& [item, column] :
         std::views::zip(node.Cast<duckdb::SelectNode>().select_list, columns)) {
      if (item->GetExpressionClass() == duckdb::ExpressionClass::STAR) return;
      if (StringOf(*item) == nullptr) continue;
      std::string name = item->HasAlias() ? item->GetAlias() : "?column?";
      item = Named(Fitted(PositionOf(column), Named(std::move(item), "")), std::move(name));
    }
  }

  // Whole rows in the target's columns. `listed` becomes those that the statement gives.
  Select NewRows(duckdb::InsertStatement& insert, ColumnNames& listed) const {
    if (insert.default_values) return SelectOf(WithNames(InsertedRow({}, {})));
    if (auto values = insert.GetValuesList()) {
      for (Exprs& row : values->values) row = InsertedRow(listed, std::move(row));
      return std::move(insert.select_statement);
    }
    const ColumnNames given = ColumnsOf(
        SelectAll(Subquery(duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
                               insert.select_statement->Copy()),
                           kSourceAlias)));
    if (insert.column_order == duckdb::InsertColumnOrder::INSERT_BY_NAME) listed = given;
    if (translator_.query.is_postgres)
      TypeLiterals(*insert.select_statement->node, listed.empty() ? names_ : listed);
    Exprs values;
    for (const std::string& name : given) values.push_back(ColumnAt({kSourceAlias}, name));
    return SelectOf(WithNames(InsertedRow(listed, std::move(values))),
                    Subquery(std::move(insert.select_statement), kSourceAlias));
  }

  // As a MERGE from the new rows, which ON CONFLICT calls `excluded`.
  Translated Upsert(duckdb::OnConflictInfo& conflict, Select rows, ColumnNames listed) {
    const std::vector<std::string> of_new{"excluded"};
    const ColumnNames key = conflict.indexed_columns.empty()
                                ? ColumnNames(target_.key.begin(), target_.key.end())
                                : conflict.indexed_columns;
    const bool updates = conflict.action_type != duckdb::OnConflictAction::NOTHING;
    if (key.empty() && !updates) {
      table_.reset();
      return Finish(Verb::kInsert, std::move(rows));
    }
    if (key.empty())
      Raise(Invalid("{} has no primary key; name its key, as in ON CONFLICT (id)",
                    command_.name.back()));
    if (conflict.condition) Raise(Unsupported("put ON CONFLICT's WHERE after DO UPDATE SET"));

    auto join = duckdb::make_uniq<duckdb::JoinRef>();
    std::vector<std::string> quoted;
    for (const std::string& column : key) {
      quoted.push_back(Enclosed(names_[PositionOf(column)], '"'));
      join->condition = Both(std::move(join->condition),
                             duckdb::make_uniq<duckdb::ComparisonExpression>(
                                 duckdb::ExpressionType::COMPARE_EQUAL, ColumnAt(of_new, column),
                                 ColumnAt(qualifier_, column)));
    }
    // Of new rows with one key, DO NOTHING takes the first, and DO UPDATE could take any.
    Select once = ParseSelect(fmt::format(
        "SELECT * EXCLUDE (firn$place) FROM t QUALIFY CASE WHEN {} IS NULL OR row_number() OVER "
        "(PARTITION BY {} ORDER BY firn$place) = 1 THEN true ELSE {} END",
        fmt::join(quoted, " IS NULL OR "), fmt::join(quoted, ", "),
        updates
            ? "error('ON CONFLICT DO UPDATE cannot affect a row a second time, and two new rows "
              "have one key')"
            : "false"));
    Select numbered = ParseSelect("SELECT *, row_number() OVER () AS firn$place FROM t");
    NodeOf(numbered).from_table = Subquery(std::move(rows), kSourceAlias, names_);
    NodeOf(once).from_table = Subquery(std::move(numbered), kSourceAlias);
    join->left = Subquery(std::move(once), of_new[0]);

    std::vector<Clause> clauses;
    if (conflict.set_info) {
      duckdb::UpdateSetInfo& set = *conflict.set_info;
      Qualify(set.condition, names_, qualifier_);
      for (Expr& value : set.expressions) Qualify(value, names_, qualifier_);
      clauses.emplace_back(When::WHEN_MATCHED, Action::MERGE_UPDATE, std::move(set.condition),
                           UpdatedRow(set.columns, std::move(set.expressions)));
    } else if (updates) {
      if (listed.empty()) listed = names_;
      std::erase_if(listed, [&](const std::string& each) { return HasName(key, each); });
      clauses.emplace_back(When::WHEN_MATCHED, Action::MERGE_UPDATE, nullptr,
                           UpdatedRow(listed, ColumnsAt(of_new, listed)));
    }
    clauses.emplace_back(When::WHEN_NOT_MATCHED_BY_TARGET, Action::MERGE_INSERT, nullptr,
                         ColumnsAt(of_new, names_));
    return Finish(Verb::kUpsert, Merged(std::move(join), std::move(clauses)));
  }

  static Exprs ColumnsAt(const std::vector<std::string>& qualifier, const ColumnNames& names) {
    Exprs values;
    for (const std::string& name : names) values.push_back(ColumnAt(qualifier, name));
    return values;
  }

  // A clause without values takes the source's columns, which are `given`.
  Exprs RowOf(duckdb::MergeIntoAction& action, const ColumnNames& given,
              const std::vector<std::string>& of_source) {
    const bool by_name = action.column_order == duckdb::InsertColumnOrder::INSERT_BY_NAME;
    if (action.action_type == Action::MERGE_UPDATE) {
      if (!action.update_info)
        return UpdatedRow(by_name ? given : names_, ColumnsAt(of_source, given));
      return UpdatedRow(action.update_info->columns, std::move(action.update_info->expressions));
    }
    if (action.action_type != Action::MERGE_INSERT) return std::move(action.expressions);
    if (action.default_values || !action.expressions.empty())
      return InsertedRow(action.insert_columns, std::move(action.expressions));
    return InsertedRow(by_name ? given : action.insert_columns, ColumnsAt(of_source, given));
  }

  // What a clause does to a row, as a struct of the result's columns but the address.
  Expr EffectOf(Clause& clause) const {
    if (clause.action == Action::MERGE_DO_NOTHING) return Constant(duckdb::Value());
    if (clause.action == Action::MERGE_ERROR) {
      clause.row.insert(clause.row.begin(), Constant("the MERGE met a row for THEN ERROR"));
      clause.row.insert(clause.row.begin(), Constant(": "));
      return Call("error", ListOf(Call("concat_ws", std::move(clause.row))));
    }
    const bool writes = clause.action != Action::MERGE_DELETE;
    Exprs values = ListOf(Constant(duckdb::Value::BOOLEAN(writes)));
    for (size_t i = 0; i < names_.size(); ++i)
      values.push_back(writes ? std::move(clause.row[i]) : Constant(duckdb::Value(types_[i])));
    if (target_.row_id_column) {
      values.push_back(clause.action == Action::MERGE_UPDATE
                           ? std::move(clause.row.back())
                           : Constant(duckdb::Value(duckdb::LogicalType::BIGINT)));
    }
    return Call("struct_pack", WithNames(std::move(values)));
  }

  // `join` has the source on its left. One CASE picks each row's clause, so that a condition is
  // evaluated once however many columns there are.
  Select Merged(Owned<duckdb::JoinRef> join, std::vector<Clause> clauses) {
    const auto has = [&](When when) { return std::ranges::contains(clauses, when, &Clause::when); };
    const bool has_new = has(When::WHEN_NOT_MATCHED_BY_TARGET);
    const bool has_unmatched = has(When::WHEN_NOT_MATCHED_BY_SOURCE);
    join->type = has_new ? duckdb::JoinType::LEFT : duckdb::JoinType::INNER;
    join->right = TakeTarget();
    if (has_unmatched) {
      join->type = has_new ? duckdb::JoinType::OUTER : duckdb::JoinType::RIGHT;
      Select marker =
          SelectOf(ListOf(Named(Constant(duckdb::Value::BOOLEAN(true)), kPresentColumn)));
      join->left = Joined(std::move(join->left), Subquery(std::move(marker), kPresentColumn));
    }
    bool acts_on_all = has(When::WHEN_MATCHED);
    auto effect = duckdb::make_uniq<duckdb::CaseExpression>();
    effect->else_expr = Constant(duckdb::Value());
    for (Clause& clause : clauses) {
      acts_on_all = acts_on_all && !clause.condition && clause.action != Action::MERGE_DO_NOTHING;
      const bool is_new = clause.when == When::WHEN_NOT_MATCHED_BY_TARGET;
      Expr applies = IsNull(Address(), is_new);
      if (has_unmatched && !is_new) {
        applies = Both(std::move(applies),
                       IsNull(ColumnAt({}, kPresentColumn), clause.when != When::WHEN_MATCHED));
      }
      effect->case_checks.push_back(
          {Both(std::move(applies), std::move(clause.condition)), EffectOf(clause)});
    }
    // It gives the CASE its type if no clause does.
    Clause none{When::WHEN_MATCHED, Action::MERGE_DELETE};
    effect->case_checks.push_back({Constant(duckdb::Value::BOOLEAN(false)), EffectOf(none)});

    Exprs list = ListOf(ColumnAt({}, "address"));
    for (size_t i = 0; i + 1 < ResultNames().size(); ++i) {
      list.push_back(Call("struct_extract",
                          ListOf(ColumnAt({}, "effect"), Constant(fmt::format("firn${}", i)))));
    }
    Select effects = SelectOf(WithNames(ListOf(Address(), std::move(effect))), std::move(join));
    return SelectOf(WithNames(std::move(list)),
                    Subquery(std::move(effects), "effects", {"address", "effect"}),
                    acts_on_all ? nullptr : IsNull(ColumnAt({}, "effect"), false));
  }

  Translated Finish(Verb verb, Select rows) {
    command_.verb = verb;
    ColumnNames names = verb == Verb::kInsert ? names_ : ResultNames();
    if (verb == Verb::kDelete) names.resize(1);
    Select whole = SelectAll(Subquery(std::move(rows), "rows", std::move(names)));
    whole->node->cte_map = std::move(ctes_);
    return {std::move(command_), std::move(whole), in_query_, target_.rows};
  }

  const Translator& translator_;
  From table_;
  const duckdb::TableRef* in_query_ = nullptr;
  duckdb::CommonTableExpressionMap& ctes_;
  Command command_;
  Target target_;
  std::vector<std::string> qualifier_;
  ColumnNames names_;
  Types types_;
};

}  // namespace

Translated TranslateRowChange(const Translator& translator, duckdb::SQLStatement& statement) {
  const auto open = [&](auto& parsed, From table) {
    if (!parsed.returning_list.empty())
      translator.Raise(Unsupported("RETURNING is not supported; query the table afterwards"));
    return RowChange(translator, std::move(table), parsed.cte_map);
  };
  if (statement.type == duckdb::StatementType::INSERT_STATEMENT) {
    auto& insert = statement.Cast<duckdb::InsertStatement>();
    auto table = duckdb::make_uniq<duckdb::BaseTableRef>();
    table->catalog_name = insert.catalog;
    table->schema_name = insert.schema;
    table->table_name = insert.table;
    if (insert.table_ref) table->alias = insert.table_ref->alias;
    return open(insert, std::move(table)).Insert(insert);
  }
  if (statement.type == duckdb::StatementType::UPDATE_STATEMENT) {
    auto& update = statement.Cast<duckdb::UpdateStatement>();
    return open(update, std::move(update.table)).Update(update);
  }
  if (statement.type == duckdb::StatementType::DELETE_STATEMENT) {
    auto& removal = statement.Cast<duckdb::DeleteStatement>();
    return open(removal, std::move(removal.table)).Delete(removal);
  }
  auto& merge = statement.Cast<duckdb::MergeIntoStatement>();
  return open(merge, std::move(merge.target)).Merge(merge);
}

}  // namespace firn::engine

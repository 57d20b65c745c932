#include "engine/engine.h"

#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/qualified_name.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>

#include "base/text.h"
#include "base/units.h"
#include "engine/tokens.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::StatementType;

constexpr size_t kMaxMessageLength = 2000;
constexpr std::string_view kTablesMoved = "TablesMoved";

// The finer kind of one of DuckDB's errors, which it tells only in words.
std::string_view CodeOf(const duckdb::ErrorData& error) {
  using enum duckdb::ExceptionType;
  const std::string& text = error.RawMessage();
  switch (error.Type()) {
    case PARSER:
    case SYNTAX:
      return "SyntaxError";
    case CONVERSION:
      return text.contains("out of range") ? "OutOfRange" : "InvalidText";
    case OUT_OF_RANGE:
      return "OutOfRange";
    case NOT_IMPLEMENTED:
    case PERMISSION:
      return "NotSupported";
    case CATALOG:
      return text.contains("Function") ? "UndefinedFunction" : "UndefinedObject";
    case BINDER:
      if (text.contains("Referenced column") || text.contains("does not have a column named"))
        return "UndefinedColumn";
      if (text.contains("No function matches")) return "UndefinedFunction";
      if (text.contains("GROUP BY")) return "GroupingError";
      return text.contains("Ambiguous") ? "AmbiguousColumn" : "InvalidQuery";
    default:
      if (text.contains("division by zero")) return "DivisionByZero";
      return text.contains("a second time") || text.contains("More than one row") ? "Cardinality"
                                                                                  : "InvalidData";
  }
}

// Blanks a word out, so that an error's place is still that in the user's text.
void Overwrite(std::string& sql, std::string_view word, std::string_view with) {
  const size_t at = word.data() - sql.data();
  sql.replace(at, word.size(), fmt::format("{:{}}", with, word.size()));
}

class Execution {
 public:
  Execution(Sandbox& sandbox, const Query& query, const Resources& resources, Names& names)
      : sandbox_(sandbox),
        query_(query),
        resources_(resources),
        names_(names),
        sql_(query.is_postgres ? RespellPostgres(query.sql) : query.sql),
        scans_(TimeZoneOf(query) == "UTC") {}

  Result<Outcome> Run() {
    try {
      duckdb::Connection connection = sandbox_.Connect(resources_, query_);
      return Execute({query_, names_, scans_, connection});
    } catch (const std::exception& thrown) {
      return Explain(duckdb::ErrorData(thrown));
    }
  }

 private:
  Result<Owned<duckdb::SQLStatement>> Parse() const {
    // Not the connection's own parsing, which acts on a PRAGMA or an IMPORT as it reads it.
    duckdb::Parser parser(duckdb::ParserOptions{.preserve_identifier_case = !query_.is_postgres});
    parser.ParseQuery(sql_);
    auto& statements = parser.statements;
    if (statements.empty()) return Invalid("the query is empty");
    if (statements.size() > 1) return Invalid("give one statement at a time");
    if (statements[0]->type == StatementType::MULTI_STATEMENT && Lower(sql_).contains("pivot"))
      return Unsupported("list a PIVOT's values, as in ON year IN (2023, 2024)");
    return std::move(statements[0]);
  }

  // Reads the forms that DuckDB lacks, and leaves `sql_` as the nearest that it has.
  Result<std::optional<Command::Verb>> Respell() {
    SqlReader reader(sql_);
    if (reader.Take("truncate")) return Command::Verb::kTruncate;
    if (reader.Take("comment on") || reader.Take("alter")) {
      const std::string_view object = reader.Next().text;
      is_on_schema_ = EqualsIgnoringCase(object, "schema");
      if (is_on_schema_) Overwrite(sql_, object, "TABLE");
      return std::nullopt;
    }
    if (reader.Take("create")) {
      // DuckDB takes no direction there.
      while (!reader.AtEnd() && !reader.Take("as")) {
        const SqlReader before = reader;
        if (reader.Take("sorted by")) {
          sort_by_ = reader.TakeGroup().transform([](auto terms) { return std::string(terms); });
          if (sort_by_) Overwrite(sql_, reader.TakenSince(before), "");
        } else if (!reader.TakeGroup()) {
          reader.Next();
        }
      }
      return std::nullopt;
    }
    if (reader.Take("show create")) {
      std::ignore = reader.Take("table") || reader.Take("view");
      const auto name = duckdb::QualifiedName::Parse(std::string(reader.rest()));
      sql_ = fmt::format(
          "SELECT {} AS create_statement",
          Enclosed(FIRN_TRY(names_.DefinitionOf(NamePartsOf(name.catalog, name.schema, name.name))),
                   '\''));
      return std::nullopt;
    }
    while (!reader.AtEnd() && !reader.Take("insert")) {
      if (!reader.TakeGroup()) reader.Next();
    }
    const std::string_view word = reader.Next().text;
    if (!EqualsIgnoringCase(word, "overwrite")) return std::nullopt;
    const std::string_view next = reader.Next().text;
    if (EqualsIgnoringCase(next, "table") || EqualsIgnoringCase(next, "into"))
      Overwrite(sql_, next, "");
    Overwrite(sql_, word, "INTO");
    return Command::Verb::kOverwrite;
  }

  Result<Translated> Translate(const Translator& translator,
                               duckdb::SQLStatement& statement) const {
    using enum StatementType;
    constexpr StatementType kRowChanges[] = {INSERT_STATEMENT, UPDATE_STATEMENT, DELETE_STATEMENT,
                                             MERGE_INTO_STATEMENT};
    constexpr StatementType kDefinitions[] = {CREATE_STATEMENT, ALTER_STATEMENT, DROP_STATEMENT};
    const bool changes_rows = std::ranges::contains(kRowChanges, statement.type);
    if (!changes_rows && !std::ranges::contains(kDefinitions, statement.type)) {
      return Unsupported(
          "that statement is not supported; firn's SQL queries and changes tables, views and "
          "schemas, and `firn load` brings in files");
    }
    if (!query_.start_command) {
      return Coded("ReadOnly",
                   Invalid("here SQL only reads, with SELECT, DESCRIBE, SUMMARIZE, SHOW "
                           "or EXPLAIN"));
    }
    return changes_rows ? TranslateRowChange(translator, statement)
                        : TranslateDefinition(translator, statement);
  }

  Result<Outcome> Execute(const Translator& translator) {
    const std::optional<Command::Verb> respelled = FIRN_TRY(Respell());
    Owned<duckdb::SQLStatement> statement = FIRN_TRY(Parse());
    Owned<duckdb::SQLStatement>& inner = statement->type == StatementType::EXPLAIN_STATEMENT
                                             ? statement->Cast<duckdb::ExplainStatement>().stmt
                                             : statement;
    const bool explains = &inner != &statement;
    Translated translated;
    if (inner->type == StatementType::SELECT_STATEMENT) {
      translated.query =
          duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(std::move(inner));
    } else {
      translated = FIRN_TRY(Translate(translator, *inner));
      if (respelled == Command::Verb::kOverwrite &&
          translated.command->verb != Command::Verb::kInsert)
        return Invalid("INSERT OVERWRITE leaves no row to conflict with; leave out ON CONFLICT");
      translated.command->verb = respelled.value_or(translated.command->verb);
      if (sort_by_) translated.command->sort_by = sort_by_;
      if (is_on_schema_) translated.command->object = Command::Object::kSchema;
      if (respelled == Command::Verb::kTruncate) translated.query.reset();
    }
    Outcome outcome{explains ? std::nullopt : translated.command};
    if (!translated.query) {
      if (explains) return Invalid("that statement has no plan to explain");
      return outcome;
    }
    if (explains && translated.command &&
        statement->Cast<duckdb::ExplainStatement>().explain_type ==
            duckdb::ExplainType::EXPLAIN_ANALYZE)
      return Unsupported("EXPLAIN ANALYZE runs only queries; leave out ANALYZE");

    FIRN_TRY(Bind(translator, translated));
    if (outcome.command && outcome.command->has_rows && !query_.only_describes)
      outcome.command->column_tags = InheritedTags(translator, *translated.query);
    if (query_.only_describes) {
      Description description = DescribeWithParameters(translator, *translated.query);
      outcome.parameter_types = std::move(description.parameter_types);
      if (outcome.command) return outcome;
      if (explains) {
        description.names = {"explain_key", "explain_value"};
        description.types.assign(2, duckdb::LogicalType::VARCHAR);
      }
      FIRN_TRY(query_.start(ColumnsOf(query_, description.names, description.types), nullptr));
      return outcome;
    }
    inner = std::move(translated.query);
    statement->named_param_map.clear();  // They are constants by now.
    Query running = query_;
    if (outcome.command) {
      running.encoding = {};
      running.start = [&](const auto&, const auto& schema) { return query_.start_command(schema); };
    }
    FIRN_TRY(SendResult({sandbox_, translator.connection, scans_, running, resources_},
                        std::move(statement)));
    return outcome;
  }

  Status Bind(const Translator& translator, Translated& translated) {
    duckdb::QueryNode& node = *translated.query->node;
    if (translated.command && translated.command->object == Command::Object::kView) {
      view_names_ = names_.ForView();
    } else {
      translator.Normalize(node);
    }
    BindNames(node, view_names_ ? *view_names_ : names_, scans_, translator.connection,
              translated.target, translated.target_rows);
    if (query_.only_describes || FIRN_TRY(names_.AreOfOneMoment())) return {};
    return Coded(kTablesMoved, Conflict("the tables kept changing while the query began"));
  }

  Failure Explain(duckdb::ErrorData error) const {
    if (scans_.fault()) return Failure(*scans_.fault());
    if (error.Type() == duckdb::ExceptionType::OUT_OF_MEMORY) return OutOfMemory(resources_.memory);
    const std::string_view code = CodeOf(error);
    if (!error.Message().contains("\nLINE ")) error.AddErrorLocation(sql_);
    const bool ours = error.Type() == duckdb::ExceptionType::INTERNAL ||
                      error.Type() == duckdb::ExceptionType::IO;
    // It may quote a value of any length, or go on with a stack trace.
    std::string message(Utf8Prefix(Trim(ours ? Cut(error.Message(), '\n').first : error.Message()),
                                   kMaxMessageLength));
    if (message.contains(R"(at or near "default")"))
      message += "\nSQL needs quotes around that name: \"default\".sales.orders";
    if (ours) return Failure(Error{ErrorKind::kInternal, std::move(message)});
    return Failure(Error{ErrorKind::kInvalid, std::move(message), code});
  }

  Sandbox& sandbox_;
  const Query& query_;
  const Resources& resources_;
  Names& names_;
  std::string sql_;
  bool is_on_schema_ = false;
  std::optional<std::string> sort_by_;
  std::shared_ptr<Names> view_names_;
  Scans scans_;
};

}  // namespace

void Translator::Normalize(duckdb::QueryNode& node) const {
  if (!query.parameters.empty() || !query.only_describes) BindParameters(*this, node);
  if (query.is_postgres) RewritePostgres(*this, node);
}

duckdb::vector<std::string> Translator::ColumnNamesOf(const duckdb::SelectStatement& select) const {
  const Owned<duckdb::SQLStatement> copy = select.Copy();
  duckdb::QueryNode& node = *copy->Cast<duckdb::SelectStatement>().node;
  BindParameters(*this, node, true);
  Normalize(node);
  BindNames(node, names, scans, connection);
  return ColumnsOfBound(connection, *copy).first;
}

Engine::Engine(const Path& spill_folder) : sandbox_(std::make_unique<Sandbox>(spill_folder)) {}
Engine::~Engine() = default;

Result<Outcome> Engine::Run(const Query& query, const Resources& resources, Names& names) {
  if (query.sql.contains('\0')) return Invalid("the query has a NUL byte; write it as chr(0)");
  Result<Outcome> outcome = Execution(*sandbox_, query, resources, names).Run();
  if (outcome || outcome.error().code != kTablesMoved) return outcome;
  return Execution(*sandbox_, query, resources, names).Run();
}

bool Engine::IsBroken() const { return sandbox_->IsBroken(); }

Failure OutOfMemory(int64_t limit) {
  return TooLarge(
      "the query needs more than its {} of memory, or more disk to spill to; narrow it, or raise "
      "--query-memory",
      FormatSize(limit));
}

}  // namespace firn::engine

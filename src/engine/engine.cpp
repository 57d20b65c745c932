#include "engine/engine.h"

#include <duckdb/parser/parser.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/select_statement.hpp>

#include "base/text.h"
#include "base/units.h"
#include "engine/results.h"

namespace firn::engine {
namespace {

using duckdb::StatementType;

constexpr size_t kMaxMessageLength = 2000;

Result<duckdb::QueryNode*> QueryIn(duckdb::SQLStatement& statement) {
  if (statement.type == StatementType::EXPLAIN_STATEMENT)
    return QueryIn(*statement.Cast<duckdb::ExplainStatement>().stmt);
  if (statement.type == StatementType::SELECT_STATEMENT)
    return statement.Cast<duckdb::SelectStatement>().node.get();
  return Invalid(
      "firn's SQL only reads, with SELECT, DESCRIBE, SUMMARIZE, SHOW or EXPLAIN; change rows with "
      "`firn load` (--query takes SQL) and `firn delete`");
}

class Execution {
 public:
  Execution(Sandbox& sandbox, const Query& query, const Resources& resources, Names& names)
      : sandbox_(sandbox), query_(query), resources_(resources), names_(names) {}

  Status Run() {
    try {
      return Execute();
    } catch (const std::exception& thrown) {
      return Explain(duckdb::ErrorData(thrown));
    }
  }

 private:
  Status Execute() {
    duckdb::Connection connection = sandbox_.Connect(resources_, query_.user);
    // Not the connection's own parsing, which acts on a PRAGMA or an IMPORT as it reads it.
    duckdb::Parser parser;
    parser.ParseQuery(query_.sql);
    auto& statements = parser.statements;
    if (statements.empty()) return Invalid("the query is empty");
    if (statements.size() > 1) return Invalid("give one statement at a time");
    if (statements[0]->type == StatementType::MULTI_STATEMENT &&
        Lower(query_.sql).contains("pivot")) {
      return Unsupported("list a PIVOT's values, as in ON year IN (2023, 2024)");
    }
    BindNames(*FIRN_TRY(QueryIn(*statements[0])), names_, scans_, connection);
    return SendResult({sandbox_, connection, scans_, query_, resources_}, std::move(statements[0]));
  }

  Failure Explain(duckdb::ErrorData error) const {
    if (scans_.fault()) return Failure(*scans_.fault());
    if (error.Type() == duckdb::ExceptionType::OUT_OF_MEMORY) return OutOfMemory(resources_.memory);
    if (!error.Message().contains("\nLINE ")) error.AddErrorLocation(query_.sql);
    const bool ours = error.Type() == duckdb::ExceptionType::INTERNAL ||
                      error.Type() == duckdb::ExceptionType::IO;
    // It may quote a value of any length, or go on with a stack trace.
    std::string message(Utf8Prefix(Trim(ours ? Cut(error.Message(), '\n').first : error.Message()),
                                   kMaxMessageLength));
    if (message.contains(R"(at or near "default")"))
      message += "\nSQL needs quotes around that name: \"default\".sales.orders";
    return Failure(Error{ours ? ErrorKind::kInternal : ErrorKind::kInvalid, std::move(message)});
  }

  Sandbox& sandbox_;
  const Query& query_;
  const Resources& resources_;
  Names& names_;
  Scans scans_;
};

}  // namespace

Engine::Engine(Path spill_folder) : sandbox_(std::make_unique<Sandbox>(std::move(spill_folder))) {}
Engine::~Engine() = default;

Status Engine::Run(const Query& query, const Resources& resources, Names& names) {
  if (query.sql.contains('\0')) return Invalid("the query has a NUL byte; write it as chr(0)");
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

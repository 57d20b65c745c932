#include "sql/script.h"

namespace firn::sql {
namespace {

bool EndsTransaction(std::string_view sql) {
  engine::SqlReader reader(sql);
  return reader.Take("commit") || reader.Take("end") || reader.Take("rollback") ||
         reader.Take("abort");
}

bool AreNumbered(std::span<const engine::Parameter> parameters) {
  return !parameters.empty() && ParseInt(parameters[0].name).has_value();
}

}  // namespace

Result<Done> RunScript(Session& session, const Caller& caller, const Statement& script) {
  FIRN_TRY(query::CheckSqlSize(script.query.sql));
  std::string_view text = script.query.sql;
  const std::vector<std::string_view> statements = engine::TakeStatements(text, true);
  if (statements.empty()) return Invalid("the query is empty");
  if (statements.size() > 1 && AreNumbered(script.query.parameters))
    return Invalid("a list of parameters is for one statement; name them, as in $day");
  Statement loud = script;
  loud.query.sql = statements[0];
  if (statements.size() == 1) return session.Run(caller, loud);

  size_t shown = statements.size() - 1;
  while (shown > 0 && EndsTransaction(statements[shown])) --shown;
  Statement silent = script;
  silent.query.encoding = {};
  silent.query.start = [](const auto&, const auto&) { return Status(); };
  silent.query.take = [](std::string_view, int64_t) { return Status(); };
  Done result;
  for (const auto& [index, sql] : std::views::enumerate(statements)) {
    Statement& statement = std::cmp_equal(index, shown) ? loud : silent;
    statement.query.sql = sql;
    session.BeginGroup();
    Result<Done> done = session.Run(caller, statement);
    if (!done) return Within(Compose("statement {}", index + 1), std::move(done).error());
    done->notices.insert_range(done->notices.begin(), std::exchange(result.notices, {}));
    if (std::cmp_greater(index, shown)) {
      result.notices = std::move(done->notices);
    } else {
      result = *std::move(done);
    }
  }
  FIRN_TRY(session.EndGroup(caller));
  return result;
}

Result<Done> RunScript(const Parts& parts, const Caller& caller, const Statement& script) {
  Session session(parts, script.scope.space.bucket);
  Done done = FIRN_TRY(RunScript(session, caller, script));
  if (session.phase() == Session::Phase::kIdle) return done;
  return Coded("ActiveTransaction",
               Invalid("the transaction has no COMMIT, so it was rolled back; send it whole, or "
                       "in a session"));
}

}  // namespace firn::sql

#include "sql/session.h"

#include <thread>

#include "base/metrics.h"
#include "base/text.h"
#include "base/version.h"
#include "query/quoting.h"
#include "wire/table_ref.h"

namespace firn::sql {
namespace {

using engine::SqlReader;

constexpr int kMaxTries = 20;
// A statement has found a table newer than its transaction, and is to run again.
constexpr std::string_view kHasMovedOn = "HasMovedOn";

const metrics::Counter kTransactions(
    "firn_sql_transactions_total",
    "SQL's transactions and lone statements that had something to commit.",
    {{{"outcome", "committed"}}, {{"outcome", "conflict"}}, {{"outcome", "failed"}}});

bool HasLostRace(const Status& outcome) {
  return !outcome && outcome.error().code == kSerializationFailure;
}

// DuckDB's parser takes one action in an ALTER TABLE, and one name in a DROP or a TRUNCATE.
// PostgreSQL's takes several.
std::vector<std::string> SingleActionsOf(const std::string& sql) {
  SqlReader reader(sql);
  const bool alters = reader.Take("alter table");
  if (!alters && !reader.Take("drop table") && !reader.Take("drop view") &&
      !reader.Take("truncate table") && !reader.Take("truncate"))
    return {sql};
  std::ignore = reader.Take("if exists");
  while (alters && reader.TakeName() && reader.Take(".")) {
  }
  const std::string start(reader.TakenSince(SqlReader(sql)));
  std::vector<std::string> statements;
  SqlReader action = reader;
  while (!reader.AtEnd()) {
    const std::string_view so_far = reader.TakenSince(action);
    if (reader.TakeGroup() || reader.Next().text != ",") continue;
    statements.push_back(start + std::string(so_far));
    action = reader;
  }
  statements.push_back(start + std::string(action.rest()));
  return statements;
}

}  // namespace

Result<Done> Session::Run(const Caller& caller, const Statement& statement) {
  Caller own = caller;
  if (entry_) own.wanted = [&] { return entry_->CheckNotEnded().and_then(caller.wanted); };
  ShowState(true);
  Result<Done> done = Catching(ErrorKind::kInternal, [&] { return Dispatch(own, statement); });
  if (!done) Fail();
  ShowState(false);
  return done;
}

void Session::ShowState(bool is_running) {
  if (!entry_) return;
  const int64_t now_ms = transaction_.parts().catalog.context.clock.NowMs();
  const char* idle = phase_ == Phase::kIdle ? "idle" : "idle in a transaction";
  std::vector<std::string> pinned;
  for (const auto& [id, open] : transaction_.state().seen.tables) {
    if (open.table && !open.IsNew()) pinned.push_back(id);
  }
  entry_->Update([&](Activity& shown) {
    shown.state = is_running ? "running" : idle;
    shown.since_ms = now_ms;
    shown.transaction_ms = phase_ == Phase::kIdle ? kNever : std::min(shown.transaction_ms, now_ms);
    shown.table_ids = std::move(pinned);
  });
}

void Session::HoldCopiedRows(const engine::Command& command,
                             std::span<const query::SnapshotRead> read) {
  if (!entry_) return;
  for (const query::SnapshotRead& each : read) {
    if (each.changed_branch.empty() || command.verb != engine::Command::Verb::kInsert)
      holds_.insert(entry_->HoldRowsOf(each.table_id));
  }
}

Status Session::CheckNotFailed() const {
  if (phase_ != Phase::kFailed) return {};
  return Coded(
      "FailedTransaction",
      Invalid("the transaction has failed, and takes no more statements; end it with ROLLBACK"));
}

Result<Done> Session::Dispatch(const Caller& caller, const Statement& statement) {
  constexpr std::string_view kOwnWords[] = {"abort",   "begin", "commit",  "discard",  "end",
                                            "release", "reset", "use",     "rollback", "savepoint",
                                            "set",     "start", "unlisten"};
  constexpr std::string_view kOtherWords[] = {"grant", "revoke", "listen", "notify", "lock", "do"};
  const SqlReader reader(statement.query.sql);
  SqlReader rest = reader;
  const std::string word = Lower(rest.Next().text);
  if (std::ranges::contains(kOwnWords, word)) {
    if (statement.query.only_describes) return Done{Upper(word)};
    std::optional<std::string> command = FIRN_TRY(Control(caller, reader));
    if (!command) command = FIRN_TRY(Configure(reader));
    return command ? Result<Done>(Done{*std::move(command)}) : Unexpected(rest);
  }
  FIRN_TRY(CheckNotFailed());
  if (std::ranges::contains(kOtherWords, word)) {
    return Unsupported(
        "{} is not supported{}", Upper(word),
        word == "grant" || word == "revoke" ? Compose("; an admin uses `firn grant`") : Message());
  }
  // It would change no result, and pandas makes one unasked.
  if (SqlReader next = rest; (word == "create" || word == "drop") && next.Take("index")) {
    return Done{
        .command = Upper(word) + " INDEX",
        .notices = {"firn has no indexes, so this does nothing; partition or sort the table"}};
  }
  if (const std::string name = word == "show" ? TakeSettingName(rest) : "";
      settings_.Find(name) != nullptr && rest.AtEnd()) {
    Statement shown = statement;
    shown.query.sql =
        fmt::format("SELECT {} AS {}", query::SqlText(settings_[name]), query::SqlName(name));
    return Execute(caller, shown);
  }
  return phase_ == Phase::kIdle ? RunAlone(caller, statement) : Execute(caller, statement);
}

Result<std::optional<std::string>> Session::Control(const Caller& caller, SqlReader reader) {
  const auto take = [&](std::string_view one, std::string_view other) {
    if (!reader.Take(one) && !reader.Take(other)) return false;
    std::ignore = reader.Take("work") || reader.Take("transaction");
    return true;
  };
  if (const bool commits = take("commit", "end"); commits || take("rollback", "abort")) {
    if (!commits && reader.Take("to"))
      return ReturnToSavepoint(reader, false).transform([] { return "ROLLBACK"; });
    if (!reader.AtEnd()) return Unexpected(reader);
    if (commits && phase_ != Phase::kFailed)
      return Commit(caller).transform([] { return "COMMIT"; });
    Rollback();
    return "ROLLBACK";
  }
  FIRN_TRY(CheckNotFailed());
  if (take("begin", "start")) {
    Begin(Phase::kBlock);
    return SetTransactionModes(reader, settings_, false).transform([] { return "BEGIN"; });
  }
  if (reader.Take("release"))
    return ReturnToSavepoint(reader, true).transform([] { return "RELEASE"; });
  if (!reader.Take("savepoint")) return std::nullopt;
  if (phase_ != Phase::kBlock)
    return Coded("NoTransaction", Invalid("a SAVEPOINT needs a transaction; write BEGIN first"));
  const std::optional<std::string> name = reader.TakeName();
  if (!name || !reader.AtEnd()) return Unexpected(reader);
  if (savepoints_.size() == kMaxSavepoints)
    return TooLarge("a transaction may have {} savepoints; release some", kMaxSavepoints);
  savepoints_.push_back({*name, transaction_.state(), settings_});
  return "SAVEPOINT";
}

Status Session::ReturnToSavepoint(SqlReader& reader, bool keeps_work) {
  std::ignore = reader.Take("savepoint");
  const std::optional<std::string> name = reader.TakeName();
  if (!name || !reader.AtEnd()) return Unexpected(reader);
  const auto found = std::ranges::find_last(savepoints_, *name, &Savepoint::name);
  if (found.empty())
    return Coded("NoSuchSavepoint", Invalid("savepoint \"{}\" does not exist", *name));
  if (!keeps_work) {
    transaction_.state() = found.front().state;
    settings_ = found.front().settings;
    phase_ = Phase::kBlock;
  }
  savepoints_.erase(found.begin() + (keeps_work ? 0 : 1), found.end());
  return {};
}

Result<std::optional<std::string>> Session::Configure(SqlReader reader) {
  if (reader.Take("set")) {
    FIRN_TRY(RunSet(reader, settings_));
    if (phase_ == Phase::kIdle) settings_.EndTransaction();
    return "SET";
  }
  if (reader.Take("unlisten")) return "UNLISTEN";  // Pools send it to reset a connection.
  if (reader.Take("use")) {
    const std::vector<std::string> levels = FIRN_TRY(wire::ParseNamespace(reader.rest()));
    FIRN_TRY(settings_.Set("search_path", query::SqlName(fmt::to_string(fmt::join(levels, ".")))));
    return "SET";
  }
  if (reader.Take("reset")) {
    if (reader.Take("all")) settings_.ResetAll();
    if (!reader.AtEnd()) FIRN_TRY(settings_.Set(TakeSettingName(reader), std::nullopt));
    return "RESET";
  }
  const bool is_all = reader.Take("discard all");
  if (!is_all && !reader.Take("discard temp") && !reader.Take("discard temporary"))
    return std::nullopt;
  if (phase_ == Phase::kBlock)
    return Coded("ActiveTransaction", Invalid("DISCARD cannot run inside a transaction"));
  if (is_all) settings_.ResetAll();
  for (auto& [id, open] : transaction_.state().seen.tables)
    open.is_dropped = open.is_dropped || IsTemporary(open);
  if (phase_ == Phase::kIdle) {
    transaction_.DropTemporaryTables();
    holds_.clear();
  }
  return is_all ? "DISCARD ALL" : "DISCARD TEMP";
}

Result<Done> Session::RunAlone(const Caller& caller, const Statement& statement) {
  std::shared_ptr<void> turn;
  for (int tries = 1;; ++tries) {
    Result<Done> done = Execute(caller, statement);
    if (done && done->command.empty()) return done;
    const Status outcome = done ? Commit(caller) : Failure(done.error());
    if (outcome) return done;
    transaction_.Rollback();
    if (!HasLostRace(outcome) || tries == kMaxTries) return Failure(outcome.error());
    // So that this server's streams and statements cannot beat it again. Other writers still can.
    if (turn)
      std::this_thread::sleep_for(
          std::chrono::milliseconds(RandomIds().PositiveInt64() % (int64_t{10} * tries)));
    if (!turn) turn = FIRN_TRY(transaction_.TakeContestedTurn(caller));
  }
}

Result<Done> Session::Execute(const Caller& caller, const Statement& statement) {
  Done done;
  for (const std::string& sql : SingleActionsOf(statement.query.sql)) {
    Result<Done> one = ExecuteOne(caller, statement, sql);
    if (!one && one.error().code == query::kRowsAreHeld) {
      for (auto& [id, open] : transaction_.state().seen.tables)
        FIRN_TRY(WriteHeldRows(transaction_, open, caller));
      one = ExecuteOne(caller, statement, sql);
    }
    // Each time, one more table is opened.
    while (!one && one.error().code == kHasMovedOn) one = ExecuteOne(caller, statement, sql);
    done = FIRN_TRY(std::move(one));
  }
  return done;
}

query::SearchPath Session::PathFor(const Statement& statement) const {
  query::SearchPath path{bucket_};
  if (!statement.scope.space.levels.empty()) path.spaces.push_back(statement.scope.space);
  for (const std::string& name : settings_.SearchPath())
    path.spaces.push_back(
        {bucket_,
         {std::from_range, std::views::transform(Split(name, '.'), [](std::string_view level) {
            return std::string(level);
          })}});
  return path;
}

Properties Session::SettingsFor(const Caller& caller, const query::SearchPath& path) const {
  Properties all = settings_.All();
  all["session_authorization"] = caller.authorizer.principal().name;
  all["firn.version"] = fmt::format("PostgreSQL {} (firn {})", kPostgresVersion, Version());
  all["firn.database"] = bucket_;
  all["firn.schemas"] =
      Serialize(ToJsonArray(path.spaces, std::mem_fn(&catalog::NamespaceName::ToString)));
  if (entry_) all["firn.pid"] = std::to_string(entry_->number());
  if (!path.spaces.empty()) all["firn.schema"] = path.spaces[0].ToString();
  return all;
}

Result<Done> Session::ExecuteOne(const Caller& caller, const Statement& statement,
                                 std::string sql) {
  const Parts& parts = transaction_.parts();
  const query::SearchPath path = PathFor(statement);
  const query::Uncommitted& work = transaction_.state().seen;
  query::Scope scope = statement.scope;
  scope.space = {bucket_};
  scope.later_spaces = path.spaces;
  if (!work.tables.empty() || !transaction_.state().steps.empty()) scope.work = &work;
  if (!scope.timeout_ms) scope.timeout_ms = settings_.Milliseconds("statement_timeout");

  engine::Query query = statement.query;
  query.sql = std::move(sql);
  query.settings.merge(query.is_postgres ? SettingsFor(caller, path)
                                         : Properties{{"timezone", settings_["timezone"]}});
  CommandRows rows(parts.loader.budget());
  if (!statement.is_read_only && settings_["transaction_read_only"] == "off") {
    query.start_command = [&](const std::shared_ptr<arrow::Schema>& schema) {
      rows.schema = schema;
      return Status();
    };
    query.take = [&](std::string_view bytes, int64_t count) {
      if (!rows.schema) return statement.query.take(bytes, count);
      return engine::ReadBatches(bytes, rows.schema, std::bind_front(&CommandRows::Add, &rows));
    };
  }
  Done done;
  const bool repeats_reads =
      phase_ != Phase::kIdle && !settings_["transaction_isolation"].starts_with("read ");
  if (!repeats_reads && !transaction_.HasOpenedTables()) transaction_.ForgetMoment();
  // A table that is changed stays at its version, and the others must be read in step with it.
  if (repeats_reads || (phase_ != Phase::kIdle && !engine::BeginsQuery(query.sql)))
    FIRN_TRY(transaction_.FixMoment(bucket_));
  query = query::WithPrelude(std::move(query), [&]() -> Status {
    if (!repeats_reads) FIRN_TRY(transaction_.AdvanceMoment(bucket_, done.read));
    if (FIRN_TRY(transaction_.GoBackToMoment(done.read)))
      return Coded(kHasMovedOn, Cancelled("a table has changed"));
    if (statement.on_read) statement.on_read(done.read);
    return {};
  });
  query::Ending ending = FIRN_TRY(RunAudited(parts, caller, query, scope, done.read));
  done.parameter_types = std::move(ending.outcome.parameter_types);
  if (query.only_describes) return done;
  if (repeats_reads) {
    for (const query::SnapshotRead& each : done.read) {
      if (!each.table_id.empty()) FIRN_TRY(transaction_.Open(each));
    }
  }
  if (!ending.outcome.command) return done;
  const query::NameLookup lookup(parts.catalog, caller.authorizer.view(), work, path);
  const CommandRun run{transaction_,
                       caller,
                       lookup,
                       *ending.outcome.command,
                       statement.rows == nullptr ? rows : *statement.rows,
                       ending.addressed_files,
                       done};
  FIRN_TRY(run.command.ChangesRows() ? RunRowChange(run) : RunDefinition(run));
  HoldCopiedRows(run.command, done.read);
  return done;
}

void Session::Begin(Phase phase) {
  if (phase_ == Phase::kIdle) settings_before_ = settings_;
  phase_ = phase;
}

void Session::BeginGroup() {
  if (phase_ == Phase::kIdle) Begin(Phase::kGroup);
}

Status Session::EndGroup(const Caller& caller) {
  return phase_ == Phase::kGroup ? Commit(caller) : Status();
}

Status Session::Commit(const Caller& caller) {
  const bool has_work =
      !transaction_.state().seen.tables.empty() || !transaction_.state().steps.empty();
  Status outcome =
      has_work ? transaction_.Commit(caller, settings_["transaction_isolation"] == "serializable")
               : Status();
  const char* failure = HasLostRace(outcome) ? "conflict" : "failed";
  if (has_work) kTransactions.Add({{"outcome", outcome ? "committed" : failure}});
  End(outcome.has_value());
  return outcome;
}

void Session::Rollback() {
  transaction_.Rollback();
  End(false);
}

void Session::End(bool is_committed) {
  if (!is_committed && phase_ != Phase::kIdle) settings_ = settings_before_;
  settings_.EndTransaction();
  savepoints_.clear();
  if (transaction_.state().seen.tables.empty()) holds_.clear();
  phase_ = Phase::kIdle;
  ++transactions_;
  ShowState(false);
}

void Session::Fail() {
  if (phase_ == Phase::kBlock) phase_ = Phase::kFailed;
  if (phase_ != Phase::kFailed) Rollback();
}

}  // namespace firn::sql

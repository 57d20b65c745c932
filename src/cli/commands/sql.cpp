#include <editline/readline.h>
#include <fcntl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <iostream>

#include "cli/commands/inputs.h"
#include "cli/terminal/result_printer.h"
#include "engine/tokens.h"

namespace firn::cli {
namespace {

constexpr int kHistoryLength = 1000;

std::atomic<bool> interrupted = false;

// Whether it leaves something for later statements.
bool NeedsSession(std::string_view sql) {
  engine::SqlReader reader(sql);
  if (reader.Take("begin") || reader.Take("start") || reader.Take("set") || reader.Take("use"))
    return true;
  if (!reader.Take("create")) return false;
  std::ignore = reader.Take("or replace");
  return reader.Take("temp") || reader.Take("temporary");
}

// Sends statements one at a time, in a session on the server from the first that needs one.
class SqlRunner {
 public:
  SqlRunner(const GlobalOptions& global, const SqlOptions& options)
      : global_(global), options_(options) {}
  ~SqlRunner() {
    if (id_) std::ignore = server_->client().OfBucket("DELETE", "/sql/sessions/" + *id_);
  }

  // It forgets a session that has ended.
  bool IsInTransaction() {
    if (!id_) return false;
    const auto session = server_->client().OfBucket("GET", "/sql/sessions/" + *id_);
    if (Is(session, ErrorKind::kNotFound)) id_.reset();
    return session && GetOr(*session, "in_transaction", false).value_or(false);
  }
  // So that an idle prompt keeps no other command from the data folder.
  void Rest() {
    if (!id_) server_.reset();
  }

  Status Run(std::string_view sql) {
    if (!server_)
      server_.emplace(
          FIRN_TRY(Session::Open(global_, engine::BeginsQuery(sql) ? Session::IfNoData::kFail
                                                                   : Session::IfNoData::kCreate)));
    if (!id_ && NeedsSession(sql))
      id_ = Text(FIRN_TRY(server_->client().OfBucket("POST", "/sql/sessions")), "session");
    JsonObject request = options_.request;
    request["sql"] = sql;
    SetIfPresent(request, "session", id_);
    Status ran = Send(std::move(request));
    if (ran) return {};
    // A query changes nothing, however it ends.
    if (Is(ran, ErrorKind::kOutcomeUnknown) && engine::BeginsQuery(sql))
      ran.error().kind = ErrorKind::kUnavailable;
    return Coded(kQuotesSql, Failure(ran.error()));
  }

 private:
  Status Send(JsonObject request) {
    const auto check = [] { return interrupted ? Cancelled("cancelled") : Status(); };
    if (options_.format != "table" && options_.format != "json") {
      request["format"] = options_.format;
      request["verbatim"] = options_.verbatim;
      return server_->client().SqlFile(request, {PrintBytes, check});
    }
    request["text"] = options_.format == "table";
    ResultPrinter printer(options_);
    return printer.Finish(FIRN_TRY(server_->client().Sql(
        request, {[&](std::string_view line) { return printer.Take(line); }, check})));
  }

  const GlobalOptions& global_;
  const SqlOptions& options_;
  std::optional<Session> server_;
  std::optional<std::string> id_;
};

// NAME=VALUE gives text, which takes the type that its place needs.
Result<JsonObject> ParametersOf(std::span<const std::string> given) {
  JsonObject parameters;
  for (const std::string& each : given) {
    const auto [name, value] = Cut(each, '=');
    if (name.empty() || !each.contains('=') || !IsUtf8(each))
      return Invalid("--param is '{}'; write it as NAME=VALUE, for $NAME in the SQL", each);
    parameters[name] = value;
  }
  return parameters;
}

// Empty if there is nowhere to keep one.
std::string HistoryFile() {
  const Path folder = StateFolder();
  const Path file = folder / "sql_history";
  return !folder.empty() && MakeFolders(folder, 0700) && File::Open(file, O_WRONLY | O_CREAT, 0600)
             ? file
             : "";
}

// An installed copy brings its own, since its ncurses cannot read the system's layout.
void UseOwnTerminalDescriptions() {
  std::error_code missing;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", missing);
  const Path folder = program.parent_path() / "../lib/firn/terminfo";
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  if (std::filesystem::exists(folder, missing)) setenv("TERMINFO", folder.c_str(), 1);
}

Status Prompt(const GlobalOptions& global, const SqlOptions& options) {
  UseOwnTerminalDescriptions();
  FIRN_TRY(Session::Open(global));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs.
  std::ignore = std::setlocale(LC_CTYPE, "");
  struct sigaction on_interrupt{};
  on_interrupt.sa_handler = [](int) { interrupted = true; };
  sigaction(SIGINT, &on_interrupt, nullptr);
  const std::string history = HistoryFile();
  rl_outstream = stderr;
  using_history();
  stifle_history(kHistoryLength);
  if (!history.empty()) read_history(history.c_str());

  fmt::println(stderr,
               "End a statement with ;  Ctrl-C cancels it, and Ctrl-D leaves. Try SHOW TABLES;");
  SqlRunner runner(global, options);
  for (std::string text;;) {
    const char* prompt = runner.IsInTransaction() ? "firn*> " : "firn> ";
    runner.Rest();
    interrupted = false;
    const std::unique_ptr<char, void (*)(void*)> line(readline(text.empty() ? prompt : "  ...> "),
                                                      free);
    if (!line) fmt::println(stderr, "");
    if (interrupted) text.clear();
    if (interrupted) continue;
    if (!line) return {};
    const std::string word = Lower(Trim(Cut(line.get(), ';').first));
    if (text.empty() && (word == "exit" || word == "quit" || word == "\\q" || word == ".quit"))
      return {};
    text.append(line.get()).append("\n");
    std::string_view rest = text;
    for (const std::string_view sql : engine::TakeStatements(rest, false)) {
      add_history(fmt::format("{};", sql).c_str());
      if (!history.empty()) write_history(history.c_str());
      if (const Status ran = runner.Run(sql); !ran) PrintError(ran.error());
    }
    text = Trim(rest).empty() ? "" : std::string(rest);
  }
}

}  // namespace

Status Sql(const GlobalOptions& global, const std::optional<std::string>& query,
           SqlOptions options) {
  if (global.json) options.format = "json";
  if (!options.parameters.empty())
    options.request["parameters"] = FIRN_TRY(ParametersOf(options.parameters));
  const bool is_binary = options.format == "arrow" || options.format == "parquet";
  if (is_binary && isatty(STDOUT_FILENO) != 0)
    return Invalid("--format={0} is not for a terminal; send it to a file with > result.{0}",
                   options.format);
  if (!query && !is_binary && isatty(STDIN_FILENO) != 0) return Prompt(global, options);
  std::string text =
      query && *query != "-" ? *query : std::string(std::istreambuf_iterator<char>(std::cin), {});
  if (text.starts_with(kByteOrderMark)) text.erase(0, 3);
  if (!IsUtf8(text)) return Invalid("the query is not UTF-8; save it as that");
  std::string_view rest = text;
  const std::vector<std::string_view> statements = engine::TakeStatements(rest, true);
  if (statements.empty()) return Invalid("the query is empty");
  if (is_binary && statements.size() > 1)
    return Invalid("a file in --format={} holds one result; give one statement", options.format);
  SqlRunner runner(global, options);
  for (const std::string_view sql : statements) FIRN_TRY(runner.Run(sql));
  if (runner.IsInTransaction())
    return Invalid("the transaction has no COMMIT, so it was rolled back");
  return {};
}

}  // namespace firn::cli

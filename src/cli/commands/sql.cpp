#include <editline/readline.h>
#include <fcntl.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <iostream>

#include "cli/commands/inputs.h"
#include "cli/terminal/result_printer.h"
#include "query/redact.h"

namespace firn::cli {
namespace {

constexpr int kHistoryLength = 1000;

std::atomic<bool> interrupted = false;

// Takes the statements that a semicolon ends from the front of `text`, and with `all` the rest too.
std::vector<std::string> TakeStatements(std::string& text, bool all) {
  std::vector<std::string> statements;
  size_t start = 0;
  bool has_words = false;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t at = text.size() - rest.size();
    const auto [kind, token] = query::TakeSqlToken(rest);
    if (token == ";") {
      if (std::exchange(has_words, false))
        statements.emplace_back(Trim(text.substr(start, at - start)));
      start = at + 1;
    } else if (kind != query::SqlToken::Kind::kComment && !Trim(token).empty()) {
      has_words = true;
    }
  }
  text.erase(0, start);
  if (all && has_words) statements.emplace_back(Trim(text));
  if (all || Trim(text).empty()) text.clear();
  return statements;
}

// With a session of its own, so that an idle prompt keeps no other command from the data folder.
Status RunOne(const GlobalOptions& global, const std::string& sql, const SqlOptions& options) {
  Session session = FIRN_TRY(Session::Open(global));
  JsonObject request = options.request;
  request["sql"] = sql;
  const auto check = [] { return interrupted ? Cancelled("cancelled") : Status(); };
  if (options.format != "table" && options.format != "json") {
    request["format"] = options.format;
    request["verbatim"] = options.verbatim;
    const Status written = session.client().SqlFile(request, {PrintBytes, check});
    return written ? written : Coded(kQuotesSql, Failure(written.error()));
  }
  request["text"] = options.format == "table";
  ResultPrinter printer(options);
  const Result<Json> end = session.client().Sql(
      request, {[&](std::string_view line) { return printer.Take(line); }, check});
  return end ? printer.Finish() : Coded(kQuotesSql, Failure(end.error()));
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
  for (std::string text;;) {
    interrupted = false;
    const std::unique_ptr<char, void (*)(void*)> line(readline(text.empty() ? "firn> " : "  ...> "),
                                                      free);
    if (!line) fmt::println(stderr, "");
    if (interrupted) text.clear();
    if (interrupted) continue;
    if (!line) return {};
    const std::string word = Lower(Trim(Cut(line.get(), ';').first));
    if (text.empty() && (word == "exit" || word == "quit" || word == "\\q" || word == ".quit"))
      return {};
    text.append(line.get()).append("\n");
    for (const std::string& sql : TakeStatements(text, false)) {
      add_history((sql + ';').c_str());
      if (!history.empty()) write_history(history.c_str());
      if (const Status ran = RunOne(global, sql, options); !ran) PrintError(ran.error());
    }
  }
}

}  // namespace

Status Sql(const GlobalOptions& global, const std::optional<std::string>& query,
           SqlOptions options) {
  if (global.json) options.format = "json";
  const bool is_binary = options.format == "arrow" || options.format == "parquet";
  if (is_binary && isatty(STDOUT_FILENO) != 0)
    return Invalid("--format={0} is not for a terminal; send it to a file with > result.{0}",
                   options.format);
  if (!query && !is_binary && isatty(STDIN_FILENO) != 0) return Prompt(global, options);
  std::string text =
      query && *query != "-" ? *query : std::string(std::istreambuf_iterator<char>(std::cin), {});
  if (text.starts_with(kByteOrderMark)) text.erase(0, 3);
  if (!IsUtf8(text)) return Invalid("the query is not UTF-8; save it as that");
  const std::vector<std::string> statements = TakeStatements(text, true);
  if (statements.empty()) return Invalid("the query is empty");
  if (is_binary && statements.size() > 1)
    return Invalid("a file in --format={} holds one result; give one statement", options.format);
  for (const std::string& sql : statements) FIRN_TRY(RunOne(global, sql, options));
  return {};
}

}  // namespace firn::cli

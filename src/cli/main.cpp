#include <functional>
#include <map>

#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/commands.h"

namespace firn::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kUsage = 2, kUnknown = 3 };

// An option whose text `parse` turns into a value; a failure is a usage error.
template <class Target, class Parse>
CLI::Option* AddParsed(CLI::App& command, const std::string& name, Target& target, Parse parse,
                       const std::string& help) {
  const auto store = [&target, parse, name](const std::string& text) {
    auto value = parse(text);
    if (!value) throw CLI::ValidationError(name, value.error().message);
    target = *std::move(value);
  };
  return command.add_option_function<std::string>(name, store, help);
}

Result<int64_t> ParseMemory(std::string_view text) {
  const int64_t bytes = FIRN_TRY(ParseSize(text));
  if (bytes >= server::kLeastMemory) return bytes;
  return Invalid("firn needs at least {}", FormatSize(server::kLeastMemory));
}

Result<int64_t> ParseKeyLifetime(std::string_view text) {
  const int64_t ms = FIRN_TRY(ParseDuration(text));
  if (ms >= kSecondMs && ms <= 365 * kDayMs) return ms;
  return Invalid("it must be from 1s to 365d");
}

// The command line: its grammar, and which function each command calls.
class Program {
 public:
  Program() {
    app_.name("firn");
    app_.set_version_flag("--version", fmt::format("firn {}", Version()));
    app_.require_subcommand(1);
    app_.failure_message([](const CLI::App*, const CLI::Error& error) {
      return fmt::format("firn: {}\nRun it with --help to see what it takes.\n",
                         Printable(error.what()));
    });
    AddGlobalOptions(app_);
    AddServe();
    AddClientCommands();
  }

  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kUsage;
    }
    global_.data_is_explicit = !data_.empty();
    if (data_.empty()) data_ = Environment("FIRN_DATA");
    if (!data_.empty()) global_.data = data_;
    const Status outcome = Catching(ErrorKind::kInternal, action_);
    if (outcome) return kDone;
    fmt::println(stderr, "firn: {}", Printable(outcome.error().message));
    return Is(outcome, ErrorKind::kOutcomeUnknown) ? kUnknown : kFailed;
  }

 private:
  // They may stand before or after the command.
  void AddGlobalOptions(CLI::App& command) {
    command.add_option("--data", data_, "The data folder (FIRN_DATA; default ./firn-data)")
        ->type_name("DIR");
    command.add_option("--bucket", global_.bucket, "The table bucket (default: default)")
        ->type_name("NAME");
    command.add_flag("--json", global_.json, "Print the result as JSON");
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& help,
                std::function<Status()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([this, action = std::move(action)] { action_ = action; });
    AddGlobalOptions(command);
    return command;
  }

  CLI::App& AddClient(CLI::App& parent, const std::string& name, const std::string& help,
                      std::function<Status(Session&)> action) {
    return Add(parent, name, help, [this, action = std::move(action)]() -> Status {
      Session session = FIRN_TRY(Session::Open(global_));
      return action(session);
    });
  }

  CLI::Option* TakeTable(CLI::App& command) {
    return AddParsed(command, "TABLE", table_, client::TableRef::Parse, "namespace.table");
  }

  void AddServe() {
    CLI::App& serve =
        Add(app_, "serve", "Run the catalog, the S3 endpoint and maintenance", [this]() -> Status {
          if (!database_.empty())
            return Unsupported("firn keeps its state in SQLite only; leave out --db and FIRN_DB");
          SetLogLevel(log_level_);
          server_.auto_maintenance = !no_auto_maintenance_;
          return Serve(global_, server_);
        });
    serve.add_option("--listen", server_.listen, "The address to serve on")
        ->envname("FIRN_LISTEN")
        ->type_name("HOST:PORT")
        ->capture_default_str();
    serve
        .add_option("--public-url", server_.public_url,
                    "The URL by which clients reach the server, behind a proxy")
        ->envname("FIRN_PUBLIC_URL")
        ->type_name("URL");
    serve
        .add_option("--storage", server_.storage,
                    "Keep the tables on S3, with the usual AWS_* variables")
        ->envname("FIRN_STORAGE")
        ->type_name("s3://BUCKET/PREFIX");
    serve.add_option("--db", database_)->envname("FIRN_DB")->group("");
    AddParsed(serve, "--memory", server_.memory, ParseMemory,
              "For jobs and caches (default: a quarter of the machine's, up to 4GB)")
        ->envname("FIRN_MEMORY")
        ->type_name("SIZE");
    AddParsed(serve, "--key-lifetime", server_.vended_key_lifetime_ms, ParseKeyLifetime,
              "How long vended S3 keys last (default 12h)")
        ->envname("FIRN_KEY_LIFETIME")
        ->type_name("DURATION");
    AddParsed(serve, "--log-level", log_level_, ParseLogLevel,
              "debug, info (the default), warning, error or off")
        ->envname("FIRN_LOG_LEVEL")
        ->type_name("LEVEL");
    serve.add_flag("--no-auto-maintenance", no_auto_maintenance_, "Run jobs only when asked to")
        ->envname("FIRN_NO_AUTO_MAINTENANCE");
  }

  void AddClientCommands() {
    AddClient(app_, "connect", "Print settings that work as pasted",
              [this](Session& s) { return Connect(s, choice_); })
        .add_option("CLIENT", choice_)
        ->required()
        ->check(CLI::IsMember(ConnectableClients()));
    TakeTable(AddClient(app_, "status", "Show files, sizes and jobs",
                        [this](Session& s) { return ShowStatus(s, table_); }));
    CLI::App& maintain =
        AddClient(app_, "maintain", "Run a table's maintenance now, and wait for it",
                  [this](Session& s) { return Maintain(s, *table_, choice_); });
    TakeTable(maintain)->required();
    maintain.add_option("--only", choice_, "Run one kind of job: compact")->type_name("JOB");

    CLI::App& table = *app_.add_subcommand("table", "Look at tables")->require_subcommand(1);
    AddGlobalOptions(table);
    AddClient(table, "list", "List the tables", ListTables);
    TakeTable(AddClient(table, "describe", "Show a table's columns, partitions and properties",
                        [this](Session& s) { return DescribeTable(s, *table_); }))
        ->required();
    TakeTable(AddClient(table, "history", "Show a table's snapshots", [this](Session& s) {
      return ShowHistory(s, *table_);
    }))->required();
  }

  CLI::App app_{
      "firn: Apache Iceberg tables that keep themselves fast, on a folder or any S3 bucket"};
  std::function<Status()> action_;
  GlobalOptions global_;
  std::string data_;
  std::optional<client::TableRef> table_;
  std::string choice_;
  server::Options server_;
  std::string database_;
  LogLevel log_level_ = LogLevel::kInfo;
  bool no_auto_maintenance_ = false;
};

}  // namespace
}  // namespace firn::cli

int main(int argc, char** argv) try {
  return firn::cli::Program().Run(argc, argv);
} catch (const std::exception& error) {
  std::ignore = std::fputs(error.what(), stderr);
  return firn::cli::kFailed;
}

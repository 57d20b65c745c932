#include <functional>
#include <map>

#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/layout.h"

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

Result<int64_t> ParseLifetime(std::string_view text) {
  const int64_t ms = FIRN_TRY(ParseDuration(text));
  if (ms >= kSecondMs && ms <= 365 * kDayMs) return ms;
  return Invalid("it must be from 1s to 365d");
}

Result<std::string> ParseRegion(std::string_view text) {
  if (!text.empty() && Lower(text) == text && PercentEncode(text) == text) return std::string(text);
  return Invalid("write it as in eu-west-1");
}

Result<std::string> ParseAccount(std::string_view text) {
  if (text.size() == 12 && text.find_first_not_of("0123456789") == std::string_view::npos)
    return std::string(text);
  return Invalid("it must be 12 digits");
}

Result<std::vector<std::string>> ParseNamespace(std::string_view text) {
  const auto table = client::TableRef::Parse(std::string(text) + ".t");
  if (!table)
    return Invalid(
        "'{}' is no namespace; put double quotes around a level that holds a dot or a quote", text);
  return table->levels;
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
    AddJobCommands();
    AddTableCommands();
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

  CLI::App& AddOnTable(CLI::App& parent, const std::string& name, const std::string& help,
                       std::function<Status(Session&, const client::TableRef&)> action) {
    CLI::App& command =
        AddClient(parent, name, help,
                  [this, action = std::move(action)](Session& s) { return action(s, *table_); });
    TakeTable(command)->required();
    return command;
  }

  // These options go into the API's request, as the field `key`.
  CLI::Option* Field(CLI::App& command, const std::string& name, const char* key,
                     const std::string& type, const std::string& help) {
    return command
        .add_option_function<std::string>(
            name, [this, key](const std::string& text) { request_[key] = text; }, help)
        ->type_name(type);
  }

  void Flag(CLI::App& command, const std::string& name, const char* key, const std::string& help) {
    command.add_flag_callback(name, [this, key] { request_[key] = true; }, help);
  }

  void List(CLI::App& command, const std::string& name, const char* key, const std::string& type,
            const std::string& help) {
    const auto store = [this, key](const Cells& items) { request_[key] = ToJsonArray(items); };
    command.add_option_function<Cells>(name, store, help)->type_name(type)->allow_extra_args(false);
  }

  void SetAndUnset(CLI::App& command) {
    const auto store = [this](const Cells& pairs) {
      JsonObject& set = request_["set"].emplace_object();
      for (const std::string& pair : pairs) {
        const auto [key, value] = Cut(pair, '=');
        if (key.empty() || key == pair)
          throw CLI::ValidationError("--set", "write it as KEY=VALUE");
        set[key] = value;
      }
    };
    command.add_option_function<Cells>("--set", store, "Set a property")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    List(command, "--unset", "unset", "KEY", "Remove a property");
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
    AddParsed(serve, "--key-lifetime", server_.identity.vended_key_lifetime_ms, ParseLifetime,
              "How long vended S3 keys last (default 12h)")
        ->envname("FIRN_KEY_LIFETIME")
        ->type_name("DURATION");
    AddParsed(serve, "--token-lifetime", server_.identity.token_lifetime_ms, ParseLifetime,
              "How long OAuth2 tokens last (default 1h)")
        ->envname("FIRN_TOKEN_LIFETIME")
        ->type_name("DURATION");
    AddParsed(serve, "--region", server_.identity.region, ParseRegion,
              "The region in ARNs (default us-east-1)")
        ->envname("FIRN_REGION")
        ->type_name("REGION");
    AddParsed(serve, "--account", server_.identity.account, ParseAccount,
              "The account in ARNs (default 000000000000)")
        ->envname("FIRN_ACCOUNT")
        ->type_name("ID");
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
    CLI::App& defaults =
        AddClient(app_, "defaults", "Show or change the settings that tables inherit",
                  [this](Session& s) { return Defaults(s, levels_, request_); });
    AddParsed(defaults, "NAMESPACE", levels_, ParseNamespace, "Without it, those of the bucket");
    SetAndUnset(defaults);
  }

  void AddJobCommands() {
    CLI::App& maintain =
        AddOnTable(app_, "maintain", "Run a table's maintenance now, and wait for it",
                   [this](Session& s, const auto& t) { return Maintain(s, t, request_); });
    Field(maintain, "--only", "only", "JOB", "compact, expire or sweep")
        ->check(CLI::IsMember({"compact", "expire", "sweep"}).description(""));
    Field(maintain, "--grace", "grace", "DURATION",
          "In place of both of the sweep's waiting periods")
        ->check([](const std::string& text) {
          const Result<int64_t> ms = ParseDuration(text);
          return ms ? "" : ms.error().message;
        });
    Flag(maintain, "--dry-run", "dry_run", "Explain the plan, and change nothing");

    const std::string where = "A condition, as in \"id = 7 OR city LIKE 'Os%'\"";
    CLI::App& remove =
        AddOnTable(app_, "delete", "Delete rows; older snapshots keep them",
                   [this](Session& s, const auto& t) { return Delete(s, t, request_); });
    Field(remove, "--where", "where", "EXPR", where)->required();
    CLI::App& erase =
        AddOnTable(app_, "erase", "Remove rows from every snapshot and file, for good",
                   [this](Session& s, const auto& t) { return Erase(s, t, request_, flag_); });
    Field(erase, "--where", "where", "EXPR", where)->required();
    erase.add_flag("--yes", flag_, "Do not ask");
    Flag(erase, "--dry-run", "dry_run", "Show what it would do, and change nothing");
  }

  CLI::App& AddRepair(CLI::App& parent, const std::string& name, const char* action,
                      const std::string& help) {
    return AddOnTable(parent, name, help,
                      [this, name, action](Session& s, const client::TableRef& table) {
                        if (name == "tag" || name == "branch") request_["type"] = name;
                        if (new_name_) {
                          request_["namespace"] = ToJsonArray(new_name_->levels);
                          request_["name"] = new_name_->name;
                        }
                        return Repair(s, table, action, request_);
                      });
  }

  void AddTableCommands() {
    CLI::App& table =
        *app_.add_subcommand("table", "Look at tables, and repair them")->require_subcommand(1);
    AddGlobalOptions(table);
    AddClient(table, "list", "List the tables", [this](Session& s) {
      return ListTables(s, flag_);
    }).add_flag("--dropped", flag_, "Those that can be brought back");
    AddOnTable(table, "describe", "Show a table's columns, partitions and properties",
               DescribeTable);
    AddOnTable(table, "history", "Show a table's snapshots", ShowHistory);
    AddOnTable(table, "jobs", "Show a table's past jobs", ShowJobs);
    AddOnTable(table, "noncurrent", "List the files that are waiting to be swept", ShowNoncurrent);

    const std::string snapshot = "A snapshot's id, a branch or tag, or a time in UTC";
    CLI::App& rollback =
        AddRepair(table, "rollback", "rollback", "Move a branch to another snapshot");
    Field(rollback, "TO,--to", "to", "SNAPSHOT", snapshot)->required();
    Field(rollback, "--branch", "branch", "NAME", "The branch (default main)");

    for (const std::string type : {"tag", "branch"}) {
      CLI::App& ref = AddRepair(table, type, "refs", "Make, move or drop a " + type);
      Field(ref, "NAME", "name", "TEXT", "Its name")->required();
      Field(ref, "--at", "at", "SNAPSHOT", snapshot + " (default main)");
      Field(ref, "--keep-for", "keep_for", "DURATION", "Let it expire after this long");
      Flag(ref, "--replace", "replace", "Move it if it exists");
      Flag(ref, "--drop", "drop", "Remove it");
    }

    CLI::App& alter =
        AddRepair(table, "alter", "alter", "Change columns, partitions, sort order or properties");
    List(alter, "--add-column", "add_columns", "'NAME TYPE'", "Add a column");
    List(alter, "--drop-column", "drop_columns", "NAME", "Drop a column");
    List(alter, "--rename-column", "rename_columns", "OLD=NEW", "Rename a column");
    List(alter, "--widen-column", "widen_columns", "'NAME TYPE'",
         "Widen a column, as from int to long");
    Field(alter, "--partition-by", "partition_by", "FIELDS",
          "For new files, as in 'month(ts), bucket(16, id)'");
    Field(alter, "--sort-by", "sort_by", "FIELDS", "As in 'city, ts desc'; '' for none");
    alter.add_option_function<int>(
        "--format-version", [this](int version) { request_["format_version"] = version; },
        "Upgrade to Iceberg format 2 or 3");
    SetAndUnset(alter);

    CLI::App& undrop = AddRepair(table, "undrop", "undrop", "Bring back a dropped table");
    Field(undrop, "--id", "id", "ID", "Which of several (default the last dropped)");
    AddParsed(undrop, "--as", new_name_, client::TableRef::Parse, "Under another name")
        ->type_name("TABLE");
  }

  CLI::App app_{
      "firn: Apache Iceberg tables that keep themselves fast, on a folder or any S3 bucket"};
  std::function<Status()> action_;
  GlobalOptions global_;
  std::string data_;
  std::optional<client::TableRef> table_;
  std::optional<client::TableRef> new_name_;
  std::vector<std::string> levels_;
  std::string choice_;
  bool flag_ = false;
  JsonObject request_;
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

#include <functional>
#include <map>

#include "base/log.h"
#include "base/units.h"
#include "base/version.h"
#include "cli/grammar.h"
#include "cli/help.h"

namespace firn::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kUsage = 2, kUnknown = 3 };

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

// The command line: its grammar, and which function each command calls.
class Program : Grammar {
 public:
  Program() {
    app.name("firn");
    app.set_version_flag("--version", fmt::format("firn {}", Version()));
    app.require_subcommand(1);
    app.failure_message([](const CLI::App*, const CLI::Error& error) {
      return fmt::format("firn: {}\nRun it with --help to see what it takes.\n",
                         Printable(error.what()));
    });
    AddGlobalOptions(app);
    AddServe();
    AddLoad();
    AddSql();
    AddClientCommands();
    AddJobCommands();
    AddTableCommands();
    AddAccessCommands(*this);
    AddGrowthCommands(*this, server_);
    AddInsightCommands(*this);
    AddImportCommands(*this);
    AddApplyCommand(*this);
    AddVolumeCommands(*this);
    AddCompletions(*this);
    AddExamples(app);
  }

  int Run(int argc, char** argv) {
    if (argc > 1 && argv[1] == kComplete) {
      PrintCompletions(app, {argv + 2, argv + argc});
      return kDone;
    }
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? kDone : kUsage;
    }
    global.data_is_explicit = !data.empty();
    if (data.empty()) data = Environment("FIRN_DATA");
    if (!data.empty()) global.data = data;
    const Status outcome = Catching(ErrorKind::kInternal, chosen);
    if (outcome) return kDone;
    PrintError(outcome.error());
    return Is(outcome, ErrorKind::kOutcomeUnknown) ? kUnknown : kFailed;
  }

 private:
  static void AddLimits(CLI::App& command, server::Options& server, const std::string& group) {
    const auto add = [&](const std::string& name, int64_t& target, auto parse, const char* variable,
                         const char* type, const std::string& help) {
      CLI::Option* option =
          AddParsed(command, name, target, parse, help)->envname(variable)->type_name(type);
      if (!group.empty()) option->group(group);
    };
    add("--memory", server.memory, ParseMemory, "FIRN_MEMORY", "SIZE",
        "For jobs, loads and caches (default: a quarter of the machine's, up to 4GB)");
    add("--query-memory", server.query_memory, ParseMemory, "FIRN_QUERY_MEMORY", "SIZE",
        "For each query (default: half of --memory)");
    add("--query-timeout", server.query_timeout_ms, ParseLifetime, "FIRN_QUERY_TIMEOUT", "DURATION",
        group.empty() ? "For each query (default 10m)" : "For each query (default: none)");
  }

  void AddOwnLimits(CLI::App& command) {
    AddLimits(command, global.own_server, "Without a server");
  }

  void AddServe() {
    CLI::App& serve =
        Add(app, "serve", "Run the catalog, the S3 endpoint and maintenance", [this]() -> Status {
          SetLogLevel(log_level_);
          SetLogFormat(log_format_);
          server_.auto_maintenance = !no_auto_maintenance_;
          return Serve(global, server_, flag_);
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
    AddLimits(serve, server_, "");
    AddParsed(
        serve, "--ingest-buffer", server_.ingest_buffer, ParseSize,
        "For rows that wait for their commit (default: an eighth of --memory, and at least 32MB)")
        ->envname("FIRN_INGEST_BUFFER")
        ->type_name("SIZE");
    AddParsed(serve, "--disk-reserve", server_.disk_reserve, ParseSize,
              "Held back, so that expiry can work on a full disk (default 64MB)")
        ->envname("FIRN_DISK_RESERVE")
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
    AddParsed(serve, "--log-format", log_format_, ParseLogFormat, "text (the default) or json")
        ->envname("FIRN_LOG_FORMAT")
        ->type_name("FORMAT");
    serve.add_flag("--sign-in-link", flag_, "Print a link that signs root in to the console, once")
        ->envname("FIRN_SIGN_IN_LINK");
    serve.add_flag("--no-auto-maintenance", no_auto_maintenance_, "Run jobs only when asked to")
        ->envname("FIRN_NO_AUTO_MAINTENANCE");
    AddSecurityOptions(serve, server_);
    AddGrowthOptions(serve, server_);
  }

  void AddLoad() {
    CLI::App& load = Add(app, "load", "Load files or a query's result into a table",
                         [this] { return Load(global, *table_ref, paths_, request); });
    TakeTable(load)->required();
    load.add_option(
        "FILE", paths_,
        "CSV, TSV, JSON, Parquet or ORC: a file, folder, glob, s3:// URI, or - for stdin");
    load.parse_complete_callback([this] {
      if (paths_.empty() != request.contains("query"))
        throw CLI::ValidationError("give either FILE or --query; - reads stdin");
    });
    const auto one_of = [](const Cells& choices) { return CLI::IsMember(choices).description(""); };
    Field(load, "--query", "query", "SQL", "Load its result, in place of files");
    Field(load, "--namespace", "namespace", "NAME",
          "For the query's tables that are named without one");
    Field(load, "--mode", "mode", "MODE",
          "append (the default), overwrite, upsert, or cdc for Debezium's events")
        ->check(one_of({"append", "overwrite", "upsert", "cdc"}));
    Field(load, "--where", "where", "EXPR", "The rows that an overwrite replaces (default: all)");
    AddChangeOptions(*this, load);
    Field(load, "--run-id", "run_id", "TEXT", "For its lineage (default: a fresh one)");
    Flag(load, "--force", "force", "Also load files that were loaded before");
    Field(
        load, "--on-error", "on_error", "ACTION",
        "fail, or quarantine bad rows in TABLE_quarantine (default: those that break its contract)")
        ->check(one_of({"fail", "quarantine"}));
    List(load, "--type", "types", "NAME=TYPE",
         "A column's type, as in zip=string or 'price=decimal(9,2)'");
    Flag(load, "--no-folder-columns", "folder_columns",
         "Take no columns from folders such as day=2026-03-04", false);
    AddOwnLimits(load);

    load.option_defaults()->group("For a new table");
    Field(load, "--partition-by", "partition_by", "FIELDS", "As in 'day(ts), bucket(16, id)'");
    Field(load, "--sort-by", "sort_by", "FIELDS", "As in 'city, ts desc'");
    Whole(load, "--format-version", "format_version", "Iceberg's: 1, 2 (the default) or 3");
    Set(load, "A table property");

    load.option_defaults()->group("Where a file leaves doubt");
    Field(load, "--format", "format", "FORMAT", "csv, tsv, json, jsonl, parquet or orc");
    Field(load, "--encoding", "encoding", "NAME", "Such as windows-1250 or shift_jis");
    Field(load, "--delimiter", "delimiter", "CHAR",
          "One character, tab, or none for a single column");
    Field(load, "--quote", "quote", "CHAR", "One character, or none");
    Flag(load, "--backslash-escapes", "backslash_escapes", "A quote within quotes is written \\\"");
    Flag(load, "--header", "header", "The first line holds the columns' names");
    Flag(load, "--no-header", "header", "The first line is a row", false);
    Whole(load, "--skip-lines", "skip_lines", "How many lines come before the header");
    Flag(load, "--keep-names", "keep_names", "Do not turn the heading 'Order ID' into order_id");
    Field(load, "--decimal", "decimal", "MARK", ". or ,")->check(one_of({".", ","}));
    Field(load, "--date-order", "date_order", "ORDER", "dmy, mdy or ymd")
        ->check(one_of({"dmy", "mdy", "ymd"}));
    List(load, "--null", "nulls", "TEXT", "Text that stands for null, in place of the usual");
    Field(load, "--timezone", "timezone", "ZONE",
          "Of times that name none, in a column with a zone (default UTC)");
  }

  void AddSql() {
    CLI::App& sql = Add(app, "sql", "Run a query, or without one give a prompt", [this] {
      sql_.request = request;
      return Sql(global, query_, sql_);
    });
    sql.add_option("QUERY", query_, "Read-only SQL in DuckDB's dialect");
    sql.add_option("--format", sql_.format, "table (the default), csv or json")
        ->check(CLI::IsMember({"table", "csv", "json"}).description(""))
        ->type_name("FORMAT");
    sql.add_flag("--verbatim", sql_.verbatim,
                 "In CSV, put no ' before text that a spreadsheet would run");
    Field(sql, "--namespace", "namespace", "NAME", "For tables that are named without one");
    Field(sql, "--timeout", "timeout", "DURATION", "Give up after this long");
    Flag(sql, "--no-pruning", "prune", "Read every file, whatever its statistics say", false);
    AddOwnLimits(sql);

    Add(app, std::string(server::kQueryWorker), "",
        [this] { return server::RunQueryWorker({choice}); })
        .group("")
        ->add_option("FOLDER", choice)
        ->required();

    CLI::App& mcp = Add(app, "mcp", "Serve an AI agent over the Model Context Protocol, on stdio",
                        [this] { return Mcp(global, flag_); });
    mcp.add_flag("--allow-write", flag_, "Also offer the tools that create, append and load");
    AddOwnLimits(mcp);
  }

  void AddClientCommands() {
    AddClient(app, "connect", "Print settings that work as pasted",
              [this](Session& s) { return Connect(s, choice); })
        .add_option("CLIENT", choice)
        ->required()
        ->check(CLI::IsMember(ConnectableClients()));
    TakeTable(AddClient(app, "status", "Show files, sizes and jobs",
                        [this](Session& s) { return ShowStatus(s, table_ref); }));
    CLI::App& search =
        AddClient(app, "search", "Find tables by name, description, owner, tags and columns",
                  [this](Session& s) { return Search(s, words, request); });
    search.add_option("WORD", words, "Each must be found, in any case");
    Field(search, "--tag", "tag", "KEY[=VALUE]", "Of the table, or of one of its columns");
    Field(search, "--owner", "owner", "NAME", "The table's owner");
    CLI::App& defaults =
        AddClient(app, "defaults", "Show or change the settings that tables inherit",
                  [this](Session& s) { return Defaults(s, levels_, request); });
    AddParsed(defaults, "NAMESPACE", levels_, client::ParseNamespace,
              "Without it, those of the bucket");
    SetAndUnset(defaults);
  }

  void AddJobCommands() {
    CLI::App& maintain =
        AddOnTable(app, "maintain", "Run a table's maintenance now, and wait for it",
                   [this](Session& s, const auto& t) { return Maintain(s, t, request); });
    Field(maintain, "--only", "only", "JOB", "compact, expire, tier or sweep")
        ->check(CLI::IsMember({"compact", "expire", "tier", "sweep"}).description(""));
    Field(maintain, "--grace", "grace", "DURATION",
          "In place of both of the sweep's waiting periods")
        ->check([](const std::string& text) {
          const Result<int64_t> ms = ParseDuration(text);
          return ms ? "" : ms.error().message;
        });
    Flag(maintain, "--dry-run", "dry_run", "Explain the plan, and change nothing");

    const std::string where = "A condition, as in \"id = 7 OR city LIKE 'Os%'\"";
    CLI::App& remove =
        AddOnTable(app, "delete", "Delete rows; older snapshots keep them",
                   [this](Session& s, const auto& t) { return Delete(s, t, request); });
    Field(remove, "--where", "where", "EXPR", where)->required();
    CLI::App& erase =
        AddOnTable(app, "erase", "Remove rows from every snapshot and file, for good",
                   [this](Session& s, const auto& t) { return Erase(s, t, request, flag_); });
    Field(erase, "--where", "where", "EXPR", where)->required();
    erase.add_flag("--yes", flag_, "Do not ask");
    Flag(erase, "--dry-run", "dry_run", "Show what it would do, and change nothing");
    Flag(erase, "--override-locks", "override_locks",
         "Also expire locked snapshots that hold the rows; the audit log says so");
    AddOnTable(app, "verify", "Check a table's files against their checksums, and the audit log",
               Verify);
  }

  CLI::App& AddRepair(CLI::App& parent, const std::string& name, const char* action,
                      const std::string& help) {
    return AddOnTable(parent, name, help,
                      [this, name, action](Session& s, const client::TableRef& table) {
                        if (name == "tag" || name == "branch") request["type"] = name;
                        if (new_name_) {
                          request["namespace"] = ToJsonArray(new_name_->levels);
                          request["name"] = new_name_->name;
                        }
                        return Repair(s, table, action, request);
                      });
  }

  void AddTableCommands() {
    CLI::App& table = AddGroup("table", "Look at tables, and repair them");
    AddClient(table, "list", "List the tables", [this](Session& s) {
      return ListTables(s, flag_);
    }).add_flag("--dropped", flag_, "Those that can be brought back");
    AddOnTable(table, "describe", "Show a table's columns, partitions and properties",
               DescribeTable);
    AddOnTable(table, "history", "Show a table's snapshots", ShowHistory);
    AddOnTable(table, "jobs", "Show a table's past jobs", ShowJobs);
    AddOnTable(table, "noncurrent", "List the files that are waiting to be swept", ShowNoncurrent);
    AddFlowCommands(*this, table);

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
    AddColumnChanges(*this, alter);
    Field(alter, "--partition-by", "partition_by", "FIELDS",
          "For new files, as in 'month(ts), bucket(16, id)'");
    Field(alter, "--sort-by", "sort_by", "FIELDS", "As in 'city, ts desc'; '' for none");
    Whole(alter, "--format-version", "format_version", "Upgrade to Iceberg format 2 or 3");
    SetAndUnset(alter);

    CLI::App& annotate = AddRepair(table, "annotate", "annotate",
                                   "Set a table's owner, description, column docs and tags");
    Field(annotate, "--owner", "owner", "NAME", "Whom to ask; it gives no rights");
    Field(annotate, "--description", "description", "TEXT", "What it holds; '' for none");
    List(annotate, "--column-doc", "column_docs", "COLUMN=TEXT", "What a column holds");
    List(annotate, "--tag", "tags", "KEY[=VALUE]", "Tag the table");
    List(annotate, "--untag", "untag", "KEY", "Remove a tag");
    List(annotate, "--column-tag", "column_tags", "COLUMN:KEY[=VALUE]", "Tag a column");
    List(annotate, "--column-untag", "column_untag", "COLUMN:KEY", "Remove a column's tag");

    CLI::App& lock =
        AddRepair(table, "lock", "lock", "Keep a snapshot until a date; this cannot be undone");
    Field(lock, "--until", "until", "TIME", "A date or time in UTC, or a duration such as 90d")
        ->required();
    Field(lock, "--at", "at", "SNAPSHOT", snapshot + " (default main)");
    Field(lock, "--reason", "reason", "TEXT", "Shown with the lock");

    AddOnTable(table, "drop", "Drop a table; its files stay for a while, and undrop brings it back",
               DropTable);
    CLI::App& undrop = AddRepair(table, "undrop", "undrop", "Bring back a dropped table");
    Field(undrop, "--id", "id", "ID", "Which of several (default the last dropped)");
    AddParsed(undrop, "--as", new_name_, client::TableRef::Parse, "Under another name")
        ->type_name("TABLE");
  }

  std::optional<client::TableRef> new_name_;
  std::vector<std::string> levels_;
  std::vector<std::string> paths_;
  std::optional<std::string> query_;
  SqlOptions sql_;
  bool flag_ = false;
  server::Options server_;
  LogLevel log_level_ = LogLevel::kInfo;
  LogFormat log_format_ = LogFormat::kText;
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

#include "api/firn/recipes.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/commands/erase.h"
#include "cli/grammar.h"

namespace firn::cli {
namespace {

void AddUndrop(Grammar& g, CLI::App& parent) {
  CLI::App& undrop =
      g.AddRequest(parent, "undrop", "Bring back a dropped table or view", "POST", "TABLE/undrop",
                   [](const Json& back) {
                     return fmt::format("Brought back {}.\n", Printable(TableName(back)));
                   });
  g.Field(undrop, "--id", "id", "ID", "Which of several (default the last dropped)");
  const auto name = std::make_shared<std::optional<wire::TableRef>>();
  AddParsed(undrop, "--as", *name, wire::TableRef::Parse, "Under another name")->type_name("TABLE");
  undrop.parse_complete_callback([&g, name] {
    if (*name)
      g.request.insert({{"namespace", ToJsonArray((*name)->levels)}, {"name", (*name)->name}});
  });
}

}  // namespace

void AddClientCommands(Grammar& g) {
  CLI::App& connect = g.AddClient(g.app, "connect", "Print settings that work as pasted",
                                  [&g](Session& s) { return Connect(s, g.choice, g.request); });
  connect.add_option("CLIENT", g.choice)
      ->required()
      ->check(CLI::IsMember(api::own::RecipeClients()));
  g.Flag(connect, "--read-only", "read_only",
         "With keys that can only read (the default for clickhouse and polars)");
  g.Flag(connect, "--write", "write",
         "Let clickhouse or polars commit too, but not drop or rename");
  connect.get_option("--write")->excludes("--read-only");
  g.TakeTable(g.AddClient(g.app, "status", "Show files, sizes and jobs",
                          [&g](Session& s) { return ShowStatus(s, g.table_ref); }));
  CLI::App& search =
      g.AddRequest(g.app, "search", "Find tables by name, description, owner, tags and columns",
                   "GET", "BUCKET/search", RenderSearch);
  search.add_option_function<Cells>(
      "WORD", [&g](const Cells& words) { g.request["q"] = fmt::to_string(fmt::join(words, " ")); },
      "Each must be found, in any case");
  g.Field(search, "--tag", "tag", "KEY[=VALUE]", "Of the table, or of one of its columns");
  g.Field(search, "--owner", "owner", "NAME", "The table's owner");
  const auto levels = std::make_shared<Cells>();
  CLI::App& defaults =
      g.AddClient(g.app, "defaults", "Show or change the settings that tables inherit",
                  [&g, levels](Session& s) { return Defaults(s, *levels, g.request); });
  AddParsed(defaults, "NAMESPACE", *levels, wire::ParseNamespace,
            "Without it, those of the bucket");
  g.SetAndUnset(defaults);
}

void AddJobCommands(Grammar& g) {
  CLI::App& maintain =
      g.AddOnTable(g.app, "maintain", "Run a table's maintenance now, and wait for it",
                   [&g](Session& s, const auto& t) { return Maintain(s, t, g.request); });
  g.Field(maintain, "--only", "only", "JOB", "compact, statistics, expire, tier or sweep")
      ->check(Among({"compact", "statistics", "expire", "tier", "sweep"}));
  g.Field(maintain, "--grace", "grace", "DURATION",
          "In place of both of the sweep's waiting periods")
      ->check([](const std::string& text) {
        const Result<int64_t> ms = ParseDuration(text);
        return ms ? "" : ms.error().message;
      });
  g.Flag(maintain, "--dry-run", "dry_run", "Explain the plan, and change nothing");

  const std::string where = "A condition, as in \"id = 7 OR lower(city) = 'oslo'\"";
  CLI::App& remove =
      g.AddOnTable(g.app, "delete", "Delete rows; older snapshots and data files keep them",
                   [&g](Session& s, const auto& t) { return Delete(s, t, g.request); });
  g.Field(remove, "--where", "where", "EXPR", where)->required();
  g.Flag(remove, "--dry-run", "dry_run", "Count the rows, and change nothing");
  CLI::App& erase =
      g.AddClient(g.app, "erase", "Remove rows from every snapshot and file, for good",
                  [&g](Session& s) { return Erase(s, g.table_ref, g.request, g.flag); });
  CLI::Option* table = g.TakeTable(erase);
  CLI::Option* condition = g.Field(erase, "--where", "where", "EXPR", where);
  CLI::Option* tag =
      g.Field(erase, "--tag", "tag", "KEY[=VALUE]",
              "In place of TABLE: each table with this tag, or with a column that has it")
          ->excludes(table);
  g.Flag(erase, "--dropped", "dropped",
         "In place of --where: all of each dropped table of this name");
  CLI::Option* dropped = erase.get_option("--dropped")->excludes(condition, tag);
  g.Field(erase, "--id", "id", "ID", "With --dropped, only this one")->needs(dropped);
  erase.parse_complete_callback([=] {
    if (table->empty() && tag->empty()) throw CLI::RequiredError("TABLE or --tag");
    if (condition->empty() && dropped->empty()) throw CLI::RequiredError("--where");
  });
  erase.add_flag("--yes", g.flag, "Do not ask");
  g.Flag(erase, "--dry-run", "dry_run", "Show what it would do, and change nothing");
  g.Flag(erase, "--override-locks", "override_locks",
         "Also expire locked snapshots that hold the rows; the audit log says so");
  g.AddOnTable(g.app, "verify", "Check a table's files against their checksums, and the audit log",
               Verify);
}

void AddColumnChanges(Grammar& g, CLI::App& command) {
  g.List(command, "--add-column", "add_columns", "'NAME TYPE'", "Add a column");
  g.List(command, "--drop-column", "drop_columns", "NAME", "Drop a column");
  g.List(command, "--rename-column", "rename_columns", "OLD=NEW", "Rename a column");
  g.List(command, "--widen-column", "widen_columns", "'NAME TYPE'",
         "Widen a column, as from int to long");
}

void AddTableCommands(Grammar& g) {
  CLI::App& table = g.AddGroup("table", "Make tables, look at them, and repair them");
  g.AddClient(table, "list", "List the tables", [&g](Session& s) {
     return ListTables(s, g.flag);
   }).add_flag("--dropped", g.flag, "Those that can be brought back");
  CLI::App& create = g.Add(table, "create", "Create an empty table", [&g]() -> Status {
    Session session = FIRN_TRY(Session::Open(g.global, Session::IfNoData::kCreate));
    return session.ShowReply(session.client().Do(*g.table_ref, "create", g.request),
                             RenderDescription);
  });
  g.TakeTable(create)->required();
  g.List(create, "--column", "columns", "'NAME TYPE'", "A column, as in 'id long not null'");
  g.Field(create, "--partition-by", "partition_by", "FIELDS", "As in 'day(ts), bucket(16, id)'");
  g.Field(create, "--sort-by", "sort_by", "FIELDS", "As in 'city, ts desc'");
  g.Whole(create, "--format-version", "format_version", "Iceberg's: 1, 2 (the default) or 3");
  CLI::App& rename = g.AddRequest(table, "rename", "Give a table another name or namespace", "POST",
                                  "TABLE/rename", RenderDescription);
  g.Field(rename, "TO", "to", "TABLE", "namespace.table")->required();
  g.AddRequest(table, "describe", "Show a table's columns, partitions and properties", "GET",
               "TABLE", RenderDescription);
  g.AddRequest(table, "history", "Show a table's snapshots", "GET", "TABLE/history", RenderHistory);
  g.AddRequest(table, "jobs", "Show a table's past jobs", "GET", "TABLE/jobs", RenderJobs);
  g.AddRequest(table, "noncurrent", "List the files that are waiting to be swept", "GET",
               "TABLE/noncurrent", RenderNoncurrent);
  CLI::App& lineage = g.AddRequest(table, "lineage", "Show where a table's rows came from", "GET",
                                   "TABLE/lineage", RenderLineage);
  g.Field(lineage, "--at", "at", "SNAPSHOT", "An id, a branch or tag, or a time (default main)");
  g.Whole(lineage, "--limit", "limit", "How many snapshots of each table (default 10)");
  AddReplayCommand(g, table);

  const std::string snapshot = "A snapshot's id, a branch or tag, or a time in UTC";
  CLI::App& rollback = g.AddRequest(table, "rollback", "Move a branch to another snapshot", "POST",
                                    "TABLE/rollback", RenderRepair);
  g.Field(rollback, "TO,--to", "to", "SNAPSHOT", snapshot)->required();
  g.Field(rollback, "--branch", "branch", "NAME", "The branch (default main)");
  g.Flag(rollback, "--columns", "columns", "Also take the table's columns back to that snapshot's");

  for (const std::string type : {"tag", "branch"}) {
    CLI::App& ref = g.AddRequest(table, type, "Make, move or drop a " + type, "POST", "TABLE/refs",
                                 RenderRepair);
    ref.parse_complete_callback([&g, type] { g.request["type"] = type; });
    g.Field(ref, "NAME", "name", "TEXT", "Its name")->required();
    g.Field(ref, "--at", "at", "SNAPSHOT", snapshot + " (default main)");
    g.Field(ref, "--keep-for", "keep_for", "DURATION", "Let it expire after this long");
    g.Flag(ref, "--replace", "replace", "Move it if it exists");
    g.Flag(ref, "--drop", "drop", "Remove it");
  }

  CLI::App& alter =
      g.AddRequest(table, "alter", "Change columns, partitions, sort order or properties", "POST",
                   "TABLE/alter", RenderRepair);
  AddColumnChanges(g, alter);
  g.Field(alter, "--partition-by", "partition_by", "FIELDS",
          "For new files, as in 'month(ts), bucket(16, id)'");
  g.Field(alter, "--sort-by", "sort_by", "FIELDS", "As in 'city, ts desc'; '' for none");
  g.Whole(alter, "--format-version", "format_version", "Upgrade to Iceberg format 2 or 3");
  g.SetAndUnset(alter);

  CLI::App& annotate =
      g.AddRequest(table, "annotate", "Set a table's owner, description, column docs and tags",
                   "POST", "TABLE/annotate", RenderRepair);
  g.Field(annotate, "--owner", "owner", "NAME", "Whom to ask; it gives no rights");
  g.Field(annotate, "--description", "description", "TEXT", "What it holds; '' for none");
  g.List(annotate, "--column-doc", "column_docs", "COLUMN=TEXT", "What a column holds");
  g.List(annotate, "--tag", "tags", "KEY[=VALUE]", "Tag the table");
  g.List(annotate, "--untag", "untag", "KEY", "Remove a tag");
  g.List(annotate, "--column-tag", "column_tags", "COLUMN:KEY[=VALUE]", "Tag a column");
  g.List(annotate, "--column-untag", "column_untag", "COLUMN:KEY", "Remove a column's tag");

  CLI::App& lock =
      g.AddRequest(table, "lock", "Keep a snapshot until a date; this cannot be undone", "POST",
                   "TABLE/lock", RenderRepair);
  g.Field(lock, "--until", "until", "TIME", "A date or time in UTC, or a duration such as 90d")
      ->required();
  g.Field(lock, "--at", "at", "SNAPSHOT", snapshot + " (default main)");
  g.Field(lock, "--reason", "reason", "TEXT", "Shown with the lock");

  g.AddOnTable(table, "drop", "Drop a table; its files stay for a while, and undrop brings it back",
               DropTable);
  AddUndrop(g, table);
}

}  // namespace firn::cli

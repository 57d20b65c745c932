#include "cli/grammar.h"

namespace firn::cli {

void AddSqlCommands(Grammar& g) {
  const auto query = std::make_shared<std::optional<std::string>>();
  const auto options = std::make_shared<SqlOptions>();
  CLI::App& sql =
      g.Add(g.app, "sql", "Run SQL, or without any give a prompt", [&g, query, options] {
        options->request = g.request;
        return Sql(g.global, *query, *options);
      });
  sql.add_option("QUERY", *query, "Statements in DuckDB's dialect");
  sql.add_option("--param", options->parameters, "The value of $NAME; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  g.Flag(sql, "--read-only", "read_only", "Refuse statements that change something", true);
  sql.add_option("--format", options->format, "table (the default), csv, json, arrow or parquet")
      ->check(Among({"table", "csv", "json", "arrow", "parquet"}))
      ->type_name("FORMAT");
  sql.add_flag("--verbatim", options->verbatim,
               "In CSV, put no ' before text that a spreadsheet would run");
  g.Field(sql, "--namespace", "namespace", "NAME", "For tables that are named without one");
  g.Field(sql, "--timeout", "timeout", "DURATION", "Give up after this long");
  g.Flag(sql, "--no-pruning", "prune", "Read every file, whatever its statistics say", false);
  AddOwnLimits(g, sql);

  g.Add(g.app, std::string(server::kQueryWorker), "",
        [&g] { return server::RunQueryWorker({g.choice}); })
      .group("")
      ->add_option("FOLDER", g.choice)
      ->required();

  CLI::App& mcp = g.Add(g.app, "mcp", "Serve an AI agent over the Model Context Protocol, on stdio",
                        [&g] { return Mcp(g.global, g.flag); });
  mcp.add_flag("--allow-write", g.flag, "Also offer the tools that create, change and load");
  AddOwnLimits(g, mcp);
}

}  // namespace firn::cli

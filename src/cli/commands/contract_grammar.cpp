#include "cli/commands/contract.h"
#include "cli/grammar.h"

namespace firn::cli {

void AddContractCommands(Grammar& g) {
  using Table = const wire::TableRef&;
  CLI::App& contract =
      g.AddGroup("contract", "Say what a table promises, and hold every writer to it");
  g.AddOnTable(contract, "set", "Give a table a contract, or another one, and check it",
               [&g](Session& s, Table table) { return SetContract(s, table, g.choice); })
      .add_option("FILE", g.choice, "YAML, or - for stdin")
      ->required();
  g.AddRequest(contract, "show", "Print its contract", "GET", "TABLE/contract", RenderContract);
  g.AddOnTable(contract, "check",
               "Wait for the verdict on its newest snapshot; exit 1 if that fails or is stale",
               CheckContract);
  CLI::App& diff = g.AddOnTable(
      contract, "diff", "Say how a change of schema is classed; exit 1 if it would be refused",
      [&g](Session& s, Table table) { return DiffContract(s, table, g.request, g.choice); });
  diff.add_option("FILE", g.choice, "The new schema, as Iceberg's JSON");
  AddColumnChanges(g, diff);
  g.AddRequest(
      contract, "remove", "Remove its contract, and its ref `trusted`", "DELETE", "TABLE/contract",
      [](const Json& reply) { return Printable(TableName(reply)) + " has no contract now.\n"; });
}

void AddReplayCommand(Grammar& g, CLI::App& table) {
  CLI::App& replay =
      g.AddRequest(table, "replay", "Load the rows of its quarantine that are good by now", "POST",
                   "TABLE/replay", RenderReplay);
  g.Field(replay, "--where", "where", "EXPR", "Only these, by the quarantine's columns");
  AddLoadOptions(g, replay, formats::kForReplay);
}

}  // namespace firn::cli

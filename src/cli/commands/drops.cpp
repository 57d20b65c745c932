#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string UndropCommand(const Json& drop) {
  std::string command =
      fmt::format("firn table undrop {} --id {}", ShellWord(TableName(drop)), Text(drop, "id"));
  if (const std::string bucket = Text(drop, "bucket"); bucket != "default")
    command += " --bucket " + ShellWord(bucket);
  if (!IsSet(drop, "name_is_taken")) return command;
  Json renamed = drop;
  renamed.at("name") = Text(drop, "name") + "_restored";
  return command + " --as " + ShellWord(TableName(renamed));
}

}  // namespace

std::string RenderRecentDrops(const Json& status) {
  if (Items(status, "drops").empty()) return "";
  std::vector<Cells> rows{{"DROPPED", "AT", "KEPT UNTIL", "TO UNDO"}};
  for (const Json& drop : Items(status, "drops")) {
    rows.push_back({TableName(drop), Moment(drop, "dropped_at"), Moment(drop, "kept_until"),
                    IsSet(drop, "may_undrop") ? UndropCommand(drop) : "ask an admin"});
  }
  return '\n' + Columns(rows);
}

}  // namespace firn::cli

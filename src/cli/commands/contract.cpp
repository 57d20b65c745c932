#include "cli/commands/contract.h"

#include "base/units.h"
#include "base/yaml.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string RenderVerdict(const Json& reply) {
  const Json& quality = reply.at("quality");
  std::vector<Cells> rows;
  for (const Json& each : Items(quality, "failures"))
    rows.push_back({"  " + Text(each, "check"), Text(each, "why")});
  return Printable(TableName(reply) + ": " + QualityHealth(quality)) + '\n' + Columns(rows);
}

}  // namespace

std::string QualityHealth(const Json& quality) {
  const std::string status = Text(quality, "status");
  std::string text = status == "empty"
                         ? "no snapshot yet"
                         : fmt::format("snapshot {} {}", Text(quality, "snapshot_id"),
                                       status == "pending" ? "is not checked yet" : status);
  if (status != "passed" && status != "empty")
    text += Find(quality, "trusted_snapshot_id") == nullptr
                ? "; none is trusted"
                : "; trusted is " + Text(quality, "trusted_snapshot_id");
  if (IsSet(quality, "stale"))
    text += "; stale, with no new rows since " + Moment(quality, "written_at");
  if (Find(quality, "error") != nullptr) text += "; cannot check: " + Text(quality, "error");
  if (Find(quality, "webhook_error") != nullptr)
    text += "; the webhook fails: " + Text(quality, "webhook_error");
  return text;
}

std::string RenderContract(const Json& reply) {
  return Printable(
             fmt::format("# Set by {} at {}", Text(reply, "set_by"), Moment(reply, "set_at"))) +
         '\n' + ToYaml(reply.at("contract"));
}

Status SetContract(Session& session, const wire::TableRef& table, const std::string& file) {
  const Json document = FIRN_TRY(Within(file, ParseYaml(FIRN_TRY(TextOfFile(file)))));
  if (!document.is_object())
    return Invalid("{} must be a mapping, with keys such as owner and checks", file);
  FIRN_TRY(session.client().Do(table, "contract", document.get_object()));
  return session.ShowReply(Within("the contract is set, but not checked yet",
                                  session.client().Do(table, "contract/check", {})),
                           RenderVerdict);
}

Status CheckContract(Session& session, const wire::TableRef& table) {
  const Json reply = FIRN_TRY(session.client().Do(table, "contract/check", {}));
  session.Show(reply, RenderVerdict);
  const Json& quality = reply.at("quality");
  const bool holds = Text(quality, "status") != "failed" && !IsSet(quality, "stale");
  return holds ? Status() : Invalid("{} does not meet its contract", table.ToString());
}

Status DiffContract(Session& session, const wire::TableRef& table, JsonObject request,
                    const std::string& file) {
  if (!file.empty())
    request["schema"] = FIRN_TRY(Within(file, ParseJson(FIRN_TRY(TextOfFile(file)))));
  const Json reply = FIRN_TRY(session.client().Do(table, "contract/diff", request));
  session.Show(reply, [](const Json& json) -> std::string {
    if (Items(json, "changes").empty()) return "The schema would stay as it is.\n";
    std::vector<Cells> rows{{"CHANGE", "CLASS", ""}};
    for (const Json& each : Items(json, "changes"))
      rows.push_back({Text(each, "change"),
                      Text(each, "class") == "review" ? "needs review" : Text(each, "class"),
                      IsSet(each, "allowed") ? "allowed" : "refused"});
    return Columns(rows);
  });
  return Find(reply, "refused") == nullptr
             ? Status()
             : Invalid("the contract would refuse it: {}", Text(reply, "refused"));
}

std::string RenderReplay(const Json& reply) {
  std::string text = Printable(
      fmt::format("Replayed {} into {}.", Counted(reply, "rows", "row"), TableName(reply)));
  if (const int64_t left = Number(reply, "rows_left"); left > 0)
    text += fmt::format(" Left {} in the quarantine, as still bad.", Count(left, "row"));
  return text + '\n';
}

}  // namespace firn::cli

#include "cli/commands/erase.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string PlaceText(const Json& place) {
  return Text(place, "location") + ": " + Text(place, "why");
}

std::string ErasedTableText(const Json& table, bool is_whole) {
  if (Find(table, "name") == nullptr) return "the replica " + Text(table, "location");
  const std::string role = Text(table, "role");
  const std::string name = Text(table, "name") + (role == "table" ? "" : " (" + role + ")");
  if (is_whole) return fmt::format("all of {} at {}", name, Text(table, "location"));
  return fmt::format("{} in {}", Counted(table, "rows", "row"), name);
}

// A plan and a receipt have the same fields.
std::vector<Cells> ErasureRows(const Json& erasure, bool is_whole) {
  std::vector<Cells> rows;
  const auto list = [&](const char* label, std::string_view key, const auto& write) {
    for (const Json& item : Items(erasure, key))
      rows.push_back({std::exchange(label, ""), write(item)});
  };
  list("Rows", "refs", [](const Json& ref) {
    return fmt::format("{} in {}", Figure(ref, "rows"), Text(ref, "name"));
  });
  list("Tables", "tables", [&](const Json& table) { return ErasedTableText(table, is_whole); });
  if (!is_whole) {
    rows.push_back({"Files rewritten", Figure(erasure, "files_rewritten")});
    rows.push_back({"Snapshots expired", Figure(erasure, "snapshots_expired")});
  }
  for (const auto& [label, key] : {std::pair("Files removed", "files_removed"),
                                   {"Old versions removed", "versions_removed"},
                                   {"Uploads aborted", "uploads_aborted"}}) {
    if (Number(erasure, key) > 0) rows.push_back({label, Figure(erasure, key)});
  }
  list("Warning", "warnings", [](const Json& text) { return std::string(text.as_string()); });
  list("Survives", "survives", PlaceText);
  list("Left", "left", PlaceText);
  return rows;
}

std::string RenderReceipt(const std::string& subject, const Json& job, bool is_whole) {
  const Json& receipt = job.at("details");
  std::vector<Cells> rows{{is_whole ? "Erased" : "Erased from", subject},
                          {"At", Moment(job, "finished_at")},
                          {"Job", Text(job, "id")}};
  if (!is_whole) rows.push_back({"Condition hash", Text(receipt, "condition_sha256")});
  rows.append_range(ErasureRows(receipt, is_whole));
  return Columns(rows) + "firn does not reach backups, or copies in other tables.\n";
}

Status ConfirmErasure(const std::string& subject, const Json& plan, bool is_whole) {
  fmt::print(stderr, "This erases for good {}{}:\n\n{}\n{}", is_whole ? "" : "from ",
             Printable(subject), Columns(ErasureRows(plan, is_whole)),
             is_whole ? ""
                      : "It also removes every file that these tables do not need, even of writes "
                        "under way.\n");
  if (Confirms("Erase")) return {};
  return Cancelled("nothing was erased; answer y, or pass --yes");
}

}  // namespace

Status Erase(Session& session, const std::optional<wire::TableRef>& table, JsonObject options,
             bool confirmed) {
  const bool is_whole = options.contains("dropped");
  const std::string subject =
      table ? table->ToString() : "the tables with the tag " + Text(options, "tag");
  const auto send = [&] {
    return table ? session.client().Do(*table, "erase", options)
                 : session.client().OfBucket("POST", "/erase", options);
  };
  const bool dry_run = options.contains("dry_run");
  if (dry_run || !confirmed) {
    options["dry_run"] = true;
    const Json plan = FIRN_TRY(send());
    if (dry_run) {
      session.Show(plan, [&](const Json&) { return Columns(ErasureRows(plan, is_whole)); });
      return {};
    }
    FIRN_TRY(ConfirmErasure(subject, plan, is_whole));
    options.erase("dry_run");
  }
  const Json job = FIRN_TRY(AwaitJob(session.client(), FIRN_TRY(send())));
  const Json& receipt = job.at("details");
  const bool has_receipt = Find(receipt, "left") != nullptr;
  session.Show(
      job, [&](const Json&) { return has_receipt ? RenderReceipt(subject, job, is_whole) : ""; });
  if (Text(job, "state") == "cancelled")
    return OutcomeUnknown("the server is stopping; the erasure goes on when it starts again");
  if (Items(receipt, "left").empty()) return Verdict(subject, job);
  return Invalid("the erasure is not complete; erase again once this is mended: {}",
                 Joined(Items(receipt, "left"), PlaceText));
}

}  // namespace firn::cli

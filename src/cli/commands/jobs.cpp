// The commands that start jobs and wait for them.

#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

using wire::TableRef;

std::string RenderPlan(const Json& reply) {
  std::vector<Cells> rows;
  for (const Json& step : Items(reply, "plan")) {
    rows.push_back(
        {Text(step, "kind"),
         (IsSet(step, "has_work") ? "would run: " : "nothing to do: ") + Text(step, "reason")});
    for (const Json& note : Items(step, "notes"))
      rows.push_back({"", "  " + std::string(note.as_string())});
  }
  return Columns(rows);
}

}  // namespace

Result<Json> AwaitJob(client::Client& client, Json job) {
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  Result<Json> latest = std::move(job);
  bool has_said_wait = false;
  for (int64_t waited_ms = 0; latest && Find(*latest, "finished_at") == nullptr;) {
    const bool waits = waited_ms >= kSecondMs && Find(*latest, "waits_for") != nullptr;
    const std::string state =
        waits ? "is waiting for " + Text(*latest, "waits_for")
              : ProgressBar(Number(*latest, "bytes_done"), Number(*latest, "bytes_planned"));
    if (on_terminal) {
      fmt::print(stderr, "\r\x1b[K{} {}", Text(*latest, "kind"), state);
    } else if (waits && !std::exchange(has_said_wait, true)) {
      fmt::print(stderr, "firn: {} {}\n", Text(*latest, "kind"), state);
    }
    const int64_t wait_ms = on_terminal ? 100 : 2 * kSecondMs;
    latest = client.WatchJob(Text(*latest, "id"), wait_ms);
    waited_ms += wait_ms;
  }
  if (on_terminal) fmt::print(stderr, "\r\x1b[K");
  if (latest) return latest;
  return OutcomeUnknown("{}; the job may have finished, which `firn table jobs` will show",
                        latest.error());
}

Status Verdict(std::string_view subject, const Json& job) {
  const std::string state = Text(job, "state");
  if (state == "succeeded" || state == "skipped") return {};
  return Failure(Error{state == "interrupted" ? ErrorKind::kOutcomeUnknown : ErrorKind::kInvalid,
                       fmt::format("{}: {} {}", subject, Text(job, "kind"), Outcome(job))});
}

Status Maintain(Session& session, const TableRef& table, const JsonObject& options) {
  Json reply = FIRN_TRY(session.client().Do(table, "maintain", options));
  if (Find(reply, "plan") != nullptr) {
    session.Show(reply, RenderPlan);
    return {};
  }
  Status verdict;
  std::vector<Cells> rows;
  for (Json& job : reply.at("jobs").as_array()) {
    job = FIRN_TRY(AwaitJob(session.client(), job));
    const Status own = Verdict(table.ToString(), job);
    rows.push_back({Text(job, "kind"), own ? Outcome(job) : Text(job, "state")});
    if (verdict) verdict = own;
  }
  session.Show(reply, [&](const Json&) { return Columns(rows); });
  return verdict;
}

Status Delete(Session& session, const TableRef& table, const JsonObject& options) {
  const Json job =
      FIRN_TRY(AwaitJob(session.client(), FIRN_TRY(session.client().Do(table, "delete", options))));
  Status verdict = Verdict(table.ToString(), job);
  session.Show(job, [&](const Json&) {
    return verdict ? Columns({{table.ToString() + ": " + Outcome(job)}}) : "";
  });
  return verdict;
}

Status Verify(Session& session, const TableRef& table) {
  const Json job =
      FIRN_TRY(AwaitJob(session.client(), FIRN_TRY(session.client().Do(table, "verify", {}))));
  const Json& report = job.at("details");
  Status verdict = Verdict(table.ToString(), job);
  session.Show(job, [&](const Json&) {
    std::vector<Cells> rows;
    for (const Json& each : Items(report, "problems"))
      rows.push_back({Text(each, "location") + ": " + Text(each, "problem")});
    if (!verdict) return Columns(rows);
    rows.push_back({fmt::format("{}: {}, and all are as recorded", table.ToString(),
                                Text(report, "summary"))});
    if (const int64_t files = Number(report, "files_without_checksum"); files > 0)
      rows.push_back({"But for " + Count(files, "file") +
                      " without a checksum, which is recorded from now on"});
    if (const int64_t files = Number(report, "files_outside"); files > 0)
      rows.push_back({"Not checked: " + Count(files, "file") + " outside the table's location"});
    for (const Json& run : Items(report, "audit_adopted")) {
      rows.push_back(
          {fmt::format("Audit records {} to {} were found in the bucket, and are forged unless the "
                       "catalog was restored or made anew",
                       Text(run, "first"), Text(run, "last"))});
    }
    rows.push_back({"The audit log ends in " + Text(report, "audit_hash")});
    return Columns(rows);
  });
  return verdict;
}

}  // namespace firn::cli

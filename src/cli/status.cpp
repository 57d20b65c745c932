#include <unistd.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/layout.h"

namespace firn::cli {
namespace {

// "merged 60 files (98 KB) into 1 (3 KB) in 40ms"
std::string Outcome(const Json& job) {
  const std::string state = Text(job, "state");
  const std::string merged =
      fmt::format("merged {} ({}) into {} ({}) in {}", Count(Number(job, "files_in"), "file"),
                  FormatSize(Number(job, "bytes_in")), WithCommas(Number(job, "files_out")),
                  FormatSize(Number(job, "bytes_out")), FormatDuration(Number(job, "duration_ms")));
  if (state == "succeeded") return merged;
  if (state == "skipped") return "changed nothing: " + Text(job, "reason");
  return fmt::format("{}{}: {}", Number(job, "files_in") > 0 ? merged + ", but " : "", state,
                     Text(job, "error"));
}

std::string Next(const Json& table) {
  if (const Json* running = Find(table, "running_job")) {
    return fmt::format("compacting now, {} of {}: {}", FormatSize(Number(*running, "bytes_done")),
                       FormatSize(Number(*running, "bytes_planned")), Text(*running, "reason"));
  }
  const Json& next = table.at("next_job");
  if (Find(next, "due_at") == nullptr) return "none: " + Text(next, "reason");
  return fmt::format("compact at {}: {}", Moment(next, "due_at"), Text(next, "reason"));
}

std::string RenderOne(const Json& table) {
  std::vector<Cells> rows{
      {"Table", TableName(table)},
      {"Data files", fmt::format("{} ({}) in {}; {} small", WithCommas(Number(table, "data_files")),
                                 FormatSize(Number(table, "data_bytes")),
                                 Count(Number(table, "partitions"), "partition"),
                                 WithCommas(Number(table, "small_files")))},
      {"Records", WithCommas(Number(table, "records"))}};
  if (const int64_t deletes = Number(table, "delete_files"); deletes > 0) {
    rows.back().back() += ", before deletes";
    rows.push_back({"Delete files", fmt::format("{} ({})", WithCommas(deletes),
                                                FormatSize(Number(table, "delete_bytes")))});
  }
  rows.push_back({"Snapshots", WithCommas(Number(table, "snapshots"))});
  if (const Json* last = Find(table, "last_job")) {
    rows.push_back({"Last job", fmt::format("{} at {}: {}", Text(*last, "kind"),
                                            Moment(*last, "finished_at"), Outcome(*last))});
    if (Text(*last, "state") != "skipped") rows.push_back({"", "reason: " + Text(*last, "reason")});
  } else {
    rows.push_back({"Last job", "none yet"});
  }
  rows.push_back({"Next job", Next(table)});
  const char* label = "Skipped";
  for (const Json& note : Items(table, "skipped")) {
    rows.push_back({std::exchange(label, ""), std::string(note.as_string())});
  }
  return Columns(rows);
}

std::string RenderAll(const Json& reply) {
  if (Items(reply, "tables").empty()) return "No tables yet.\n";
  std::vector<Cells> rows{
      {"TABLE", "FILES", "SIZE", "RECORDS", "SNAPSHOTS", "LAST JOB", "NEXT JOB"}};
  for (const Json& table : Items(reply, "tables")) {
    if (Find(table, "error") != nullptr) {
      rows.push_back({TableName(table), "cannot be read: " + Text(table, "error")});
      continue;
    }
    const Json* last = Find(table, "last_job");
    rows.push_back({TableName(table), WithCommas(Number(table, "data_files")),
                    FormatSize(Number(table, "data_bytes")), WithCommas(Number(table, "records")),
                    WithCommas(Number(table, "snapshots")),
                    last == nullptr ? "none" : Text(*last, "state"), Next(table)});
  }
  return Columns(rows);
}

Result<Json> AwaitJob(client::Client& client, Json job) {
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  Result<Json> latest = std::move(job);
  while (latest && Find(*latest, "finished_at") == nullptr) {
    if (on_terminal) {
      fmt::print(stderr, "\r\x1b[KCompacting {}",
                 ProgressBar(Number(*latest, "bytes_done"), Number(*latest, "bytes_planned")));
    }
    latest = client.WatchJob(Text(*latest, "id"), on_terminal ? 100 : 10'000);
  }
  if (on_terminal) fmt::print(stderr, "\r\x1b[K");
  if (latest) return latest;
  return OutcomeUnknown("{}; the job may have finished, which `firn status` will show",
                        latest.error().message);
}

}  // namespace

Status ShowStatus(Session& session, const std::optional<client::TableRef>& table) {
  if (table) {
    session.Show(FIRN_TRY(session.client().StatusOf(*table)), RenderOne);
  } else {
    session.Show(FIRN_TRY(session.client().StatusOfAll()), RenderAll);
  }
  return {};
}

Status Maintain(Session& session, const client::TableRef& table, const std::string& only) {
  const Json job =
      FIRN_TRY(AwaitJob(session.client(), FIRN_TRY(session.client().Maintain(table, only))));
  const std::string state = Text(job, "state");
  const bool done = state == "succeeded" || state == "skipped";
  const std::string line = fmt::format("{}: {}", table.ToString(), Outcome(job));
  session.Show(job, [&](const Json&) { return done ? Columns({{line}}) : ""; });
  if (done) return {};
  return Failure(
      Error{state == "interrupted" ? ErrorKind::kOutcomeUnknown : ErrorKind::kInvalid, line});
}

}  // namespace firn::cli


#include "base/units.h"
#include "cli/commands.h"
#include "cli/commands/contract.h"
#include "cli/commands/stream.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string Planned(const Json& next) {
  if (Find(next, "due_at") == nullptr) return "none: " + Text(next, "reason");
  return fmt::format("{} at {}: {}", Text(next, "kind"), Moment(next, "due_at"),
                     Text(next, "reason"));
}

std::string Next(const Json& table) {
  const Json* running = Find(table, "running_job");
  if (running == nullptr) return Planned(table.at("next_job"));
  return fmt::format("{} is running, {} of {}: {}", Text(*running, "kind"),
                     Size(*running, "bytes_done"), Size(*running, "bytes_planned"),
                     Text(*running, "reason"));
}

std::string Lag(const Json& copy) {
  if (Text(copy, "state") == "completed") return "up to date";
  const std::string error = Text(copy, "error");
  return FormatDuration(Number(copy, "lag_ms")) + " behind" +
         (error.empty() ? "" : "; failing: " + error);
}

std::string Imported(const Json& origin) {
  const std::string what = fmt::format("{} ({}, at {})", Text(origin, "source"),
                                       Text(origin, "format"), Text(origin, "position"));
  if (!IsSet(origin, "follows"))
    return fmt::format("{} at {}{}", what, Moment(origin, "imported_at"),
                       IsSet(origin, "in_place") ? ", in place" : "");
  return what + (Find(origin, "error") != nullptr ? "; failing: " + Text(origin, "error")
                                                  : "; in step at " + Moment(origin, "checked_at"));
}

std::string Mirrored(const Json& mirror) {
  const std::string version = Text(mirror, "version");
  return fmt::format("{}{}: {}", Text(mirror, "state"),
                     version.empty() ? "" : ", at version " + version,
                     Text(mirror, Find(mirror, "reason") == nullptr ? "location" : "reason"));
}

// One line for each replica, stream and contract that is not as it should be.
std::string Laggards(const Json& reply) {
  std::vector<Cells> rows;
  for (const Json& table : Items(reply, "tables")) {
    for (const Json& copy : Items(table, "replication")) {
      if (Text(copy, "state") != "completed")
        rows.push_back({TableName(table), Text(copy, "destination"), Lag(copy)});
    }
    for (const Json& stream : Items(table, "streams")) {
      if (!IsStreamWell(stream))
        rows.push_back({TableName(table), "stream " + Text(stream, "name"), StreamHealth(stream)});
    }
    const Json* quality = Find(table, "quality");
    if (quality != nullptr && QualityHealth(*quality).contains(';'))
      rows.push_back({TableName(table), "contract", QualityHealth(*quality)});
  }
  if (rows.empty()) return "";
  rows.insert(rows.begin(), {"TABLE", "WHAT", "STATE"});
  return '\n' + Columns(rows);
}

// The problems that Laggards does not name, and all advice.
std::string Findings(const Json& reply) {
  // The others have lines of their own.
  constexpr std::string_view kShownKinds[] = {
      "compaction",       "maintenance", "integrity", "import", "mirror",      "quarantine",
      "rejected_changes", "review",      "backlog",   "index",  "transaction", "retained_log"};
  std::vector<Cells> rows;
  for (const Json& table : Items(reply, "tables")) {
    for (const Json& each : Items(table, "problems")) {
      const std::string kind = Text(each, "kind");
      if (std::ranges::contains(kShownKinds, kind))
        rows.push_back({TableName(table), Text(each, "text")});
    }
    for (const Json& each : Items(table, "advice"))
      rows.push_back({TableName(table), Text(each, "text")});
  }
  if (rows.empty()) return "";
  rows.insert(rows.begin(), {"TABLE", "NEEDS YOU"});
  return '\n' + Columns(rows);
}

std::string RenderOne(const Json& table) {
  std::vector<Cells> rows{
      {"Table", TableName(table)},
      {"Data files",
       fmt::format("{} ({}) in {}; {} small", Figure(table, "data_files"),
                   Size(table, "data_bytes"), Counted(table, "partitions", "partition"),
                   Figure(table, "small_files"))},
      {"Records", Figure(table, "records")}};
  if (const int64_t deletes = Number(table, "delete_files"); deletes > 0) {
    rows.back().back() += ", before deletes";
    rows.push_back(
        {"Delete files", fmt::format("{} ({})", WithCommas(deletes), Size(table, "delete_bytes"))});
  }
  rows.push_back({"Snapshots", Figure(table, "snapshots")});
  if (Text(table, "storage_class") == "INTELLIGENT_TIERING")
    rows.push_back({"Cold files", Figure(table, "cold_files")});
  if (Find(table, "replica_of") != nullptr)
    rows.push_back({"Replica of", Text(table, "replica_of")});
  if (const Json* origin = Find(table, "import"))
    rows.push_back({IsSet(*origin, "follows") ? "Follows" : "Imported", Imported(*origin)});
  if (const Json* mirror = Find(table, "delta_mirror"))
    rows.push_back({"Delta mirror", Mirrored(*mirror)});
  for (const Json& copy : Items(table, "replication"))
    rows.push_back({"Replica in", Text(copy, "destination") + ": " + Lag(copy)});
  for (const Json& stream : Items(table, "streams"))
    rows.push_back({"Stream", Text(stream, "name") + ": " + StreamHealth(stream)});
  if (const Json* quality = Find(table, "quality")) {
    rows.push_back({"Quality", QualityHealth(*quality)});
    for (const Json& each : Items(*quality, "failures"))
      rows.push_back({"", Text(each, "check") + ": " + Text(each, "why")});
  }
  if (const Json* last = Find(table, "last_job")) {
    rows.push_back({"Last job", fmt::format("{} at {}: {}", Text(*last, "kind"),
                                            Moment(*last, "finished_at"), Outcome(*last))});
    if (Text(*last, "state") != "skipped") rows.push_back({"", "reason: " + Text(*last, "reason")});
  } else {
    rows.push_back({"Last job", "none yet"});
  }
  rows.push_back({"Next job", Next(table)});
  for (const auto& [key, label] : {std::pair("problems", "Problem"), {"advice", "Advice"}}) {
    for (const Json& each : Items(table, key)) rows.push_back({label, Text(each, "text")});
  }
  const char* label = "Skipped";
  for (const Json& note : Items(table, "skipped")) {
    rows.push_back({std::exchange(label, ""), std::string(note.as_string())});
  }
  std::vector<Cells> job_kinds{{"JOB", "LAST", "NEXT"}};
  for (const Json& job_kind : Items(table, "maintenance")) {
    const Json* last = Find(job_kind, "last_job");
    job_kinds.push_back(
        {Text(job_kind, "kind"),
         last == nullptr ? "never"
                         : fmt::format("{} {}", Text(*last, "state"), Moment(*last, "finished_at")),
         fmt::format("{}: {}",
                     Find(job_kind, "due_at") == nullptr ? "none" : Moment(job_kind, "due_at"),
                     Text(job_kind, "reason"))});
  }
  return Columns(rows) + '\n' + Columns(job_kinds);
}

std::string RenderAll(const Json& reply) {
  if (Items(reply, "tables").empty())
    return "No tables yet, or none whose files you may see.\n" + RenderRecentDrops(reply);
  std::vector<Cells> rows{
      {"TABLE", "FILES", "SIZE", "RECORDS", "SNAPSHOTS", "LAST JOB", "NEXT JOB"}};
  for (const Json& table : Items(reply, "tables")) {
    if (Find(table, "error") != nullptr) {
      rows.push_back({TableName(table), "cannot be read: " + Text(table, "error")});
      continue;
    }
    const Json* last = Find(table, "last_job");
    rows.push_back({TableName(table), Figure(table, "data_files"), Size(table, "data_bytes"),
                    Figure(table, "records"), Figure(table, "snapshots"),
                    last == nullptr ? "none" : Text(*last, "state"), Next(table)});
  }
  return Columns(rows) + Laggards(reply) + Findings(reply) + RenderRecentDrops(reply);
}

}  // namespace

Status ShowStatus(Session& session, const std::optional<wire::TableRef>& table) {
  if (table) return session.ShowReply(session.client().Show(*table, "status"), RenderOne);
  return session.ShowReply(session.client().OfBucket("GET", "/status"), RenderAll);
}

std::string Outcome(const Json& job) {
  const std::string state = Text(job, "state");
  const std::string summary = Text(job.at("details"), "summary");
  if (state == "succeeded") return summary + " in " + FormatDuration(Number(job, "duration_ms"));
  if (state == "skipped") return "changed nothing: " + Text(job, "reason");
  return fmt::format("{}{}: {}", summary.empty() ? "" : summary + ", but ", state,
                     Text(job, "error"));
}

std::string RenderJobs(const Json& reply) {
  if (Items(reply, "jobs").empty()) return "No jobs yet.\n";
  std::vector<Cells> rows{{"STARTED", "JOB", "TRIGGER", "OUTCOME"}};
  for (const Json& job : Items(reply, "jobs")) {
    const bool explain = Text(job, "state") != "skipped" && Text(job, "reason") != "requested";
    rows.push_back({Moment(job, "started_at"), Text(job, "kind"), Text(job, "trigger"),
                    Outcome(job) + (explain ? "; reason: " + Text(job, "reason") : "")});
  }
  return Columns(rows);
}

std::string RenderNoncurrent(const Json& reply) {
  if (Items(reply, "files").empty()) return "No noncurrent files.\n";
  std::vector<Cells> rows{{"KEPT UNTIL", "SIZE", "FILE"}};
  for (const Json& file : Items(reply, "files")) {
    rows.push_back({Moment(file, "kept_until"), Size(file, "size"), Text(file, "location")});
  }
  return Columns(rows);
}

}  // namespace firn::cli

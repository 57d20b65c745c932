#include "cli/commands/import.h"

#include <filesystem>

#include <fmt/ranges.h>

#include "cli/terminal/meter.h"

namespace firn::cli {
namespace {

std::string Moved(const Json& report) {
  const bool is_plan = Text(report, "outcome") == "planned";
  std::vector<std::string> parts;
  if (const int64_t files = Number(report, "files_copied"); files > 0)
    parts.push_back(fmt::format("{} {}", is_plan ? "to copy" : "copied", Count(files, "file")));
  if (const int64_t files = Number(report, "files_converted"); files > 0)
    parts.push_back(
        fmt::format("{} {}", is_plan ? "to convert" : "converted", Count(files, "file")));
  if (parts.empty()) return IsSet(report, "in_place") ? "all files in place" : "nothing to copy";
  return fmt::format("{} ({})", fmt::join(parts, " and "), Size(report, "bytes_copied"));
}

std::string Figures(const Json& report) {
  if (Find(report, "rows") == nullptr) return "";
  return fmt::format("{} in {}", Counted(report, "rows", "row"), Counted(report, "files", "file"));
}

std::string RenderTable(const Json& report) {
  const std::string outcome = Text(report, "outcome");
  std::vector<Cells> rows{
      {"Table", Text(report, "name")},
      {"Source", fmt::format("{} ({}, at {})", Text(report, "source"), Text(report, "format"),
                             Text(report, "position"))},
      {"Outcome", outcome == "planned" ? "a dry run, which changed nothing" : outcome}};
  if (outcome != "unchanged")
    rows.back().back() +=
        fmt::format(": {}, {}", Counted(report, "snapshots", "snapshot"), Moved(report));
  if (!Figures(report).empty()) rows.push_back({"Holds", Figures(report)});
  if (!Items(report, "partition_by").empty())
    rows.push_back({"Partitions", Joined(Items(report, "partition_by"))});
  if (Find(report, "files_read") != nullptr) {
    const int64_t read = Number(report, "files_read");
    rows.push_back({"Reconciled", read == 0 ? "row counts, from metadata"
                                            : fmt::format("rows, nulls and bounds agree in {} read",
                                                          Count(read, "file"))});
    if (Find(report, "totals_from") != nullptr)
      rows.back().back() += ", and the totals with " + Text(report, "totals_from");
  }
  rows.push_back({outcome == "planned" ? "Would be" : "It is",
                  IsSet(report, "follows") ? "read-only, and follows its source until --cut-over"
                                           : "writable"});
  std::vector<Cells> columns{{"COLUMN", "TYPE"}};
  for (const Json& column : Items(report, "columns")) {
    columns.push_back({Text(column, "name"), Text(column, "type")});
    if (Find(column, "nulls") == nullptr) continue;
    columns[0] = {"COLUMN", "TYPE", "NULLS", "MIN", "MAX"};
    columns.back().append_range(
        Cells{Figure(column, "nulls"), Text(column, "min"), Text(column, "max")});
  }
  return Columns(rows) + (columns.size() > 1 ? '\n' + Columns(columns) : "");
}

std::string RenderCatalog(const Json& reply) {
  std::vector<Cells> rows{{"NAME", "KIND", "OUTCOME", "DETAIL"}};
  for (const bool is_view : {false, true}) {
    for (const Json& each : Items(reply, is_view ? "views" : "tables")) {
      const bool has_moved = Find(each, "files_copied") != nullptr;
      rows.push_back({Text(each, "name"), is_view ? "view" : Text(each, "format"),
                      Text(each, "outcome"),
                      Text(each, "error") + Figures(each) + (has_moved ? ", " + Moved(each) : "")});
    }
  }
  return rows.size() == 1 ? "The catalog has no tables or views.\n" : Columns(rows);
}

void PrintNotes(const Json& report, const std::string& about) {
  for (const Json& note : Items(report, "notes"))
    fmt::println(stderr, "note: {}{}", Printable(about), Printable(note.as_string()));
}

}  // namespace

Status Import(const GlobalOptions& global, const std::optional<wire::TableRef>& table,
              JsonObject options) {
  if (Json* source = options.if_contains("source"))
    *source = AbsolutePlace(std::string(source->as_string()));
  Session session = FIRN_TRY(Session::Open(global, Session::IfNoData::kCreate));
  const Result<Json> reply = [&] {
    Meter meter;
    return session.client().Import(table, options,
                                   {[&](std::string_view line) { return meter.Take(line); }});
  }();
  if (Is(reply, ErrorKind::kOutcomeUnknown))
    return OutcomeUnknown("{}; run it again, and it goes on where it stopped", reply.error());
  FIRN_TRY(reply);
  PrintNotes(*reply, "");
  for (const Json& each : Items(*reply, "tables")) PrintNotes(each, Text(each, "name") + ": ");
  if (session.has_own_server() && options.contains("follow") && !options.contains("dry_run"))
    fmt::println(stderr, "note: it is kept in step while `firn serve` runs on this data folder");
  session.Show(*reply, table ? RenderTable : RenderCatalog);
  const int64_t failed = Number(*reply, "failed");
  if (failed == 0) return {};
  return Invalid("{} could not be imported; mend the cause and run it again", WithCommas(failed));
}

Status Locations(const GlobalOptions& global, std::string_view change, const std::string& folder) {
  Session session = FIRN_TRY(Session::Open(
      global, change == "allow" ? Session::IfNoData::kCreate : Session::IfNoData::kFail));
  JsonObject request;
  if (!change.empty()) request[change] = AbsolutePlace(folder);
  return session.ShowReply(
      session.client().OfBucket(change.empty() ? "GET" : "POST", "/locations", request),
      [](const Json& reply) -> std::string {
        std::vector<Cells> rows;
        for (const Json& each : Items(reply, "locations"))
          rows.push_back({std::string(each.as_string())});
        return rows.empty() ? "No location is allowed.\n" : Columns(rows);
      });
}

}  // namespace firn::cli

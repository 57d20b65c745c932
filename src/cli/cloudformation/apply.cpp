#include "cli/cloudformation/apply.h"

#include <unistd.h>

#include <algorithm>

#include "base/ids.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cloudformation/apply_plan.h"
#include "cli/cloudformation/template.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

// AWS takes 1 MB, which the CDK's indentation can multiply.
constexpr int64_t kMaxTemplateBytes = 4 * kMiB;
constexpr size_t kMostKeptShown = 20;

Result<std::string> ReadTemplate(const std::string& file) {
  if (std::filesystem::is_directory(file))
    return Invalid("{0} is a folder; name one template, such as {0}/STACK.template.json", file);
  return TextOfFile(file, kMaxTemplateBytes);
}

// The CDK names its file after the stack.
std::string StackNameOf(const Path& file) {
  const std::string name = file.filename();
  return name.ends_with(".template.json") ? file.stem().stem().string() : "";
}

std::string Replaced(std::string text, const Properties& ids) {
  for (const auto& [from, to] : ids) {
    for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
      text.replace(at, from.size(), to);
  }
  return text;
}

// Each change has the state "planned".
Json ReportOf(const Stack& stack, const ApplyPlan& plan) {
  Properties unknown;
  for (const PlannedChange& change : plan.changes) {
    const std::string& id = change.requests[0].made_up_id;
    if (!id.empty()) unknown[id] = fmt::format("(id of {})", change.place.table);
  }
  const auto change_json = [&](const PlannedChange& change) {
    const auto detail_json = [&](const std::string& text) { return Replaced(text, unknown); };
    return JsonObject{{"action", change.action},
                      {"kind", change.kind},
                      {"name", change.place.ToString()},
                      {"details", ToJsonArray(change.details, detail_json)},
                      {"state", "planned"}};
  };
  const auto kept_json = [](const KeptThing& each) {
    return JsonObject{{"kind", each.kind}, {"name", each.place.ToString()}, {"why", each.why}};
  };
  const auto ignored_json = [](const IgnoredResource& each) {
    return JsonObject{{"kind", each.type}, {"name", each.id}, {"why", each.why}};
  };
  return JsonObject{{"changes", ToJsonArray(plan.changes, change_json)},
                    {"kept", ToJsonArray(plan.kept, kept_json)},
                    {"ignored", ToJsonArray(stack.ignored, ignored_json)},
                    {"notes", ToJsonArray(plan.notes)}};
}

std::string Subject(const Json& entry) { return Text(entry, "kind") + ' ' + Text(entry, "name"); }

std::string RenderChanges(const Json& report) {
  std::vector<Cells> rows;
  const auto add_unchanged = [&](const char* label, std::span<const Json> entries) {
    for (const Json& each : entries) {
      const std::string why = Text(each, "why");
      rows.push_back({label, Subject(each) + (why.empty() ? "" : ": " + why)});
    }
  };
  add_unchanged("ignore", Items(report, "ignored"));
  const std::span<const Json> kept = Items(report, "kept");
  add_unchanged("keep", kept.first(std::min(kept.size(), kMostKeptShown)));
  if (kept.size() > kMostKeptShown)
    rows.push_back(
        {"keep", fmt::format("{} more; --json lists all", kept.size() - kMostKeptShown)});
  for (const Json& change : Items(report, "changes")) {
    rows.push_back({Text(change, "action"), Subject(change)});
    for (const Json& detail : Items(change, "details"))
      rows.push_back({"", "  " + std::string(detail.as_string())});
  }
  for (const Json& note : Items(report, "notes"))
    rows.push_back({"note", std::string(note.as_string())});
  return Columns(rows);
}

std::string RenderOutcome(const Json& report) {
  const JsonArray& changes = Items(report, "changes");
  if (changes.empty()) return "No changes.\n";
  const std::string count = Count(std::ssize(changes), "change");
  if (Text(changes.front(), "state") == "planned") return count + " planned, and none made.\n";
  if (Text(changes.back(), "state") == "done") return count + " made.\n";
  std::vector<Cells> rows;
  for (const Json& change : changes) {
    const std::string state = Text(change, "state");
    rows.push_back(
        {state == "planned" ? "not begun" : state, Text(change, "action") + ' ' + Subject(change)});
  }
  return '\n' + Columns(rows);
}

// `ids` has the real id for each made-up one so far.
Status MakeChange(const PlannedChange& change, Remote& remote, Properties& ids) {
  for (const PlannedRequest& request : change.requests) {
    const Json body = FIRN_TRY(ParseJson(Replaced(Serialize(request.body), ids)));
    const Json reply = FIRN_TRY(remote.Send(request.method, request.path, body));
    if (request.made_up_id.empty()) continue;
    ids[request.made_up_id] = Split(FIRN_TRY(Get<std::string>(reply, "tableARN")), '/').back();
  }
  return {};
}

// Stops at the first failure, and notes each change's state in `report`.
Status MakeChanges(const ApplyPlan& plan, Remote& remote, Json& report) {
  // The token may have run out while the user read the plan.
  FIRN_TRY(remote.RenewToken());
  Properties ids;
  for (size_t i = 0; i < plan.changes.size(); ++i) {
    Json& entry = report.at("changes").at(i);
    const Status made = MakeChange(plan.changes[i], remote, ids);
    entry.at("state") = made ? "done" : "failed";
    if (made) continue;
    entry.as_object()["error"] = made.error().message;
    return Failure(Error{
        made.error().kind,
        fmt::format("cannot {} {}: {}; {} of {} made, so apply the template again for the rest",
                    Text(entry, "action"), Subject(entry), made.error().message, i,
                    Count(std::ssize(plan.changes), "change"))});
  }
  return {};
}

Status ApplyTo(const GlobalOptions& global, const Json& document, const ApplyOptions& options) {
  Session session = FIRN_TRY(Session::Open(global, Session::IfNoData::kCreate));
  Remote remote = FIRN_TRY(Remote::Open(session.client()));
  const Stack stack = FIRN_TRY(Within(
      options.file, ReadStack(document, options.parameters, StackNameOf(options.file), remote)));
  ApplyPlan plan = FIRN_TRY(Within(options.file, PlanStack(stack, remote)));
  FIRN_TRY(PlanSurplus(stack, remote, options.prune, plan));
  Json report = ReportOf(stack, plan);

  const bool acts = !options.dry_run && !plan.changes.empty();
  const int64_t drops = std::ranges::count(plan.changes, "drop", &PlannedChange::action);
  const bool asks = acts && !options.confirmed && (drops > 0 || isatty(STDIN_FILENO) != 0);
  if (!global.json) {
    fmt::print("{}", RenderChanges(report));
    std::ignore = std::fflush(stdout);
  }
  // Whoever is asked must see the plan, wherever stdout goes.
  if (asks && (global.json || (isatty(STDOUT_FILENO) == 0 && isatty(STDERR_FILENO) != 0)))
    fmt::print(stderr, "{}", RenderChanges(report));
  if (asks && !Confirms(drops > 0 ? "Apply, with " + Count(drops, "drop") : "Apply"))
    return Cancelled("nothing was changed; answer y, or pass --yes");
  Status outcome = acts ? MakeChanges(plan, remote, report) : Status();
  session.Show(report, RenderOutcome);
  return outcome;
}

}  // namespace

Status Apply(const GlobalOptions& global, const ApplyOptions& options) {
  if (global.bucket_is_explicit)
    return Invalid("a template names its own buckets; leave out --bucket");
  const Json document =
      FIRN_TRY(Within(options.file, ParseTemplate(FIRN_TRY(ReadTemplate(options.file)))));
  const bool is_local = global.data_is_explicit || Environment("FIRN_URL").empty();
  if (!options.dry_run || !is_local || FolderOf(global).IsSetUp())
    return ApplyTo(global, document, options);
  // A dry run leaves no new data folder behind.
  GlobalOptions trial = global;
  trial.data = std::filesystem::temp_directory_path() / ("firn-" + RandomIds().Uuid());
  Status outcome = ApplyTo(trial, document, options);
  std::error_code ignored;
  std::filesystem::remove_all(trial.data, ignored);
  return outcome;
}

}  // namespace firn::cli

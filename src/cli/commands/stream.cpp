#include "cli/commands/stream.h"

#include "base/file.h"
#include "base/units.h"
#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

Status AddStreamSetting(std::string_view line, JsonObject& settings) {
  const auto [key, value] = Cut(line, '=');
  if (key == line || !IsUtf8(line) || line.contains('\0'))
    return Invalid("write each setting as KEY=VALUE, in UTF-8");
  settings[Trim(key)] = Trim(value);
  return {};
}

Result<JsonObject> SettingsOf(const NewStream& stream) {
  JsonObject all;
  const std::string text =
      stream.settings_file.empty() ? "" : FIRN_TRY(TextOfFile(stream.settings_file));
  for (int number = 0; const std::string_view line : Split(text, '\n')) {
    ++number;
    if (!Trim(line).empty() && !Trim(line).starts_with('#'))
      FIRN_TRY(Within(fmt::format("{}, line {}", stream.settings_file, number),
                      AddStreamSetting(line, all)));
  }
  // A Kafka client's usual file names them too.
  all.erase("bootstrap.servers");
  for (const std::string& each : stream.settings)
    FIRN_TRY(Within("--set", AddStreamSetting(each, all)));
  return all;
}

int64_t TablesThatAre(const Json& stream, std::string_view state) {
  return std::ranges::count(Items(stream, "tables"), state,
                            [](const Json& each) { return Text(each, "state"); });
}

std::string FollowedState(const Json& table) {
  std::string state = Text(table, "state");
  if (state == "stopped") return "stopped: " + Text(table, "reason");
  if (state != "copying") return state;
  const Json* copied = Find(table, "copied");
  if (copied == nullptr || Number(*copied, "parts") == 0)
    return "to be copied: " + Text(table, "reason");
  return fmt::format("copying: {}%, {}",
                     Number(*copied, "parts_done") * 100 / Number(*copied, "parts"),
                     Counted(*copied, "rows", "row"));
}

// How far it is behind, or nothing.
std::string StreamLag(const Json& stream) {
  const std::string kind = Text(stream, "kind");
  if (kind != "postgres")
    return Number(stream, "lag") == 0
               ? ""
               : Counted(stream, "lag", kind == "files" ? "file" : "record") + " behind";
  if (Find(stream, "waits_for") != nullptr) return "waiting for " + Text(stream, "waits_for");
  if (const int64_t copying = TablesThatAre(stream, "copying"); copying > 0)
    return "copying " + Count(copying, "table");
  return Number(stream, "lag_ms") < 2 * kSecondMs
             ? ""
             : FormatDuration(Number(stream, "lag_ms") / kSecondMs * kSecondMs) + " behind";
}

std::string StreamFaults(const Json& stream) {
  if (const int64_t stopped = TablesThatAre(stream, "stopped"); stopped > 0)
    return Count(stopped, "table") + " stopped";
  return Number(stream, "set_aside_count") == 0
             ? ""
             : Counted(stream, "set_aside_count", "file") + " set aside";
}

std::string RenderVerification(const Json& reply) {
  std::vector<Cells> rows{{"TABLE", "ROWS HERE", "AT THE SOURCE", "VERDICT"}};
  for (const Json& each : Items(reply, "tables")) {
    if (Find(each, "obstacle") != nullptr) {
      rows.push_back({Text(each, "table"), "", "", "not compared: " + Text(each, "obstacle")});
    } else {
      rows.push_back({Text(each, "table"), Figure(each.at("here"), "rows"),
                      Figure(each.at("at_source"), "rows"),
                      IsSet(each, "agrees") ? "the same" : "differs"});
    }
  }
  return Columns(rows) +
         fmt::format("\nCompared at the source's position {}.\n", Text(reply, "position"));
}

}  // namespace

bool IsStreamWell(const Json& stream) {
  return Text(stream, "state") == "running" && StreamLag(stream).empty() &&
         StreamFaults(stream).empty();
}

std::string StreamHealth(const Json& stream) {
  std::string state = Text(stream, "state");
  if (state == "failing")
    return fmt::format("failing since {}: {}", Moment(stream, "since"), Text(stream, "error"));
  if (IsSet(stream, "paused_by_rollback"))
    return "paused by a rollback; resume it with --skip or --from to leave out bad records";
  if (state != "running" || Find(stream, "lag") == nullptr) return state;
  const std::string lag = StreamLag(stream);
  const std::string faults = StreamFaults(stream);
  return (lag.empty() ? "up to date" : lag) + (faults.empty() ? "" : "; " + faults);
}

std::string RenderStream(const Json& stream) {
  std::string text = RenderStreams(JsonObject{{"streams", JsonArray{stream}}});
  std::vector<Cells> tables{{"TABLE", "FROM", "STATE"}};
  if (Text(stream, "state") != "removed") {
    for (const Json& each : Items(stream, "tables"))
      tables.push_back({Text(each, "table"), Text(each, "source"), FollowedState(each)});
    for (const Json& each : Items(stream, "left_out"))
      tables.push_back({"", Text(each, "source"), "left out: " + Text(each, "reason")});
    if (tables.size() > 1) text += '\n' + Columns(tables);
    if (Number(stream, "retained_bytes") > 0)
      text += fmt::format("\nThe source keeps {} of log for the slot {}.\n",
                          FormatSize(Number(stream, "retained_bytes")), Text(stream, "slot"));
  }
  std::vector<Cells> files{{"SET ASIDE", "WHY"}};
  for (const Json& each : Items(stream, "set_aside"))
    files.push_back({Text(each, "file"), Text(each, "reason")});
  if (files.size() > 1) text += '\n' + Columns(files);
  for (const Json& notice : Items(stream, "notices"))
    text += fmt::format("\nNote: {}.\n", Printable(notice.as_string()));
  return text;
}

std::string RenderStreams(const Json& reply) {
  if (Items(reply, "streams").empty()) return "No streams.\n";
  std::vector<Cells> rows{{"STREAM", "FROM", "INTO", "PER SECOND", "STATE"}};
  for (const Json& each : Items(reply, "streams")) {
    rows.push_back({Text(each, "name"), Text(each, "source"),
                    Text(each, Find(each, "table") == nullptr ? "namespace" : "table"),
                    Figure(each, "rate"), StreamHealth(each)});
  }
  return Columns(rows);
}

Status AddStream(Session& session, const NewStream& stream, JsonObject request) {
  client::Client& client = session.client();
  JsonObject settings = FIRN_TRY(SettingsOf(stream));
  std::string path;
  if (request.contains("postgres")) {
    // The URL's own come first.
    for (const auto& [variable, key] :
         {std::pair("PGUSER", "user"), std::pair("PGPASSWORD", "password")}) {
      if (const std::string value = Environment(variable); !value.empty())
        settings.emplace(key, value);
    }
    path = client.PathOf(FIRN_TRY(wire::ParseNamespace(stream.target))) + "/streams";
  } else {
    if (request.contains("tables")) return Invalid("--tables is for --postgres");
    path = client.PathOf(FIRN_TRY(wire::TableRef::Parse(stream.target)), "streams");
  }
  if (Json* files = request.if_contains("files"))
    *files = AbsolutePlace(std::string(files->as_string()));
  request["settings"] = std::move(settings);
  FIRN_TRY(session.ShowReply(client.Call("POST", path, Serialize(request)), RenderStream));
  if (session.has_own_server()) fmt::println(stderr, "note: it starts with the server");
  return {};
}

Status VerifyStream(Session& session, const std::string& name, const JsonObject& request) {
  const Json reply = FIRN_TRY(
      session.client().OfBucket("POST", "/streams/" + PercentEncode(name) + "/verify", request));
  session.Show(reply, RenderVerification);
  if (IsSet(reply, "agrees")) return {};
  return Invalid(
      "not every table is the same as its source; `firn stream resume {} --tables TABLE` copies "
      "one again",
      name);
}

}  // namespace firn::cli

#include "cli/commands/stream.h"

#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

Status AddKafkaSetting(std::string_view line, JsonObject& settings) {
  const auto [key, value] = Cut(line, '=');
  if (key == line || !IsUtf8(line) || line.contains('\0'))
    return Invalid("write each setting as KEY=VALUE, in UTF-8");
  settings[Trim(key)] = Trim(value);
  return {};
}

}  // namespace

std::string StreamHealth(const Json& stream) {
  std::string state = Text(stream, "state");
  if (state == "failing")
    return fmt::format("failing since {}: {}", Moment(stream, "since"), Text(stream, "error"));
  if (IsSet(stream, "paused_by_rollback"))
    return "paused by a rollback; resume it with --skip or --from to leave out bad records";
  if (state != "running" || Find(stream, "lag") == nullptr) return state;
  return Number(stream, "lag") == 0 ? "up to date" : Counted(stream, "lag", "record") + " behind";
}

std::string RenderStream(const Json& stream) {
  return RenderStreams(JsonObject{{"streams", JsonArray{stream}}});
}

std::string RenderStreams(const Json& reply) {
  if (Items(reply, "streams").empty()) return "No streams.\n";
  std::vector<Cells> rows{{"STREAM", "TOPIC", "TABLE", "STATE"}};
  for (const Json& each : Items(reply, "streams"))
    rows.push_back(
        {Text(each, "name"), Text(each, "topic"), Text(each, "table"), StreamHealth(each)});
  return Columns(rows);
}

Status AddStream(Session& session, const wire::TableRef& table, JsonObject request,
                 const std::string& settings_file, const std::vector<std::string>& settings) {
  JsonObject all;
  const std::string text = settings_file.empty() ? "" : FIRN_TRY(TextOfFile(settings_file));
  for (int number = 0; const std::string_view line : Split(text, '\n')) {
    ++number;
    if (!Trim(line).empty() && !Trim(line).starts_with('#'))
      FIRN_TRY(
          Within(fmt::format("{}, line {}", settings_file, number), AddKafkaSetting(line, all)));
  }
  // A client's usual file names them too.
  all.erase("bootstrap.servers");
  for (const std::string& each : settings) FIRN_TRY(Within("--set", AddKafkaSetting(each, all)));
  request["settings"] = std::move(all);
  session.Show(FIRN_TRY(session.client().Do(table, "streams", request)), RenderStream);
  if (session.has_own_server()) fmt::println(stderr, "note: it starts with the server");
  return {};
}

}  // namespace firn::cli

#include "pgstream/report.h"

#include "base/message_parts.h"

namespace firn::pgstream {
namespace {

constexpr std::pair<const char*, int64_t Report::*> kFigures[] = {
    {"since_ms", &Report::since_ms}, {"lag_records", &Report::lag_records},
    {"lag_ms", &Report::lag_ms},     {"lag_bytes", &Report::lag_bytes},
    {"rate", &Report::rate},         {"retained_bytes", &Report::retained_bytes}};

Result<LeftOut> LeftOutOf(const Json& json) {
  const std::string source = FIRN_TRY(Get<std::string>(json, "source"));
  return LeftOut{source, DecodeMessage(FIRN_TRY(Get<std::string>(json, "reason")))};
}

}  // namespace

Result<std::optional<Report>> Report::Of(db::Database& database, const Definition& stream) {
  const auto row = FIRN_TRY(
      database.QueryOne("SELECT report FROM postgres_reports WHERE stream_id = ?", {stream.id}));
  if (!row) return std::nullopt;
  const Json json = FIRN_TRY(ParseJson(row->Text(0)));
  Report report{DecodeMessage(FIRN_TRY(Get<std::string>(json, "error")))};
  for (const auto& [key, figure] : kFigures) report.*figure = FIRN_TRY(Get<int64_t>(json, key));
  report.waits_for = FIRN_TRY(Get<std::string>(json, "waits_for"));
  report.spare_bytes = FIRN_TRY(GetOptional<int64_t>(json, "spare_bytes"));
  report.stopped = FIRN_TRY(Get<Properties>(json, "stopped"));
  report.left_out = FIRN_TRY(GetList(json, "left_out", LeftOutOf));
  for (const auto& [id, figures] : json.at("copying").as_object())
    report.copying[id] = {figures.at(0).as_int64(), figures.at(1).as_int64(),
                          figures.at(2).as_int64()};
  return report;
}

std::string Report::Encode() const {
  const auto left_out_json = [](const LeftOut& each) {
    return JsonObject{{"source", each.source}, {"reason", EncodeMessage(each.reason)}};
  };
  JsonObject json{{"error", EncodeMessage(error)},
                  {"waits_for", waits_for},
                  {"stopped", ToJson(stopped)},
                  {"left_out", ToJsonArray(left_out, left_out_json)}};
  for (const auto& [key, figure] : kFigures) json[key] = this->*figure;
  SetIfPresent(json, "spare_bytes", spare_bytes);
  JsonObject& copies = json["copying"].emplace_object();
  for (const auto& [id, each] : copying)
    copies[id] = JsonArray{each.rows, each.parts_done, each.parts};
  return Serialize(json);
}

Status Report::Save(db::Database& database, const Definition& stream) const {
  return database.WriteFor({stream.id}, [&](db::Session& session) -> Status {
    FIRN_TRY(stream.CheckCurrent(session));
    return session.Send(
        "INSERT INTO postgres_reports VALUES (?, ?) ON CONFLICT (stream_id) DO UPDATE SET report = "
        "excluded.report",
        {stream.id, Encode()});
  });
}

}  // namespace firn::pgstream

#include "api/firn/streams.h"

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/postgres_streams.h"
#include "api/firn/views.h"
#include "base/message_parts.h"
#include "streams/files_run.h"

namespace firn::api::own {
namespace {

// A stranger is not told which streams there are.
Result<std::pair<streams::Stream, catalog::TableRecord>> Managed(const Call& call) {
  const Result<streams::Stream> stream = call.services.streams.Find(call.space().bucket, call.id);
  if (Is(stream, ErrorKind::kNotFound))
    FIRN_TRY(call.authorizer.Permit(kToManageStreams, call.space()));
  const catalog::TableRecord table =
      FIRN_TRY(call.catalog().tables.FindById(FIRN_TRY(stream).table_id));
  FIRN_TRY(call.authorizer.PermitById(kToManageStreams, table));
  call.authorizer.Note("stream", stream->name);
  return std::pair(*stream, table);
}

Result<JsonArray> VisibleStreams(const Call& call) {
  JsonArray streams = FIRN_TRY(PostgresStreamsJson(call));
  for (const streams::Stream& each : FIRN_TRY(call.services.streams.List())) {
    const catalog::TableRecord table = FIRN_TRY(call.catalog().tables.FindById(each.table_id));
    if (table.name.space.bucket == call.space().bucket && FIRN_TRY(MayInspect(call, table)))
      streams.emplace_back(FIRN_TRY(StreamJson(call, each, table)));
  }
  std::ranges::sort(streams, {},
                    [](const Json& each) { return std::string_view(each.at("name").as_string()); });
  return streams;
}

}  // namespace

Result<JsonObject> StreamJson(const Call& call, const streams::Stream& stream,
                              const catalog::TableRecord& table) {
  const auto state = FIRN_TRY(call.services.streams.StateOf(stream));
  const bool is_failing = state && !state->error.text.empty();
  const bool of_files = stream.kind == streams::Stream::Kind::kFiles;
  const char* running = state ? "running" : "starting";
  const char* active = is_failing ? "failing" : running;
  JsonObject json{{"name", stream.name},
                  {"kind", stream.KindName()},
                  {"source", stream.start.topic},
                  {"namespace", table.name.space.AsWritten()},
                  {"table", table.name.AsWritten()},
                  {"options", stream.options},
                  {"commit_every_ms", stream.interval_ms},
                  {"state", stream.is_paused ? "paused" : active},
                  {"paused_by_rollback", stream.is_rolled_back},
                  {"since", DueJson(state ? state->since_ms : kNever)},
                  {"lag", state ? OrNull(state->lag) : Json()},
                  {"rate", state ? state->rate : 0},
                  {"error", is_failing ? Json(state->error.text) : Json()},
                  {"error_parts", PartsOf(state ? state->error : Message())}};
  if (of_files) {
    const streams::SetAsideFiles bad = FIRN_TRY(streams::SetAsideBy(call.database(), stream));
    json["set_aside_count"] = bad.count;
    json["set_aside"] = ToJsonArray(bad.first, [](const streams::SetAsideFile& each) {
      return JsonObject{{"file", each.uri}, {"reason", each.reason}};
    });
    return json;
  }
  const auto position = call.catalog().tables.Load(table).and_then(
      [&](const catalog::TablePtr& now) { return stream.PositionIn(now->metadata); });
  json["brokers"] = stream.brokers;
  json["topic"] = stream.start.topic;
  json["parent"] = stream.parent.empty() ? Json() : Json(stream.parent);
  json["offsets"] = position ? position->ToJson()["offsets"] : Json();
  json["skipped"] = stream.SkippedJson();
  return json;
}

Result<JsonArray> StreamsJson(const Call& call, const catalog::TableRecord& table) {
  JsonArray streams = FIRN_TRY(PostgresStreamsJson(call, table.id));
  for (const streams::Stream& each : FIRN_TRY(call.services.streams.List(table.id)))
    streams.emplace_back(FIRN_TRY(StreamJson(call, each, table)));
  return streams;
}

Reply ListStreams(const Call& call) {
  return http::JsonResponse(JsonObject{{"streams", FIRN_TRY(VisibleStreams(call))}});
}

Reply ShowStream(const Call& call) {
  for (const Json& each : FIRN_TRY(VisibleStreams(call))) {
    if (each.at("name").as_string() == call.id) return http::JsonResponse(each);
  }
  FIRN_TRY(call.authorizer.Permit(kToManageStreams, call.space()));
  return NotFound("there is no stream '{}'; `firn stream list` shows those that there are",
                  call.id);
}

Reply PauseStream(const Call& call) {
  if (const auto follower = FIRN_TRY(ManagedPostgresStream(call)))
    return PausePostgresStream(call, *follower);
  const auto [stream, table] = FIRN_TRY(Managed(call));
  return http::JsonResponse(
      FIRN_TRY(StreamJson(call, FIRN_TRY(call.services.streams.Pause(stream)), table)));
}

Reply ResumeStream(const Call& call) {
  if (const auto follower = FIRN_TRY(ManagedPostgresStream(call)))
    return ResumePostgresStream(call, *follower);
  const auto [stream, table] = FIRN_TRY(Managed(call));
  const Json options = FIRN_TRY(OptionsOf(call, {"from", "skip", "tables"}));
  if (Find(options, "tables") != nullptr)
    return Invalid("--tables is for a stream that follows a database");
  std::optional<streams::StartPoint> from;
  if (const auto text = FIRN_TRY(GetOptional<std::string>(options, "from"))) {
    from = FIRN_TRY(streams::StartPoint::Parse(*text));
    call.authorizer.Note("from", *text);
  }
  std::optional<streams::TopicRange> skip;
  if (const auto text = FIRN_TRY(GetOptional<std::string>(options, "skip"))) {
    skip = FIRN_TRY(streams::TopicRange::Parse(*text));
    call.authorizer.Note("skip", *text);
  }
  const streams::Stream resumed = FIRN_TRY(
      call.services.streams.Resume(stream, from, skip, {.actor = call.authorizer.actor()}));
  return http::JsonResponse(FIRN_TRY(StreamJson(call, resumed, table)));
}

Reply RemoveStream(const Call& call) {
  if (const auto follower = FIRN_TRY(ManagedPostgresStream(call)))
    return RemovePostgresStream(call, *follower);
  const auto [stream, table] = FIRN_TRY(Managed(call));
  if (!stream.parent.empty())
    return Invalid("the stream '{}' would add it again; pause it, or remove that one",
                   stream.parent);
  JsonObject json = FIRN_TRY(StreamJson(call, stream, table));
  FIRN_TRY(call.services.streams.Remove(stream));
  json["state"] = "removed";
  return http::JsonResponse(json);
}

}  // namespace firn::api::own

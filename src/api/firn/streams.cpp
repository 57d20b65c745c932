#include "streams/streams.h"

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/message_parts.h"
#include "contracts/stored_contract.h"
#include "formats/debezium/debezium.h"
#include "formats/names.h"

namespace firn::api::own {
namespace {

constexpr int64_t kUsualIntervalMs = 5 * kSecondMs;
constexpr access::Actions kToManage("firn:ManageStreams");

Result<JsonObject> StreamJson(const Call& call, const streams::Stream& stream,
                              const catalog::TableRecord& table) {
  const auto state = FIRN_TRY(call.services.streams.StateOf(stream));
  const bool is_failing = state && !state->error.text.empty();
  const char* running = state ? "running" : "starting";
  const char* active = is_failing ? "failing" : running;
  const auto position = call.catalog().tables.Load(table).and_then(
      [&](const catalog::TablePtr& now) { return stream.PositionIn(now->metadata); });
  return JsonObject{{"name", stream.name},
                    {"table", table.name.AsWritten()},
                    {"brokers", stream.brokers},
                    {"topic", stream.start.topic},
                    {"options", stream.options},
                    {"commit_every_ms", stream.interval_ms},
                    {"state", stream.is_paused ? "paused" : active},
                    {"paused_by_rollback", stream.is_rolled_back},
                    {"since", DueJson(state ? state->since_ms : kNever)},
                    {"lag", state ? OrNull(state->lag) : Json()},
                    {"offsets", position ? position->ToJson()["offsets"] : Json()},
                    {"skipped", stream.SkippedJson()},
                    {"error", is_failing ? Json(state->error.text) : Json()},
                    {"error_parts", PartsOf(state ? state->error : Message())}};
}

// A stranger is not told which streams there are.
Result<std::pair<streams::Stream, catalog::TableRecord>> Managed(const Call& call) {
  const Result<streams::Stream> stream = call.services.streams.Find(call.space().bucket, call.id);
  if (Is(stream, ErrorKind::kNotFound)) FIRN_TRY(call.authorizer.Permit(kToManage, call.space()));
  const catalog::TableRecord table =
      FIRN_TRY(call.catalog().tables.FindById(FIRN_TRY(stream).table_id));
  FIRN_TRY(call.authorizer.PermitById(kToManage, table));
  call.authorizer.Note("stream", stream->name);
  return std::pair(*stream, table);
}

// So that a wrong key or contract shows now, and not with the first record.
Status CheckKey(const Call& call, formats::Options options) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const iceberg::Schema& schema = table->metadata.CurrentSchema();
  const auto contract = FIRN_TRY(contracts::ContractOf(call.database(), call.record->id));
  FIRN_TRY(formats::ChooseKey(schema, contract ? contract->terms.key : std::vector<std::string>(),
                              options));
  for (const std::string& name : options.key) {
    if (formats::MatchName(name, schema.fields) == nullptr)
      FIRN_TRY(Within("--key", iceberg::FindColumn(schema, name, false)));
  }
  if (options.mode == formats::Mode::kCdc && contract && !contract->terms.allowed &&
      !std::ranges::contains(schema.fields, formats::kPositionColumn, &iceberg::Field::name))
    return Invalid(
        "change events need the text column {}, and the contract allows no new column; add it "
        "first",
        formats::kPositionColumn);
  return {};
}

}  // namespace

Result<JsonArray> StreamsJson(const Call& call, const catalog::TableRecord& table) {
  JsonArray streams;
  for (const streams::Stream& each : FIRN_TRY(call.services.streams.List(table.id)))
    streams.emplace_back(FIRN_TRY(StreamJson(call, each, table)));
  return streams;
}

Reply AddStream(const Call& call) {
  FIRN_TRY(call.authorizer.Permit("firn:CallOut"));
  if (!call.record)
    return Coded("NoSuchTable", NotFound("{}; create it first, with `firn load` or any engine",
                                         call.record.error()));
  if (call.record->IsReplica()) return Invalid("{} is a read-only replica", call.name.ToString());
  const Json json = FIRN_TRY(ParseJson(call.body));
  const std::initializer_list<std::string_view> own{"name",     "brokers", "topic",
                                                    "settings", "from",    "commit_every"};
  FIRN_TRY(CheckKey(call, FIRN_TRY(LoadOptionsOf(json, formats::kForStream, own))));
  streams::Stream stream{.table_id = call.record->id, .options = json};
  for (const std::string_view key : own) stream.options.get_object().erase(key);
  stream.name = FIRN_TRY(Get<std::string>(json, "name"));
  stream.brokers = FIRN_TRY(Get<std::string>(json, "brokers"));
  stream.start.topic = FIRN_TRY(Get<std::string>(json, "topic"));
  stream.interval_ms = FIRN_TRY(DurationOf(json, "commit_every")).value_or(kUsualIntervalMs);
  const streams::StartPoint from =
      FIRN_TRY(GetOr<std::string>(json, "from", "earliest").and_then(streams::StartPoint::Parse));
  stream = FIRN_TRY(
      call.services.streams.Add(stream, FIRN_TRY(GetOr(json, "settings", Properties())), from));
  call.authorizer.Note("stream", stream.name);
  call.authorizer.Note("brokers", stream.brokers);
  call.authorizer.Note("topic", stream.start.topic);
  return http::JsonResponse(FIRN_TRY(StreamJson(call, stream, *call.record)));
}

Reply ListStreams(const Call& call) {
  JsonArray streams;
  for (const streams::Stream& each : FIRN_TRY(call.services.streams.List())) {
    const catalog::TableRecord table = FIRN_TRY(call.catalog().tables.FindById(each.table_id));
    if (table.name.space.bucket == call.space().bucket && FIRN_TRY(MayInspect(call, table)))
      streams.emplace_back(FIRN_TRY(StreamJson(call, each, table)));
  }
  return http::JsonResponse(JsonObject{{"streams", std::move(streams)}});
}

Reply PauseStream(const Call& call) {
  const auto [stream, table] = FIRN_TRY(Managed(call));
  return http::JsonResponse(
      FIRN_TRY(StreamJson(call, FIRN_TRY(call.services.streams.Pause(stream)), table)));
}

Reply ResumeStream(const Call& call) {
  const auto [stream, table] = FIRN_TRY(Managed(call));
  const Json options = FIRN_TRY(OptionsOf(call, {"from", "skip"}));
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
  const auto [stream, table] = FIRN_TRY(Managed(call));
  JsonObject json = FIRN_TRY(StreamJson(call, stream, table));
  FIRN_TRY(call.services.streams.Remove(stream));
  json["state"] = "removed";
  return http::JsonResponse(json);
}

}  // namespace firn::api::own

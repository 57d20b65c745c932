#include "api/firn/postgres_streams.h"

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/message_parts.h"
#include "base/text.h"
#include "pgstream/postgres_streams.h"

namespace firn::api::own {
namespace {

using pgstream::Binding;
using pgstream::Definition;
using pgstream::Report;

constexpr int64_t kUsualFollowMs = 500;

struct LiveMember {
  pgstream::Member member;
  catalog::TableRecord table;

  std::string Source() const { return member.source.schema + '.' + member.source.name; }
};

Result<std::vector<LiveMember>> LiveMembers(const Call& call, std::vector<pgstream::Member> all) {
  std::vector<LiveMember> live;
  for (pgstream::Member& member : all) {
    Result<catalog::TableRecord> table = call.catalog().tables.FindById(member.table_id);
    if (Is(table, ErrorKind::kNotFound) || FIRN_TRY(table).state != catalog::TableState::kLive)
      continue;
    live.emplace_back(std::move(member), *std::move(table));
  }
  std::ranges::sort(live, {}, [](const LiveMember& each) { return each.table.name.name; });
  return live;
}

// A table that cannot be loaded does not hide the others.
JsonObject MemberJson(const Call& call, const LiveMember& each, const Report& report) {
  constexpr const char* kStates[] = {"copying", "following", "stopped"};
  const Result<std::optional<Binding>> found =
      call.catalog().tables.Load(each.table).and_then([](const catalog::TablePtr& table) {
        return Binding::Of(table->metadata);
      });
  const Binding binding =
      found && *found ? **found
                      : Binding().Stopped(found ? "it has no source" : found.error().message);
  JsonObject json{
      {"table", each.table.name.AsWritten()},
      {"source", each.Source()},
      {"state", kStates[std::to_underlying(binding.state)]},
      {"reason", binding.state == Binding::State::kFollowing ? Json() : Json(binding.reason)},
      {"copied", nullptr}};
  if (const auto copy = report.copying.find(each.table.id);
      copy != report.copying.end() && binding.state == Binding::State::kCopying) {
    json["copied"] = JsonObject{{"rows", copy->second.rows},
                                {"parts_done", copy->second.parts_done},
                                {"parts", copy->second.parts}};
  }
  return json;
}

// Its errors and the source's other tables are for those who manage it.
Result<JsonObject> DefinitionJson(const Call& call, const Definition& stream,
                                  std::span<const LiveMember> members, bool is_whole) {
  const std::optional<Report> stored = FIRN_TRY(Report::Of(call.database(), stream));
  const Report report = stored.value_or(Report());
  const bool is_failing = !report.error.text.empty();
  const Message error =
      is_whole || !is_failing ? report.error : Message("an admin of its namespace can see why");
  const char* running = report.since_ms != 0 ? "running" : "starting";
  const char* active = is_failing ? "failing" : running;
  const auto left_out_json = [](const pgstream::LeftOut& each) {
    return JsonObject{{"source", each.source}, {"reason", each.reason.text}};
  };
  return JsonObject{
      {"name", stream.name},
      {"kind", "postgres"},
      {"source", stream.label},
      {"namespace", stream.space.AsWritten()},
      {"table", nullptr},
      {"commit_every_ms", stream.interval_ms},
      {"state", stream.is_paused ? "paused" : active},
      {"paused_by_rollback", false},
      {"since", DueJson(report.since_ms == 0 ? kNever : report.since_ms)},
      {"lag", report.lag_records},
      {"lag_ms", report.lag_ms},
      {"lag_bytes", report.lag_bytes},
      {"rate", stream.is_paused ? 0 : report.rate},
      {"slot", stream.SlotName()},
      {"retained_bytes", report.retained_bytes},
      {"waits_for", report.waits_for.empty() || stream.is_paused ? Json() : Json(report.waits_for)},
      {"tables",
       ToJsonArray(members,
                   [&](const LiveMember& each) { return MemberJson(call, each, report); })},
      {"left_out", is_whole ? ToJsonArray(report.left_out, left_out_json) : JsonArray()},
      {"error", is_failing ? Json(error.text) : Json()},
      {"error_parts", PartsOf(error)}};
}

Result<std::vector<LiveMember>> LiveMembersOf(const Call& call, const Definition& stream) {
  return LiveMembers(call, FIRN_TRY(call.services.postgres_streams.MembersOf(stream)));
}

Result<JsonObject> WholeJson(const Call& call, const Definition& stream) {
  return DefinitionJson(call, stream, FIRN_TRY(LiveMembersOf(call, stream)), true);
}

Reply WithNotices(JsonObject json, std::span<const Message> notices) {
  json["notices"] = ToJsonArray(notices, [](const Message& each) { return each.text; });
  return http::JsonResponse(json);
}

// Of the option "tables". Each may be named as it is here or at the source.
Result<std::vector<std::string>> ChosenTableIds(const Call& call, const Definition& stream,
                                                const Json& options) {
  const std::vector<LiveMember> members = FIRN_TRY(LiveMembersOf(call, stream));
  std::vector<std::string> ids;
  for (const std::string& name : FIRN_TRY(GetOptionalList(options, "tables", As<std::string>))) {
    const auto found = std::ranges::find_if(members, [&](const LiveMember& each) {
      return name == each.table.name.name || name == each.table.name.AsWritten() ||
             name == each.Source() || name == pgstream::CopyNameOf(each.member.source);
    });
    if (found == members.end())
      return Invalid("the stream has no table {}; `firn stream show {}` lists them", name,
                     stream.name);
    ids.push_back(found->table.id);
  }
  return ids;
}

// The check of a request, for work on several threads.
pgstream::Wanted WantedBy(const Call& call) {
  return [&call, mutex = std::make_shared<std::mutex>()] {
    const std::scoped_lock lock(*mutex);
    return CheckWanted(call);
  };
}

}  // namespace

Result<JsonArray> PostgresStreamsJson(const Call& call, std::string_view table_id) {
  JsonArray streams;
  for (const Definition& stream : FIRN_TRY(call.services.postgres_streams.List())) {
    if (stream.space.bucket != call.space().bucket) continue;
    std::vector<pgstream::Member> all;
    if (table_id.empty() ||
        FIRN_TRY(pgstream::Member::Exists(call.database(), stream.id, table_id)))
      all = FIRN_TRY(call.services.postgres_streams.MembersOf(stream));
    std::erase_if(all, [&](const pgstream::Member& each) {
      return !table_id.empty() && each.table_id != table_id;
    });
    std::vector<LiveMember> members;
    for (LiveMember& each : FIRN_TRY(LiveMembers(call, std::move(all)))) {
      if (FIRN_TRY(MayInspect(call, each.table))) members.push_back(std::move(each));
    }
    const bool manages = FIRN_TRY(call.May(kToManageStreams, stream.space));
    if (!members.empty() || (manages && table_id.empty()))
      streams.emplace_back(FIRN_TRY(DefinitionJson(call, stream, members, manages)));
  }
  return streams;
}

Result<std::optional<Definition>> ManagedPostgresStream(const Call& call) {
  for (Definition& stream : FIRN_TRY(call.services.postgres_streams.List())) {
    if (stream.space.bucket != call.space().bucket || stream.name != call.id) continue;
    // The refusal must not name its namespace.
    if (!FIRN_TRY(call.May(kToManageStreams, stream.space))) return std::nullopt;
    FIRN_TRY(call.authorizer.Permit(kToManageStreams, stream.space));
    call.authorizer.Note("stream", stream.name);
    return std::move(stream);
  }
  return std::nullopt;
}

Reply FollowDatabase(const Call& call) {
  FIRN_TRY(call.authorizer.Permit("firn:CallOut"));
  FIRN_TRY(call.FindBucket());
  const Json json = FIRN_TRY(OptionsOf(
      call, {"name", "postgres", "settings", "tables", "commit_every", "format_version"}));
  Definition stream{.name = FIRN_TRY(Get<std::string>(json, "name")), .space = call.space()};
  stream.tables = FIRN_TRY(GetOr<std::string>(json, "tables", ""));
  stream.interval_ms = FIRN_TRY(DurationOf(json, "commit_every")).value_or(kUsualFollowMs);
  stream.format_version = FIRN_TRY(GetOr(json, "format_version", 2));
  if (stream.format_version != 2 && stream.format_version != 3)
    return Invalid("--format-version may be 2 or 3");
  Properties connection =
      FIRN_TRY(Get<std::string>(json, "postgres").and_then(pgstream::ParseConnection));
  connection.merge(FIRN_TRY(GetOr(json, "settings", Properties())));
  call.authorizer.Note("stream", stream.name);
  call.authorizer.Note("source", pgstream::LabelOf(connection));
  const std::vector<Message> notices =
      FIRN_TRY(call.services.postgres_streams.Add(stream, connection, WantedBy(call)));
  FIRN_TRY(SaveRecords(call.services));
  return WithNotices(FIRN_TRY(WholeJson(call, stream)), notices);
}

Reply PausePostgresStream(const Call& call, const Definition& stream) {
  return http::JsonResponse(
      FIRN_TRY(WholeJson(call, FIRN_TRY(call.services.postgres_streams.Pause(stream)))));
}

Reply ResumePostgresStream(const Call& call, const Definition& stream) {
  const Json options = FIRN_TRY(OptionsOf(call, {"tables"}));
  const std::vector<std::string> ids = FIRN_TRY(ChosenTableIds(call, stream, options));
  if (!ids.empty()) call.authorizer.Note("tables", options.at("tables"));
  const Definition resumed =
      FIRN_TRY(call.services.postgres_streams.Resume(stream, ids, call.authorizer.actor()));
  return http::JsonResponse(FIRN_TRY(WholeJson(call, resumed)));
}

Reply RemovePostgresStream(const Call& call, const Definition& stream) {
  JsonObject json = FIRN_TRY(WholeJson(call, stream));
  json["state"] = "removed";
  const bool is_forced = call.request.query.Get("force") == "true";
  return WithNotices(std::move(json), FIRN_TRY(call.services.postgres_streams.Remove(
                                          stream, is_forced, WantedBy(call))));
}

Reply VerifyStream(const Call& call) {
  const std::optional<Definition> stream = FIRN_TRY(ManagedPostgresStream(call));
  if (!stream) {
    FIRN_TRY(call.authorizer.Permit(kToManageStreams, call.space()));
    return NotFound("there is no stream '{}' that follows a database; only those can be verified",
                    call.id);
  }
  const std::vector<std::string> ids =
      FIRN_TRY(ChosenTableIds(call, *stream, FIRN_TRY(OptionsOf(call, {"tables"}))));
  const auto verification =
      FIRN_TRY(call.services.postgres_streams.Verify(*stream, ids, WantedBy(call)));
  const auto tally_json = [](const pgstream::Tally& tally) {
    return JsonObject{{"rows", tally.rows}, {"checksum", fmt::format("{:016x}", tally.checksum)}};
  };
  JsonArray tables;
  for (const pgstream::Comparison& each : verification.tables) {
    const bool is_compared = each.obstacle.empty();
    tables.emplace_back(JsonObject{
        {"table", FIRN_TRY(call.catalog().tables.FindById(each.member.table_id)).name.AsWritten()},
        {"agrees", each.Agrees()},
        {"obstacle", is_compared ? Json() : Json(each.obstacle)},
        {"here", is_compared ? Json(tally_json(each.own)) : Json()},
        {"at_source", is_compared ? Json(tally_json(each.source)) : Json()}});
  }
  const bool agrees = std::ranges::all_of(verification.tables, &pgstream::Comparison::Agrees);
  call.authorizer.Note("agrees", agrees);
  return http::JsonResponse(JsonObject{{"name", stream->name},
                                       {"position", pgstream::FormatLsn(verification.position)},
                                       {"agrees", agrees},
                                       {"tables", std::move(tables)}});
}

}  // namespace firn::api::own

#include "api/firn/handlers.h"
#include "api/firn/views.h"

namespace firn::api::own {
namespace {

JsonObject ActivityJson(int32_t number, const sql::Activity& session) {
  return {{"number", number},
          {"user", session.user},
          {"protocol", session.protocol},
          {"peer", session.peer},
          {"bucket", session.bucket},
          {"opened_at", FormatIsoTime(session.opened_ms)},
          {"state", session.state},
          {"since", FormatIsoTime(session.since_ms)},
          {"transaction_since", DueJson(session.transaction_ms)}};
}

}  // namespace

Reply OpenSqlSession(const Call& call) {
  const std::string id = FIRN_TRY(call.services.kept_sessions.Open(
      call.principal(), call.space().bucket, call.authorizer.actor().address));
  return http::JsonResponse(JsonObject{{"session", id}});
}

Reply ShowSqlSession(const Call& call) {
  const std::shared_ptr<sql::Session> session =
      FIRN_TRY(call.services.kept_sessions.Take(call.principal(), call.space().bucket, call.id));
  return http::JsonResponse(
      JsonObject{{"in_transaction", session->phase() != sql::Session::Phase::kIdle}});
}

Reply CloseSqlSession(const Call& call) {
  FIRN_TRY(call.services.kept_sessions.Close(call.principal(), call.space().bucket, call.id));
  return NoContent();
}

Reply ListSessions(const Call& call) {
  JsonArray sessions;
  for (const auto& [number, session] : call.services.sessions.List())
    sessions.emplace_back(ActivityJson(number, session));
  return http::JsonResponse(JsonObject{{"sessions", std::move(sessions)}});
}

Reply EndSession(const Call& call) {
  const int64_t number = ParseInt(call.id).value_or(-1);
  FIRN_TRY(call.services.sessions.End(std::in_range<int32_t>(number) ? static_cast<int32_t>(number)
                                                                     : -1));
  call.authorizer.Note("session", call.id);
  return NoContent();
}

}  // namespace firn::api::own

#include "api/iceberg_rest/handlers.h"
#include "base/digest.h"
#include "base/log.h"

namespace firn::api::iceberg_rest {
namespace {

std::string HashOf(const Call& call) {
  std::string text = call.request.method + ' ' + call.request.path;
  for (const auto& [name, value] : call.request.query.items())
    text += fmt::format("&{}={}", name, value);
  return Sha256Hex(text + '\n' + call.body);
}

std::string IdempotencyKeyOf(const Call& call) {
  const std::string_view key = call.request.headers.Get("idempotency-key");
  const access::Principal& principal = call.principal();
  const std::string caller = principal.id.empty() ? "oidc " + principal.name : principal.id;
  return key.empty() ? "" : Sha256Hex(fmt::format("{}\n{}", caller, key));
}

Failure Unfinished() {
  return OutcomeUnknown(
      "the first request with this Idempotency-Key was cut off or is under way on another server, "
      "and may have had its effect; look, and use a new key to try again");
}

// The folder of the table or view that a reply shows. Empty for a staged one.
std::string IdIn(const Call& call, const http::Response& reply) {
  const std::string uri =
      Get<std::string>(ParseJson(reply.body).value_or(Json()), "metadata-location").value_or("");
  return call.warehouse().PlaceOf(uri).value_or(table::TablePath()).table_id;
}

}  // namespace

std::string ReceiptOf(const Call& call) {
  const std::string key = IdempotencyKeyOf(call);
  return key.empty() ? "" : Sha256Hex(key + HashOf(call));
}

Reply RunOnce(const Call& call, Handler run, Handler again) {
  const std::string key = IdempotencyKeyOf(call);
  if (key.empty()) return run(call);
  catalog::Replies& replies = call.catalog().replies;
  const KeyLock lock = replies.Lock(key);
  const std::string request = HashOf(call);
  if (const std::optional<catalog::StoredReply> stored = FIRN_TRY(replies.Find(key))) {
    if (stored->request != request) {
      return Coded(
          "UnprocessableEntity",
          Invalid("this Idempotency-Key was used for another request; send a new key with each"));
    }
    if (stored->status == 0) return Unfinished();
    if (stored->status < 300 && again != nullptr) {
      Call resent = call;
      resent.id = stored->body;
      return again(resent);
    }
    // Nothing happens this time, and the same caller has had this reply before.
    call.authorizer.Forget();
    call.authorizer.PermitAnyone();
    return stored->body.empty() ? http::Response{stored->status}
                                : http::JsonTextResponse(stored->body, stored->status);
  }

  // The key is the caller's own, so it is recorded whatever the handler is permitted.
  if (again != run) {
    const WriteBarrier lifted = WriteBarrier::Lifted();
    if (!FIRN_TRY(replies.Begin(key, request))) return Unfinished();
  }
  Reply reply = run(call);
  if (const Status asked = WriteBarrier::Check(); reply && !asked) reply = Failure(asked.error());
  const WriteBarrier lifted = WriteBarrier::Lifted();
  const http::Response refusal = reply ? http::Response() : ErrorResponse(reply.error());
  const http::Response& sent = reply ? *reply : refusal;
  // A denial is not final, since grants change and locks end.
  if (Is(reply, ErrorKind::kUnavailable) || Is(reply, ErrorKind::kForbidden)) {
    LogIfFailed("freeing an idempotency key", replies.Forget(key));
  } else if (sent.status < 500) {
    // A success that can be made again is not stored, as it may hold keys.
    std::string body = reply && again != nullptr ? "" : sent.body;
    if (reply && again != nullptr && again != run) body = IdIn(call, sent);
    LogIfFailed("storing a reply", replies.Save(key, {request, sent.status, body}));
  }
  return reply;
}

}  // namespace firn::api::iceberg_rest

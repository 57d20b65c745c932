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

}  // namespace

std::string IdempotencyKeyOf(const Call& call) {
  const std::string_view key = call.request.headers.Get("idempotency-key");
  return key.empty() ? "" : Sha256Hex(fmt::format("{}\n{}", call.principal.name, key));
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
    if (stored->status == 0) {
      return OutcomeUnknown(
          "the first request with this Idempotency-Key was cut off, and may have had its "
          "effect; look, and use a new key to try again");
    }
    if (stored->status < 300 && again != nullptr) return again(call);
    return stored->body.empty() ? http::Response{stored->status}
                                : http::JsonTextResponse(stored->body, stored->status);
  }

  if (again != run) FIRN_TRY(replies.Save(key, {request}));
  Reply reply = run(call);
  const http::Response refusal = reply ? http::Response() : ErrorResponse(reply.error());
  const http::Response& sent = reply ? *reply : refusal;
  if (sent.status < 500) {
    // A success that can be made again is not stored, as it may hold keys.
    LogIfFailed("storing a reply", replies.Save(key, {request, sent.status,
                                                      reply && again != nullptr ? "" : sent.body}));
  } else if (Is(reply, ErrorKind::kUnavailable)) {
    LogIfFailed("freeing an idempotency key", replies.Forget(key));
  }
  return reply;
}

}  // namespace firn::api::iceberg_rest

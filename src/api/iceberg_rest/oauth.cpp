#include "access/sign_in_codes.h"
#include "api/iceberg_rest/handlers.h"
#include "http/request_id.h"

namespace firn::api::iceberg_rest {
namespace {

constexpr int64_t kMaxFormBytes = 64 * kKiB;

Result<access::Principal> ByBasicHeader(const access::Keyring& keyring, std::string_view encoded) {
  const std::string pair = FromBase64(Trim(encoded)).value_or("");
  const auto [id, secret] = Cut(pair, ':');
  Result<access::Principal> as_sent = keyring.CheckSecret({std::string(id), std::string(secret)});
  if (as_sent) return as_sent;
  // The RFC has both halves form-encoded first, but not every client does so.
  return keyring.CheckSecret({PercentDecode(id, Plus::kSpace).value_or(""),
                              PercentDecode(secret, Plus::kSpace).value_or("")});
}

Result<http::Fields> ReadOAuthForm(const http::Request& request) {
  return http::ParseQuery(FIRN_TRY(request.ReadBody(kMaxFormBytes)));
}

access::Actor ActorOf(const access::Principal& principal, const http::Request& request) {
  return {principal.name, principal.access_key, std::string(request.peer), "iceberg"};
}

Result<access::Principal> Identify(const Services& services, const http::Request& request) {
  const access::Keyring& keyring = services.keyring;
  http::Fields form = FIRN_TRY(ReadOAuthForm(request));
  for (const auto& [name, value] : request.query.items()) form.Add(name, value);
  const std::string_view grant = form.Get("grant_type");
  if (grant == "authorization_code")
    return access::RedeemSignInCode(services.catalog.context.database, keyring, form.Get("code"));
  const bool exchanges = grant == "urn:ietf:params:oauth:grant-type:token-exchange";
  if (!exchanges && grant != "client_credentials") {
    return Coded("unsupported_grant_type",
                 Invalid("grant_type is '{}'; use client_credentials", grant));
  }
  const auto [scheme, encoded] = Cut(request.headers.Get("authorization"), ' ');
  if (EqualsIgnoringCase(scheme, "basic")) return ByBasicHeader(keyring, encoded);
  // Only after that: Java sends its keys along with a token that has expired.
  if (exchanges) return keyring.CheckToken(form.Get("subject_token"));
  if (!form.Has("client_id")) {
    return Unauthenticated("client_id is missing; write the credential as ACCESS_KEY:SECRET_KEY");
  }
  return keyring.CheckSecret(
      {std::string(form.Get("client_id")), std::string(form.Get("client_secret"))});
}

// Holding the token is proof enough, and one that works no longer needs no revoking.
Status SignOut(const Services& services, const http::Request& request) {
  const http::Fields form = FIRN_TRY(ReadOAuthForm(request));
  const std::string_view token = Trim(form.Get("token"));
  if (token.empty()) return Invalid("the form has no token");
  if (token.contains('.') || token.contains(':')) {
    return Coded("unsupported_token_type",
                 Invalid("firn revokes only its own tokens; end keys with `firn user revoke`, and "
                         "an issuer's token at the issuer"));
  }
  if (const auto principal = FIRN_TRY(services.keyring.EndSession(token))) {
    const access::AuditEntry entry{ActorOf(*principal, request), "firn:SignOut"};
    services.catalog.audit.Record({&entry, 1});
  }
  return {};
}

http::Response OAuthError(const Error& error) {
  const int status = http::StatusOf(error.kind);
  if (status >= 500) return ErrorResponse(error);
  std::string_view code = status == 401 ? "invalid_client" : "invalid_request";
  if (error.code.starts_with("unsupported_")) code = error.code;
  return http::JsonResponse(JsonObject{{"error", code},
                                       {"error_description", RepairUtf8(error.message)},
                                       {"request_id", http::RequestId()}},
                            status);
}

}  // namespace

http::Response IssueToken(const Services& services, const http::Request& request) {
  const Result<access::Principal> principal = Identify(services, request);
  if (!principal) {
    AuditFailedSignIn(services, request.peer, "iceberg", principal.error());
    return OAuthError(principal.error());
  }
  const auto turn = services.throttle.Admit(*principal);
  if (!turn) {
    services.catalog.audit.Count({ActorOf(*principal, request), "firn:Throttle", access::kDenied});
    return ErrorResponse(turn.error());
  }
  http::Response response = http::JsonResponse(
      JsonObject{{"access_token",
                  services.keyring.IssueToken(*principal, services.identity.token_lifetime_ms)},
                 {"token_type", "bearer"},
                 {"expires_in", services.identity.token_lifetime_ms / kSecondMs},
                 {"issued_token_type", "urn:ietf:params:oauth:token-type:access_token"}});
  response.headers.Add("Cache-Control", "no-store");
  return response;
}

http::Response RevokeToken(const Services& services, const http::Request& request) {
  const Status ended = SignOut(services, request);
  return ended ? http::JsonResponse(JsonObject()) : OAuthError(ended.error());
}

}  // namespace firn::api::iceberg_rest

#include "access/authenticate.h"

#include "access/sigv4.h"
#include "base/digest.h"
#include "base/text.h"
#include "http/form.h"

namespace firn::access {

Result<Authenticated> Authenticate(const Keyring& keyring, const http::Request& request,
                                   int64_t body_limit) {
  Authenticated caller;
  const auto [scheme, token] = Cut(request.headers.Get("authorization"), ' ');
  if (EqualsIgnoringCase(scheme, "bearer")) {
    // A client that is set up once, as MCP's are, cannot renew a token, and gives the keys instead.
    const auto [key, secret] = Cut(Trim(token), ':');
    if (!secret.empty()) {
      caller.principal = FIRN_TRY(keyring.CheckSecret({std::string(key), std::string(secret)}));
    } else {
      caller.principal = FIRN_TRY(key.contains('.') ? keyring.CheckIssuerToken(std::string(key))
                                                    : keyring.CheckToken(key));
    }
    if (!http::IsForm(request)) caller.body = FIRN_TRY(request.ReadBody(body_limit));
    return caller;
  }
  const std::optional<Signature> signature = FIRN_TRY(Signature::Of(request));
  if (!signature) {
    return Unauthenticated(
        "the request has no credentials; give the client the credential ACCESS_KEY:SECRET_KEY, or "
        "sign with SigV4. `firn connect` prints working settings");
  }
  FIRN_TRY(keyring.FindSigner(signature->access_key, signature->session_token));
  caller.body = FIRN_TRY(request.ReadBody(body_limit));
  caller.principal =
      FIRN_TRY(Verify(keyring, request, *signature, Sha256Hex(caller.body))).principal;
  return caller;
}

}  // namespace firn::access

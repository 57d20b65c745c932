#include "api/postgres/sign_in.h"

#include "base/ids.h"
#include "base/text.h"
#include "pgwire/messages.h"
#include "pgwire/scram.h"

namespace firn::api::postgres {
namespace {

enum class Challenge : int32_t { kPassword = 3, kSasl = 10, kSaslContinue = 11, kSaslFinal = 12 };

std::string Challenging(Challenge challenge, std::string_view data) {
  return pgwire::Framed('R', BigEndian(std::to_underlying(challenge)).append(data));
}

Result<std::string> AskClient(Link& link, Challenge challenge, std::string_view data) {
  link.Hold(Challenging(challenge, data));
  FIRN_TRY(link.Flush());
  return link.ReadShort('p');
}

// The same whether or not there is such a user.
Failure WrongPassword(const std::string& user) {
  return Coded("WrongPassword",
               Unauthenticated(
                   "password authentication failed for user \"{}\"; the user is an access key or a "
                   "user's name, and the password its secret key. `firn connect psql` prints both",
                   user));
}

Result<Credential> SignInWithScram(Link& link, const std::string& user,
                                   std::vector<access::Signer> signers) {
  const std::string first =
      FIRN_TRY(AskClient(link, Challenge::kSasl, std::string(pgwire::kScramName) + '\0' + '\0'));
  pgwire::Fields fields(first);
  if (FIRN_TRY(fields.Text()) != pgwire::kScramName)
    return pgwire::Malformed("it picks a mechanism that was not offered");
  pgwire::Scram scram(Base64(SecretBytes(18)), SecretBytes(16));
  const std::string answer = FIRN_TRY(scram.Start(FIRN_TRY(fields.Value()).value_or("")));
  FIRN_TRY(scram.TakeProof(FIRN_TRY(AskClient(link, Challenge::kSaslContinue, answer))));
  // So that an unknown user takes as long to refuse.
  if (signers.empty()) signers.push_back({.secret_key = Hex(SecretBytes(32))});
  for (const access::Signer& signer : signers) {
    const std::optional<std::string> last = scram.Verify(signer.secret_key);
    if (!last) continue;
    link.Hold(Challenging(Challenge::kSaslFinal, *last));
    return Credential{signer.principal.access_key};
  }
  return WrongPassword(user);
}

}  // namespace

Result<access::Principal> Credential::Check(const access::Keyring& keyring) const {
  if (access_key.empty()) return keyring.CheckIssuerToken(issuer_token);
  return FIRN_TRY(keyring.FindSigner(access_key, "")).principal;
}

Result<Credential> SignIn(Link& link, const access::Keyring& keyring, const std::string& user) {
  Result<access::Signer> of_key = keyring.FindSigner(user, "");
  if (!Is(of_key, ErrorKind::kUnauthenticated))
    return SignInWithScram(link, user, {FIRN_TRY(std::move(of_key))});
  std::vector<access::Signer> signers = FIRN_TRY(keyring.SignersOf(user));
  // A token cannot be proved without showing it, so that is only for TLS.
  if (!keyring.HasIssuer() || !link.socket().is_secure())
    return SignInWithScram(link, user, std::move(signers));
  const std::string password =
      FIRN_TRY(pgwire::ReadText(FIRN_TRY(AskClient(link, Challenge::kPassword, ""))));
  for (const access::Signer& signer : signers) {
    if (keyring.CheckSecret({signer.principal.access_key, password}))
      return Credential{signer.principal.access_key};
  }
  if (std::ranges::count(password, '.') != 2) return WrongPassword(user);
  const std::string owner = FIRN_TRY(keyring.CheckIssuerToken(password)).name;
  if (owner != user) return Unauthenticated("the token is for '{}'; give that as the user", owner);
  return Credential{.issuer_token = password};
}

}  // namespace firn::api::postgres

#include "access/sign_in_codes.h"

#include "base/digest.h"
#include "base/ids.h"
#include "base/text.h"

namespace firn::access {

Result<std::string> IssueSignInCode(db::Database& database, const Clock& clock,
                                    std::string_view access_key) {
  if (access_key.empty())
    return Invalid("a sign-in link needs a user with keys; sign in with your issuer's token");
  std::string code = Base64Url(SecretBytes(24));
  FIRN_TRY(database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute("DELETE FROM sign_in_codes WHERE expires_ms <= ?", {clock.NowMs()}));
    FIRN_TRY(session.Execute("INSERT INTO sign_in_codes VALUES (?, ?, ?)",
                             {Sha256Hex(code), access_key, clock.NowMs() + kSignInCodeMs}));
    return {};
  }));
  return code;
}

Result<Principal> RedeemSignInCode(db::Database& database, const Keyring& keyring,
                                   std::string_view code) {
  const std::string hash = Sha256Hex(code);
  // Read first, so that a stranger causes no write.
  const auto row = FIRN_TRY(
      database.QueryOne("SELECT access_key FROM sign_in_codes WHERE sha256 = ? AND expires_ms > ?",
                        {hash, keyring.clock().NowMs()}));
  if (!row || FIRN_TRY(database.Execute("DELETE FROM sign_in_codes WHERE sha256 = ?", {hash})) == 0)
    return Unauthenticated(
        "the sign-in link has been used or has expired; `firn ui` prints another");
  return FIRN_TRY(keyring.FindSigner(row->Text(0), "")).principal;
}

}  // namespace firn::access

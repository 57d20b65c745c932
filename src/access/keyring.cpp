#include "access/keyring.h"

#include <algorithm>

#include "access/schema.h"
#include "base/digest.h"
#include "base/ids.h"
#include "base/text.h"

namespace firn::access {
namespace {

constexpr std::string_view kBearer = "bearer token";
constexpr std::string_view kSession = "session token";

std::string SecretPurpose(std::string_view access_key) {
  return fmt::format("secret of {}", access_key);
}

JsonObject ClaimsOf(const Principal& principal, int64_t expires_ms) {
  JsonObject claims{{"key", principal.access_key}, {"expires", expires_ms}};
  if (!principal.session_id.empty()) claims["session"] = principal.session_id;
  return claims;
}

// Keys travel in "id:secret" pairs, forms and signature headers, which not every client escapes.
Status CheckSpelling(const KeyPair& keys) {
  if (keys.access_key.size() < 3 || keys.access_key.size() > 128 ||
      PercentEncode(keys.access_key, "@") != keys.access_key) {
    return Invalid("an access key needs 3 to 128 letters, digits or characters of -._~@");
  }
  if (SplitAccessKey(keys.access_key).second != KeyScope::kFull)
    return Invalid("an access key cannot end in .read-only or .no-drop, as scoped keys do");
  const auto visible = [](char c) { return c > ' ' && c < 0x7f; };
  if (keys.secret_key.empty() || keys.secret_key.size() > 256 ||
      !std::ranges::all_of(keys.secret_key, visible)) {
    return Invalid("a secret key needs 1 to 256 visible ASCII characters, and no spaces");
  }
  return {};
}

}  // namespace

KeyPair KeyPair::Generate() {
  const std::string digits = Hex(SecretBytes(28));
  return {"FIRN" + Upper(digits.substr(0, 16)), digits.substr(16)};
}

Result<std::unique_ptr<Keyring>> Keyring::Open(db::Database& database, const Clock& clock,
                                               std::string master_key,
                                               const IssuerOptions& issuer) {
  FIRN_TRY(MigrateAccess(database));
  auto keyring = std::make_unique<Keyring>(database, clock, std::move(master_key));
  if (!issuer.url.empty()) keyring->issuer_.emplace(issuer, clock);
  return keyring;
}

Result<std::optional<KeyPair>> Keyring::RootKeys() const {
  const auto row =
      FIRN_TRY(database_.QueryOne("SELECT access_key, sealed_secret FROM access_keys WHERE "
                                  "principal = ? AND expires_ms IS NULL",
                                  {kRoot}));
  if (!row) return std::nullopt;
  std::string secret = FIRN_TRY(OpenSecret(row->Text(0), row->Text(1)));
  return KeyPair{row->Text(0), std::move(secret)};
}

Status Keyring::Rotate(std::string_view user_id, const KeyPair& keys, int64_t grace_ms,
                       std::optional<int64_t> expires_ms) {
  FIRN_TRY(CheckSpelling(keys));
  const std::string sealed = sealer_.Seal(SecretPurpose(keys.access_key), keys.secret_key);
  const int64_t now_ms = clock_.NowMs();
  const int64_t end_ms = After(now_ms, grace_ms);
  return database_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Execute("UPDATE access_keys SET expires_ms = ? WHERE principal = ? AND "
                        "COALESCE(expires_ms, ?) >= ?",
                        {end_ms, user_id, end_ms, end_ms}));
    FIRN_TRY(session.Execute("DELETE FROM access_keys WHERE expires_ms <= ?", {now_ms}));
    FIRN_TRY(session.Execute("INSERT INTO access_keys VALUES (?, ?, ?, ?, ?)",
                             {keys.access_key, user_id, sealed, now_ms, expires_ms}));
    return {};
  });
}

Status Keyring::Revoke(std::span<const KeyInfo> keys) {
  return database_.Write([&](db::Session& session) -> Status {
    for (const KeyInfo& key : keys)
      FIRN_TRY(session.Execute("DELETE FROM access_keys WHERE access_key = ?", {key.access_key}));
    return {};
  });
}

Result<std::vector<KeyInfo>> Keyring::KeysOf(std::string_view user_id) const {
  std::vector<KeyInfo> keys;
  for (const db::Row& row : FIRN_TRY(database_.Query(
           "SELECT access_key, created_ms, expires_ms FROM access_keys WHERE principal = ? "
           "ORDER BY created_ms",
           {user_id}))) {
    const int64_t expires_ms = row.OptionalInt(2).value_or(kNever);
    if (expires_ms > clock_.NowMs()) keys.push_back({row.Text(0), row.Int(1), expires_ms});
  }
  return keys;
}

Result<std::string> Keyring::OpenSecret(std::string_view access_key,
                                        std::string_view sealed) const {
  std::optional<std::string> secret = sealer_.Open(SecretPurpose(access_key), sealed);
  if (!secret) return Unauthenticated("key '{}' was stored under another master key", access_key);
  return *std::move(secret);
}

Result<std::vector<Signer>> Keyring::SignersOf(std::string_view name) const {
  std::vector<Signer> signers;
  const Result<Account> account = directory_.Find(name);
  if (Is(account, ErrorKind::kNotFound)) return signers;
  for (const KeyInfo& key : FIRN_TRY(KeysOf(FIRN_TRY(account).id)))
    signers.push_back(FIRN_TRY(FindKey(key.access_key)));
  return signers;
}

Result<Signer> Keyring::FindKey(std::string_view access_key, std::string_view session_id) const {
  const auto [own_key, scope] = SplitAccessKey(access_key);
  const auto row = FIRN_TRY(
      database_.QueryOne("SELECT principal, sealed_secret, name, expires_ms, "
                         "(SELECT 1 FROM ended_sessions WHERE ended_sessions.id = ?) "
                         "FROM access_keys JOIN accounts ON id = principal WHERE access_key = ?",
                         {session_id, own_key}));
  if (!row || row->OptionalInt(3).value_or(kNever) <= clock_.NowMs()) {
    return Coded("InvalidAccessKeyId",
                 Unauthenticated("the access key is unknown, or has been revoked; `firn connect` "
                                 "prints working settings"));
  }
  if (row->Int(4) != 0)
    return Coded("InvalidToken", Unauthenticated("the session has been signed out; sign in again"));
  std::string secret = FIRN_TRY(OpenSecret(own_key, row->Text(1)));
  // Under the master key, so that the holder cannot test guesses at a weak secret.
  if (scope != KeyScope::kFull)
    secret = Hex(sealer_.Derive(fmt::format("scoped key {}:{}", access_key, secret)));
  return Signer{{.name = row->Text(2),
                 .id = row->Text(0),
                 .access_key = std::string(access_key),
                 .session_id = std::string(session_id)},
                std::move(secret)};
}

// A session is named for its first token: by the bytes, which have more than one spelling.
Result<Signer> Keyring::FindKeyOfToken(std::string_view token, const Json& claims) const {
  std::optional<std::string> session_id = FIRN_TRY(GetOptional<std::string>(claims, "session"));
  if (!session_id) session_id = Sha256Hex(FromBase64Url(token).value_or(""));
  return FindKey(FIRN_TRY(Get<std::string>(claims, "key")), *session_id);
}

Result<KeyPair> Keyring::ScopedKeys(const Principal& principal, KeyScope scope) const {
  if (principal.access_key.empty())
    return Invalid("scoped keys need a user with keys, and an issuer's token has none");
  const auto [own_key, own_scope] = SplitAccessKey(principal.access_key);
  if (scope > own_scope) {
    return Forbidden("{} keys cannot give {} ones; use the user's own keys", NameOf(own_scope),
                     NameOf(scope));
  }
  std::string access_key = ScopedAccessKey(own_key, scope);
  Signer signer = FIRN_TRY(FindKey(access_key));
  return KeyPair{std::move(access_key), std::move(signer.secret_key)};
}

Result<Principal> Keyring::CheckSecret(const KeyPair& keys) const {
  Signer signer = FIRN_TRY(FindKey(keys.access_key));
  if (!SecretsEqual(Sha256Hex(signer.secret_key), Sha256Hex(keys.secret_key))) {
    return Unauthenticated("the secret key is wrong; `firn connect` prints working settings");
  }
  return std::move(signer.principal);
}

Result<Json> Keyring::OpenClaims(std::string_view purpose, std::string_view sealed,
                                 std::string_view remedy) const {
  const std::optional<std::string> text = sealer_.Open(purpose, sealed);
  if (!text) {
    return Coded("InvalidToken",
                 Unauthenticated("the {} is not this server's; {}", purpose, remedy));
  }
  Json claims = FIRN_TRY(ParseJson(*text));
  const int64_t expires_ms = FIRN_TRY(Get<int64_t>(claims, "expires"));
  if (clock_.NowMs() >= expires_ms) {
    return Coded("ExpiredToken", Unauthenticated("the {} expired at {}; {}", purpose,
                                                 FormatIsoTime(expires_ms), remedy));
  }
  return claims;
}

std::string Keyring::IssueToken(const Principal& principal, int64_t lifetime_ms) const {
  return sealer_.Seal(
      kBearer, Serialize(ClaimsOf(principal, clock_.NowMs() + lifetime_ms + kTokenLeewayMs)));
}

Result<std::optional<Principal>> Keyring::EndSession(std::string_view token) {
  const std::optional<std::string> claims = sealer_.Open(kBearer, token);
  if (!claims) return std::nullopt;
  const Result<Signer> signer = FindKeyOfToken(token, FIRN_TRY(ParseJson(*claims)));
  if (Is(signer, ErrorKind::kUnauthenticated)) return std::nullopt;
  Principal principal = FIRN_TRY(signer).principal;
  FIRN_TRY(database_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute(
        "DELETE FROM ended_sessions WHERE access_key NOT IN (SELECT access_key FROM access_keys)"));
    FIRN_TRY(session.Execute("INSERT INTO ended_sessions VALUES (?, ?) ON CONFLICT DO NOTHING",
                             {principal.session_id, SplitAccessKey(principal.access_key).first}));
    return {};
  }));
  return principal;
}

Result<Principal> Keyring::CheckToken(std::string_view token) const {
  const Json claims = FIRN_TRY(OpenClaims(kBearer, token, "ask for a new one"));
  return FIRN_TRY(FindKeyOfToken(token, claims)).principal;
}

Result<Principal> Keyring::CheckIssuerToken(const std::string& token) const {
  if (issuer_) return Resolve(FIRN_TRY(issuer_->Identify(token)));
  return Coded("InvalidToken", Unauthenticated("the bearer token is not this server's, and it has "
                                               "no --oidc-issuer; ask for a new one"));
}

Result<Principal> Keyring::Resolve(Principal claimed) const {
  const Result<Account> account = directory_.Find(claimed.name);
  claimed.id.clear();
  if (!Is(account, ErrorKind::kNotFound)) {
    // Else whoever can pick a name at the issuer could become root.
    if (FIRN_TRY(account).kind != Account::Kind::kOidcUser) {
      return Unauthenticated(
          "the token is for '{}', which here is a group or a user with keys; a user of the issuer "
          "is added with `firn user add --oidc`",
          claimed.name);
    }
    claimed.id = account->id;
  }
  // A token may claim hundreds, and vended keys carry them in a header.
  const std::vector<Account> groups = FIRN_TRY(directory_.GroupsOf(claimed));
  std::erase_if(claimed.claimed_groups, [&](const std::string& name) {
    return !std::ranges::contains(groups, name, &Account::name);
  });
  return claimed;
}

VendedKeys Keyring::Vend(const Principal& principal, std::string_view table_id,
                         int64_t lifetime_ms) const {
  VendedKeys vended{KeyPair::Generate(), "",
                    std::min(clock_.NowMs() + lifetime_ms, principal.expires_ms)};
  JsonObject claims = ClaimsOf(principal, vended.expires_ms);
  claims["table"] = table_id;
  claims["id"] = vended.keys.access_key;
  claims["secret"] = vended.keys.secret_key;
  if (principal.access_key.empty()) claims["user"] = ToJson(principal);
  vended.session_token = sealer_.Seal(kSession, Serialize(claims));
  return vended;
}

Result<Signer> Keyring::FindSigner(std::string_view access_key,
                                   std::string_view session_token) const {
  if (session_token.empty()) return FindKey(access_key);
  const Json claims =
      FIRN_TRY(OpenClaims(kSession, session_token, "load the table again to get fresh keys"));
  if (FIRN_TRY(Get<std::string>(claims, "id")) != access_key) {
    return Coded("InvalidToken",
                 Unauthenticated("the session token belongs to another access key"));
  }
  Signer signer;
  if (const Json* user = Find(claims, "user")) {
    signer.principal = FIRN_TRY(Resolve(FIRN_TRY(PrincipalFromJson(*user))));
  } else {
    const std::string session_id = FIRN_TRY(GetOr<std::string>(claims, "session", ""));
    signer = FIRN_TRY(FindKey(FIRN_TRY(Get<std::string>(claims, "key")), session_id));
  }
  signer.principal.only_table_id = FIRN_TRY(Get<std::string>(claims, "table"));
  signer.secret_key = FIRN_TRY(Get<std::string>(claims, "secret"));
  return signer;
}

}  // namespace firn::access

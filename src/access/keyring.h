#pragma once

#include <memory>
#include <optional>
#include <string>

#include "access/directory.h"
#include "access/issuer.h"
#include "base/sealer.h"

namespace firn::access {

// Clients renew a token just before its end, and a request with the old one may be under way.
inline constexpr int64_t kTokenLeewayMs = 5 * kSecondMs;

struct KeyPair {
  std::string access_key;
  std::string secret_key;

  static KeyPair Generate();
};

// All of a long-lived key but its secret.
struct KeyInfo {
  std::string access_key;
  int64_t created_ms = 0;
  int64_t expires_ms = kNever;
};

struct VendedKeys {
  KeyPair keys;
  std::string session_token;
  int64_t expires_ms = 0;
};

// A principal, and the secret with which its requests are signed.
struct Signer {
  Principal principal;
  std::string secret_key;
};

// Long-lived keys, kept sealed in the database; and the scoped keys, tokens and vended keys made
// from them, which are kept nowhere and end with their key, or with the issuer's token. Safe to
// share between threads.
class Keyring {
 public:
  // The database and the clock must outlive it.
  static Result<std::unique_ptr<Keyring>> Open(db::Database& database, const Clock& clock,
                                               std::string master_key,
                                               const IssuerOptions& issuer = {});
  Keyring(db::Database& database, const Clock& clock, std::string master_key)
      : database_(database), clock_(clock), sealer_(std::move(master_key)) {}

  const Clock& clock() const { return clock_; }
  const Sealer& sealer() const { return sealer_; }

  // Nothing before the first start has set them.
  Result<std::optional<KeyPair>> RootKeys() const;
  Status SetRootKeys(const KeyPair& keys) { return Rotate(kRoot, keys, 0); }

  // Gives a user these keys, and ends the older ones after `grace_ms`.
  Status Rotate(std::string_view user_id, const KeyPair& keys, int64_t grace_ms,
                std::optional<int64_t> expires_ms = {});
  Status Revoke(std::span<const KeyInfo> keys);
  // Those that still work, oldest first.
  Result<std::vector<KeyInfo>> KeysOf(std::string_view user_id) const;
  // The same with their secrets, by the user's name. None if there is no such user.
  Result<std::vector<Signer>> SignersOf(std::string_view name) const;
  bool HasIssuer() const { return issuer_.has_value(); }

  // These fail with kUnauthenticated.
  Result<Principal> CheckSecret(const KeyPair& keys) const;
  // One of firn's own.
  Result<Principal> CheckToken(std::string_view token) const;
  Result<Principal> CheckIssuerToken(const std::string& token) const;
  Result<Signer> FindSigner(std::string_view access_key, std::string_view session_token) const;

  // The principal's key, narrowed to `scope`. The secret tells nothing of the user's own.
  Result<KeyPair> ScopedKeys(const Principal& principal, KeyScope scope) const;

  // It continues the principal's session, or else starts one.
  std::string IssueToken(const Principal& principal, int64_t lifetime_ms) const;
  // Ends the session of a token, which may have expired, on every server. Returns whose it was, or
  // nothing if no session was left to end.
  Result<std::optional<Principal>> EndSession(std::string_view token);
  VendedKeys Vend(const Principal& principal, std::string_view table_id, int64_t lifetime_ms) const;

 private:
  Result<Signer> FindKey(std::string_view access_key, std::string_view session_id = "") const;
  Result<Signer> FindKeyOfToken(std::string_view token, const Json& claims) const;
  // Ties a name from the issuer to the directory as it is now.
  Result<Principal> Resolve(Principal claimed) const;
  Result<std::string> OpenSecret(std::string_view access_key, std::string_view sealed) const;
  Result<Json> OpenClaims(std::string_view purpose, std::string_view sealed,
                          std::string_view remedy) const;

  db::Database& database_;
  const Clock& clock_;
  const Sealer sealer_;
  const Directory directory_{database_, clock_};
  std::optional<Issuer> issuer_;
};

}  // namespace firn::access

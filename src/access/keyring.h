#pragma once

#include <memory>
#include <optional>
#include <string>

#include "access/principal.h"
#include "access/sealer.h"
#include "base/clock.h"
#include "base/json.h"
#include "db/database.h"

namespace firn::access {

// Clients renew a token just before its end, and a request with the old one may be under way.
inline constexpr int64_t kTokenLeewayMs = 5 * kSecondMs;

struct KeyPair {
  std::string access_key;
  std::string secret_key;

  static KeyPair Generate();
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

// Long-lived keys, kept sealed in the database; and the tokens and vended keys made from them,
// which are kept nowhere and end with their key. Safe to share between threads.
class Keyring {
 public:
  // The database and the clock must outlive it.
  static Result<std::unique_ptr<Keyring>> Open(db::Database& database, const Clock& clock,
                                               std::string master_key);
  Keyring(db::Database& database, const Clock& clock, std::string master_key)
      : database_(database), clock_(clock), sealer_(std::move(master_key)) {}

  const Clock& clock() const { return clock_; }
  const Sealer& sealer() const { return sealer_; }

  // Nothing before the first start has set them.
  Result<std::optional<KeyPair>> RootKeys() const;
  Status SetRootKeys(const KeyPair& keys);

  // These fail with kUnauthenticated.
  Result<Principal> CheckSecret(const KeyPair& keys) const;
  Result<Principal> CheckToken(std::string_view token) const;
  Result<Signer> FindSigner(std::string_view access_key, std::string_view session_token) const;

  std::string IssueToken(const Principal& principal, int64_t lifetime_ms) const;
  VendedKeys Vend(const Principal& principal, std::string_view table_id, int64_t lifetime_ms) const;

 private:
  Result<Signer> FindKey(std::string_view access_key) const;
  Result<std::string> OpenSecret(std::string_view access_key, std::string_view sealed) const;
  Result<Json> OpenClaims(std::string_view purpose, std::string_view sealed,
                          std::string_view remedy) const;

  db::Database& database_;
  const Clock& clock_;
  const Sealer sealer_;
};

}  // namespace firn::access

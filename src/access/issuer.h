#pragma once

#include <mutex>

#include "access/issuer_options.h"
#include "access/principal.h"

namespace firn::access {

// Checks the tokens of an OpenID Connect issuer against its JWKS. Safe to share between threads.
class Issuer {
 public:
  static Status CheckOptions(const IssuerOptions& options);
  // It asks nothing of the issuer until a token comes. `clock` must outlive it.
  Issuer(IssuerOptions options, const Clock& clock) : options_(std::move(options)), clock_(clock) {}

  // With the name, the claimed groups and the time at which the token ends.
  Result<Principal> Identify(const std::string& token) const;

 private:
  using Keys = std::shared_ptr<const JsonArray>;

  Result<Json> Fetch(const std::string& url) const;
  Result<Keys> FetchKeys() const;
  Result<Json> FindKey(const std::string& id) const;

  const IssuerOptions options_;
  const Clock& clock_;
  mutable std::mutex fetching_;
  mutable std::mutex mutex_;
  mutable Result<Keys> keys_ = nullptr;
  mutable std::optional<int64_t> fetched_ms_;
  mutable std::optional<int64_t> tried_ms_;
};

}  // namespace firn::access

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/result.h"

namespace firn::storage {

struct StoreKeys {
  std::string access_key;
  std::string secret_key;
  std::string session_token;
  int64_t expires_ms = 0;
};

// Keys for the S3 store itself, by the usual AWS settings. Safe to share between threads.
class KeySource {
 public:
  static std::unique_ptr<KeySource> Open();
  virtual ~KeySource() = default;

  virtual std::string Region() const = 0;
  virtual std::string Endpoint() const = 0;
  // The server's.
  virtual StoreKeys Own() const = 0;
  // From STS. They allow only what both the role and `policy` do.
  virtual Result<StoreKeys> AssumeRole(const std::string& role, const std::string& session_name,
                                       const std::string& policy, int64_t lifetime_ms) const = 0;
};

}  // namespace firn::storage

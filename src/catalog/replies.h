#pragma once

#include <optional>
#include <string>

#include "base/keyed.h"
#include "catalog/context.h"

namespace firn::catalog {

// What is promised to clients. Replies are kept twice as long.
inline constexpr int64_t kIdempotencyMinutes = 30;

struct StoredReply {
  std::string request;  // A hash of it.
  int status = 0;       // 0 while the outcome is not known.
  std::string body;
};

// The outcomes of requests that came with an idempotency key.
class Replies {
 public:
  explicit Replies(Context context) : context_(context) {}

  // Makes a resend wait for the first try.
  KeyLock Lock(const std::string& key) { return {locks_, key}; }
  Result<std::optional<StoredReply>> Find(std::string_view key) const;
  Status Save(std::string_view key, const StoredReply& reply);
  // Saves that the request has begun. False if it has on another server.
  Result<bool> Begin(std::string_view key, std::string_view request);
  Status Forget(std::string_view key);
  // A refusal may quote a path or a value.
  Status ForgetRefusals();

 private:
  Context context_;
  Keyed<std::mutex> locks_;
};

}  // namespace firn::catalog

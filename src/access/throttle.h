#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "access/principal.h"

namespace firn::access {

// The code of a refusal for too many requests.
inline constexpr std::string_view kSlowDown = "SlowDown";

struct Quota {
  int64_t per_second = 5000;
  int64_t at_once = 512;
};

// Holds each principal but root to a quota. Safe to share between threads, and must outlive what it
// hands out.
class Throttle {
 public:
  Throttle(const Clock& clock, Quota quota) : clock_(clock), quota_(quota) {}

  // The request counts as under way until the result is dropped.
  Result<std::shared_ptr<void>> Admit(const Principal& principal);

 private:
  // A leaky bucket, which holds a second's requests, in thousandths of one.
  struct Use {
    int64_t level = 0;
    int64_t at_ms = 0;
    int64_t under_way = 0;
  };

  const Clock& clock_;
  const Quota quota_;
  std::mutex mutex_;
  std::unordered_map<std::string, Use> uses_;
  int64_t tidied_ms_ = 0;
};

}  // namespace firn::access

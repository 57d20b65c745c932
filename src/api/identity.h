#pragma once

#include <string>

#include "base/clock.h"

namespace firn::api {

// What the server calls itself in ARNs, and how long what it issues lasts.
struct Identity {
  std::string region = "us-east-1";
  std::string account = "000000000000";
  int64_t vended_key_lifetime_ms = 12 * kHourMs;
  int64_t token_lifetime_ms = kHourMs;
};

}  // namespace firn::api

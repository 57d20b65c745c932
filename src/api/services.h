#pragma once

#include <string>

#include "access/keyring.h"
#include "catalog/catalog.h"
#include "http/message.h"
#include "maintenance/scheduler.h"

namespace firn::api {

inline constexpr std::string_view kRegion = "us-east-1";

// What the protocols call.
struct Services {
  catalog::Catalog& catalog;
  maintenance::Scheduler& scheduler;
  const access::Keyring& keyring;
  // Empty to use the host by which each client reached the server.
  std::string public_url;
  int64_t vended_key_lifetime_ms = 0;

  // Where this client should send its other requests.
  std::string UrlFor(const http::Request& request) const;
};

}  // namespace firn::api

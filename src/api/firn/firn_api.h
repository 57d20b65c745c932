#pragma once

#include "api/services.h"

namespace firn::api::own {

inline constexpr std::string_view kRoot = "/api/v1";
inline constexpr std::string_view kMetrics = "/metrics";

// firn's own API, for a request whose path starts with kRoot.
http::Response Handle(const Services& services, const http::Request& request);
http::Response HandleMetrics(const Services& services, const http::Request& request);
void AddRoutes(JsonArray& routes);

}  // namespace firn::api::own

#pragma once

#include "api/services.h"
#include "http/message.h"

namespace firn::api::mcp {

inline constexpr std::string_view kRoot = "/mcp";

// The Model Context Protocol over streamable HTTP. It keeps no sessions: each request stands alone.
http::Response Handle(const Services& services, const http::Request& request);
void AddRoutes(JsonArray& routes);

}  // namespace firn::api::mcp

#pragma once

#include "api/services.h"

namespace firn::api::iceberg_rest {

inline constexpr std::string_view kRoot = "/iceberg";

// The Iceberg REST catalog, for a request whose path starts with kRoot.
http::Response Handle(const Services& services, const http::Request& request);
void AddRoutes(JsonArray& routes);

}  // namespace firn::api::iceberg_rest

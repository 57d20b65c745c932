#pragma once

#include "api/services.h"

namespace firn::api::s3tables {

// Whether the method and path are those of an operation.
bool Knows(const http::Request& request);

// The Amazon S3 Tables API.
http::Response Handle(const Services& services, const http::Request& request);
void AddRoutes(JsonArray& routes);

}  // namespace firn::api::s3tables

#pragma once

#include "access/sigv4.h"
#include "api/services.h"

namespace firn::api::s3 {

// Path-style S3, for a request that is signed for that service.
http::Response Handle(const Services& services, const http::Request& request,
                      const access::Signature& signature);

// In S3's XML form.
http::Response ErrorResponse(const Error& error, const http::Request& request);
void AddRoutes(JsonArray& routes);

}  // namespace firn::api::s3

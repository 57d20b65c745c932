#include "server/front_door.h"

#include "api/firn/firn_api.h"
#include "api/iceberg_rest/iceberg_rest.h"
#include "api/json_api.h"
#include "api/mcp/mcp.h"
#include "api/s3/s3_api.h"
#include "api/s3tables/s3tables.h"

namespace firn::server {
namespace {

bool IsUnder(std::string_view path, std::string_view root) {
  return Consume(path, root) && (path.empty() || path.starts_with('/'));
}

}  // namespace

http::Response Route(const api::Services& services, const http::Request& request) {
  const Result<std::optional<access::Signature>> signature = access::Signature::Of(request);
  if (signature && *signature && (*signature)->service == "s3") {
    return api::s3::Handle(services, request, **signature);
  }
  const std::string& path = request.path;
  if (IsUnder(path, api::iceberg_rest::kRoot)) return api::iceberg_rest::Handle(services, request);
  if (IsUnder(path, api::own::kRoot)) return api::own::Handle(services, request);
  if (path == api::mcp::kRoot || path == "/mcp/") return api::mcp::Handle(services, request);
  if (path == "/health") return http::JsonResponse(JsonObject{{"status", "ok"}});

  if (api::s3tables::Knows(request) ||
      (signature && *signature && (*signature)->service == "s3tables")) {
    return api::s3tables::Handle(services, request);
  }
  if (!signature) return api::s3::ErrorResponse(signature.error(), request);
  if (IsUnder(path, "/" + services.catalog.context.warehouse.bucket)) {
    const Failure refusal = Unauthenticated(
        "sign S3 requests with Signature Version 4; in boto3, Config(signature_version='s3v4')");
    api::AuditFailedSignIn(services, request, "s3", refusal.error());
    return api::s3::ErrorResponse(refusal.error(), request);
  }
  const Failure unknown = NotFound("firn serves nothing at {}; the Iceberg catalog's URI is {}{}",
                                   path, services.UrlFor(request), api::iceberg_rest::kRoot);
  return api::ErrorResponse(unknown.error());
}

}  // namespace firn::server

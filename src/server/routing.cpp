#include "server/routing.h"

#include "api/console.h"
#include "api/firn/firn_api.h"
#include "api/iceberg_rest/iceberg_rest.h"
#include "api/json_api.h"
#include "api/mcp/mcp.h"
#include "api/s3/s3_api.h"
#include "api/s3tables/s3tables.h"
#include "base/metrics.h"
#include "http/request_id.h"

namespace firn::server {
namespace {

bool IsUnder(std::string_view path, std::string_view root) {
  return Consume(path, root) && (path.empty() || path.starts_with('/'));
}

std::vector<metrics::Labels> Faults() {
  std::vector<metrics::Labels> series;
  for (const char* protocol : {"api", "iceberg", "s3", "s3tables"}) {
    for (const char* status : {"500", "503"})
      series.push_back({{"door", protocol}, {"status", status}});
  }
  return series;
}

const metrics::Counter kRequests("firn_requests_total", "Requests that have been answered.",
                                 Faults());
const metrics::Timer kRequestTime("firn_request_duration_seconds",
                                  "Until an answer was ready to be sent.", 0.001);

// With the name of the protocol that gave it.
using Answer = std::pair<std::string_view, http::Response>;

Answer Serve(const api::Services& services, const http::Request& request) {
  const Result<std::optional<access::Signature>> signature = access::Signature::Of(request);
  if (signature && *signature && (*signature)->service == "s3") {
    return {"s3", api::s3::Handle(services, request, **signature)};
  }
  const std::string& path = request.path;
  if (IsUnder(path, api::iceberg_rest::kRoot))
    return {"iceberg", api::iceberg_rest::Handle(services, request)};
  if (IsUnder(path, api::own::kRoot)) return {"api", api::own::Handle(services, request)};
  if (path == api::mcp::kRoot || path == "/mcp/")
    return {"mcp", api::mcp::Handle(services, request)};
  if (path == "/health") return {"health", http::JsonResponse(JsonObject{{"status", "ok"}})};
  if (path == api::own::kMetrics) return {"metrics", api::own::HandleMetrics(services, request)};
  if (IsUnder(path, api::console::kRoot) ||
      (path == "/" && request.headers.Get("accept").contains("text/html")))
    return {"console", api::console::Handle(request)};

  if (api::s3tables::Knows(request) ||
      (signature && *signature && (*signature)->service == "s3tables")) {
    return {"s3tables", api::s3tables::Handle(services, request)};
  }
  if (!signature) return {"s3", api::s3::ErrorResponse(signature.error(), request)};
  if (IsUnder(path, "/" + services.catalog.context.warehouse.bucket)) {
    const Failure refusal = Unauthenticated(
        "sign S3 requests with Signature Version 4; in boto3, Config(signature_version='s3v4')");
    api::AuditFailedSignIn(services, request.peer, "s3", refusal.error());
    return {"s3", api::s3::ErrorResponse(refusal.error(), request)};
  }
  const Failure unknown = NotFound("firn serves nothing at {}; the Iceberg catalog's URI is {}{}",
                                   path, services.UrlFor(request), api::iceberg_rest::kRoot);
  return {"none", api::ErrorResponse(unknown.error())};
}

}  // namespace

http::Response Route(const api::Services& services, const http::Request& request) {
  const metrics::Timer::Start start = metrics::Timer::Now();
  auto [protocol, response] = Serve(services, request);
  kRequests.Add({{"door", std::string(protocol)}, {"status", std::to_string(response.status)}});
  kRequestTime.Observe({{"door", std::string(protocol)}}, start);
  // Where AWS's clients look for it.
  if (protocol == "s3") response.headers.Add("x-amz-request-id", http::RequestId());
  if (protocol == "s3tables") response.headers.Add("x-amzn-RequestId", http::RequestId());
  return std::move(response);
}

}  // namespace firn::server

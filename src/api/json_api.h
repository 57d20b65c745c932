#pragma once

#include <span>
#include <string>

#include "api/admitted_call.h"

// What the Iceberg REST API and firn's own have in common.
namespace firn::api {

inline constexpr int64_t kMaxJsonBodyBytes = 16 * kMiB;

// An authenticated request that has matched a route.
struct Call : AdmittedCall {
  const http::Request& request;
  std::string body;
  // The path's placeholders, decoded: {prefix} is a bucket, {namespace} a namespace in it, {table}
  // or {view} a name in that, and any other is `id`.
  catalog::TableName name;
  std::string id;
  // The table or view of that name, on a route that needs one. It is the one that was authorized.
  Result<catalog::TableRecord> record = Internal("the route names no table");

  const catalog::NamespaceName& space() const { return name.space; }
  Result<catalog::BucketRecord> FindBucket() const {
    return catalog().buckets.Find(space().bucket);
  }
  Result<catalog::TableRecord> FindTable() const { return record; }
  Result<catalog::TablePtr> LoadTable() const;
};

// What the caller must be allowed before a route's handler runs.
struct Need {
  // The path's namespace, or without one its bucket, is a space.
  enum class On { kServer, kSpace, kTable, kView, kWhatTheHandlerAsks };

  On on;
  access::Actions actions;
};

constexpr Need OnServer(access::Actions actions) { return {Need::On::kServer, actions}; }
constexpr Need OnSpace(access::Actions actions) { return {Need::On::kSpace, actions}; }
constexpr Need OnTable(access::Actions actions) { return {Need::On::kTable, actions}; }
constexpr Need OnView(access::Actions actions) { return {Need::On::kView, actions}; }
inline constexpr Need kAnyone = OnServer("firn:Connect");
// The need depends on the request, so the handler asks the authorizer. One that has not asked can
// neither change anything nor answer; see Authorizer::RunClosed.
inline constexpr Need kAsks{Need::On::kWhatTheHandlerAsks, ""};

struct Route {
  std::string_view method;
  std::string_view pattern;
  Need need;
  Reply (*handle)(const Call&);
  // Whether the path may name a bucket that has been dropped.
  bool takes_dropped_bucket = false;
};

// So a route that leaves out its need does not compile.
static_assert(!std::is_default_constructible_v<Need>);

// Routes whose patterns all start with `root`, which they leave out.
struct RouteGroup {
  std::string_view root;
  std::span<const Route> routes;
};

struct Api {
  struct Endpoint {
    std::string pattern;  // The route's, after its group's root.
    const Route* route;
  };

  Api(std::string_view protocol, std::string_view root, std::initializer_list<RouteGroup> groups);
  void AddTo(JsonArray& listing) const;

  std::string_view protocol;
  std::string_view root;
  std::vector<Endpoint> endpoints;
};

// `path` is the request's, without the API's own root. A pattern's "/{prefix}" may be left out,
// which means the default bucket.
http::Response Dispatch(const Services& services, const Api& api, const http::Request& request,
                        std::string_view path);

// In the form of the Iceberg REST API.
http::Response ErrorResponse(const Error& error);

}  // namespace firn::api

#pragma once

#include <span>
#include <string>

#include "api/services.h"

// What the Iceberg REST API and firn's own have in common.
namespace firn::api {

inline constexpr int64_t kMaxJsonBodyBytes = 16 * kMiB;

// An authenticated request that has matched a route.
struct Call {
  const Services& services;
  const http::Request& request;
  access::Principal principal;
  std::string body;
  // The path's placeholders, decoded: {prefix} is a bucket, {namespace} a namespace in it, {table}
  // or {view} a name in that, and any other is `id`.
  catalog::TableName name;
  std::string id;

  catalog::Catalog& catalog() const { return services.catalog; }
  const catalog::NamespaceName& space() const { return name.space; }
  Result<catalog::TableRecord> FindTable() const { return catalog().tables.Find(name); }
  Result<catalog::TablePtr> LoadTable() const;
};

using Reply = Result<http::Response>;

struct Route {
  std::string_view method;
  std::string_view pattern;
  Reply (*handle)(const Call&);
};

// `path` is the request's, without the API's own root. A pattern's "/{prefix}" may be left out,
// which means the default bucket.
http::Response Dispatch(const Services& services, std::span<const Route> routes,
                        const http::Request& request, std::string_view path);

// In the form of the Iceberg REST API.
http::Response ErrorResponse(const Error& error);

}  // namespace firn::api

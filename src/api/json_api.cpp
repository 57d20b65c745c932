#include "api/json_api.h"

#include "access/authenticate.h"
#include "base/log.h"
#include "base/message_parts.h"
#include "http/request_id.h"

namespace firn::api {
namespace {

std::string TypeOf(const Error& error) {
  if (error.code == access::kSlowDown) return "TooManyRequestsException";
  if (error.code.starts_with("NoSuch") || error.code == "NamespaceNotEmpty" ||
      error.code == "QuotaExceeded" || error.code == "FolderNotEmpty" ||
      error.code == "PathTooLong" || error.code == "IllegalArgument" ||
      error.code == "UnprocessableEntity") {
    return fmt::format("{}Exception", error.code);
  }
  switch (error.kind) {
      // clang-format off
    case ErrorKind::kInvalid:
    case ErrorKind::kTooLarge: return "BadRequestException";
    case ErrorKind::kNotFound: return "NotFoundException";
    case ErrorKind::kAlreadyExists: return "AlreadyExistsException";
    case ErrorKind::kConflict: return "CommitFailedException";
    case ErrorKind::kUnauthenticated: return "NotAuthorizedException";
    case ErrorKind::kForbidden: return "ForbiddenException";
    case ErrorKind::kUnsupported: return "UnsupportedOperationException";
    case ErrorKind::kUnavailable:
    case ErrorKind::kCancelled: return "ServiceUnavailableException";
    case ErrorKind::kOutcomeUnknown: return "CommitStateUnknownException";
    default: return "InternalServerError";
      // clang-format on
  }
}

// Java writes a space in a name as '+', and every client writes a plus as %2B.
Status ReadPlaceholders(std::string_view pattern, std::span<const std::string_view> values,
                        bool takes_dropped_bucket, Call& call) {
  std::string warehouse;
  std::string joined;
  for (const std::string_view segment : Split(pattern, '/')) {
    if (!segment.starts_with('{')) continue;
    std::string value = FIRN_TRY(PercentDecode(values.front(), Plus::kSpace));
    values = values.subspan(1);
    if (segment == "{prefix}") {
      warehouse = std::move(value);
    } else if (segment == "{namespace}") {
      joined = std::move(value);
    } else {
      (segment == "{table}" || segment == "{view}" ? call.name.name : call.id) = std::move(value);
    }
  }
  std::string bucket(catalog::kDefaultBucket);
  if (!warehouse.empty() && warehouse != bucket) {
    const Result<catalog::BucketRecord> found = call.catalog().buckets.Find(warehouse);
    bucket =
        takes_dropped_bucket && Is(found, ErrorKind::kNotFound) ? warehouse : FIRN_TRY(found).name;
  }
  call.name.space = catalog::NamespaceName::FromJoined(std::move(bucket), joined);
  return {};
}

Status Meet(const Need& need, Call& call) {
  if (need.on == Need::On::kWhatTheHandlerAsks) return {};
  if (need.on == Need::On::kServer) return call.authorizer.Permit(need.actions);
  if (need.on == Need::On::kSpace) return call.authorizer.Permit(need.actions, call.space());
  call.record = call.authorizer.Find(
      need.actions, call.name,
      need.on == Need::On::kView ? catalog::Kind::kView : catalog::Kind::kTable);
  // A commit may create it, and a resend of a drop has its reply.
  if (!Is(call.record, ErrorKind::kNotFound)) FIRN_TRY(call.record);
  return {};
}

Reply Serve(const Api& api, std::string_view path, Call call) {
  const http::Request& request = call.request;
  FIRN_TRY(call.authorizer.Permit(kAnyone.actions));
  for (const bool prefixed : {true, false}) {
    for (const Api::Endpoint& endpoint : api.endpoints) {
      const Route& route = *endpoint.route;
      if (route.method != request.method) continue;
      constexpr std::string_view kPrefix = "/{prefix}";
      std::string_view pattern = endpoint.pattern;
      std::string shorter;
      if (!prefixed && pattern.contains(kPrefix))
        pattern = shorter.assign(pattern).erase(pattern.find(kPrefix), kPrefix.size());
      const auto values = http::MatchPath(pattern, path);
      if (!values) continue;
      call.authorizer.actor().request = fmt::format("{} {}", route.method, endpoint.pattern);
      FIRN_TRY(ReadPlaceholders(pattern, *values, route.takes_dropped_bucket, call));
      return call.authorizer.RunClosed([&]() -> Reply {
        FIRN_TRY(Meet(route.need, call));
        return route.handle(call);
      });
    }
  }
  return Unsupported("firn does not serve {} {}", request.method, request.path);
}

}  // namespace

Result<catalog::TablePtr> Call::LoadTable() const {
  return catalog().tables.Load(FIRN_TRY(FindTable()));
}

http::Response ErrorResponse(const Error& error) {
  int status = error.kind == ErrorKind::kUnsupported ? 406 : http::StatusOf(error.kind);
  if (error.code == "UnprocessableEntity") status = 422;
  if (error.code == access::kSlowDown) status = 429;
  // Engines show the message alone.
  const std::string id = http::RequestId();
  JsonObject detail =
      ErrorJson(status >= 500 ? Internal("{} (request {})", error, id).error() : error);
  detail.insert({{"type", TypeOf(error)}, {"code", status}, {"request_id", id}});
  http::Response response = http::JsonResponse(JsonObject{{"error", detail}}, status);
  if (status == 401) response.headers.Add("WWW-Authenticate", "Bearer realm=\"firn\"");
  if (status == 429) response.headers.Add("Retry-After", "1");
  return response;
}

Api::Api(std::string_view protocol, std::string_view root, std::initializer_list<RouteGroup> groups)
    : protocol(protocol), root(root) {
  for (const RouteGroup& group : groups) {
    for (const Route& route : group.routes)
      endpoints.push_back({fmt::format("{}{}", group.root, route.pattern), &route});
  }
}

void Api::AddTo(JsonArray& listing) const {
  for (const auto& [pattern, route] : endpoints) {
    listing.emplace_back(JsonObject{{"door", protocol},
                                    {"method", route->method},
                                    {"path", fmt::format("{}{}", root, pattern)}});
  }
}

http::Response Dispatch(const Services& services, const Api& api, const http::Request& request,
                        std::string_view path) {
  Reply reply = Catching(ErrorKind::kInternal, [&] {
    auto caller = access::Authenticate(services.keyring, request, kMaxJsonBodyBytes);
    return Admit(services, request, api.protocol, caller.transform(&access::Authenticated::Who),
                 [&](authz::Authorizer& authorizer) {
                   return Serve(api, path,
                                {{services, authorizer}, request, std::move(caller->body)});
                 });
  });
  if (reply) return *std::move(reply);
  http::Response response = ErrorResponse(reply.error());
  Log(response.status >= 500 ? LogLevel::kError : LogLevel::kDebug, "{} {}: {}", request.method,
      request.path, reply.error().message);
  return response;
}

}  // namespace firn::api

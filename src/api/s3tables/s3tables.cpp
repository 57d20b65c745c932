#include "api/s3tables/s3tables.h"

#include <algorithm>
#include <ranges>

#include "access/authenticate.h"
#include "api/json_api.h"
#include "api/s3tables/call.h"
#include "base/log.h"
#include "base/text.h"

namespace firn::api::s3tables {
namespace {

struct Operation {
  std::string_view method;
  std::string_view pattern;
  Reply (*handle)(const Call&);
};

constexpr Operation kServed[] = {
    {"PUT", "/namespaces/{tableBucketARN}", CreateNamespace},
    {"PUT", "/tables/{tableBucketARN}/{namespace}", CreateTable},
    {"PUT", "/buckets", CreateTableBucket},
    {"DELETE", "/namespaces/{tableBucketARN}/{namespace}", DeleteNamespace},
    {"DELETE", "/tables/{tableBucketARN}/{namespace}/{name}", DeleteTable},
    {"DELETE", "/buckets/{tableBucketARN}", DeleteTableBucket},
    {"GET", "/namespaces/{tableBucketARN}/{namespace}", GetNamespace},
    {"GET", "/get-table", GetTable},
    {"GET", "/buckets/{tableBucketARN}", GetTableBucket},
    {"GET", "/buckets/{tableBucketARN}/maintenance", GetTableBucketMaintenanceConfiguration},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance",
     GetTableMaintenanceConfiguration},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance-job-status",
     GetTableMaintenanceJobStatus},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/metadata-location",
     GetTableMetadataLocation},
    {"GET", "/table-record-expiration", GetTableRecordExpirationConfiguration},
    {"GET", "/table-record-expiration-job-status", GetTableRecordExpirationJobStatus},
    {"GET", "/namespaces/{tableBucketARN}", ListNamespaces},
    {"GET", "/buckets", ListTableBuckets},
    {"GET", "/tables/{tableBucketARN}", ListTables},
    {"GET", "/tag/{resourceArn}", ListTagsForResource},
    {"PUT", "/buckets/{tableBucketARN}/maintenance/{type}", PutTableBucketMaintenanceConfiguration},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance/{type}",
     PutTableMaintenanceConfiguration},
    {"PUT", "/table-record-expiration", PutTableRecordExpirationConfiguration},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/rename", RenameTable},
    {"POST", "/tag/{resourceArn}", TagResource},
    {"DELETE", "/tag/{resourceArn}", UntagResource},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/metadata-location",
     UpdateTableMetadataLocation},
};

// Each path, with what it is for.
constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {"/storagelens", "Storage Lens"},
    {"/storagelens/{storageLensId}", "Storage Lens"},
    {"/buckets/{tableBucketARN}/logging", "access logs"},
    {"/buckets/{tableBucketARN}/encryption", "encryption settings"},
    {"/tables/{tableBucketARN}/{namespace}/{name}/encryption", "encryption settings"},
    {"/complete-table-migration", "migration from Glue"},
    {"/get-table-migration", "migration from Glue"},
    {"/list-table-migrations", "migration from Glue"},
    {"/start-table-migration", "migration from Glue"},
    {"/sync-table-migration", "migration from Glue"},
    {"/update-table-migration", "migration from Glue"},
    {"/buckets/{tableBucketARN}/policy", "policies"},
    {"/tables/{tableBucketARN}/{namespace}/{name}/policy", "policies"},
    {"/replication-status", "replication"},
    {"/table-bucket-replication", "replication"},
    {"/table-replication", "replication"},
    {"/table-replication/disassociate", "replication"},
    {"/buckets/{tableBucketARN}/metrics", "request metrics"},
    {"/buckets/{tableBucketARN}/storage-class", "storage classes"},
    {"/tables/{tableBucketARN}/{namespace}/{name}/storage-class", "storage classes"},
    {"/tables/channel", "streaming channels"},
    {"/tables/rows", "streaming channels"},
};

std::optional<std::string_view> RefusedFeature(const http::Request& request) {
  for (const auto& [pattern, feature] : kRefused) {
    if (http::MatchPath(pattern, request.path)) return feature;
  }
  return std::nullopt;
}

const Operation* FindOperation(const http::Request& request) {
  const auto* found = std::ranges::find_if(kServed, [&](const Operation& each) {
    return each.method == request.method && http::MatchPath(each.pattern, request.path);
  });
  return found == std::end(kServed) ? nullptr : found;
}

Reply Serve(const Services& services, const http::Request& request) {
  const access::Authenticated caller =
      FIRN_TRY(access::Authenticate(services.keyring, request, kMaxJsonBodyBytes));
  FIRN_TRY(access::Authorize(caller.principal, access::Action::kUseCatalog));
  if (const auto feature = RefusedFeature(request))
    return Unsupported("firn does not support {}", *feature);
  const Operation* operation = FindOperation(request);
  if (operation == nullptr) {
    return Coded("UnknownOperationException", NotFound("{} {} is no operation of the S3 Tables API",
                                                       request.method, request.path));
  }
  Call call{services, FIRN_TRY(ParseJson(caller.body.empty() ? "{}" : caller.body)), request.query};
  JsonObject* input = call.input.if_object();
  if (input == nullptr) return Invalid("the body must be a JSON object");
  for (const auto& [name, value] : request.query.items()) (*input)[name] = value;
  for (const auto [wanted, segment] :
       std::views::zip(Split(operation->pattern, '/'), Split(request.path, '/'))) {
    if (wanted.starts_with('{'))
      (*input)[wanted.substr(1, wanted.size() - 2)] =
          FIRN_TRY(PercentDecode(segment, Plus::kLiteral));
  }
  return operation->handle(call);
}

std::pair<int, std::string_view> CodeOf(const Error& error, const http::Request& request) {
  if (error.code.ends_with("Exception")) return {http::StatusOf(error.kind), error.code};
  switch (error.kind) {
    case ErrorKind::kInvalid:
    case ErrorKind::kTooLarge:
    case ErrorKind::kUnsupported:
      return {400, "BadRequestException"};
    case ErrorKind::kNotFound:
      return {404, "NotFoundException"};
    case ErrorKind::kAlreadyExists:
    case ErrorKind::kConflict:
      return {409, "ConflictException"};
    case ErrorKind::kForbidden:
      return {403, "AccessDeniedException"};
    case ErrorKind::kUnauthenticated:
      if (!request.headers.Has("authorization"))
        return {403, "MissingAuthenticationTokenException"};
      if (error.code == "ExpiredToken") return {403, "ExpiredTokenException"};
      return {403, error.code.starts_with("Invalid") ? "UnrecognizedClientException"
                                                     : "InvalidSignatureException"};
    default:
      return {500, "InternalServerErrorException"};
  }
}

}  // namespace

bool Knows(const http::Request& request) {
  return FindOperation(request) != nullptr || RefusedFeature(request);
}

http::Response Handle(const Services& services, const http::Request& request) {
  Reply reply = Catching(ErrorKind::kInternal, [&] { return Serve(services, request); });
  if (reply) return *std::move(reply);
  const auto [status, code] = CodeOf(reply.error(), request);
  Log(status >= 500 ? LogLevel::kError : LogLevel::kDebug, "{} {}: {}", request.method,
      request.path, reply.error().message);
  http::Response response =
      http::JsonResponse(JsonObject{{"message", RepairUtf8(reply.error().message)}}, status);
  response.headers.Add("x-amzn-ErrorType", code);
  return response;
}

}  // namespace firn::api::s3tables

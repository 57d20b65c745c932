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
  access::Actions action;
  // Null where the handler asks the authorizer.
  Status (Call::*authorize)(access::Actions);
  Reply (*handle)(const Call&);
};

constexpr Operation kServed[] = {
    {"PUT", "/namespaces/{tableBucketARN}", "CreateNamespace", nullptr, CreateNamespace},
    {"PUT", "/tables/{tableBucketARN}/{namespace}", "CreateTable", nullptr, CreateTable},
    {"PUT", "/buckets", "CreateTableBucket", &Call::OnServer, CreateTableBucket},
    {"DELETE", "/namespaces/{tableBucketARN}/{namespace}", "DeleteNamespace", &Call::OnNamespace,
     DeleteNamespace},
    {"DELETE", "/tables/{tableBucketARN}/{namespace}/{name}", "DeleteTable", &Call::OnTable,
     DeleteTable},
    {"DELETE", "/buckets/{tableBucketARN}", "DeleteTableBucket", &Call::OnBucket,
     DeleteTableBucket},
    {"GET", "/namespaces/{tableBucketARN}/{namespace}", "GetNamespace", &Call::OnNamespace,
     GetNamespace},
    {"GET", "/get-table", "GetTable", &Call::OnTable, GetTable},
    {"GET", "/buckets/{tableBucketARN}", "GetTableBucket", &Call::OnBucket, GetTableBucket},
    {"GET", "/buckets/{tableBucketARN}/maintenance", "GetTableBucketMaintenanceConfiguration",
     &Call::OnBucket, GetTableBucketMaintenanceConfiguration},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance",
     "GetTableMaintenanceConfiguration", &Call::OnTable, GetTableMaintenanceConfiguration},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance-job-status",
     "GetTableMaintenanceJobStatus", &Call::OnTable, GetTableMaintenanceJobStatus},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/metadata-location",
     "GetTableMetadataLocation", &Call::OnTable, GetTableMetadataLocation},
    {"GET", "/table-record-expiration", "GetTableRecordExpirationConfiguration", &Call::OnTable,
     GetTableRecordExpirationConfiguration},
    {"GET", "/table-record-expiration-job-status", "GetTableRecordExpirationJobStatus",
     &Call::OnTable, GetTableRecordExpirationJobStatus},
    {"GET", "/namespaces/{tableBucketARN}", "ListNamespaces", &Call::OnBucket, ListNamespaces},
    {"GET", "/buckets", "ListTableBuckets", &Call::OnServer, ListTableBuckets},
    {"GET", "/tables/{tableBucketARN}", "ListTables", &Call::OnNamespace, ListTables},
    {"GET", "/tag/{resourceArn}", "ListTagsForResource", &Call::OnResourceArn, ListTagsForResource},
    {"PUT", "/buckets/{tableBucketARN}/maintenance/{type}",
     "PutTableBucketMaintenanceConfiguration", &Call::OnBucket,
     PutTableBucketMaintenanceConfiguration},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/maintenance/{type}",
     "PutTableMaintenanceConfiguration", &Call::OnTable, PutTableMaintenanceConfiguration},
    {"PUT", "/table-record-expiration", "PutTableRecordExpirationConfiguration", &Call::OnTable,
     PutTableRecordExpirationConfiguration},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/rename", "RenameTable", &Call::OnTable,
     RenameTable},
    {"POST", "/tag/{resourceArn}", "TagResource", &Call::OnResourceArn, TagResource},
    {"DELETE", "/tag/{resourceArn}", "UntagResource", &Call::OnResourceArn, UntagResource},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/metadata-location",
     "UpdateTableMetadataLocation", &Call::OnTable, UpdateTableMetadataLocation},
    {"PUT", "/buckets/{tableBucketARN}/policy", "PutTableBucketPolicy", &Call::OnBucket, PutPolicy},
    {"PUT", "/tables/{tableBucketARN}/{namespace}/{name}/policy", "PutTablePolicy", &Call::OnTable,
     PutPolicy},
    {"PUT", "/buckets/{tableBucketARN}/encryption", "PutTableBucketEncryption", &Call::OnBucket,
     PutTableBucketEncryption},
    {"GET", "/buckets/{tableBucketARN}/policy", "GetTableBucketPolicy", &Call::OnBucket, GetPolicy},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/policy", "GetTablePolicy", &Call::OnTable,
     GetPolicy},
    {"GET", "/buckets/{tableBucketARN}/encryption", "GetTableBucketEncryption", &Call::OnBucket,
     GetTableBucketEncryption},
    {"DELETE", "/buckets/{tableBucketARN}/policy", "DeleteTableBucketPolicy", &Call::OnBucket,
     DeletePolicy},
    {"DELETE", "/tables/{tableBucketARN}/{namespace}/{name}/policy", "DeleteTablePolicy",
     &Call::OnTable, DeletePolicy},
    {"DELETE", "/buckets/{tableBucketARN}/encryption", "DeleteTableBucketEncryption",
     &Call::OnBucket, DeleteTableBucketEncryption},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/encryption", "GetTableEncryption",
     &Call::OnTable, GetTableEncryption},
    {"PUT", "/buckets/{tableBucketARN}/storage-class", "PutTableBucketStorageClass",
     &Call::OnBucket, PutTableBucketStorageClass},
    {"GET", "/buckets/{tableBucketARN}/storage-class", "GetTableBucketStorageClass",
     &Call::OnBucket, GetTableBucketStorageClass},
    {"GET", "/tables/{tableBucketARN}/{namespace}/{name}/storage-class", "GetTableStorageClass",
     &Call::OnTable, GetTableStorageClass},
    {"PUT", "/buckets/{tableBucketARN}/metrics", "PutTableBucketMetricsConfiguration",
     &Call::OnBucket, PutMetricsConfiguration},
    {"GET", "/buckets/{tableBucketARN}/metrics", "GetTableBucketMetricsConfiguration",
     &Call::OnBucket, GetMetricsConfiguration},
    {"DELETE", "/buckets/{tableBucketARN}/metrics", "DeleteTableBucketMetricsConfiguration",
     &Call::OnBucket, DeleteMetricsConfiguration},
    {"PUT", "/table-bucket-replication", "PutTableBucketReplication", &Call::OnBucket,
     PutReplication},
    {"GET", "/table-bucket-replication", "GetTableBucketReplication", &Call::OnBucket,
     GetReplication},
    {"DELETE", "/table-bucket-replication", "DeleteTableBucketReplication", &Call::OnBucket,
     DeleteReplication},
    {"PUT", "/table-replication", "PutTableReplication", &Call::OnTable, PutReplication},
    {"GET", "/table-replication", "GetTableReplication", &Call::OnTable, GetReplication},
    {"DELETE", "/table-replication", "DeleteTableReplication", &Call::OnTable, DeleteReplication},
    {"GET", "/replication-status", "GetTableReplicationStatus", &Call::OnTable,
     GetTableReplicationStatus},
    {"PUT", "/table-replication/disassociate", "DisassociateTableReplication", &Call::OnTable,
     DisassociateTableReplication},
};

// Each path, with what it is for.
constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {"/storagelens", "Storage Lens"},
    {"/storagelens/{storageLensId}", "Storage Lens"},
    {"/buckets/{tableBucketARN}/logging", "access logs"},
    {"/complete-table-migration", "migration from Glue"},
    {"/get-table-migration", "migration from Glue"},
    {"/list-table-migrations", "migration from Glue"},
    {"/start-table-migration", "migration from Glue"},
    {"/sync-table-migration", "migration from Glue"},
    {"/update-table-migration", "migration from Glue"},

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

Reply Serve(const Services& services, const http::Request& request, authz::Authorizer& authorizer,
            const std::string& body) {
  FIRN_TRY(authorizer.Permit("firn:Connect"));
  if (const auto feature = RefusedFeature(request))
    return Unsupported("firn does not support {}", *feature);
  const Operation* operation = FindOperation(request);
  if (operation == nullptr) {
    return Coded("UnknownOperationException", NotFound("{} {} is no operation of the S3 Tables API",
                                                       request.method, request.path));
  }
  authorizer.actor().request = operation->action.first().name;
  Call call{{services, authorizer}, FIRN_TRY(ParseJson(body.empty() ? "{}" : body)), request.query};
  JsonObject* input = call.input.if_object();
  if (input == nullptr) return Invalid("the body must be a JSON object");
  for (const auto& [name, value] : request.query.items()) (*input)[name] = value;
  for (const auto [wanted, segment] :
       std::views::zip(Split(operation->pattern, '/'), Split(request.path, '/'))) {
    if (wanted.starts_with('{'))
      (*input)[wanted.substr(1, wanted.size() - 2)] =
          FIRN_TRY(PercentDecode(segment, Plus::kLiteral));
  }
  return authorizer.RunClosed([&]() -> Reply {
    if (operation->authorize != nullptr) FIRN_TRY((call.*operation->authorize)(operation->action));
    if (const Json* value = Find(call.input, "value")) authorizer.Note("value", *value);
    return operation->handle(call);
  });
}

std::pair<int, std::string_view> CodeOf(const Error& error, const http::Request& request) {
  if (error.code == access::kSlowDown) return {429, "TooManyRequestsException"};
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
  Reply reply = Catching(ErrorKind::kInternal, [&] {
    const auto caller = access::Authenticate(services.keyring, request, kMaxJsonBodyBytes);
    return Admit(services, request, "s3tables", caller.transform(&access::Authenticated::Who),
                 [&](authz::Authorizer& authorizer) {
                   return Serve(services, request, authorizer, caller->body);
                 });
  });
  if (reply) return *std::move(reply);
  const auto [status, code] = CodeOf(reply.error(), request);
  Log(status >= 500 ? LogLevel::kError : LogLevel::kDebug, "{} {}: {}", request.method,
      request.path, reply.error().message);
  http::Response response =
      http::JsonResponse(JsonObject{{"message", RepairUtf8(reply.error().message)}}, status);
  response.headers.Add("x-amzn-ErrorType", code);
  return response;
}

void AddRoutes(JsonArray& routes) {
  for (const Operation& each : kServed)
    routes.emplace_back(JsonObject{{"door", "s3tables"}, {"name", each.action.first().name}});
}

}  // namespace firn::api::s3tables

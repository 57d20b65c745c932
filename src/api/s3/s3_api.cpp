#include "api/s3/s3_api.h"

#include <algorithm>

#include "api/s3/call.h"
#include "api/s3/write_target.h"
#include "api/s3/xml.h"
#include "base/log.h"
#include "http/request_id.h"

namespace firn::api::s3 {
namespace {

// Any other parameter, such as ?acl or ?tagging, names an operation that is not served. Taking
// it for a plain GET or PUT would return or overwrite the wrong thing.
constexpr std::string_view kParameters[] = {"continuation-token",
                                            "delete",
                                            "delimiter",
                                            "encoding-type",
                                            "fetch-owner",
                                            "key-marker",
                                            "list-type",
                                            "location",
                                            "marker",
                                            "max-buckets",
                                            "max-keys",
                                            "max-parts",
                                            "max-uploads",
                                            "part-number-marker",
                                            "partNumber",
                                            "prefix",
                                            "start-after",
                                            "upload-id-marker",
                                            "uploadId",
                                            "uploads",
                                            "x-id"};

// Each asks for something that firn would not do.
constexpr std::string_view kRefusedHeaders[] = {"x-amz-server-side-encryption-",
                                                "x-amz-copy-source-server-side-encryption",
                                                "x-amz-object-lock",
                                                "x-amz-grant-",
                                                "x-amz-write-offset-bytes",
                                                "x-amz-website-redirect-location",
                                                "x-amz-if-match-"};

Status CheckSupported(const http::Request& request) {
  for (const auto& [name, value] : request.query.items()) {
    if (std::ranges::contains(kParameters, name) || name.starts_with("X-Amz-") ||
        name.starts_with("response-") || (name == "versionId" && value == "null")) {
      continue;
    }
    return Unsupported("firn's S3 endpoint does not serve ?{}", name);
  }
  for (const auto& [name, value] : request.headers.items()) {
    if (std::ranges::any_of(kRefusedHeaders, [&](auto start) { return name.starts_with(start); }) ||
        (name == "x-amz-tagging" && !value.empty()) ||
        (name == "x-amz-storage-class" && value != "STANDARD") ||
        (name == "x-amz-acl" && value != "private" && value != "bucket-owner-full-control")) {
      return Unsupported("firn's S3 endpoint does not support the header {}; leave it out", name);
    }
  }
  return {};
}

// These three tell only that the one bucket exists, so they are for anyone with keys.
Reply HeadBucket(const Call& call) {
  call.authorizer.PermitAnyone();
  return http::Response{200, {{"x-amz-bucket-region", call.services.identity.region}}};
}
Reply GetBucketLocation(const Call& call) {
  call.authorizer.PermitAnyone();
  return XmlReply("LocationConstraint").ToResponse();
}
Reply CreateBucket(const Call&) {
  return Coded("BucketAlreadyOwnedByYou", AlreadyExists("the bucket exists"));
}

enum class On { kService, kBucket, kObject };

struct Operation {
  std::string_view name;
  On on;
  std::string_view method;
  std::string_view parameter;  // That picks it.
  // It must ask the authorizer; see Authorizer::RunClosed.
  Reply (*handle)(const Call&);
};

constexpr Operation kOperations[] = {
    {"ListBuckets", On::kService, "GET", "", ListBuckets},
    {"HeadBucket", On::kBucket, "HEAD", "", HeadBucket},
    {"GetBucketLocation", On::kBucket, "GET", "location", GetBucketLocation},
    {"CreateBucket", On::kBucket, "PUT", "", CreateBucket},
    {"ListMultipartUploads", On::kBucket, "GET", "uploads", ListUploads},
    {"ListObjects", On::kBucket, "GET", "", ListObjects},
    {"DeleteObjects", On::kBucket, "POST", "delete", DeleteObjects},
    {"GetObject", On::kObject, "GET", "", GetObject},
    {"HeadObject", On::kObject, "HEAD", "", GetObject},
    {"PutObject", On::kObject, "PUT", "", PutObject},
    {"DeleteObject", On::kObject, "DELETE", "", DeleteObject},
    {"CreateMultipartUpload", On::kObject, "POST", "uploads", BeginUpload},
    {"UploadPart", On::kObject, "PUT", "uploadId", UploadPart},
    {"ListParts", On::kObject, "GET", "uploadId", ListParts},
    {"CompleteMultipartUpload", On::kObject, "POST", "uploadId", FinishUpload},
    {"AbortMultipartUpload", On::kObject, "DELETE", "uploadId", AbortUpload},
};

Result<const Operation*> FindOperation(const http::Request& request, On on) {
  std::string_view parameter;
  for (const Operation& each : kOperations) {
    if (each.on == on && !each.parameter.empty() && request.query.Has(each.parameter))
      parameter = each.parameter;
  }
  if (on == On::kObject && request.query.Has("partNumber") && parameter != "uploadId")
    return Unsupported("partNumber needs an uploadId; read a part of an object with Range");
  for (const Operation& each : kOperations) {
    if (each.on == on && each.method == request.method && each.parameter == parameter) return &each;
  }
  return Unsupported("firn's S3 endpoint does not serve this {} on {}", request.method,
                     on == On::kObject ? "an object" : "a bucket");
}

Reply Serve(Call call) {
  const std::string path = FIRN_TRY(PercentDecode(call.request.path, Plus::kLiteral));
  const auto [bucket, key] = Cut(Cut(path, '/').second, '/');
  call.full_key = key;
  if (const std::string uri = fmt::format("s3://{}/{}", bucket, key);
      !key.empty() && !call.warehouse().KeyOf(uri)) {
    FIRN_TRY(CheckSupported(call.request));
    if (auto linked = FIRN_TRY(GetLinkedObject(call, uri))) return *std::move(linked);
  }
  On on = On::kService;
  if (!bucket.empty() || !key.empty() || call.request.method != "GET") {
    if (bucket != call.warehouse().bucket) {
      return Coded("NoSuchBucket",
                   NotFound("firn serves only the bucket '{}', with path-style addresses",
                            call.warehouse().bucket));
    }
    FIRN_TRY(CheckSupported(call.request));
    on = key.empty() ? On::kBucket : On::kObject;
  }
  const Operation* operation = FIRN_TRY(FindOperation(call.request, on));
  call.authorizer.actor().request = operation->name;
  return call.authorizer.RunClosed([&] { return operation->handle(call); });
}

Reply Authenticate(const Services& services, const http::Request& request,
                   const access::Signature& signature) {
  const std::string_view hash =
      signature.presigned_for_ms ? "UNSIGNED-PAYLOAD" : request.headers.Get("x-amz-content-sha256");
  if (hash.empty())
    return Coded("InvalidRequest", Invalid("the header x-amz-content-sha256 is missing"));
  Result<access::Verified> caller = access::Verify(services.keyring, request, signature, hash);
  return Admit(services, request, "s3",
               caller.transform([](const auto& each) { return each.principal; }),
               [&](authz::Authorizer& authorizer) {
                 return Serve({{services, authorizer}, request, *std::move(caller), hash});
               });
}

int StatusOf(const Error& error) {
  if (error.code == "PreconditionFailed") return 412;
  if (error.code == wire::kQuotaExceeded) return 403;
  if (error.code == "InvalidRange") return 416;
  if (error.kind == ErrorKind::kTooLarge || error.code == "ExpiredToken" ||
      error.code == "InvalidToken") {
    return 400;
  }
  return error.kind == ErrorKind::kUnauthenticated ? 403 : http::StatusOf(error.kind);
}

}  // namespace

Result<std::string> Call::Permit(std::string_view key, access::Actions action) const {
  if (!Consume(key, warehouse().prefix)) {
    return Forbidden("firn serves only the keys under {}", warehouse().Uri(""));
  }
  if (const auto files = FIRN_TRY(VolumeAt(*this, key))) {
    const bool writes = action.first().level == access::Level::kWrite;
    FIRN_TRY(
        authorizer.PermitVolume(writes ? access::Actions("firn:WriteVolume") : "firn:ReadVolume",
                                files->volume().name, files->volume().id));
    return std::string(key);
  }
  // A table's location itself, without the slash, counts as the table's.
  const auto place = table::TablePath::OfKey(std::string(key) + "/");
  const auto table = catalog().tables.FindById(place ? place->table_id : "");
  FIRN_TRY(Is(table, ErrorKind::kNotFound) ? authorizer.Permit("firn:ReadStorage")
                                           : authorizer.PermitById(action, FIRN_TRY(table)));
  return std::string(key);
}

std::string_view CodeOf(const Error& error) {
  if (error.code == wire::kPathTooLong) return "KeyTooLongError";
  if (!error.code.empty()) return error.code;
  switch (error.kind) {
      // clang-format off
    case ErrorKind::kInvalid: return "InvalidArgument";
    case ErrorKind::kNotFound: return "NoSuchKey";
    case ErrorKind::kAlreadyExists:
    case ErrorKind::kConflict: return "ConditionalRequestConflict";
    case ErrorKind::kUnauthenticated:
    case ErrorKind::kForbidden: return "AccessDenied";
    case ErrorKind::kTooLarge: return "EntityTooLarge";
    case ErrorKind::kUnsupported: return "NotImplemented";
    case ErrorKind::kUnavailable:
    case ErrorKind::kCancelled: return "ServiceUnavailable";
    default: return "InternalError";
      // clang-format on
  }
}

http::Response ErrorResponse(const Error& error, const http::Request& request) {
  XmlReply reply("Error");
  reply.Add("Code", CodeOf(error))
      .Add("Message", error.message)
      .Add("Resource", request.path)
      .Add("RequestId", http::RequestId());
  const int status = StatusOf(error);
  const bool is_fault = (status == 500 || status == 503) && error.code != access::kSlowDown;
  Log(is_fault ? LogLevel::kError : LogLevel::kDebug, "{} {}: {}", request.method, request.path,
      error.message);
  return reply.ToResponse(status);
}

http::Response Handle(const Services& services, const http::Request& request,
                      const access::Signature& signature) {
  Reply reply =
      Catching(ErrorKind::kInternal, [&] { return Authenticate(services, request, signature); });
  return reply ? *std::move(reply) : ErrorResponse(reply.error(), request);
}

void AddRoutes(JsonArray& routes) {
  for (const Operation& each : kOperations)
    routes.emplace_back(JsonObject{{"door", "s3"}, {"name", each.name}});
}

}  // namespace firn::api::s3

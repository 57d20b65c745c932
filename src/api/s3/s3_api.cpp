#include "api/s3/s3_api.h"

#include <algorithm>

#include "api/s3/call.h"
#include "api/s3/xml.h"
#include "base/log.h"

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
constexpr std::string_view kRefusedHeaders[] = {"x-amz-server-side-encryption",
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

Reply OnBucket(const Call& call) {
  const std::string& method = call.request.method;
  const http::Fields& query = call.request.query;
  FIRN_TRY(access::Authorize(call.caller.principal, access::Action::kSeeBucket));
  if (method == "HEAD")
    return http::Response{200, {{"x-amz-bucket-region", call.services.identity.region}}};
  if (method == "GET" && query.Has("location")) return XmlReply("LocationConstraint").ToResponse();
  if (method == "GET") return query.Has("uploads") ? ListUploads(call) : ListObjects(call);
  if (method == "POST" && query.Has("delete")) return DeleteObjects(call);
  if (method == "PUT") return Coded("BucketAlreadyOwnedByYou", AlreadyExists("the bucket exists"));
  return Unsupported("firn's S3 endpoint does not serve {} on a bucket", method);
}

Reply OnObject(const Call& call) {
  const std::string& method = call.request.method;
  const http::Fields& query = call.request.query;
  if (query.Has("uploadId")) {
    if (method == "PUT") return UploadPart(call);
    if (method == "GET") return ListParts(call);
    if (method == "POST") return FinishUpload(call);
    if (method == "DELETE") return AbortUpload(call);
  } else if (query.Has("partNumber")) {
    return Unsupported("partNumber needs an uploadId; read a part of an object with Range");
  } else if (query.Has("uploads")) {
    if (method == "POST") return BeginUpload(call);
  } else {
    if (method == "GET" || method == "HEAD") return GetObject(call);
    if (method == "PUT") return PutObject(call);
    if (method == "DELETE") return DeleteObject(call);
  }
  return Unsupported("firn's S3 endpoint does not serve this {} on an object", method);
}

Reply Serve(const Services& services, const http::Request& request,
            const access::Signature& signature) {
  const std::string_view hash =
      signature.presigned_for_ms ? "UNSIGNED-PAYLOAD" : request.headers.Get("x-amz-content-sha256");
  if (hash.empty())
    return Coded("InvalidRequest", Invalid("the header x-amz-content-sha256 is missing"));
  access::Verified caller = FIRN_TRY(access::Verify(services.keyring, request, signature, hash));
  const std::string path = FIRN_TRY(PercentDecode(request.path, Plus::kLiteral));
  const auto [bucket, key] = Cut(Cut(path, '/').second, '/');
  const Call call{services, request, std::move(caller), hash, std::string(key)};
  if (bucket.empty() && request.method == "GET" && key.empty()) return ListBuckets(call);
  if (bucket != call.warehouse().bucket) {
    return Coded("NoSuchBucket",
                 NotFound("firn serves only the bucket '{}', with path-style addresses",
                          call.warehouse().bucket));
  }
  FIRN_TRY(CheckSupported(request));
  return key.empty() ? OnBucket(call) : OnObject(call);
}

int StatusOf(const Error& error) {
  if (error.code == "PreconditionFailed") return 412;
  if (error.code == "InvalidRange") return 416;
  if (error.kind == ErrorKind::kTooLarge || error.code == "ExpiredToken" ||
      error.code == "InvalidToken") {
    return 400;
  }
  return error.kind == ErrorKind::kUnauthenticated ? 403 : http::StatusOf(error.kind);
}

}  // namespace

Result<std::string> Call::Permit(std::string_view key, access::Action action) const {
  if (!Consume(key, warehouse().prefix)) {
    return Forbidden("firn serves only the keys under {}", warehouse().Uri(""));
  }
  // A table's location itself, without the slash, counts as the table's.
  const auto place = table::TablePath::OfKey(std::string(key) + "/");
  FIRN_TRY(access::Authorize(caller.principal, action, place ? place->table_id : ""));
  return std::string(key);
}

Result<table::TablePath> Call::Destination() const {
  return catalog().guard.PlaceForWriting(FIRN_TRY(Permit(full_key, access::Action::kWriteFiles)));
}

std::string_view CodeOf(const Error& error) {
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
  reply.Add("Code", CodeOf(error)).Add("Message", error.message).Add("Resource", request.path);
  const int status = StatusOf(error);
  Log(status == 500 || status == 503 ? LogLevel::kError : LogLevel::kDebug, "{} {}: {}",
      request.method, request.path, error.message);
  return reply.ToResponse(status);
}

http::Response Handle(const Services& services, const http::Request& request,
                      const access::Signature& signature) {
  Reply reply = Catching(ErrorKind::kInternal, [&] { return Serve(services, request, signature); });
  return reply ? *std::move(reply) : ErrorResponse(reply.error(), request);
}

}  // namespace firn::api::s3

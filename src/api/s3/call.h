#pragma once

#include <string>

#include "access/sigv4.h"
#include "api/admitted_call.h"
#include "api/s3/checksum.h"

namespace firn::api::s3 {

inline constexpr int64_t kMaxXmlBodyBytes = 4 * kMiB;

// An authenticated request to the one bucket.
struct Call : AdmittedCall {
  const http::Request& request;
  access::Verified caller;
  std::string_view payload_hash;
  // As the client wrote it, with the warehouse's prefix.
  std::string full_key;

  std::string_view Header(std::string_view name) const { return request.headers.Get(name); }

  // The store's key for a client's, if the caller may do `action` there, or its like in a volume.
  Result<std::string> Permit(std::string_view key, access::Actions action) const;
};

Reply ListBuckets(const Call& call);
Reply ListObjects(const Call& call);
Reply ListUploads(const Call& call);

Reply GetObject(const Call& call);
// Of a file that a table was imported with in place. Nothing if `uri` is not one.
Result<std::optional<http::Response>> GetLinkedObject(const Call& call, const std::string& uri);
Reply PutObject(const Call& call);
Reply DeleteObject(const Call& call);
Reply DeleteObjects(const Call& call);

Reply BeginUpload(const Call& call);
Reply UploadPart(const Call& call);
Reply ListParts(const Call& call);
Reply FinishUpload(const Call& call);
Reply AbortUpload(const Call& call);

// S3's name for the error.
std::string_view CodeOf(const Error& error);
inline std::string Quoted(std::string_view etag) { return fmt::format("\"{}\"", etag); }
// A query parameter such as max-keys: 1,000 unless it asks for fewer.
Result<size_t> PageSize(const Call& call, std::string_view parameter);

}  // namespace firn::api::s3

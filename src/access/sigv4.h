#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "access/keyring.h"
#include "http/message.h"

namespace firn::access {

inline constexpr int64_t kMaxClockSkewMs = 15 * kMinuteMs;

// The AWS Signature Version 4 that a request carries, in its headers or in its URL.
struct Signature {
  std::string access_key;
  std::string session_token;
  std::string timestamp;  // As in 20240501T120000Z.
  std::string scope;      // As in 20240501/us-east-1/s3/aws4_request.
  std::string service;
  std::string signed_headers;
  std::string value;
  std::optional<int64_t> presigned_for_ms;

  // Nothing if the request is not signed in this way.
  static Result<std::optional<Signature>> Of(const http::Request& request);
};

// Checks the signatures that chain from a request's own through the chunks of its body.
class ChunkVerifier {
 public:
  ChunkVerifier(std::string key, const Signature& seed)
      : key_(std::move(key)), context_(seed.timestamp + "\n" + seed.scope), previous_(seed.value) {}

  Status CheckChunk(std::string_view chunk_sha256_hex, std::string_view signature);
  Status CheckTrailer(std::string_view trailer, std::string_view signature);

 private:
  Status CheckNext(std::string_view kind, std::string_view hashes, std::string_view signature);

  std::string key_;
  std::string context_;
  std::string previous_;
};

struct Verified {
  Principal principal;
  ChunkVerifier chunks;
};

// `payload_hash` is what was signed for the body; whether the body matches is for the caller.
Result<Verified> Verify(const Keyring& keyring, const http::Request& request,
                        const Signature& signature, std::string_view payload_hash);

// Signs an S3 request that someone else will send, over its Host and x-amz-* headers. Returns the
// headers that it must gain.
http::Fields SignForS3(http::Request request, const VendedKeys& keys, std::string_view region,
                       int64_t now_ms);
// The same for a request to any other service, and its body.
http::Fields SignForService(http::Request request, std::string_view body, const VendedKeys& keys,
                            std::string_view service, std::string_view region, int64_t now_ms);

}  // namespace firn::access

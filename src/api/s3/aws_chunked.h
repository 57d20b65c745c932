#pragma once

#include <optional>

#include "access/sigv4.h"
#include "base/digest.h"
#include "http/message.h"

namespace firn::api::s3 {

// Decodes a body in the aws-chunked encoding. A chunk's signature is checked only after its bytes
// have been given out, so nothing may be kept before the end is reached.
class AwsChunkedReader final : public http::BodyReader {
 public:
  // Without a verifier, the chunks are unsigned. `encoded` must outlive it.
  AwsChunkedReader(http::BodyReader& encoded, std::optional<access::ChunkVerifier> verifier)
      : encoded_(encoded), verifier_(std::move(verifier)) {}

  Result<std::string_view> Next() override;
  // Once the end is reached. Names are in lower case.
  const http::Fields& trailers() const { return trailers_; }

 private:
  // Nothing at the end of the body.
  Result<std::optional<std::string>> ReadLine();
  Status BeginChunk();
  Status EndChunk();
  Status ReadTrailers();

  http::BodyReader& encoded_;
  std::optional<access::ChunkVerifier> verifier_;
  std::string_view unread_;
  int64_t left_in_chunk_ = 0;
  bool in_chunk_ = false;
  bool ended_ = false;
  std::string signature_;
  Digest chunk_hash_{DigestKind::kSha256};
  http::Fields trailers_;
};

}  // namespace firn::api::s3

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "base/result.h"

namespace firn::api::s3 {

inline constexpr std::string_view kChecksumPrefix = "x-amz-checksum-";
inline constexpr std::string_view kChecksumTypeHeader = "x-amz-checksum-type";
inline constexpr std::string_view kChecksumAlgorithmHeader = "x-amz-checksum-algorithm";

// One of the checksums that S3 clients may send.
struct Algorithm {
  DigestKind kind;
  std::string_view name;

  std::string Header() const;
  // Its element in XML bodies.
  std::string Element() const;
};

inline constexpr Algorithm kAlgorithms[] = {{DigestKind::kCrc32, "CRC32"},
                                            {DigestKind::kCrc32c, "CRC32C"},
                                            {DigestKind::kCrc64Nvme, "CRC64NVME"},
                                            {DigestKind::kSha1, "SHA1"},
                                            {DigestKind::kSha256, "SHA256"}};

// In any case. Null for an empty name.
Result<const Algorithm*> FindAlgorithm(std::string_view name);
// Null if the header is not one that carries a checksum.
Result<const Algorithm*> AlgorithmOfHeader(std::string_view header);

Failure BadDigest(std::string_view name, std::string_view sent, std::string_view computed);

}  // namespace firn::api::s3

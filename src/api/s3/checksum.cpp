#include "api/s3/checksum.h"

#include "base/text.h"

namespace firn::api::s3 {

std::string Algorithm::Header() const { return std::string(kChecksumPrefix) + Lower(name); }

std::string Algorithm::Element() const { return fmt::format("Checksum{}", name); }

Result<const Algorithm*> FindAlgorithm(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (EqualsIgnoringCase(algorithm.name, name)) return &algorithm;
  }
  return Unsupported("firn cannot check '{}'; use CRC32, CRC32C, CRC64NVME, SHA1 or SHA256", name);
}

Result<const Algorithm*> AlgorithmOfHeader(std::string_view header) {
  if (!Consume(header, kChecksumPrefix) || header == "type" || header == "algorithm" ||
      header == "mode") {
    return nullptr;
  }
  return FindAlgorithm(header);
}

Failure BadDigest(std::string_view name, std::string_view sent, std::string_view computed) {
  return Coded("BadDigest", Invalid("the {} sent is '{}', but that of the bytes received is '{}'; "
                                    "nothing was changed, so send them again",
                                    name, sent, computed));
}

}  // namespace firn::api::s3

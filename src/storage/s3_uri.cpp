#include "storage/s3_uri.h"

#include "base/text.h"

namespace firn::storage {

std::optional<S3Uri> S3Uri::Parse(std::string_view uri) {
  auto [scheme, rest] = Cut(uri, ':');
  const std::string name = Lower(scheme);
  if ((name != "s3" && name != "s3a" && name != "s3n") || !Consume(rest, "//")) return std::nullopt;
  const auto [bucket, key] = Cut(rest, '/');
  if (bucket.empty()) return std::nullopt;
  return S3Uri{std::string(bucket), std::string(key)};
}

}  // namespace firn::storage

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firn::storage {

struct S3Uri {
  std::string bucket;
  std::string key;

  // Takes s3://, s3a:// and s3n:// alike. The key is not decoded, as Iceberg never does.
  static std::optional<S3Uri> Parse(std::string_view uri);
};

}  // namespace firn::storage

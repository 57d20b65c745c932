#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace firn::storage {

inline constexpr std::string_view kAes256 = "AES256";
inline constexpr std::string_view kKms = "aws:kms";

struct Encryption {
  std::string algorithm;  // Empty for none.
  std::string kms_key;

  // In the form of S3 Tables' encryptionConfiguration.
  static Result<Encryption> FromJson(const Json& json);
  JsonObject ToJson() const;
  bool operator==(const Encryption&) const = default;
};

}  // namespace firn::storage

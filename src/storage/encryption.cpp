#include "storage/encryption.h"

#include "base/text.h"

namespace firn::storage {

Result<Encryption> Encryption::FromJson(const Json& json) {
  Encryption encryption;
  encryption.algorithm = FIRN_TRY(Get<std::string>(json, "sseAlgorithm"));
  encryption.kms_key = FIRN_TRY(GetOr<std::string>(json, "kmsKeyArn", ""));
  if (encryption.algorithm != kAes256 && encryption.algorithm != kKms)
    return Invalid("sseAlgorithm must be {} or {}", kAes256, kKms);
  if ((encryption.algorithm == kKms) == encryption.kms_key.empty())
    return Invalid("{} needs a kmsKeyArn, and {} takes none", kKms, kAes256);
  // It travels in a header.
  if (encryption.kms_key.size() > 2048 ||
      PercentEncode(encryption.kms_key, ":/") != encryption.kms_key)
    return Invalid("kmsKeyArn must be a key's ARN, or its name in the store");
  return encryption;
}

JsonObject Encryption::ToJson() const {
  JsonObject json{{"sseAlgorithm", algorithm}};
  if (!kms_key.empty()) json["kmsKeyArn"] = kms_key;
  return json;
}

}  // namespace firn::storage

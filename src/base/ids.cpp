#include "base/ids.h"

#include <algorithm>

#include <openssl/rand.h>

#include "base/numbers.h"
#include "base/text.h"

namespace firn {
namespace {

class SecureIds final : public IdSource {
 public:
  std::string Bytes(size_t count) override { return SecretBytes(count); }
};

}  // namespace

std::string IdSource::Uuid() {
  std::string bytes = Bytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0f) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3f) | 0x80);
  return FormatUuid(bytes);
}

int64_t IdSource::PositiveInt64() {
  return std::max<int64_t>(1, FromLittleEndian<int64_t>(Bytes(8)) & INT64_MAX);
}

IdSource& RandomIds() {
  static SecureIds ids;
  return ids;
}

std::string SecretBytes(size_t count) {
  std::string bytes(count, '\0');
  Check(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(count)) == 1);
  return bytes;
}

std::string FormatUuid(std::string_view bytes) {
  std::string text = Hex(bytes);
  for (const size_t at : {8, 13, 18, 23}) text.insert(at, 1, '-');
  return text;
}

Result<std::string> ParseUuid(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '-');
  const std::optional<std::string> bytes = FromHex(digits);
  if (!bytes || bytes->size() != 16 || FormatUuid(*bytes) != Lower(text)) {
    return Invalid("'{}' is not a UUID", text);
  }
  return *bytes;
}

}  // namespace firn

#include "table/checksums.h"

#include "base/digest.h"
#include "base/text.h"
#include "storage/crc64.h"

namespace firn::table {

std::string ChecksumOf(std::string_view bytes) {
  return Hex(DigestOf(DigestKind::kCrc64Nvme, bytes));
}

Result<std::string> ChecksumOf(const storage::ObjectReader& object,
                               const std::function<Status(int64_t)>& progress) {
  return storage::Crc64Of(object, progress);
}

Status CompareChecksums(std::string_view found, std::string_view recorded) {
  if (recorded.empty() || found == recorded) return {};
  return Invalid("it has changed: its CRC-64/NVME is {}, but was {}", found, recorded);
}

}  // namespace firn::table

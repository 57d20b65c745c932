#include "table/checksums.h"

#include "base/digest.h"
#include "base/text.h"

namespace firn::table {

std::string ChecksumOf(std::string_view bytes) {
  return Hex(DigestOf(DigestKind::kCrc64Nvme, bytes));
}

Result<std::string> ChecksumOf(const storage::ObjectReader& object,
                               const std::function<Status(int64_t)>& progress) {
  Digest crc(DigestKind::kCrc64Nvme);
  FIRN_TRY(storage::ForEachPiece(object, [&](std::string_view piece) {
    crc.Update(piece);
    return progress ? progress(std::ssize(piece)) : Status();
  }));
  return Hex(crc.Finish());
}

Status CompareChecksums(std::string_view found, std::string_view recorded) {
  if (recorded.empty() || found == recorded) return {};
  return Invalid("it has changed: its CRC-64/NVME is {}, but was {}", found, recorded);
}

}  // namespace firn::table

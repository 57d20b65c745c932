#include "storage/crc64.h"

#include "base/digest.h"
#include "base/text.h"

namespace firn::storage {

Result<std::string> Crc64Of(const ObjectReader& object,
                            const std::function<Status(int64_t)>& progress) {
  Digest crc(DigestKind::kCrc64Nvme);
  FIRN_TRY(ForEachPiece(object, [&](std::string_view piece) {
    crc.Update(piece);
    return progress ? progress(std::ssize(piece)) : Status();
  }));
  return Hex(crc.Finish());
}

}  // namespace firn::storage

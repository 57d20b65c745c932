#include "storage/object_store.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace firn::storage {

Result<std::string> ReadWhole(const ObjectReader& object, int64_t limit) {
  if (object.info().size > limit) return ObjectTooLarge(object.info().key, limit);
  std::string bytes(object.info().size, '\0');
  FIRN_TRY(object.ReadAt(0, bytes));
  return bytes;
}

Status ForEachPiece(const ObjectReader& object,
                    const std::function<Status(std::string_view)>& take) {
  constexpr int64_t kPieceBytes = 4 * kMiB;
  std::string piece;
  for (int64_t offset = 0; offset < object.info().size; offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, object.info().size - offset));
    FIRN_TRY(object.ReadAt(offset, piece));
    FIRN_TRY(take(piece));
  }
  return {};
}

Result<ObjectInfo> ObjectStore::Put(std::string_view key, std::string_view bytes,
                                    IfExists if_exists) {
  const std::unique_ptr<ObjectWriter> writer = FIRN_TRY(NewWriter(key));
  FIRN_TRY(writer->Append(bytes));
  return writer->Commit(if_exists);
}

Status ObjectStore::CreateAll(std::span<const NewObject> objects) {
  for (const auto& [key, bytes] : objects) FIRN_TRY(Put(key, bytes, IfExists::kFail));
  return {};
}

Status CheckKey(std::string_view key) {
  if (key.size() > kMaxKeyBytes) {
    return Coded("KeyTooLongError", Invalid("a key may have at most {} bytes", kMaxKeyBytes));
  }
  if (!IsUtf8(key) || std::ranges::any_of(key, [](unsigned char c) { return c < 0x20; })) {
    return Invalid("key '{}' must be UTF-8 without control characters", Printable(key));
  }
  for (const std::string_view segment :
       Split(key.substr(0, key.size() - key.ends_with('/')), '/')) {
    if (segment.empty() || segment == "." || segment == ".." || segment == kFolderMarker) {
      return Invalid("key '{}' has the segment '{}', which is not allowed; pick another name", key,
                     segment);
    }
    if (segment.size() > kMaxKeySegmentBytes) {
      return Coded("KeyTooLongError", Invalid("key '{}' has more than {} bytes between two "
                                              "slashes; for long partition values, set the table "
                                              "properties write.object-storage.enabled=true and "
                                              "write.object-storage.partitioned-paths=false",
                                              key, kMaxKeySegmentBytes));
    }
  }
  return {};
}

Failure NoSuchKey(std::string_view key) {
  return Coded("NoSuchKey", NotFound("there is no object '{}'", key));
}

Failure KeyTaken(std::string_view key) { return AlreadyExists("object '{}' already exists", key); }

Failure ObjectTooLarge(std::string_view key, int64_t limit) {
  return TooLarge("'{}' is larger than the limit of {}", key, FormatSize(limit));
}

}  // namespace firn::storage

#include "storage/object_store.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace firn::storage {
namespace {

class InMemory final : public ObjectReader {
 public:
  explicit InMemory(std::string bytes)
      : bytes_(std::move(bytes)), info_{.size = std::ssize(bytes_)} {}
  const ObjectInfo& info() const override { return info_; }
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    bytes_.copy(out.data(), out.size(), offset);
    return {};
  }

 private:
  const std::string bytes_;
  const ObjectInfo info_;
};

}  // namespace

std::shared_ptr<ObjectReader> ObjectInMemory(std::string bytes) {
  return std::make_shared<InMemory>(std::move(bytes));
}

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

Result<std::string> ObjectStore::Get(std::string_view key, int64_t limit) {
  return ReadWhole(*FIRN_TRY(Open(key)), limit);
}

Status ObjectStore::CreateAll(std::span<const NewObject> objects) {
  for (const auto& [key, bytes] : objects) FIRN_TRY(Put(key, bytes, IfExists::kFail));
  return {};
}

Result<ObjectInfo> Copy(const ObjectReader& from, ObjectStore& to, std::string_view key,
                        IfExists if_exists, const std::function<Status(std::string_view)>& see) {
  constexpr int64_t kPartBytes = kGiB;
  const bool in_parts = from.info().size > kPartBytes;
  const std::string upload = in_parts ? FIRN_TRY(to.BeginUpload(key)) : "";
  std::vector<Part> parts;
  std::unique_ptr<ObjectWriter> writer;
  if (!in_parts) writer = FIRN_TRY(to.NewWriter(key));
  int64_t written = 0;
  const auto take = [&](std::string_view piece) -> Status {
    FIRN_TRY(see(piece));
    const int number = static_cast<int>(parts.size()) + 1;
    if (!writer) writer = FIRN_TRY(to.NewPartWriter(key, upload, number));
    FIRN_TRY(writer->Append(piece));
    written += std::ssize(piece);
    if (in_parts && (written % kPartBytes == 0 || written == from.info().size))
      parts.push_back(
          {number, FIRN_TRY(std::exchange(writer, nullptr)->Commit(IfExists::kReplace)).version});
    return {};
  };
  Result<ObjectInfo> stored =
      ForEachPiece(from, take).and_then([&] { return see(""); }).and_then([&] {
        return in_parts ? to.FinishUpload(key, upload, parts, if_exists)
                        : writer->Commit(if_exists);
      });
  if (!stored && in_parts) std::ignore = to.AbortUpload(key, upload);
  return stored;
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

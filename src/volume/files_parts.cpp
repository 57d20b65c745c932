// The part of Files that takes large files in parts.
#include <algorithm>

#include "base/log.h"
#include "volume/files.h"
#include "volume/volume_context.h"

namespace firn::volume {
namespace {

using storage::IfExists;
using storage::ObjectInfo;

// For a part whose bytes are at hand.
class ReadyPart final : public storage::ObjectWriter {
 public:
  explicit ReadyPart(std::function<Result<std::string>()> send) : send_(std::move(send)) {}
  Status Append(std::string_view) override { return Internal("the part is whole already"); }
  Result<ObjectInfo> Commit(IfExists) override { return ObjectInfo{.version = FIRN_TRY(send_())}; }

 private:
  std::function<Result<std::string>()> send_;
};

}  // namespace

Result<catalog::Upload> Files::BeginUpload(std::string_view path) {
  if (FIRN_TRY(KeyOf(path)).ends_with('/'))
    return Invalid("'{}' is the path of a folder, not of a file", path);
  return context_.catalog.uploads.Begin({volume_.Folder(), std::string(path)}, {});
}

Result<catalog::Upload> Files::FindUpload(std::string_view path, std::string_view id) const {
  return context_.catalog.uploads.Find(id, {volume_.Folder(), std::string(path)});
}

Status Files::CheckRoom(const catalog::Upload& upload, int number, int64_t size) const {
  if (!volume_.quota_bytes) return {};
  for (const catalog::UploadedPart& each : FIRN_TRY(context_.catalog.uploads.Parts(upload)))
    size += each.part.number == number ? 0 : each.size;
  return CheckRoom(size - FIRN_TRY(NoteOf(upload.place.path)).value_or(Note()).size);
}

Status Files::PutPart(const catalog::Upload& upload, int number, std::string_view bytes) {
  FIRN_TRY(CheckRoom(upload, number, std::ssize(bytes)));
  ReadyPart part([&] {
    return store().PutPart(volume_.Key(upload.place.path), upload.store_upload, number, bytes);
  });
  return context_.catalog.uploads.AddPart(upload, {{number}, std::ssize(bytes)}, part);
}

Status Files::CopyPart(const catalog::Upload& upload, int number, std::string_view version,
                       int64_t length) {
  FIRN_TRY(CheckRoom(upload, number, length));
  const std::optional<ObjectInfo> from = FIRN_TRY(Head(upload.place.path));
  if (!from || from->version != version) return storage::Replaced(upload.place.path);
  const int64_t offset = (number - 1) * wire::kPartBytes;
  if (length == 0 || offset + length > from->size)
    return Invalid("the file has no such part to copy");
  ReadyPart part([&] {
    return store().CopyPart(from->key, upload.store_upload, number, *from, offset, length);
  });
  return context_.catalog.uploads.AddPart(upload, {{number}, length}, part);
}

Result<Entry> Files::FinishUpload(std::string_view path, std::string_view id, int64_t size,
                                  const Saving& saving) {
  const Held held = FIRN_TRY(Lock({path}));
  const std::optional<ObjectInfo> existing = FIRN_TRY(Head(path));
  // A writer that lost the reply asks again.
  if (existing && !id.empty() && FIRN_TRY(Describe(*existing)).facts.upload_id == id)
    return Find(path);
  const catalog::Upload upload = FIRN_TRY(FindUpload(path, id));
  std::vector<storage::Part> parts;
  int64_t left = size;
  for (const catalog::UploadedPart& each : FIRN_TRY(context_.catalog.uploads.Parts(upload))) {
    if (left == 0 || each.part.number != std::ssize(parts) + 1 ||
        each.size != std::min(left, wire::kPartBytes))
      break;
    parts.push_back(each.part);
    left -= each.size;
  }
  if (left > 0 || parts.empty())
    return Invalid("part {} is missing, or is not of {} bytes", parts.size() + 1,
                   std::min(left, wire::kPartBytes));
  Note note{std::string(path), size, "",
            saving.attributes, "",   EncodeFacts({.upload_id = upload.id})};
  const Commit commit = [&](IfExists if_exists) {
    return store().FinishUpload(volume_.Key(path), upload.store_upload, parts, if_exists);
  };
  Entry entry;
  if (FIRN_TRY(GoesAside(path, existing, saving))) {
    entry = FIRN_TRY(FinishAside(*held.lease, std::move(note), existing, commit));
  } else {
    const ObjectInfo stored = FIRN_TRY(Store(*held.lease, note, existing, commit));
    entry = EntryOf(stored, &note);
  }
  LogIfFailed("forgetting an upload", context_.catalog.uploads.Forget(upload));
  return entry;
}

Result<catalog::StoredObject> Files::FinishObject(const catalog::Upload& upload,
                                                  std::span<const storage::Part> parts,
                                                  catalog::FileGuard::Write write) {
  write.facts.upload_id = upload.id;
  write.commit = [&](IfExists if_exists) {
    return store().FinishUpload(volume_.Key(upload.place.path), upload.store_upload, parts,
                                if_exists);
  };
  catalog::StoredObject stored = FIRN_TRY(StoreObject(upload.place.path, write));
  LogIfFailed("forgetting an upload", context_.catalog.uploads.Forget(upload));
  return stored;
}

}  // namespace firn::volume

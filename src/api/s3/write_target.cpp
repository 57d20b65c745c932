#include "api/s3/write_target.h"

#include "catalog/files/encryption.h"
#include "catalog/files/upload_key.h"
#include "volume/volumes.h"

namespace firn::api::s3 {
namespace {

// Nothing unless the key is in a volume.
Result<std::optional<WriteTarget>> InVolume(const Call& call, std::string_view key) {
  const std::shared_ptr<volume::Files> files = FIRN_TRY(VolumeAt(call, key));
  if (!files) return std::nullopt;
  const volume::Volume& volume = files->volume();
  if (key == volume.Folder())
    return Invalid("'{}' is the volume itself; put a slash and a path after it", key);
  // Again, since the name may have passed to another volume.
  FIRN_TRY(call.authorizer.PermitVolume("firn:WriteVolume", volume.name, volume.id));
  return WriteTarget{
      &call.catalog().guard, {volume.Folder(), std::string(volume.PathOf(key))}, files};
}

}  // namespace

Result<std::shared_ptr<volume::Files>> VolumeAt(const Call& call, std::string_view key) {
  const auto split = volume::SplitKey(key);
  if (!split || !volume::CheckName(split->first)) return nullptr;
  Result<volume::Volume> found = volume::FindVolume(call.database(), split->first);
  if (Is(found, ErrorKind::kNotFound)) return nullptr;
  return std::make_shared<volume::Files>(call.services.volumes.FilesOf(FIRN_TRY(std::move(found))));
}

Result<catalog::StoredObject> Describe(const Call& call, storage::ObjectInfo info) {
  const std::shared_ptr<volume::Files> files = FIRN_TRY(VolumeAt(call, info.key));
  if (files && info.key != files->volume().Folder()) return files->Describe(std::move(info));
  return call.catalog().guard.Describe(std::move(info));
}

Result<WriteTarget> WriteTarget::ForWriting(const Call& call) {
  const std::string key = FIRN_TRY(call.Permit(call.full_key, "PutTableData"));
  const std::string_view asked = call.Header("x-amz-server-side-encryption");
  if (std::optional<WriteTarget> found = FIRN_TRY(InVolume(call, key))) {
    if (!asked.empty())
      return Unsupported("a volume's files are plain; leave x-amz-server-side-encryption out");
    return *std::move(found);
  }
  if (const auto split = volume::SplitKey(key))
    return Forbidden("there is no volume '{}'; `firn volume create` makes one", split->first);
  WriteTarget destination{&call.catalog().guard};
  destination.place = FIRN_TRY(call.catalog().guard.PlaceForWriting(key));
  if (asked.empty()) return destination;
  const table::TableFiles files(call.warehouse(), destination.place.table_id);
  if (asked == FIRN_TRY(catalog::EncryptionOf(files, call.context())).algorithm) return destination;
  return Unsupported(
      "x-amz-server-side-encryption is not the table's encryption, which is set when it is made; "
      "leave it out");
}

Result<WriteTarget> WriteTarget::ForRemoving(const Call& call, std::string_view full_key) {
  const std::string key = FIRN_TRY(call.Permit(full_key, "PutTableData"));
  FIRN_TRY(storage::CheckKey(key));
  if (std::optional<WriteTarget> found = FIRN_TRY(InVolume(call, key))) return *std::move(found);
  std::optional<table::TablePath> place = table::TablePath::OfKey(key);
  if (!place)
    return Forbidden("'{}' is in no table's location and no volume, so firn leaves it alone",
                     full_key);
  return WriteTarget{&call.catalog().guard, *std::move(place)};
}

std::string WriteTarget::Key() const { return catalog::UploadKey(place); }

Result<catalog::StoredObject> WriteTarget::Store(const catalog::FileGuard::Write& write) const {
  return files ? files->StoreObject(place.path, write) : guard->Store(place, write);
}

Status WriteTarget::Remove(const catalog::FileGuard::Precondition& precondition) const {
  return files ? files->RemoveObject(place.path, precondition) : guard->Remove(place, precondition);
}

Status WriteTarget::CheckRoom(const catalog::Upload& upload, int number, int64_t size) const {
  return files ? files->CheckRoom(upload, number, size) : Status();
}

Result<catalog::StoredObject> WriteTarget::Finish(catalog::Uploads& uploads,
                                                  const catalog::Upload& upload,
                                                  std::span<const storage::Part> parts,
                                                  catalog::FileGuard::Write write) const {
  if (files) return files->FinishObject(upload, parts, std::move(write));
  return uploads.Finish(upload, parts, std::move(write));
}

}  // namespace firn::api::s3

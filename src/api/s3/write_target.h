#pragma once

#include "api/s3/call.h"
#include "volume/files.h"

namespace firn::api::s3 {

// Where a client may write or delete: in a table's folder, through its guard, or in a volume.
struct WriteTarget {
  // If the caller may write at `full_key`.
  static Result<WriteTarget> ForWriting(const Call& call);
  // The table may have been dropped.
  static Result<WriteTarget> ForRemoving(const Call& call, std::string_view full_key);

  std::string Key() const;
  Result<catalog::StoredObject> Store(const catalog::FileGuard::Write& write) const;
  Status Remove(const catalog::FileGuard::Precondition& precondition) const;
  Status CheckRoom(const catalog::Upload& upload, int number, int64_t size) const;
  Result<catalog::StoredObject> Finish(catalog::Uploads& uploads, const catalog::Upload& upload,
                                       std::span<const storage::Part> parts,
                                       catalog::FileGuard::Write write) const;

  catalog::FileGuard* guard = nullptr;
  table::TablePath place;  // As an upload has it.
  std::shared_ptr<volume::Files> files;
};

// The volume that the store's key is in; null if there is none.
Result<std::shared_ptr<volume::Files>> VolumeAt(const Call& call, std::string_view key);
// With what was recorded of it.
Result<catalog::StoredObject> Describe(const Call& call, storage::ObjectInfo info);

}  // namespace firn::api::s3

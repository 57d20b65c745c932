#pragma once

#include "base/clock.h"
#include "storage/object_store.h"

namespace firn::storage {

// Hears of each try of a request that a remote store could still carry out after its sender has
// given up on it.
class Tries {
 public:
  virtual ~Tries() = default;
  // The try is signed, and will now be sent. After an error the store will refuse it.
  virtual Status Begin() = 0;
  // The store has answered the latest try, which can therefore do nothing more.
  virtual void End() = 0;
};

// S3 refuses a request whose signature is older.
inline constexpr int64_t kSignatureLifeMs = 15 * kMinuteMs;

// A store with what a file system needs beyond plain objects. A folder's key ends in '/'. Where an
// ObjectInfo is passed, only that version will do: kConflict if it has been replaced.
class TreeStore : public ObjectStore {
 public:
  // The first `limit` objects and folders directly in `folder` whose keys follow `after`, in byte
  // order. Its own marker is left out, and of a folder only the key is set.
  virtual Result<std::vector<ObjectInfo>> Children(std::string_view folder, std::string_view after,
                                                   size_t limit) = 0;
  virtual Result<bool> HasFolder(std::string_view folder) = 0;
  // Fills all of `out`, with one request.
  virtual Status ReadAt(const ObjectInfo& object, int64_t offset, std::span<char> out) = 0;

  // These two return the part's version.
  virtual Result<std::string> PutPart(std::string_view key, std::string_view upload, int number,
                                      std::string_view bytes) = 0;
  virtual Result<std::string> CopyPart(std::string_view key, std::string_view upload, int number,
                                       const ObjectInfo& from, int64_t offset, int64_t length) = 0;

  // These two send their conditions to S3, but a store may ignore those of a DELETE or a copy.
  // So a remote store tells `tries`, if it is given, of each such request.
  // Succeeds if there is no such object.
  virtual Status DeleteVersion(const ObjectInfo& object, Tries* tries) = 0;
  // Replaces what is at `to` at once. A remote store only copies, and its caller removes `from`.
  virtual Result<ObjectInfo> MoveOrCopy(const ObjectInfo& from, std::string_view to,
                                        IfExists if_exists, Tries* tries) = 0;
  // At once, and with the same versions. Only a store that is not remote can. `to` must be free.
  virtual Status MoveFolder(std::string_view from, std::string_view to) = 0;
};

// For a store from OpenFolderStore or OpenS3Store.
inline TreeStore& AsTree(ObjectStore& store) { return dynamic_cast<TreeStore&>(store); }

// Whether two versions in a folder store are of a file and of its copy by `cp -a`, rsync or tar.
bool IsKeptCopy(std::string_view version, std::string_view copy);

inline Failure Replaced(std::string_view key) {
  return Conflict("'{}' has been replaced since it was opened; open it again", key);
}

}  // namespace firn::storage

#pragma once

#include <atomic>

#include "catalog/files/uploads.h"
#include "tasks/cluster.h"
#include "volume/index.h"
#include "volume/volume.h"

namespace firn::storage {
class TreeStore;
}

namespace firn::volume {

struct VolumeContext;
using wire::Attributes;
using wire::Entry;

// How a file is to be saved.
struct Saving {
  // When the bytes go to a new name beside the file, which is then left as it is.
  enum class Aside { kNever, kOnConflict, kAlways };

  // The version that the writer started from; empty for none. With another there, it is a conflict.
  std::optional<std::string> replaces;
  Aside aside = Aside::kNever;
  Attributes attributes;
  bool is_link = false;
  // An earlier try may have landed.
  bool is_resent = false;
};

// One volume's files, for one request. The store says which there are, and the database adds their
// attributes. Paths are as in wire/volume_entry.h. Safe to share between threads.
class Files {
 public:
  // `origin` is the id of the mount that asks, which is not told of its own changes.
  Files(VolumeContext& context, Volume volume, std::string origin)
      : context_(context), volume_(std::move(volume)), origin_(std::move(origin)) {}

  const Volume& volume() const { return volume_; }
  // Of the paths that a mount may make. It leaves room for the name of a conflict's copy.
  int64_t MaxPathBytes() const;

  // The file of that path, or else the folder.
  Result<Entry> Find(std::string_view path) const;
  // `after` is a name, with a slash if it is a folder's.
  Result<std::vector<Entry>> List(std::string_view folder, std::string_view after,
                                  size_t limit) const;
  // kConflict if the file has another version now.
  Status Read(std::string_view path, std::string_view version, int64_t offset,
              std::span<char> out) const;
  // With a wait the mount also takes a lease. A wait of 0 gives it up.
  Result<wire::Changes> ChangesAfter(int64_t cursor, std::optional<int64_t> wait_ms,
                                     const std::function<bool()>& has_left) const;

  // The entry has another name if it was put aside.
  Result<Entry> Put(std::string_view path, std::string_view bytes, const Saving& saving);
  // Makes a folder that is missing.
  Result<Entry> SetAttributes(std::string_view path, const Attributes& attributes);
  // A file, or an empty folder. The folder that held it stays.
  Status Remove(std::string_view path);
  // Two files or two folders. A folder replaces only an empty one.
  Result<std::vector<wire::NewVersion>> Move(const std::string& from, const std::string& to,
                                             bool replace, bool is_resent);

  Result<catalog::Upload> BeginUpload(std::string_view path);
  Result<catalog::Upload> FindUpload(std::string_view path, std::string_view id) const;
  Status PutPart(const catalog::Upload& upload, int number, std::string_view bytes);
  // Takes the part from the same place in that version of the file.
  Status CopyPart(const catalog::Upload& upload, int number, std::string_view version,
                  int64_t length);
  Result<Entry> FinishUpload(std::string_view path, std::string_view id, int64_t size,
                             const Saving& saving);

  // These do as FileGuard's and Uploads' do for tables, for S3 clients.
  Result<catalog::StoredObject> Describe(storage::ObjectInfo info) const;
  Result<catalog::StoredObject> StoreObject(std::string_view path,
                                            const catalog::FileGuard::Write& write);
  Status RemoveObject(std::string_view path, const catalog::FileGuard::Precondition& precondition);
  Result<catalog::StoredObject> FinishObject(const catalog::Upload& upload,
                                             std::span<const storage::Part> parts,
                                             catalog::FileGuard::Write write);
  // Whether the quota leaves room for the upload with that part.
  Status CheckRoom(const catalog::Upload& upload, int number, int64_t size) const;

  // Makes the notes, and so the usage, agree with the store.
  Status Recount(const std::atomic<bool>& stop = false);
  // Ends the renames that a crash or a failure has cut off. False if some are still under way.
  Result<bool> ResumeMoves();
  // Calls `visit` for each file below `folder`, several at once, and for each folder after all that
  // is in it.
  Status Walk(const std::string& folder,
              const std::function<Status(const storage::ObjectInfo&)>& visit) const;

 private:
  using Commit = std::function<Result<storage::ObjectInfo>(storage::IfExists)>;
  using Existing = std::optional<storage::ObjectInfo>;
  struct Held {
    std::shared_ptr<const void> whole;  // A share of the volume's WholeLock.
    tasks::HeldLease lease;
  };

  // The condition that a write finds what its caller has seen. It refers to `existing`.
  static storage::IfExists IfStill(const Existing& existing) {
    return existing ? storage::IfExists::ReplaceVersion(existing->version)
                    : storage::IfExists::kFail;
  }

  storage::TreeStore& store() const;
  Result<std::string> KeyOf(std::string_view path) const;
  Result<std::optional<storage::ObjectInfo>> Head(std::string_view path) const;
  Result<std::optional<Note>> NoteOf(std::string_view path) const;
  Entry EntryOf(const storage::ObjectInfo& object, const Note* note) const;
  // Of a new file or folder: that no folder has its name, and no file that of a folder above it.
  // MinIO would take it, and hide one of the two.
  Status CheckFree(std::string_view path) const;
  Status CheckRoom(int64_t more_bytes) const;

  // Before any change to these paths.
  Result<Held> Lock(std::initializer_list<std::string_view> paths);
  // Runs `work` and announces the changes in one transaction, and waits until the mounts have
  // heard.
  Status Record(const tasks::Lease& lease, std::span<const wire::Change> changes,
                const std::function<Status(Index&)>& work);
  // These four need their paths locked. `note` gets the version, and the mode of the one before.
  Result<storage::ObjectInfo> Store(const tasks::Lease& lease, Note& note, const Existing& existing,
                                    const Commit& commit);
  Status Erase(const tasks::Lease& lease, std::string_view path, const Existing& existing);
  Result<Entry> PutBytes(const tasks::Lease& lease, std::string_view path, const Existing& existing,
                         std::string_view bytes, const Saving& saving);
  Result<storage::ObjectInfo> MoveOne(const tasks::Lease& lease, const storage::ObjectInfo& from,
                                      const std::string& to, const Existing& target);

  // Gives the folder that holds `path` a marker, so that it outlasts its last file.
  Status KeepFolderOf(std::string_view path);
  // Whether the save must go aside. kConflict if it may not.
  static Result<bool> GoesAside(std::string_view path,
                                const std::optional<storage::ObjectInfo>& existing,
                                const Saving& saving);
  std::string AsidePath(std::string_view path) const;
  Result<Entry> FinishAside(const tasks::Lease& lease, Note note,
                            const std::optional<storage::ObjectInfo>& existing,
                            const Commit& commit);

  // Undoes what FinishAside has done to the file that was at `path`, wherever that was cut off.
  Status MoveBack(const tasks::Lease& lease, const std::string& shelf, const std::string& path,
                  int64_t upload_bytes);
  Status MoveFile(const tasks::Lease& lease, const std::string& from, const std::string& to,
                  bool is_resumed, std::vector<wire::NewVersion>& versions);
  Status MoveFolder(const tasks::Lease& lease, const std::string& from, const std::string& to,
                    std::vector<wire::NewVersion>& versions);
  Result<std::vector<std::string>> RecountFolder(const std::string& folder);

  VolumeContext& context_;
  const Volume volume_;
  const std::string origin_;
};

// As Note::facts has them.
std::string EncodeFacts(const catalog::ObjectFacts& facts);

}  // namespace firn::volume

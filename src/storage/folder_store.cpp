#include "storage/folder_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <ranges>
#include <shared_mutex>

#include "base/ids.h"
#include "base/keyed.h"
#include "base/parallel.h"
#include "base/text.h"
#include "storage/scratch.h"
#include "storage/tree_store.h"

namespace firn::storage {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxOpenDrafts = 64;
constexpr int kParallelSyncs = 4;

ObjectInfo InfoOf(std::string_view key, const struct stat& file) {
  const int64_t modified_ns = file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
  return {std::string(key), file.st_size, modified_ns / 1'000'000,
          fmt::format("{:x}-{:x}-{:x}", modified_ns, file.st_size, file.st_ino)};
}

Result<ObjectInfo> InfoOf(std::string_view key, const File& file) {
  struct stat info{};
  if (fstat(file.fd(), &info) != 0) return FileError("inspect", file.path());
  if (!S_ISREG(info.st_mode)) return NoSuchKey(key);
  return InfoOf(key, info);
}

int Rename(const Path& from, const Path& to, IfExists if_exists) {
  if (if_exists.replaces) return rename(from.c_str(), to.c_str());
  const int moved = renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE);
  // Network file systems lack the flag, but a link is exclusive too.
  return moved != 0 && errno == EINVAL ? link(from.c_str(), to.c_str()) : moved;
}

// The change is visible by now, so a failure cannot be called one that changed nothing.
Status SyncChange(const Path& changed) {
  const Status synced = SyncFolder(changed.parent_path());
  if (synced || Is(synced, ErrorKind::kNotFound)) return {};
  return OutcomeUnknown("{}", synced.error().message);
}

// Starts the disk on what is written, so that little is left for the sync.
void StartFlush(const File& file) { sync_file_range(file.fd(), 0, 0, SYNC_FILE_RANGE_WRITE); }

Path Resolved(const Path& path) {
  std::error_code error;
  const Path resolved = fs::weakly_canonical(path, error);
  return error ? path : resolved;
}

bool PassesLink(const Path& path) {
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  const Descriptor opened(
      static_cast<int>(syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof how)));
  return opened.get() < 0 && errno == ELOOP;
}

class FileReader final : public ObjectReader {
 public:
  FileReader(File file, ObjectInfo info) : file_(std::move(file)), info_(std::move(info)) {}
  const ObjectInfo& info() const override { return info_; }
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    return file_.ReadAt(offset, out);
  }

 private:
  File file_;
  ObjectInfo info_;
};

class FileWriter final : public ObjectWriter {
 public:
  using Publish = std::function<Status(const Path& draft, IfExists)>;

  FileWriter(std::string_view key, std::unique_ptr<ScratchFile> draft, Publish publish)
      : key_(key), draft_(std::move(draft)), publish_(std::move(publish)) {}

  Status Append(std::string_view bytes) override {
    FIRN_TRY(draft_->file().Write(bytes));
    unflushed_ += std::ssize(bytes);
    if (unflushed_ >= 8 * kMiB) {
      StartFlush(draft_->file());
      unflushed_ = 0;
    }
    return {};
  }

  Result<ObjectInfo> Commit(IfExists if_exists) override {
    FIRN_TRY(draft_->file().Sync());
    ObjectInfo info = FIRN_TRY(InfoOf(key_, draft_->file()));
    FIRN_TRY(publish_(draft_->file().path(), if_exists));
    return info;
  }

 private:
  std::string key_;
  std::unique_ptr<ScratchFile> draft_;
  Publish publish_;
  int64_t unflushed_ = 0;
};

class FolderStore final : public TreeStore {
 public:
  FolderStore(const Path& root, const Path& work, Admission admits = {})
      : root_(Resolved(root)),
        drafts_(work / "drafts"),
        uploads_(work / "uploads"),
        admits_(std::move(admits)) {}

  bool follows_links = false;

  Status Prepare() {
    FIRN_TRY(MakeFolders(root_));
    FIRN_TRY(MakeFolders(uploads_));
    return ResetScratchFolder(drafts_);
  }

  Result<ObjectInfo> Head(std::string_view key) override {
    const Path path = FIRN_TRY(PathOf(key));
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) return Missing(key, FileError("inspect", path).error());
    if (!S_ISREG(info.st_mode)) return NoSuchKey(key);
    return InfoOf(key, info);
  }

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view key) override {
    Result<File> file = File::Open(FIRN_TRY(PathOf(key)), O_RDONLY);
    if (!file) return Missing(key, file.error());
    ObjectInfo info = FIRN_TRY(InfoOf(key, *file));
    return std::make_shared<FileReader>(*std::move(file), std::move(info));
  }

  Result<std::unique_ptr<ObjectWriter>> NewWriter(std::string_view key) override {
    FIRN_TRY(CheckKey(key));
    FIRN_TRY(Admit(key));
    std::unique_ptr<ScratchFile> draft = FIRN_TRY(ScratchFile::Create(drafts_));
    return std::make_unique<FileWriter>(
        key, std::move(draft),
        [this, key = std::string(key)](const Path& from, IfExists if_exists) -> Status {
          FIRN_TRY(Admit(key));
          return Publish(from, key, if_exists);
        });
  }

  // The disk works on all of them at once, and each folder is synced once.
  Status CreateAll(std::span<const NewObject> objects) override {
    for (const auto some : std::views::chunk(objects, kMaxOpenDrafts)) {
      std::vector<std::unique_ptr<ScratchFile>> drafts;
      for (const NewObject& object : some) {
        FIRN_TRY(Admit(object.key));
        const File& file = drafts.emplace_back(FIRN_TRY(ScratchFile::Create(drafts_)))->file();
        FIRN_TRY(file.Write(object.bytes));
        if (some.size() > 1) StartFlush(file);
      }
      FIRN_TRY(ParallelFor(drafts.size(), kParallelSyncs,
                           [&](size_t i) { return drafts[i]->file().Sync(); }));
      std::map<Path, Path> by_folder;
      for (const auto& [object, draft] : std::views::zip(some, drafts)) {
        const Path path = FIRN_TRY(Place(draft->file().path(), object.key, IfExists::kFail));
        by_folder[path.parent_path()] = path;
      }
      for (const auto& [folder, path] : by_folder) FIRN_TRY(SyncChange(path));
    }
    return {};
  }

  Status Delete(std::string_view key) override {
    return DeleteVersion({std::string(key)}, nullptr);
  }

  Status DeleteVersion(const ObjectInfo& object, Tries* /*tries*/) override {
    const std::string& key = object.key;
    const Path path = FIRN_TRY(PathOf(key));
    const KeyLock lock(changing_, key);
    if (!object.version.empty()) {
      const Result<ObjectInfo> now = Head(key);
      if (Is(now, ErrorKind::kNotFound)) return {};
      if (FIRN_TRY(now).version != object.version) return Replaced(key);
    }
    if (unlink(path.c_str()) != 0) {
      if (errno != ENOENT && errno != ENOTDIR && errno != EISDIR) return FileError("delete", path);
      if (key.ends_with('/')) Prune(path.parent_path());  // One made by hand has no marker.
      return {};
    }
    FIRN_TRY(SyncChange(path));
    Prune(path.parent_path());
    return {};
  }

  Result<std::vector<ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                       size_t limit) override {
    std::vector<ObjectInfo> found;
    const std::string_view folder = prefix.substr(0, prefix.rfind('/') + 1);
    if (folder.empty() || PathOf(folder)) FIRN_TRY(Walk(folder, prefix, after, limit, found));
    return found;
  }

  Result<std::string> BeginUpload(std::string_view key) override {
    FIRN_TRY(CheckKey(key));
    std::string upload = RandomIds().Uuid();
    FIRN_TRY(MakeFolders(uploads_ / upload));
    return upload;
  }

  Result<std::unique_ptr<ObjectWriter>> NewPartWriter(std::string_view key, std::string_view upload,
                                                      int number) override {
    const Path part = FIRN_TRY(PathOfUpload(upload)) / std::to_string(number);
    std::unique_ptr<ScratchFile> draft = FIRN_TRY(ScratchFile::Create(drafts_));
    return std::make_unique<FileWriter>(
        key, std::move(draft),
        [this, key = std::string(key), part](const Path& from, IfExists) -> Status {
          FIRN_TRY(Admit(key));
          if (Rename(from, part, IfExists::kReplace) != 0) return FileError("store", part);
          return SyncChange(part);
        });
  }

  Result<ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                  std::span<const Part> parts, IfExists if_exists) override {
    const Path folder = FIRN_TRY(PathOfUpload(upload));
    std::vector<Path> paths;
    for (const Part& part : parts) {
      const File file = FIRN_TRY(File::Open(folder / std::to_string(part.number), O_RDONLY));
      if (FIRN_TRY(InfoOf(key, file)).version != part.version) {
        return Invalid("part {} was replaced; upload it again", part.number);
      }
      paths.push_back(file.path());
    }
    const std::unique_ptr<ScratchFile> whole = FIRN_TRY(Join(paths));
    FIRN_TRY(Admit(key));
    ObjectInfo info = FIRN_TRY(InfoOf(key, whole->file()));
    FIRN_TRY(Publish(whole->file().path(), key, if_exists));
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    return info;
  }

  Status AbortUpload(std::string_view, std::string_view upload) override {
    std::error_code error;
    fs::remove_all(FIRN_TRY(PathOfUpload(upload)), error);
    if (error) return Unavailable("cannot remove upload {}: {}", upload, error.message());
    return {};
  }

  Result<std::vector<ObjectInfo>> Children(std::string_view folder, std::string_view after,
                                           size_t limit) override {
    FIRN_TRY(PathOf(folder));
    std::vector<ObjectInfo> found;
    const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir((root_ / folder).c_str()), closedir);
    if (!open && (errno == ENOENT || errno == ENOTDIR)) return found;
    if (!open) return FileError("list", root_ / folder);
    const auto inspect = [&](const char* name, struct stat& info) {
      return fstatat(dirfd(open.get()), name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    };
    std::vector<std::string> keys;
    struct stat info{};
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
    for (const dirent* each = nullptr; (errno = 0, each = readdir(open.get())) != nullptr;) {
      const bool is_folder =
          each->d_type == DT_DIR ||
          (each->d_type == DT_UNKNOWN && inspect(each->d_name, info) && S_ISDIR(info.st_mode));
      std::string key = fmt::format("{}{}{}", folder, each->d_name, is_folder ? "/" : "");
      if (key > after && CheckKey(key)) keys.push_back(std::move(key));
    }
    if (errno != 0) return FileError("list", root_ / folder);
    std::ranges::sort(keys);
    for (std::string& key : keys) {
      if (found.size() >= limit) break;
      if (key.ends_with('/')) {
        found.push_back({std::move(key)});
      } else if (!inspect(key.c_str() + folder.size(), info)) {
        if (errno != ENOENT) return FileError("inspect", root_ / key);
      } else if (S_ISREG(info.st_mode)) {  // A link could lead out of the store.
        found.push_back(InfoOf(key, info));
      }
    }
    return found;
  }

  Result<bool> HasFolder(std::string_view folder) override {
    const Path path = FIRN_TRY(PathOf(folder)).parent_path();
    struct stat info{};
    if (lstat(path.c_str(), &info) == 0) return S_ISDIR(info.st_mode);
    if (errno == ENOENT || errno == ENOTDIR) return false;
    return FileError("inspect", path);
  }

  Status ReadAt(const ObjectInfo& object, int64_t offset, std::span<char> out) override {
    const auto reader = FIRN_TRY(Open(object.key));
    if (reader->info().version != object.version) return Replaced(object.key);
    if (offset + std::ssize(out) > reader->info().size)
      return Invalid("'{}' has only {} bytes", object.key, reader->info().size);
    return reader->ReadAt(offset, out);
  }

  Result<std::string> PutPart(std::string_view key, std::string_view upload, int number,
                              std::string_view bytes) override {
    const auto writer = FIRN_TRY(NewPartWriter(key, upload, number));
    FIRN_TRY(writer->Append(bytes));
    return FIRN_TRY(writer->Commit(IfExists::kReplace)).version;
  }

  Result<std::string> CopyPart(std::string_view key, std::string_view upload, int number,
                               const ObjectInfo& from, int64_t offset, int64_t length) override {
    std::string bytes(length, '\0');
    FIRN_TRY(ReadAt(from, offset, bytes));
    return PutPart(key, upload, number, bytes);
  }

  Result<ObjectInfo> MoveOrCopy(const ObjectInfo& from, std::string_view to, IfExists if_exists,
                                Tries* /*tries*/) override {
    if (from.key == to) return from;
    const Path source = FIRN_TRY(PathOf(from.key));
    const std::string target(to);
    const KeyLock first(changing_, std::min(from.key, target));
    const KeyLock second(changing_, std::max(from.key, target));
    if (FIRN_TRY(Head(from.key)).version != from.version) return Replaced(from.key);
    FIRN_TRY(SyncChange(FIRN_TRY(Place(source, to, if_exists))));
    // Where Rename has fallen back on a link, the file still has its old name too.
    if (const auto left = Head(from.key); left && left->version == from.version) {
      if (unlink(source.c_str()) != 0)
        return OutcomeUnknown("{}", FileError("move", source).error().message);
    }
    if (source.parent_path() != (root_ / to).parent_path()) FIRN_TRY(SyncChange(source));
    Prune(source.parent_path());
    return ObjectInfo{std::string(to), from.size, from.modified_ms, from.version};
  }

  Status MoveFolder(std::string_view from, std::string_view to) override {
    const Path source = FIRN_TRY(PathOf(from)).parent_path();
    const Path target = FIRN_TRY(PathOf(to)).parent_path();
    {
      const std::scoped_lock lock(folders_);
      FIRN_TRY(MakeFolders(target.parent_path()));
      if (rename(source.c_str(), target.c_str()) != 0) return FileError("move", source);
    }
    FIRN_TRY(SyncChange(target));
    FIRN_TRY(SyncChange(source));
    Prune(source.parent_path());
    return {};
  }

 private:
  Status Admit(std::string_view key) const { return admits_ ? admits_(key) : Status(); }

  // S3 has no empty folders, and one left here would block a key of its name.
  void Prune(Path folder) {
    const std::scoped_lock lock(folders_);
    while (folder != root_ && rmdir(folder.c_str()) == 0) folder = folder.parent_path();
  }

  static Failure Missing(std::string_view key, const Error& error) {
    return error.kind == ErrorKind::kNotFound ? NoSuchKey(key) : Failure(error);
  }

  Result<Path> PathOf(std::string_view key) const {
    FIRN_TRY(CheckKey(key));
    Path path = key.ends_with('/') ? root_ / key / kFolderMarker : root_ / key;
    // Put there by hand, it could lead to what the caller has no right to.
    if (!follows_links && PassesLink(path))
      return Invalid(
          "'{}' leads through a symbolic link in the data folder; replace that with what it points "
          "to",
          key);
    return path;
  }

  Result<Path> PathOfUpload(std::string_view upload) const {
    FIRN_TRY(ParseUuid(upload));
    return uploads_ / upload;
  }

  // A durable draft with the bytes of all `parts`.
  Result<std::unique_ptr<ScratchFile>> Join(std::span<const Path> parts) const {
    // Many clients send even a small file as one part, which then needs no copy.
    const Path alias = drafts_ / RandomIds().Uuid();
    if (parts.size() == 1 && link(parts[0].c_str(), alias.c_str()) == 0) {
      return std::make_unique<ScratchFile>(FIRN_TRY(File::Open(alias, O_RDONLY)));
    }
    std::unique_ptr<ScratchFile> whole = FIRN_TRY(ScratchFile::Create(drafts_));
    for (const Path& path : parts) {
      const File part = FIRN_TRY(File::Open(path, O_RDONLY));
      for (int64_t left = FIRN_TRY(part.Size()); left > 0;) {
        const ssize_t copied =
            copy_file_range(part.fd(), nullptr, whole->file().fd(), nullptr, left, 0);
        if (copied <= 0) return FileError("copy", path);
        left -= copied;
      }
    }
    FIRN_TRY(whole->file().Sync());
    return whole;
  }

  Status Publish(const Path& draft, std::string_view key, IfExists if_exists) {
    std::optional<KeyLock> lock;
    if (if_exists.replaces) lock.emplace(changing_, std::string(key));
    return SyncChange(FIRN_TRY(Place(draft, key, if_exists)));
  }

  Result<Path> Place(const Path& draft, std::string_view key, IfExists if_exists) {
    Path path = FIRN_TRY(PathOf(key));
    if (!if_exists.version.empty()) {
      const Result<ObjectInfo> now = Head(key);
      if (Is(now, ErrorKind::kNotFound) || FIRN_TRY(now).version != if_exists.version)
        return KeyTaken(key);
    }
    const auto move = [&] { return Rename(draft, path, if_exists) == 0 ? 0 : errno; };
    int error = 0;
    {
      const std::shared_lock lock(folders_);
      error = move();
    }
    if (error == ENOENT) {
      const std::scoped_lock lock(folders_);
      FIRN_TRY(MakeFolders(path.parent_path()));
      error = move();
    }
    if (error == 0) return path;
    if (error == EEXIST && Head(key)) return KeyTaken(key);
    if (error == EEXIST || error == EISDIR || error == ENOTDIR) {
      return Invalid("'{}' would make one name both an object and a folder; pick another key", key);
    }
    errno = error;
    return FileError("store", path);
  }

  // `folder` is empty or ends in '/'.
  Status Walk(std::string_view folder, std::string_view prefix, std::string_view after,
              size_t limit, std::vector<ObjectInfo>& found) {
    std::vector<std::pair<std::string, bool>> children;  // The key, and whether it is a folder.
    std::error_code error;
    for (fs::directory_iterator it(root_ / folder, error), end; it != end; it.increment(error)) {
      const std::string name = it->path().filename();
      std::error_code vanished;
      if (it->is_symlink(vanished)) continue;
      const bool is_folder = it->is_directory(vanished);
      std::string key = std::string(folder) + (name == kFolderMarker ? "" : name);
      if (is_folder) key += '/';
      if (key.starts_with(prefix) && (key > after || (is_folder && after.starts_with(key)))) {
        children.emplace_back(std::move(key), is_folder);
      }
    }
    if (error && error != std::errc::no_such_file_or_directory &&
        error != std::errc::not_a_directory) {
      return Unavailable("cannot list {}: {}", (root_ / folder).string(), error.message());
    }
    std::ranges::sort(children);
    for (const auto& [key, is_folder] : children) {
      if (found.size() >= limit) break;
      if (!CheckKey(key)) continue;  // Put here by hand, and no client could fetch it.
      if (is_folder) {
        FIRN_TRY(Walk(key, prefix, after, limit, found));
      } else if (Result<ObjectInfo> info = Head(key); !Is(info, ErrorKind::kNotFound)) {
        found.push_back(FIRN_TRY(std::move(info)));
      }
    }
    return {};
  }

  const Path root_;
  const Path drafts_;
  const Path uploads_;
  const Admission admits_;
  // Held alone to make or remove a folder, so that no file goes into one that is not yet durable.
  std::shared_mutex folders_;
  // Held to replace or remove an object, so that a version that was compared is still there.
  Keyed<std::mutex> changing_;
};

}  // namespace

bool IsKeptCopy(std::string_view version, std::string_view copy) {
  constexpr int64_t kSecondNs = 1'000'000'000;
  const auto before = Split(version, '-');
  const auto after = Split(copy, '-');
  if (before.size() != 3 || after.size() != 3 || before[1] != after[1]) return false;
  // tar keeps whole seconds.
  const int64_t modified_ns = ParseInt(before[0], 16).value_or(0);
  return before[0] == after[0] || ParseInt(after[0], 16) == modified_ns / kSecondNs * kSecondNs;
}

Result<std::unique_ptr<ObjectStore>> OpenFolderStore(const Path& root, const Path& work,
                                                     Admission admits) {
  auto store = std::make_unique<FolderStore>(root, work, std::move(admits));
  FIRN_TRY(store->Prepare());
  return store;
}

std::unique_ptr<ObjectStore> ReadFolderStore(const Path& root) {
  return std::make_unique<FolderStore>(root, "/dev/null");
}

std::unique_ptr<ObjectStore> ReadMachineFiles() {
  auto store = std::make_unique<FolderStore>("/", "/dev/null");
  store->follows_links = true;
  return store;
}

}  // namespace firn::storage

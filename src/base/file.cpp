#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace firn {

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

std::string ErrnoText() { return std::generic_category().message(errno); }

Failure FileError(std::string_view verb, const Path& path) {
  const int error = errno;
  const bool missing = error == ENOENT || error == ENOTDIR;
  const bool full = error == ENOSPC || error == EDQUOT;
  return Failure(Error{missing ? ErrorKind::kNotFound : ErrorKind::kUnavailable,
                       fmt::format("cannot {} {}: {}{}", verb, path.string(), ErrnoText(),
                                   full ? "; free some space and try again" : "")});
}

Result<File> File::Open(Path path, int flags, int mode) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, mode);
  if (fd < 0) return FileError("open", path);
  return File(Descriptor(fd), std::move(path));
}

Status File::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(fd(), bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return FileError("write", path_);
    bytes.remove_prefix(written);
  }
  return {};
}

Status File::WriteAt(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(fd(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return FileError("write", path_);
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

Status File::ReadAt(int64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t read = pread(fd(), out.data(), out.size(), offset);
    if (read < 0 && errno == EINTR) continue;
    if (read < 0) return FileError("read", path_);
    if (read == 0) return Invalid("{} ends early, at byte {}", path_.string(), offset);
    out = out.subspan(read);
    offset += read;
  }
  return {};
}

Result<int64_t> File::Size() const {
  struct stat info{};
  if (fstat(fd(), &info) != 0) return FileError("inspect", path_);
  return info.st_size;
}

Status File::Sync() const {
  if (fsync(fd()) != 0) return FileError("sync", path_);
  return {};
}

Result<bool> File::TryLock() const {
  if (flock(fd(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  return FileError("lock", path_);
}

Result<std::string> ReadFile(const Path& path) {
  const File file = FIRN_TRY(File::Open(path, O_RDONLY));
  std::string bytes(FIRN_TRY(file.Size()), '\0');
  FIRN_TRY(file.ReadAt(0, bytes));
  return bytes;
}

Status WriteFile(const Path& path, std::string_view bytes, int mode) {
  const Path draft = path.string() + ".new";
  unlink(draft.c_str());  // One left by a crash could have other permissions.
  const File file = FIRN_TRY(File::Open(draft, O_WRONLY | O_CREAT | O_EXCL, mode));
  FIRN_TRY(file.Write(bytes));
  FIRN_TRY(file.Sync());
  if (rename(draft.c_str(), path.c_str()) != 0) return FileError("write", path);
  return SyncFolder(path.parent_path());
}

Status SyncFolder(const Path& folder) {
  return FIRN_TRY(File::Open(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY)).Sync();
}

Status MakeFolders(const Path& folder, int mode) {
  struct stat info{};
  if (folder.empty() || (stat(folder.c_str(), &info) == 0 && S_ISDIR(info.st_mode))) return {};
  FIRN_TRY(MakeFolders(folder.parent_path()));
  if (mkdir(folder.c_str(), mode) != 0) {
    if (errno != EEXIST) return FileError("create", folder);
    if (stat(folder.c_str(), &info) == 0 && !S_ISDIR(info.st_mode)) {
      return Invalid("{} is a file, where a folder is needed", folder.string());
    }
  }
  return SyncFolder(folder.parent_path());
}

std::string Environment(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

const std::string& SystemCaFile() {
  static const std::string found = []() -> std::string {
    if (std::string chosen = Environment("SSL_CERT_FILE"); !chosen.empty()) return chosen;
    for (const char* bundle :
         {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
      if (::access(bundle, R_OK) == 0) return bundle;
    }
    return "";
  }();
  return found;
}

}  // namespace firn

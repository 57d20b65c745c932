#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace firn {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

// A local file whose errors name its path.
class File {
 public:
  // `flags` are open(2)'s. kNotFound if the path or a folder on it is missing.
  static Result<File> Open(Path path, int flags, int mode = 0644);

  Status Write(std::string_view bytes) const;
  Status WriteAt(int64_t offset, std::string_view bytes) const;
  // Fills all of `out`.
  Status ReadAt(int64_t offset, std::span<char> out) const;
  Result<int64_t> Size() const;
  Status Sync() const;
  // Takes a lock that lasts until the file closes. False if someone else holds it.
  Result<bool> TryLock() const;

  int fd() const { return descriptor_.get(); }
  const Path& path() const { return path_; }

 private:
  File(Descriptor descriptor, Path path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  Descriptor descriptor_;
  Path path_;
};

// An error for errno, as in "cannot `verb` PATH: No space left on device".
Failure FileError(std::string_view verb, const Path& path);
std::string ErrnoText();

Result<std::string> ReadFile(const Path& path);
// Replaces the file durably and at once.
Status WriteFile(const Path& path, std::string_view bytes, int mode);
Status SyncFolder(const Path& folder);
// Creates the folder and those above it, durably.
Status MakeFolders(const Path& folder, int mode = 0755);

// The variable's value, or empty.
std::string Environment(const char* name);

// The authorities that this machine trusts: SSL_CERT_FILE, or the system's bundle. It is empty if
// there is none. The libraries' own default is a file of the toolchain, which an installed firn
// lacks.
const std::string& SystemCaFile();

}  // namespace firn

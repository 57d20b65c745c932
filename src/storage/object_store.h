#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"

namespace firn::storage {

inline constexpr size_t kMaxKeyBytes = 1024;
inline constexpr size_t kMaxKeySegmentBytes = 255;
// What one writer may take, as in S3.
inline constexpr int64_t kMaxWriteBytes = 5 * kGiB;
// The name under which a folder keeps an object whose key ends in '/'.
inline constexpr std::string_view kFolderMarker = ".firn-folder";

struct ObjectInfo {
  std::string key;
  int64_t size = 0;
  int64_t modified_ms = 0;
  // Changes when the object is replaced.
  std::string version;
};

// One version of an object. Safe to share between threads.
class ObjectReader {
 public:
  virtual ~ObjectReader() = default;
  virtual const ObjectInfo& info() const = 0;
  // Fills all of `out`. If the object was replaced, it fails or gives the old bytes.
  virtual Status ReadAt(int64_t offset, std::span<char> out) const = 0;
};

// kTooLarge if it has more than `limit` bytes.
Result<std::string> ReadWhole(const ObjectReader& object, int64_t limit);
std::shared_ptr<ObjectReader> ObjectInMemory(std::string bytes);
Status ForEachPiece(const ObjectReader& object,
                    const std::function<Status(std::string_view)>& take);

// What a write does if its key is taken.
struct IfExists {
  static const IfExists kFail;
  static const IfExists kReplace;
  // Compare-and-swap: the write replaces only that version, and else fails with kAlreadyExists. If
  // the object is gone, some S3 stores let the write through. `version` must outlive the write.
  static IfExists ReplaceVersion(std::string_view version) { return {true, version}; }

  bool operator==(const IfExists&) const = default;

  bool replaces = false;
  std::string_view version;
};
inline constexpr IfExists IfExists::kFail{false, {}};
inline constexpr IfExists IfExists::kReplace{true, {}};

// An object being written. Nothing shows until Commit, and dropping it leaves nothing behind.
class ObjectWriter {
 public:
  virtual ~ObjectWriter() = default;
  virtual Status Append(std::string_view bytes) = 0;
  // Stores it durably. Readers see all of it or none of it.
  // kAlreadyExists: nothing changed. kOutcomeUnknown: it may exist now, or appear later.
  virtual Result<ObjectInfo> Commit(IfExists if_exists) = 0;
};

struct Part {
  int number = 0;
  std::string version;  // From its writer's Commit.
};

struct NewObject {
  std::string key;
  std::string bytes;
};

// Objects addressed by key. Safe to share between threads; calls block. Every store refuses the
// keys that CheckKey does, so that tables can move between stores.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // These give kNotFound if there is no such object.
  virtual Result<ObjectInfo> Head(std::string_view key) = 0;
  virtual Result<std::shared_ptr<ObjectReader>> Open(std::string_view key) = 0;
  // The whole object; kTooLarge if it has more than `limit` bytes.
  virtual Result<std::string> Get(std::string_view key, int64_t limit);

  virtual Result<std::unique_ptr<ObjectWriter>> NewWriter(std::string_view key) = 0;
  // Stores objects sooner than one by one. Their keys must never have been used, as a store need
  // not check that. After a failure some may exist.
  virtual Status CreateAll(std::span<const NewObject> objects);
  // Succeeds if there is no such object. kOutcomeUnknown: it may be gone, or go later.
  virtual Status Delete(std::string_view key) = 0;
  // The first `limit` objects, in byte order, whose keys start with `prefix` and follow `after`.
  virtual Result<std::vector<ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                               size_t limit) = 0;

  // An upload in parts, which outlives the process. Each part but the last needs 5 MB.
  virtual Result<std::string> BeginUpload(std::string_view key) = 0;
  virtual Result<std::unique_ptr<ObjectWriter>> NewPartWriter(std::string_view key,
                                                              std::string_view upload,
                                                              int number) = 0;
  virtual Result<ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                          std::span<const Part> parts, IfExists if_exists) = 0;
  // Succeeds if there is no such upload.
  virtual Status AbortUpload(std::string_view key, std::string_view upload) = 0;

  // Whether each call waits for a network, so that many are worth making at once.
  virtual bool IsRemote() const { return false; }

  Result<ObjectInfo> Put(std::string_view key, std::string_view bytes, IfExists if_exists);
};

// Stores all of `from` under `key`, in parts if it is large. `see` hears of each piece before it is
// written, and at last of an empty one; an error from it leaves nothing stored.
Result<ObjectInfo> Copy(const ObjectReader& from, ObjectStore& to, std::string_view key,
                        IfExists if_exists, const std::function<Status(std::string_view)>& see);

// Refuses what a file system would read as another path, or could not hold.
Status CheckKey(std::string_view key);

Failure NoSuchKey(std::string_view key);
Failure KeyTaken(std::string_view key);
Failure ObjectTooLarge(std::string_view key, int64_t limit);

}  // namespace firn::storage

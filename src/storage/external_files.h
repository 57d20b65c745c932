#pragma once

#include <map>
#include <mutex>

#include "storage/s3_store.h"

namespace firn::storage {

// An absolute path, a file: URI or an s3: URI of any spelling, as "file:///a/b" or "s3://a/b". It
// has no slash at the end, and no "." or ".." in it.
Result<std::string> NormalUri(std::string_view text);
// The same with symbolic links followed, as far as the path exists.
Result<std::string> ResolvedUri(std::string_view text);
// Whether `uri` is `folder` or lies below it. Both must be normal.
bool IsWithin(std::string_view uri, std::string_view folder);

// Reads files outside firn's storage, by URI. It has no way to change one. Safe to share between
// threads, and must outlive what it opens.
class ExternalFiles {
 public:
  explicit ExternalFiles(S3Options options = {}) : options_(std::move(options)) {
    options_.is_foreign = true;
  }

  // An s3:// URI's key is taken as it is, so that it can have empty segments, as a listed key may.
  Result<std::shared_ptr<ObjectReader>> Open(std::string_view uri) const;
  // The files at any depth below `folder`, in order. Their keys are relative to it.
  // kTooLarge if there are more than `limit`.
  Result<std::vector<ObjectInfo>> List(std::string_view folder, size_t limit) const;
  // The same, but a bucket is first walked folder by folder, and the listing must have all that the
  // walk found.
  Result<std::vector<ObjectInfo>> ListChecked(std::string_view folder, size_t limit) const;
  // In a bucket: up to `limit` of those whose relative keys follow `after`, with folders' markers.
  Result<std::vector<ObjectInfo>> ListPage(std::string_view folder, std::string_view after,
                                           size_t limit) const;
  // Whether there is any.
  Result<bool> HasFiles(std::string_view folder) const;

 private:
  struct Place {
    ObjectStore& store;
    std::string key;
  };
  Result<Place> PlaceOf(std::string_view uri) const;

  S3Options options_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::unique_ptr<ObjectStore>> by_bucket_;
};

}  // namespace firn::storage

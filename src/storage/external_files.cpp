#include "storage/external_files.h"

#include <algorithm>
#include <filesystem>

#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "storage/folder_store.h"
#include "storage/s3_uri.h"
#include "storage/tree_store.h"

namespace firn::storage {
namespace {

constexpr std::string_view kFileScheme = "file://";

// A store would pass over a name that it cannot hold, and the file's rows would be lost unseen.
Result<std::vector<ObjectInfo>> ListFolder(ObjectStore& store, const std::string& prefix,
                                           size_t limit) {
  namespace fs = std::filesystem;
  std::vector<ObjectInfo> found;
  std::error_code error;
  if (!fs::is_directory('/' + prefix, error)) return found;
  for (fs::recursive_directory_iterator
           it('/' + prefix, fs::directory_options::follow_directory_symlink, error),
       end;
       !error && it != end && found.size() < limit; it.increment(error)) {
    const std::string key = it->path().string().substr(1);
    FIRN_TRY(CheckKey(key.ends_with(kFolderMarker) ? prefix : key));
    std::error_code vanished;
    if (key.ends_with(kFolderMarker) || it->is_directory(vanished)) continue;
    Result<ObjectInfo> info = store.Head(key);
    if (!Is(info, ErrorKind::kNotFound) || it->is_symlink(vanished))
      found.push_back(FIRN_TRY(std::move(info)));
  }
  if (error) return Unavailable("cannot list it: {}", error.message());
  std::ranges::sort(found, {}, &ObjectInfo::key);
  return found;
}

// The keys below `prefix`, found with a delimiter. It stops once it has more than `limit`.
Result<std::vector<std::string>> WalkBucket(TreeStore& store, std::string prefix, size_t limit) {
  constexpr int kParallelListings = 16;
  std::vector<std::string> keys;
  for (std::vector folders{std::move(prefix)}; !folders.empty() && keys.size() <= limit;) {
    std::vector<std::string> below;
    std::mutex mutex;
    FIRN_TRY(ParallelFor(folders.size(), kParallelListings, [&](size_t i) -> Status {
      std::vector<ObjectInfo> children = FIRN_TRY(store.Children(folders[i], "", limit + 1));
      const std::scoped_lock lock(mutex);
      for (ObjectInfo& child : children) {
        if (keys.size() <= limit)
          (child.key.ends_with('/') ? below : keys).push_back(std::move(child.key));
      }
      return {};
    }));
    folders = std::move(below);
  }
  return keys;
}

}  // namespace

Result<std::string> NormalUri(std::string_view text) {
  std::string uri;
  std::string_view path = text;
  if (const std::optional<S3Uri> s3 = S3Uri::Parse(std::string(text) + '/')) {
    uri = "s3://" + s3->bucket;
    path.remove_prefix(text.find("//") + 2 + s3->bucket.size());
  } else {
    if (!Consume(path, kFileScheme)) Consume(path, "file:");
    if (!path.starts_with('/'))
      return Invalid("'{}' is neither an absolute path nor an s3:// URI; firn reads no other",
                     text);
    uri = kFileScheme;
  }
  for (const std::string_view segment : Split(path, '/')) {
    if (segment == "..") return Invalid("'{}' has '..' in it; write it without", text);
    if (!segment.empty() && segment != ".") uri.append("/").append(segment);
  }
  return uri;
}

Result<std::string> ResolvedUri(std::string_view text) {
  std::string uri = FIRN_TRY(NormalUri(text));
  if (!uri.starts_with(kFileScheme)) return uri;
  std::error_code error;
  const Path path = std::filesystem::weakly_canonical(uri.substr(kFileScheme.size()) + '/', error);
  if (!error) return NormalUri(path.string());
  return Invalid("cannot reach {}: {}", uri, error.message());
}

bool IsWithin(std::string_view uri, std::string_view folder) {
  return Consume(uri, folder) && (uri.empty() || uri.starts_with('/'));
}

Result<ExternalFiles::Place> ExternalFiles::PlaceOf(std::string_view uri) const {
  std::string normal = FIRN_TRY(NormalUri(uri));
  if (uri.starts_with("s3://")) normal = uri;
  const auto [bucket, key] = Cut(std::string_view(normal).substr(normal.find("//") + 2), '/');
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<ObjectStore>& store = by_bucket_[std::string(bucket)];
  if (!store)
    store = bucket.empty() ? ReadMachineFiles() : S3Bucket(std::string(bucket), "", options_);
  return Place{*store, std::string(key)};
}

Result<std::shared_ptr<ObjectReader>> ExternalFiles::Open(std::string_view uri) const {
  const Place place = FIRN_TRY(PlaceOf(uri));
  auto object = place.key.empty() ? NoSuchKey("") : place.store.Open(place.key);
  if (Is(object, ErrorKind::kNotFound)) return Coded("NoSuchKey", NotFound("{} is missing", uri));
  return Within(uri, std::move(object));
}

Result<std::vector<ObjectInfo>> ExternalFiles::List(std::string_view folder, size_t limit) const {
  const Place place = FIRN_TRY(PlaceOf(folder));
  const std::string prefix = place.key.empty() ? "" : place.key + '/';
  std::vector<ObjectInfo> found =
      FIRN_TRY(Within(folder, place.store.IsRemote() ? place.store.List(prefix, "", limit + 1)
                                                     : ListFolder(place.store, prefix, limit + 1)));
  if (found.size() > limit)
    return TooLarge("{} holds more than {}", folder, Count(static_cast<int64_t>(limit), "file"));
  std::erase_if(found, [](const ObjectInfo& each) { return each.key.ends_with('/'); });
  for (ObjectInfo& each : found) each.key.erase(0, prefix.size());
  return found;
}

Result<std::vector<ObjectInfo>> ExternalFiles::ListChecked(std::string_view folder,
                                                           size_t limit) const {
  const Place place = FIRN_TRY(PlaceOf(folder));
  if (!place.store.IsRemote()) return List(folder, limit);
  const std::string prefix = place.key.empty() ? "" : place.key + '/';
  const auto walked = FIRN_TRY(Within(folder, WalkBucket(AsTree(place.store), prefix, limit)));
  std::vector<ObjectInfo> listed = FIRN_TRY(List(folder, limit));
  std::ranges::sort(listed, {}, &ObjectInfo::key);
  for (const std::string& key : walked) {
    const std::string name = key.substr(prefix.size());
    // It may have been deleted meanwhile.
    if (std::ranges::binary_search(listed, name, {}, &ObjectInfo::key) ||
        Is(place.store.Head(key), ErrorKind::kNotFound))
      continue;
    return Unavailable("it does not reconcile: the store's listing leaves out {}/{}; try again",
                       folder, name);
  }
  return listed;
}

Result<std::vector<ObjectInfo>> ExternalFiles::ListPage(std::string_view folder,
                                                        std::string_view after,
                                                        size_t limit) const {
  const Place place = FIRN_TRY(PlaceOf(folder));
  const std::string prefix = place.key.empty() ? "" : place.key + '/';
  std::vector<ObjectInfo> page =
      FIRN_TRY(Within(folder, place.store.List(prefix, prefix + std::string(after), limit)));
  for (ObjectInfo& each : page) each.key.erase(0, prefix.size());
  return page;
}

Result<bool> ExternalFiles::HasFiles(std::string_view folder) const {
  const Place place = FIRN_TRY(PlaceOf(folder));
  return !FIRN_TRY(Within(folder, place.store.List(place.key + '/', "", 1))).empty();
}

}  // namespace firn::storage

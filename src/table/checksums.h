#pragma once

#include <optional>
#include <string>

#include "base/lru_cache.h"
#include "storage/object_store.h"

// A file's checksum is its CRC-64/NVME, in hex.
namespace firn::table {

std::string ChecksumOf(std::string_view bytes);
Result<std::string> ChecksumOf(const storage::ObjectReader& object,
                               const std::function<Status(int64_t bytes)>& progress = {});
// kInvalid if they differ, unless `recorded` is empty.
Status CompareChecksums(std::string_view found, std::string_view recorded);

// That of each file that firn has written, until a commit records it. Those of
// files that no commit claims are crowded out. Safe to share between threads.
class FreshChecksums {
 public:
  void Note(const std::string& key, std::string crc64) {
    by_key_.Put(key, std::make_shared<const std::string>(std::move(crc64)), 1);
  }
  std::optional<std::string> Find(const std::string& key) {
    const auto found = by_key_.Get(key);
    return found ? std::optional(*found) : std::nullopt;
  }
  void Forget(const std::string& key) { by_key_.Erase(key); }

 private:
  LruCache<std::string> by_key_{100'000};
};

}  // namespace firn::table

#pragma once

#include <functional>

#include "base/json.h"
#include "storage/object_store.h"

// The audit log in the bucket: files of JSON lines, each named after its first line's "seq". A line
// ends in "previous", the hash of the line before, and "hash", the SHA-256 of its own bytes up to
// the comma before that field.
namespace firn::access {

inline constexpr std::string_view kAuditFolder = "audit/";
inline constexpr int64_t kMaxAuditFileBytes = 64 * kMiB;

// The last line of a chain.
struct ChainHead {
  int64_t seq = 0;
  std::string hash;

  // Returns the line for a JSON object, with its line break.
  std::string Append(std::string_view record);
  // Moves on over `lines`, up to the first that is not whole or does not follow.
  Status Follow(std::string_view lines);
  // Of the file that starts with the next line.
  std::string NextKey() const;
};

// The keys of the files that start at or before `seq`, in order.
Result<std::vector<std::string>> AuditFiles(storage::ObjectStore& store, int64_t seq);

struct ChainFault {
  std::string key;
  std::string what;
};

// Reads the whole chain, which must lead to `head`. An error from `progress` ends it.
Result<std::vector<ChainFault>> CheckChain(storage::ObjectStore& store, const ChainHead& head,
                                           const std::function<Status(int64_t bytes)>& progress);

}  // namespace firn::access

#pragma once

#include "base/clock.h"
#include "base/file.h"
#include "client/client.h"
#include "mount/file_system.h"

namespace firn::mount {

inline constexpr int64_t kLeastCacheBytes = 16 * kMiB;

struct VolumeOptions {
  bool read_only = false;
  int64_t cache_bytes = 512 * kMiB;  // Half for what is read, and half for changes.
  int64_t spill_bytes = 16 * kGiB;
  Path spill_folder;
  int64_t refresh_ms = 5 * kSecondMs;
  int64_t timeout_ms = 30 * kSecondMs;
};

// A volume as a file system. It is read-only too if the caller may not write.
Result<std::unique_ptr<FileSystem>> OpenVolume(const client::Endpoint& endpoint,
                                               std::string_view volume_id,
                                               const VolumeOptions& options);

}  // namespace firn::mount

#pragma once

#include "base/file.h"
#include "mount/file_system.h"

namespace firn::mount {

struct MountOptions {
  Path folder;
  std::string source;  // As `mount` and `df` show it.
  bool allow_other = false;
};

// Serves `files` at the folder until that is unmounted, or SIGTERM, SIGINT or SIGHUP comes.
Status Serve(FileSystem& files, const MountOptions& options, const std::function<void()>& on_ready);

}  // namespace firn::mount

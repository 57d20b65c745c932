#pragma once

#include "mount/session.h"

namespace firn::mount {

// A folder that is mounted until this is dropped. libfuse could do it, but would run the
// fusermount3 that it was built with, which is not the system's and has no rights.
class MountPoint {
 public:
  // Takes the place of a mount whose process has died.
  static Result<std::unique_ptr<MountPoint>> Mount(const MountOptions& options, bool read_only);
  MountPoint(Path folder, Descriptor device)
      : folder_(std::move(folder)), device_(std::move(device)) {}
  ~MountPoint();

  int device() const { return device_.get(); }

 private:
  const Path folder_;
  const Descriptor device_;
};

}  // namespace firn::mount

#pragma once

#include <mutex>
#include <optional>

#include "base/file.h"
#include "base/routine.h"

namespace firn::server {

// Freeing space takes some: an expiry writes metadata, and a sweep writes to the database. So a
// file holds that much back, and is removed when the disk fills. Until there is room for it again,
// the folder takes no more data. Safe to share between threads.
class DiskReserve {
 public:
  // A size of 0 keeps none. Without `makes` it only uses a file that is there.
  DiskReserve(Path file, int64_t size, bool makes);

  Status Admit(std::string_view key);

 private:
  // Takes or gives up the file, as the free space asks. Returns how many bytes must be freed
  // before data is taken again.
  int64_t Adjust();

  const Path file_;
  const int64_t size_;
  const bool makes_;
  std::mutex mutex_;
  bool is_held_ = false;
  bool is_full_ = false;
  std::optional<Routine> watch_;
};

}  // namespace firn::server

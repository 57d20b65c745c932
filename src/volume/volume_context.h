#pragma once

#include <shared_mutex>

#include "base/keyed.h"
#include "catalog/catalog.h"
#include "storage/tree_store.h"
#include "volume/watchers.h"

namespace firn::volume {

// The kind of the task that saves a volume's journal, and finishes what a crash has cut off.
inline constexpr const char* kVolumeTask = "volume";

// What all work on volumes in one server shares.
struct VolumeContext {
  db::Database& database() const { return catalog.context.database; }

  // Keeps all others, on any server, from the things of those names until the result is dropped.
  Result<tasks::HeldLease> Lock(std::vector<std::string> names) const;
  // The same, but null if the name is taken.
  Result<tasks::HeldLease> TryLock(const std::string& name) const;
  // A server that stalls loses its leases, so the holder checks before each write. The write is
  // also conditional on what the holder saw, for a server that stalls after the check.
  Status CheckHeld(const tasks::Lease& lease) const;

  Status DeleteObject(const tasks::Lease& lease, const storage::ObjectInfo& object) const;

  // Part of each transaction that leaves the volume's task some work.
  Status Schedule(db::Session& session, const std::string& volume_id) const {
    return catalog.queue.Schedule(session, {{kVolumeTask, volume_id}, {kSecondMs, kSecondMs}});
  }

  catalog::Catalog& catalog;
  storage::TreeStore& store;
  Watchers watchers;
  // By volume. A change shares it, and what moves or removes all its files at once has it alone.
  Keyed<std::shared_mutex> wholes;
  // By volume, what the writes under way will add.
  Keyed<std::atomic<int64_t>> promised_bytes;
};

// Holds a volume's entry in VolumeContext::wholes for a scope.
template <template <class> class Guard>
class WholeLock {
 public:
  WholeLock(VolumeContext& context, const std::string& volume_id)
      : mutex_(context.wholes.Hold(volume_id)), guard_(*mutex_) {}

 private:
  std::shared_ptr<std::shared_mutex> mutex_;
  Guard<std::shared_mutex> guard_;
};

}  // namespace firn::volume

#include "volume/volume_context.h"

#include <algorithm>

#include "volume/fence.h"

namespace firn::volume {
namespace {

// Longer than a dead server keeps its leases.
constexpr int64_t kMostWaitMs = 30 * kSecondMs;

std::string LeaseOn(const std::string& name) { return "volume " + name; }

}  // namespace

Result<tasks::HeldLease> VolumeContext::Lock(std::vector<std::string> names) const {
  const std::string first = names.front();
  std::ranges::transform(names, names.begin(), LeaseOn);
  const int64_t end_ms = catalog.context.clock.ElapsedMs() + kMostWaitMs;
  return catalog.cluster.Await(names, [&]() -> Status {
    if (catalog.context.clock.ElapsedMs() < end_ms) return {};
    return Unavailable("another request is still busy with {}; try again", first);
  });
}

Result<tasks::HeldLease> VolumeContext::TryLock(const std::string& name) const {
  return catalog.cluster.Take({LeaseOn(name)});
}

Status VolumeContext::CheckHeld(const tasks::Lease& lease) const {
  Status held = lease.CheckHeld(database());
  return Is(held, ErrorKind::kCancelled) ? Stalled() : held;
}

Status VolumeContext::DeleteObject(const tasks::Lease& lease,
                                   const storage::ObjectInfo& object) const {
  FIRN_TRY(CheckHeld(lease));
  Fence fence(*this, lease, object.key, object.version);
  // A folder's marker has no bytes to lose.
  return store.DeleteVersion(object, object.key.ends_with('/') ? nullptr : &fence);
}

}  // namespace firn::volume

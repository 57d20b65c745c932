#pragma once

#include <map>
#include <mutex>

#include "catalog/fleet.h"

namespace firn::interop {

// Leases that also keep this server's other threads out. It must outlive what it hands out.
class Claims {
 public:
  explicit Claims(catalog::Fleet& fleet) : fleet_(fleet) {}

  // Null if it is held. Else it is, until the result is dropped.
  Result<std::shared_ptr<const catalog::Lease>> Take(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (held_.contains(name)) return nullptr;
    std::optional<catalog::Lease> lease = FIRN_TRY(fleet_.Take(name));
    if (!lease) return nullptr;
    const auto entry = held_.emplace(name, *std::move(lease)).first;
    return std::shared_ptr<const catalog::Lease>(&entry->second, [this, entry](const auto* held) {
      fleet_.Release(*held);
      const std::scoped_lock release(mutex_);
      held_.erase(entry);
    });
  }

 private:
  catalog::Fleet& fleet_;
  std::mutex mutex_;
  std::map<std::string, catalog::Lease> held_;
};

}  // namespace firn::interop

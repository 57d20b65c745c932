#include "access/throttle.h"

namespace firn::access {

Result<std::shared_ptr<void>> Throttle::Admit(const Principal& principal) {
  if (principal.IsRoot()) return nullptr;
  const std::scoped_lock lock(mutex_);
  const int64_t now_ms = clock_.ElapsedMs();
  if (now_ms - tidied_ms_ > kMinuteMs) {
    tidied_ms_ = now_ms;
    std::erase_if(uses_, [&](const auto& each) {
      return each.second.under_way == 0 && now_ms - each.second.at_ms > kSecondMs;
    });
  }
  Use& use = uses_[principal.name];
  const int64_t passed_ms = std::min(kSecondMs, now_ms - std::exchange(use.at_ms, now_ms));
  use.level = std::max<int64_t>(0, use.level - passed_ms * quota_.per_second);
  if (use.level + 1000 > quota_.per_second * 1000) {
    return Coded(kSlowDown, Unavailable("{} has passed the limit of {} requests a second; slow "
                                        "down, or raise the server's --rate-limit",
                                        principal.name, quota_.per_second));
  }
  if (use.under_way >= quota_.at_once) {
    return Coded(kSlowDown,
                 Unavailable("{} has {} requests under way, which is the limit; wait for "
                             "them, or raise the server's --concurrency-limit",
                             principal.name, quota_.at_once));
  }
  use.level += 1000;
  ++use.under_way;
  return std::shared_ptr<void>(nullptr, [this, &use](void*) {
    const std::scoped_lock leaving(mutex_);
    --use.under_way;
  });
}

}  // namespace firn::access

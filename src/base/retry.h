#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/result.h"

namespace firn {

// Runs `work` again while it ends in a conflict, up to three times in all.
template <class Work>
auto RetryingConflicts(const Work& work) -> decltype(work()) {
  constexpr int kTries = 3;
  for (int tried = 1;; ++tried) {
    auto outcome = Catching(ErrorKind::kInternal, work);
    if (tried == kTries || !Is(outcome, ErrorKind::kConflict)) return outcome;
  }
}

// Waits until `is_ready` holds. Every few milliseconds it calls `check` without the lock, and an
// error from that ends the wait. It has the lock again when it returns.
template <class Predicate>
Status WaitChecking(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                    const Predicate& is_ready, const std::function<Status()>& check) {
  while (!changed.wait_for(lock, std::chrono::milliseconds(50), is_ready)) {
    lock.unlock();
    Status goes_on = Catching(ErrorKind::kInternal, check);
    lock.lock();
    if (!goes_on) return goes_on;
  }
  return {};
}

}  // namespace firn

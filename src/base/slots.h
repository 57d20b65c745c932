#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <semaphore>

#include "base/result.h"

namespace firn {

// Lets only so many pieces of work run at once. It must outlive what it hands out.
class Slots {
 public:
  explicit Slots(int count) : free_(count) {}

  // Waits for one, for as long as `check` succeeds. It is held until the result is dropped. Until
  // then, whoever waits for one keeps calling `hurry`, if it is given.
  Result<std::shared_ptr<void>> Take(const std::function<Status()>& check,
                                     std::function<void()> hurry = {}) {
    while (!free_.try_acquire_for(std::chrono::milliseconds(50))) {
      FIRN_TRY(check());
      const std::scoped_lock lock(mutex_);
      for (const auto& holder : holders_) {
        if (holder) holder();
      }
    }
    const std::scoped_lock lock(mutex_);
    const auto own = holders_.insert(holders_.end(), std::move(hurry));
    return std::shared_ptr<void>(nullptr, [this, own](void*) {
      const std::scoped_lock leaving(mutex_);
      holders_.erase(own);
      free_.release();
    });
  }

 private:
  std::counting_semaphore<> free_;
  std::mutex mutex_;
  std::list<std::function<void()>> holders_;
};

}  // namespace firn

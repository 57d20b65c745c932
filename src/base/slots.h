#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <semaphore>

#include "base/result.h"

namespace firn {

// Lets only so many pieces of work run at once. It must outlive what it hands out.
class Slots {
 public:
  explicit Slots(int count) : free_(count) {}

  // Waits for one, for as long as `check` succeeds. It is held until the result is dropped.
  Result<std::shared_ptr<void>> Take(const std::function<Status()>& check) {
    while (!free_.try_acquire_for(std::chrono::milliseconds(50))) FIRN_TRY(check());
    return std::shared_ptr<void>(nullptr, [this](void*) { free_.release(); });
  }

 private:
  std::counting_semaphore<> free_;
};

}  // namespace firn

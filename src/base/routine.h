#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "base/clock.h"
#include "base/result.h"

namespace firn {

// Work in the background, on a thread that sleeps until it is woken. It runs once at the start.
class Routine {
 public:
  // Returns how soon to run again unwoken, or kNever. A failure is logged, and tried again.
  using Step = std::function<Result<int64_t>(const std::stop_token&)>;

  // At least `pause_ms` pass between two steps, but for WakeNow.
  Routine(std::string doing, int64_t pause_ms, Step step);
  void Wake();
  void WakeNow();

 private:
  void Run(const std::stop_token& stop);

  const std::string doing_;
  const int64_t pause_ms_;
  const Step step_;
  std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_due_ = false;
  bool is_urgent_ = false;
  std::jthread thread_;
};

}  // namespace firn

#include "base/routine.h"

#include <algorithm>

#include "base/log.h"

namespace firn {

Routine::Routine(std::string doing, int64_t pause_ms, Step step)
    : doing_(std::move(doing)),
      pause_ms_(pause_ms),
      step_(std::move(step)),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void Routine::Wake() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(is_due_, true)) woken_.notify_one();
}

void Routine::WakeNow() {
  const std::scoped_lock lock(mutex_);
  is_due_ = true;
  if (!std::exchange(is_urgent_, true)) woken_.notify_one();
}

void Routine::Run(const std::stop_token& stop) {
  using std::chrono::milliseconds;
  std::string last_error;
  while (!stop.stop_requested()) {
    const Result<int64_t> again_ms = Catching(ErrorKind::kInternal, [&] { return step_(stop); });
    const std::string error = again_ms ? "" : again_ms.error().message;
    // An outage gets one line, not one a second.
    if (std::exchange(last_error, error) != error && !again_ms)
      LogIfFailed(doing_, Failure(again_ms.error()));
    const int64_t sleep_ms = std::min(again_ms.value_or(kSecondMs), kDayMs);
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, stop, milliseconds(pause_ms_), [&] { return is_urgent_; });
    woken_.wait_for(lock, stop, milliseconds(sleep_ms - pause_ms_), [&] { return is_due_; });
    is_due_ = is_urgent_ = false;
  }
}

}  // namespace firn

#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <mutex>
#include <random>
#include <stdexcept>
#include <string>

#include <gmock/gmock.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/result.h"

namespace firn {

// The value of a result that the test relies on.
template <class T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline Json J(std::string_view text) { return Must(ParseJson(text)); }

MATCHER(Succeeds, "succeeds") {
  if (!arg) *result_listener << "which failed with: " << arg.error().message;
  return arg.has_value();
}

MATCHER_P2(FailsWith, kind, says, "fails and says " + testing::PrintToString(says)) {
  if (arg) return false;
  *result_listener << "which failed with kind " << static_cast<int>(arg.error().kind) << ": "
                   << arg.error().message;
  return arg.error().kind == kind && arg.error().message.contains(says);
}

// Waits for another thread to make the condition true. False if that takes half a minute.
inline bool Eventually(const std::function<bool()>& condition) {
  const int64_t until_ms = SystemClock().ElapsedMs() + kMinuteMs / 2;
  while (!condition()) {
    if (SystemClock().ElapsedMs() > until_ms) return false;
    SystemClock().Sleep(1);
  }
  return true;
}

class ManualClock final : public Clock {
 public:
  int64_t NowMs() const override { return now_ms_; }
  int64_t ElapsedMs() const override { return now_ms_ - jumped_ms_; }
  void Sleep(int64_t ms) const override {
    if (sleep_advances) now_ms_ += ms;
    Clock::Sleep(sleep_advances ? 0 : ms);
  }
  void Advance(int64_t ms) { now_ms_ += ms; }
  // As when someone sets the clock.
  void Jump(int64_t ms) {
    now_ms_ += ms;
    jumped_ms_ += ms;
  }

  bool sleep_advances = false;  // For code that waits for a time to pass.

 private:
  mutable std::atomic<int64_t> now_ms_ = 1'700'000'000'000;
  std::atomic<int64_t> jumped_ms_ = 0;
};

class SeededIds final : public IdSource {
 public:
  explicit SeededIds(uint64_t seed) : random_(seed) {}

  std::string Bytes(size_t count) override {
    const std::scoped_lock lock(mutex_);
    std::string bytes(count, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }

 private:
  std::mutex mutex_;
  std::mt19937_64 random_;
};

class TempFolder {
 public:
  TempFolder() : path_(std::filesystem::temp_directory_path() / ("firn-" + RandomIds().Uuid())) {
    std::filesystem::create_directories(path_);
  }
  TempFolder(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace firn

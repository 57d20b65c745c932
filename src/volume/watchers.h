#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace firn::volume {

// How long a mount may trust its cache after it has asked for changes.
inline constexpr int64_t kLeaseMs = 5000;

// The mounts that this server has given a lease. A change is answered only once each of them has
// heard of it, or its lease has run out. Safe to share between threads.
class Watchers {
 public:
  // A mount's volume, and its own id.
  using Key = std::pair<std::string, std::string>;

  // The mount has acted on all changes up to `cursor`, and takes a new lease.
  void Renew(const Key& mount, int64_t cursor);
  // Returns at the first change since Renew that another has made, or after `wait_ms`.
  void AwaitNews(const Key& mount, int64_t wait_ms, const std::function<bool()>& has_left);
  void Leave(const Key& mount);

  // Waits until all but `origin` have heard of the change of that number.
  void Tell(const Key& origin, int64_t number);

 private:
  using Time = std::chrono::steady_clock::time_point;
  struct Watcher {
    int64_t cursor = 0;
    Time until;
    bool has_news = false;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Key, Watcher> watchers_;
};

}  // namespace firn::volume

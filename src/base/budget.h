#pragma once

#include <array>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "base/resources.h"
#include "base/result.h"

namespace firn {

namespace metrics {
class Page;
}

// A server's memory and cores. Two caches have a fixed part, and all work takes a share of the rest
// and gives it back. Safe to share between threads. It must outlive its shares.
//
// Each use has a part that the other uses cannot take, and may always run one piece of work. So
// work waits only for work of its own use, and the holder of a share may take one of a later use.
class Budget {
 public:
  enum class Use {
    kBackground,  // Long jobs that firn starts by itself.
    kRequested,   // Long jobs, loads and imports that a client waits for.
    kQuery,
    kShort,
  };

  struct Demand {
    Use use = Use::kShort;
    // The work waits until `least` is free, and gets more if there is plenty.
    int64_t least = 16 * kMiB;
    int64_t most = INT64_MAX;
    // The work waits until no other of its use runs, and gets all that is free.
    bool exclusive = false;
    // The work does not wait, and gets `least` even if that is not free.
    bool urgent = false;
    // Called often and from other threads, while other work waits for this share.
    std::function<void()> hurry;
  };

  // It goes back to the budget when the last copy is dropped.
  using Share = std::shared_ptr<const Resources>;

  explicit Budget(Resources all = {}) : all_(std::move(all)) {}

  const Resources& all() const { return all_; }
  // For each of the two caches, and by default for rows that wait for their commit.
  int64_t cache_bytes() const { return all_.memory / 8; }
  // What a load or an import asks for.
  Demand ForLoad(Use use) const;
  // How many pieces of work of one use the cores allow at once.
  int MostRunning(Use use) const;

  // Work of one use is served in order. While it has to wait, `waiting` is called every few
  // milliseconds, and an error from that ends the wait.
  Result<Share> Take(const Demand& demand, const std::function<Status()>& waiting);
  // Counts memory that is in use already, until the result is dropped. Later shares are smaller.
  std::shared_ptr<void> Charge(int64_t bytes);
  int64_t charged_bytes() const;

  void Report(metrics::Page& page) const;

 private:
  struct Waiter {
    const Demand& demand;
    std::condition_variable woken;
  };

  struct Account {
    int64_t used = 0;
    std::list<std::function<void()>> running;  // Each share's `hurry`.
    std::list<Waiter> waiting;
  };

  // Nothing if the work has to wait.
  std::optional<Resources> Offer(const Demand& demand) const;
  // Only the first in each line can be served, so waking the others would only cost time.
  void WakeFirstWaiters();

  const Resources all_;
  mutable std::mutex mutex_;
  std::array<Account, 4> accounts_;  // By use.
  int64_t charged_ = 0;
};

}  // namespace firn

#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <list>
#include <ranges>

#include "base/keyed.h"
#include "base/retry.h"

namespace firn::load {

// Lets only so many loads of each table go on at once, in the order in which they came. It must
// outlive the turns that it hands out. Safe to share between threads.
class Turns {
 public:
  explicit Turns(int at_once) : at_once_(at_once) {}

  // Waits for as long as `check` succeeds. The turn lasts until the result is dropped.
  Result<std::shared_ptr<void>> Take(const std::string& table,
                                     const std::function<Status()>& check) {
    const std::shared_ptr<Line> line = lines_.Hold(table);
    std::shared_ptr<void> turn;  // Declared before the lock, since its end takes the mutex.
    std::unique_lock lock(line->mutex);
    const auto own = line->places.emplace(line->places.end());
    turn = std::shared_ptr<void>(line.get(), [this, line, own](void*) {
      const std::scoped_lock leaving(line->mutex);
      line->places.erase(own);
      for (auto& place : std::views::take(line->places, at_once_)) place.notify_one();
    });
    const auto is_served = [&] {
      return std::ranges::any_of(std::views::take(line->places, at_once_),
                                 [&](const auto& place) { return &place == &*own; });
    };
    FIRN_TRY(WaitChecking(*own, lock, is_served, check));
    return turn;
  }

 private:
  struct Line {
    std::mutex mutex;
    std::list<std::condition_variable> places;
  };

  const int at_once_;
  Keyed<Line> lines_;
};

}  // namespace firn::load

#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace firn {

// One value per key, which exists only while someone holds it: a lock per table or per path costs
// nothing while it is idle. Safe to share between threads, and must outlive what it hands out.
template <class Value>
class Keyed {
 public:
  std::shared_ptr<Value> Hold(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    Slot& slot = slots_[key];
    ++slot.holders;
    return std::shared_ptr<Value>(&slot.value, [this, key](Value*) {
      const std::scoped_lock release(mutex_);
      if (--slots_[key].holders == 0) slots_.erase(key);
    });
  }

 private:
  struct Slot {
    Value value;
    int holders = 0;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
};

// Holds the mutex of one key for a scope.
class KeyLock {
 public:
  KeyLock(Keyed<std::mutex>& locks, const std::string& key)
      : mutex_(locks.Hold(key)), lock_(*mutex_) {}

 private:
  std::shared_ptr<std::mutex> mutex_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace firn

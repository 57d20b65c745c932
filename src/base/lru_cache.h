#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace firn {

// Keeps the most recently used values, up to a total weight. Safe to share between threads.
template <class Value>
class LruCache {
 public:
  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  int64_t capacity() const { return capacity_; }

  // Null on a miss.
  std::shared_ptr<const Value> Get(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // The newest value stays even if it alone is over the capacity.
  void Put(const std::string& key, std::shared_ptr<const Value> value, int64_t weight) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) Remove(found->second);
    entries_.push_front({key, std::move(value), weight});
    index_[key] = entries_.begin();
    used_ += weight;
    while (used_ > capacity_ && entries_.size() > 1) Remove(std::prev(entries_.end()));
  }

  void Erase(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) Remove(found->second);
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    int64_t weight;
  };
  using Position = std::list<Entry>::iterator;

  void Remove(Position position) {
    used_ -= position->weight;
    index_.erase(position->key);
    entries_.erase(position);
  }

  const int64_t capacity_;
  std::mutex mutex_;
  int64_t used_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string, Position> index_;
};

}  // namespace firn

#include "table/read/read_ahead.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace firn::table {
namespace {

class Queues {
 public:
  struct Item {
    RowSlice slice;
    Status outcome;
    int64_t bytes = 0;
  };

  Queues(size_t count, int64_t capacity) : count_(count), capacity_(capacity) {}

  // The next source to produce, in order, so that the one being consumed always has a producer.
  std::optional<size_t> Claim() {
    const std::scoped_lock lock(mutex_);
    if (stopped_ || claimed_ == count_) return std::nullopt;
    return claimed_++;
  }

  Status Push(size_t source, Item item) {
    std::unique_lock lock(mutex_);
    // The source being consumed must get through even when later ones have filled the room.
    room_.wait(lock, [&] {
      return stopped_ || bytes_ < capacity_ || (source == head_ && items_[source].empty());
    });
    if (stopped_) return Cancelled("the reader has stopped");
    bytes_ += item.bytes;
    items_[source].push_back(std::move(item));
    if (source == head_) arrived_.notify_one();
    return {};
  }

  Item Pop() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !items_[head_].empty(); });
    Item item = std::move(items_[head_].front());
    items_[head_].pop_front();
    bytes_ -= item.bytes;
    if (item.slice.rows == 0) items_.erase(head_++);
    room_.notify_all();
    return item;
  }

  void Stop() {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    room_.notify_all();
  }

 private:
  const size_t count_;
  const int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable arrived_;
  std::map<size_t, std::deque<Item>> items_;
  size_t claimed_ = 0;
  size_t head_ = 0;
  int64_t bytes_ = 0;
  bool stopped_ = false;
};

void Produce(Queues& queues, const ProduceRows& produce) {
  while (const std::optional<size_t> source = queues.Claim()) {
    Status outcome = Catching(ErrorKind::kInternal, [&] {
      return produce(*source, [&](RowSlice slice) -> Status {
        if (slice.rows == 0) return {};
        const int64_t bytes = slice.HeldBytes();
        return queues.Push(*source, {std::move(slice), {}, bytes});
      });
    });
    std::ignore = queues.Push(*source, {{}, std::move(outcome)});
  }
}

Status ReadInTurn(size_t count, const ProduceRows& produce, const ConsumeRows& consume) {
  for (size_t source = 0; source < count; ++source) {
    Status consumed;
    const Status outcome = produce(source, [&](RowSlice slice) {
      if (consumed && slice.rows > 0) consumed = consume(source, std::move(slice), {});
      return consumed;
    });
    FIRN_TRY(consumed);
    FIRN_TRY(consume(source, {}, outcome));
  }
  return {};
}

}  // namespace

Status ReadAhead(size_t count, const Resources& resources, const ProduceRows& produce,
                 const ConsumeRows& consume) {
  if (resources.threads == 0) return ReadInTurn(count, produce, consume);
  Queues queues(count, resources.memory);
  std::vector<std::jthread> producers;
  Status outcome = Catching(ErrorKind::kInternal, [&]() -> Status {
    while (producers.size() < std::min<size_t>(count, resources.threads)) {
      producers.emplace_back([&] { Produce(queues, produce); });
    }
    for (size_t source = 0; source < count;) {
      Queues::Item item = queues.Pop();
      const bool last = item.slice.rows == 0;
      FIRN_TRY(consume(source, std::move(item.slice), item.outcome));
      if (last) ++source;
    }
    return {};
  });
  queues.Stop();
  return outcome;
}

}  // namespace firn::table

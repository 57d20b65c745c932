#include "volume/watchers.h"

#include <algorithm>
#include <vector>

namespace firn::volume {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kLookAtPeer(100);

}  // namespace

void Watchers::Renew(const Key& mount, int64_t cursor) {
  const Time now = steady_clock::now();
  const std::scoped_lock lock(mutex_);
  std::erase_if(watchers_, [&](const auto& each) { return each.second.until < now; });
  watchers_[mount] = {cursor, now + milliseconds(kLeaseMs)};
  changed_.notify_all();
}

void Watchers::AwaitNews(const Key& mount, int64_t wait_ms, const std::function<bool()>& has_left) {
  const Time end = steady_clock::now() + milliseconds(wait_ms);
  const auto is_over = [&] {
    const auto found = watchers_.find(mount);
    return found == watchers_.end() || found->second.has_news;
  };
  std::unique_lock lock(mutex_);
  while (steady_clock::now() < end &&
         !changed_.wait_until(lock, std::min(end, steady_clock::now() + kLookAtPeer), is_over) &&
         !has_left()) {
  }
  if (!has_left()) return;
  watchers_.erase(mount);
  changed_.notify_all();
}

void Watchers::Leave(const Key& mount) {
  const std::scoped_lock lock(mutex_);
  watchers_.erase(mount);
  changed_.notify_all();
}

// A lease that is taken from now on comes with the change, so only today's are waited for.
void Watchers::Tell(const Key& origin, int64_t number) {
  std::unique_lock lock(mutex_);
  std::vector<std::pair<Key, Time>> others;
  for (auto each = watchers_.lower_bound({origin.first, ""});
       each != watchers_.end() && each->first.first == origin.first; ++each) {
    if (each->first == origin) continue;
    each->second.has_news = true;
    others.emplace_back(each->first, each->second.until);
  }
  if (!others.empty()) changed_.notify_all();
  for (const auto& [mount, until] : others) {
    changed_.wait_until(lock, until, [&] {
      const auto found = watchers_.find(mount);
      return found == watchers_.end() || found->second.cursor >= number;
    });
  }
}

}  // namespace firn::volume

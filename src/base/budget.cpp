#include "base/budget.h"

#include <algorithm>
#include <ranges>

#include "base/metrics.h"
#include "base/retry.h"

namespace firn {
namespace {

struct UsePolicy {
  const char* name;
  int64_t reserved_sixteenths;  // Of all memory. No other use takes them.
  int64_t quarters_of_free;     // What one piece of work gets. The rest is for the next.
  int running_per_core;
};

// By use.
constexpr UsePolicy kUsePolicies[] = {
    {"background", 1, 3, 1}, {"requested", 1, 3, 2}, {"query", 1, 2, 2}, {"short", 2, 2, 8}};

// Even on one core, work reads and writes beside its computing.
constexpr int kLeastCores = 2;

}  // namespace

Budget::Demand Budget::ForLoad(Use use) const {
  // More would only make the runs of its sort longer.
  return {use, (use == Use::kShort ? 16 : 32) * kMiB,
          std::clamp(all_.memory / 4, 32 * kMiB, 512 * kMiB)};
}

int Budget::MostRunning(Use use) const {
  return kUsePolicies[std::to_underlying(use)].running_per_core *
         std::max(all_.threads, kLeastCores);
}

std::optional<Resources> Budget::Offer(const Demand& demand) const {
  const Account& own = accounts_[std::to_underlying(demand.use)];
  int64_t free = all_.memory - 2 * cache_bytes() - charged_;
  int long_work = 0;
  for (const auto& [account, policy] : std::views::zip(accounts_, kUsePolicies)) {
    const int64_t reserved = &account == &own ? 0 : all_.memory / 16 * policy.reserved_sixteenths;
    free -= std::max(account.used, reserved);
    if (&account != &accounts_.back()) long_work += static_cast<int>(account.running.size());
  }
  const bool is_full = free < demand.least || std::ssize(own.running) >= MostRunning(demand.use);
  const bool waits = &own.waiting.front().demand != &demand ||
                     (!own.running.empty() && (is_full || demand.exclusive));
  if (waits && !demand.urgent) return std::nullopt;
  if (!demand.exclusive)
    free = free / 4 * kUsePolicies[std::to_underlying(demand.use)].quarters_of_free;
  return Resources{std::max(all_.threads / (long_work + 1), std::min(all_.threads, kLeastCores)),
                   std::max(std::min(free, demand.most), demand.least), all_.scratch};
}

void Budget::WakeFirstWaiters() {
  for (Account& account : accounts_) {
    if (!account.waiting.empty()) account.waiting.front().woken.notify_one();
  }
}

Result<Budget::Share> Budget::Take(const Demand& demand, const std::function<Status()>& waiting) {
  Account& account = accounts_[std::to_underlying(demand.use)];
  std::unique_lock lock(mutex_);
  const auto place = account.waiting.emplace(account.waiting.end(), demand);
  std::optional<Resources> offer;
  const auto is_served = [&] { return (offer = Offer(demand)).has_value(); };
  const Status goes_on = WaitChecking(place->woken, lock, is_served, [&] {
    std::unique_lock hurrying(mutex_);
    for (const auto& hurry : account.running) {
      if (hurry) hurry();
    }
    hurrying.unlock();
    return waiting();
  });
  account.waiting.erase(place);
  WakeFirstWaiters();
  FIRN_TRY(goes_on);
  account.used += offer->memory;
  const auto running = account.running.insert(account.running.end(), demand.hurry);
  lock.unlock();
  return Share(new Resources(*std::move(offer)), [this, &account, running](const Resources* given) {
    const std::unique_ptr<const Resources> owned(given);
    const std::scoped_lock leaving(mutex_);
    account.used -= owned->memory;
    account.running.erase(running);
    WakeFirstWaiters();
  });
}

std::shared_ptr<void> Budget::Charge(int64_t bytes) {
  const auto add = [this](int64_t amount) {
    const std::scoped_lock lock(mutex_);
    charged_ += amount;
  };
  add(bytes);
  return {nullptr, [add, bytes](void*) { add(-bytes); }};
}

int64_t Budget::charged_bytes() const {
  const std::scoped_lock lock(mutex_);
  return charged_;
}

void Budget::Report(metrics::Page& page) const {
  const auto set_used = [&](const char* use, int64_t bytes) {
    page.Set("firn_budget_used_bytes", "The part of --memory that is given out.", {{"use", use}},
             static_cast<double>(bytes));
  };
  const std::scoped_lock lock(mutex_);
  page.Set("firn_budget_bytes", "The server's --memory.", {}, static_cast<double>(all_.memory));
  set_used("caches", 2 * cache_bytes());
  set_used("rows", charged_);
  for (const auto& [account, policy] : std::views::zip(accounts_, kUsePolicies)) {
    set_used(policy.name, account.used);
    page.Set("firn_budget_running", "Pieces of work that hold a share of the budget.",
             {{"use", policy.name}}, static_cast<double>(account.running.size()));
    page.Set("firn_budget_waiting", "Pieces of work that wait for a share of the budget.",
             {{"use", policy.name}}, static_cast<double>(account.waiting.size()));
  }
}

}  // namespace firn

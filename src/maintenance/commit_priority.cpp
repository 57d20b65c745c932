#include "maintenance/commit_priority.h"

#include <thread>

namespace firn::maintenance {
namespace {

constexpr int kLostSwapsBeforeClaim = 2;
// A server reads the leases this seldom, so that commits pay next to nothing for it.
constexpr int64_t kLeaseReadPauseMs = 50;
constexpr std::chrono::milliseconds kPriorityWait(10);
constexpr int kMostPriorityWaits = 200;

std::string PriorityLease(std::string_view table_id) {
  return fmt::format("priority {}", table_id);
}

// Held together with the PriorityLease, and shows which server has that.
std::string ClaimantLease(std::string_view table_id, const tasks::Cluster& cluster) {
  return fmt::format("priority {} {}", table_id, cluster.id());
}

}  // namespace

Status CommitWithPriority(const Run& run, const decltype(catalog::CommitRequest::build)& build) {
  tasks::Cluster& cluster = run.catalog.cluster;
  tasks::HeldLease claim;
  int builds = 0;
  const auto counted = [&](const table::Manifests& now) {
    if (builds++ >= kLostSwapsBeforeClaim && !claim) {
      claim = cluster.Take({PriorityLease(run.table_id()), ClaimantLease(run.table_id(), cluster)})
                  .value_or(nullptr);
    }
    return build(now);
  };
  FIRN_TRY(run.catalog.committer.Commit(
      run.table_id(),
      {.build = counted, .origin = catalog::kFromMaintenance, .author = run.author}));
  return {};
}

bool PriorityWatch::MustWait(const std::string& table_id, bool has_waited) {
  const int64_t now_ms = catalog_.context.clock.ElapsedMs();
  std::unique_lock lock(mutex_);
  if (has_waited || now_ms >= next_read_ms_) {
    next_read_ms_ = now_ms + kLeaseReadPauseMs;
    lock.unlock();
    // If the database fails, the commit will report that.
    std::set<std::string> held = catalog_.cluster.Held().value_or({});
    lock.lock();
    leases_ = std::move(held);
    std::erase_if(waits_, [&](const auto& each) { return !leases_.contains(each.first); });
  }
  const std::string lease = PriorityLease(table_id);
  if (!leases_.contains(lease) || leases_.contains(ClaimantLease(table_id, catalog_.cluster)))
    return false;
  return waits_[lease]++ < kMostPriorityWaits;
}

void PriorityWatch::GiveWay(const std::string& table_id) {
  if (!catalog_.context.database.IsShared()) return;
  for (bool has_waited = false; MustWait(table_id, has_waited); has_waited = true)
    std::this_thread::sleep_for(kPriorityWait);
}

}  // namespace firn::maintenance

#pragma once

#include <map>
#include <mutex>

#include "maintenance/run.h"

// A table's commit queue is one server's. Writers that commit without a pause through another
// server would win the swap from a job every time, so a job that keeps losing makes them wait.
namespace firn::maintenance {

// Commits what `build` makes, as maintenance. After two lost swaps it claims priority.
Status CommitWithPriority(const Run& run, const decltype(catalog::CommitRequest::build)& build);

// The other servers' side. Safe to share between threads.
class PriorityWatch {
 public:
  explicit PriorityWatch(catalog::Catalog& catalog) : catalog_(catalog) {}

  // Waits while a job on another server has priority, but for two seconds at most for each claim.
  void GiveWay(const std::string& table_id);

 private:
  bool MustWait(const std::string& table_id, bool has_waited);

  catalog::Catalog& catalog_;
  std::mutex mutex_;
  std::set<std::string> leases_;      // Of all servers, as last read.
  int64_t next_read_ms_ = 0;          // Of elapsed time.
  std::map<std::string, int> waits_;  // By the lease of a claim that still stands.
};

}  // namespace firn::maintenance

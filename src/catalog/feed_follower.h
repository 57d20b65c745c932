#pragma once

#include "base/routine.h"
#include "catalog/tables.h"

namespace firn::catalog {

// Hears in the background of each table that has changed, at least once, also across restarts.
class FeedFollower {
 public:
  // `on_table` must note its work durably. `on_round` follows some of those calls, or none.
  FeedFollower(Feed& feed, const Tables& tables, std::string name,
               std::function<Status(const TableRecord&)> on_table,
               std::function<Status()> on_round);

 private:
  Result<int64_t> Follow();

  Feed& feed_;
  const Tables& tables_;
  const std::string name_;
  const std::function<Status(const TableRecord&)> on_table_;
  const std::function<Status()> on_round_;
  Routine routine_;
  std::shared_ptr<void> listening_;
};

}  // namespace firn::catalog

#pragma once

#include "pgstream/log_reader.h"
#include "pgstream/report.h"
#include "streams/metrics.h"

namespace firn::pgstream {

// One run of a stream's task: it keeps the slot, starts the copies, and reads the log.
class Follower {
 public:
  // Both must outlive it. `report` is kept up to date, and stored.
  Follower(const Setting& setting, Connection& source, Report& report)
      : setting_(setting), source_(source), report_(report), roster_(setting, source) {}

  // Ends only with an error, which is kCancelled if the stream has changed.
  Status Run();
  // For a paused stream: it only looks at the source.
  Status Watch();
  // Commits all before `end` to the tables that are following, and nothing more. The stream's task
  // must not be reading.
  Status CatchUpTo(Lsn end);

  Roster& roster() { return roster_; }

 private:
  int64_t ElapsedMs() const { return setting_.catalog.context.clock.ElapsedMs(); }
  Status Prepare(bool may_land);
  Result<bool> CheckSlot();
  Status AwaitFreeSlot();
  bool IsBeingCopied(const std::string& table_id) const;
  void StartCopies();
  // True if any has ended.
  Result<bool> ReapCopies();
  bool ShouldWait();
  Status Wait();
  Status Read(Lsn end);
  Status Tell(const LogReader* reader);

  const Setting& setting_;
  Connection& source_;
  Report& report_;
  Roster roster_;
  Progress progress_;
  Slot slot_;
  std::list<Copier> copiers_;
  // Of elapsed time: until when the tables wait for those that are being copied.
  std::optional<int64_t> held_until_ms_;
  int64_t told_ms_ = 0;
  std::string told_;
  int64_t changes_ = 0;  // Those that earlier readers have committed.
  streams::Rate rate_;
};

}  // namespace firn::pgstream

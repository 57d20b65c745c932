#pragma once

#include "pgstream/roster.h"

namespace firn::pgstream {

// Reads the source's log from one connection, and commits it in batches of whole transactions. The
// next batch gathers while the last one commits. Its arguments must outlive it.
class LogReader {
 public:
  // `progress` is kept as the commits leave it. It reads no transaction that commits from `end` on.
  LogReader(const Setting& setting, Roster& roster, Progress& progress, Lsn end = UINT64_MAX);
  ~LogReader();

  // With `moves_slot`, it lets the source forget what has been committed.
  Status Start(const Slot& slot, bool moves_slot);
  // Reads for a few milliseconds. False once the roster is out of date, or all before the end is
  // committed.
  Result<bool> Step();
  // Waits for the batch that is committing, if any.
  Status Settle();

  Lsn received() const { return received_; }
  int64_t committed_changes() const { return committed_changes_; }
  bool has_committed() const { return has_committed_; }
  bool has_pending() const { return !batch_->tables.empty() || committing_ != nullptr; }
  int64_t PendingChanges() const;
  int64_t LagMs() const;

 private:
  int64_t ElapsedMs() const { return setting_.catalog.context.clock.ElapsedMs(); }
  void NewBatch();
  Status TakeFrame(std::string_view bytes);
  Status TakeMessage(std::string_view message);
  // Null if the table does not get the current transaction.
  Followed* Receiver(uint32_t oid) const;
  TableChanges& ChangesOf(const Followed& table);
  Status TakeRelation(Relation relation);
  // For what the log has and the source's catalog lacked at the last look. If `is_known` still
  // fails after another, that came and went unseen, and the table is copied again.
  Status Require(Followed& table, const std::function<bool()>& is_known, const char* why);
  Status TakeChange(std::string_view message);
  Result<bool> BetweenTransactions();
  Result<bool> Look();
  void Dispatch();
  Status TellSource();

  const Setting& setting_;
  Roster& roster_;
  Progress& progress_;
  const Lsn end_;
  std::unordered_map<uint32_t, Followed*> by_oid_;
  std::optional<Connection> log_;
  bool moves_slot_ = false;

  std::optional<Begin> transaction_;  // The one that is being read.
  Lsn received_ = 0;                  // All that commits before this has been read.
  Lsn first_commit_at_ = 0;           // Where every table that is to land is whole.
  Lsn confirmed_ = 0;
  int64_t source_ms_ = 0;
  uint32_t last_relation_ = 0;  // Of the last message, if that described one.
  RowChange change_;
  bool is_out_of_date_ = false;
  bool wants_break_ = false;  // There is work for the end of this transaction.

  std::unique_ptr<Batch> batch_;
  std::shared_ptr<void> charge_;
  std::unique_ptr<Batch> committing_;
  std::future<Status> outcome_;
  int64_t committed_changes_ = 0;
  bool has_committed_ = false;

  // Of elapsed time.
  int64_t commit_ms_ = 0;
  int64_t looked_ms_ = 0;
  int64_t look_took_ms_ = 0;
  int64_t told_ms_ = 0;
  int64_t confirmed_ms_ = 0;
};

}  // namespace firn::pgstream

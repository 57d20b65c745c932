#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "catalog/tables.h"

namespace firn::catalog {

// Lets other engines commit beside a stream, whose batches come faster than an engine can reload
// the table and try again. A writer gets a claim on the table, and the stream's next batch waits
// until the writer has committed or the claim has lapsed. The writer's commit is checked as any
// other, so a claim changes no isolation. Claims are in the database, where every server sees them.
// Safe to share between threads.
class WriterClaims {
 public:
  // Who is writing to which table.
  struct Writer {
    const std::string& table_id;
    const std::string& client;
  };

  WriterClaims(Context context, const Tables& tables) : context_(context), tables_(tables) {}

  // The writer's commit was stale. `base` says what the commit was made on: a writer that sends
  // the same stale commit again cannot win, and gets no claim.
  Status NoteConflict(Writer writer, std::string_view base);
  Status NoteCommit(Writer writer);
  // The writer is loading the table, perhaps to try again. If it `validates_unseen`, it fails
  // without a commit that firn could see, so it gets a claim at once. Returns whether that claim is
  // new.
  Result<bool> NoteLoad(Writer writer, bool validates_unseen);
  // The writer has reported a scan or a commit, which shows what its load was for.
  Status NoteReport(Writer writer, bool changes_rows);

  Result<bool> IsClaimed(const std::string& table_id) const;
  // For a stream's batch: waits for the writers that have a claim now, while `check` succeeds.
  // Waits that end without a writer's commit get a quarter of the stream's time at most.
  Status Yield(const std::string& table_id, const std::function<Status()>& check);

 private:
  // The numbers are stored.
  enum class Reason { kLoaded, kBeaten, kAtWork };
  struct Claim {
    Reason reason = Reason::kLoaded;
    std::string base;
    int64_t since_ms = 0;
    int64_t until_ms = 0;
  };

  Result<Claim> ClaimOf(Writer writer) const;
  Result<std::vector<Claim>> ClaimsOn(const std::string& table_id) const;
  // Makes the claim last for `term_ms` from now, or for as long as the table's settings allow.
  Status Renew(Writer writer, const Claim& claim, Reason reason, int64_t term_ms);
  Result<int64_t> LongestWait(const std::string& table_id) const;
  // Adds a wait that no commit has ended. Returns how much of such waits still counts.
  int64_t CountWaste(const std::string& table_id, int64_t waited_ms);

  Context context_;
  const Tables& tables_;
  std::mutex mutex_;
  // By table: the elapsed time at which its wasted waits will have stopped counting.
  std::map<std::string, int64_t> waste_ends_ms_;
};

}  // namespace firn::catalog

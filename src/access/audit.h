#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>

#include "access/audit_chain.h"
#include "base/clock.h"
#include "db/database.h"

namespace firn::access {

// Who did something, and by which way. The default is firn itself.
struct Actor {
  std::string principal = "firn:maintenance";
  std::string access_key;
  std::string address;
  std::string protocol;  // iceberg, s3tables, s3, mcp, postgres or api.
  std::string request;   // A route's pattern, an operation or a tool.
};

JsonObject ToJson(const Actor& actor);
Actor ActorFromJson(const Json& json);

inline constexpr std::string_view kDone = "done";
inline constexpr std::string_view kDenied = "denied";
inline constexpr std::string_view kFailed = "failed";
inline constexpr std::string_view kUnknown = "unknown";

// It must quote no value of a table, since `erase` cannot reach into the log.
struct AuditEntry {
  Actor actor;
  std::string_view action;
  std::string_view outcome = kDone;
  std::string bucket;
  std::string space;
  std::string table;
  std::string table_id;
  std::optional<int64_t> snapshot_id;
  JsonObject detail;
  bool is_of_stream = false;  // A stream has made that snapshot.
};

// Records wait in the database, and are chained as they go on to the bucket. Safe to share between
// threads.
class AuditLog {
 public:
  // The arguments must outlive it.
  AuditLog(db::Database& database, storage::ObjectStore& store, const Clock& clock)
      : database_(database), store_(store), clock_(clock) {}

  // As part of the transaction of the change that it tells of. Past a stream's share of a minute's
  // snapshots, Ship sums up the records that differ only in their time and snapshot.
  Status Append(db::Session& session, const AuditEntry& entry);
  // Durably. If the database fails, they wait in memory.
  void Record(std::span<const AuditEntry> entries);
  // For what is frequent: those that are alike within a second become one record with a count.
  void Count(const AuditEntry& entry);

  // Moves what waits in memory to the database.
  Status Flush();
  // Moves all on to the bucket, and returns the head of the chain there.
  Result<ChainHead> Ship();
  // Does both as records come, until it is stopped.
  void Run(const std::stop_token& stop);

  struct State {
    ChainHead shipped;
    std::string pending;  // The lines that will follow it.
  };
  Result<State> Read() const;
  // The first and last seq of each run of records that were in the bucket before this database had
  // written them: after a restore, or by a forger.
  Result<std::vector<std::pair<int64_t, int64_t>>> Adopted() const;

 private:
  struct Tally {
    int64_t first_ms = 0;
    int64_t count = 0;
  };

  void Wake();
  // Whether the entry's snapshot is among the first of its table in this minute.
  bool IsWithinShare(const AuditEntry& entry);
  Status SumUp();
  // Returns whether to go on.
  Result<bool> ShipFile(ChainHead& head);

  db::Database& database_;
  storage::ObjectStore& store_;
  const Clock& clock_;
  std::mutex shipping_;
  std::mutex mutex_;
  std::condition_variable_any news_;
  bool has_news_ = true;
  std::map<std::string, Tally> counted_;  // By the entry's JSON.
  int64_t minute_ = 0;
  std::map<std::string, std::set<int64_t>> first_snapshots_;  // In that minute, by table id.
};

}  // namespace firn::access

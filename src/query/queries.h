#pragma once

#include "base/budget.h"
#include "catalog/catalog.h"
#include "engine/engine.h"
#include "query/uncommitted.h"

namespace firn::query {

inline constexpr int64_t kMaxSqlBytes = 8 * kMiB;
Status CheckSqlSize(std::string_view sql);

// A process that has had no query for this long ends, and gives back its memory.
inline constexpr int64_t kWorkerIdleMs = 20 * kSecondMs;

// Where a query's short names are looked up, and how it reads.
struct Scope {
  catalog::NamespaceName space;  // Without levels, every table needs its namespace.
  bool prunes = true;
  // Never longer than the server's own limit.
  std::optional<int64_t> timeout_ms;
  access::Principal principal;
  // Tables, by their ids, that are read at these snapshots unless the query names another.
  std::map<std::string, int64_t> pinned;
  // Called from other threads, while their queries wait for this one.
  std::function<void()> hurry;
  std::vector<catalog::NamespaceName> later_spaces;  // Searched after `space`.
  const Uncommitted* work = nullptr;
};

// A version of a table that a query has read.
struct SnapshotRead {
  catalog::TableName table;
  std::optional<int64_t> snapshot_id;
  std::string table_id;
  // Of the table's record, unless a transaction gave the version.
  int64_t version = 0;
  std::string metadata_path;
  std::string changed_branch;  // Empty unless it is the statement's target.

  bool operator==(const SnapshotRead&) const = default;
};

// A row's address has its position in so many bits, and above them its file's number.
inline constexpr int kPositionBits = 40;

struct Ending {
  engine::Outcome outcome;
  std::vector<std::string> addressed_files;  // Their URIs, by those numbers.
};

// Has `first` run before either of the query's starts.
engine::Query WithPrelude(engine::Query query, const std::function<Status()>& first);

// SQL over the catalog's tables. Each query runs in another process, since DuckDB cannot always be
// stopped, held to a limit of memory, or kept from crashing. Safe to share between threads.
class Queries : public catalog::Feature {
 public:
  struct Options {
    int64_t memory = 0;  // Of each query. With 0, that depends on what is free.
    int64_t timeout_ms = 0;
    // The arguments with which this program calls ServeQueries.
    std::vector<std::string> worker;
    std::string hash_key;  // For the mask `hash`.
  };

  // `catalog` and `budget` must outlive it.
  Queries(catalog::Catalog& catalog, Budget& budget, Options options);
  ~Queries() override;

  // Ends the processes, whose caches may hold the rows. A busy one ends with its query.
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;

  Budget& budget() const { return budget_; }

  // Waits for its turn, and asks `wanted` every few milliseconds; an error from that ends it. It
  // sees each table at one version, however often it names it. `read` lists those by its start.
  // After kForbidden it has the table that was refused.
  Result<Ending> Run(const engine::Query& query, const Scope& scope,
                     const std::function<Status()>& wanted, std::vector<SnapshotRead>& read);

 private:
  class Worker;

  Result<std::unique_ptr<Worker>> TakeWorker(int64_t memory);
  Result<Ending> RunWith(Budget::Share share, const engine::Query& query, const Scope& scope,
                         const std::function<Status()>& check, std::vector<SnapshotRead>& read);

  catalog::SnapshotUses& uses_;
  Budget& budget_;
  const Options options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
  std::atomic<int64_t> erasures_ = 0;
};

// Answers the queries that come over `socket` with a warm engine, until the socket closes or stays
// idle. It ends the process as soon as a query passes its memory, or the server goes.
void ServeQueries(catalog::Catalog& catalog, int socket);

}  // namespace firn::query

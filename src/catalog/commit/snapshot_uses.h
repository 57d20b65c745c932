#pragma once

#include <map>
#include <mutex>
#include <set>

#include "catalog/tables.h"
#include "table/history/retention.h"

namespace firn::catalog {

// For how long a client may go on reading a snapshot that it has loaded.
inline constexpr int64_t kLoadHoldMs = kHourMs;
// The files of a thinned-out state stay at least this long, which covers short reads that nothing
// notes, and the time until other servers see a pin.
inline constexpr int64_t kLeastGraceMs = 10 * kSecondMs;

// Why a snapshot is in use. Each reason holds it in its own way. The numbers are stored.
enum class SnapshotUse {
  kReader,      // A client has loaded the table.
  kWriter,      // So has one that may commit, and will then check every later snapshot.
  kCompaction,  // A compaction reads it.
  kCheck,       // A contract's check judges it and those after it.
  kSuperseded,  // It was a head until a metadata file was adopted, which firn cannot add notes to.
};

// Which snapshots clients and jobs are using, so that a stream's history is not thinned under them.
// Safe to share between threads.
class SnapshotUses {
 public:
  explicit SnapshotUses(Context context) : context_(context) {}

  // A client has loaded the table, and will read `snapshot`. A failure to store that is only
  // logged, as reads must go on when the disk is full.
  void NoteLoad(const TableVersion& table, const iceberg::Snapshot* snapshot, bool may_commit,
                const std::string& client = {});
  // Whether a recent note makes it needless to note this load by `client`.
  bool HasNoted(const TableVersion& table, const iceberg::Snapshot* snapshot,
                const std::string& client);
  // For a job of firn's own. The use lasts for as long as the result is held.
  [[nodiscard]] Result<std::shared_ptr<void>> Begin(const TableVersion& table,
                                                    const iceberg::Snapshot* snapshot,
                                                    SnapshotUse use);
  // Whether `client` keeps loading new snapshots of the table without committing, as a dashboard
  // does. Its loads count as a reader's.
  bool IsPolling(const std::string& table_id, const std::string& client);
  void NoteCommitAttempt(const std::string& table_id, const std::string& client);

  // For firn's own long reads: the files of the table's present snapshots stay for as long as the
  // result is held, even if the snapshots are thinned out. An empty id pins every table.
  [[nodiscard]] std::shared_ptr<void> Pin(const std::string& table_id);
  // When each of the table's pins was made, on any server.
  Result<std::set<int64_t>> PinTimes(const std::string& table_id);

  // Lets other servers see this server's pins, and the loads of tables that have no stream yet.
  Status Flush();

  // From these uses, the table's locks, its ledger and the features.
  Result<table::SnapshotHolds> HoldsOn(const std::string& table_id,
                                       const iceberg::TableMetadata& table);

 private:
  using Key = std::tuple<std::string, int64_t, SnapshotUse>;
  struct Load {
    int64_t at_ms = 0;
    bool is_stored = false;
    std::set<std::string> clients;  // Those whose loads this note stands for.
  };

  Status FlushPins();

  Context context_;
  std::mutex mutex_;
  // Loads that are still of interest. Reads of a table without a stream write nothing.
  std::map<Key, Load> loads_;
  // By table and client. Each load moves the time on, so it runs ahead for a client that polls.
  std::map<std::pair<std::string, std::string>, int64_t> poll_clocks_ms_;
  int64_t pruned_ms_ = 0;
  std::multimap<std::string, int64_t> pins_;  // By table: when each was made.
};

// As part of the transaction that makes `after` the table's version, in place of `before`.
Status NoteSupersededHeads(db::Session& session, std::string_view table_id,
                           const iceberg::TableMetadata& before,
                           const iceberg::TableMetadata& after, int64_t now_ms);

}  // namespace firn::catalog

#pragma once

#include <vector>

#include "base/keyed.h"
#include "base/lru_cache.h"
#include "catalog/backup/catalog_backup.h"
#include "catalog/backup/lost_commits.h"
#include "catalog/commit/commit_queue.h"

namespace firn::catalog {

bool AssertsCreate(const CommitRequest& request);

// The one way in which a table changes. Safe to share between threads.
//
// A commit that succeeded is durable. kOutcomeUnknown: it may have been applied, and sending it
// again with its receipt is safe. After any other error nothing has changed.
class Committer {
 public:
  Committer(Context context, Tables& tables, TableChanges& changes, access::AuditLog& audit,
            CatalogBackup& backup, LostCommits& lost_commits)
      : context_(context),
        tables_(tables),
        changes_(changes),
        audit_(audit),
        backup_(backup),
        lost_commits_(lost_commits) {}

  // Commits that queue up for a table share one metadata file and one transaction. Returns the
  // version that holds this one.
  Result<TablePtr> Commit(const std::string& table_id, const CommitRequest& request);
  // As Commit, but makes the table if the request asserts that it does not exist. `found` is
  // what Tables::Find has just given for the name.
  Result<TablePtr> Commit(const TableName& name, const Result<TableRecord>& found,
                          CommitRequest request);

  // What the leader of a table's queue does: gives each waiter its outcome, or fails for them all.
  Status CommitBatch(const std::string& table_id, std::span<CommitQueue::Waiter* const> batch);

  // All of them or none.
  Status CommitAll(std::vector<std::pair<TableName, CommitRequest>> changes);

  // Commits to tables and changes of names, of which all are made or none.
  struct Transaction {
    std::map<std::string, CommitRequest> by_table;  // By id.
    std::map<std::string, TableName> new_names;     // Those that staged tables are to take.
    // Runs before the tables' versions change, with all of the database to itself.
    db::Database::Work first;
  };
  Status Commit(const Transaction& transaction);

  // Makes a metadata file in the table's folder its current one, if the table is still as `record`
  // has it. A table that is not live becomes so, under the record's name.
  Result<TablePtr> Adopt(const TableRecord& record, std::string_view metadata_uri,
                         const access::Actor& actor = {});

  Result<TablePtr> Create(const TableName& name, iceberg::TableDefinition definition,
                          const access::Actor& actor = {}, const Traits& traits = {});
  // Reserves a folder, and returns the metadata that a later commit may publish. It has no file.
  Result<TablePtr> StageCreate(const TableName& name, iceberg::TableDefinition definition);

 private:
  using RequestsByTable = std::map<std::string, std::vector<const CommitRequest*>>;

  // Calls `commit`, and again after each long search for duplicate files that it has postponed.
  template <class Work>
  auto SearchingAhead(const RequestsByTable& by_table, const Work& commit) const;
  Status CommitTogether(const RequestsByTable& by_table, const Transaction& whole);
  using Waiter = CommitQueue::Waiter;

  Result<PendingVersion> OpenPending(const std::string& table_id,
                                     const TableName* new_name = nullptr) const;
  Result<std::vector<TablePtr>> Publish(std::span<PendingVersion> versions,
                                        const db::Database::Work& first = nullptr);
  Result<std::string> Permitted(const TableName& name, const Result<TableRecord>& found,
                                CommitRequest& request);
  Result<std::string> Resolve(const TableName& name, const Result<TableRecord>& found,
                              CommitRequest& request);
  Result<TablePtr> Preview(std::span<const iceberg::Update> updates) const;
  Result<std::string> FolderFor(const TableName& name, CommitRequest& request);

  Context context_;
  Tables& tables_;
  TableChanges& changes_;
  access::AuditLog& audit_;
  CatalogBackup& backup_;
  LostCommits& lost_commits_;
  Keyed<CommitQueue> queues_;
  // Keeps queues between batches, so that they know how many writers to expect.
  LruCache<CommitQueue> recent_queues_{256};
};

}  // namespace firn::catalog

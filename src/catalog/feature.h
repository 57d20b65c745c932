#pragma once

#include <set>

#include "catalog/backup/record_file.h"
#include "catalog/commit/commit_request.h"
#include "catalog/facts.h"
#include "db/migrations.h"
#include "table/history/retention.h"
#include "tasks/jobs.h"
#include "tasks/task.h"

namespace firn::catalog {

// What a feature stores.
struct FeatureStorage {
  db::Migrations migrations;
  // Its database tables that have a column table_id. A purge removes a table's rows from them.
  std::span<const std::string_view> per_table;
  // Its database tables that the bucket keeps a copy of, for `firn recover`.
  std::span<const RecordedTable> recorded;
  // A folder within each table's own, such as "name/", which no client writes and no sweep touches.
  std::string_view folder;
  std::string_view folder_refusal;  // What a client is told that tries to write there.
};

// A commit that has passed the catalog's own checks.
struct CheckedCommit {
  const TableRecord& table;
  const CommitRequest& request;
  const iceberg::TableMetadata& before;
  iceberg::TableMetadata& next;
  // The updates that led to `next`. Null if it was given whole, and then it must not be changed.
  const std::vector<iceberg::Update>* updates = nullptr;
  // To be part of the transaction that publishes it.
  std::vector<db::Database::Work> also;
  // To be added to the same version, at no further cost. A failure of theirs is only logged.
  std::vector<CommitRequest> follow_ups;

  template <class... Kinds>
  bool Has() const {
    return updates != nullptr && std::ranges::any_of(*updates, iceberg::IsAnyOf<Kinds...>);
  }
};

// A piece of advice, or a problem.
struct Finding {
  std::string kind;
  std::string text;
};

// What the features say of a table's health.
struct TableCondition {
  TableRecord record;
  std::vector<Finding> problems;
  // Each only if the table has a stream, a replica or a contract.
  std::optional<int64_t> stream_lag;
  std::optional<int64_t> stream_lag_ms;
  std::optional<int64_t> retained_log_bytes;  // At a stream's source.
  std::optional<int64_t> replication_lag_ms;
  std::optional<bool> passes_checks;
};
// By a table's id. A table that was not asked about has an entry that nobody reads.
using ConditionOf = std::function<TableCondition&(const std::string& table_id)>;

// How a feature takes part in the catalog's work. The catalog calls each feature in turn, and names
// none. A feature registers its kinds of task with the runner when it is made. All its methods may
// be called from several threads.
class Feature {
 public:
  virtual ~Feature() = default;

  virtual FeatureStorage Storage() const { return {}; }
  // At each start, and at the end of a recovery or a relocation.
  virtual Status Resume() { return {}; }
  // Another server has died, and its leases and jobs have ended.
  virtual Status AfterServerLoss() { return {}; }

  // The tasks that a table needs. Asked after it is made, renamed or dropped, or its settings
  // change.
  virtual Result<std::vector<tasks::TaskPlan>> TasksFor(const TableRecord& /*table*/) { return {}; }
  virtual Status ReportHealth(const ConditionOf& /*condition_of*/) const { return {}; }

  // In the table's commit queue. It may refuse the commit, amend it, or add work to it. What it
  // has read from the database must change only together with RecheckCommits.
  virtual Status OnCommit(CheckedCommit& /*commit*/) { return {}; }
  // The snapshots that expiry and thinning must leave.
  virtual Status AddHolds(const std::string& /*table_id*/, const iceberg::TableMetadata& /*table*/,
                          table::SnapshotHolds& /*holds*/) const {
    return {};
  }
  // The URIs of data files that it cannot use until compaction has rewritten them.
  virtual Status AddFilesToRewrite(const std::string& /*table_id*/,
                                   std::set<std::string>& /*uris*/) const {
    return {};
  }

  // These are part of the transaction that makes the change.

  virtual Status OnSchemaChange(db::Session& /*session*/, const std::string& /*table_id*/,
                                const iceberg::Schema& /*before*/,
                                const iceberg::Schema& /*after*/) {
    return {};
  }
  // A job has ended. The transaction locks only the job's table.
  virtual Status AfterJob(db::Session& /*session*/, const tasks::Job& /*job*/) { return {}; }
  // A live table changes its name. A new one has no name before, and a dropped one none after.
  virtual Status OnTableName(db::Session& /*session*/, const TableRecord& /*table*/,
                             const TableOutline& /*outline*/, const TableName* /*before*/,
                             const TableName* /*after*/) {
    return {};
  }
  virtual Status OnNamespaceCreate(db::Session& /*session*/, const NamespaceName& /*name*/,
                                   const std::string& /*id*/) {
    return {};
  }
  // Without levels, it is a bucket.
  virtual Status OnNamespaceDrop(db::Session& /*session*/, const NamespaceName& /*name*/,
                                 const std::string& /*id*/) {
    return {};
  }
  // The table's files are gone. This is for what FeatureStorage::per_table does not cover.
  virtual Status OnPurge(db::Session& /*session*/, const std::string& /*table_id*/) { return {}; }
  // The database is being refilled from the bucket. If it `was_stale`, it has missed changes.
  virtual Status OnRecovery(db::Session& /*session*/, bool /*was_stale*/) { return {}; }

  // Rows have been erased from a live or dropped table. It removes whatever may still quote them.
  virtual Status AfterErasure(const TableRecord& /*table*/, tasks::JobControl& /*control*/) {
    return {};
  }
  // Copies its files outside the tables' folders to another store, and adds them to the counts in
  // `report`. Returns its part of the transaction that switches to that store.
  virtual Result<db::Database::Work> Relocate(storage::ObjectStore& /*to*/,
                                              JsonObject& /*report*/) {
    return nullptr;
  }
};

// A server's features. They are added before the catalog is opened, and must outlive its use.
class Features {
 public:
  void Add(Feature& feature);
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }

  // Calls a method on each, up to the first failure.
  template <class Method, class... Arguments>
  Status Each(Method method, Arguments&&... arguments) const {
    for (Feature* feature : all_) FIRN_TRY((feature->*method)(arguments...));
    return {};
  }

  // The catalog's own, and then the features'.
  std::vector<RecordedTable> RecordedTables() const;
  // Fails with kForbidden for a path in a feature's folder.
  Status CheckNotReserved(std::string_view path) const;

 private:
  std::vector<Feature*> all_;
  std::vector<FeatureStorage> with_folders_;
};

}  // namespace firn::catalog

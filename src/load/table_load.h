#pragma once

#include "formats/source.h"
#include "load/destination.h"
#include "load/upsert.h"
#include "table/write/table_writer.h"

namespace firn::load {

// The rows that one load puts into one table, and those that it takes out.
class TableLoad {
 public:
  struct Figures {
    int64_t rows_added = 0;
    int64_t rows_removed = 0;
    // New rows that a later one with the same key took the place of.
    int64_t rows_superseded = 0;
    int64_t files_written = 0;
    int64_t bytes_written = 0;
  };

  // `table` must be prepared. It and `options` must outlive the result. `progress` hears how many
  // more rows are in files, and an error from it stops the work.
  static Result<std::unique_ptr<TableLoad>> Start(Destination& table,
                                                  const formats::Options& options, IdSource& ids,
                                                  Resources resources,
                                                  std::function<Status(int64_t rows)> progress);
  ~TableLoad();

  // The columns that batches must have.
  const iceberg::Schema& schema() const { return schema_; }
  // Finds the rows that this mode cannot take.
  Status Check(const table::Batch& batch, formats::Faults& faults) const;
  // Only an upsert takes unchanged cells. They get their values from the key's earlier rows in this
  // load, or else from the table's.
  Status Write(const table::Batch& batch, const formats::Unchanged& unchanged = {});
  // Writes a Parquet file's rows without making batches of them, and tells `took` of each part.
  // False, with nothing written, if the table or the file does not allow it. If that shows only
  // later, this or another call fails with the code kNeedsArrow.
  using Took = std::function<Status(int64_t rows, int64_t bytes)>;
  Result<bool> WritePages(const formats::Object& parquet, const Took& took);
  // In a mode with a key: takes out the rows that have these keys.
  Status Remove(const table::Batch& batch) { return upsert_->Remove(batch); }
  // In a mode with a key: also takes out the rows that `find` gives for each data file.
  using FindRows =
      std::function<Result<iceberg::Positions>(const table::Manifests&, const iceberg::DataFile&)>;
  void RemoveWhere(FindRows find) { find_removed_ = std::move(find); }
  // In a mode with a key: spares the search of these files. Each has all its live rows with a key
  // that Write or Remove gets.
  void KnowReplaced(table::RowsByFile rows);
  // Adds an entry to the snapshot's summary.
  void Mark(Properties::value_type mark) { marks_.insert(std::move(mark)); }
  std::span<const int32_t> key() const { return key_; }
  // Stores all files, and does ahead of the commit what can be done.
  Status Finish();
  // What to commit, on top of `now`.
  Result<table::SnapshotChange> ChangeFor(const table::Manifests& now);
  const Figures& figures() const { return figures_; }

 private:
  TableLoad(Destination& table, const formats::Options& options, IdSource& ids, Resources resources,
            std::function<Status(int64_t)> progress);

  Status ChooseKey();
  void OpenWriter(const iceberg::Schema& schema);
  Status FindReplaced(const table::Manifests& table);
  Status FindRemoved(const table::Manifests& table);
  Status WriteRows();
  Status FinishUpsert(const table::Manifests& table);
  Status DropReplaced(const table::Manifests& now, table::SnapshotChange& change);
  Status DropPartitions(const table::Manifests& now, table::SnapshotChange& change);
  int64_t CountMatchedFiles() const;
  bool AreKeptValuesStale(const iceberg::TableMetadata& now) const;

  Destination& table_;
  const formats::Options& options_;
  IdSource& ids_;
  const Resources resources_;
  std::mutex reporting_;  // So that progress is heard from one thread at a time.
  const std::function<Status(int64_t)> progress_;
  const table::IndexCache::Hold index_hold_;
  table::ReadSchema stored_;
  iceberg::Schema schema_;
  table::ReadSchema given_;  // The same columns.
  table::StoredFiles parquet_files_;
  std::optional<iceberg::Expression> where_;
  std::vector<int32_t> key_;
  std::optional<Upsert> upsert_;
  std::optional<table::TableWriter> writer_;
  table::LiveFiles live_;
  int64_t searched_moves_ = 0;  // Up to which of its moves ChangeFor has searched all files.
  table::RowsByFile replaced_;
  FindRows find_removed_;
  std::set<std::string> searched_;  // The files that it has been asked about.
  Properties marks_;
  table::RowDropper dropper_;
  // As Finish found them.
  std::optional<int64_t> planned_removals_;
  int64_t planned_files_ = 0;
  Figures figures_;
};

}  // namespace firn::load

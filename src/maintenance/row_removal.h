#pragma once

#include <set>
#include <span>
#include <string>

#include "maintenance/row_search.h"

namespace firn::maintenance {

// Has a RowDropper take out the rows that a search finds. It remembers its work, so a first pass
// can do the bulk, and a second one in the commit queue only what has changed since. `run` and
// `search` must outlive it.
class RowRemover {
 public:
  RowRemover(const Run& run, RowSearch& search, table::DropOptions options);
  RowRemover(const RowRemover&) = delete;
  // Removes the files that it wrote and no commit has claimed.
  ~RowRemover();

  // What a child of the snapshot that `live` is at must change. `live` must be the same object in
  // every pass.
  Result<table::SnapshotChange> Deleted(const table::Manifests& table,
                                        const table::LiveFiles& live);
  // What a child of the snapshot that `tasks` are of must change, if each of their files is to be
  // rewritten. New files get the schema `schema_id`. The caller completes the change.
  Result<table::SnapshotChange> Rewritten(const table::Manifests& table, int32_t schema_id,
                                          std::span<const table::ScanTask> tasks);

  // Adds the last pass, which gave `change`, to `job`. Returns how many rows the pass removed.
  int64_t Tally(const table::SnapshotChange& change, tasks::Job& job) const;
  // Says that `change` has been committed, which spares its files a check at the end.
  void Committed(const table::SnapshotChange& change);

 private:
  const Run& run_;
  RowSearch& search_;
  table::RowDropper dropper_;
  int64_t searched_moves_ = 0;
  int64_t rows_ = 0;
  std::set<std::string> committed_;
};

// kConflict if a column has since got a type with which the condition would mean something else.
Status CheckStillBound(const iceberg::Expression& condition, const iceberg::TableMetadata& table);

// Removes the matching rows from main, in one snapshot.
Status DeleteRows(Run& run, const iceberg::Expression& condition, std::string_view origin,
                  tasks::Job& job);

Result<DueStatus> RecordExpiryDueStatus(const Run& run);
Status ExpireRecords(Run& run, tasks::Job& job);
inline constexpr std::string_view kExpireRecords = "expire-records";

}  // namespace firn::maintenance

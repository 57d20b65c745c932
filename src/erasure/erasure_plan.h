#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "maintenance/rewrite.h"
#include "maintenance/row_search.h"
#include "table/index/matching_rows.h"

namespace firn::erasure {

// A snapshot that branches or tags point to, and that must give way to one without the rows.
struct TaintedHead {
  int64_t snapshot_id = 0;
  // What its readers see: a tag keeps its snapshot's schema.
  int32_t schema_id = 0;
  std::vector<std::string> refs;
  std::vector<table::ScanTask> tasks;  // To be rewritten.
  int64_t rows = 0;                    // That match and are not deleted.
};

struct ErasurePlan {
  std::vector<TaintedHead> heads;
  // All that hold the rows, or statistics of them. They expire.
  std::vector<int64_t> snapshots;
  // Files that may hold the rows, but that firn may not touch.
  std::set<std::string> foreign_files;
};

// Finds where a table holds the rows for which a condition holds, even as deleted rows or in
// bounds. It remembers which files it has read.
class TaintFinder {
 public:
  // The arguments must outlive it.
  TaintFinder(const maintenance::Run& run, const iceberg::Expression& condition)
      : run_(run), condition_(condition), search_(run, condition, true) {}

  // Of the live files, for whoever goes on to rewrite them.
  maintenance::RowSearch& search() { return search_; }

  Result<ErasurePlan> Plan(const table::Manifests& table);
  // Fills in each head's `rows`.
  Status CountRows(const table::Manifests& table, ErasurePlan& plan);

  // The head's files. Each ref's are kept, so that the commit queue reads only what has changed.
  Result<const table::LiveFiles*> FilesOf(const table::Manifests& table, const TaintedHead& head);

 private:
  Status SearchMain(const table::Manifests& table);
  Result<bool> Holds(const table::Manifests& table, const iceberg::ManifestEntry& entry,
                     const iceberg::Pruner& pruner);
  Result<bool> IsTainted(const table::Manifests& table, const iceberg::Snapshot& snapshot);
  Result<std::vector<table::ScanTask>> ToRewrite(const table::Manifests& table,
                                                 const TaintedHead& head);

  const maintenance::Run& run_;
  const iceberg::Expression& condition_;
  maintenance::RowSearch search_;
  std::optional<table::RowMatcher> matcher_;  // Of the version that Plan is given.
  std::map<std::string, bool> files_;         // Whether each holds a match.
  std::map<std::string, bool> manifests_;
  std::map<std::string, table::LiveFiles> live_;  // By ref.
  std::set<std::string> foreign_files_;
  bool found_delete_file_ = false;
};

}  // namespace firn::erasure

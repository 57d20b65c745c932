#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/keyed.h"
#include "catalog/tables.h"

namespace firn::catalog {

struct FileCounts {
  int64_t data_files = 0;
  int64_t data_bytes = 0;
  int64_t records = 0;
  int64_t delete_files = 0;
  int64_t delete_bytes = 0;
  int64_t deletes = 0;  // The rows of the delete files.
};

struct PartitionFigures {
  std::string key;
  int32_t spec_id = 0;
  std::string label;
  FileCounts counts;
};

struct LiveFile {
  std::string identity;
  std::string partition_key;
  int64_t size = 0;
  int64_t records = 0;
  int64_t sequence_number = 0;
  // Why it cannot be rewritten; empty if it can.
  std::string problem;
  int64_t arrangement = 0;  // As Arrangement::Mark.
};

struct LiveDeleteFile {
  LiveFile file;
  bool by_equality = false;
  // Of a file that deletes by position: how many data files it names, and how many of its
  // positions are in data files that are still live. The other positions are dangling.
  int64_t targets = 0;
  int64_t live_positions = 0;
  std::string only_target;  // The data file, if it names exactly one.
};

struct DeadRows {
  int64_t records = 0;  // Of the data file.
  int64_t dead = 0;     // A row that two delete files name counts twice.
};

struct LiveDeletes {
  std::vector<LiveDeleteFile> files;
  // Of each live data file that a position delete file or a deletion vector names.
  std::unordered_map<std::string, DeadRows> by_data_file;
};

// What a version of a table needs, from the metadata itself.
struct ReachableFiles {
  std::unordered_set<std::string> paths;    // In the table's folder.
  std::unordered_set<std::string> outside;  // URIs.
  // A URI that is not in the folder as it is spelled, but that names it. Empty if there is none.
  std::string unmatched;
};
Result<ReachableFiles> ReachableFilesOf(const TableVersion& table, table::ManifestCache& cache);

// What each table's metadata says, in a form that is quick to ask: which files any retained
// version refers to, and which are live on the main branch. All of it can be rebuilt.
class Ledger {
 public:
  Ledger(Context context, const Tables& tables) : context_(context), tables_(tables) {}

  // Brings the live files up to the newest version, which it returns. Reads only the manifests
  // that have changed, and each new position delete file that names no single data file.
  Result<TablePtr> CatchUp(const std::string& table_id);
  Result<std::vector<PartitionFigures>> Partitions(const std::string& table_id) const;
  // Those below `size`, and unless `arrangement` is 0 those that are arranged otherwise.
  Result<std::vector<LiveFile>> DataFiles(const std::string& table_id, int64_t size,
                                          int64_t arrangement) const;
  Result<LiveDeletes> Deletes(const std::string& table_id) const;
  // The partitions with a data or delete file that has a `problem`.
  Result<std::set<std::string>> PartitionsWithProblems(const std::string& table_id) const;
  // Of the data files with at least `least` bytes and less than `below`.
  Result<FileCounts> CountBySize(const std::string& table_id, int64_t least, int64_t below) const;
  // Keeps a file out of plans until ForgetDamage.
  Status NoteDamage(const std::string& table_id, const std::string& identity, std::string_view why);
  Result<int64_t> CountDamaged(const std::string& table_id) const;
  Status ForgetDamage(const std::string& table_id);
  // For files that another engine has sorted, which do not say so themselves.
  Status NoteArrangement(const std::string& table_id, std::span<const std::string> identities,
                         int64_t arrangement);

  // Commits add references at once. This removes those that expired snapshots leave behind.
  Status PruneReferences(const std::string& table_id);
  // The same, for a caller that has worked out what `table` reaches.
  Status PruneReferences(const TableVersion& table, const ReachableFiles& reachable);

  // Drops the live files, which the next CatchUp counts anew.
  Status Reset(const std::string& table_id);
  // Forgets all about a table whose files are gone.
  Status Forget(const std::string& table_id);

 private:
  Context context_;
  const Tables& tables_;
  Keyed<std::mutex> locks_;
};

}  // namespace firn::catalog

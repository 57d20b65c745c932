#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "maintenance/run.h"
#include "table/read/deletes.h"
#include "table/snapshot/live_files.h"
#include "table/snapshot/scan.h"
#include "table/write/row_moves.h"
#include "table/write/sort_keys.h"

// What compaction and the merging of delete files share.
namespace firn::maintenance {

// Some data files of one partition, and what they became.
struct Rewrite {
  std::vector<table::ScanTask> inputs;
  std::vector<iceberg::DataFile> outputs;
  Status outcome = Cancelled("it was not started");
  // Of each input, the rows that the outputs lack.
  std::vector<iceberg::Positions> dropped;
  // The caller gives it a log if it wants to follow rows through a sort.
  table::SortTrace trace;
};

// Writes the outputs, with the inputs' deletes applied, several rewrites side by side. An
// unreadable file fails only its own rewrite.
Status Produce(const Run& run, const table::Manifests& table, std::span<Rewrite* const> rewrites,
               const table::Arrangement& arrangement);

// A job holds its inputs against these. Otherwise what it makes from a changed file would get a new
// checksum, and pass `verify`. `run` must outlive the result.
table::ChecksumLookup RecordedChecksums(const Run& run);

// kConflict unless a `replace` that was made from `run`'s head may follow the head of `now`.
Status CheckStillFollows(const Run& run, const iceberg::TableMetadata& now);

// Adds to a count in the job's details.
void AddDetail(tasks::Job& job, std::string_view name, int64_t amount);
// Notes in the job's details, and in a metric, that no commit has taken these files.
void NoteThrownAway(tasks::Job& job, std::span<const iceberg::DataFile> files, const Error& why);
// As in "threw away 2 files (3 MB), as …". Empty if the job has thrown nothing away.
std::string ThrownAway(const tasks::Job& job);

// Removes those of the outputs that no commit has claimed.
void DiscardUnused(const Run& run, std::span<Rewrite* const> rewrites);

void AddTo(table::SnapshotChange& change, const Rewrite& rewrite);
void AddTo(tasks::Job& job, const Rewrite& rewrite);

}  // namespace firn::maintenance

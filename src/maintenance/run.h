#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/budget.h"
#include "base/resources.h"
#include "catalog/catalog.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::maintenance {

class Spark;

struct RunOptions {
  // A requested job does not wait for more work to gather.
  bool requested = false;
  // The request asks for this kind of job by name, and not for all kinds.
  bool is_named = false;
  // Keeps away from partitions where rows are being changed.
  bool yields = false;
  // In place of both of the sweep's waiting periods.
  std::optional<int64_t> grace_ms;
  // The table may be a dropped one, as for an erasure.
  bool takes_dropped = false;
  // It is one of the passes that follow a stream of deletes every few seconds.
  bool frequent = false;
  // A long compaction has the files up to this sequence number, so only small later ones are
  // merged.
  std::optional<int64_t> merges_after;
};

// What planning or doing a job on one table goes by.
struct Run {
  static Result<Run> Open(catalog::Catalog& catalog, const std::string& table_id,
                          const RunOptions& options, const Resources& resources,
                          tasks::JobControl& control);

  // Moves on to the table's newest version and settings.
  Status Refresh();
  // Gives back its share, waits for one of `use`, and makes that its `resources`.
  Status TakeShare(Budget::Use use);
  const std::string& table_id() const { return record.id; }
  const iceberg::TableMetadata& metadata() const { return table->metadata; }
  table::Manifests manifests() const { return catalog.tables.ManifestsOf(*table); }
  int64_t NowMs() const { return catalog.context.clock.NowMs(); }

  catalog::Catalog& catalog;
  RunOptions options;
  Resources resources;
  tasks::JobControl& control;
  catalog::TableRecord record;
  catalog::TablePtr table;
  table::Settings settings;
  // Whose its commits are.
  catalog::Author author;
  // Null unless there is a cluster for large rewrites.
  const Spark* spark = nullptr;
  // Null if its `resources` are fixed.
  Budget* budget = nullptr;
  Budget::Share share;
  // Keeps the key indexes of the files that it has written, until they are committed.
  std::shared_ptr<void> index_hold;
  // Keeps the files that it reads, should their snapshots be thinned out.
  std::shared_ptr<void> pin;
};

// A job that reads more than this counts as long.
inline constexpr int64_t kShortJobBytes = 32 * kMiB;
inline constexpr int64_t kShortJobFiles = 1000;

// Whether a kind of job has work.
struct DueStatus {
  // Why there is work, or why there is none.
  std::string reason;
  // 0 for at once. kNever if only a change can give it work.
  int64_t due_ms = kNever;
  // What it would do, or leaves alone, in more detail.
  std::vector<std::string> notes;
  // Some work waits for writers.
  bool held = false;
  // It may take minutes, and so must not hold up short jobs.
  bool is_long = false;
};

// Writes a child of main's head, and returns the updates that make it the head.
Result<std::vector<iceberg::Update>> Extend(const Run& run, const table::Manifests& table,
                                            const table::SnapshotChange& change);

// Keeps the first few, and says how many more there were.
void Abridge(std::vector<std::string>& notes, size_t most);

}  // namespace firn::maintenance

#include "maintenance/writers.h"

#include <algorithm>

#include "base/text.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

// Past this many, a look at each would cost more than waiting does.
constexpr int kMaxCommitsRead = 200;
constexpr int64_t kClaimPauseMs = 50;
// A stream adds thousands of files in the time for which a partition may be held.
constexpr int64_t kMostSpareFiles = 100;

bool Yields(const Run& run) { return run.options.yields && run.settings.writer_pause_ms > 0; }

Result<bool> HasClaimToHeed(const Run& run) {
  return Yields(run) ? run.catalog.claims.IsClaimed(run.table_id()) : false;
}

}  // namespace

Result<Writers> Writers::Of(const Run& run, const table::Manifests& table,
                            std::span<const catalog::PartitionFigures> partitions) {
  if (FIRN_TRY(HasClaimToHeed(run))) return Writers{.everywhere = true};
  return AtWork(run, table, partitions);
}

Status AwaitClaims(const Run& run) {
  const Clock& clock = run.catalog.context.clock;
  const int64_t end_ms = After(clock.ElapsedMs(), run.settings.yield_ms);
  while (clock.ElapsedMs() < end_ms && FIRN_TRY(HasClaimToHeed(run))) {
    FIRN_TRY(run.control.Advance());
    clock.Sleep(kClaimPauseMs);
  }
  return {};
}

Result<Writers> Writers::AtWork(const Run& run, const table::Manifests& table,
                                std::span<const catalog::PartitionFigures> partitions) {
  Writers writers;
  if (!Yields(run)) return writers;
  const int64_t since_ms = run.NowMs() - run.settings.writer_pause_ms;
  const iceberg::TableMetadata& metadata = table.metadata();
  int read = 0;
  for (const iceberg::Snapshot* snapshot : table::History(metadata).Lineage(metadata.Head())) {
    if (snapshot->timestamp_ms <= since_ms) break;
    const auto engine = snapshot->summary.find("engine-name");
    if (snapshot->Operation() == "append" || snapshot->Operation() == "replace" ||
        (engine != snapshot->summary.end() && engine->second == "firn")) {
      continue;
    }
    if (++read > kMaxCommitsRead) return Writers{.everywhere = true};
    const table::SnapshotDiff diff =
        FIRN_TRY(table.Diff(metadata.FindSnapshot(snapshot->parent_id), snapshot));
    for (const auto& entry : diff.removed) writers.partitions.insert(entry.file.PartitionId());
    // Equality deletes do not conflict with a rewrite. The streams that write them, such as
    // Flink's, delete by position only in the data files of the same commit.
    if (std::ranges::contains(diff.added, iceberg::Content::kEqualityDeletes,
                              [](const auto& entry) { return entry.file.content; }))
      continue;
    for (const auto& entry : diff.added) {
      if (entry.file.content == iceberg::Content::kPositionDeletes)
        writers.partitions.insert(entry.file.PartitionId());
    }
  }

  // Engines name delete files so, and put them in a folder that spells the partition.
  for (const std::string& upload :
       FIRN_TRY(run.catalog.guard.PendingUploads(run.table_id(), since_ms))) {
    if (!LastSegment(upload).contains("delete")) continue;
    const std::string path = PercentDecode(upload, Plus::kSpace).value_or(upload);
    bool placed = false;
    for (const catalog::PartitionFigures& partition : partitions) {
      if (partition.label.empty() || !path.contains('/' + partition.label + '/')) continue;
      writers.partitions.insert(partition.key);
      placed = true;
    }
    writers.everywhere = writers.everywhere || !placed;
  }

  const auto is_overrun = [&](const catalog::PartitionFigures& partition) {
    const int64_t needed = partition.counts.data_bytes / run.settings.target_file_bytes;
    return partition.counts.data_files > (2 * needed) + kMostSpareFiles;
  };
  // Compaction then goes on, and engines have only their claims.
  if (table::IsStreaming(metadata, run.NowMs()) && std::ranges::any_of(partitions, is_overrun))
    return Writers();
  return writers;
}

std::string BranchAhead(const Run& run) {
  const iceberg::TableMetadata& table = run.metadata();
  if (run.options.requested || table.Head() == nullptr ||
      run.NowMs() >= table.last_updated_ms + kDayMs)
    return "";
  for (const auto& [name, ref] : table.refs) {
    if (!ref.is_tag && name != iceberg::kMainBranch &&
        table.IsAncestor(table.Head()->id, table.Head(name)))
      return name;
  }
  return "";
}

DueStatus WaitForBranch(const Run& run, std::string_view branch) {
  return {
      fmt::format("waiting, so that main can still be fast-forwarded to the branch '{}'", branch),
      run.metadata().last_updated_ms + kDayMs};
}

}  // namespace firn::maintenance

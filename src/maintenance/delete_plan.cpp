#include "maintenance/delete_plan.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/units.h"
#include "maintenance/bin_pack.h"
#include "maintenance/writers.h"

namespace firn::maintenance {
namespace {

using catalog::LiveDeleteFile;

// Here a file's size is its number of live positions. A file is merged only with others that have
// twice as many together.
constexpr PackingPolicy kDeletePacking{.target_bytes = INT64_MAX / 4,
                                       .min_files = 6,
                                       .least_company = 2,
                                       .least_company_again = 2,
                                       .tiny_bytes = 4096};
// A conversion reads the keys of the data files, so the next one waits some times as long.
constexpr int64_t kConversionRestFactor = 4;
constexpr int64_t kMostConversionRestMs = 20 * kSecondMs;

// When equality deletes may be converted next.
Result<int64_t> NextConversionMs(const Run& run) {
  if (run.options.requested) return 0;
  const tasks::Jobs& jobs = run.catalog.jobs;
  // Spark's rewrite counts on later equality deletes to reach its outputs.
  for (const tasks::Job& job : FIRN_TRY(jobs.Running(run.table_id()))) {
    if (job.details.contains("spark")) return run.NowMs() + kMostConversionRestMs;
  }
  for (const tasks::Job& job : FIRN_TRY(jobs.Finished(run.table_id(), kMergeDeletes, 10))) {
    if (GetOr<int64_t>(job.details, "equality_files_converted", 0).value_or(0) == 0) continue;
    const int64_t took_ms = *job.finished_ms - job.started_ms;
    return *job.finished_ms + std::min(kConversionRestFactor * took_ms, kMostConversionRestMs);
  }
  return 0;
}

// Equality deletes under an unpartitioned spec reach every partition.
bool IsGlobal(const Run& run, const catalog::PartitionFigures& partition) {
  const iceberg::PartitionSpec* spec = run.metadata().FindSpec(partition.spec_id);
  return spec == nullptr || spec->IsUnpartitioned();
}

// Adds the position delete files that are due. The files of each group may be merged into one.
void PlanPositions(const Run& run, const Writers& writers,
                   std::map<std::string, std::vector<LiveDeleteFile>> groups, DeletePlan& plan) {
  const int format = run.metadata().format_version;
  for (std::vector<LiveDeleteFile>& files : std::views::values(groups)) {
    std::vector<std::string> chosen = ChooseDeleteFiles(files, format);
    plan.backlog_files += std::ssize(chosen);
    if (!chosen.empty() && writers.AreIn(files[0].file.partition_key)) {
      // Spark replaces the delete files that name one data file, and fails if they have gone.
      std::erase_if(files, [](const LiveDeleteFile& each) { return each.targets < 2; });
      const size_t due = chosen.size();
      chosen = ChooseDeleteFiles(files, format);
      plan.held = plan.held || chosen.size() < due;
    }
    plan.inputs.insert_range(chosen);
  }
}

Status PlanConversion(const Run& run, const Writers& writers,
                      const std::map<std::string, std::vector<LiveDeleteFile>>& by_partition,
                      DeletePlan& plan) {
  if (by_partition.empty()) return {};
  const std::set<std::string> unreadable =
      FIRN_TRY(run.catalog.ledger.PartitionsWithProblems(run.table_id()));
  const int64_t next_ms = FIRN_TRY(NextConversionMs(run));
  for (const catalog::PartitionFigures& partition : plan.partitions) {
    const auto found = by_partition.find(partition.key);
    const bool is_global = IsGlobal(run, partition);
    if (found == by_partition.end() ||
        (is_global ? !unreadable.empty() : unreadable.contains(partition.key)))
      continue;
    plan.backlog_files += std::ssize(found->second);
    // In format 3 a conversion replaces vectors, which fails an engine that is replacing them too.
    if (run.metadata().format_version >= 3 &&
        (writers.AreIn(partition.key) || (is_global && !writers.partitions.empty()))) {
      plan.held = true;
    } else if (next_ms > run.NowMs()) {
      plan.retry_ms = next_ms;
    } else {
      plan.equality_files += std::ssize(found->second);
      for (const LiveDeleteFile& each : found->second) plan.inputs.insert(each.file.identity);
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> ChooseDeleteFiles(std::span<const LiveDeleteFile> files,
                                           int format_version) {
  std::vector<std::string> chosen;
  std::vector<catalog::LiveFile> weighed;
  std::set<std::string> dangling;
  for (const LiveDeleteFile& each : files) {
    if (each.live_positions == 0) {
      chosen.push_back(each.file.identity);
    } else if (format_version < 3) {
      weighed.emplace_back(each.file).size = each.live_positions;
      if (each.live_positions <= each.file.records / 2) dangling.insert(each.file.identity);
    }
  }
  for (const Bin& bin : PackBins(std::move(weighed), kDeletePacking, dangling)) {
    for (const catalog::LiveFile& file : bin) chosen.push_back(file.identity);
  }
  return chosen;
}

Result<DeletePlan> PlanDeleteMerge(const Run& run) {
  DeletePlan plan;
  if (run.record.IsReplica() || run.metadata().Head() == nullptr) return plan;
  catalog::Ledger& ledger = run.catalog.ledger;
  FIRN_TRY(ledger.CatchUp(run.table_id()));
  catalog::LiveDeletes deletes = FIRN_TRY(ledger.Deletes(run.table_id()));
  if (deletes.files.empty()) return plan;
  plan.partitions = FIRN_TRY(ledger.Partitions(run.table_id()));
  std::map<std::string, std::vector<LiveDeleteFile>> positions;
  std::map<std::string, std::vector<LiveDeleteFile>> equalities;
  for (const LiveDeleteFile& each : deletes.files) {
    if (!each.file.problem.empty()) continue;
    const bool by_target = run.settings.deletes_per_file && !each.only_target.empty();
    const std::string& group = by_target ? each.only_target : each.file.partition_key;
    (each.by_equality ? equalities : positions)[group].push_back(each);
  }
  const Writers writers = FIRN_TRY(Writers::Of(run, run.manifests(), plan.partitions));
  PlanPositions(run, writers, std::move(positions), plan);
  FIRN_TRY(PlanConversion(run, writers, equalities, plan));
  if (plan.held)
    plan.retry_ms = std::min(plan.retry_ms, After(run.NowMs(), run.settings.writer_pause_ms / 4));
  return plan;
}

Result<DueStatus> DeleteMergeDueStatus(const Run& run) {
  const DeletePlan plan = FIRN_TRY(PlanDeleteMerge(run));
  if (plan.inputs.empty()) {
    if (plan.held)
      return DueStatus{"waiting, as a writer is changing rows", plan.retry_ms, {}, true};
    if (plan.retry_ms != kNever) return DueStatus{"to convert equality deletes", plan.retry_ms};
    return DueStatus{"no delete files are worth merging"};
  }
  if (const std::string branch = BranchAhead(run); !branch.empty())
    return WaitForBranch(run, branch);
  std::string reason = Count(std::ssize(plan.inputs), "delete file");
  reason += plan.equality_files == 0 ? ", small or mostly dangling"
                                     : fmt::format(", {} by equality", plan.equality_files);
  return DueStatus{reason, 0, {}, plan.held};
}

}  // namespace firn::maintenance

#include "maintenance/compaction_plan.h"

#include <algorithm>
#include <map>

#include "base/units.h"

namespace firn::maintenance {
namespace {

using catalog::LiveFile;
using catalog::PartitionFigures;

// What one commit takes on, which bounds its memory and what a conflict can waste.
constexpr int64_t kMaxFilesPerPlan = 20'000;
constexpr int64_t kMaxBytesPerPlan = 8 * kGiB;
constexpr size_t kMaxNotes = 10;

void Add(catalog::FileCounts& total, const catalog::FileCounts& more) {
  total.data_files += more.data_files;
  total.data_bytes += more.data_bytes;
  total.records += more.records;
  total.delete_files += more.delete_files;
  total.delete_bytes += more.delete_bytes;
}

std::string Subject(const PartitionFigures& partition) {
  return partition.label.empty() ? "the table" : "partition " + partition.label;
}

std::string WhyIdle(const CompactionPlan& plan, const PackingPolicy& policy, int64_t most_small) {
  if (plan.totals.data_files == 0) return "the table has no data files";
  if (!plan.skipped.empty()) return "nothing can be merged: " + plan.skipped.front();
  if (most_small < 2) return "no partition has two small files";
  if (most_small < policy.min_files) {
    return fmt::format("waiting for {} small files in one partition; the most is {}",
                       policy.min_files, most_small);
  }
  return "the small files differ too much in size; a larger one is not rewritten for a few tiny "
         "ones";
}

}  // namespace

PackingPolicy PolicyFor(const table::Settings& settings, Urgency urgency) {
  if (urgency == Urgency::kRequested) return {settings.target_file_bytes, 2, 0.25};
  // Two equal files can be merged, if that is the setting; four are the usual.
  return {settings.target_file_bytes, settings.min_input_files,
          std::min(2.0, 0.7 * static_cast<double>(settings.min_input_files - 1))};
}

CompactionPlan PlanCompaction(const iceberg::TableMetadata& table, const PackingPolicy& policy,
                              std::span<const PartitionFigures> partitions,
                              std::vector<LiveFile> small_files) {
  CompactionPlan plan{.partitions = std::ssize(partitions), .small_files = std::ssize(small_files)};
  std::map<std::string, std::vector<LiveFile>> by_partition;
  for (LiveFile& file : small_files) {
    if (file.problem.empty()) {
      by_partition[file.partition_key].push_back(std::move(file));
    } else {
      plan.skipped.push_back(fmt::format("{} is left alone, as {}", file.identity, file.problem));
    }
  }
  // Equality deletes under an unpartitioned spec reach every partition.
  const bool global_deletes = std::ranges::any_of(partitions, [&](const PartitionFigures& each) {
    const iceberg::PartitionSpec* spec = table.FindSpec(each.spec_id);
    return each.counts.delete_files > 0 && (spec == nullptr || spec->IsUnpartitioned());
  });

  int64_t files = 0;
  int64_t bytes = 0;
  int64_t touched = 0;
  int64_t most_small = 0;
  for (const PartitionFigures& partition : partitions) {
    Add(plan.totals, partition.counts);
    std::vector<LiveFile>& candidates = by_partition[partition.key];
    if (global_deletes || partition.counts.delete_files > 0) {
      if (candidates.empty()) continue;
      plan.skipped.push_back(fmt::format("{} has delete files, which compaction cannot apply yet",
                                         Subject(partition)));
      continue;
    }
    most_small = std::max(most_small, std::ssize(candidates));
    const size_t before = plan.bins.size();
    for (Bin& bin : PackBins(std::move(candidates), policy)) {
      plan.partial = files >= kMaxFilesPerPlan || bytes >= kMaxBytesPerPlan;
      if (plan.partial) break;
      files += std::ssize(bin);
      for (const LiveFile& file : bin) bytes += file.size;
      plan.bins.push_back(std::move(bin));
    }
    if (plan.bins.size() > before) ++touched;
  }
  if (const size_t notes = plan.skipped.size(); notes > kMaxNotes) {
    plan.skipped.resize(kMaxNotes);
    plan.skipped.push_back(fmt::format("and {} more", notes - kMaxNotes));
  }
  plan.reason = plan.bins.empty() ? WhyIdle(plan, policy, most_small)
                                  : fmt::format("{} ({}) in {}", Count(files, "small file"),
                                                FormatSize(bytes), Count(touched, "partition"));
  return plan;
}

Result<PlannedTable> PlanTable(catalog::Catalog& catalog, const std::string& table_id,
                               Urgency urgency) {
  PlannedTable planned;
  planned.table = FIRN_TRY(catalog.ledger.CatchUp(table_id));
  planned.settings = FIRN_TRY(table::ParseSettings(planned.table->metadata.properties));
  const PackingPolicy policy = PolicyFor(planned.settings, urgency);
  const auto partitions = FIRN_TRY(catalog.ledger.Partitions(table_id));
  planned.plan =
      PlanCompaction(planned.table->metadata, policy, partitions,
                     FIRN_TRY(catalog.ledger.DataFilesBelow(table_id, policy.LargeBytes())));
  return planned;
}

}  // namespace firn::maintenance

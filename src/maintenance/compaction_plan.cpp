#include "maintenance/compaction_plan.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/ranges.h>

#include "base/units.h"
#include "maintenance/rewrite.h"
#include "maintenance/uuid_repair.h"

namespace firn::maintenance {
namespace {

using catalog::FileCounts;
using catalog::LiveFile;
using catalog::PartitionFigures;
using Order = table::Arrangement::Kind;

// What one commit takes on, which bounds its memory and what a crash can waste.
constexpr int64_t kMaxFilesPerPlan = 20'000;
constexpr int64_t kMaxBytesPerPlan = 8 * kGiB;
constexpr int64_t kTargetsPerSort = 8;
// A pass that comes every few seconds would rewrite a larger file too often.
constexpr int64_t kTinyInFrequentPassBytes = 32 * kKiB;
constexpr size_t kMaxNotes = 10;

void Add(FileCounts& total, const FileCounts& more) {
  total.data_files += more.data_files;
  total.data_bytes += more.data_bytes;
  total.records += more.records;
  total.delete_files += more.delete_files;
  total.delete_bytes += more.delete_bytes;
  total.deletes += more.deletes;
}

std::string Subject(const PartitionFigures& partition) {
  return partition.label.empty() ? "the table" : "partition " + partition.label;
}

int64_t BytesOf(const Bin& bin) {
  int64_t bytes = 0;
  for (const LiveFile& file : bin) bytes += file.size;
  return bytes;
}

class Planner {
 public:
  Planner(const Run& run, const EarlierRounds& earlier)
      : run_(run), earlier_(earlier), policy_(PolicyFor(run.settings, run.options)) {
    policy_.most_files = earlier.most_files_per_bin;
  }

  Result<CompactionPlan> Plan() && {
    FIRN_TRY(run_.catalog.ledger.CatchUp(run_.table_id()));
    plan_.partitions = FIRN_TRY(run_.catalog.ledger.Partitions(run_.table_id()));
    for (const PartitionFigures& partition : plan_.partitions) Add(plan_.totals, partition.counts);
    if (run_.record.IsReplica()) {
      plan_.reason = run_.record.IsFollower() ? "it keeps its source's files until it is cut over"
                                              : "a replica gets its source's compactions";
      return std::move(plan_);
    }
    ChooseArrangement();
    FIRN_TRY(FindFilesWithDeletes());
    FIRN_TRY(run_.catalog.context.features.Each(&catalog::Feature::AddFilesToRewrite,
                                                run_.table_id(), for_features_));
    misleading_ = FIRN_TRY(FilesWithMisleadingUuids(run_.manifests()));
    FIRN_TRY(GatherCandidates());
    FIRN_TRY(Pack());
    plan_.is_long = !run_.options.merges_after &&
                    (plan_.backlog_bytes > kShortJobBytes || files_ > kShortJobFiles);
    Abridge(plan_.skipped, kMaxNotes);
    plan_.reason = plan_.HasWork() ? WhyBusy() : WhyIdle();
    return std::move(plan_);
  }

 private:
  void ChooseArrangement() {
    const table::Strategy strategy = run_.settings.strategy;
    if (strategy == table::Strategy::kBinPack) return;
    const iceberg::SortOrder& order =
        *run_.metadata().FindSortOrder(run_.metadata().default_sort_order_id);
    if (!order.fields.empty()) {
      plan_.arrangement = {strategy == table::Strategy::kZOrder ? Order::kZOrder : Order::kSorted,
                           order};
      policy_.targets_per_bin = kTargetsPerSort;
    } else if (strategy != table::Strategy::kAuto) {
      plan_.skipped.emplace_back(
          "sorting, as the table has no sort order; `firn table alter --sort-by` gives it one");
    }
  }

  Status FindFilesWithDeletes() {
    if (plan_.totals.delete_files == 0) return {};
    if (!run_.options.requested) {
      with_deletes_ = WorthRewriting(FIRN_TRY(run_.catalog.ledger.Deletes(run_.table_id())),
                                     run_.settings.delete_ratio);
      return {};
    }
    const table::Manifests manifests = run_.manifests();
    const table::LiveFiles live = FIRN_TRY(table::LiveFiles::Of(manifests, run_.metadata().Head()));
    // The ledger knows which data files a position delete file names, unless it could not read it.
    const catalog::LiveDeletes known = FIRN_TRY(run_.catalog.ledger.Deletes(run_.table_id()));
    std::set<std::string> placed;
    for (const catalog::LiveDeleteFile& each : known.files) {
      if (each.targets > 0) placed.insert(each.file.identity);
    }
    const auto is_placed = [&](const table::EntryPtr& each) {
      return placed.contains(each->file.Identity());
    };
    for (const table::ScanTask& task : live.All()) {
      const std::string& path = task.data->file.path;
      if (task.deletes.empty() || earlier_.outputs.contains(path)) continue;
      if (known.by_data_file.contains(path) || !std::ranges::all_of(task.deletes, is_placed))
        with_deletes_.insert(path);
    }
    table::SnapshotChange nothing;
    plan_.spent_deletes = live.Complete(nothing);
    return {};
  }

  Status GatherCandidates() {
    const int64_t large = policy_.LargeBytes();
    const int64_t mark = plan_.arrangement.Mark();
    std::set<std::string> cold;
    if (run_.record.is_tiered) {
      for (const auto& [path, tier] : FIRN_TRY(run_.catalog.tiering.FilesOf(run_.table_id()))) {
        if (tier.is_cold) cold.insert(path);
      }
    }
    plan_.cold_files = std::ssize(cold);
    int64_t passed_over = 0;
    const bool only_small = with_deletes_.empty() && for_features_.empty() && misleading_.empty();
    for (LiveFile& file : FIRN_TRY(run_.catalog.ledger.DataFiles(
             run_.table_id(), only_small ? large : INT64_MAX, mark))) {
      const bool small = file.size < large;
      plan_.small_files += small;
      // Small files are sorted when they are merged.
      const bool unsorted =
          mark != 0 && file.arrangement != mark && (!small || run_.options.requested);
      const bool forced = unsorted || with_deletes_.contains(file.identity) ||
                          for_features_.contains(file.identity) ||
                          misleading_.contains(file.identity);
      if (!small && !forced) continue;
      if (const std::optional<int64_t> after = run_.options.merges_after;
          after && (file.sequence_number <= *after || file.size > kShortJobBytes / 4))
        continue;
      if (!cold.empty() && cold.contains(run_.table->files.PathOf(file.identity).value_or(""))) {
        ++passed_over;
        continue;
      }
      if (!file.problem.empty()) {
        plan_.skipped.push_back(
            fmt::format("{} is left alone, as {}", file.identity, file.problem));
        continue;
      }
      if (forced) forced_.insert(file.identity);
      candidates_[file.partition_key].push_back(std::move(file));
    }
    if (passed_over > 0) plan_.skipped.push_back(Count(passed_over, "cold file") + ", until read");
    return {};
  }

  Status Pack() {
    std::optional<Writers> writers;
    const auto find_writers = [&] -> Status {
      if (!writers) writers = FIRN_TRY(Writers::Of(run_, run_.manifests(), plan_.partitions));
      return {};
    };
    for (const PartitionFigures& partition : plan_.partitions) {
      std::vector<LiveFile>& candidates = candidates_[partition.key];
      most_small_ = std::max(most_small_, std::ssize(candidates));
      std::vector<Bin> bins = PackBins(std::move(candidates), policy_, forced_);
      if (bins.empty()) continue;
      for (const Bin& bin : bins) plan_.backlog_files += std::ssize(bin);
      FIRN_TRY(find_writers());
      if (writers->AreIn(partition.key)) {
        plan_.held = true;
        plan_.skipped.insert(plan_.skipped.begin(),
                             Subject(partition) + " waits, as a writer is changing its rows");
        continue;
      }
      for (const Bin& bin : bins) plan_.backlog_bytes += BytesOf(bin);
      touched_ += !plan_.partial;
      for (Bin& bin : bins) {
        plan_.partial = files_ >= kMaxFilesPerPlan || bytes_ >= kMaxBytesPerPlan;
        if (plan_.partial) break;
        files_ += std::ssize(bin);
        bytes_ += BytesOf(bin);
        plan_.bins.push_back(std::move(bin));
      }
    }
    return {};
  }

  std::string WhyBusy() const {
    if (plan_.bins.empty())
      return Count(plan_.spent_deletes, "delete file") + " with no row left to delete";
    int64_t with_deletes = 0;
    int64_t unsorted = 0;
    int64_t for_features = 0;
    int64_t misleading = 0;
    for (const LiveFile& file : std::views::join(plan_.bins)) {
      if (for_features_.contains(file.identity)) {
        ++for_features;
      } else if (misleading_.contains(file.identity)) {
        ++misleading;
      } else if (forced_.contains(file.identity)) {
        ++(with_deletes_.contains(file.identity) ? with_deletes : unsorted);
      }
    }
    std::vector<std::string> parts;
    if (const int64_t small = files_ - with_deletes - unsorted - for_features - misleading;
        small > 0)
      parts.push_back(Count(small, "small file"));
    if (for_features > 0)
      parts.push_back(Count(for_features, "file") + " that the Delta mirror cannot show");
    if (misleading > 0)
      parts.push_back(Count(misleading, "file") + " with uuid bounds that Java misreads");
    if (with_deletes > 0) parts.push_back(Count(with_deletes, "file") + " with deleted rows");
    if (unsorted > 0) parts.push_back(Count(unsorted, "unsorted file"));
    return fmt::format("{} ({}) in {}", fmt::join(parts, " and "), FormatSize(bytes_),
                       Count(touched_, "partition"));
  }

  std::string WhyIdle() const {
    if (plan_.totals.data_files == 0) return "the table has no data files";
    if (plan_.held) return plan_.skipped.front();
    if (most_small_ < 2) return "no partition has two small files that can be merged";
    if (most_small_ < policy_.min_files) {
      return fmt::format("waiting for {} small files in one partition; the most is {}",
                         policy_.min_files, most_small_);
    }
    return "the small files differ too much in size; a larger one is not rewritten for a few tiny "
           "ones";
  }

  const Run& run_;
  const EarlierRounds& earlier_;
  PackingPolicy policy_;
  CompactionPlan plan_;
  std::set<std::string> with_deletes_;
  std::set<std::string> for_features_;
  std::set<std::string> misleading_;
  std::set<std::string> forced_;
  std::map<std::string, std::vector<LiveFile>> candidates_;  // By partition.
  int64_t files_ = 0;
  int64_t bytes_ = 0;
  int64_t touched_ = 0;
  int64_t most_small_ = 0;
};

}  // namespace

PackingPolicy PolicyFor(const table::Settings& settings, const RunOptions& options) {
  if (options.requested) return {settings.target_file_bytes, 2, 0.25, 0.25};
  // Two equal files can be merged, if that is the setting; four are the usual. Those that have
  // been merged before wait for about twice as many.
  const double company = std::min(2.0, 0.7 * static_cast<double>(settings.min_input_files - 1));
  PackingPolicy policy{settings.target_file_bytes, settings.min_input_files, company, 3 * company};
  if (options.frequent) policy.tiny_bytes = kTinyInFrequentPassBytes;
  return policy;
}

std::set<std::string> WorthRewriting(const catalog::LiveDeletes& deletes, double ratio) {
  std::set<std::string> paths;
  for (const auto& [path, rows] : deletes.by_data_file) {
    if (static_cast<double>(rows.dead) >= ratio * static_cast<double>(rows.records))
      paths.insert(path);
  }
  return paths;
}

Result<CompactionPlan> PlanCompaction(const Run& run, const EarlierRounds& earlier) {
  return Planner(run, earlier).Plan();
}

Result<DueStatus> CompactionDueStatus(const Run& run) {
  const CompactionPlan plan = FIRN_TRY(PlanCompaction(run));
  DueStatus due{plan.reason, kNever, {}, plan.held};
  if (plan.held) due.due_ms = After(run.NowMs(), run.settings.writer_pause_ms / 4);
  if (plan.HasWork()) {
    if (const std::string branch = BranchAhead(run); !branch.empty())
      return WaitForBranch(run, branch);
    due.due_ms = 0;
  }
  due.is_long = plan.is_long;
  constexpr std::string_view kVerbs[] = {"merge", "sort", "z-order"};
  for (const Bin& bin : plan.bins) {
    const auto partition =
        std::ranges::find(plan.partitions, bin[0].partition_key, &PartitionFigures::key);
    due.notes.push_back(
        fmt::format("{} {} ({}) of {}", kVerbs[static_cast<size_t>(plan.arrangement.kind)],
                    Count(std::ssize(bin), "file"), FormatSize(BytesOf(bin)), Subject(*partition)));
  }
  Abridge(due.notes, 5 * kMaxNotes);
  for (const std::string& note : plan.skipped) due.notes.push_back("skip: " + note);
  return due;
}

}  // namespace firn::maintenance

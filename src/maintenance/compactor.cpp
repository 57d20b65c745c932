#include "maintenance/compactor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include <fmt/ranges.h>

#include "base/parallel.h"
#include "base/units.h"
#include "maintenance/commit_priority.h"
#include "maintenance/compaction_plan.h"
#include "maintenance/delete_carrier.h"
#include "maintenance/rewrite.h"
#include "maintenance/spark.h"
#include "maintenance/writers.h"
#include "table/read/file_reader.h"

namespace firn::maintenance {
namespace {

using table::EntryPtr;
using table::ScanTask;

constexpr int kMaxRounds = 1000;
constexpr int kMaxLostRounds = 4;
constexpr int kMostPassesAhead = 4;
constexpr int64_t kQuickPassMs = 100;
// In the details of a long job: the sequence number of the snapshot that it reads.
constexpr std::string_view kReadUpTo = "sequence_number";

// A quarter of a core that writers contend for, which is enough for a rewrite to end.
constexpr int kRewriteNiceness = 5;

// Runs `work` on a thread of its own, since a thread cannot take its priority back. The threads
// that it starts inherit that priority.
Status AtLowPriority(const std::function<Status()>& work) {
  if (works_serially) return work();
  const auto lowered = [&] {
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + kRewriteNiceness);
    return work();
  };
  return std::async(std::launch::async, lowered).get();
}

// The outputs lack any column that was dropped when they were written.
bool RestoresColumns(const iceberg::TableMetadata& read, const iceberg::TableMetadata& now) {
  if (now.current_schema_id == read.current_schema_id) return false;
  bool restores = false;
  iceberg::ForEachField(now.CurrentSchema().fields, [&](const iceberg::Field& field) {
    restores |= field.id <= read.last_column_id && read.CurrentSchema().Find(field.id) == nullptr;
  });
  return restores;
}

// One plan, from reading to commit.
class Round {
 public:
  Round(const Run& run, const CompactionPlan& plan)
      : run_(run), plan_(plan), read_(run.manifests()) {}

  // Adds the files that it has committed to `outputs`.
  Status Do(tasks::Job& job, std::set<std::string>& outputs) {
    FIRN_TRY(FindInputs());
    if (plan_.arrangement.kind != table::Arrangement::Kind::kAsRead)
      sort_log_.emplace(FIRN_TRY(storage::ScratchFile::Create(run_.resources.scratch)));
    std::vector<Rewrite*> all;
    all.reserve(rewrites_.size());
    for (Rewrite& rewrite : rewrites_) {
      if (sort_log_) rewrite.trace.log = &*sort_log_;
      all.push_back(&rewrite);
    }
    const auto produce = [&] { return Produce(run_, read_, all, plan_.arrangement); };
    Status produced = plan_.is_long && !run_.options.requested ? AtLowPriority(produce) : produce();
    // What was merged before a failure is still worth having.
    for (const Rewrite& rewrite : rewrites_) {
      if (rewrite.outcome) finished_.push_back({&rewrite, DeleteCarrier(run_, rewrite)});
    }
    // The commit does again what fails here, and reports it.
    std::ignore = AwaitClaims(run_).and_then([&] { return CarryAhead(); });
    const Status committed =
        CommitWithPriority(run_, [&](const table::Manifests& now) { return BuildOn(now); });

    if (committed) AddDetail(job, "delete_files_dropped", spent_);
    std::vector<std::string> carried_files;
    std::set<const Rewrite*> taken;
    for (const auto& [rewrite, carrier, carried] : finished_) {
      carried_files.append_range(carrier.written());
      if (committed && carried) {
        taken.insert(rewrite);
        AddTo(job, *rewrite);
        AddDetail(job, "deletes_carried", *carried);
        for (const iceberg::DataFile& output : rewrite->outputs) outputs.insert(output.path);
        continue;
      }
      NoteThrownAway(job, rewrite->outputs, committed ? carried.error() : committed.error());
      largest_lost_ = std::max(largest_lost_, rewrite->inputs.size());
    }
    run_.catalog.guard.Discard(run_.table->files, carried_files);
    std::erase_if(all, [&](const Rewrite* rewrite) { return taken.contains(rewrite); });
    DiscardUnused(run_, all);
    for (const Rewrite* rewrite : all) {
      if (rewrite->outcome) continue;
      NoteThrownAway(job, rewrite->outputs, rewrite->outcome.error());
      if (rewrite->outcome.error().code == table::kUnreadableFile) FIRN_TRY(NoteDamage(*rewrite));
    }
    FIRN_TRY(committed);
    return produced;
  }

  // How many files the largest bin had that a writer overtook.
  size_t largest_lost() const { return largest_lost_; }
  const Status& inputs_readable() const { return inputs_readable_; }

 private:
  // The manifests decide, not the ledger, which may be ahead of the version that is read.
  Status FindInputs() {
    FIRN_TRY(live_.MoveTo(read_, run_.metadata().Head()));
    for (const Bin& bin : plan_.bins) {
      Rewrite rewrite;
      for (const catalog::LiveFile& planned : bin) {
        std::optional<ScanTask> task = live_.Find(planned.identity);
        if (task && task->data->file.PartitionId() == planned.partition_key)
          rewrite.inputs.push_back(*std::move(task));
      }
      if (rewrite.inputs.size() >= std::min<size_t>(bin.size(), 2))
        rewrites_.push_back(std::move(rewrite));
    }
    return {};
  }

  Status NoteDamage(const Rewrite& rewrite) {
    inputs_readable_ = rewrite.outcome;
    const std::string& why = inputs_readable_.error().message;
    const auto is_blamed = [&](const EntryPtr& entry) {
      return rewrite.outcome.error().Subject(Mention::Kind::kFile) == entry->file.path;
    };
    for (const ScanTask& input : rewrite.inputs) {
      if (!is_blamed(input.data) && std::ranges::none_of(input.deletes, is_blamed)) continue;
      FIRN_TRY(run_.catalog.ledger.NoteDamage(run_.table_id(), input.data->file.Identity(), why));
    }
    return {};
  }

  // Carries over what has been deleted so far, while writers go on. Each pass has only the deletes
  // that came during the one before.
  Status CarryAhead() {
    int64_t version = run_.table->version;
    for (int pass = 0; pass < kMostPassesAhead && !finished_.empty(); ++pass) {
      const int64_t start_ms = run_.catalog.context.clock.ElapsedMs();
      const catalog::TablePtr latest = FIRN_TRY(run_.catalog.tables.LoadById(run_.table_id()));
      if (std::exchange(version, latest->version) == latest->version) break;
      FIRN_TRY(CheckStillFollows(run_, latest->metadata));
      const table::Manifests manifests = run_.catalog.tables.ManifestsOf(*latest);
      FIRN_TRY(live_.MoveTo(manifests, latest->metadata.Head()));
      for (Finished& each : finished_) {
        FIRN_TRY(run_.control.Advance());
        std::ignore = each.carrier.CatchUp(manifests, live_);
      }
      if (run_.catalog.context.clock.ElapsedMs() - start_ms < kQuickPassMs) break;
    }
    return {};
  }

  Result<std::vector<iceberg::Update>> BuildOn(const table::Manifests& manifests) {
    const iceberg::TableMetadata& now = manifests.metadata();
    const iceberg::TableMetadata& then = run_.metadata();
    if (then.Head() == nullptr) return {};
    FIRN_TRY(CheckStillFollows(run_, now));
    if (RestoresColumns(then, now)) return Conflict("a dropped column was restored");

    FIRN_TRY(live_.MoveTo(manifests, now.Head()));
    const Writers writers = FIRN_TRY(Writers::AtWork(run_, manifests, plan_.partitions));
    // Position deletes reach data files of their own sequence number, so the carried ones keep it.
    table::SnapshotChange change{.operation = "replace",
                                 .data_sequence_number = then.Head()->sequence_number};
    for (auto& [rewrite, carrier, carried] : finished_) {
      if (writers.AreIn(rewrite->inputs[0].data->file.PartitionId())) {
        carried = Conflict("another engine is changing the partition's rows");
        continue;
      }
      carried = carrier.AddTo(change, manifests, live_);
      // The next round finds a damaged delete file again, and notes it.
      if (!carried && !Is(carried, ErrorKind::kConflict) &&
          carried.error().code != table::kUnreadableFile)
        return Failure(carried.error());
    }
    spent_ = change.removed.empty() && plan_.spent_deletes == 0 ? 0 : live_.Complete(change);
    if (change.removed.empty()) return {};
    return Extend(run_, manifests, change);
  }

  struct Finished {
    const Rewrite* rewrite;
    DeleteCarrier carrier;
    // How many deletes the last build of the commit carried over, or why it left the rewrite out.
    Result<int64_t> carried = Cancelled("no commit was built");
  };

  const Run& run_;
  const CompactionPlan& plan_;
  const table::Manifests read_;
  table::LiveFiles live_;
  std::optional<table::SortLog> sort_log_;
  std::vector<Rewrite> rewrites_;
  std::vector<Finished> finished_;
  int64_t spent_ = 0;
  size_t largest_lost_ = 0;
  Status inputs_readable_;
};

Status RunRounds(Run& run, tasks::Job& job) {
  Status inputs_readable;
  EarlierRounds earlier;
  int lost_rounds = 0;
  for (int i = 0; i < kMaxRounds && lost_rounds <= kMaxLostRounds; ++i) {
    if (i > 0) FIRN_TRY(run.Refresh());
    const auto reading = FIRN_TRY(run.catalog.snapshot_uses.Begin(
        *run.table, run.metadata().Head(), catalog::SnapshotUse::kCompaction));
    const CompactionPlan plan = FIRN_TRY(PlanCompaction(run, earlier));
    if (!plan.HasWork()) break;
    if (plan.is_long && run.metadata().Head() != nullptr) {
      job.details[kReadUpTo] = run.metadata().Head()->sequence_number;
      FIRN_TRY(run.catalog.jobs.Save(job));
    }
    Round round(run, plan);
    FIRN_TRY(round.Do(job, earlier.outputs));
    if (inputs_readable) inputs_readable = round.inputs_readable();
    if (round.largest_lost() > 0) {
      // Smaller bins are done sooner, and a busy writer touches fewer of them.
      earlier.most_files_per_bin = std::max<size_t>(8, round.largest_lost() / 2);
      ++lost_rounds;
    } else if (round.inputs_readable() && !plan.partial) {
      break;
    }
    // The short pass must get back to the delete files.
    if (run.options.frequent) break;
  }
  if (inputs_readable && lost_rounds > 0 && job.files_in == 0)
    return Conflict("a writer changed the files meanwhile");
  return inputs_readable;
}

}  // namespace

Result<std::optional<int64_t>> LongCompactionReadsUpTo(const Run& run) {
  for (const tasks::Job& job : FIRN_TRY(run.catalog.jobs.Running(run.table_id()))) {
    if (const Json* number = job.details.if_contains(kReadUpTo)) return number->as_int64();
  }
  return std::nullopt;
}

Status Compact(Run& run, tasks::Job& job) {
  Status outcome =
      run.spark == nullptr || run.options.frequent ? Status() : run.spark->CompactIfLarge(run, job);
  // firn finishes what Spark's own rules have left.
  if (outcome) outcome = RunRounds(run, job);
  std::vector<std::string> parts;
  if (job.files_in > 0) {
    parts.push_back(fmt::format("merged {} ({}) into {} ({}){}", Count(job.files_in, "file"),
                                FormatSize(job.bytes_in), WithCommas(job.files_out),
                                FormatSize(job.bytes_out),
                                job.details.contains("spark") ? " with Spark" : ""));
  }
  const auto count_of = [&](std::string_view name) {
    return GetOr<int64_t>(job.details, name, 0).value_or(0);
  };
  const int64_t spent = count_of("delete_files_dropped");
  if (const int64_t carried = count_of("deletes_carried"); carried > 0)
    parts.push_back("carried over " + Count(carried, "delete"));
  if (spent > 0) parts.push_back("dropped " + Count(spent, "delete file"));
  if (parts.empty()) return outcome;
  job.details["summary"] = fmt::to_string(fmt::join(parts, " and "));
  job.details["delete_files_dropped"] = spent;
  job.details["sorted"] = run.settings.strategy != table::Strategy::kBinPack &&
                          run.metadata().default_sort_order_id != 0;
  return outcome;
}

}  // namespace firn::maintenance

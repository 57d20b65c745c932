#include "maintenance/compactor.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/log.h"
#include "base/parallel.h"
#include "table/merge.h"
#include "table/snapshot_writer.h"

namespace firn::maintenance {
namespace {

using iceberg::DataFile;
using iceberg::ManifestEntry;

constexpr int64_t kLeastLaneBytes = 128 * kMiB;
constexpr int kMaxRounds = 1000;

// The files of one bin, and what they became.
struct Rewrite {
  std::vector<DataFile> inputs;
  table::MergeOutcome merged{Cancelled("it was not started")};
  bool committed = false;
};

// What a rewrite must know of the head that it is to be committed on.
struct HeadFacts {
  std::unordered_set<std::string> live;
  std::set<std::string> partitions_with_deletes;
  bool global_deletes = false;

  bool Allows(const DataFile& input) const {
    return live.contains(input.Identity()) && !global_deletes &&
           !partitions_with_deletes.contains(catalog::LedgerPartitionKey(input));
  }
};

Result<HeadFacts> ReadHead(const table::Manifests& manifests) {
  const iceberg::TableMetadata& table = manifests.metadata();
  HeadFacts head;
  FIRN_TRY(manifests.ForEachLive(
      *FIRN_TRY(manifests.List(table.Head())), [&](const ManifestEntry& entry) {
        if (entry.file.content == iceberg::Content::kData) {
          head.live.insert(entry.file.Identity());
        } else {
          head.partitions_with_deletes.insert(catalog::LedgerPartitionKey(entry.file));
          head.global_deletes |= table.FindSpec(entry.file.spec_id)->IsUnpartitioned();
        }
        return Status();
      }));
  return head;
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
  Round(catalog::Catalog& catalog, const PlannedTable& planned, JobControl& control)
      : catalog_(catalog), table_(*planned.table), plan_(planned.plan), control_(control) {}

  Status Run(table::Resources resources) {
    FIRN_TRY(FindInputs());
    Status outcome = Merge(resources);
    // What was merged before a failure is still worth having.
    const Status committed = Commit();
    if (!Is(committed, ErrorKind::kOutcomeUnknown)) RemoveUnusedOutputs();
    return outcome ? committed : outcome;
  }

  const std::vector<Rewrite>& rewrites() const { return rewrites_; }

 private:
  Status FindInputs() {
    std::unordered_map<std::string, std::optional<DataFile>> wanted;
    for (const Bin& bin : plan_.bins) {
      for (const catalog::LiveFile& file : bin) wanted[file.identity];
    }
    const table::Manifests manifests = catalog_.ManifestsOf(table_);
    const auto list = FIRN_TRY(manifests.List(table_.metadata.Head()));
    FIRN_TRY(manifests.ForEachLive(*list, [&](const ManifestEntry& entry) {
      const auto found = wanted.find(entry.file.Identity());
      if (found != wanted.end()) found->second = entry.file;
      return Status();
    }));
    // The manifests decide, not the ledger, which may be ahead of the version that is read.
    for (const Bin& bin : plan_.bins) {
      Rewrite rewrite;
      for (const catalog::LiveFile& planned : bin) {
        std::optional<DataFile>& file = wanted[planned.identity];
        if (!file || catalog::LedgerPartitionKey(*file) != planned.partition_key) continue;
        rewrite.inputs.push_back(*std::move(file));
      }
      if (rewrite.inputs.size() < 2) continue;
      for (const DataFile& file : rewrite.inputs) control_.bytes_planned += file.size;
      rewrites_.push_back(std::move(rewrite));
    }
    // A delete that was live when the files were read is not in the outputs, even if it is gone
    // by the time of the commit.
    const HeadFacts read = FIRN_TRY(ReadHead(manifests));
    std::erase_if(rewrites_, [&](const Rewrite& each) { return !read.Allows(each.inputs[0]); });
    return {};
  }

  Status Merge(table::Resources all) {
    const int64_t most_lanes = std::min<int64_t>(all.threads, all.memory / kLeastLaneBytes);
    const int lanes =
        static_cast<int>(std::max<int64_t>(1, std::min(most_lanes, std::ssize(rewrites_))));
    const table::Resources each{std::min(all.threads, std::max(2, all.threads / lanes)),
                                all.memory / lanes};
    const auto progress = [&](int64_t bytes) -> Status {
      control_.bytes_done += bytes;
      if (control_.cancelled) return Cancelled("the server is stopping");
      return {};
    };
    return ParallelFor(rewrites_.size(), lanes, [&](size_t i) -> Status {
      table::MergeOutcome& merged = rewrites_[i].merged;
      merged = table::MergeFiles(table_.files, table_.metadata, rewrites_[i].inputs,
                                 catalog_.context.ids, each, progress);
      if (merged.unreadable_input.empty()) return merged.status;
      return catalog_.ledger.NoteDamage(table_.files.table_id(), merged.unreadable_input,
                                        merged.status.error().message);
    });
  }

  Status Commit() {
    if (std::ranges::none_of(rewrites_,
                             [](const Rewrite& r) { return r.merged.status.has_value(); })) {
      return {};
    }
    const catalog::CommitRequest request{
        .build = [&](const table::Manifests& now) { return BuildOn(now); },
        .origin = catalog::kFromMaintenance};
    const auto committed = catalog_.committer.Commit(table_.files.table_id(), request);
    if (committed) return {};
    for (Rewrite& rewrite : rewrites_) rewrite.committed = false;
    return Failure(committed.error());
  }

  Result<std::vector<iceberg::Update>> BuildOn(const table::Manifests& manifests) {
    const iceberg::TableMetadata& now = manifests.metadata();
    const iceberg::Snapshot& read = *table_.metadata.Head();
    if (!now.IsAncestor(read.id, now.Head())) {
      return Conflict("the snapshot that was read has been rolled back or expired");
    }
    if (RestoresColumns(table_.metadata, now)) return Conflict("a dropped column was restored");
    if (now.format_version >= 3 && table_.metadata.format_version < 3) {
      return Conflict("the table's format was upgraded");
    }
    const HeadFacts head = FIRN_TRY(ReadHead(manifests));
    table::SnapshotChange change{.operation = "replace",
                                 .data_sequence_number = read.sequence_number,
                                 .summary = {{"engine-name", "firn"}}};
    for (Rewrite& rewrite : rewrites_) {
      rewrite.committed =
          rewrite.merged.status &&
          std::ranges::all_of(rewrite.inputs, [&](auto& f) { return head.Allows(f); });
      if (!rewrite.committed) continue;
      for (const DataFile& input : rewrite.inputs) change.removed.insert(input.Identity());
      std::ranges::copy(rewrite.merged.written, std::back_inserter(change.added));
    }
    if (change.removed.empty()) return Conflict("a writer changed the files meanwhile");
    const catalog::Context& context = catalog_.context;
    iceberg::Snapshot snapshot = FIRN_TRY(
        table::WriteSnapshot(manifests, now.Head(), change, context.ids, context.clock.NowMs()));
    iceberg::SnapshotRef main = now.refs.find(iceberg::kMainBranch)->second;  // With its retention.
    main.snapshot_id = snapshot.id;
    return std::vector<iceberg::Update>{iceberg::AddSnapshot{std::move(snapshot)},
                                        iceberg::SetRef{std::string(iceberg::kMainBranch), main}};
  }

  void RemoveUnusedOutputs() {
    for (const Rewrite& rewrite : rewrites_) {
      if (rewrite.committed) continue;
      for (const DataFile& output : rewrite.merged.written) {
        LogIfFailed(
            "removing an unused file",
            catalog_.guard.Remove({table_.files.table_id(), *table_.files.PathOf(output.path)}));
      }
    }
  }

  catalog::Catalog& catalog_;
  const catalog::TableVersion& table_;
  const CompactionPlan& plan_;
  JobControl& control_;
  std::vector<Rewrite> rewrites_;
};

// Adds a round's figures to the job. True if it found a damaged file.
bool Tally(const Round& round, catalog::Job& job) {
  bool damage = false;
  for (const Rewrite& rewrite : round.rewrites()) {
    if (!rewrite.merged.unreadable_input.empty()) {
      if (job.error.empty()) job.error = rewrite.merged.status.error().message;
      damage = true;
    }
    if (!rewrite.committed) continue;
    job.files_in += std::ssize(rewrite.inputs);
    job.files_out += std::ssize(rewrite.merged.written);
    for (const DataFile& input : rewrite.inputs) job.bytes_in += input.size;
    for (const DataFile& output : rewrite.merged.written) {
      job.bytes_out += output.size;
      job.records += output.record_count;
    }
  }
  return damage;
}

Status RunRounds(catalog::Catalog& catalog, PlannedTable planned, table::Resources resources,
                 JobControl& control, catalog::Job& job) {
  for (int i = 0; i < kMaxRounds && !planned.plan.bins.empty(); ++i) {
    Round round(catalog, planned, control);
    const Status outcome = Catching(ErrorKind::kInternal, [&] { return round.Run(resources); });
    const bool damage = Tally(round, job);
    FIRN_TRY(outcome);
    if (!damage && !planned.plan.partial) break;
    planned = FIRN_TRY(PlanTable(catalog, job.table_id,
                                 job.requested ? Urgency::kRequested : Urgency::kScheduled));
  }
  return {};
}

}  // namespace

void Compact(catalog::Catalog& catalog, PlannedTable planned, table::Resources resources,
             JobControl& control, catalog::Job& job) {
  using catalog::JobState;
  job.reason = planned.plan.reason;
  const Status outcome = RunRounds(catalog, std::move(planned), resources, control, job);
  table::ReleaseFreedMemory();
  const bool dropped = !outcome && outcome.error().code == "NoSuchTable";
  if (Is(outcome, ErrorKind::kConflict) || dropped) {
    job.reason = "it gave way, as " + outcome.error().message;
  } else if (!outcome) {
    job.error = outcome.error().message;
  }
  if (Is(outcome, ErrorKind::kCancelled)) {
    job.state = JobState::kCancelled;
  } else if (!job.error.empty()) {
    job.state = JobState::kFailed;
  } else {
    job.state = job.files_in > 0 ? JobState::kSucceeded : JobState::kSkipped;
  }
}

}  // namespace firn::maintenance

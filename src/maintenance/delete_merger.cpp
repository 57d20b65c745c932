#include "maintenance/delete_merger.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "maintenance/commit_priority.h"
#include "maintenance/delete_plan.h"
#include "maintenance/rewrite.h"
#include "table/history/history.h"
#include "table/write/delete_files.h"

namespace firn::maintenance {
namespace {

using iceberg::DataFile;
using iceberg::Positions;
using table::EntryPtr;
using table::ScanTask;

// In a snapshot's summary: the highest sequence number of the equality deletes that it converted.
constexpr std::string_view kConvertedUpToMark = "firn.converted-equality-deletes";

bool IsEquality(const EntryPtr& deletes) {
  return deletes->file.content == iceberg::Content::kEqualityDeletes;
}

class DeleteMerger {
 public:
  DeleteMerger(const Run& run, const DeletePlan& plan)
      : run_(run), plan_(plan), read_(run.manifests()), recorded_(RecordedChecksums(run)) {}

  Status Do(tasks::Job& job) {
    Status done = Read().and_then([&] {
      return CommitWithPriority(run_, [&](const table::Manifests& now) { return BuildOn(now); });
    });
    std::vector<std::string> uris;
    uris.reserve(written_.size());
    for (const DataFile& file : written_) uris.push_back(file.path);
    if (!done || written_.size() > change_.added.size())
      run_.catalog.guard.Discard(run_.table->files, uris);
    if (done) {
      Tally(job);
      return {};
    }
    NoteThrownAway(job, written_, done.error());
    if (done.error().code == table::kUnreadableFile) FIRN_TRY(NoteDamage(done.error()));
    return done;
  }

 private:
  // A data file that some of the inputs reach.
  struct Target {
    ScanTask task;   // With only those.
    Positions rows;  // What the new files must delete of it.
  };

  bool IsInput(const EntryPtr& deletes) const { return inputs_.contains(deletes->file.Identity()); }
  bool WritesVectors() const { return run_.metadata().format_version >= 3; }

  // The manifests decide, not the ledger, which may be ahead of the version that is read.
  Status Read() {
    FIRN_TRY(live_.MoveTo(read_, run_.metadata().Head()));
    std::set<const iceberg::ManifestEntry*> chosen;
    for (const EntryPtr& each : live_.delete_files()) {
      if (!plan_.inputs.contains(each->file.Identity())) continue;
      inputs_.emplace(each->file.Identity(), each);
      chosen.insert(each.get());
      if (IsEquality(each)) converted_up_to_ = std::max(converted_up_to_, each->sequence_number);
    }
    std::map<std::string, std::pair<std::vector<ScanTask>, std::vector<ScanTask>>> by_partition;
    for (const ScanTask& task : live_.All()) {
      ScanTask replaced{task.data};
      ScanTask staying{task.data};
      for (const EntryPtr& each : task.deletes) {
        if (chosen.contains(each.get())) {
          replaced.deletes.push_back(each);
        } else if (!IsEquality(each)) {
          staying.deletes.push_back(each);
        }
      }
      if (replaced.deletes.empty()) continue;
      auto& [all_replaced, all_staying] = by_partition[task.data->file.PartitionId()];
      all_replaced.push_back(std::move(replaced));
      all_staying.push_back(std::move(staying));
    }
    for (const auto& [replaced, staying] : std::views::values(by_partition))
      FIRN_TRY(ReadPartition(replaced, staying));
    // Writes the vectors, so that the commit queue is left with those that have changed since.
    return WritesVectors() ? Prepare(read_) : Status();
  }

  // The two have the same data files: one with the inputs, and one with other position deletes.
  Status ReadPartition(std::span<const ScanTask> replaced, std::span<const ScanTask> staying) {
    FIRN_TRY(run_.control.Advance());
    std::vector<Positions> rows =
        FIRN_TRY(table::FindDeleted(read_, replaced, run_.resources, recorded_));
    if (converted_up_to_) {
      // An equality delete also matches its key's dead rows, which must not be counted twice.
      const auto dead = FIRN_TRY(table::FindDeleted(read_, staying, run_.resources, recorded_));
      for (size_t i = 0; i < rows.size(); ++i) rows[i].RemoveAll(dead[i]);
    }
    std::vector<table::RowsOfFile> deletes;
    for (size_t i = 0; i < rows.size(); ++i) {
      const DataFile& data = replaced[i].data->file;
      rows[i].KeepBelow(data.record_count);
      if (!rows[i].IsEmpty()) deletes.push_back({&data, &rows[i]});
    }
    if (!WritesVectors())
      FIRN_TRY(table::WriteDeletes(read_, run_.settings, run_.catalog.context.ids, run_.resources,
                                   deletes, written_));
    for (size_t i = 0; i < rows.size(); ++i) {
      targets_.emplace(replaced[i].data->file.path,
                       Target{replaced[i], WritesVectors() ? std::move(rows[i]) : Positions()});
    }
    return {};
  }

  // A data file has one vector, which takes in its position deletes as they are `now`.
  Status AddVector(const table::Manifests& table, ScanTask now, const Positions& rows) {
    std::erase_if(now.deletes, IsEquality);
    for (const EntryPtr& each : now.deletes) {
      if (table::TargetOf(each->file) != nullptr) change_.removed.insert(each->file.Identity());
    }
    const std::string key = now.Identity();
    if (!vectors_.contains(key)) {
      std::vector<Positions> dead =
          FIRN_TRY(table::FindDeleted(table, {&now, 1}, run_.resources, recorded_));
      dead[0].AddAll(rows);
      const table::RowsOfFile all{&now.data->file, dead.data()};
      FIRN_TRY(table::WriteDeletes(table, run_.settings, run_.catalog.context.ids, run_.resources,
                                   {&all, 1}, written_));
      vectors_.emplace(key, written_.back());
    }
    change_.added.push_back(vectors_.at(key));
    return {};
  }

  // Makes the change for the head of `table`.
  Status Prepare(const table::Manifests& table) {
    FIRN_TRY(live_.MoveTo(table, table.metadata().Head()));
    change_ = {.operation = "replace",
               .data_sequence_number = run_.metadata().Head()->sequence_number};
    std::set<std::string> live_inputs;
    for (const EntryPtr& each : live_.delete_files()) {
      if (IsInput(each)) live_inputs.insert(each->file.Identity());
    }
    const auto is_converted = [&](const EntryPtr& each) {
      return IsEquality(each) && IsInput(each);
    };
    if (converted_up_to_) {
      change_.summary.emplace(kConvertedUpToMark, std::to_string(*converted_up_to_));
      for (const ScanTask& task : live_.All()) {
        if (!targets_.contains(task.data->file.path) &&
            std::ranges::any_of(task.deletes, is_converted))
          return Conflict("a compaction has moved rows that the equality deletes reach");
      }
    }
    if (!WritesVectors()) change_.added = written_;
    for (const auto& [path, target] : targets_) {
      // The positions in a data file that has gone are dangling, and do no harm.
      std::optional<ScanTask> now = live_.Find(path);
      if (!now) continue;
      const bool lost_input = std::ranges::any_of(target.task.deletes, [&](const EntryPtr& each) {
        return !live_inputs.contains(each->file.Identity());
      });
      if (lost_input || now->data->sequence_number != target.task.data->sequence_number)
        return Conflict("a writer changed the files meanwhile");
      if (!target.rows.IsEmpty()) FIRN_TRY(AddVector(table, *std::move(now), target.rows));
    }
    if (live_inputs.empty() && !inputs_.empty())
      return Conflict("a compaction has dropped the delete files");
    change_.removed.merge(live_inputs);
    return {};
  }

  Result<std::vector<iceberg::Update>> BuildOn(const table::Manifests& now) {
    if (inputs_.empty()) return {};
    FIRN_TRY(CheckStillFollows(run_, now.metadata()));
    FIRN_TRY(Prepare(now));
    live_.Complete(change_);
    return Extend(run_, now, change_);
  }

  void Tally(tasks::Job& job) const {
    if (inputs_.empty()) return;
    int64_t converted = 0;
    for (const EntryPtr& each : std::views::values(inputs_)) {
      job.bytes_in += each->file.content_size.value_or(each->file.size);
      converted += IsEquality(each) ? 1 : 0;
    }
    job.files_in = std::ssize(inputs_);
    job.files_out = std::ssize(change_.added);
    for (const DataFile& file : change_.added) {
      job.bytes_out += file.size;
      job.records += file.record_count;
    }
    job.details["equality_files_converted"] = converted;
    job.details["summary"] =
        job.files_out == 0
            ? "dropped " + Count(job.files_in, "delete file")
            : fmt::format("merged {} ({}) into {} ({})", Count(job.files_in, "delete file"),
                          FormatSize(job.bytes_in), WithCommas(job.files_out),
                          FormatSize(job.bytes_out));
  }

  // Keeps the file out of later plans, so that the others are merged.
  Status NoteDamage(const Error& error) const {
    const auto list = FIRN_TRY(read_.List(run_.metadata().Head()));
    return read_.ForEachLive(*list, [&](const iceberg::ManifestEntry& entry) -> Status {
      if (error.Subject(Mention::Kind::kFile) != entry.file.path) return {};
      return run_.catalog.ledger.NoteDamage(run_.table_id(), entry.file.Identity(), error.message);
    });
  }

  const Run& run_;
  const DeletePlan& plan_;
  const table::Manifests read_;
  const table::ChecksumLookup recorded_;
  table::LiveFiles live_;
  std::map<std::string, EntryPtr> inputs_;  // By identity.
  std::optional<int64_t> converted_up_to_;
  std::map<std::string, Target> targets_;    // By path.
  std::map<std::string, DataFile> vectors_;  // By the identity of the task that each was made for.
  std::vector<DataFile> written_;
  table::SnapshotChange change_;
};

// The highest sequence number of the equality deletes that firn has converted before `snapshot`.
int64_t ConvertedBefore(const iceberg::TableMetadata& table, const iceberg::Snapshot& snapshot) {
  int64_t highest = 0;
  for (const iceberg::Snapshot* each : table::History(table).Lineage(&snapshot)) {
    if (const auto mark = each->summary.find(kConvertedUpToMark); mark != each->summary.end())
      highest = std::max(highest, ParseInt(mark->second).value_or(0));
  }
  return highest;
}

}  // namespace

Status MergeDeletes(Run& run, tasks::Job& job) {
  const auto reading = FIRN_TRY(run.catalog.snapshot_uses.Begin(*run.table, run.metadata().Head(),
                                                                catalog::SnapshotUse::kCompaction));
  const DeletePlan plan = FIRN_TRY(PlanDeleteMerge(run));
  return plan.inputs.empty() ? Status() : DeleteMerger(run, plan).Do(job);
}

Status RefuseOvertakenRewrite(const catalog::Context& context,
                              const catalog::CheckedCommit& commit) {
  if (commit.updates == nullptr || commit.request.origin == catalog::kFromMaintenance) return {};
  for (const iceberg::Update& update : *commit.updates) {
    const auto* add = std::get_if<iceberg::AddSnapshot>(&update);
    if (add == nullptr || add->snapshot.Operation() != "replace") continue;
    const int64_t converted = ConvertedBefore(commit.next, add->snapshot);
    if (converted == 0) continue;
    const table::TableFiles files(context.warehouse, commit.table.id);
    const table::Manifests manifests(files, commit.next, context.manifests);
    const auto list = FIRN_TRY(manifests.List(&add->snapshot));
    for (const iceberg::ManifestFile& manifest : *list) {
      if (manifest.has_deletes || manifest.added_snapshot_id != add->snapshot.id) continue;
      FIRN_TRY(
          manifests.ForEachLive({&manifest, 1}, [&](const iceberg::ManifestEntry& entry) -> Status {
            if (entry.status != iceberg::EntryStatus::kAdded || entry.sequence_number >= converted)
              return {};
            return Conflict(
                "firn has turned equality deletes into position deletes since this rewrite began, "
                "so it would bring deleted rows back; start it again, or leave compaction to firn");
          }));
    }
  }
  return {};
}

}  // namespace firn::maintenance

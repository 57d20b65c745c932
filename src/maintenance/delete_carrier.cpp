#include "maintenance/delete_carrier.h"

#include <algorithm>
#include <ranges>

#include "table/write/delete_files.h"

namespace firn::maintenance {
namespace {

using iceberg::DataFile;
using iceberg::Positions;
using table::EntryPtr;
using table::ScanTask;

std::set<std::string> DeletesOf(const ScanTask& task) {
  std::set<std::string> identities;
  for (const EntryPtr& each : task.deletes) identities.insert(each->file.Identity());
  return identities;
}

// An equality delete may compare a dropped column, whose values the outputs lack.
bool ComparesDroppedColumn(const DataFile& deletes, const iceberg::TableMetadata& read) {
  return std::ranges::any_of(deletes.equality_ids, [&](int64_t id) {
    return read.CurrentSchema().Find(static_cast<int32_t>(id)) == nullptr;
  });
}

}  // namespace

DeleteCarrier::DeleteCarrier(const Run& run, const Rewrite& rewrite)
    : run_(run), rewrite_(rewrite) {
  for (const ScanTask& input : rewrite.inputs) state_.inputs.push_back({DeletesOf(input)});
  state_.carried.resize(rewrite.outputs.size());
}

Result<std::vector<DeleteCarrier::Input>> DeleteCarrier::ReadInputs(
    const table::Manifests& table, const table::LiveFiles& live) const {
  // The outputs keep the sequence number that was read, so later equality deletes reach them too.
  const auto reaches_outputs = [&](const EntryPtr& each) {
    return each->file.content == iceberg::Content::kEqualityDeletes &&
           each->sequence_number > run_.metadata().Head()->sequence_number;
  };
  const auto misreads_outputs = [&](const EntryPtr& each) {
    return reaches_outputs(each) && ComparesDroppedColumn(each->file, run_.metadata());
  };
  std::vector<Input> inputs(rewrite_.inputs.size());
  std::vector<ScanTask> changed;
  // For each of those: which input it is, and whether its task has all its deletes.
  std::vector<std::pair<size_t, bool>> reads;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const iceberg::ManifestEntry& data = *rewrite_.inputs[i].data;
    const Input& before = state_.inputs[i];
    inputs[i].dead = before.dead.Copy();
    std::optional<ScanTask> now = live.Find(data.file.Identity());
    if (!now) {
      // The readers of a table that asks for copy-on-write may not apply delete files.
      if (table.metadata().format_version < 2 || run_.settings.deletes_rewrite ||
          run_.settings.merges_rewrite)
        return Conflict("a writer has removed a file");
      inputs[i].is_gone = true;
      inputs[i].dead = rewrite_.dropped[i].Others(data.file.record_count);
      continue;
    }
    if (before.is_gone || now->data->sequence_number != data.sequence_number ||
        now->data->file.first_row_id != data.file.first_row_id) {
      return Conflict("a file was added again, or its rows were given ids");
    }
    if (std::ranges::any_of(now->deletes, misreads_outputs))
      return Conflict("an equality delete compares a dropped column");
    std::erase_if(now->deletes, reaches_outputs);
    inputs[i].deletes = DeletesOf(*now);
    if (inputs[i].deletes == before.deletes) continue;
    // Where a delete file has gone, the others must still cover its rows.
    const bool reads_all = !std::ranges::includes(inputs[i].deletes, before.deletes);
    std::erase_if(now->deletes, [&](const EntryPtr& each) {
      return !reads_all && before.deletes.contains(each->file.Identity());
    });
    changed.push_back(*std::move(now));
    reads.emplace_back(i, reads_all);
  }
  if (std::ranges::all_of(inputs, &Input::is_gone))
    return Conflict("a writer has removed the files");

  std::vector<Positions> found =
      FIRN_TRY(table::FindDeleted(table, changed, run_.resources, RecordedChecksums(run_)));
  for (size_t read = 0; read < reads.size(); ++read) {
    const auto [i, reads_all] = reads[read];
    const int64_t records = changed[read].data->file.record_count;
    if (reads_all) {
      Positions restored = inputs[i].dead.Copy();
      restored.AddAll(rewrite_.dropped[i]);
      restored.RemoveAll(found[read]);
      if (restored.CountBelow(records) > 0) return Conflict("a writer has restored deleted rows");
    }
    found[read].KeepBelow(records);
    found[read].RemoveAll(rewrite_.dropped[i]);
    inputs[i].dead.AddAll(found[read]);
  }
  return inputs;
}

// Brings the files of `next` up to date with its `carried` rows, of which `fresh` are new.
Status DeleteCarrier::Write(const table::Manifests& table, std::span<const Positions> fresh,
                            State& next) {
  // A data file has one vector, whereas position delete files add up.
  const bool replaces = table.metadata().format_version >= 3;
  std::vector<table::RowsOfFile> deletes;
  for (size_t i = 0; i < fresh.size(); ++i) {
    const DataFile& output = rewrite_.outputs[i];
    if (fresh[i].IsEmpty()) continue;
    deletes.push_back({&output, replaces ? &next.carried[i] : &fresh[i]});
    std::erase_if(next.files, [&](const DataFile& file) {
      return replaces && file.referenced_data_file == output.path;
    });
  }
  std::vector<DataFile> added;
  Status stored = table::WriteDeletes(table, run_.settings, run_.catalog.context.ids,
                                      run_.resources, deletes, added);
  for (const DataFile& file : added) written_.push_back(file.path);
  next.files.append_range(added);
  return stored;
}

Result<DeleteCarrier::State> DeleteCarrier::Advance(const table::Manifests& table,
                                                    const table::LiveFiles& live) {
  State next{FIRN_TRY(ReadInputs(table, live))};
  next.files = state_.files;
  std::vector<Positions> died;
  for (const auto& [now, before] : std::views::zip(next.inputs, state_.inputs))
    died.emplace_back(now.dead.Copy()).RemoveAll(before.dead);
  const table::RowMoves moves{rewrite_.inputs, rewrite_.dropped, rewrite_.outputs, rewrite_.trace};
  const std::vector<Positions> fresh = FIRN_TRY(moves.Follow(died));
  for (const auto& [before, more] : std::views::zip(state_.carried, fresh))
    next.carried.emplace_back(before.Copy()).AddAll(more);
  FIRN_TRY(Write(table, fresh, next));
  return next;
}

Status DeleteCarrier::CatchUp(const table::Manifests& table, const table::LiveFiles& live) {
  state_ = FIRN_TRY(Advance(table, live));
  return {};
}

Result<int64_t> DeleteCarrier::AddTo(table::SnapshotChange& change, const table::Manifests& table,
                                     const table::LiveFiles& live) {
  const State last = FIRN_TRY(Advance(table, live));
  for (const auto& [input, now] : std::views::zip(rewrite_.inputs, last.inputs)) {
    if (!now.is_gone) change.removed.insert(input.data->file.Identity());
  }
  change.added.append_range(rewrite_.outputs);
  change.added.append_range(last.files);
  int64_t rows = 0;
  for (const Positions& each : last.carried) rows += each.Count();
  return rows;
}

}  // namespace firn::maintenance

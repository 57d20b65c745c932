#include "table/write/row_dropper.h"

#include <algorithm>
#include <mutex>

#include "base/parallel.h"

namespace firn::table {
namespace {

using iceberg::DataFile;
using iceberg::Positions;

constexpr int64_t kLeastRewriteBytes = 128 * kMiB;
// Writers of delete files mostly wait for the store, so there may be more of them than cores.
constexpr int kMostDeleteWriters = 16;
constexpr int64_t kLeastDeleteWriterBytes = 4 * kMiB;

bool HaveSameDeletes(const ScanTask& a, const ScanTask& b) {
  const auto is_same = [](const EntryPtr& x, const EntryPtr& y) {
    return x == y || (x->sequence_number == y->sequence_number && x->file == y->file);
  };
  return a.data->sequence_number == b.data->sequence_number &&
         a.data->file.first_row_id == b.data->file.first_row_id &&
         std::ranges::equal(a.deletes, b.deletes, is_same);
}

}  // namespace

Result<int64_t> RowDropper::Drop(const Manifests& table, const LiveFiles& live,
                                 const RowsByFile& rows, SnapshotChange& change) {
  std::vector<ScanTask> tasks;
  for (const auto& [uri, positions] : rows) {
    if (positions.IsEmpty()) continue;
    if (std::optional<ScanTask> task = live.Find(uri)) tasks.push_back(*std::move(task));
  }
  std::vector<const Loss*> losses = FIRN_TRY(LossesOf(table, tasks, rows));
  // Deleting a dead row again would inflate the table's totals.
  std::erase_if(losses, [](const Loss* loss) { return loss->fresh.IsEmpty(); });
  Method method = table.metadata().format_version == 2 ? Method::kPositions : Method::kVector;
  if (Rewrites(table.metadata())) method = Method::kRewrite;
  const int64_t dropped = FIRN_TRY(Apply(table, method, losses, change));
  // Only the loss of a data file can leave a delete file without use.
  if (removed_bytes_ > 0) {
    live.Complete(change);
  } else if (dropped > 0) {
    live.NoteUntouched(change);
  }
  return dropped;
}

Result<int64_t> RowDropper::Rewrite(const Manifests& table, std::span<const ScanTask> tasks,
                                    const RowsByFile& rows, SnapshotChange& change) {
  const std::vector<const Loss*> losses = FIRN_TRY(LossesOf(table, tasks, rows));
  return Apply(table, Method::kRewrite, losses, change);
}

Result<std::vector<const RowDropper::Loss*>> RowDropper::LossesOf(const Manifests& table,
                                                                  std::span<const ScanTask> tasks,
                                                                  const RowsByFile& rows) {
  FIRN_TRY(progress_(0));
  std::vector<const Loss*> losses(tasks.size());
  std::vector<ScanTask> unknown;
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (auto [known, end] = losses_.equal_range(tasks[i].data->file.path); known != end; ++known) {
      if (HaveSameDeletes(known->second.task, tasks[i])) losses[i] = &known->second;
    }
    if (losses[i] == nullptr) unknown.push_back(tasks[i]);
  }
  std::vector<Positions> earlier =
      FIRN_TRY(FindDeleted(table, unknown, resources_, options_.checksum_of));
  for (size_t next = 0; const Loss*& slot : losses) {
    if (slot != nullptr) continue;
    const DataFile& file = unknown[next].data->file;
    Loss loss{std::move(unknown[next]), rows.at(file.path).Copy(), std::move(earlier[next])};
    ++next;
    loss.all.KeepBelow(file.record_count);
    loss.fresh.KeepBelow(file.record_count);
    loss.fresh.RemoveAll(loss.all);
    loss.all.AddAll(loss.fresh);
    slot = &losses_.emplace(file.path, std::move(loss))->second;
  }
  return losses;
}

Result<int64_t> RowDropper::Apply(const Manifests& table, Method method,
                                  std::span<const Loss* const> losses, SnapshotChange& change) {
  int64_t dropped = 0;
  changed_files_ = std::ssize(losses);
  removed_bytes_ = 0;
  std::vector<Output> outputs;
  std::unordered_map<std::string, size_t> by_partition;
  for (const Loss* loss : losses) {
    const DataFile& file = loss->file();
    dropped += loss->fresh.Count();
    if (method == Method::kRewrite || loss->all.Count() == file.record_count) {
      change.removed.insert(file.Identity());
      removed_bytes_ += file.size;
      if (method == Method::kRewrite) outputs.push_back({{loss}});
      continue;
    }
    // A file has one vector, which takes in its earlier position deletes.
    for (const EntryPtr& each : loss->task.deletes) {
      if (method == Method::kVector && TargetOf(each->file) != nullptr)
        change.removed.insert(each->file.Identity());
    }
    size_t place = outputs.size();
    if (method == Method::kPositions && !settings_.deletes_per_file)
      place = by_partition.try_emplace(file.PartitionId(), place).first->second;
    if (place == outputs.size()) outputs.emplace_back();
    outputs[place].losses.push_back(loss);
  }
  FIRN_TRY(Produce(table, method, std::move(outputs), change));
  return dropped;
}

// Writes the outputs that no earlier pass has written, and adds the files of all to `change`.
Status RowDropper::Produce(const Manifests& table, Method method, std::vector<Output> outputs,
                           SnapshotChange& change) {
  const iceberg::TableMetadata& metadata = table.metadata();
  // Beside the rows, a rewritten file depends on the schema and on its input's lineage.
  const auto key_of = [&](const Output& output) {
    const iceberg::ManifestEntry& first = *output.losses.front()->task.data;
    return fmt::format("{} {} {} {} {} {}", std::to_underlying(method), metadata.format_version,
                       method == Method::kRewrite ? metadata.current_schema_id : 0,
                       *first.sequence_number, first.file.first_row_id.value_or(-1),
                       first.file.path);
  };
  const auto writes_same = [&](const Loss* a, const Loss* b) {
    return a == b || (a->file().path == b->file().path &&
                      (method == Method::kPositions ? a->fresh == b->fresh : a->all == b->all));
  };
  const auto use = [&](const Output& output) {
    change.added.append_range(output.files);
    if (method == Method::kRewrite && !output.files.empty()) change.operation = "overwrite";
  };
  std::erase_if(outputs, [&](const Output& output) {
    const auto [first, end] = done_.equal_range(key_of(output));
    const auto known = std::ranges::find_if(first, end, [&](const auto& each) {
      return std::ranges::equal(each.second.losses, output.losses, writes_same);
    });
    if (known != end) use(known->second);
    return known != end;
  });
  if (outputs.empty()) return {};

  const Status stored = method == Method::kVector ? WriteVectors(table, outputs)
                                                  : WriteParquet(table, method, outputs);
  for (const Output& output : outputs) {
    for (const DataFile& file : output.files) written_.push_back(file.path);
  }
  FIRN_TRY(stored);
  for (Output& output : outputs) {
    use(output);
    std::string key = key_of(output);
    done_.emplace(std::move(key), std::move(output));
  }
  return {};
}

Status RowDropper::WriteParquet(const Manifests& table, Method method,
                                std::span<Output> outputs) const {
  const int64_t most_lanes =
      method == Method::kRewrite
          ? std::min<int64_t>(resources_.threads, resources_.memory / kLeastRewriteBytes)
          : std::min<int64_t>(kMostDeleteWriters, resources_.memory / kLeastDeleteWriterBytes);
  const auto lanes = static_cast<int>(std::clamp<int64_t>(most_lanes, 1, std::ssize(outputs)));
  const Resources each{std::min(resources_.threads, std::max(2, resources_.threads / lanes)),
                       resources_.memory / lanes, resources_.scratch};
  std::mutex mutex;
  const Progress progress = [&](int64_t bytes) {
    const std::scoped_lock lock(mutex);
    return progress_(bytes);
  };
  return ParallelFor(outputs.size(), lanes, [&](size_t i) -> Status {
    FIRN_TRY(progress(0));
    Output& output = outputs[i];
    if (method == Method::kRewrite) {
      const Loss& loss = *output.losses.front();
      return MergeFiles({table, settings_, ids_, each, progress, {}, options_.checksum_of},
                        {&loss.task, 1}, {&loss.all, 1}, output.files);
    }
    std::vector<RowsOfFile> deletes;
    deletes.reserve(output.losses.size());
    for (const Loss* loss : output.losses) deletes.push_back({&loss->file(), &loss->fresh});
    return WriteDeletes(table, settings_, ids_, each, deletes, output.files);
  });
}

Status RowDropper::WriteVectors(const Manifests& table, std::span<Output> outputs) const {
  std::vector<RowsOfFile> deletes;
  deletes.reserve(outputs.size());
  for (const Output& output : outputs)
    deletes.push_back({&output.losses.front()->file(), &output.losses.front()->all});
  std::vector<DataFile> vectors;
  Status stored = WriteDeletes(table, settings_, ids_, resources_, deletes, vectors);
  for (size_t i = 0; i < vectors.size(); ++i) outputs[i].files.push_back(std::move(vectors[i]));
  return stored;
}

}  // namespace firn::table

// Decodes position delete files and deletion vectors, and caches them.
#include "table/read/position_deletes.h"

#include <unordered_set>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "table/pages/stored_column.h"
#include "table/read/file_reader.h"

namespace firn::table {

// The rows that one position delete file or deletion vector deletes, by data file.
struct DecodedDeletes {
  // `hash` is the path's, by HashIndex. Nothing if the delete file does not name the path.
  std::optional<size_t> PlaceOf(std::string_view path, size_t hash) const {
    std::optional<size_t> place;
    by_path.ForEach(hash, [&](size_t i) {
      if (paths[i] == path) place = i;
    });
    return place;
  }

  iceberg::Positions& RowsOf(std::string_view path) {
    const size_t hash = HashIndex::HashOf(path);
    if (const std::optional<size_t> place = PlaceOf(path, hash)) return rows[*place];
    by_path.Add(hash);
    paths.emplace_back(path);
    return rows.emplace_back();
  }

  std::vector<std::string> paths;
  std::vector<iceberg::Positions> rows;  // For each path.
  HashIndex by_path;
  // Whether it is known to be what was written, because firn wrote it or it had its checksum.
  bool is_checked = false;
};

namespace {

using iceberg::DataFile;
using iceberg::Positions;
using DecodedPtr = std::shared_ptr<const DecodedDeletes>;

// For a path in a DecodedDeletes, besides its text and its positions.
constexpr int64_t kBytesPerPath = 128;
constexpr int kRemoteDeleteReaders = 8;

// A name can be used again once its file has been swept, so the key has the snapshot that added
// the file. A file that firn has just written has none yet.
std::string DeletesKey(const Manifests& table, const DataFile& file,
                       std::optional<int64_t> snapshot_id) {
  return fmt::format("{}|{}|{}|{}|{}|{}", table.files().table_id(), snapshot_id.value_or(-1),
                     file.size, file.record_count, file.content_offset.value_or(-1), file.path);
}

void CacheDeletes(const Manifests& table, const std::string& key, const DecodedPtr& decoded) {
  int64_t bytes = 2 * (std::ssize(key) + kBytesPerPath);
  for (const std::string& path : decoded->paths) bytes += std::ssize(path) + kBytesPerPath;
  for (const Positions& rows : decoded->rows) bytes += rows.MemoryBytes();
  if (bytes <= table.cached_deletes().capacity()) table.cached_deletes().Put(key, decoded, bytes);
}

DecodedPtr CachedDeletes(const Manifests& table, const iceberg::ManifestEntry& entry) {
  LruCache<DecodedDeletes>& cache = table.cached_deletes();
  const std::string key = DeletesKey(table, entry.file, entry.snapshot_id);
  if (DecodedPtr known = cache.Get(key)) return known;
  const std::string unclaimed = DeletesKey(table, entry.file, std::nullopt);
  DecodedPtr written = cache.Get(unclaimed);
  if (!written) return nullptr;
  cache.Erase(unclaimed);
  CacheDeletes(table, key, written);
  return written;
}

Result<Positions> ReadVector(const TableFiles& files, const DataFile& vector) {
  const auto object = FIRN_TRY(files.Open(vector.path));
  const int64_t offset = vector.content_offset.value_or(-1);
  const int64_t size = vector.content_size.value_or(-1);
  if (offset < 0 || size < 0 || size > object->info().size - offset) {
    return Invalid("its manifest entry points outside it");
  }
  std::string blob(size, '\0');
  FIRN_TRY(object->ReadAt(offset, blob));
  Positions positions = FIRN_TRY(Positions::FromDeletionVector(blob));
  if (positions.Count() == vector.record_count) return positions;
  return Invalid("it does not delete the {} rows that its manifest says", vector.record_count);
}

// Calls `visit` with the positions of each run of rows that have the same path.
Status ForEachRun(const Manifests& table, const DataFile& deletes, int64_t memory,
                  const std::string& checksum,
                  const std::function<void(std::string_view, std::span<const int64_t>)>& visit) {
  const ReadSchema columns = FIRN_TRY(ReadSchema::Make(table.metadata(), PositionDeleteSchema()));
  const auto split = [&](const Batch& batch) -> Status {
    const std::shared_ptr<arrow::ArrayData> stored = batch->column_data(0);
    const int32_t* indices = stored->dictionary ? stored->GetValues<int32_t>(1) : nullptr;
    const arrow::StringArray paths(stored->dictionary ? stored->dictionary : stored);
    const auto path_at = [&](int64_t i) {
      return paths.GetView(indices != nullptr ? indices[i] : i);
    };
    const auto continues = [&](int64_t i) {
      return indices != nullptr ? indices[i] == indices[i - 1] : path_at(i) == path_at(i - 1);
    };
    const arrow::Int64Array positions(FIRN_TRY(Decoded(batch->column(1)))->data());
    for (int64_t start = 0, end = 1; start < batch->num_rows(); start = end++) {
      while (end < batch->num_rows() && continues(end)) ++end;
      visit(path_at(start), {positions.raw_values() + start, positions.raw_values() + end});
    }
    return {};
  };
  return ReadDataFile(table.files(), deletes, columns, memory, split,
                      {.as_stored = true, .checksum = checksum});
}

// Looks up the position deletes of some tasks. Each delete file is decoded at most once.
class PositionLookup {
 public:
  // Hears of the rows that a delete file has for a task. Calls come one at a time.
  using Visit = std::function<void(size_t task, const DataFile& deletes, const Positions& rows)>;

  PositionLookup(const Manifests& table, std::span<const ScanTask> tasks,
                 const ChecksumLookup& checksum_of)
      : table_(table), tasks_(tasks), checksum_of_(checksum_of), hashes_(tasks.size()) {}

  // Looks only at the delete files for which `wanted` holds.
  Status Run(bool (*wanted)(const DataFile&), const Resources& resources, const Visit& visit) {
    std::vector<Reach> missing;
    for (Reach& reach : Gather(wanted)) {
      const DecodedPtr cached = CachedDeletes(table_, *reach.deletes);
      if (cached && (cached->is_checked || !checksum_of_)) {
        Report(reach, *cached, visit);
      } else {
        missing.push_back(std::move(reach));
      }
    }
    const int readers =
        std::max(resources.threads, table_.files().store().IsRemote() ? kRemoteDeleteReaders : 1);
    std::mutex mutex;
    return ParallelFor(missing.size(), readers, [&](size_t i) -> Status {
      const DecodedPtr decoded = FIRN_TRY(Decode(missing[i], resources.memory / 2 / readers));
      const std::scoped_lock lock(mutex);
      Report(missing[i], *decoded, visit);
      return {};
    });
  }

 private:
  // A delete file, and the tasks that list it.
  struct Reach {
    const iceberg::ManifestEntry* deletes;
    std::vector<size_t> tasks;
  };

  const std::string& PathOf(size_t task) const { return tasks_[task].data->file.path; }

  std::vector<Reach> Gather(bool (*wanted)(const DataFile&)) {
    std::vector<Reach> reaches;
    std::unordered_map<const iceberg::ManifestEntry*, size_t> places;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      hashes_[i] = HashIndex::HashOf(PathOf(i));
      for (const EntryPtr& entry : tasks_[i].deletes) {
        if (!wanted(entry->file)) continue;
        const auto [place, is_new] = places.try_emplace(entry.get(), reaches.size());
        if (is_new) reaches.push_back({entry.get()});
        reaches[place->second].tasks.push_back(i);
      }
    }
    return reaches;
  }

  void Report(const Reach& reach, const DecodedDeletes& decoded, const Visit& visit) const {
    for (const size_t task : reach.tasks) {
      if (const std::optional<size_t> place = decoded.PlaceOf(PathOf(task), hashes_[task]))
        visit(task, reach.deletes->file, decoded.rows[*place]);
    }
  }

  Result<DecodedPtr> Decode(const Reach& reach, int64_t memory) const {
    const DataFile& file = reach.deletes->file;
    auto decoded = std::make_shared<DecodedDeletes>();
    decoded->is_checked = file.IsVector() || checksum_of_;  // A vector has a checksum of its own.
    // A file with too many paths to be cached keeps only those that the tasks need.
    int64_t room = table_.cached_deletes().capacity();
    if (file.IsVector()) {
      Result<Positions> vector = ReadVector(table_.files(), file);
      if (!vector) return BlameFile(file.path, vector.error());
      decoded->RowsOf(PathOf(reach.tasks.front())) = *std::move(vector);
    } else {
      std::unordered_set<std::string_view> needed;
      for (const size_t task : reach.tasks) needed.insert(PathOf(task));
      const auto take = [&](std::string_view path, std::span<const int64_t> positions) {
        if (room < 0 && !needed.contains(path)) return;
        Positions& rows = decoded->RowsOf(path);
        if (rows.IsEmpty()) room -= std::ssize(path) + kBytesPerPath + rows.MemoryBytes();
        rows.AddMany(positions);
      };
      const std::string checksum = checksum_of_ ? FIRN_TRY(checksum_of_(file)) : "";
      FIRN_TRY(ForEachRun(table_, file, memory, checksum, take));
    }
    if (room >= 0)
      CacheDeletes(table_, DeletesKey(table_, file, reach.deletes->snapshot_id), decoded);
    return decoded;
  }

  const Manifests& table_;
  const std::span<const ScanTask> tasks_;
  const ChecksumLookup& checksum_of_;
  std::vector<size_t> hashes_;  // Of each task's path.
};

bool DeletesByPosition(const DataFile& file) {
  return file.content == iceberg::Content::kPositionDeletes;
}

bool IsForSeveralFiles(const DataFile& file) {
  return DeletesByPosition(file) && TargetOf(file) == nullptr;
}

}  // namespace

Result<std::vector<Positions>> FindDeletedByPosition(const Manifests& table,
                                                     std::span<const ScanTask> tasks,
                                                     const Resources& resources,
                                                     const ChecksumLookup& checksum_of) {
  std::vector<Positions> deleted(tasks.size());
  const auto add = [&](size_t task, const DataFile&, const Positions& rows) {
    deleted[task].AddAll(rows);
  };
  FIRN_TRY(PositionLookup(table, tasks, checksum_of).Run(DeletesByPosition, resources, add));
  return deleted;
}

Status NarrowDeletes(const Manifests& table, std::span<ScanTask> tasks,
                     const Resources& resources) {
  std::vector<std::set<const DataFile*>> naming(tasks.size());
  const auto note = [&](size_t task, const DataFile& deletes, const Positions&) {
    naming[task].insert(&deletes);
  };
  FIRN_TRY(PositionLookup(table, tasks, {}).Run(IsForSeveralFiles, resources, note));
  for (size_t i = 0; i < tasks.size(); ++i) {
    std::erase_if(tasks[i].deletes, [&](const EntryPtr& each) {
      return IsForSeveralFiles(each->file) && !naming[i].contains(&each->file);
    });
  }
  return {};
}

int64_t EstimateLiveRows(const Manifests& table, std::span<const ScanTask> tasks,
                         const Resources& resources) {
  int64_t live = 0;
  for (const ScanTask& task : tasks) {
    live += task.data->file.record_count;
    for (const EntryPtr& each : task.deletes) {
      if (TargetOf(each->file) != nullptr) live -= each->file.record_count;
    }
  }
  const auto count = [&](size_t, const DataFile&, const Positions& rows) { live -= rows.Count(); };
  std::ignore = PositionLookup(table, tasks, {}).Run(IsForSeveralFiles, resources, count);
  return std::max<int64_t>(live, 0);
}

Status ForEachDeletedPosition(const Manifests& table, const DataFile& deletes, int64_t memory,
                              const std::function<void(std::string_view, int64_t)>& visit) {
  return ForEachRun(table, deletes, memory, "",
                    [&](std::string_view path, std::span<const int64_t> positions) {
                      for (const int64_t position : positions) visit(path, position);
                    });
}

void RememberDeletes(const Manifests& table, const DataFile& written,
                     std::span<const RowsOfFile> deletes) {
  auto decoded = std::make_shared<DecodedDeletes>();
  decoded->is_checked = true;
  for (const auto& [data, rows] : deletes) decoded->RowsOf(data->path) = rows->Copy();
  CacheDeletes(table, DeletesKey(table, written, std::nullopt), decoded);
}

}  // namespace firn::table

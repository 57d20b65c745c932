#include "table/index/key_search.h"

#include <arrow/record_batch.h>

#include "base/log.h"
#include "base/metrics.h"
#include "base/parallel.h"
#include "iceberg/pruning.h"
#include "table/index/index_builder.h"

namespace firn::table {
namespace {

using SoughtKeys = std::span<const HashedKey>;

// A thread of its own pays from about so many keys or files on.
constexpr size_t kKeysPerThread = 2000;
constexpr size_t kFilesPerThread = 50;
// On a remote store, building small indexes is mostly waiting.
constexpr int64_t kRemoteBuilders = 16;
constexpr int64_t kLeastBuilderBytes = 16 * kMiB;

const metrics::Counter kSearches("firn_key_searches_total",
                                 "Data files that were searched for keys, by how.",
                                 {{{"by", "index"}}, {{"by", "new_index"}}, {{"by", "scan"}}});

// Those that the bounds of the key's first column allow.
SoughtKeys WithinBounds(SoughtKeys keys, const iceberg::DataFile& file,
                        const iceberg::Field& column) {
  // Bounds say nothing of NaN, or of which zero a file has.
  if (column.type.IsFloating()) return keys;
  const auto range = iceberg::ColumnRange::Of(file, column.id, column.type);
  std::string bound;
  if (!iceberg::IsNull(range.lower)) {
    AppendKey(range.lower, false, true, bound);
    keys = {std::ranges::lower_bound(keys, bound, {}, &HashedKey::bytes), keys.end()};
  }
  if (iceberg::IsNull(range.upper)) return keys;
  bound.clear();
  AppendKey(range.upper, false, true, bound);
  const auto head = [&](const HashedKey& key) { return key.bytes.substr(0, bound.size()); };
  return {keys.begin(), std::ranges::upper_bound(keys, bound, {}, head)};
}

// One call of KeySearch::Run.
class Searching {
 public:
  Searching(const KeySearch& search, SoughtKeys keys, const KeySearch::Visit& visit)
      : search_(search),
        files_(search.table.files()),
        cache_(files_.indexes()),
        columns_(UseKey(search.table, search.columns)),
        keys_(keys),
        visit_(visit) {}

  Result<RowsByFile> Run(std::span<const ScanTask> all) {
    FIRN_TRY(Prepare());
    const iceberg::Field& first = *read_.schema.Find(columns_.key[0]);
    size_t probes = 0;
    for (const ScanTask& task : all) {
      const SoughtKeys keys = WithinBounds(keys_, task.data->file, first);
      if (keys.empty()) continue;
      tasks_.push_back(task);
      parts_.emplace_back(keys);
      probes += keys.size();
    }
    deleted_.emplace(search_.table, tasks_, search_.resources);
    const int threads = static_cast<int>(std::min<size_t>(
        search_.resources.threads, 1 + probes / kKeysPerThread + tasks_.size() / kFilesPerThread));
    FIRN_TRY(ParallelFor(tasks_.size(), threads, [&](size_t i) -> Status {
      parts_[i].is_done = FIRN_TRY(SearchStored(i));
      return {};
    }));
    std::vector<size_t> unindexed;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (!parts_[i].is_done) unindexed.push_back(i);
    }
    kSearches.Add({{"by", "index"}}, std::ssize(parts_) - std::ssize(unindexed));
    FIRN_TRY(SearchUnindexed(unindexed));

    RowsByFile found;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (!parts_[i].found.IsEmpty()) found[tasks_[i].data->file.path] = std::move(parts_[i].found);
    }
    return found;
  }

 private:
  // The search in one data file.
  struct Part {
    SoughtKeys keys;
    bool is_done = false;
    iceberg::Positions found;
  };

  Status Prepare() {
    const iceberg::TableMetadata& table = search_.table.metadata();
    std::set<int32_t> ids(std::from_range, columns_.key);
    if (columns_.carried != 0) ids.insert(columns_.carried);
    iceberg::Schema schema = FIRN_TRY(ReadSchema::OfColumns(table, ids)).schema;
    if (table.format_version >= 3)
      schema.fields.push_back({kRowIdId, "_row_id", {iceberg::TypeId::kLong}});
    read_ = FIRN_TRY(ReadSchema::Make(table, std::move(schema)));
    if (cache_ != nullptr) secret_ = FIRN_TRY(IndexSecret(files_));
    return {};
  }

  IndexPlace PlaceOf(size_t task) const {
    return {files_.table_id(), columns_,
            IndexName(search_.table.metadata(), columns_, *tasks_[task].data)};
  }

  Status Check() {
    const std::scoped_lock lock(visiting_);
    return search_.check ? search_.check() : Status();
  }

  // A row comes a second time if its index turned out to be damaged further on.
  Status Take(size_t task, size_t key, const IndexEntry& entry) {
    Part& part = parts_[task];
    const bool is_wanted = visit_ && !part.found.Contains(entry.position);
    part.found.Add(entry.position);
    if (!is_wanted || FIRN_TRY(deleted_->Of(task))->Contains(entry.position)) return {};
    const iceberg::ManifestEntry& data = *tasks_[task].data;
    int64_t row_id = -1;
    if (data.file.first_row_id)
      row_id = entry.row_id >= 0 ? entry.row_id : *data.file.first_row_id + entry.position;
    const std::scoped_lock lock(visiting_);
    return visit_(
        {key + (part.keys.data() - keys_.data()), data, entry.position, row_id, entry.carried});
  }

  // False if there is no sound index.
  Result<bool> SearchStored(size_t task) {
    FIRN_TRY(Check());
    if (cache_ == nullptr) return false;
    Status taken;
    const auto take = [&](size_t key, const IndexEntry& entry) {
      if (taken) taken = Take(task, key, entry);
    };
    const bool is_sound = cache_->Search(PlaceOf(task), secret_, parts_[task].keys, take);
    FIRN_TRY(taken);
    return is_sound;
  }

  Status SearchUnindexed(std::span<const size_t> tasks) {
    Resources each = search_.resources;
    const int64_t most = files_.store().IsRemote() ? kRemoteBuilders : each.threads;
    const int64_t lanes = std::max<int64_t>(
        1, std::min({most, std::ssize(tasks), each.memory / 2 / kLeastBuilderBytes}));
    each.threads = 1;
    each.memory = each.memory / 2 / lanes;
    return ParallelFor(tasks.size(), static_cast<int>(lanes), [&](size_t i) -> Status {
      const bool is_indexed = FIRN_TRY(Build(tasks[i], each)) && FIRN_TRY(SearchStored(tasks[i]));
      kSearches.Add({{"by", is_indexed ? "new_index" : "scan"}});
      return is_indexed ? Status() : ScanFile(tasks[i], each.memory);
    });
  }

  // False if the cache cannot take the index.
  Result<bool> Build(size_t task, const Resources& resources) {
    if (cache_ == nullptr) return false;
    const iceberg::DataFile& file = tasks_[task].data->file;
    const IndexPlace place = PlaceOf(task);
    const KeyLock lock = cache_->LockForBuilding(place);
    if (cache_->Has(place)) return true;
    if (!cache_->MakeRoom(place, file.record_count)) return false;
    IndexBuilder builder(files_, read_.schema, columns_,
                         {1, resources.memory / 4 * 3, resources.scratch});
    // A full disk only costs the index, whereas a file that cannot be read ends the search.
    Status added;
    const Status read =
        ReadDataFile(files_, file, read_, resources.memory / 4, [&](const Batch& batch) -> Status {
          FIRN_TRY(Check());
          return added = builder.Add(*batch);
        });
    if (added) FIRN_TRY(read);
    const Result<bool> built = added.and_then([&] { return builder.Finish(place.name); });
    LogIfFailed("building a key index", built.transform([](bool) {}));
    return built.value_or(false);
  }

  Status ScanFile(size_t task, int64_t memory) {
    const SoughtKeys keys = parts_[task].keys;
    int64_t end = 0;
    const auto probe = [&](const Batch& batch) -> Status {
      const int64_t start = std::exchange(end, end + batch->num_rows());
      const Batch keyed = FIRN_TRY(KeyRows::Of(*batch, read_.schema, columns_, start));
      const KeyRows rows(*keyed);
      for (int64_t row = 0; row < keyed->num_rows(); ++row) {
        const IndexEntry entry = rows[row];
        const auto at = std::ranges::lower_bound(keys, entry.key, {}, &HashedKey::bytes);
        if (at != keys.end() && at->bytes == entry.key)
          FIRN_TRY(Take(task, at - keys.begin(), entry));
      }
      return Check();
    };
    return ReadDataFile(
        files_, tasks_[task].data->file, read_, memory, probe,
        {.filter = search_.filter, .on_skip = [&](int64_t rows, bool) { end += rows; }});
  }

  const KeySearch& search_;
  const TableFiles& files_;
  IndexCache* const cache_;
  const KeyColumns columns_;
  const SoughtKeys keys_;
  const KeySearch::Visit& visit_;
  ReadSchema read_;
  std::string secret_;
  std::vector<ScanTask> tasks_;
  std::vector<Part> parts_;  // One for each task.
  std::optional<DeletedRows> deleted_;
  std::mutex visiting_;
};

}  // namespace

Result<RowsByFile> KeySearch::Run(std::span<const ScanTask> tasks,
                                  std::span<const std::string_view> keys,
                                  const Visit& visit) const {
  const std::vector<HashedKey> hashed(keys.begin(), keys.end());
  return Searching(*this, hashed, visit).Run(tasks);
}

Status FindLiveKeys(KeySearch search, const iceberg::Snapshot* snapshot, const KeySet& keys,
                    const PartVisit& visit) {
  const iceberg::Expression filter =
      keys.filter().For(search.table.metadata().CurrentSchema(), search.columns.key);
  search.filter = &filter;
  const std::vector<ScanTask> tasks =
      FIRN_TRY(FIRN_TRY(Scan::Of(search.table, snapshot, filter)).PlanAll());
  return keys.ForEachPart([&](const KeySet::Part& part) -> Status {
    FIRN_TRY(
        search.Run(tasks, part.keys, [&](const KeyMatch& match) { return visit(part, match); }));
    return {};
  });
}

}  // namespace firn::table

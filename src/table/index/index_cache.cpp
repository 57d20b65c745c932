#include "table/index/index_cache.h"

#include <fcntl.h>

#include <ranges>

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/metrics.h"
#include "base/numbers.h"
#include "base/text.h"

namespace firn::table {
namespace {

namespace fs = std::filesystem;

// An index that is in use is never evicted for another, since a table larger than the cache would
// then build all its indexes for each search.
constexpr int64_t kIdleIndexMs = 10 * kMinuteMs;
// Longer than a week, so that a weekly load stays warm.
constexpr int64_t kIdleKeyMs = 8 * kDayMs;
constexpr int64_t kBlockBytes = 4 * kKiB;
constexpr int64_t kLeastRowsToLearnFrom = 1000;

const metrics::Counter kDamagedIndexes("firn_key_indexes_damaged_total",
                                       "Key indexes that were found damaged, and removed.", {{}});

// The carried column comes last.
std::string FolderName(const KeyColumns& columns) {
  return fmt::format("{}-{}", fmt::join(columns.key, "-"), columns.carried);
}

KeyColumns ParseFolderName(std::string_view name) {
  KeyColumns columns;
  for (const auto part : std::views::split(name, '-'))
    columns.key.push_back(static_cast<int32_t>(ParseInt(std::string_view(part)).value_or(0)));
  columns.carried = columns.key.back();
  columns.key.pop_back();
  return columns;
}

std::vector<fs::directory_entry> Children(const Path& folder) {
  std::vector<fs::directory_entry> children;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != end(each);
       each.increment(error))
    children.push_back(*each);
  return children;
}

int64_t OnDisk(int64_t bytes) { return (bytes / kBlockBytes + 1) * kBlockBytes; }

void RemoveAll(const Path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

}  // namespace

std::unique_lock<std::mutex> IndexCache::Lock() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(is_loaded_, true)) Load();
  return lock;
}

void IndexCache::Load() {
  if (capacity_ == 0) RemoveAll(folder_);
  for (const fs::directory_entry& table : Children(folder_)) {
    Table& known = tables_[table.path().filename()];
    for (const fs::directory_entry& folder : Children(table)) {
      const KeyColumns columns = ParseFolderName(folder.path().filename().native());
      if (columns.key.empty() || FolderName(columns) != folder.path().filename()) continue;
      Key& key = known.keys[columns];
      key.used_ms = clock_.NowMs();
      for (const fs::directory_entry& file : Children(folder)) {
        std::error_code error;
        const auto size = static_cast<int64_t>(file.file_size(error));
        if (error) continue;
        key.entries[file.path().filename()] = {.bytes = OnDisk(size), .committed = 0};
        bytes_ += OnDisk(size);
      }
    }
  }
  Fits(0);
}

Path IndexCache::PathOf(const IndexPlace& place) const {
  return folder_ / place.table_id / FolderName(place.columns) / place.name;
}

IndexCache::Key* IndexCache::Find(const IndexPlace& place) {
  const auto table = tables_.find(place.table_id);
  if (table == tables_.end()) return nullptr;
  const auto key = table->second.keys.find(place.columns);
  return key == table->second.keys.end() ? nullptr : &key->second;
}

KeyColumns IndexCache::Use(const std::string& table_id, KeyColumns wanted) {
  if (capacity_ == 0) return wanted;
  const auto lock = Lock();
  std::map<KeyColumns, Key>& keys = tables_[table_id].keys;
  // Indexes that carry a column also serve a search that needs none.
  if (wanted.carried != 0) {
    EraseKey(table_id, {wanted.key});
  } else if (const auto next = keys.lower_bound(wanted);
             next != keys.end() && next->first.key == wanted.key) {
    wanted = next->first;
  }
  keys[wanted].used_ms = clock_.NowMs();
  return wanted;
}

std::vector<KeyColumns> IndexCache::InUse(const std::string& table_id) {
  if (is_view_) {
    std::vector<KeyColumns> keys;
    for (const fs::directory_entry& folder : Children(folder_ / table_id)) {
      KeyColumns columns = ParseFolderName(folder.path().filename().native());
      if (!columns.key.empty()) keys.push_back(std::move(columns));
    }
    return keys;
  }
  const auto lock = Lock();
  const auto table = tables_.find(table_id);
  if (table == tables_.end()) return {};
  return {std::from_range, std::views::keys(table->second.keys)};
}

void IndexCache::Retire(const std::string& table_id, const KeyColumns& columns) {
  const auto lock = Lock();
  EraseKey(table_id, columns);
}

bool IndexCache::Fits(int64_t bytes) {
  std::error_code error;
  const fs::space_info disk = fs::space(folder_.parent_path(), error);
  // The tables need the end of the disk more than their indexes do.
  const auto spare = static_cast<int64_t>(disk.available) -
                     std::min(static_cast<int64_t>(disk.capacity / 10), 4 * kGiB);
  const int64_t most = std::min(capacity_, bytes_ + (error ? 0 : spare)) - bytes;
  const int64_t now_ms = clock_.NowMs();
  if (bytes_ <= most || most < 0 || now_ms < next_eviction_ms_) return bytes_ <= most;

  std::multimap<int64_t, IndexPlace> idle;
  for (const auto& [table_id, table] : tables_) {
    for (const auto& [columns, key] : table.keys) {
      for (const auto& [name, entry] : key.entries) {
        if (entry.used_ms + kIdleIndexMs <= now_ms)
          idle.emplace(entry.used_ms, IndexPlace{table_id, columns, name});
      }
    }
  }
  // It frees more than it must, since finding the idle ones takes a look at all.
  for (const IndexPlace& place : std::views::values(idle)) {
    if (bytes_ > most - capacity_ / 16) Erase(place);
  }
  if (bytes_ > most) next_eviction_ms_ = now_ms + kSecondMs;
  return bytes_ <= most;
}

bool IndexCache::MakeRoom(const IndexPlace& place, int64_t rows) {
  const auto lock = Lock();
  const Key* key = Find(place);
  if (key == nullptr) return false;
  if (rows < capacity_ / key->bytes_per_row && Fits(OnDisk(rows * key->bytes_per_row))) return true;
  tables_[place.table_id].refused_ms = clock_.NowMs();
  return false;
}

Result<bool> IndexCache::Add(const IndexPlace& place, const storage::ScratchFile& file,
                             int64_t bytes, int64_t rows) {
  const auto lock = Lock();
  Key* key = Find(place);
  if (key == nullptr) return false;
  if (rows >= kLeastRowsToLearnFrom) key->bytes_per_row = bytes / rows + 1;
  Erase(place);
  Table& table = tables_[place.table_id];
  if (!Fits(OnDisk(bytes))) {
    table.refused_ms = clock_.NowMs();
    return false;
  }
  const Path path = PathOf(place);
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (rename(file.file().path().c_str(), path.c_str()) != 0) return FileError("create", path);
  key->entries[place.name] = {OnDisk(bytes), clock_.NowMs(), ++steps_};
  bytes_ += OnDisk(bytes);
  table.retained_at.reset();
  return true;
}

bool IndexCache::Has(const IndexPlace& place) {
  const auto lock = Lock();
  Key* key = Find(place);
  if (key == nullptr) return false;
  const auto entry = key->entries.find(place.name);
  if (entry == key->entries.end()) return false;
  entry->second.used_ms = clock_.NowMs();
  entry->second.committed = std::min(entry->second.committed, ++steps_);
  return true;
}

bool IndexCache::Search(const IndexPlace& place, const std::string& secret,
                        std::span<const HashedKey> keys, const EntrySink& visit) {
  if (!is_view_ && !Has(place)) return false;
  const Status searched = File::Open(PathOf(place), O_RDONLY).and_then([&](const File& file) {
    return SearchIndex(file, {place.name, secret}, keys, visit);
  });
  if (searched || is_view_) return searched.has_value();
  if (!Is(searched, ErrorKind::kNotFound)) {
    Log(LogLevel::kWarning, "a key index is built again: {}", searched.error());
    kDamagedIndexes.Add({});
  }
  const auto lock = Lock();
  Erase(place);
  return false;
}

void IndexCache::Erase(const IndexPlace& place) {
  Key* key = Find(place);
  const auto removed =
      key == nullptr ? decltype(Key::entries)::node_type() : key->entries.extract(place.name);
  if (removed.empty()) return;
  bytes_ -= removed.mapped().bytes;
  RemoveAll(PathOf(place));
}

void IndexCache::EraseKey(const std::string& table_id, const KeyColumns& columns) {
  const auto removed = tables_[table_id].keys.extract(columns);
  if (removed.empty()) return;
  for (const Entry& entry : std::views::values(removed.mapped().entries)) bytes_ -= entry.bytes;
  RemoveAll(folder_ / table_id / FolderName(columns));
}

IndexCache::Hold IndexCache::HoldNew(const std::string& table_id) {
  const std::scoped_lock lock(mutex_);
  const auto hold = holds_.emplace(table_id, ++steps_).first;
  return {nullptr, [this, hold](void*) {
            const std::scoped_lock releasing(mutex_);
            holds_.erase(hold);
          }};
}

std::vector<std::string> IndexCache::Tables() {
  const auto lock = Lock();
  return {std::from_range, std::views::keys(tables_)};
}

Status IndexCache::Retain(const std::string& table_id, std::optional<int64_t> version,
                          const LiveNames& live) {
  auto lock = Lock();
  if (!tables_.contains(table_id)) return {};
  for (const KeyColumns& columns :
       std::vector(std::from_range, std::views::keys(tables_[table_id].keys))) {
    if (tables_[table_id].keys[columns].used_ms + kIdleKeyMs < clock_.NowMs())
      EraseKey(table_id, columns);
  }
  if (version && tables_[table_id].retained_at == version) return {};
  // `live` may not know of a file that is committed after these steps.
  const int64_t start = ++steps_;
  const auto hold = holds_.lower_bound({table_id, 0});
  const int64_t held_from =
      version && hold != holds_.end() && hold->first == table_id ? hold->second : start;
  const std::vector in_use(std::from_range, std::views::keys(tables_[table_id].keys));
  lock.unlock();
  const std::set<std::string> names = FIRN_TRY(live(in_use));
  lock.lock();

  std::vector<IndexPlace> unneeded;
  bool is_settled = true;
  for (auto& [columns, key] : tables_[table_id].keys) {
    for (auto& [name, entry] : key.entries) {
      if (names.contains(name)) {
        entry.committed = std::min(entry.committed, start);
      } else if (entry.committed < start || entry.added < held_from) {
        unneeded.emplace_back(table_id, columns, name);
      } else {
        is_settled = false;
      }
    }
  }
  for (const IndexPlace& place : unneeded) Erase(place);
  tables_[table_id].retained_at = is_settled ? version : std::nullopt;
  lock.unlock();
  if (in_use.empty()) Forget(table_id);
  return {};
}

void IndexCache::Forget(const std::string& table_id) {
  const auto lock = Lock();
  for (const auto& keys = tables_[table_id].keys; !keys.empty();)
    EraseKey(table_id, KeyColumns(keys.begin()->first));
  tables_.erase(table_id);
  RemoveAll(folder_ / table_id);
}

bool IndexCache::LacksRoom(const std::string& table_id) {
  const auto lock = Lock();
  const auto table = tables_.find(table_id);
  return table != tables_.end() && table->second.refused_ms > clock_.NowMs() - kDayMs;
}

bool IndexCache::HasBeenUsed() {
  const std::scoped_lock lock(mutex_);
  return is_loaded_;
}

void IndexCache::Report(metrics::Page& page) {
  const auto lock = Lock();
  page.Set("firn_key_index_bytes", "What this server's key indexes take on its disk.", {},
           static_cast<double>(bytes_));
  page.Set("firn_key_index_limit_bytes", "The most that they may take.", {},
           static_cast<double>(capacity_));
}

}  // namespace firn::table

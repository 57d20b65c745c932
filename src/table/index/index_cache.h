#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "base/clock.h"
#include "base/keyed.h"
#include "storage/scratch.h"
#include "table/index/index_file.h"

namespace firn::metrics {
class Page;
}

namespace firn::table {

// What an index holds of each row.
struct KeyColumns {
  std::vector<int32_t> key;
  int32_t carried = 0;  // A column of text whose value a search is to give too, or 0.

  auto operator<=>(const KeyColumns&) const = default;
};

// Where an index is kept.
struct IndexPlace {
  std::string table_id;
  KeyColumns columns;
  std::string name;
};

// This server's key indexes, as FOLDER/TABLE/COLUMNS/NAME on its own disk. Any of them may be lost
// at any time. Safe to share between threads.
class IndexCache {
 public:
  // While it lives, Retain spares the indexes that are added to the table, whose data files may be
  // committed yet.
  using Hold = std::shared_ptr<void>;

  // The indexes of encrypted tables are encrypted under `secret`. `clock` must outlive it.
  IndexCache(Path folder, int64_t capacity, std::string secret, const Clock& clock)
      : folder_(std::move(folder)),
        capacity_(capacity),
        secret_(std::move(secret)),
        clock_(clock) {}
  // A view of the indexes that another process keeps, for which only InUse and Search may be
  // called. It changes nothing on the disk, and cannot read the indexes of encrypted tables.
  explicit IndexCache(Path folder) : IndexCache(std::move(folder), 0, "", SystemClock()) {
    is_view_ = true;
  }

  const std::string& secret() const { return secret_; }

  // Notes that the table is searched by these columns, so that its new files are indexed. Returns
  // the columns of the indexes that serve such a search.
  KeyColumns Use(const std::string& table_id, KeyColumns wanted);
  std::vector<KeyColumns> InUse(const std::string& table_id);
  void Retire(const std::string& table_id, const KeyColumns& columns);

  // Whether an index of so many rows is likely to fit. It evicts idle ones to make room.
  bool MakeRoom(const IndexPlace& place, int64_t rows);
  // Takes the file over. False if it does not fit.
  Result<bool> Add(const IndexPlace& place, const storage::ScratchFile& file, int64_t bytes,
                   int64_t rows);
  bool Has(const IndexPlace& place);
  // As SearchIndex. False if there is no such index, or if it is damaged, and then it is removed.
  bool Search(const IndexPlace& place, const std::string& secret, std::span<const HashedKey> keys,
              const EntrySink& visit);
  // So that an index that several need is built once.
  KeyLock LockForBuilding(const IndexPlace& place) { return {builds_, place.name}; }

  Hold HoldNew(const std::string& table_id);
  std::vector<std::string> Tables();
  // Gives the names that the indexes of the table's live files have, for each of its keys.
  using LiveNames = std::function<Result<std::set<std::string>>(std::span<const KeyColumns>)>;
  // Removes the table's other indexes, and the keys that have long been idle. It does nothing if it
  // has seen `version` of the table and nothing has been added since. Without one it ignores holds.
  Status Retain(const std::string& table_id, std::optional<int64_t> version, const LiveNames& live);
  void Forget(const std::string& table_id);

  // Whether a file of the table has gone without an index in the last day, for lack of room.
  bool LacksRoom(const std::string& table_id);
  bool HasBeenUsed();
  void Report(metrics::Page& page);

 private:
  struct Entry {
    int64_t bytes = 0;
    int64_t used_ms = 0;
    // In `steps_`: when it was added, and when its file was first seen to be committed.
    int64_t added = 0;
    int64_t committed = INT64_MAX;
  };
  struct Key {
    std::map<std::string, Entry> entries;
    int64_t used_ms = 0;
    int64_t bytes_per_row = 8;
  };
  struct Table {
    std::map<KeyColumns, Key> keys;
    std::optional<int64_t> retained_at;  // The version.
    int64_t refused_ms = INT64_MIN;
  };

  // The first call reads what an earlier run has left.
  std::unique_lock<std::mutex> Lock();
  void Load();
  Path PathOf(const IndexPlace& place) const;
  Key* Find(const IndexPlace& place);
  bool Fits(int64_t bytes);
  void Erase(const IndexPlace& place);
  void EraseKey(const std::string& table_id, const KeyColumns& columns);

  const Path folder_;
  const int64_t capacity_;
  const std::string secret_;
  const Clock& clock_;
  Keyed<std::mutex> builds_;
  std::mutex mutex_;
  bool is_view_ = false;
  bool is_loaded_ = false;
  std::map<std::string, Table> tables_;
  std::set<std::pair<std::string, int64_t>> holds_;  // A table, and the step that took the hold.
  int64_t bytes_ = 0;
  int64_t steps_ = 0;
  int64_t next_eviction_ms_ = INT64_MIN;
};

}  // namespace firn::table

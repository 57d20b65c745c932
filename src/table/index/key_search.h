#pragma once

#include "table/index/key_set.h"
#include "table/write/row_dropper.h"

namespace firn::table {

// A live row that has one of the keys that are sought.
struct KeyMatch {
  size_t key = 0;  // Its number among those keys.
  const iceberg::ManifestEntry& data;
  int64_t position = 0;
  int64_t row_id = -1;       // From format 3 on.
  std::string_view carried;  // Empty for a null. It is valid only during the visit.
};

// Finds a table's rows by their keys, through an index for each data file. It builds the indexes
// that are missing or damaged, and reads the keys of a file whose index the cache has no room for.
struct KeySearch {
  // Called by one thread at a time, in no order.
  using Visit = std::function<Status(const KeyMatch&)>;

  // `keys` are as Keys::At gives them, in order and each once. None may have a null.
  // Returns all rows that have them, deleted ones too. `visit`, if given, hears of the live ones.
  Result<RowsByFile> Run(std::span<const ScanTask> tasks, std::span<const std::string_view> keys,
                         const Visit& visit = nullptr) const;

  const Manifests& table;
  KeyColumns columns;
  Resources resources;
  // If given, a condition that each row with one of the keys meets, as a KeyFilter gives it.
  const iceberg::Expression* filter = nullptr;
  // If given, it is called often, by one thread at a time. An error from it stops the work.
  std::function<Status()> check;
};

// Visits each live row of `snapshot` that has one of `keys`, which must have been sorted. It sets
// the search's filter itself.
using PartVisit = std::function<Status(const KeySet::Part&, const KeyMatch&)>;
Status FindLiveKeys(KeySearch search, const iceberg::Snapshot* snapshot, const KeySet& keys,
                    const PartVisit& visit);

}  // namespace firn::table

#pragma once

#include <unordered_map>

#include "load/cdc/stored_keys.h"
#include "load/table_load.h"

namespace firn::load {

// Writes rows that are put together from the cells of several change events and of the table's
// live rows. It holds the events that it needs in memory, but not the live rows.
class RowPatches {
 public:
  // An event, by its number in the load; or the live row that has this key.
  using Donor = std::variant<int64_t, std::string>;
  struct Patch {
    Donor base;
    std::string position;
    std::map<int32_t, Donor> cells;  // Those that are not the base's, by field id.
  };

  // `load` must outlive it.
  RowPatches(TableLoad& load, Resources resources)
      : load_(load), resources_(std::move(resources)) {}

  void Add(Patch patch);
  // After the last Add: where the live row of a key is, for at least those that are donors.
  void NoteLiveRow(const std::string& key, const StoredKeys::Row& row);
  // After the last Add: each batch of the load's events, whose first has the number `start`.
  Status Offer(const table::Batch& events, int64_t start);
  // Reads the live rows that are donors, and writes the patches that waited for them.
  Status Write(const table::Manifests& table);

 private:
  struct Need {
    std::vector<size_t> patches;
    size_t unwritten = 0;  // Of those.
    table::Batch row;
  };

  static std::set<Donor> DonorsOf(const Patch& patch);
  // Takes a donor's row, and adds the patches that lack nothing more to `ready_`.
  void Supply(Need& need, table::Batch row);
  Status WriteReady();

  TableLoad& load_;
  const Resources resources_;
  std::vector<Patch> patches_;
  std::vector<size_t> lacking_;  // For each patch, how many of its donors have yet to come.
  std::vector<size_t> ready_;
  std::unordered_map<Donor, Need> needs_;
  // The live donors, by their data files' paths.
  std::map<std::string_view, std::pair<const iceberg::DataFile*, iceberg::Positions>> live_rows_;
  int64_t bytes_ = 0;
};

// The rows of `batch`, which starts at `start`, that `wanted` holds of.
Result<table::Batch> RowsWhere(const table::Batch& batch, int64_t start,
                               const std::function<bool(int64_t)>& wanted);

}  // namespace firn::load

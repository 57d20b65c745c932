#pragma once

#include <unordered_map>

#include "ingest/keys.h"
#include "ingest/side_table.h"

namespace firn::ingest {

// Holds one load's change events, and passes on those that are each key's newest in the source's
// order. A live row has its position. That of a deleted one is kept in a side table, so that no
// late update brings it back.
class ChangeMerge {
 public:
  // The arguments must outlive the result.
  static Result<std::unique_ptr<ChangeMerge>> Make(catalog::Catalog& catalog,
                                                   const Destination& table, TableLoad& load,
                                                   const table::Resources& resources);

  // Gives a fault to each event whose position does not compare with the table's.
  Status CheckKinds(Rows& rows);
  // `batch` has the rows of `ops`, and no null key.
  Status Add(const table::Batch& batch, std::span<const Op> ops);
  // Writes the changes that are newer than what `now` has. Returns how many events that leaves out.
  Result<int64_t> Finish(const table::Manifests& now);
  SideTable& deleted_keys() { return deleted_; }

 private:
  // A row of the load, and its position.
  struct Mark {
    int64_t row = -1;
    std::string position;
  };
  struct Key {
    Mark newest;
    Mark newest_delete;
    int64_t tombstone = -1;
    // What the tables have.
    std::optional<std::string> live;
    std::optional<std::string> deleted;
    bool had_delete = false;
  };
  // What becomes of a row of the load.
  struct Fates {
    iceberg::Positions written;
    iceberg::Positions removing;
    // For the side table: a position, and whether a tombstone alone says so.
    std::map<int64_t, std::pair<std::string, bool>> recorded;
  };

  ChangeMerge(catalog::Catalog& catalog, const Destination& table, TableLoad& load,
              table::Resources resources, table::BatchSpool spool);

  Status LearnKind(const table::Manifests& table);
  Status CheckKind(std::string_view position);
  using Note =
      std::function<void(Key&, std::string position, const arrow::RecordBatch&, int64_t row)>;
  Status LookUp(const table::Manifests& table, std::span<const int32_t> key, int32_t position_id,
                const Note& note);
  Status LookUpAll(const table::Manifests& now);
  static void Decide(const Key& key, Fates& fates);
  Status Record(const table::Batch& batch, int64_t start, const Fates& fates);

  catalog::Catalog& catalog_;
  TableLoad& load_;
  const table::Resources resources_;
  const int32_t position_id_;
  table::BatchSpool spool_;
  SideTable deleted_;
  KeyFilter filter_;
  std::unordered_map<std::string, Key> keys_;
  std::string kind_;  // Of the positions.
  int64_t bytes_ = 0;
  int64_t rows_ = 0;
};

}  // namespace firn::ingest

#pragma once

#include "iceberg/positions.h"
#include "table/write/sorter.h"

namespace firn::load {

// The code of the error for a row that needs an unchanged value which cannot be had.
inline constexpr std::string_view kLacksKeptValue = "LacksKeptValue";

// Makes one row of all the rows that share a key: first the table's row, and then the new ones.
// Each column takes its value from the last row in which it is not unchanged. The rows are sorted
// on disk, so memory does not bound them.
class RowFold {
 public:
  // What the new rows are, by their numbers.
  struct Roles {
    // By the id of a top-level column, the rows in which it is unchanged.
    std::map<int32_t, iceberg::Positions> unchanged;
    iceberg::Positions superseded;  // A key whose last row is among these gives none.
    // These three are as in Upsert::Changes.
    iceberg::Positions removals;
    iceberg::Positions moved;
    bool needs_kept_values = false;
  };

  // `key` are columns of `schema`. The first three arguments must outlive it.
  RowFold(const iceberg::Schema& schema, std::span<const int32_t> key, const Roles& roles,
          Resources resources)
      : schema_(schema),
        key_(key),
        roles_(roles),
        room_for_moves_(resources.memory),
        sorter_(std::move(resources)) {}

  // `batch` needs only the key's columns and those that are unchanged somewhere.
  Status AddStored(const arrow::RecordBatch& batch);
  // The rows' numbers, from 0 on, give their order.
  Status AddNew(const table::Batch& batch, int64_t first_number) {
    return Add(batch, first_number);
  }
  // Fails if a required column gets no value.
  Status Drain(const table::BatchSink& sink);

 private:
  Status Add(const table::Batch& batch, std::optional<int64_t> first_number);
  // The key under which a new row is folded, which is the one that it had in the table.
  Result<std::string> OriginOf(const std::string& key, int64_t number);
  Result<table::Batch> Fold(const arrow::RecordBatch& sorted) const;
  Status Emit(const table::Batch& folded, const table::BatchSink& sink) const;

  const iceberg::Schema& schema_;
  const std::span<const int32_t> key_;
  const Roles& roles_;
  std::unordered_map<std::string, std::string> origins_;  // Of the keys that have been moved.
  std::string last_key_;
  int64_t room_for_moves_;
  table::Sorter sorter_;
};

}  // namespace firn::load

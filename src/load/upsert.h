#pragma once

#include "formats/source.h"
#include "load/row_fold.h"
#include "table/index/key_search.h"
#include "table/index/key_set.h"

namespace firn::load {

// Holds new rows, and works out which rows they replace: earlier ones among themselves, and the
// table's. Rows and keys go to disk if need be, so memory does not bound them.
class Upsert {
 public:
  // `columns` are of `schema`, which must outlive it.
  Upsert(const iceberg::Schema& schema, table::KeyColumns columns, Resources resources,
         std::function<Status()> check);

  // No key may be null.
  Status Add(const table::Batch& batch, const formats::Unchanged& unchanged);
  // These rows take the place of others, but are not kept.
  Status Remove(const table::Batch& batch);
  // A log's rows, in its order. A value that one leaves unchanged must be found, and is never null.
  struct Changes {
    table::Batch batch;
    formats::Unchanged unchanged;
    std::vector<int64_t> removals;  // The rows that only take out their key's.
    // Each of these rows follows the removal of its old key, and has its unchanged values from
    // that.
    std::vector<int64_t> moved;
  };
  Status Apply(const Changes& changes);
  // Before FindReplaced: no new row takes over the id of the one that it replaces.
  void GiveNewRowIds() { takes_row_ids_ = false; }
  // After the last Add.
  Status SortKeys();
  // After SortKeys. Looks in the files that have come to `live` since the last call.
  Status FindReplaced(const table::Manifests& table, const table::LiveFiles& live,
                      table::RowsByFile& replaced);
  // After SortKeys: the last row of each key. To fill in unchanged cells and row ids, it must come
  // after the first FindReplaced, and have its arguments. If keeps_row_ids(), `columns` must be the
  // table's as it is stored, and each row has the id of the one that it replaces.
  Status Replay(const table::Manifests& table, const table::LiveFiles& live,
                const table::RowsByFile& replaced, const iceberg::Schema& columns,
                const table::BatchSink& sink) const;

  int64_t superseded() const { return roles_.superseded.CountBelow(INT64_MAX); }
  bool keeps_row_ids() const { return row_ids_ != nullptr; }
  // Whether the new rows take values from those that they replace.
  bool keeps_values() const { return !roles_.unchanged.empty(); }

 private:
  // `row_ids` has for each of the part's keys the id that its new row takes over, or -1.
  Status KeepRowIds(const table::KeySet::Part& part, std::span<const int64_t> row_ids);
  Result<table::Batch> WithRowIds(const table::Batch& batch, int64_t start,
                                  const iceberg::Schema& stored) const;
  // Reads the key's columns and the unchanged ones, of the live rows among `replaced`.
  Status ReadReplaced(const table::Manifests& table, const table::LiveFiles& live,
                      const table::RowsByFile& replaced, const table::BatchSink& sink) const;

  const iceberg::Schema& schema_;
  const std::vector<int32_t> key_;
  const int32_t carried_;
  const Resources resources_;
  const std::function<Status()> check_;
  RowFold::Roles roles_;
  bool takes_row_ids_ = true;
  table::BatchSpool batches_;
  table::KeySet keys_;
  int64_t searched_moves_ = 0;
  // Eight bytes for each new row: the id that it takes over plus one, or 0.
  std::unique_ptr<storage::ScratchFile> row_ids_;
};

}  // namespace firn::load

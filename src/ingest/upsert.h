#pragma once

#include "ingest/keys.h"
#include "table/batch_spool.h"
#include "table/key_spool.h"
#include "table/row_dropper.h"

namespace firn::ingest {

// Holds new rows on disk, and works out which rows they replace: earlier ones among themselves,
// and the table's. Keys are joined bucket by bucket, so memory does not bound them.
class Upsert {
 public:
  // `key` are columns of `schema`, which must outlive it.
  static Result<Upsert> Make(const iceberg::Schema& schema, std::vector<int32_t> key,
                             table::Resources resources, std::function<Status()> check);

  // No key may be null. With `only_removes`, the rows take the place of others but are not kept.
  Status Add(const table::Batch& batch, bool only_removes = false);
  // After the last Add. Looks in those files of main that `replaced` does not have yet.
  Status FindReplaced(const table::Manifests& table, table::RowsByFile& replaced);
  // After the first FindReplaced: the last row of each key. With `lineage`, the Arrow form of the
  // table as it is stored, each has the id of the row that it replaces.
  Status Replay(const std::shared_ptr<arrow::Schema>& lineage, const table::BatchSink& sink) const;

  int64_t superseded() const { return superseded_.CountBelow(INT64_MAX); }
  bool keeps_row_ids() const { return row_ids_ != nullptr; }

 private:
  using Visit = std::function<Status(std::string_view key, int64_t row, int64_t row_id)>;

  Status SpoolKeys();

  Status ForEachKey(const arrow::RecordBatch& batch, const iceberg::Schema& schema, int64_t first,
                    const Visit& visit) const;
  Status KeepRowId(int64_t row, int64_t row_id);

  const iceberg::Schema* schema_ = nullptr;
  std::vector<int32_t> key_;
  table::Resources resources_;
  std::function<Status()> check_;
  std::optional<table::BatchSpool> batches_;
  int64_t rows_ = 0;
  int64_t key_bytes_ = 0;
  KeyFilter filter_;
  std::optional<table::KeySpool> keys_;
  size_t buckets_ = 0;
  iceberg::Positions superseded_;
  // Eight bytes for each new row: the id that it takes over plus one, or 0.
  std::unique_ptr<storage::ScratchFile> row_ids_;
};

}  // namespace firn::ingest

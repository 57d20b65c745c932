#pragma once

#include "ingest/table_load.h"

namespace firn::ingest {

catalog::TableName QuarantineOf(catalog::TableName table);

// The side table for a load's bad rows. It is left alone until there is one.
class Quarantine {
 public:
  // `catalog` must outlive it.
  Quarantine(catalog::Catalog& catalog, catalog::TableName of, table::Resources resources);

  Status Add(const std::string& table_id, std::string_view source, const Rows& rows);
  int64_t rows() const { return rows_; }
  const catalog::TableName& name() const { return name_; }

  // These two need at least one row.
  Result<std::pair<catalog::TableName, catalog::CommitRequest>> Finish();
  Destination& table() { return *table_; }

 private:
  Status Open(const std::string& table_id);

  catalog::Catalog& catalog_;
  catalog::TableName name_;
  const table::Resources resources_;
  const int64_t started_ms_;
  const Options options_;
  std::unique_ptr<Destination> table_;
  std::unique_ptr<TableLoad> load_;
  int64_t rows_ = 0;
};

}  // namespace firn::ingest

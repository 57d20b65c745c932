#pragma once

#include "contracts/stored_contract.h"
#include "query/queries.h"

namespace firn::contracts {

struct Breach {
  std::string check;
  std::string why;  // It quotes no row.
  // Rows that are added cannot mend it.
  bool outlasts_appends = false;
};

struct Findings {
  std::vector<Breach> breaches;
  std::optional<int64_t> row_count;
};

// A snapshot that has passed the same contract.
struct Baseline {
  int64_t snapshot_id = 0;
  std::optional<int64_t> row_count;
};

// Runs a contract's checks as SQL; those that can reach other tables with the rights of whoever set
// it. Its members must outlive it.
struct SnapshotChecks {
  // Of the rows that the baseline has too, it reads only what SQL or a breach of a key needs. A
  // check that is wrong is a breach. After kUnavailable or kConflict it may be tried again.
  Result<Findings> Run(int64_t snapshot_id, const std::optional<Baseline>& baseline) const;
  // Whether each check fits the table, and the tables that it names.
  Status Try() const;

  catalog::Catalog& catalog;
  query::Queries& queries;
  const catalog::TableRecord& record;
  const catalog::TableVersion& table;
  const StoredContract& contract;
  std::function<Status()> wanted;
};

}  // namespace firn::contracts

// A contract's `unique` and `reference`, through the key index.
#pragma once

#include "catalog/catalog.h"
#include "contracts/stored_contract.h"
#include "table/read/row_diff.h"

namespace firn::contracts {

// The table that a reference is to. kNotFound also if whoever set the contract may not read all of
// it.
Result<catalog::TablePtr> ReferredTable(catalog::Catalog& catalog, const StoredContract& contract,
                                        const QualityCheck& check, const std::string& bucket);

// The rows of a snapshot that an earlier one, which has passed the contract, lacks.
struct FreshRows {
  // Whether their keys show that the check holds. If not, the check may hold all the same, as for
  // rows that were only moved. `target` is null for a unique check.
  Result<bool> Pass(const BoundCheck& bound, const catalog::TablePtr& target) const;

  const catalog::Tables& tables;
  const catalog::TableVersion& table;
  const iceberg::Snapshot* snapshot;
  table::RowDiff rows;
  Resources resources;
  std::function<Status()> wanted;
};

}  // namespace firn::contracts

#include "contracts/key_checks.h"

#include <arrow/record_batch.h>

#include "authz/visible_catalog.h"
#include "table/index/key_search.h"
#include "table/read/row_reader.h"

namespace firn::contracts {

Result<catalog::TablePtr> ReferredTable(catalog::Catalog& catalog, const StoredContract& contract,
                                        const QualityCheck& check, const std::string& bucket) {
  const catalog::TableRecord record =
      FIRN_TRY(catalog.tables.Find({{bucket, check.space}, check.table}));
  authz::VisibleCatalog view(catalog,
                             FIRN_TRY(authz::VisibleCatalog::RightsOf(catalog, contract.set_by)));
  if (!view.Allows("GetTableData", FIRN_TRY(view.Resolve(record))))
    return NotFound("it is out of reach");
  return catalog.tables.Load(record);
}

Result<bool> FreshRows::Pass(const BoundCheck& bound, const catalog::TablePtr& target) const {
  const table::ReadSchema columns = FIRN_TRY(
      table::ReadSchema::OfColumns(table.metadata, {bound.columns.begin(), bound.columns.end()}));
  table::KeySet keys(resources);
  for (const auto& [uri, file] : rows) {
    FIRN_TRY(table::ReadRowsAt(table.files, file.data->file, file.rows, columns,
                               resources.memory / 4, [&](const table::Batch& batch) -> Status {
                                 FIRN_TRY(wanted());
                                 return keys.Add(*batch, columns.schema, bound.columns);
                               }));
  }
  FIRN_TRY(keys.Sort());

  const bool is_own = !target || target->files.table_id() == table.files.table_id();
  const catalog::TableVersion& searched = is_own ? table : *target;
  const std::vector<int32_t> ids = target
                                       ? FIRN_TRY(BindTarget(bound, table.metadata.CurrentSchema(),
                                                             searched.metadata.CurrentSchema()))
                                       : bound.columns;
  int64_t matches = 0;
  iceberg::Positions found;  // The keys, each by its last row.
  FIRN_TRY(table::FindLiveKeys({tables.ManifestsOf(searched), {ids}, resources, nullptr, wanted},
                               is_own ? snapshot : searched.metadata.Head(), keys,
                               [&](const table::KeySet::Part& part, const table::KeyMatch& match) {
                                 ++matches;
                                 found.Add(part.last_rows[match.key]);
                                 return Status();
                               }));
  return found.Count() == keys.size() && (target || matches == keys.size());
}

}  // namespace firn::contracts

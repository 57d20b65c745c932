#include "maintenance/purge.h"

#include "base/parallel.h"

namespace firn::maintenance {

Status Purge(catalog::Catalog& catalog, const std::string& table_id,
             const std::atomic<bool>& cancelled) {
  Check(FIRN_TRY(catalog.tables.FindById(table_id)).state == catalog::TableState::kPurged);
  for (const catalog::Upload& upload : FIRN_TRY(catalog.uploads.List(table_id))) {
    FIRN_TRY(catalog.uploads.Abort(upload));
  }
  const std::string folder = table::TablePath{table_id, ""}.Key();
  for (std::string after;;) {
    const auto page = FIRN_TRY(catalog.context.warehouse.store.List(folder, after, 1000));
    if (page.empty()) return catalog.ledger.Forget(table_id);
    FIRN_TRY(ParallelFor(page.size(), 4, [&](size_t i) -> Status {
      if (cancelled) return Cancelled("the server is stopping");
      return catalog.guard.Remove(*table::TablePath::OfKey(page[i].key));
    }));
    after = page.back().key;
  }
}

}  // namespace firn::maintenance

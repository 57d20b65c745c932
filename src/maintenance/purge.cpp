#include "maintenance/purge.h"

#include <algorithm>

#include "base/units.h"
#include "catalog/drops.h"
#include "catalog/files/index_upkeep.h"
#include "maintenance/sweep.h"
#include "storage/vault.h"

namespace firn::maintenance {

using catalog::TableState;

Result<int64_t> PurgeTime(const catalog::Tables& tables, const catalog::TableRecord& record) {
  if (record.state == TableState::kPurged) return 0;
  if (record.state != TableState::kDropped && record.state != TableState::kStaged) return kNever;
  Properties properties;
  if (record.kind == catalog::Kind::kTable && !record.metadata_path.empty()) {
    const Result<catalog::TablePtr> table = tables.Load(record);
    if (table) {
      properties = (*table)->metadata.properties;
    } else {
      // Only if a client has deleted the metadata is it safe to go on without its properties.
      const auto file = tables.context().warehouse.store.Head(
          table::TablePath{record.id, record.metadata_path}.Key());
      if (!Is(file, ErrorKind::kNotFound)) return Failure(table.error());
    }
  }
  const table::Settings settings =
      FIRN_TRY(catalog::SettingsOf(tables.context().database, record, properties));
  if (!settings.gc_enabled) return kNever;
  if (const auto asked_ms = FIRN_TRY(catalog::PurgeRequestTime(tables.context().database, record)))
    return After(*asked_ms, catalog::kPurgeDelayMs);
  if (!settings.sweep_enabled) return kNever;
  // Whatever the settings, a client needs a moment to commit a staged table or ask for a purge.
  const int64_t wait_ms =
      std::max(10 * kSecondMs, After(settings.unreferenced_ms, settings.noncurrent_ms));
  int64_t active_ms = record.modified_ms;
  if (record.state == TableState::kStaged &&
      After(active_ms, wait_ms) <= tables.context().clock.NowMs()) {
    FIRN_TRY(ForEachPage(tables.context().warehouse, record.id,
                         [&](std::span<const storage::ObjectInfo> page) {
                           for (const auto& object : page)
                             active_ms = std::max(active_ms, object.modified_ms);
                           return Status();
                         }));
  }
  return After(active_ms, wait_ms);
}

Status Purge(catalog::Catalog& catalog, const catalog::TableRecord& record,
             tasks::JobControl& control, tasks::Job& job) {
  FIRN_TRY(catalog.backup.CheckCurrent());
  // Of this and an undrop or a first commit, only one can change the state.
  if (record.state != TableState::kPurged)
    FIRN_TRY(catalog.tables.Retire(record, TableState::kPurged, catalog::IfChanged::kFail));
  FIRN_TRY(catalog::PruneErasedIndexes(catalog.tables, record.id));
  for (const catalog::Upload& upload : FIRN_TRY(catalog.uploads.List(record.id)))
    FIRN_TRY(catalog.uploads.Abort(upload));
  FIRN_TRY(ForEachPage(catalog.context.warehouse, record.id,
                       [&](std::span<const storage::ObjectInfo> page) {
                         return RemoveObjects(catalog.guard, record.id, page, control, job);
                       }));
  if (job.files_in > 0)
    job.details["summary"] =
        fmt::format("removed {} ({})", Count(job.files_in, "file"), FormatSize(job.bytes_in));
  if (storage::Vault* vault = catalog.context.warehouse.vault)
    FIRN_TRY(vault->Forget(table::TableFiles(catalog.context.warehouse, record.id).Folder()));
  return catalog.ledger.Forget(record.id);
}

}  // namespace firn::maintenance

#include "catalog/files/index_upkeep.h"

#include "table/index/index_builder.h"

namespace firn::catalog {
namespace {

Result<std::set<std::string>> LiveIndexNames(const Tables& tables, const std::string& table_id,
                                             std::span<const table::KeyColumns> keys) {
  const TablePtr table = FIRN_TRY(tables.LoadById(table_id));
  const table::Manifests manifests = tables.ManifestsOf(*table);
  table::ManifestList of_data = *FIRN_TRY(manifests.List(table->metadata.Head()));
  std::erase_if(of_data, [](const iceberg::ManifestFile& each) { return each.has_deletes; });
  std::set<std::string> names;
  FIRN_TRY(manifests.ForEachLive(of_data, [&](const iceberg::ManifestEntry& data) {
    for (const table::KeyColumns& columns : keys)
      names.insert(table::IndexName(table->metadata, columns, data));
    return Status();
  }));
  return names;
}

Status PruneTable(const Tables& tables, const std::string& table_id, bool after_erasure) {
  table::IndexCache* cache = tables.context().warehouse.indexes;
  if (cache == nullptr) return {};
  const Result<TableRecord> record = tables.FindById(table_id);
  if (Is(record, ErrorKind::kNotFound) || FIRN_TRY(record).state > TableState::kLive) {
    cache->Forget(table_id);
    return {};
  }
  if (record->state == TableState::kStaged) return {};  // Its first load is still writing.
  return cache->Retain(table_id, after_erasure ? std::nullopt : std::optional(record->version),
                       std::bind_front(LiveIndexNames, std::cref(tables), table_id));
}

}  // namespace

Status PruneIndexes(const Tables& tables, const std::stop_token& stop) {
  Status outcome;
  for (const std::string& table_id : tables.context().warehouse.indexes->Tables()) {
    if (stop.stop_requested()) break;
    // One broken table must not keep the others' indexes.
    if (Status pruned = PruneTable(tables, table_id, false); !pruned) outcome = std::move(pruned);
  }
  return outcome;
}

Status PruneErasedIndexes(const Tables& tables, const std::string& table_id) {
  return PruneTable(tables, table_id, true);
}

}  // namespace firn::catalog

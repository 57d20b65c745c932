#pragma once

#include "catalog/catalog.h"
#include "catalog/files/links.h"
#include "server/disk_reserve.h"
#include "server/features.h"
#include "server/restore_check.h"
#include "server/storage_root.h"
#include "table/index/index_cache.h"

namespace firn::server {

// A data folder's database, storage, catalog and features, opened and migrated. The caller holds
// its lock.
struct State {
  // Without a master key, nothing that is sealed can be opened. `folder` must outlive it.
  static Result<std::unique_ptr<State>> Open(const DataFolder& folder, const Options& options,
                                             std::string master_key = SecretBytes(kKeyBytes));
  ~State();

  // Fails unless the database may be served. One that is behind its bucket is, for reading.
  Status StartRecords();

  std::optional<Budget> budget;
  std::optional<DiskReserve> reserve;
  std::unique_ptr<db::Database> database;
  std::optional<catalog::Links> links;
  std::optional<table::IndexCache> indexes;
  StorageRoot storage;
  std::optional<table::ManifestCache> manifests;
  catalog::Features registry;
  std::unique_ptr<catalog::Catalog> catalog;
  std::optional<FeatureSet> features;
  std::optional<RestoreCheck> restore_check;
};

}  // namespace firn::server

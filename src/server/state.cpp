#include "server/state.h"

#include <algorithm>

#include "base/log.h"
#include "base/parallel.h"
#include "catalog/backup/record_file.h"
#include "catalog/files/encryption.h"
#include "storage/scratch.h"

namespace firn::server {
namespace {

FeatureParts FeaturePartsOf(State& state, const DataFolder& folder, const Options& options,
                            Sealer sealer) {
  query::Queries::Options queries{options.query_memory,
                                  options.query_timeout_ms,
                                  {"firn", std::string(kQueryWorker), folder.root.string()},
                                  sealer.Derive("hash mask")};
  return {*state.catalog,       state.registry,    options,       folder,
          *state.storage.plain, std::move(sealer), *state.budget, std::move(queries)};
}

}  // namespace

Result<std::unique_ptr<State>> State::Open(const DataFolder& folder, const Options& options,
                                           std::string master_key) {
  auto state = std::make_unique<State>();
  const int64_t memory =
      options.memory > 0 ? options.memory : std::clamp(UsableMemory() / 4, kLeastMemory, 4 * kGiB);
  const Budget& budget = state->budget.emplace(Resources{UsableCores(), memory, folder.Scratch()});
  DiskReserve& reserve =
      state->reserve.emplace(folder.Reserve(), options.disk_reserve, !options.for_one_command);
  state->database = FIRN_TRY(folder.OpenDatabase(options.database));
  FIRN_TRY(storage::ResetScratchFolder(folder.Scratch()));
  state->storage = FIRN_TRY(OpenStorage(folder, *state->database, options));
  state->storage.warehouse->linked = &state->links.emplace(*state->database);
  state->storage.warehouse->scratch = folder.Scratch();
  Sealer sealer(std::move(master_key));
  state->storage.warehouse->indexes = &state->indexes.emplace(
      folder.Indexes(), options.index_cache, sealer.Derive("key index"), SystemClock());
  if (state->storage.admits)
    *state->storage.admits = std::bind_front(&DiskReserve::Admit, &reserve);
  state->manifests.emplace(budget.cache_bytes());
  state->catalog = std::make_unique<catalog::Catalog>(
      catalog::Context{*state->database, *state->storage.warehouse, *state->manifests,
                       SystemClock(), RandomIds(), state->registry},
      budget.cache_bytes());
  catalog::Catalog& catalog = *state->catalog;
  state->features.emplace(FeaturePartsOf(*state, folder, options, std::move(sealer)));
  FIRN_TRY(catalog.Open(folder.Seat()));
  catalog.backup.remedy = "firn recover --data " + folder.root.string();
  state->restore_check.emplace(folder, catalog);
  state->storage.vault->was_protected =
      std::bind_front(catalog::IsMarkedEncrypted, std::ref(*state->database));
  if (state->storage.is_tiered)
    *state->storage.is_tiered = [&catalog](std::string_view key) {
      return catalog.tiering.Covers(key);
    };
  return state;
}

State::~State() {
  features.reset();
  if (restore_check && database->IsShared() && database->CheckWritable())
    LogIfFailed("leaving the other servers", catalog->cluster.Leave());
}

Status State::StartRecords() {
  FIRN_TRY(catalog::CheckRecordFormat(*database, storage.warehouse->store));
  catalog::CatalogBackup& records = catalog->backup;
  const Status current = restore_check->Run();
  if (current) {
    FIRN_TRY(restore_check->StartNoting());
    FIRN_TRY(catalog::MarkEncryptedTables(catalog->context));
    // A full disk must not keep the server from starting and freeing some.
    LogIfFailed("recording the catalog in the bucket", records.Condense(true));
    return {};
  }
  if (current.error().code != catalog::kBehind) return current;
  if (!FIRN_TRY(records.IsNew())) {
    Log(LogLevel::kError, "{}", current.error().message);
    return {};
  }
  return Invalid(
      "{} holds a catalog, but the database is new; run `{}` to rebuild it, or give the --db that "
      "other servers use",
      storage.warehouse->Uri(""), records.remedy);
}

}  // namespace firn::server

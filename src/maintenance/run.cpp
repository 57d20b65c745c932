#include "maintenance/run.h"

#include "table/index/index_builder.h"
#include "table/marks.h"

namespace firn::maintenance {

Result<Run> Run::Open(catalog::Catalog& catalog, const std::string& table_id,
                      const RunOptions& options, const Resources& resources,
                      tasks::JobControl& control) {
  Run run{catalog, options, resources, control, {.id = table_id}};
  run.author.lease = control.lease;
  FIRN_TRY(run.Refresh());
  run.index_hold = table::HoldNewIndexes(run.table->files);
  return run;
}

Status Run::Refresh() {
  pin = catalog.snapshot_uses.Pin(record.id);
  record = FIRN_TRY(catalog.tables.FindById(record.id));
  if (record.state != catalog::TableState::kLive &&
      (record.state != catalog::TableState::kDropped || !options.takes_dropped))
    return catalog::NoSuchTable(record.name.ToString());
  table = FIRN_TRY(catalog.tables.Load(record));
  settings = FIRN_TRY(catalog::SettingsOf(catalog.context.database, record, metadata().properties));
  return {};
}

Status Run::TakeShare(Budget::Use use) {
  if (budget == nullptr) return {};
  share.reset();
  const bool is_short = use == Budget::Use::kShort;
  bool has_waited = false;
  Result<Budget::Share> taken = budget->Take({use, (is_short ? 16 : 32) * kMiB}, [&] {
    has_waited = true;
    control.ShowWait(fmt::format("memory or cores, which other {} hold",
                                 is_short ? "short jobs and loads" : "long jobs and loads"));
    return control.Advance();
  });
  control.ShowWait("");
  share = FIRN_TRY(std::move(taken));
  resources = *share;
  return has_waited ? Refresh() : Status();
}

Result<std::vector<iceberg::Update>> Extend(const Run& run, const table::Manifests& table,
                                            const table::SnapshotChange& change) {
  auto updates = FIRN_TRY(table::ExtendBranch(table, change, run.catalog.context.ids, run.NowMs()));
  std::get<iceberg::AddSnapshot>(updates[0]).snapshot.summary[std::string(table::kRunIdMark)] =
      run.control.job_id;
  return updates;
}

void Abridge(std::vector<std::string>& notes, size_t most) {
  if (notes.size() <= most) return;
  const size_t more = notes.size() - most;
  notes.resize(most);
  notes.push_back(fmt::format("and {} more", more));
}

}  // namespace firn::maintenance

#include "load/raw_rows.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "load/row_buffer.h"
#include "table/marks.h"

namespace firn::load {

std::string RawText(std::string raw) {
  return IsUtf8(raw) ? std::move(raw) : "base64:" + Base64(raw);
}

Result<RawRows> RawRows::Open(catalog::Catalog& catalog, const catalog::TableRecord& quarantine,
                              const std::string& where, const Path& scratch) {
  RawRows rows;
  rows.catalog_ = &catalog;
  rows.name_ = quarantine.name;
  rows.table_ = FIRN_TRY(catalog.tables.Load(quarantine));
  rows.resources_ = {1, kBatchBytes, scratch};
  const iceberg::TableMetadata& metadata = rows.table_->metadata;
  rows.columns_ = FIRN_TRY(table::ReadSchema::Make(metadata, metadata.CurrentSchema()));
  const iceberg::Schema& schema = rows.columns_.schema;
  for (const auto& [name, type] : {std::pair("source", iceberg::TypeId::kString),
                                   {"line", iceberg::TypeId::kLong},
                                   {"raw", iceberg::TypeId::kString}}) {
    const iceberg::Field* field = FIRN_TRY(iceberg::FindColumn(schema, name, true));
    if (field->type.id != type) return Invalid("{} is no quarantine", quarantine.name.ToString());
    rows.ids_.push_back(field->id);
  }
  if (!where.empty())
    rows.filter_ = FIRN_TRY(Within("--where", iceberg::ParseExpression(where, schema)));
  const table::Manifests manifests = catalog.tables.ManifestsOf(*rows.table_);
  FIRN_TRY(rows.live_->MoveTo(manifests, metadata.Head()));
  rows.tasks_ = FIRN_TRY(rows.live_->Matching(rows.filter_));
  std::ranges::stable_sort(rows.tasks_, {},
                           [](const table::ScanTask& task) { return task.data->sequence_number; });
  return rows;
}

Status RawRows::ForEach(const std::function<Status(Row)>& visit) const {
  const iceberg::Schema& schema = columns_.schema;
  const table::Manifests manifests = catalog_->tables.ManifestsOf(*table_);
  table::DeletedRows deleted(manifests, tasks_, resources_);
  for (size_t task = 0; task < tasks_.size(); ++task) {
    const iceberg::Positions& gone = *FIRN_TRY(deleted.Of(task));
    int64_t position = 0;
    const auto take = [&](const table::Batch& batch) -> Status {
      const auto sources = FIRN_TRY(table::ColumnView::Of(*batch, schema, ids_[0]));
      const auto lines = FIRN_TRY(table::ColumnView::Of(*batch, schema, ids_[1]));
      const auto texts = FIRN_TRY(table::ColumnView::Of(*batch, schema, ids_[2]));
      const std::vector<bool> wanted = FIRN_TRY(table::Evaluate(filter_, schema, *batch));
      for (int64_t row = 0; row < batch->num_rows(); ++row, ++position) {
        if (!wanted[row] || gone.Contains(position)) continue;
        FIRN_TRY(visit({sources.As<std::string>(row),
                        lines.As<int64_t>(row),
                        texts.As<std::string>(row),
                        {task, position}}));
      }
      return {};
    };
    FIRN_TRY(table::ReadRows(manifests.files(), *tasks_[task].data, {}, columns_, resources_.memory,
                             take));
  }
  return {};
}

NamedCommit RawRows::Removal(std::span<const Place> places, const std::string& run_id) const {
  const auto taken = std::make_shared<table::RowsByFile>();
  for (const Place& place : places)
    (*taken)[tasks_[place.task].data->file.path].Add(place.position);
  catalog::CommitRequest commit;
  commit.build = [this, taken, count = std::ssize(places),
                  run_id](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const table::Settings settings = FIRN_TRY(table::ParseSettings(now.metadata().properties));
    table::RowDropper dropper(settings, catalog_->context.ids, resources_,
                              [](int64_t) { return Status(); });
    table::SnapshotChange change{.operation = "delete",
                                 .summary = {{std::string(table::kRunIdMark), run_id}}};
    FIRN_TRY(live_->MoveTo(now, now.metadata().Head()));
    if (FIRN_TRY(dropper.Drop(now, *live_, *taken, change)) != count)
      return Unavailable("{} was changed meanwhile; run it again", name_.ToString());
    return table::ExtendBranch(now, change, catalog_->context.ids, catalog_->context.clock.NowMs());
  };
  return {name_, std::move(commit)};
}

}  // namespace firn::load

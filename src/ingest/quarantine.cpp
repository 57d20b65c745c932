#include "ingest/quarantine.h"

#include <arrow/record_batch.h>
#include <arrow/table_builder.h>

#include "base/text.h"
#include "table/row_builder.h"

namespace firn::ingest {

using iceberg::TypeId;
using table::FromArrow;

catalog::TableName QuarantineOf(catalog::TableName table) {
  table.name += "_quarantine";
  return table;
}

Quarantine::Quarantine(catalog::Catalog& catalog, catalog::TableName of, table::Resources resources)
    : catalog_(catalog),
      name_(QuarantineOf(std::move(of))),
      resources_(std::move(resources)),
      started_ms_(catalog.context.clock.NowMs()) {}

Status Quarantine::Open(const std::string& table_id) {
  iceberg::Schema schema{0,
                         {{1, "loaded_at", {TypeId::kTimestampTz}},
                          {2, "source", {TypeId::kString}},
                          {3, "line", {TypeId::kLong}},
                          {4, "column_name", {TypeId::kString}},
                          {5, "reason", {TypeId::kString}},
                          {6, "raw", {TypeId::kString}}}};
  table_ = FIRN_TRY(Destination::Open(catalog_, name_));
  if (!table_->is_new()) {
    const iceberg::Schema& found = table_->table()->metadata.CurrentSchema();
    const auto column = [](const iceberg::Field& field) {
      return std::tie(field.name, field.type, field.required);
    };
    if (!std::ranges::equal(found.fields, schema.fields, {}, column, column)) {
      return Invalid("bad rows go to {}, but that table has other columns; rename it",
                     name_.ToString());
    }
    schema = found;
  }
  FIRN_TRY(table_->Prepare(schema, options_));
  // So that whoever has limits on that table cannot read its rows here.
  FIRN_TRY(catalog_.context.database.Write([&](db::Session& session) {
    return catalog::WriteAttributes(session, table_->table()->files.table_id(),
                                    catalog::kSourceKind, {{{table_id, ""}}});
  }));
  load_ = FIRN_TRY(TableLoad::Start(*table_, options_, catalog_.context.ids, resources_,
                                    [](int64_t) { return Status(); }));
  return {};
}

Status Quarantine::Add(const std::string& table_id, std::string_view source, const Rows& rows) {
  if (!load_) FIRN_TRY(Open(table_id));
  const iceberg::Schema& schema = load_->schema();
  const auto builder = FIRN_TRY(FromArrow(
      arrow::RecordBatchBuilder::Make(table::ToArrow(schema), arrow::default_memory_pool())));
  for (const auto& [row, fault] : rows.faults) {
    const iceberg::Value cells[] = {
        started_ms_ * 1000,       std::string(source),
        rows.place(row),          fault.column.empty() ? iceberg::Value() : fault.column,
        RepairUtf8(fault.reason), rows.text(row)};
    for (int i = 0; i < builder->num_fields(); ++i)
      FIRN_TRY(table::AppendValue(*builder->GetField(i), schema.fields[i].type, cells[i]));
  }
  rows_ += std::ssize(rows.faults);
  return load_->Write(FIRN_TRY(FromArrow(builder->Flush())));
}

Result<std::pair<catalog::TableName, catalog::CommitRequest>> Quarantine::Finish() {
  FIRN_TRY(load_->Finish());
  return table_->Request([this](const table::Manifests& now) { return load_->ChangeFor(now); });
}

}  // namespace firn::ingest

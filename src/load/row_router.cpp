#include "load/row_router.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "formats/debezium/debezium.h"
#include "formats/json/json_rows.h"
#include "load/raw_rows.h"

namespace firn::load {
namespace {

using Cells = std::vector<iceberg::Value>;

Status FirstFault(const Delivery& delivery) {
  for (const formats::Rows& rows : delivery.parts) {
    if (rows.faults.empty()) continue;
    const auto& [row, fault] = *rows.faults.begin();
    return Invalid(
        "{} {}{}: {}", delivery.unit, rows.place(row),
        fault.column.empty()
            ? Message()
            : Compose(", column '{}'", Message::Naming(Mention::Kind::kColumn, fault.column)),
        fault.reason);
  }
  return {};
}

Resources ForSide(const Resources& all) { return {1, all.memory / 8, all.scratch}; }

}  // namespace

RowRouter::RowRouter(const Setting& setting)
    : setting_(setting),
      started_us_(setting.catalog.context.clock.NowMs() * 1000),
      quarantine_(setting.catalog, setting.table, catalog::kQuarantine, QuarantineSchema(),
                  ForSide(setting.resources)),
      log_(setting.catalog, setting.table, catalog::kChangeLog, ChangeLogSchema(),
           ForSide(setting.resources)) {}

Result<std::unique_ptr<RowRouter>> RowRouter::Start(const Setting& setting) {
  std::unique_ptr<RowRouter> router(new RowRouter(setting));
  if (setting.contract) {
    router->validator_ = FIRN_TRY(
        RowValidator::Make(setting.catalog, *setting.contract, setting.table, setting.load.schema(),
                           setting.options.mode, setting.resources, setting.notices));
  }
  if (setting.options.mode == formats::Mode::kCdc) {
    router->changes_ = FIRN_TRY(ChangeMerge::Make(setting.catalog, setting.table, setting.load,
                                                  setting.resources, setting.rejected));
    router->erased_ = FIRN_TRY(ErasedEvents::Open(setting.catalog, setting.table, setting.load));
  }
  return router;
}

Status RowRouter::Take(std::span<const Delivery> deliveries) {
  std::vector<const formats::Rows*> coming;
  for (const Delivery& delivery : deliveries) {
    for (formats::Rows& rows : delivery.parts) {
      formats::Faults faults;
      FIRN_TRY(setting_.load.Check(rows.batch, faults));
      std::erase_if(faults, [&](const auto& each) {
        return !rows.ops.empty() && !formats::HasKey(rows.ops[each.first]);
      });
      rows.faults.merge(faults);
      if (erased_) FIRN_TRY(erased_->PassOver(rows, changes_->order()));
      if (changes_) FIRN_TRY(changes_->Check(rows));
      coming.push_back(&rows);
    }
    if (!setting_.options.quarantine) delivery.result.accepted = FirstFault(delivery);
  }
  if (validator_) FIRN_TRY(validator_->LookUp(coming));
  for (const Delivery& delivery : deliveries) {
    if (validator_ && delivery.result.accepted) FIRN_TRY(ValidateAll(delivery));
    if (!delivery.result.accepted) continue;
    if (const Status fault = first_fault_.text.empty() ? FirstFault(delivery) : Status(); !fault)
      first_fault_ = Compose("{}: {}", delivery.source, fault.error());
    for (const formats::Rows& rows : delivery.parts) {
      FIRN_TRY(SetAside(delivery, rows));
      FIRN_TRY(Write(delivery, rows));
    }
  }
  return {};
}

Result<bool> RowRouter::TakePages(const formats::Object& parquet, const TableLoad::Took& took) {
  if (validator_ || setting_.options.keeps_log) return false;
  return setting_.load.WritePages(parquet, [&](int64_t rows, int64_t bytes) {
    rows_taken_ += rows;
    return took(rows, bytes);
  });
}

Status RowRouter::ValidateAll(const Delivery& delivery) {
  for (formats::Rows& rows : delivery.parts) {
    const formats::Faults unreadable = rows.faults;
    FIRN_TRY(validator_->Check(rows));
    if (rows.is_json) continue;
    // Only JSON can be replayed, and these rows have been read well enough to be written so.
    rows.text = [unreadable, text = rows.text, batch = rows.batch, unchanged = rows.unchanged,
                 this](int64_t row) {
      const Result<std::string> json =
          formats::RowAsJson(*batch, setting_.load.schema(), unchanged, row);
      return json && !unreadable.contains(row) ? *json : text(row);
    };
  }
  if (setting_.options.refuses_any) delivery.result.accepted = FirstFault(delivery);
  if (delivery.result.accepted) return {};
  for (const formats::Rows& rows : delivery.parts) FIRN_TRY(validator_->Forget(rows));
  return {};
}

Status RowRouter::SetAside(const Delivery& delivery, const formats::Rows& rows) {
  std::vector<Cells> cells;
  for (const auto& [row, fault] : rows.faults) {
    delivery.result.bad.push_back(rows.place(row));
    if (setting_.is_replay) continue;
    cells.push_back({started_us_, std::string(delivery.source), rows.place(row),
                     fault.column.empty() ? iceberg::Value() : fault.column,
                     RepairUtf8(fault.reason.text), RawText(rows.text(row))});
  }
  return quarantine_.Write(cells);
}

Status RowRouter::Log(const Delivery& delivery, const formats::Rows& rows,
                      std::span<const int64_t> kept) {
  const table::Column column = rows.batch->GetColumnByName(std::string(formats::kPositionColumn));
  const table::ColumnView positions(
      column,
      setting_.load.schema()
          .fields[rows.batch->schema()->GetFieldIndex(std::string(formats::kPositionColumn))]
          .type);
  std::vector<Cells> cells;
  for (const int64_t row : kept) {
    cells.push_back({started_us_, std::string(delivery.source), rows.place(row),
                     std::string(1, static_cast<char>(rows.ops[row])), positions.At(row),
                     RawText(rows.text(row))});
  }
  return log_.Write(cells);
}

Status RowRouter::Write(const Delivery& delivery, const formats::Rows& rows) {
  std::vector<int64_t> left_out;
  std::vector<int64_t> kept;
  if (!changes_) left_out.append_range(std::views::keys(rows.faults));
  for (int64_t row = 0; row < std::ssize(rows.ops); ++row) {
    const bool is_kept = rows.ops[row] != formats::Op::kNone && !rows.faults.contains(row);
    (is_kept ? kept : left_out).push_back(row);
  }
  const table::Batch good = FIRN_TRY(table::Without(rows.batch, left_out));
  rows_taken_ += good->num_rows();
  delivery.result.rows += good->num_rows();
  if (setting_.options.keeps_log) FIRN_TRY(Log(delivery, rows, kept));
  return changes_ ? changes_->Add(rows, kept, good)
                  : setting_.load.Write(good, formats::UnchangedWithout(rows.unchanged, left_out));
}

Result<int64_t> RowRouter::Finish(const table::Manifests& now) {
  const int64_t left_out = changes_ ? FIRN_TRY(changes_->Finish(now)) : 0;
  FIRN_TRY(setting_.load.Finish());
  return changes_ ? left_out : setting_.load.figures().rows_superseded;
}

std::vector<SideTable*> RowRouter::SideTables() {
  std::vector<SideTable*> tables{&quarantine_, &log_};
  if (changes_) tables.push_back(&changes_->deleted_keys());
  std::erase_if(tables, [](const SideTable* each) { return each->rows() == 0; });
  return tables;
}

}  // namespace firn::load

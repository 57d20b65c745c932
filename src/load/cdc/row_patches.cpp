#include "load/cdc/row_patches.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/concatenate.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "formats/debezium/source_position.h"

namespace firn::load {

using table::FromArrow;

Result<table::Batch> RowsWhere(const table::Batch& batch, int64_t start,
                               const std::function<bool(int64_t)>& wanted) {
  std::vector<int64_t> others;
  for (int64_t row = start; row < start + batch->num_rows(); ++row) {
    if (!wanted(row)) others.push_back(row);
  }
  return table::Without(batch, others, start);
}

std::set<RowPatches::Donor> RowPatches::DonorsOf(const Patch& patch) {
  std::set<Donor> donors(std::from_range, std::views::values(patch.cells));
  donors.insert(patch.base);
  return donors;
}

void RowPatches::Add(Patch patch) {
  const std::set<Donor> donors = DonorsOf(patch);
  for (const Donor& donor : donors) {
    needs_[donor].patches.push_back(patches_.size());
    ++needs_[donor].unwritten;
  }
  lacking_.push_back(donors.size());
  patches_.push_back(std::move(patch));
}

void RowPatches::NoteLiveRow(const std::string& key, const StoredKeys::Row& row) {
  if (!needs_.contains(key)) return;
  auto& [file, rows] = live_rows_[row.data->file.path];
  file = &row.data->file;
  rows.Add(row.number);
}

void RowPatches::Supply(Need& need, table::Batch row) {
  need.row = std::move(row);
  for (const size_t patch : need.patches) {
    if (--lacking_[patch] == 0) ready_.push_back(patch);
  }
}

Status RowPatches::Offer(const table::Batch& events, int64_t start) {
  if (needs_.empty()) return {};
  std::vector<Need*> met;
  const table::Batch wanted = FIRN_TRY(RowsWhere(events, start, [&](int64_t row) {
    const auto found = needs_.find(row);
    if (found != needs_.end()) met.push_back(&found->second);
    return found != needs_.end();
  }));
  for (const auto& [row, need] : std::views::enumerate(met)) Supply(*need, wanted->Slice(row, 1));
  if (!met.empty()) bytes_ += arrow::util::TotalBufferSize(*wanted);
  if (bytes_ > resources_.memory)
    return TooLarge(
        "the events that leave out unchanged values do not fit in memory; load them in parts, or "
        "raise --memory");
  return WriteReady();
}

Status RowPatches::WriteReady() {
  if (ready_.empty()) return {};
  arrow::ArrayVector columns;
  for (int index = 0; const iceberg::Field& field : load_.schema().fields) {
    arrow::ArrayVector cells;
    arrow::StringBuilder positions;
    for (const size_t each : ready_) {
      const Patch& patch = patches_[each];
      const auto own = patch.cells.find(field.id);
      cells.push_back(
          needs_.at(own == patch.cells.end() ? patch.base : own->second).row->column(index));
      if (field.name == formats::kPositionColumn)
        FIRN_TRY(FromArrow(positions.Append(patch.position)));
    }
    columns.push_back(FIRN_TRY(FromArrow(
        field.name == formats::kPositionColumn ? positions.Finish() : arrow::Concatenate(cells))));
    ++index;
  }
  const int64_t count = std::ssize(ready_);
  for (const size_t each : std::exchange(ready_, {})) {
    for (const Donor& donor : DonorsOf(patches_[each])) {
      if (--needs_.at(donor).unwritten == 0) needs_.erase(donor);
    }
  }
  return load_.Write(arrow::RecordBatch::Make(table::ToArrow(load_.schema()), count, columns));
}

Status RowPatches::Write(const table::Manifests& table) {
  if (needs_.empty()) return {};
  const table::ReadSchema columns =
      FIRN_TRY(table::ReadSchema::Make(table.metadata(), load_.schema()));
  const auto take = [&](const table::Batch& batch) -> Status {
    table::Keys keys = FIRN_TRY(table::Keys::Of(*batch, columns.schema, load_.key()));
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      const auto found = needs_.find(keys.At(row));
      if (found != needs_.end()) Supply(found->second, batch->Slice(row, 1));
    }
    return WriteReady();
  };
  for (const auto& [file, rows] : std::views::values(live_rows_))
    FIRN_TRY(table::ReadRowsAt(table.files(), *file, rows, columns, resources_.memory / 4, take));
  return needs_.empty() ? Status() : Internal("a row whose values are to be kept was not found");
}

}  // namespace firn::load

#include "load/cdc/change_merge.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "table/marks.h"

namespace firn::load {
namespace {

using iceberg::TypeId;
using table::FromArrow;

constexpr int64_t kBytesPerChangedKey = 420;  // With its positions.
constexpr int64_t kBytesPerPartialEvent = 400;
constexpr const char* kByTombstoneColumn = "_by_tombstone";
constexpr const char* kDeletedAtColumn = "_deleted_at";
constexpr int kManifestsForKind = 4;

const iceberg::Field* PositionField(const iceberg::Schema& schema) {
  const auto found =
      std::ranges::find(schema.fields, formats::kPositionColumn, &iceberg::Field::name);
  return found == schema.fields.end() ? nullptr : &*found;
}

iceberg::Schema DeletedKeysSchema(const TableLoad& load) {
  iceberg::Schema schema;
  const auto add = [&](std::string_view name, const iceberg::Type& type) {
    schema.fields.push_back(
        {static_cast<int32_t>(schema.fields.size()) + 1, std::string(name), type});
  };
  for (const int32_t id : load.key())
    add(load.schema().Find(id)->name, load.schema().Find(id)->type);
  add(formats::kPositionColumn, {TypeId::kString});
  add(kByTombstoneColumn, {TypeId::kBoolean});
  add(kDeletedAtColumn, {TypeId::kTimestampTz});
  return schema;
}

std::vector<int32_t> LeftOutOf(const formats::Rows& rows, int64_t row) {
  std::vector<int32_t> columns;
  for (const auto& [id, flags] : rows.unchanged) {
    if (flags[row]) columns.push_back(id);
  }
  return columns;
}

}  // namespace

ChangeMerge::ChangeMerge(catalog::Catalog& catalog, const Destination& table, TableLoad& load,
                         Resources resources, table::BatchSpool spool, RejectedEvents& rejected)
    : catalog_(catalog),
      load_(load),
      resources_(std::move(resources)),
      position_id_(PositionField(load.schema())->id),
      spool_(std::move(spool)),
      deleted_(catalog, table, catalog::kDeletedKeys, DeletedKeysSchema(load),
               {1, resources_.memory / 8, resources_.scratch}),
      rejected_(rejected) {}

Result<std::unique_ptr<ChangeMerge>> ChangeMerge::Make(catalog::Catalog& catalog,
                                                       const Destination& table, TableLoad& load,
                                                       const Resources& resources,
                                                       RejectedEvents& rejected) {
  const iceberg::Field* position = PositionField(load.schema());
  if (position == nullptr || position->type.id != TypeId::kString)
    return Invalid("--mode=cdc needs the column {} for text of its own; rename the table's",
                   formats::kPositionColumn);
  for (const int32_t id : load.key()) {
    if (load.schema().PathTo(id).size() > 1)
      return Invalid("the key of change events cannot be inside a struct");
  }
  std::unique_ptr<ChangeMerge> merge(new ChangeMerge(
      catalog, table, load, resources, table::BatchSpool(resources.scratch), rejected));
  const Properties& properties = table.metadata().properties;
  if (const auto found = properties.find(table::kFailoversProperty); found != properties.end())
    merge->order_ = formats::PositionOrder(FIRN_TRY(table::ParseFailovers(found->second)));
  if (!table.is_new()) FIRN_TRY(merge->LearnKind(catalog.tables.ManifestsOf(*table.table())));
  return merge;
}

// From the newest files' bounds, so that no row is read.
Status ChangeMerge::LearnKind(const table::Manifests& table) {
  const auto note = [&](const iceberg::ManifestEntry& entry) {
    const std::string* bound = iceberg::FindMetric(entry.file.upper_bounds, position_id_);
    if (entry.IsLive() && bound != nullptr &&
        formats::SourcePosition::Parse(*bound).place.contains(':'))
      kind_ = Cut(*bound, ':').first;
    return false;
  };
  const auto list = FIRN_TRY(table.List(table.metadata().Head()));
  for (const iceberg::ManifestFile& manifest : std::views::take(*list, kManifestsForKind)) {
    if (kind_.empty()) FIRN_TRY(table.Sift(manifest, {position_id_}, note));
  }
  return {};
}

Status ChangeMerge::Check(formats::Rows& rows) {
  const table::ColumnView positions =
      FIRN_TRY(table::ColumnView::Of(*rows.batch, load_.schema(), position_id_));
  for (int64_t row = 0; row < std::ssize(rows.ops); ++row) {
    if (rows.ops[row] == formats::Op::kNone || rows.faults.contains(row)) continue;
    if (const Status fits = CheckKind(positions.As<std::string>(row)); !fits)
      rows.faults[row] = {"", Compose("{}", fits.error())};
    if (rejected_.empty() || LeftOutOf(rows, row).empty()) continue;
    if (const auto found = rejected_.find(Sha256Hex(rows.text(row))); found != rejected_.end())
      rows.faults.try_emplace(row, found->second);
  }
  return {};
}

Status ChangeMerge::CheckKind(std::string_view position) {
  const std::string_view kind = formats::SourcePosition::Parse(position).kind();
  if (kind_.empty()) kind_ = kind;
  if (kind.empty() || kind == kind_) return {};
  return Invalid(
      "some changes are ordered by '{}' and others by '{}', which do not compare; name one with "
      "--order-by, or load a new table",
      kind_, Utf8Prefix(kind, 30));
}

Status ChangeMerge::Add(const formats::Rows& rows, std::span<const int64_t> kept,
                        const table::Batch& good) {
  if (kept.empty()) return {};
  if (rows.moved.empty()) return AddChanges(rows, kept, good);
  // An update that changes the key gets the delete of the old key before it.
  arrow::RecordBatchVector pieces;
  std::vector<int64_t> origins;
  int64_t taken = 0;
  for (const auto& [at, row] : std::views::enumerate(kept)) {
    const auto moved = std::ranges::lower_bound(rows.moved, row);
    if (moved != rows.moved.end() && *moved == row) {
      pieces.push_back(good->Slice(taken, at - taken));
      pieces.push_back(rows.former_keys->Slice(moved - rows.moved.begin(), 1));
      origins.push_back(-1);
      taken = at;
    }
    origins.push_back(row);
  }
  pieces.push_back(good->Slice(taken));
  return AddChanges(rows, origins, FIRN_TRY(FromArrow(arrow::ConcatenateRecordBatches(pieces))));
}

// `origins` has for each row of `batch` its number in `rows`, or -1 for an implied delete.
Status ChangeMerge::AddChanges(const formats::Rows& rows, std::span<const int64_t> origins,
                               const table::Batch& batch) {
  Keys keys = FIRN_TRY(Keys::Of(*batch, load_.schema(), load_.key()));
  const table::ColumnView positions =
      FIRN_TRY(table::ColumnView::Of(*batch, load_.schema(), position_id_));
  filter_.Add(keys);
  for (const auto& [row, origin] : std::views::enumerate(origins)) {
    const int64_t number = std::ssize(changes_);
    Change& change = changes_.emplace_back(
        nullptr, origin < 0 ? formats::Op::kDelete : rows.ops[origin], origin >= 0);
    if (change.op == formats::Op::kTruncate) continue;
    const auto [entry, is_new] = keys_.try_emplace(keys.At(row));
    if (is_new) bytes_ += std::ssize(entry->first) + kBytesPerChangedKey;
    change.key = &*entry;

    if (formats::Removes(change.op)) continue;
    KeptValues::Partial partial{LeftOutOf(rows, origin)};
    if (partial.columns.empty()) continue;
    partial.digest = Sha256Hex(rows.text(origin));
    if (row > 0 && origins[row - 1] < 0) partial.former_key = changes_[number - 1].key->first;
    kept_.AddPartial(number, entry->first, std::move(partial));
    if (change.op == formats::Op::kCreate) kept_.AddCreate(number, positions.As<std::string>(row));
    bytes_ += kBytesPerPartialEvent;
  }
  bytes_ += std::ssize(origins) * int64_t{sizeof(Change)};
  if (bytes_ <= resources_.memory) return spool_.Add(batch);
  return TooLarge(
      "the events have more than {} keys, which is all that fit in memory; load them in parts, or "
      "raise --memory",
      WithCommas(std::ssize(keys_)));
}

Status ChangeMerge::ReadLog(const table::Manifests& now, const catalog::TablePtr& side) {
  log_ = FIRN_TRY(SourceLog::Of(now.metadata()));
  if (side) log_.NoteUndoneDeletes(FIRN_TRY(SourceLog::Of(side->metadata)));
  // The table has been emptied, and follows a source of another kind.
  if (!kind_.empty() && formats::SourcePosition::Parse(log_.highest).kind() != kind_)
    log_.highest = log_.truncated = "";
  if (log_.is_recorded || now.metadata().CurrentSchema().Find(position_id_) == nullptr) return {};
  const auto take = [&](const arrow::RecordBatch& batch, const iceberg::Schema& read) -> Status {
    const auto positions = FIRN_TRY(table::ColumnView::Of(batch, read, position_id_));
    for (int64_t row = 0; row < batch.num_rows(); ++row)
      log_.Advance(order_, positions.As<std::string>(row));
    return {};
  };
  return ReadColumns(now, {position_id_}, {}, resources_, take);
}

Status ChangeMerge::LookUp(const table::Manifests& table, std::span<const int32_t> key,
                           const std::set<int32_t>& more, const Note& note) {
  const iceberg::Schema& schema = table.metadata().CurrentSchema();
  std::set<int32_t> ids(key.begin(), key.end());
  if (!std::ranges::all_of(ids, [&](int32_t id) { return schema.Find(id) != nullptr; })) return {};
  ids.insert_range(more);
  // The table gets that column with its first events.
  const iceberg::Field* field = PositionField(schema);
  const int32_t position_id = field == nullptr ? -1 : field->id;
  if (field != nullptr) ids.insert(position_id);
  return ReadColumns(table, ids, filter_.For(schema, key), resources_,
                     [&](const arrow::RecordBatch& batch, const iceberg::Schema& read) -> Status {
                       Keys keys = FIRN_TRY(Keys::Of(batch, read, key));
                       const auto positions = table::ColumnView::Of(batch, read, position_id);
                       for (int64_t row = 0; row < batch.num_rows(); ++row) {
                         const auto found = keys_.find(keys.At(row));
                         if (found == keys_.end()) continue;
                         std::string position = positions ? positions->As<std::string>(row) : "";
                         FIRN_TRY(CheckKind(position));
                         note(found->second, std::move(position), batch, row);
                       }
                       return {};
                     });
}

Status ChangeMerge::LookUpAll(const table::Manifests& now, const catalog::TablePtr& side) {
  const auto raise = [this](std::optional<std::string>& highest, std::string position) {
    if (!highest || std::is_gteq(order_.Compare(position, *highest))) highest = std::move(position);
  };
  FIRN_TRY(LookUp(now, load_.key(), {}, [&](Key& key, std::string position, const auto&, int64_t) {
    raise(key.live, std::move(position));
  }));
  if (!side) return {};
  std::vector<int32_t> ids;
  for (const iceberg::Field& field : side->metadata.CurrentSchema().fields) ids.push_back(field.id);
  const auto note = [&](Key& key, std::string position, const arrow::RecordBatch& batch,
                        int64_t row) {
    const table::Column times = batch.GetColumnByName(kDeletedAtColumn);
    if (times && log_.IsUndone(static_cast<const arrow::TimestampArray&>(*times).Value(row)))
      return;
    raise(key.deleted, std::move(position));
    const table::Column flags = batch.GetColumnByName(kByTombstoneColumn);
    key.had_delete =
        key.had_delete || !flags || !static_cast<const arrow::BooleanArray&>(*flags).Value(row);
  };
  return LookUp(catalog_.tables.ManifestsOf(*side), std::span(ids).first(load_.key().size()),
                {ids.begin(), ids.end()}, note);
}

// In the order of arrival.
Status ChangeMerge::ForEachChange(const std::function<Status(const Change&, Mark)>& visit) const {
  int64_t number = 0;
  return spool_.Replay([&](const table::Batch& batch) -> Status {
    const auto positions = FIRN_TRY(table::ColumnView::Of(*batch, load_.schema(), position_id_));
    for (int64_t row = 0; row < batch->num_rows(); ++row, ++number)
      FIRN_TRY(visit(changes_[number], {number, positions.As<std::string>(row)}));
    return {};
  });
}

Status ChangeMerge::FoldTruncate(Mark mark) {
  FIRN_TRY(log_.CheckIsOld(mark.position, log_.highest));
  log_.Advance(order_, mark.position);
  // A truncate that comes again must not take the rows that have its own position.
  if (std::is_gt(order_.Compare(mark.position, log_.truncated))) {
    log_.truncated = std::move(mark.position);
    truncate_row_ = mark.row;
  }
  return {};
}

// The table's own rows have the number -1.
bool ChangeMerge::Survives(const Mark& mark) const {
  return log_.truncated.empty() ||
         order_.Survives(mark.position, log_.truncated, mark.row >= truncate_row_);
}

Status ChangeMerge::Fold(const Change& change, Mark mark) {
  if (change.op == formats::Op::kTruncate) return FoldTruncate(std::move(mark));
  Key& key = change.key->second;
  if (change.op == formats::Op::kTombstone) {
    key.tombstone = mark.row;
    return {};
  }
  const bool is_first = key.newest.row < 0;
  const std::string rival = is_first ? key.Known() : key.newest.position;
  // A tombstone is recorded at the position of the row that it removed, which a replay has too.
  const bool is_buried = is_first && !key.live && key.deleted && !key.had_delete;
  const bool wins = is_buried ? std::is_gt(order_.Compare(mark.position, rival))
                              : order_.Supersedes(mark.position, rival);
  if (!wins) FIRN_TRY(log_.CheckIsOld(mark.position, rival));
  if (!Survives(mark)) FIRN_TRY(log_.CheckIsOld(mark.position, log_.truncated));
  log_.Advance(order_, mark.position);
  if (change.op == formats::Op::kDelete) kept_.AddDelete(change.key->first, mark.position);
  if (wins) {
    key.newest = {mark.row, formats::PositionAfter(mark.position, rival)};
    key.is_position_new = key.newest.position != mark.position;
    mark = key.newest;
  }
  if (change.op == formats::Op::kDelete &&
      (wins || order_.Supersedes(mark.position, key.newest_delete.position)))
    key.newest_delete = std::move(mark);
  return {};
}

void ChangeMerge::DecideRow(const std::string& bytes, const Key& key, Fates& fates) {
  std::optional<RowPatches::Patch> patch =
      kept_.Complete(bytes, {key.newest.row, key.newest.position});
  if (!patch) {
    for (const auto& [digest, column] : kept_.Incomplete(bytes, key.Known())) {
      rejected_.try_emplace(
          digest, load_.schema().NameOf(column),
          "Debezium left its value out as unchanged, and the table has no row to take it from; "
          "have Debezium snapshot the row again, or set the source table's REPLICA IDENTITY to "
          "FULL");
    }
    fates.lacks_values = true;
  } else if (patch->cells.empty() && !key.is_position_new) {
    fates.written.Add(key.newest.row);
  } else {
    fates.patches.Add(*std::move(patch));
  }
  ++fates.applied;
}

void ChangeMerge::Decide(const std::string& bytes, const Key& key, Fates& fates) {
  const auto remove = [&](int64_t row) {
    if (!key.live) return;
    fates.removing.Add(row);
    fates.applied += changes_[row].is_event ? 1 : 0;
  };
  const bool applies = key.newest.row >= 0 && Survives(key.newest);
  const Mark& last_delete = key.newest_delete;
  if (last_delete.row >= 0 &&
      (!key.had_delete || (last_delete.position != key.deleted &&
                           order_.Supersedes(last_delete.position, *key.deleted))))
    fates.recorded[last_delete.row] = {last_delete.position, false};
  // A tombstone has no position, and follows its delete. So it counts only if none has been seen.
  if (key.tombstone >= 0 && last_delete.row < 0 && !key.had_delete &&
      (!applies || key.tombstone > key.newest.row)) {
    remove(key.tombstone);
    if (key.live || applies)
      fates.recorded[key.tombstone] = {applies ? key.newest.position : key.Known(), true};
  } else if (applies && key.newest.row != last_delete.row) {
    DecideRow(bytes, key, fates);
  } else if (applies) {
    remove(key.newest.row);
  } else if (key.live && Survives({-1, *key.live})) {
    if (auto patch = kept_.Amend(bytes)) fates.patches.Add(*std::move(patch));
  }
}

void ChangeMerge::Truncate() {
  load_.RemoveWhere([this](const table::Manifests& table,
                           const iceberg::DataFile& file) -> Result<iceberg::Positions> {
    const table::ReadSchema columns = FIRN_TRY(
        table::ReadSchema::Make(table.metadata(), {.fields = {*PositionField(load_.schema())}}));
    iceberg::Positions earlier;
    int64_t number = 0;
    const auto take = [&](const table::Batch& batch) -> Status {
      const auto positions = FIRN_TRY(table::ColumnView::Of(*batch, columns.schema, position_id_));
      for (int64_t row = 0; row < batch->num_rows(); ++row, ++number) {
        if (!Survives({-1, positions.As<std::string>(row)})) earlier.Add(number);
      }
      return {};
    };
    FIRN_TRY(table::ReadDataFile(table.files(), file, columns, resources_.memory / 4, take));
    return earlier;
  });
}

Status ChangeMerge::Record(const table::Batch& batch, int64_t start, const Fates& fates) {
  const table::Batch rows =
      FIRN_TRY(RowsWhere(batch, start, [&](int64_t row) { return fates.recorded.contains(row); }));
  if (rows->num_rows() == 0) return {};
  arrow::ArrayVector columns;
  for (const int32_t id : load_.key())
    columns.push_back(rows->GetColumnByName(load_.schema().Find(id)->name));
  arrow::StringBuilder positions;
  arrow::BooleanBuilder flags;
  for (auto each = fates.recorded.lower_bound(start); positions.length() < rows->num_rows();
       ++each) {
    FIRN_TRY(FromArrow(positions.Append(each->second.first)));
    FIRN_TRY(FromArrow(flags.Append(each->second.second)));
  }
  columns.push_back(FIRN_TRY(FromArrow(positions.Finish())));
  columns.push_back(FIRN_TRY(FromArrow(flags.Finish())));
  columns.push_back(
      FIRN_TRY(table::Repeat({TypeId::kTimestampTz}, log_.deleted_us, rows->num_rows())));
  return deleted_.Write(columns);
}

Status ChangeMerge::DecideAll(Fates& fates) {
  FIRN_TRY(ForEachChange(std::bind_front(&ChangeMerge::Fold, this)));
  for (const auto& [bytes, key] : keys_) {
    if (key.live) kept_.AddLive(bytes, *key.live);
  }
  if (!kept_.empty()) {
    FIRN_TRY(ForEachChange([&](const Change& change, Mark mark) {
      if (!formats::Removes(change.op))
        kept_.AddVersion(change.key->first, {mark.row, std::move(mark.position)});
      return Status();
    }));
  }
  for (const auto& [bytes, key] : keys_) Decide(bytes, key, fates);
  return fates.lacks_values ? Conflict("some events leave out values that the table lacks")
                            : Status();
}

Result<int64_t> ChangeMerge::Finish(const table::Manifests& now) {
  if (changes_.empty()) return 0;
  const catalog::TablePtr side = FIRN_TRY(deleted_.Find());
  FIRN_TRY(ReadLog(now, side));
  FIRN_TRY(LookUpAll(now, side));
  Fates fates{.patches = {load_, resources_}};
  FIRN_TRY(DecideAll(fates));
  const int64_t events = std::ranges::count(changes_, true, &Change::is_event);
  changes_ = {};
  keys_ = {};
  if (truncate_row_ >= 0) {
    Truncate();
    ++fates.applied;
  }
  if (!fates.recorded.empty())
    log_.deleted_us = std::max(catalog_.context.clock.NowMs() * 1000, log_.deleted_us + 1);
  int64_t end = 0;
  FIRN_TRY(spool_.Replay([&](const table::Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    FIRN_TRY(load_.Write(FIRN_TRY(
        RowsWhere(batch, start, [&](int64_t row) { return fates.written.Contains(row); }))));
    const table::Batch gone = FIRN_TRY(
        RowsWhere(batch, start, [&](int64_t row) { return fates.removing.Contains(row); }));
    if (gone->num_rows() > 0) FIRN_TRY(load_.Remove(gone));
    FIRN_TRY(fates.patches.Offer(batch, start));
    return Record(batch, start, fates);
  }));
  FIRN_TRY(fates.patches.Write(now, filter_.For(load_.schema(), load_.key())));
  load_.Mark(log_.ToMark());
  deleted_.Mark(log_.ToMark());
  return events - fates.applied;
}

}  // namespace firn::load

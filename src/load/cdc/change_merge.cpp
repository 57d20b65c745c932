#include "load/cdc/change_merge.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"
#include "table/batches/batch_size.h"
#include "table/marks.h"

namespace firn::load {
namespace {

using iceberg::TypeId;
using table::FromArrow;

constexpr int64_t kBytesPerKey = 420;  // With its positions.
constexpr int64_t kBytesPerPartialEvent = 400;
constexpr int64_t kBytesPerPosition = 150;
constexpr int kManifestsForKind = 4;

// Only a tombstone has no position, which reads as empty.
const arrow::StringArray& PositionsIn(const arrow::RecordBatch& batch) {
  const int column = batch.schema()->GetFieldIndex(std::string(formats::kPositionColumn));
  return static_cast<const arrow::StringArray&>(*batch.columns()[column]);
}

// What the sorter orders changes by: the key, and then the row's number in big-endian order.
struct SortKey {
  static SortKey Parse(std::string_view bytes) {
    const size_t end = bytes.size() - sizeof(row);
    return {bytes.substr(0, end), std::byteswap(FromLittleEndian<int64_t>(bytes.substr(end)))};
  }
  void AppendTo(std::string& bytes) const {
    bytes.append(key).append(LittleEndian(std::byteswap(row)));
  }

  std::string_view key;
  int64_t row = 0;
};

std::vector<int32_t> LeftOutOf(const formats::Rows& rows, int64_t row) {
  std::vector<int32_t> columns;
  for (const auto& [id, flags] : rows.unchanged) {
    if (flags[row]) columns.push_back(id);
  }
  return columns;
}

}  // namespace

ChangeMerge::ChangeMerge(catalog::Catalog& catalog, const Destination& table, TableLoad& load,
                         Resources resources, RejectedEvents& rejected)
    : catalog_(catalog),
      load_(load),
      resources_(std::move(resources)),
      position_id_(PositionField(load.schema())->id),
      deleted_(catalog, table, catalog::kDeletedKeys, DeletedKeysSchema(load.schema(), load.key()),
               {1, resources_.memory / 8, resources_.scratch}),
      rejected_(rejected),
      spool_(resources_.scratch, resources_.memory / 4),
      by_key_({resources_.threads, resources_.memory / 4, resources_.scratch}) {}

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
  std::unique_ptr<ChangeMerge> merge(new ChangeMerge(catalog, table, load, resources, rejected));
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
    if (entry.IsLive() && bound != nullptr && formats::PlaceOf(*bound).contains(':'))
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
  const arrow::StringArray& positions = PositionsIn(*rows.batch);
  for (int64_t row = 0; row < std::ssize(rows.ops); ++row) {
    if (rows.ops[row] == formats::Op::kNone || rows.faults.contains(row)) continue;
    if (const Status fits = CheckKind(positions.GetView(row)); !fits)
      rows.faults[row] = {"", Compose("{}", fits.error())};
    if (rejected_.empty() || LeftOutOf(rows, row).empty()) continue;
    if (const auto found = rejected_.find(Sha256Hex(rows.text(row))); found != rejected_.end())
      rows.faults.try_emplace(row, found->second);
  }
  return {};
}

Status ChangeMerge::CheckKind(std::string_view position) {
  const std::string_view kind = formats::KindOf(position);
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
  table::Keys keys = FIRN_TRY(table::Keys::Of(*batch, load_.schema(), load_.key()));
  const arrow::StringArray& positions = PositionsIn(*batch);
  filter_.Add(keys);
  arrow::BinaryBuilder sort_keys;
  std::string bytes;
  for (const auto& [row, origin] : std::views::enumerate(origins)) {
    const int64_t number = std::ssize(changes_);
    const formats::Op op = origin < 0 ? formats::Op::kDelete : rows.ops[origin];
    changes_.push_back({op, origin >= 0});
    bytes.clear();
    SortKey{keys.At(row), number}.AppendTo(bytes);
    FIRN_TRY(FromArrow(sort_keys.Append(bytes)));

    if (formats::Removes(op)) continue;
    KeptValues::Partial partial{LeftOutOf(rows, origin)};
    if (partial.columns.empty()) continue;
    partial.digest = Sha256Hex(rows.text(origin));
    if (row > 0 && origins[row - 1] < 0) partial.former_key = keys.At(row - 1);
    kept_.AddPartial(number, keys.At(row), std::move(partial));
    if (op == formats::Op::kCreate) kept_.AddCreate(number, positions.GetView(row));
    held_bytes_ += kBytesPerPartialEvent;
  }
  FIRN_TRY(CheckHeld());
  static const auto sorted =
      arrow::schema({arrow::field(std::string(formats::kPositionColumn), arrow::utf8()),
                     arrow::field("key", arrow::binary())});
  FIRN_TRY(by_key_.Add(arrow::RecordBatch::Make(
      sorted, batch->num_rows(),
      {arrow::MakeArray(positions.data()), FIRN_TRY(FromArrow(sort_keys.Finish()))})));
  return spool_.Add(batch);
}

Status ChangeMerge::CheckHeld() const {
  if (held_bytes_ <= resources_.memory) return {};
  return TooLarge(
      "the events that leave out unchanged values, or share their position with another of their "
      "key, do not fit in memory; load them in parts, or raise --memory");
}

Status ChangeMerge::ReadLog(const table::Manifests& now, const catalog::TablePtr& side) {
  log_ = FIRN_TRY(SourceLog::Of(now.metadata()));
  if (side) log_.NoteUndoneDeletes(FIRN_TRY(SourceLog::Of(side->metadata)));
  // The table has been emptied, and follows a source of another kind.
  if (!kind_.empty() && formats::KindOf(log_.highest) != kind_) log_.highest = log_.truncated = "";
  if (log_.is_recorded || now.metadata().CurrentSchema().Find(position_id_) == nullptr) return {};
  const auto take = [&](const arrow::RecordBatch& batch, const iceberg::Schema& read) -> Status {
    const auto positions = FIRN_TRY(table::ColumnView::Of(batch, read, position_id_));
    for (int64_t row = 0; row < batch.num_rows(); ++row)
      log_.Advance(order_, positions.As<std::string>(row));
    return {};
  };
  return table::ReadColumns(now, {position_id_}, {}, resources_, take);
}

// What must be known before any key is decided.
Status ChangeMerge::FindTruncateAndKeyChanges() {
  truncate_ = {-1, log_.truncated};
  int64_t number = 0;
  return spool_.Replay([&](const table::Batch& batch) -> Status {
    table::Keys keys = FIRN_TRY(table::Keys::Of(*batch, load_.schema(), load_.key()));
    const arrow::StringArray& positions = PositionsIn(*batch);
    for (int64_t row = 0; row < batch->num_rows(); ++row, ++number) {
      const formats::Op op = changes_[number].op;
      if (op == formats::Op::kDelete && !kept_.empty())
        kept_.AddDelete(keys.At(row), positions.GetView(row));
      // A truncate that comes again must not take the rows that have its own position.
      if (op == formats::Op::kTruncate &&
          std::is_gt(order_.Compare(positions.GetView(row), truncate_.position)))
        truncate_ = {number, positions.GetString(row)};
    }
    return {};
  });
}

// Takes the log through the events in the order of their arrival. It fails at the first one that
// lost although it is newer than all before it.
Status ChangeMerge::FollowLog() {
  Mark truncate{-1, std::exchange(log_.truncated, truncate_.position)};
  const auto follow = [&](int64_t row, std::string_view position) -> Status {
    const auto is_below = [&](std::string_view rival) {
      return formats::PlaceOf(position) < formats::PlaceOf(rival);
    };
    bool is_behind = changes_[row].is_behind;
    if (changes_[row].op == formats::Op::kTruncate) {
      is_behind = is_below(log_.highest);
      if (std::is_gt(order_.Compare(position, truncate.position)))
        truncate = {row, std::string(position)};
    } else if (!Survives(truncate, row, position) && is_below(truncate.position)) {
      is_behind = true;
    }
    if (is_behind) FIRN_TRY(log_.CheckIsOld(position));
    log_.Advance(order_, position);
    return {};
  };
  int64_t number = 0;
  return spool_.Replay([&](const table::Batch& batch) -> Status {
    const arrow::StringArray& positions = PositionsIn(*batch);
    for (int64_t row = 0; row < batch->num_rows(); ++row, ++number)
      FIRN_TRY(follow(number, positions.GetView(row)));
    return {};
  });
}

bool ChangeMerge::Survives(const Mark& truncate, int64_t row, std::string_view position) const {
  return truncate.position.empty() ||
         order_.Survives(position, truncate.position, row >= truncate.row);
}

Status ChangeMerge::FoldAll() {
  std::vector<table::Batch> part;
  int64_t bytes = 0;
  const auto take = [&](const table::Batch& sorted) -> Status {
    part.push_back(sorted);
    bytes += table::HeldBytes(*sorted) + sorted->num_rows() * kBytesPerKey;
    if (bytes < resources_.memory / 4) return {};
    bytes = 0;
    return FoldPart(std::exchange(part, {}));
  };
  FIRN_TRY(by_key_.Drain(take, true));
  FIRN_TRY(FoldPart(part));
  FIRN_TRY(EndKey());
  for (const Key& key : waiting_) Decide(key);
  for (const Key& key : std::exchange(waiting_, {})) {
    if (key.stored.live) patches_.NoteLiveRow(key.bytes, key.stored.rows[0]);
  }
  return {};
}

// Looks up the keys of these changes at once. The last key's changes may go on in the next part.
Status ChangeMerge::FoldPart(std::span<const table::Batch> sorted) {
  std::vector<std::pair<SortKey, std::string_view>> changes;
  std::vector<std::string_view> keys;
  std::vector<bool> is_removed;
  std::string_view last_key = key_ ? std::string_view(key_->bytes) : std::string_view();
  for (const table::Batch& batch : sorted) {
    const arrow::StringArray& positions = PositionsIn(*batch);
    const arrow::BinaryArray sort_keys(batch->column_data(1));
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      const SortKey change = SortKey::Parse(sort_keys.GetView(row));
      const formats::Op op = changes_[change.row].op;
      if (op == formats::Op::kTruncate) continue;
      changes.emplace_back(change, positions.GetView(row));
      if (std::exchange(last_key, change.key) != change.key) {
        keys.push_back(change.key);
        is_removed.push_back(false);
      }
      if (formats::Removes(op) && !keys.empty()) is_removed.back() = true;
    }
  }
  // A delete of the last key may yet come in the next part.
  if (!keys.empty()) is_removed.back() = true;
  std::vector<StoredKeys::State> stored = FIRN_TRY(stored_.LookUp(keys, is_removed));
  auto next = stored.begin();
  for (const auto& [change, position] : changes) {
    if (!key_ || key_->bytes != change.key) {
      FIRN_TRY(EndKey());
      FIRN_TRY(StartKey(change.key, std::move(*next++)));
    }
    Fold(change.row, position);
    if (formats::Removes(changes_[change.row].op) || !kept_.Has(key_->bytes)) continue;
    kept_.AddVersion(key_->bytes, {change.row, std::string(position)});
    held_bytes_ += kBytesPerPosition;
  }
  return {};
}

Status ChangeMerge::StartKey(std::string_view bytes, StoredKeys::State stored) {
  const Key& key = key_.emplace(std::string(bytes), std::move(stored));
  if (key.stored.deleted) FIRN_TRY(CheckKind(*key.stored.deleted));
  if (!key.stored.live) return {};
  kept_.AddLive(key.bytes, *key.stored.live);
  return CheckKind(*key.stored.live);
}

void ChangeMerge::Fold(int64_t row, std::string_view position) {
  Key& key = *key_;
  Change& change = changes_[row];
  if (change.op == formats::Op::kTombstone) {
    key.tombstone = row;
    return;
  }
  const bool is_first = key.newest.row < 0;
  const auto own = formats::SourcePosition::Parse(position);
  const auto rival =
      formats::SourcePosition::Parse(is_first ? key.stored.Known() : key.newest.position);
  // A tombstone is recorded at the position of the row that it removed, which a replay has too.
  const bool is_buried =
      is_first && !key.stored.live && key.stored.deleted && !key.stored.had_delete;
  const bool wins =
      is_buried ? std::is_gt(order_.Compare(own, rival)) : order_.Supersedes(own, rival);
  change.is_behind = !wins && own.place < rival.place;
  if (wins) {
    std::optional<std::string> merged = formats::PositionAfter(own, rival);
    const bool is_merged = merged.has_value();
    key.newest = {row, is_merged ? *std::move(merged) : std::string(position), is_merged};
  }
  if (change.op != formats::Op::kDelete) return;
  if (wins) {
    key.newest_delete = key.newest;
  } else if (order_.Supersedes(position, key.newest_delete.position)) {
    key.newest_delete = {row, std::string(position)};
  }
}

Status ChangeMerge::EndKey() {
  if (!key_) return {};
  if (kept_.Has(key_->bytes)) {
    held_bytes_ += std::ssize(key_->bytes) + kBytesPerKey;
    waiting_.push_back(*std::exchange(key_, std::nullopt));
  } else {
    Decide(*key_);
  }
  return CheckHeld();
}

void ChangeMerge::Replace(const Key& key) {
  for (const auto& [data, number] : key.stored.rows) replaced_[data].Add(number);
}

void ChangeMerge::Remove(const Key& key, int64_t row) {
  if (!key.stored.live) return;
  changes_[row].is_removing = true;
  applied_ += changes_[row].is_event ? 1 : 0;
  Replace(key);
}

void ChangeMerge::Record(const Mark& mark) {
  changes_[mark.row].is_recorded = true;
  if (!mark.is_position_new) return;
  recorded_positions_[mark.row] = mark.position;
  held_bytes_ += kBytesPerPosition;
}

void ChangeMerge::DecideRow(const Key& key) {
  ++applied_;
  Replace(key);
  if (!kept_.IsPartial(key.newest.row) && !key.newest.is_position_new) {
    changes_[key.newest.row].is_written = true;
  } else if (auto patch = kept_.Complete(key.bytes, {key.newest.row, key.newest.position})) {
    patches_.Add(*std::move(patch));
    if (key.newest.is_position_new) held_bytes_ += kBytesPerKey;
  } else {
    for (const auto& [digest, column] : kept_.Incomplete(key.bytes, key.stored.Known())) {
      incomplete_.try_emplace(
          digest, load_.schema().NameOf(column),
          "Debezium left its value out as unchanged, and the table has no row to take it from; "
          "have Debezium snapshot the row again, or set the source table's REPLICA IDENTITY to "
          "FULL");
    }
    lacks_values_ = true;
  }
}

void ChangeMerge::Decide(const Key& key) {
  const StoredKeys::State& stored = key.stored;
  const bool applies =
      key.newest.row >= 0 && Survives(truncate_, key.newest.row, key.newest.position);
  const Mark& last_delete = key.newest_delete;
  if (last_delete.row >= 0 &&
      (!stored.had_delete || (last_delete.position != stored.deleted &&
                              order_.Supersedes(last_delete.position, *stored.deleted))))
    Record(last_delete);
  // A tombstone has no position, and follows its delete. So it counts only if none has been seen.
  if (key.tombstone >= 0 && last_delete.row < 0 && !stored.had_delete &&
      (!applies || key.tombstone > key.newest.row)) {
    Remove(key, key.tombstone);
    if (stored.live || applies)
      Record({key.tombstone, applies ? key.newest.position : *stored.live, true});
  } else if (applies && key.newest.row != last_delete.row) {
    DecideRow(key);
  } else if (applies) {
    Remove(key, key.newest.row);
  } else if (stored.live && Survives(truncate_, -1, *stored.live)) {
    if (auto patch = kept_.Amend(key.bytes)) {
      patches_.Add(*std::move(patch));
      Replace(key);
    }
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
        if (!Survives(truncate_, -1, positions.As<std::string>(row))) earlier.Add(number);
      }
      return {};
    };
    FIRN_TRY(table::ReadDataFile(table.files(), file, columns, resources_.memory / 4, take));
    return earlier;
  });
}

Status ChangeMerge::WriteDeletedKeys(const table::Batch& batch, int64_t start) {
  const arrow::StringArray& own = PositionsIn(*batch);
  arrow::StringBuilder positions;
  arrow::BooleanBuilder by_tombstone;
  for (int64_t row = start; row < start + batch->num_rows(); ++row) {
    if (!changes_[row].is_recorded) continue;
    const auto other = recorded_positions_.find(row);
    FIRN_TRY(FromArrow(positions.Append(other == recorded_positions_.end()
                                            ? own.GetView(row - start)
                                            : std::string_view(other->second))));
    FIRN_TRY(FromArrow(by_tombstone.Append(changes_[row].op == formats::Op::kTombstone)));
  }
  if (positions.length() == 0) return {};
  std::vector<int> key;
  for (const int32_t id : load_.key())
    key.push_back(batch->schema()->GetFieldIndex(load_.schema().Find(id)->name));
  const table::Batch keys =
      FIRN_TRY(RowsWhere(FIRN_TRY(FromArrow(batch->SelectColumns(key))), start,
                         [&](int64_t row) { return changes_[row].is_recorded; }));
  arrow::ArrayVector columns = keys->columns();
  columns.push_back(FIRN_TRY(FromArrow(positions.Finish())));
  columns.push_back(FIRN_TRY(FromArrow(by_tombstone.Finish())));
  columns.push_back(
      FIRN_TRY(table::Repeat({TypeId::kTimestampTz}, log_.deleted_us, keys->num_rows())));
  return deleted_.Write(columns);
}

Status ChangeMerge::Write(const table::Manifests& now) {
  int64_t end = 0;
  FIRN_TRY(spool_.Replay([&](const table::Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    FIRN_TRY(load_.Write(
        FIRN_TRY(RowsWhere(batch, start, [&](int64_t row) { return changes_[row].is_written; }))));
    const table::Batch gone =
        FIRN_TRY(RowsWhere(batch, start, [&](int64_t row) { return changes_[row].is_removing; }));
    if (gone->num_rows() > 0) FIRN_TRY(load_.Remove(gone));
    FIRN_TRY(patches_.Offer(batch, start));
    return WriteDeletedKeys(batch, start);
  }));
  spool_ = table::BatchSpool(resources_.scratch);
  FIRN_TRY(patches_.Write(now));
  table::RowsByFile replaced;
  for (const table::ScanTask& task : stored_.files())
    replaced[task.data->file.path].AddAll(replaced_[task.data.get()]);
  load_.KnowReplaced(std::move(replaced));
  load_.Mark(log_.ToMark());
  deleted_.Mark(log_.ToMark());
  return {};
}

Result<int64_t> ChangeMerge::Finish(const table::Manifests& now) {
  if (changes_.empty()) return 0;
  const catalog::TablePtr side = FIRN_TRY(deleted_.Find());
  FIRN_TRY(ReadLog(now, side));
  FIRN_TRY(stored_.OpenTable(now, load_.key(), filter_));
  if (side) FIRN_TRY(stored_.OpenDeletedKeys(catalog_.tables.ManifestsOf(*side), filter_));
  FIRN_TRY(FindTruncateAndKeyChanges());
  FIRN_TRY(FoldAll());
  FIRN_TRY(FollowLog());
  rejected_.merge(incomplete_);
  if (lacks_values_) return Conflict("some events leave out values that the table lacks");
  if (truncate_.row >= 0) {
    Truncate();
    ++applied_;
  }
  if (std::ranges::any_of(changes_, [](const Change& each) { return each.is_recorded; }))
    log_.deleted_us = std::max(catalog_.context.clock.NowMs() * 1000, log_.deleted_us + 1);
  FIRN_TRY(Write(now));
  return std::ranges::count_if(changes_, [](const Change& each) { return each.is_event; }) -
         applied_;
}

}  // namespace firn::load

#include "ingest/change_merge.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "base/units.h"
#include "ingest/debezium.h"

namespace firn::ingest {
namespace {

using iceberg::TypeId;
using table::FromArrow;

constexpr int64_t kBytesPerChange = 320;  // With its positions.
constexpr int kManifestsForKind = 4;

const iceberg::Field* PositionField(const iceberg::Schema& schema) {
  const auto found = std::ranges::find(schema.fields, kPositionColumn, &iceberg::Field::name);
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
  add(kPositionColumn, {TypeId::kString});
  add("_by_tombstone", {TypeId::kBoolean});
  add("_deleted_at", {TypeId::kTimestampTz});
  return schema;
}

// The rows of `batch`, which starts at `start`, that `wanted` holds of.
Result<table::Batch> Only(const table::Batch& batch, int64_t start,
                          const std::function<bool(int64_t)>& wanted) {
  std::vector<int64_t> others;
  for (int64_t row = start; row < start + batch->num_rows(); ++row) {
    if (!wanted(row)) others.push_back(row);
  }
  return table::Without(batch, others, start);
}

}  // namespace

ChangeMerge::ChangeMerge(catalog::Catalog& catalog, const Destination& table, TableLoad& load,
                         table::Resources resources, table::BatchSpool spool)
    : catalog_(catalog),
      load_(load),
      resources_(std::move(resources)),
      position_id_(PositionField(load.schema())->id),
      spool_(std::move(spool)),
      deleted_(catalog, table, SideTable::kDeletedKeys, DeletedKeysSchema(load),
               {1, resources_.memory / 8, resources_.scratch}) {}

Result<std::unique_ptr<ChangeMerge>> ChangeMerge::Make(catalog::Catalog& catalog,
                                                       const Destination& table, TableLoad& load,
                                                       const table::Resources& resources) {
  const iceberg::Field* position = PositionField(load.schema());
  if (position == nullptr || position->type.id != TypeId::kString)
    return Invalid("--mode cdc needs the column {} for text of its own; rename the table's",
                   kPositionColumn);
  for (const int32_t id : load.key()) {
    if (load.schema().PathTo(id).size() > 1)
      return Invalid("the key of change events cannot be inside a struct");
  }
  std::unique_ptr<ChangeMerge> merge(new ChangeMerge(
      catalog, table, load, resources, FIRN_TRY(table::BatchSpool::Make(resources.scratch))));
  if (!table.is_new()) FIRN_TRY(merge->LearnKind(catalog.ManifestsOf(*table.table())));
  return merge;
}

// From the newest files' bounds, so that no row is read.
Status ChangeMerge::LearnKind(const table::Manifests& table) {
  const auto note = [&](const iceberg::ManifestEntry& entry) {
    const std::string* bound = iceberg::FindMetric(entry.file.upper_bounds, position_id_);
    if (entry.IsLive() && bound != nullptr && bound->contains(':')) kind_ = Cut(*bound, ':').first;
    return false;
  };
  const auto list = FIRN_TRY(table.List(table.metadata().Head()));
  for (const iceberg::ManifestFile& manifest : std::views::take(*list, kManifestsForKind)) {
    if (kind_.empty()) FIRN_TRY(table.Sift(manifest, {position_id_}, note));
  }
  return {};
}

Status ChangeMerge::CheckKinds(Rows& rows) {
  const table::ColumnView positions =
      FIRN_TRY(table::ColumnView::Of(*rows.batch, load_.schema(), position_id_));
  for (int64_t row = 0; row < std::ssize(rows.ops); ++row) {
    if (rows.ops[row] == Op::kNone || rows.faults.contains(row)) continue;
    if (const Status fits = CheckKind(positions.As<std::string>(row)); !fits)
      rows.faults[row] = {"", fits.error().message};
  }
  return {};
}

Status ChangeMerge::CheckKind(std::string_view position) {
  const std::string_view kind = Cut(position, ':').first;
  if (kind_.empty()) kind_ = kind;
  if (kind.empty() || kind == kind_) return {};
  return Invalid(
      "some changes are ordered by '{}' and others by '{}', which do not compare; name one with "
      "--order-by, or load a new table",
      kind_, Utf8Prefix(kind, 30));
}

Status ChangeMerge::Add(const table::Batch& batch, std::span<const Op> ops) {
  if (batch->num_rows() == 0) return {};
  Keys keys = FIRN_TRY(Keys::Of(*batch, load_.schema(), load_.key()));
  const table::ColumnView positions =
      FIRN_TRY(table::ColumnView::Of(*batch, load_.schema(), position_id_));
  filter_.Add(keys);
  for (int64_t row = 0; row < batch->num_rows(); ++row) {
    const auto [entry, is_new] = keys_.try_emplace(keys.At(row));
    if (is_new) bytes_ += std::ssize(entry->first) + kBytesPerChange;
    Key& key = entry->second;
    const Mark mark{rows_ + row, positions.As<std::string>(row)};

    if (ops[row] == Op::kTombstone) {
      key.tombstone = mark.row;
      continue;
    }
    // Of two at one position, the later to arrive is the newer.
    if (mark.position >= key.newest.position) key.newest = mark;
    if (ops[row] == Op::kDelete && mark.position >= key.newest_delete.position)
      key.newest_delete = mark;
  }
  rows_ += batch->num_rows();
  if (bytes_ <= resources_.memory) return spool_.Add(batch);
  return TooLarge(
      "the events have more than {} keys, which is all that fit in memory; load them in parts, or "
      "raise --memory",
      WithCommas(std::ssize(keys_)));
}

Status ChangeMerge::LookUp(const table::Manifests& table, std::span<const int32_t> key,
                           int32_t position_id, const Note& note) {
  const iceberg::Schema& schema = table.metadata().CurrentSchema();
  std::set<int32_t> ids(key.begin(), key.end());
  if (!std::ranges::all_of(ids, [&](int32_t id) { return schema.Find(id) != nullptr; })) return {};
  // The table gets that column with its first events.
  const bool has_positions = schema.Find(position_id) != nullptr;
  if (has_positions) ids.insert(position_id);
  if (const iceberg::Field* flag = schema.Find(position_id + 1);
      flag != nullptr && flag->name == "_by_tombstone")
    ids.insert(flag->id);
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

Status ChangeMerge::LookUpAll(const table::Manifests& now) {
  FIRN_TRY(LookUp(now, load_.key(), position_id_,
                  [](Key& key, std::string position, const auto&, int64_t) {
                    key.live = std::max(key.live, {std::move(position)});
                  }));
  const catalog::TablePtr side = FIRN_TRY(deleted_.Find());
  if (!side) return {};
  std::vector<int32_t> ids;
  for (const iceberg::Field& field : side->metadata.CurrentSchema().fields) ids.push_back(field.id);
  const size_t width = load_.key().size();
  return LookUp(catalog_.ManifestsOf(*side), std::span(ids).first(width), ids[width],
                [](Key& key, std::string position, const arrow::RecordBatch& batch, int64_t row) {
                  key.deleted = std::max(key.deleted, {std::move(position)});
                  const table::Column flags = batch.GetColumnByName("_by_tombstone");
                  key.had_delete = key.had_delete || !flags ||
                                   !static_cast<const arrow::BooleanArray&>(*flags).Value(row);
                });
}

void ChangeMerge::Decide(const Key& key, Fates& fates) {
  // A live row's own position counts, even if it is older: the table may have been rolled back.
  const std::string known = key.live.value_or(key.deleted.value_or(""));
  // A tombstone is recorded at the position of the row that it removed, which a replay has too.
  const bool is_buried = !key.live && key.deleted && !key.had_delete;
  const bool applies = key.newest.row >= 0 &&
                       (is_buried ? key.newest.position > known : key.newest.position >= known);
  const bool has_delete = key.newest_delete.row >= 0;
  if (has_delete && (!key.had_delete || key.newest_delete.position > key.deleted))
    fates.recorded[key.newest_delete.row] = {key.newest_delete.position, false};
  // A tombstone has no position, and follows its delete. So it counts only if none has been seen.
  if (key.tombstone >= 0 && !has_delete && !key.had_delete &&
      (!applies || key.tombstone > key.newest.row)) {
    if (key.live) fates.removing.Add(key.tombstone);
    if (key.live || applies)
      fates.recorded[key.tombstone] = {std::max(known, key.newest.position), true};
  } else if (applies && key.newest.row != key.newest_delete.row) {
    fates.written.Add(key.newest.row);
  } else if (applies && key.live) {
    fates.removing.Add(key.newest.row);
  }
}

Status ChangeMerge::Record(const table::Batch& batch, int64_t start, const Fates& fates) {
  const table::Batch rows =
      FIRN_TRY(Only(batch, start, [&](int64_t row) { return fates.recorded.contains(row); }));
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
  columns.push_back(FIRN_TRY(table::Repeat(
      {TypeId::kTimestampTz}, catalog_.context.clock.NowMs() * 1000, rows->num_rows())));
  return deleted_.Write(columns);
}

Result<int64_t> ChangeMerge::Finish(const table::Manifests& now) {
  if (keys_.empty()) return 0;
  FIRN_TRY(LookUpAll(now));
  Fates fates;
  for (const auto& [bytes, key] : std::exchange(keys_, {})) Decide(key, fates);
  int64_t end = 0;
  FIRN_TRY(spool_.Replay([&](const table::Batch& batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    FIRN_TRY(load_.Write(
        FIRN_TRY(Only(batch, start, [&](int64_t row) { return fates.written.Contains(row); }))));
    const table::Batch gone =
        FIRN_TRY(Only(batch, start, [&](int64_t row) { return fates.removing.Contains(row); }));
    if (gone->num_rows() > 0) FIRN_TRY(load_.Remove(gone));
    return Record(batch, start, fates);
  }));
  return rows_ - fates.written.CountBelow(rows_) - fates.removing.CountBelow(rows_);
}

}  // namespace firn::ingest

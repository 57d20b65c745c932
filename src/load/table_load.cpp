#include "load/table_load.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "formats/names.h"
#include "load/cdc/stored_keys.h"
#include "table/batches/column_view.h"
#include "table/index/index_builder.h"
#include "table/index/matching_rows.h"
#include "table/read/row_reader.h"

namespace firn::load {

TableLoad::TableLoad(Destination& table, const formats::Options& options, IdSource& ids,
                     Resources resources, std::function<Status(int64_t)> progress)
    : table_(table),
      options_(options),
      ids_(ids),
      resources_(std::move(resources)),
      progress_([this, progress = std::move(progress)](int64_t rows) {
        const std::scoped_lock lock(reporting_);
        return progress(rows);
      }),
      index_hold_(table::HoldNewIndexes(table.table()->files)),
      parquet_files_(given_, table::StoredFiles::Origin::kOutside, resources_.memory / 4),
      dropper_(table.settings(), ids, resources_, [this](int64_t) { return progress_(0); }) {}

TableLoad::~TableLoad() {
  table_.Own(dropper_.written());
  if (!writer_) return;
  for (const iceberg::DataFile& file : writer_->Written()) table_.Own({&file.path, 1});
}

Result<std::unique_ptr<TableLoad>> TableLoad::Start(Destination& table,
                                                    const formats::Options& options, IdSource& ids,
                                                    Resources resources,
                                                    std::function<Status(int64_t)> progress) {
  std::unique_ptr<TableLoad> load(
      new TableLoad(table, options, ids, std::move(resources), std::move(progress)));
  load->stored_ = FIRN_TRY(table::ReadSchema::OfStored(table.metadata()));
  load->schema_ = load->stored_.schema;
  std::erase_if(load->schema_.fields,
                [](const iceberg::Field& field) { return field.id >= table::kLastUpdatedId; });
  load->given_.schema = load->schema_;
  if (!options.where.empty())
    load->where_ =
        FIRN_TRY(Within("--where", iceberg::ParseExpression(options.where, load->schema_)));
  if (options.only_partitions &&
      table.metadata().FindSpec(table.metadata().default_spec_id)->IsUnpartitioned())
    return Invalid(
        "--only-partitions is for a table with partitions; leave it out to replace all rows");
  if (options.IsKeyed()) {
    FIRN_TRY(load->ChooseKey());
  } else {
    load->OpenWriter(load->schema_);
  }
  return load;
}

Status TableLoad::ChooseKey() {
  for (const std::string& name : options_.key) {
    const iceberg::Field* field = formats::MatchName(name, schema_.fields);
    if (field == nullptr)
      field = FIRN_TRY(Within("--key", iceberg::FindColumn(schema_, name, false)));
    const auto is_struct = [&](const iceberg::Field* step) {
      return step == field || step->type.id == iceberg::TypeId::kStruct;
    };
    if (!field->type.IsOrdered() || field->type.IsFloating() ||
        !std::ranges::all_of(schema_.PathTo(field->id), is_struct)) {
      return Invalid(
          "column '{}' ({}) cannot be part of a key; take one of whole numbers, decimals, text, "
          "times or uuids",
          field->name, field->type.ToString());
    }
    if (!std::ranges::contains(key_, field->id)) key_.push_back(field->id);
  }

  // The next change events will ask the new files' indexes for their positions.
  const iceberg::Field* position =
      options_.mode == formats::Mode::kCdc ? PositionField(schema_) : nullptr;
  const table::KeyColumns columns{key_, position == nullptr ? 0 : position->id};
  // Now, since the first rows may be written before the first search.
  table::UseKey(table_.manifests(), columns);
  upsert_.emplace(schema_, columns, resources_, [this] { return progress_(0); });
  return {};
}

void TableLoad::OpenWriter(const iceberg::Schema& schema) {
  // An upsert's rows and keys have the other half.
  Resources share = resources_;
  if (upsert_) share.memory /= 2;
  writer_.emplace(table::TableWriter::Options{table_.table()->files, table_.metadata(), schema,
                                              table_.settings(), ids_, share, progress_});
}

Status TableLoad::Check(const table::Batch& batch, formats::Faults& faults) const {
  for (const int32_t id : key_) {
    const table::ColumnView column = FIRN_TRY(table::ColumnView::Of(*batch, schema_, id));
    for (int64_t row = 0; column.array().null_count() > 0 && row < batch->num_rows(); ++row) {
      if (column.array().IsNull(row))
        faults.try_emplace(row, schema_.NameOf(id), "it is empty, but it is part of the key");
    }
  }
  if (!where_) return {};
  for (int64_t row = 0; const bool holds : FIRN_TRY(table::Evaluate(*where_, schema_, *batch))) {
    if (!holds)
      faults.try_emplace(
          row, "",
          "it does not match --where, so each rerun would add it again; widen the condition");
    ++row;
  }
  return {};
}

Status TableLoad::Write(const table::Batch& batch, const formats::Unchanged& unchanged) {
  if (batch->num_rows() == 0) return {};
  return upsert_ ? upsert_->Add(batch, unchanged) : writer_->Write(batch);
}

Result<bool> TableLoad::WritePages(const formats::Object& parquet, const Took& took) {
  if (upsert_ || where_ || !writer_->TakesStoredRows()) return false;
  bool has_begun = false;
  const bool is_whole = FIRN_TRY(parquet_files_.Read(parquet, [&](table::RowSlice slice) -> Status {
    has_begun = true;
    FIRN_TRY(took(slice.rows, slice.group->stored_bytes));
    return writer_->Write(std::move(slice));
  }));
  if (has_begun && !is_whole) return table::NeedsArrow();
  return has_begun;
}

void TableLoad::KnowReplaced(table::RowsByFile rows) {
  // From format 3 on, the search also gives each new row the id of the one that it replaces.
  if (table_.metadata().format_version < 3) replaced_ = std::move(rows);
}

Status TableLoad::FindReplaced(const table::Manifests& table) {
  if (upsert_) return upsert_->FindReplaced(table, live_, replaced_);
  const auto matcher = FIRN_TRY(table::RowMatcher::Of(table, *where_));
  for (const table::ScanTask& task : FIRN_TRY(live_.Matching(*where_, searched_moves_))) {
    FIRN_TRY(progress_(0));
    const iceberg::DataFile& file = task.data->file;
    if (!replaced_.contains(file.path))
      replaced_[file.path] = FIRN_TRY(matcher.Find(*task.data, resources_.memory / 4));
  }
  return {};
}

Status TableLoad::FindRemoved(const table::Manifests& table) {
  for (const table::ScanTask& task :
       FIRN_TRY(live_.Matching(table::Scan::Everything(), searched_moves_))) {
    FIRN_TRY(progress_(0));
    const iceberg::DataFile& file = task.data->file;
    if (searched_.contains(file.path)) continue;
    replaced_[file.path].AddAll(FIRN_TRY(find_removed_(table, file)));
    searched_.insert(file.path);
  }
  return {};
}

Status TableLoad::WriteRows() {
  if (upsert_) {
    const iceberg::Schema& columns = upsert_->keeps_row_ids() ? stored_.schema : schema_;
    OpenWriter(columns);
    FIRN_TRY(upsert_->Replay(table_.manifests(), live_, replaced_, columns,
                             [&](const table::Batch& batch) { return writer_->Write(batch); }));
    figures_.rows_superseded = upsert_->superseded();
  }
  return writer_->Finish();
}

Status TableLoad::DropReplaced(const table::Manifests& now, table::SnapshotChange& change) {
  FIRN_TRY(FindReplaced(now));
  if (find_removed_) FIRN_TRY(FindRemoved(now));
  searched_moves_ = live_.moves();
  figures_.rows_removed = FIRN_TRY(dropper_.Drop(now, live_, replaced_, change));
  return {};
}

Status TableLoad::DropPartitions(const table::Manifests& now, table::SnapshotChange& change) {
  std::set<std::string> written;
  for (const iceberg::DataFile& file : change.added) written.insert(file.PartitionId());
  std::vector<table::ScanTask> replaced;
  for (table::ScanTask& task : live_.All()) {
    const iceberg::DataFile& file = task.data->file;
    if (file.spec_id != table_.metadata().default_spec_id) {
      return Invalid(
          "some of the table's files are partitioned in another way, so their rows would stay; say "
          "with --where which rows to replace");
    }
    if (!written.contains(file.PartitionId())) continue;
    change.removed.insert(file.Identity());
    replaced.push_back(std::move(task));
  }
  figures_.rows_removed = table::EstimateLiveRows(now, replaced, resources_);
  live_.Complete(change);
  return {};
}

Status TableLoad::FinishUpsert(const table::Manifests& table) {
  FIRN_TRY(upsert_->SortKeys());
  // The new rows take values or row ids over from the old ones.
  if (upsert_->keeps_values() || table.metadata().format_version >= 3)
    FIRN_TRY(FindReplaced(table));
  // They are written while the old ones are dropped, unless either step reads whole rows.
  const bool reads_rows = upsert_->keeps_values() || dropper_.Rewrites(table.metadata());
  return ParallelFor(2, reads_rows ? 1 : resources_.threads, [&](size_t part) {
    table::SnapshotChange ahead;
    return part == 0 ? WriteRows() : DropReplaced(table, ahead);
  });
}

Status TableLoad::Finish() {
  const table::Manifests table = table_.manifests();
  if (options_.mode != formats::Mode::kAppend)
    FIRN_TRY(live_.MoveTo(table, table.metadata().BaseOf(table_.branch())));
  if (upsert_) {
    FIRN_TRY(FinishUpsert(table));
  } else {
    FIRN_TRY(WriteRows());
    if (table::SnapshotChange ahead; where_) FIRN_TRY(DropReplaced(table, ahead));
  }
  for (const iceberg::DataFile& file : writer_->Written()) {
    figures_.rows_added += file.record_count;
    figures_.bytes_written += file.size;
    ++figures_.files_written;
  }
  planned_removals_ = figures_.rows_removed;
  planned_files_ = CountMatchedFiles();
  return {};
}

int64_t TableLoad::CountMatchedFiles() const {
  return std::ranges::count_if(replaced_, [](const auto& each) { return !each.second.IsEmpty(); });
}

// Whether the rows to be replaced may be others than those whose values Finish read.
bool TableLoad::AreKeptValuesStale(const iceberg::TableMetadata& now) const {
  if (figures_.rows_removed != planned_removals_) return true;
  const iceberg::Snapshot* read = table_.metadata().BaseOf(table_.branch());
  for (const iceberg::Snapshot* each : now.Ancestry(now.BaseOf(table_.branch()))) {
    if (read != nullptr && each->id == read->id) return false;
    // A compaction moves rows to other files too, but changes none.
    if (each->Operation() != "append" && each->Operation() != "replace" &&
        CountMatchedFiles() != planned_files_)
      return true;
  }
  return read != nullptr;
}

Result<table::SnapshotChange> TableLoad::ChangeFor(const table::Manifests& now) {
  table::SnapshotChange change{
      .operation = "append", .added = writer_->Written(), .summary = marks_};
  if (options_.mode == formats::Mode::kAppend) return change;
  FIRN_TRY(live_.MoveTo(now, now.metadata().BaseOf(table_.branch())));
  if (upsert_ || where_) {
    FIRN_TRY(DropReplaced(now, change));
  } else if (options_.only_partitions) {
    FIRN_TRY(DropPartitions(now, change));
  } else {
    live_.RemoveAll(change);
    figures_.rows_removed = table::EstimateLiveRows(now, live_.All(), resources_);
    change.summary[std::string(kReplacesAll)] = "true";
  }
  // A row whose id is taken over may live on under another key.
  if (upsert_ && planned_removals_ &&
      ((upsert_->keeps_row_ids() && figures_.rows_removed < planned_removals_) ||
       (upsert_->keeps_values() && AreKeptValuesStale(now.metadata()))))
    return Conflict("rows that the load replaces were changed meanwhile; load again");
  if (figures_.rows_removed > 0 || !change.removed.empty()) change.operation = "overwrite";
  return change;
}

}  // namespace firn::load

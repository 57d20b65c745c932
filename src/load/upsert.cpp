#include "load/upsert.h"

#include <arrow/array.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include "table/index/keys.h"
#include "table/read/row_reader.h"

namespace firn::load {
namespace {

using iceberg::Expression;
using table::Batch;
using table::FromArrow;

constexpr int64_t kRowIdsPerWrite = 65'536;

}  // namespace

Upsert::Upsert(const iceberg::Schema& schema, table::KeyColumns columns, Resources resources,
               std::function<Status()> check)
    : schema_(schema),
      key_(std::move(columns.key)),
      carried_(columns.carried),
      resources_(std::move(resources)),
      check_(std::move(check)),
      batches_(resources_.scratch, resources_.memory / 4),
      keys_({resources_.threads, resources_.memory / 3, resources_.scratch}) {}

Status Upsert::Add(const Batch& batch, const formats::Unchanged& unchanged) {
  for (const auto& [id, flags] : unchanged) {
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      if (flags[row]) roles_.unchanged[id].Add(keys_.rows() + row);
    }
  }
  FIRN_TRY(keys_.Add(*batch, schema_, key_));
  return batches_.Add(batch);
}

Status Upsert::Remove(const Batch& batch) {
  for (int64_t row = 0; row < batch->num_rows(); ++row) roles_.superseded.Add(keys_.rows() + row);
  return Add(batch, {});
}

Status Upsert::Apply(const Changes& changes) {
  roles_.needs_kept_values = true;
  for (const int64_t row : changes.removals) {
    roles_.removals.Add(keys_.rows() + row);
    roles_.superseded.Add(keys_.rows() + row);
  }
  for (const int64_t row : changes.moved) roles_.moved.Add(keys_.rows() + row);
  return Add(changes.batch, changes.unchanged);
}

Status Upsert::SortKeys() {
  return keys_.Sort([&](int64_t row) { roles_.superseded.Add(row); });
}

Status Upsert::KeepRowIds(const table::KeySet::Part& part, std::span<const int64_t> row_ids) {
  std::map<int64_t, std::vector<size_t>> by_block;
  for (size_t key = 0; key < row_ids.size(); ++key) {
    if (row_ids[key] >= 0) by_block[part.last_rows[key] / kRowIdsPerWrite].push_back(key);
  }
  if (!row_ids_ && !by_block.empty()) {
    row_ids_ = FIRN_TRY(storage::ScratchFile::Create(resources_.scratch));
    FIRN_TRY(row_ids_->file().WriteAt(keys_.rows() * 8, "."));
  }
  for (const auto& [block, keys] : by_block) {
    const int64_t first = block * kRowIdsPerWrite;
    std::string bytes(std::min(kRowIdsPerWrite, keys_.rows() - first) * 8, '\0');
    FIRN_TRY(row_ids_->file().ReadAt(first * 8, bytes));
    for (const size_t key : keys)
      bytes.replace((part.last_rows[key] - first) * 8, 8, LittleEndian(row_ids[key] + 1));
    FIRN_TRY(row_ids_->file().WriteAt(first * 8, bytes));
  }
  return {};
}

Status Upsert::FindReplaced(const table::Manifests& table, const table::LiveFiles& live,
                            table::RowsByFile& replaced) {
  if (keys_.rows() == 0) return {};
  const bool is_first = searched_moves_ == 0;
  const Expression filter = keys_.filter().For(schema_, key_);
  std::vector<table::ScanTask> tasks = FIRN_TRY(live.Matching(filter, searched_moves_));
  std::erase_if(
      tasks, [&](const table::ScanTask& task) { return replaced.contains(task.data->file.path); });

  const table::KeySearch search{table, {key_, carried_}, resources_, &filter, check_};
  table::RowsByFile found;
  FIRN_TRY(keys_.ForEachPart([&](const table::KeySet::Part& part) -> Status {
    if (tasks.empty() && !is_first) return {};
    std::vector<int64_t> row_ids;
    table::KeySearch::Visit note_row_id;
    if (is_first && takes_row_ids_ && table.metadata().format_version >= 3) {
      row_ids.resize(part.keys.size(), -1);
      note_row_id = [&](const table::KeyMatch& match) {
        row_ids[match.key] = std::max(row_ids[match.key], match.row_id);
        return Status();
      };
    }
    for (const auto& [uri, rows] : FIRN_TRY(search.Run(tasks, part.keys, note_row_id)))
      found[uri].AddAll(rows);
    return KeepRowIds(part, row_ids);
  }));
  replaced.merge(found);
  searched_moves_ = live.moves();
  return {};
}

Result<Batch> Upsert::WithRowIds(const Batch& batch, int64_t start,
                                 const iceberg::Schema& stored) const {
  const int64_t count = batch->num_rows();
  std::vector<int64_t> kept(count);
  FIRN_TRY(
      row_ids_->file().ReadAt(start * 8, {reinterpret_cast<char*>(kept.data()), kept.size() * 8}));
  arrow::Int64Builder ids;
  for (const int64_t id : kept)
    FIRN_TRY(FromArrow(id == 0 ? ids.AppendNull() : ids.Append(id - 1)));
  arrow::ArrayVector columns = batch->columns();
  columns.push_back(FIRN_TRY(FromArrow(ids.Finish())));
  // Null, so that each row was last updated by the commit that adds it.
  columns.push_back(FIRN_TRY(FromArrow(arrow::MakeArrayOfNull(arrow::int64(), count))));
  return arrow::RecordBatch::Make(table::ToArrow(stored), count, std::move(columns));
}

Status Upsert::ReadReplaced(const table::Manifests& table, const table::LiveFiles& live,
                            const table::RowsByFile& replaced, const table::BatchSink& sink) const {
  iceberg::Schema wanted = schema_;
  std::erase_if(wanted.fields, [&](const iceberg::Field& field) {
    return !roles_.unchanged.contains(field.id) && std::ranges::none_of(key_, [&](int32_t id) {
      return schema_.PathTo(id).front()->id == field.id;
    });
  });
  const table::ReadSchema columns =
      FIRN_TRY(table::ReadSchema::Make(table.metadata(), std::move(wanted)));
  const Expression filter = keys_.filter().For(schema_, key_);
  std::vector<table::ScanTask> tasks = FIRN_TRY(live.Matching(filter));
  std::erase_if(
      tasks, [&](const table::ScanTask& task) { return !replaced.contains(task.data->file.path); });
  table::DeletedRows deleted(table, tasks, resources_);
  for (size_t i = 0; i < tasks.size(); ++i) {
    const iceberg::DataFile& file = tasks[i].data->file;
    iceberg::Positions rows = replaced.at(file.path).Copy();
    rows.RemoveAll(*FIRN_TRY(deleted.Of(i)));
    const auto take = [&](const Batch& batch) { return sink(batch).and_then(check_); };
    FIRN_TRY(table::ReadRowsAt(table.files(), file, rows, columns, resources_.memory / 4, take));
  }
  return {};
}

Status Upsert::Replay(const table::Manifests& table, const table::LiveFiles& live,
                      const table::RowsByFile& replaced, const iceberg::Schema& columns,
                      const table::BatchSink& sink) const {
  // The writer behind `sink` may sort too.
  RowFold fold(columns, key_, roles_,
               {resources_.threads, resources_.memory / 2, resources_.scratch});
  int64_t end = 0;
  FIRN_TRY(batches_.Replay([&](Batch batch) -> Status {
    const int64_t start = std::exchange(end, end + batch->num_rows());
    if (keeps_row_ids()) batch = FIRN_TRY(WithRowIds(batch, start, columns));
    if (keeps_values()) return fold.AddNew(batch, start);
    return sink(FIRN_TRY(table::Without(batch, roles_.superseded.Within(start, end), start)));
  }));
  if (!keeps_values()) return {};
  FIRN_TRY(ReadReplaced(table, live, replaced,
                        [&](const Batch& batch) { return fold.AddStored(*batch); }));
  return fold.Drain(sink);
}

}  // namespace firn::load

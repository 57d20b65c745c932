#include "query/table_relation.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/units.h"
#include "query/limited_relation.h"
#include "table/pages/stored_column.h"
#include "table/read/row_diff.h"
#include "table/read/row_reader.h"
#include "table/read/variant.h"

namespace firn::query {
namespace {

using iceberg::Expression;
using iceberg::TypeId;
using table::ScanTask;

// Row groups are read together up to this size, since each part reads the footer again.
constexpr int64_t kLeastPartBytes = 4 * kMiB;
constexpr int64_t kCountedRows = 1 << 20;

class TableRelation final : public engine::Relation {
 public:
  // If `only` is given, it has just those rows.
  TableRelation(const Visit& visit, TableAt at, std::optional<table::RowDiff> only)
      : visit_(visit),
        at_(std::move(at)),
        manifests_(visit.catalog.tables.ManifestsOf(*at_.table)),
        only_(std::move(only)),
        stored_(*at_.schema) {
    for (const auto& [id, name] : {std::pair(table::kRowIdId, "_row_id"),
                                   {table::kLastUpdatedId, "_last_updated_sequence_number"}}) {
      if (at_.table->metadata.format_version < 3 || iceberg::FindColumn(stored_, name, false))
        continue;
      stored_.fields.push_back({id, name, {TypeId::kLong}});
    }
    shown_ = stored_;
    for (iceberg::Field& field : shown_.fields) {
      if (field.type.id == TypeId::kVariant) field.type = {TypeId::kString};
    }
  }

  const iceberg::Schema& schema() const override { return shown_; }
  size_t hidden_columns() const override {
    return stored_.fields.size() - at_.schema->fields.size();
  }
  Result<std::unique_ptr<engine::Reading>> Plan(Expression filter) const override;

  Result<std::vector<ScanTask>> Tasks(const Expression& filter) const {
    std::vector<ScanTask> tasks =
        FIRN_TRY(FIRN_TRY(table::Scan::Of(manifests_, at_.snapshot, filter)).PlanAll());
    std::erase_if(tasks, [&](const ScanTask& task) {
      return only_ && !only_->contains(task.data->file.path);
    });
    return tasks;
  }

 private:
  friend class TableReading;

  const Visit& visit_;
  const TableAt at_;
  const table::Manifests manifests_;
  const std::optional<table::RowDiff> only_;
  iceberg::Schema stored_;
  iceberg::Schema shown_;
};

class TableReading final : public engine::Reading {
 public:
  TableReading(const TableRelation& table, Expression filter, std::vector<ScanTask> tasks)
      : table_(table),
        filter_(std::move(filter)),
        tasks_(std::move(tasks)),
        deleted_(table.manifests_, tasks_, table.visit_.resources) {
    for (size_t task = 0; task < tasks_.size(); ++task) {
      const iceberg::DataFile& file = tasks_[task].data->file;
      rows_ += file.record_count;
      parts_.push_back({task});
      for (const int64_t offset : file.split_offsets) {
        if (file.format != "PARQUET" || offset < parts_.back().first_byte + kLeastPartBytes)
          continue;
        parts_.back().end_byte = offset;
        parts_.push_back({task, offset});
      }
    }
  }

  size_t parts() const override { return parts_.size(); }
  int64_t MostRows() const override { return rows_; }

  Result<ReadPart> Open(const std::vector<size_t>& columns) override {
    iceberg::Schema wanted;
    for (const size_t column : columns) wanted.fields.push_back(table_.stored_.fields[column]);
    const auto target = std::make_shared<const table::ReadSchema>(
        FIRN_TRY(table::ReadSchema::Make(table_.at_.table->metadata, std::move(wanted))));
    return [this, target](size_t part, const table::BatchSink& sink) {
      return Read(parts_[part], *target, sink);
    };
  }

  Result<engine::Facts> Describe() const override {
    const auto bytes_of = [](const std::vector<ScanTask>& tasks) {
      return std::ranges::fold_left(tasks, int64_t{0}, [](int64_t sum, const ScanTask& task) {
        return sum + task.data->file.size;
      });
    };
    const std::vector<ScanTask> all = FIRN_TRY(table_.Tasks(table::Scan::Everything()));
    const iceberg::Snapshot* snapshot = table_.at_.snapshot;
    engine::Facts facts{{"Table", table_.at_.name.ToString()},
                        {"Snapshot", snapshot == nullptr ? "none" : std::to_string(snapshot->id)},
                        {"Files to read", WithCommas(std::ssize(tasks_))},
                        {"Files pruned", WithCommas(std::ssize(all) - std::ssize(tasks_))},
                        {"Bytes to read", FormatSize(bytes_of(tasks_))},
                        {"Bytes pruned", FormatSize(bytes_of(all) - bytes_of(tasks_))}};
    if (pruned_groups_ > 0) facts.emplace_back("Row groups pruned", WithCommas(pruned_groups_));
    return facts;
  }

 private:
  struct Part {
    size_t task = 0;
    int64_t first_byte = 0;
    int64_t end_byte = INT64_MAX;
  };

  Status Read(const Part& part, const table::ReadSchema& target, const table::BatchSink& sink) {
    const iceberg::ManifestEntry& data = *tasks_[part.task].data;
    const table::FileRows* only = table_.only_ ? &table_.only_->at(data.file.path) : nullptr;
    const iceberg::Positions others =
        only == nullptr ? iceberg::Positions() : only->rows.Others(data.file.record_count);
    const iceberg::Positions& deleted =
        only == nullptr ? *FIRN_TRY(deleted_.Of(part.task)) : others;
    if (part.first_byte == 0 && !target.schema.fields.empty())
      *table_.visit_.scanned_bytes += data.file.size;
    if (target.schema.fields.empty()) {
      if (part.first_byte == 0 && !table::HasPlausibleCount(data.file))
        FIRN_TRY(table::ConfirmEntry(table_.manifests_.files(), data.file));
      int64_t left = part.first_byte == 0
                         ? data.file.record_count - deleted.CountBelow(data.file.record_count)
                         : 0;
      for (; left > 0; left -= kCountedRows)
        FIRN_TRY(sink(arrow::RecordBatch::Make(target.arrow, std::min(left, kCountedRows),
                                               arrow::ArrayVector())));
      return {};
    }
    const auto show = [&](table::Batch batch) -> Status {
      for (int i = 0; i < batch->num_columns(); ++i) {
        table::Column column = batch->column(i);
        const auto& entries = column->data()->dictionary;
        if (target.schema.fields[i].type.id == TypeId::kVariant) {
          column = FIRN_TRY(table::VariantsAsJson(*column));
        } else if (entries && entries->length * 4 > column->length()) {
          column = FIRN_TRY(table::Decoded(column));
        } else {
          continue;
        }
        batch = FIRN_TRY(
            table::FromArrow(batch->SetColumn(i, arrow::field("", column->type()), column)));
      }
      return sink(std::move(batch));
    };
    const table::ReadScope scope{
        .filter = filter_.op == Expression::Op::kTrue ? nullptr : &filter_,
        .rows = only == nullptr || only->rows.IsEmpty() ? nullptr : &only->rows,
        .first_byte = part.first_byte,
        .end_byte = part.end_byte,
        .on_skip = [&](int64_t, bool pruned) { pruned_groups_ += pruned ? 1 : 0; },
        .as_stored = true};
    return table::ReadRows(table_.manifests_.files(), data, deleted, target,
                           table_.visit_.resources.memory, show, scope);
  }

  const TableRelation& table_;
  const Expression filter_;
  const std::vector<ScanTask> tasks_;
  table::DeletedRows deleted_;
  std::vector<Part> parts_;
  int64_t rows_ = 0;
  std::atomic<int64_t> pruned_groups_ = 0;
};

Result<std::unique_ptr<engine::Reading>> TableRelation::Plan(Expression filter) const {
  // A variant is shown as JSON text, of which its metrics say nothing.
  const auto is_variant = [&](int32_t id) { return stored_.Find(id)->type.id == TypeId::kVariant; };
  filter = visit_.prunes ? WithoutTests(std::move(filter), is_variant) : Expression();
  std::vector<ScanTask> tasks = FIRN_TRY(Tasks(filter));
  // So that rows come in about the order in which they were added.
  std::ranges::stable_sort(tasks, {},
                           [](const ScanTask& task) { return task.data->sequence_number; });
  return std::make_unique<TableReading>(*this, std::move(filter), std::move(tasks));
}

engine::RelationPtr Open(const Visit& visit, const TableAt& at,
                         std::optional<table::RowDiff> only) {
  return Limited(std::make_shared<TableRelation>(visit, at, std::move(only)), at.name.ToString(),
                 at.access, visit.hash_key);
}

}  // namespace

engine::RelationPtr RowsOf(const Visit& visit, const TableAt& table) {
  return Open(visit, table, std::nullopt);
}

Result<engine::Difference> ChangesOf(const Visit& visit, TableAt before, const TableAt& after) {
  before.schema = after.schema;
  const table::Manifests table = visit.catalog.tables.ManifestsOf(*after.table);
  const auto side = [&](const TableAt& own, const TableAt& other) -> Result<engine::RelationPtr> {
    return Open(visit, own,
                FIRN_TRY(table::RowsOnlyIn(table, own.snapshot, other.snapshot, visit.resources)));
  };
  engine::RelationPtr removed = FIRN_TRY(side(before, after));
  return engine::Difference{std::move(removed), FIRN_TRY(side(after, before))};
}

}  // namespace firn::query

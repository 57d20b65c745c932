#include "query/table_relation.h"

#include <cmath>

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "query/limited_relation.h"
#include "query/table_reading.h"
#include "table/pages/stored_column.h"
#include "table/write/column_stats.h"

namespace firn::query {
namespace {

using iceberg::Expression;
using iceberg::TypeId;
using iceberg::Value;
using table::ScanTask;

// The least or greatest of a column's values so far. Safe to share between threads.
class Extremum {
 public:
  // `field` must outlive it.
  Extremum(const iceberg::Field& field, bool greatest) : field_(field), greatest_(greatest) {}

  // False if the file's metrics may not be those of its live rows, which must then be read: another
  // writer's bounds may be loose, those of text may be cut short, and a delete may have hit one.
  bool AddMetrics(const ScanTask& task) {
    const iceberg::DataFile& file = task.data->file;
    if (!task.deletes.empty() || !iceberg::IsWrittenByFirn(file)) return false;
    const auto range = iceberg::ColumnRange::Of(file, field_.id, field_.type);
    if (range.only_nulls) return true;
    const Value& bound = greatest_ ? range.upper : range.lower;
    if (iceberg::IsNull(bound) || std::holds_alternative<std::string>(bound) ||
        (greatest_ && range.may_have_nan))
      return false;
    Add(bound);
    return true;
  }

  Status AddRows(const table::Batch& batch) {
    table::ColumnStats stats;
    stats.Add(field_.type, *FIRN_TRY(table::Decoded(batch->column(0))));
    Add(greatest_ ? stats.upper : stats.lower);
    if (stats.nans > 0) Add(std::nan(""));
    return {};
  }

  // A condition that any value which would replace the present one meets.
  Expression Beaten() const {
    using Op = Expression::Op;
    const Value best = value();
    if (iceberg::IsNan(best) && greatest_) return {Op::kFalse};
    Expression test{.op = Op::kNotNull, .field_id = field_.id, .type = field_.type};
    if (iceberg::IsNull(best) || iceberg::IsNan(best)) return test;
    Expression is_nan = test;
    is_nan.op = Op::kIsNan;
    test.op = greatest_ ? Op::kGreater : Op::kLess;
    test.values = {best};
    return greatest_ && field_.type.IsFloating() ? iceberg::Join(Op::kOr, {test, is_nan}) : test;
  }

  Value value() const {
    const std::scoped_lock lock(mutex_);
    return best_;
  }

 private:
  void Add(const Value& more) {
    const std::scoped_lock lock(mutex_);
    if (iceberg::IsNull(more)) return;
    if (iceberg::IsNull(best_) || (iceberg::Compare(more, best_) > 0) == greatest_) best_ = more;
  }

  const iceberg::Field& field_;
  const bool greatest_;
  mutable std::mutex mutex_;
  Value best_;
};

class TableRelation final : public engine::Relation {
 public:
  // If `only` is given, it has just those rows.
  TableRelation(const Visit& visit, const TableAt& at, std::optional<table::RowDiff> only)
      : rows_{visit, at, visit.catalog.tables.ManifestsOf(*at.table), std::move(only), *at.schema} {
    for (const auto& [id, name] : {std::pair(table::kRowIdId, "_row_id"),
                                   {table::kLastUpdatedId, "_last_updated_sequence_number"}}) {
      if (at.table->metadata.format_version < 3 || iceberg::FindColumn(rows_.schema, name, false))
        continue;
      rows_.schema.fields.push_back({id, name, {TypeId::kLong}});
    }
    if (at.has_addresses)
      rows_.schema.fields.push_back({table::kPositionId, engine::kAddressColumn, {TypeId::kLong}});
    shown_ = rows_.schema;
    for (iceberg::Field& field : shown_.fields) {
      if (field.type.id == TypeId::kVariant) field.type = {TypeId::kString};
    }
  }

  const iceberg::Schema& schema() const override { return shown_; }
  size_t hidden_columns() const override {
    return shown_.fields.size() - rows_.at.schema->fields.size();
  }

  std::map<int32_t, Properties> ColumnTags() const override {
    std::map<int32_t, Properties> tags;
    for (const iceberg::Field& field : rows_.at.schema->fields)
      tags[field.id] = rows_.at.column_rules.TagsOf(field.id, field.name);
    return tags;
  }

  Result<std::unique_ptr<engine::Reading>> Plan(Expression filter) const override {
    filter = rows_.Prunable(std::move(filter));
    std::vector<ScanTask> tasks = FIRN_TRY(rows_.Tasks(filter));
    // So that rows come in about the order in which they were added.
    std::ranges::stable_sort(tasks, {},
                             [](const ScanTask& task) { return task.data->sequence_number; });
    return ReadingOf(rows_, std::move(filter), std::move(tasks));
  }

  Answer CountRows() const override {
    return Remembered("count", [&](std::vector<ScanTask> tasks) -> Result<Value> {
      std::atomic<int64_t> count = 0;
      FIRN_TRY(ReadAll(std::move(tasks), {}, {}, [&](const table::Batch& batch) {
        count += batch->num_rows();
        return Status();
      }));
      return count.load();
    });
  }

  Answer Extreme(size_t column, bool greatest) const override {
    const iceberg::Field& field = rows_.schema.fields[column];
    if (!field.type.IsOrdered()) return std::nullopt;
    const std::string question = fmt::format("{} {}", greatest ? "max" : "min", field.id);
    return Remembered(question, [&](std::vector<ScanTask> tasks) -> Result<Value> {
      Extremum extremum(field, greatest);
      std::erase_if(tasks, [&](const ScanTask& task) { return extremum.AddMetrics(task); });
      const engine::Hints hints{[&] { return extremum.Beaten(); }, {{field.id, greatest}}};
      FIRN_TRY(ReadAll(std::move(tasks), {column}, hints,
                       std::bind_front(&Extremum::AddRows, &extremum)));
      return extremum.value();
    });
  }

 private:
  // A snapshot never changes, so `work` runs once for it in each query process.
  Answer Remembered(std::string_view question,
                    const std::function<Result<Value>(std::vector<ScanTask>)>& work) const {
    const TableAt& at = rows_.at;
    const bool is_committed = !at.table->metadata_location.empty();
    if (rows_.only || !rows_.visit.prunes || at.snapshot == nullptr || !is_committed)
      return std::nullopt;
    // The table's metadata file stands for the schemas and the name mapping.
    const std::string key = fmt::format("{} {} {} {}", question, at.snapshot->id, at.schema->id,
                                        at.table->metadata_location);
    LruCache<Value>& answers = rows_.visit.cache->answers;
    if (const auto known = answers.Get(key)) return *known;
    Value answer = FIRN_TRY(work(FIRN_TRY(rows_.Tasks(table::Scan::Everything()))));
    const auto* text = std::get_if<std::string>(&answer);
    answers.Put(key, std::make_shared<const Value>(answer),
                kKiB + (text == nullptr ? 0 : std::ssize(*text)));
    return answer;
  }

  // Several threads may call `sink` at once.
  Status ReadAll(std::vector<ScanTask> tasks, const std::vector<size_t>& columns,
                 const engine::Hints& hints, const table::BatchSink& sink) const {
    if (tasks.empty()) return {};
    const auto reading = ReadingOf(rows_, {}, std::move(tasks));
    const engine::Reading::ReadPart read = FIRN_TRY(reading->Open(columns, hints));
    return ParallelFor(reading->parts(), rows_.visit.resources.threads,
                       [&](size_t part) { return read(part, sink); });
  }

  TableRows rows_;
  iceberg::Schema shown_;
};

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

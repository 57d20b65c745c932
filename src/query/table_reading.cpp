#include "query/table_reading.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/units.h"
#include "iceberg/uuid_order.h"
#include "query/limited_relation.h"
#include "table/index/matching_rows.h"
#include "table/read/deletes.h"
#include "table/read/file_scan.h"
#include "table/read/variant.h"
#include "table/statistics/distinct_counts.h"

namespace firn::query {
namespace {

using iceberg::Expression;
using iceberg::TypeId;
using table::ScanTask;

// Small row groups are read together, up to this size.
constexpr int64_t kLeastPartBytes = kMiB;
// A guess, for a file whose manifest entry does not list its row groups.
constexpr int64_t kUsualGroupBytes = 32 * kMiB;
// Row groups are split only to keep all threads busy, as each share decodes the dictionaries again.
constexpr int64_t kLeastShareRows = 50'000;
constexpr int64_t kPartsPerThread = 3;
constexpr int64_t kMostPartsOfFile = 4096;
constexpr int64_t kCountedRows = 1 << 20;
constexpr int64_t kMemoryPerCachedByte = 6;

int64_t GroupSharesOf(const iceberg::DataFile& file) {
  if (file.format != "PARQUET") return 1;
  const int64_t groups =
      file.split_offsets.empty() ? file.size / kUsualGroupBytes : std::ssize(file.split_offsets);
  return std::clamp<int64_t>(std::min(groups, (file.size / kLeastPartBytes) + 1), 1,
                             kMostPartsOfFile);
}

Result<table::Batch> WithVariantsAsJson(table::Batch batch, const iceberg::Schema& schema) {
  for (int i = 0; i < batch->num_columns(); ++i) {
    if (schema.fields[i].type.id != TypeId::kVariant) continue;
    const table::Column text = FIRN_TRY(table::VariantsAsJson(*batch->column(i)));
    batch = FIRN_TRY(table::FromArrow(batch->SetColumn(i, arrow::field("", text->type()), text)));
  }
  return batch;
}

class TableReading final : public engine::Reading {
 public:
  TableReading(const TableRows& rows, Expression filter, std::vector<ScanTask> tasks)
      : rows_(rows),
        filter_(std::move(filter)),
        tasks_(std::move(tasks)),
        deleted_(rows.manifests, tasks_, rows.visit.resources) {
    int64_t shares = 0;
    for (const ScanTask& task : tasks_) shares += GroupSharesOf(task.data->file);
    const int64_t threads = rows.visit.resources.threads;
    const int64_t splits = shares < threads * kPartsPerThread ? threads : 1;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      const iceberg::DataFile& file = tasks_[task].data->file;
      most_rows_ += file.record_count;
      const auto groups = static_cast<int>(GroupSharesOf(file));
      const auto pages = static_cast<int>(
          std::clamp<int64_t>(file.record_count / groups / kLeastShareRows, 1, splits));
      for (int i = 0; i < groups * pages; ++i)
        parts_.push_back({task, {i / pages, groups}, {i % pages, pages}});
    }
  }

  size_t parts() const override { return parts_.size(); }
  int64_t MostRows() const override { return most_rows_; }

  engine::ColumnFacts FactsOf(size_t column) override {
    const auto [known, is_new] = facts_.try_emplace(column);
    if (is_new && rows_.visit.prunes) known->second = GatherFacts(rows_.schema.fields[column]);
    return known->second;
  }

  Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints& hints) override {
    if (columns.empty()) return std::bind_front(&TableReading::CountPart, this);
    iceberg::Schema wanted;
    for (const size_t column : columns) wanted.fields.push_back(rows_.schema.fields[column]);
    table::FileScan::Options options{
        .files = rows_.manifests.files(),
        .cache = rows_.visit.cache->files,
        .target = FIRN_TRY(table::ReadSchema::Make(rows_.manifests.metadata(), wanted)),
        .memory = rows_.visit.resources.memory,
        .filter = [this, more = hints.filter] { return more ? Narrowed(more()) : filter_; },
        .whole_groups = hints.hides_rows,
        .on_pruned_group = [this] { ++pruned_groups_; }};
    if (hints.order && rows_.visit.prunes) {
      const auto [id, descending] = *hints.order;
      options.order = {id, rows_.schema.Find(id)->type, descending};
    }
    const auto run = std::make_shared<Run>(options, options.filter(), OrderedParts(options.order),
                                           tasks_.size());
    if (!hints.hides_rows)
      run->keys.emplace(FIRN_TRY(table::RowMatcher::Of(rows_.manifests, run->first_filter)));
    return [this, run, wanted](size_t part, const table::BatchSink& sink) {
      return Read(*run, run->parts[part], [&](table::Batch batch) -> Status {
        if (rows_.at.has_addresses) batch = WithAddresses(batch, wanted, run->parts[part].task);
        return sink(FIRN_TRY(WithVariantsAsJson(std::move(batch), wanted)));
      });
    };
  }

  Result<engine::Facts> Describe() const override {
    const auto bytes_of = [](const std::vector<ScanTask>& tasks) {
      return std::ranges::fold_left(tasks, int64_t{0}, [](int64_t sum, const ScanTask& task) {
        return sum + task.data->file.size;
      });
    };
    const std::vector<ScanTask> all = FIRN_TRY(rows_.Tasks(table::Scan::Everything()));
    const iceberg::Snapshot* snapshot = rows_.at.snapshot;
    engine::Facts facts{{"Table", rows_.at.name.ToString()},
                        {"Snapshot", snapshot == nullptr ? "none" : std::to_string(snapshot->id)},
                        {"Files to read", WithCommas(std::ssize(tasks_))},
                        {"Files pruned", WithCommas(std::ssize(all) - std::ssize(tasks_))},
                        {"Bytes to read", FormatSize(bytes_of(tasks_))},
                        {"Bytes pruned", FormatSize(bytes_of(all) - bytes_of(tasks_))}};
    if (pruned_groups_ > 0) facts.emplace_back("Row groups pruned", WithCommas(pruned_groups_));
    if (rows_read_ > 0) facts.emplace_back("Rows read", WithCommas(rows_read_));
    return facts;
  }

 private:
  struct Part {
    size_t task = 0;
    table::Share groups;
    table::Share pages;
  };

  // One pass over the files.
  struct Run {
    struct File {
      std::once_flag reached;
      std::optional<iceberg::Positions> indexed;  // The rows that its key index names.
    };

    Run(const table::FileScan::Options& options, Expression first, std::vector<Part> order,
        size_t count)
        : scan(options),
          filter(options.filter),
          first_filter(std::move(first)),
          parts(std::move(order)),
          files(count) {}

    table::FileScan scan;
    const std::function<Expression()> filter;
    const Expression first_filter;
    const std::vector<Part> parts;
    std::vector<File> files;
    std::optional<table::RowMatcher> keys;
  };

  Expression Narrowed(Expression more) const {
    return iceberg::Join(Expression::Op::kAnd, {filter_, rows_.Prunable(std::move(more))});
  }

  std::vector<Part> OrderedParts(const std::optional<table::ValueOrder>& order) const {
    std::vector<Part> parts = parts_;
    if (!order) return parts;
    std::vector<size_t> ranks(tasks_.size());
    const auto file_of = [&](size_t task) -> const auto& { return tasks_[task].data->file; };
    for (size_t rank = 0; const size_t task : order->Rank(tasks_.size(), file_of))
      ranks[task] = rank++;
    // The best page may be anywhere in its row group, so the first share takes the whole group. The
    // others are left with nothing.
    for (Part& part : parts) {
      if (std::exchange(part.pages, {}).index > 0) part.task = SIZE_MAX;
    }
    std::ranges::stable_sort(parts, {}, [&](const Part& part) {
      return part.task == SIZE_MAX ? SIZE_MAX : ranks[part.task];
    });
    return parts;
  }

  // DuckDB packs values by their bounds, so a wrong bound would change them. Only the bounds of
  // files that firn wrote are passed on. Any writer's may serve for an estimate.
  engine::ColumnFacts GatherFacts(const iceberg::Field& field) const {
    if (!field.type.IsOrdered() || tasks_.empty()) return {};
    engine::ColumnFacts facts{.may_have_null = false};
    bool is_trusted = true;
    bool is_bounded = true;
    for (const ScanTask& task : tasks_) {
      is_trusted = is_trusted && iceberg::IsWrittenByFirn(task.data->file);
      const auto range = iceberg::ColumnRange::Of(task.data->file, field.id, field.type);
      facts.may_have_null = facts.may_have_null || range.may_have_null;
      if (range.only_nulls) continue;
      const auto is_whole = [](const iceberg::Value& bound) {
        return std::holds_alternative<int64_t>(bound) || std::holds_alternative<Int128>(bound);
      };
      is_bounded = is_bounded && is_whole(range.lower) && is_whole(range.upper);
      if (!is_bounded) continue;
      if (iceberg::IsNull(facts.lower) || range.lower < facts.lower) facts.lower = range.lower;
      if (iceberg::IsNull(facts.upper) || range.upper > facts.upper) facts.upper = range.upper;
    }
    const auto counts = table::DistinctCounts(rows_.manifests.metadata(), rows_.at.snapshot);
    Int128 distinct = counts.contains(field.id) ? counts.at(field.id) : 0;
    if (distinct == 0 && is_bounded && std::holds_alternative<int64_t>(facts.lower)) {
      // Where the range is wide, DuckDB's own guess is better: that a join is on a table's key.
      const Int128 range =
          Int128{std::get<int64_t>(facts.upper)} - std::get<int64_t>(facts.lower) + 1;
      if (range <= most_rows_ / 2) distinct = range;
    }
    facts.distinct_values =
        static_cast<int64_t>(std::clamp<Int128>(distinct, 0, std::max<int64_t>(most_rows_, 0)));
    if (!is_trusted || !is_bounded) facts.lower = facts.upper = iceberg::Value();
    facts.may_have_null = facts.may_have_null || !is_trusted;
    return facts;
  }

  // Calls `work` with the file's rows that are left out.
  template <class Work>
  Status WithDeleted(size_t task, Work work) {
    const iceberg::DataFile& file = tasks_[task].data->file;
    if (rows_.only) return work(rows_.only->at(file.path).rows.Others(file.record_count));
    const iceberg::Positions& deleted = *FIRN_TRY(deleted_.Of(task));
    const RowChanges* own = rows_.at.changes;
    if (own == nullptr || !own->removed.contains(file.path)) return work(deleted);
    iceberg::Positions all = deleted.Copy();
    all.AddAll(*own->removed.at(file.path));
    return work(all);
  }

  // Adds the file's number to the rows' positions.
  table::Batch WithAddresses(const table::Batch& batch, const iceberg::Schema& schema,
                             size_t task) const {
    arrow::ArrayVector columns = batch->columns();
    for (auto [field, column] : std::views::zip(schema.fields, columns)) {
      if (field.id != table::kPositionId) continue;
      const int64_t file = rows_.visit.addressed_files->Of(tasks_[task].data->file.path);
      const auto* positions = column->data()->GetValues<int64_t>(1);
      std::vector<int64_t> addresses(positions, positions + column->length());
      for (int64_t& address : addresses) address |= file << kPositionBits;
      column = std::make_shared<arrow::Int64Array>(batch->num_rows(),
                                                   arrow::Buffer::FromVector(std::move(addresses)));
    }
    return arrow::RecordBatch::Make(batch->schema(), batch->num_rows(), std::move(columns));
  }

  // Gives batches without columns.
  Status CountPart(size_t number, const table::BatchSink& sink) {
    const Part& part = parts_[number];
    if (part.groups.index > 0 || part.pages.index > 0) return {};
    const iceberg::DataFile& file = tasks_[part.task].data->file;
    if (!table::HasPlausibleCount(file))
      FIRN_TRY(table::ConfirmEntry(rows_.manifests.files(), file));
    return WithDeleted(part.task, [&](const iceberg::Positions& deleted) -> Status {
      static const auto no_columns = arrow::schema(arrow::FieldVector());
      for (int64_t left = file.record_count - deleted.CountBelow(file.record_count); left > 0;
           left -= kCountedRows) {
        FIRN_TRY(sink(arrow::RecordBatch::Make(no_columns, std::min(left, kCountedRows),
                                               arrow::ArrayVector())));
      }
      return {};
    });
  }

  Status Read(Run& run, const Part& part, const table::BatchSink& sink) {
    if (part.task == SIZE_MAX) return {};
    const iceberg::ManifestEntry& data = *tasks_[part.task].data;
    if (const Expression filter = run.filter(); !iceberg::Pruner(filter, {}).MayMatch(data.file))
      return {};
    Run::File& file = run.files[part.task];
    std::call_once(file.reached, [&] {
      if (run.keys) file.indexed = run.keys->AskIndex(data);
      if (!file.indexed || !file.indexed->IsEmpty()) *rows_.visit.scanned_bytes += data.file.size;
    });
    if (file.indexed && file.indexed->IsEmpty()) return {};
    const iceberg::Positions* rows = file.indexed ? &*file.indexed : nullptr;
    if (rows_.only && !rows_.only->at(data.file.path).rows.IsEmpty())
      rows = &rows_.only->at(data.file.path).rows;
    return WithDeleted(part.task, [&](const iceberg::Positions& deleted) {
      return run.scan.Read({data, deleted, rows, part.groups, part.pages}, [&](table::Batch batch) {
        rows_read_ += batch->num_rows();
        return sink(std::move(batch));
      });
    });
  }

  const TableRows& rows_;
  const Expression filter_;
  const std::vector<ScanTask> tasks_;
  table::DeletedRows deleted_;
  std::vector<Part> parts_;
  int64_t most_rows_ = 0;
  std::map<size_t, engine::ColumnFacts> facts_;
  std::atomic<int64_t> pruned_groups_ = 0;
  std::atomic<int64_t> rows_read_ = 0;
};

}  // namespace

ScanCache& ScanCache::ForQuery(int64_t memory) {
  // It is never destroyed, which would only delay the end of the process.
  static ScanCache* cache = nullptr;
  const int64_t bytes = memory / kMemoryPerCachedByte;
  if (cache == nullptr || cache->bytes_ < bytes / 2)
    delete std::exchange(cache, new ScanCache(bytes));
  cache->files.BeginQuery();
  return *cache;
}

Expression TableRows::Prunable(Expression filter) const {
  // A variant is shown as JSON text, of which its metrics say nothing.
  const auto is_variant = [&](int32_t id) { return schema.Find(id)->type.id == TypeId::kVariant; };
  return visit.prunes ? WithoutTests(std::move(filter), is_variant) : Expression();
}

Result<std::vector<ScanTask>> TableRows::Tasks(const Expression& filter) const {
  const RowChanges none;
  const RowChanges& own = at.changes == nullptr ? none : *at.changes;
  if (own.has_held_rows) return Coded(kRowsAreHeld, Conflict("new rows are not in files yet"));
  std::vector<ScanTask> tasks = FIRN_TRY(
      FIRN_TRY(table::Scan::Of(manifests, own.replaces_all ? nullptr : at.snapshot, filter))
          .PlanAll());
  for (const iceberg::DataFile& file : own.added) {
    if (iceberg::Pruner(filter, {}).MayMatch(file))
      tasks.push_back({std::make_shared<iceberg::ManifestEntry>(UncommittedEntry(file))});
  }
  std::erase_if(
      tasks, [&](const ScanTask& task) { return only && !only->contains(task.data->file.path); });
  return tasks;
}

std::unique_ptr<engine::Reading> ReadingOf(const TableRows& rows, Expression filter,
                                           std::vector<ScanTask> tasks) {
  return std::make_unique<TableReading>(rows, std::move(filter), std::move(tasks));
}

}  // namespace firn::query

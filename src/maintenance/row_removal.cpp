#include "maintenance/row_removal.h"

#include <algorithm>

#include "base/units.h"
#include "maintenance/rewrite.h"
#include "maintenance/writers.h"
#include "table/marks.h"

namespace firn::maintenance {
namespace {

using table::ScanTask;

Result<std::vector<ScanTask>> Candidates(const table::Manifests& table,
                                         const iceberg::Expression& condition) {
  return FIRN_TRY(table::Scan::Of(table, table.metadata().Head(), condition)).PlanAll();
}

Result<iceberg::Expression> TooOld(const Run& run) {
  const iceberg::Schema& schema = run.metadata().CurrentSchema();
  const iceberg::Field* column = FIRN_TRY(table::RecordColumn(run.settings, schema));
  // Nanoseconds reach back no further than this.
  const int64_t cutoff_ms =
      std::max(run.NowMs() - run.settings.record_age_ms, INT64_MIN / 1'000'000);
  const int64_t cutoff = column->type.id == iceberg::TypeId::kDate
                             ? FloorDiv(cutoff_ms, kDayMs)
                             : cutoff_ms * 1000 * iceberg::UnitsPerMicro(column->type);
  return iceberg::MakeTest(schema, {.op = iceberg::Expression::Op::kLess,
                                    .field_id = column->id,
                                    .type = column->type,
                                    .values = {cutoff}});
}

bool IsLong(std::span<const ScanTask> tasks) {
  int64_t bytes = 0;
  for (const ScanTask& task : tasks) bytes += task.data->file.size;
  return bytes > kShortJobBytes;
}

}  // namespace

RowRemover::RowRemover(const Run& run, RowSearch& search, table::DropOptions options)
    : run_(run),
      search_(search),
      dropper_(
          run.settings, run.catalog.context.ids, run.resources,
          [&run](int64_t bytes) { return run.control.Advance(bytes); }, std::move(options)) {}

RowRemover::~RowRemover() {
  std::vector<std::string> uris = dropper_.written();
  std::erase_if(uris, [&](const std::string& uri) { return committed_.contains(uri); });
  run_.catalog.guard.Discard(run_.table->files, uris);
}

Result<table::SnapshotChange> RowRemover::Deleted(const table::Manifests& table,
                                                  const table::LiveFiles& live) {
  FIRN_TRY(search_.Cover(table, FIRN_TRY(live.Matching(search_.condition(), searched_moves_))));
  searched_moves_ = live.moves();
  table::SnapshotChange change{.operation = "delete"};
  rows_ = FIRN_TRY(dropper_.Drop(table, live, search_.rows(), change));
  return change;
}

Result<table::SnapshotChange> RowRemover::Rewritten(const table::Manifests& table,
                                                    int32_t schema_id,
                                                    std::span<const ScanTask> tasks) {
  // The condition has the types of the current schema, even where the files get an older one.
  FIRN_TRY(search_.Cover(table, tasks));
  iceberg::TableMetadata written = table.metadata();
  written.current_schema_id = schema_id;
  table::SnapshotChange change{.operation = "delete"};
  rows_ = FIRN_TRY(dropper_.Rewrite(table.Of(written), tasks, search_.rows(), change));
  return change;
}

int64_t RowRemover::Tally(const table::SnapshotChange& change, tasks::Job& job) const {
  job.files_in += dropper_.changed_files();
  job.bytes_in += dropper_.removed_bytes();
  job.files_out += std::ssize(change.added);
  for (const iceberg::DataFile& file : change.added) {
    job.bytes_out += file.size;
    if (file.content == iceberg::Content::kData) job.records += file.record_count;
  }
  return rows_;
}

void RowRemover::Committed(const table::SnapshotChange& change) {
  for (const iceberg::DataFile& file : change.added) committed_.insert(file.path);
}

Status CheckStillBound(const iceberg::Expression& condition, const iceberg::TableMetadata& table) {
  for (const iceberg::Expression& child : condition.children)
    FIRN_TRY(CheckStillBound(child, table));
  if (!condition.IsTest()) return {};
  const iceberg::Field* column = table.FindColumn(condition.field_id);
  if (column != nullptr && column->type == condition.type) return {};
  return Conflict("a column of the condition has changed its type meanwhile; try again");
}

Status DeleteRows(Run& run, const iceberg::Expression& condition, std::string_view origin,
                  tasks::Job& job) {
  table::LiveFiles live;
  FIRN_TRY(live.MoveTo(run.manifests(), run.metadata().Head()));
  if (origin == catalog::kFromClient && IsLong(FIRN_TRY(live.Matching(condition))))
    FIRN_TRY(run.TakeShare(Budget::Use::kRequested));
  // Only record expiry deletes rows on behalf of maintenance. It rewrites files, since its rows are
  // to leave the store, and since other writers' commits are rebased over it without a look at
  // its deletes.
  const bool is_expiry = origin == catalog::kFromMaintenance;
  const bool rewrites = is_expiry || run.settings.deletes_rewrite;
  RowSearch search(run, condition, rewrites || run.metadata().format_version == 1);
  RowRemover remover(run, search, {rewrites, RecordedChecksums(run)});
  table::SnapshotChange change;
  const auto prepare = [&](const table::Manifests& table) -> Status {
    FIRN_TRY(CheckStillBound(condition, table.metadata()));
    FIRN_TRY(live.MoveTo(table, table.metadata().Head()));
    change = FIRN_TRY(remover.Deleted(table, live));
    return {};
  };
  FIRN_TRY(prepare(run.manifests()));
  const auto build = [&](const table::Manifests& table) -> Result<std::vector<iceberg::Update>> {
    FIRN_TRY(prepare(table));
    if (change.removed.empty() && change.added.empty()) return {};
    if (is_expiry) change.summary.emplace(table::kRemovesForGood, "true");
    return Extend(run, table, change);
  };
  FIRN_TRY(run.catalog.committer.Commit(run.table_id(),
                                        {.build = build, .origin = origin, .author = run.author}));
  remover.Committed(change);
  const int64_t rows = remover.Tally(change, job);
  job.details["rows_deleted"] = rows;
  if (rows == 0) {
    job.reason = "no row matches";
  } else {
    job.details["summary"] =
        fmt::format("deleted {} from {}", Count(rows, "row"), Count(job.files_in, "file"));
  }
  return {};
}

Result<DueStatus> RecordExpiryDueStatus(const Run& run) {
  if (run.record.IsReplica()) return DueStatus{"a replica's rows follow its source"};
  if (run.settings.record_age_ms == 0)
    return DueStatus{"rows do not expire, as firn.record-expiry.max-age is not set"};
  const Result<iceberg::Expression> condition = TooOld(run);
  if (!condition) return DueStatus{condition.error().message};
  if (run.metadata().Head() == nullptr) return DueStatus{"the table has no rows"};

  const std::string age = FormatDuration(run.settings.record_age_ms);
  const int64_t interval_ms = std::clamp(run.settings.record_age_ms / 10, kSecondMs, kDayMs);
  if (!run.options.requested) {
    const auto last = FIRN_TRY(run.catalog.jobs.Finished(run.table_id(), kExpireRecords, 1));
    if (!last.empty() && last[0].error.empty() &&
        *last[0].finished_ms + interval_ms > run.NowMs()) {
      return DueStatus{"to look for rows older than " + age, *last[0].finished_ms + interval_ms};
    }
  }
  const table::Manifests manifests = run.manifests();
  const std::vector<ScanTask> tasks = FIRN_TRY(Candidates(manifests, *condition));
  if (tasks.empty()) return DueStatus{"no row is older than " + age, run.NowMs() + interval_ms};
  if (const std::string branch = BranchAhead(run); !branch.empty())
    return WaitForBranch(run, branch);
  const Writers writers = FIRN_TRY(Writers::Of(run, manifests, {}));
  if (std::ranges::any_of(tasks, [&](const ScanTask& task) {
        return writers.AreIn(task.data->file.PartitionId());
      })) {
    return DueStatus{"waiting, as a writer is changing rows",
                     After(run.NowMs(), run.settings.writer_pause_ms / 4),
                     {},
                     true};
  }
  return DueStatus{.reason = fmt::format("{} may hold rows older than {}",
                                         Count(std::ssize(tasks), "file"), age),
                   .due_ms = 0,
                   .is_long = IsLong(tasks)};
}

Status ExpireRecords(Run& run, tasks::Job& job) {
  return DeleteRows(run, FIRN_TRY(TooOld(run)), catalog::kFromMaintenance, job);
}

}  // namespace firn::maintenance

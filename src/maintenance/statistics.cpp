#include "maintenance/statistics.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "table/history/history.h"
#include "table/marks.h"
#include "table/statistics/column_sketches.h"
#include "table/statistics/distinct_counts.h"
#include "table/statistics/partition_statistics.h"

namespace firn::maintenance {
namespace {

using iceberg::Snapshot;
using iceberg::StatisticsFile;

// How long the job rests after a run. A great change waits only on a stream.
constexpr int64_t kRestAfterSmallChangeMs = kHourMs;
constexpr int64_t kRestOnStreamMs = 10 * kMinuteMs;
// A count of more than this must be asked for by name, since compaction waits for it.
constexpr int64_t kMostBytesCountedUnasked = 100 * kGiB;
constexpr int64_t kLeastRowsCountedUnasked = 100'000;
constexpr size_t kFilesCountedAtOnce = 2000;
constexpr size_t kMostOldFilesListed = 1000;

// Summaries come from clients, so the result is bounded to keep sums from overflowing.
int64_t Bounded(int64_t count) { return std::clamp<int64_t>(count, 0, int64_t{1} << 46); }

int64_t SummaryCount(const Snapshot& snapshot, std::string_view key) {
  const auto found = snapshot.summary.find(key);
  return found == snapshot.summary.end() ? 0 : Bounded(ParseInt(found->second).value_or(0));
}

// What the metadata and the manifest list say of the statistics of main's head, which must exist.
class StatisticsPlan {
 public:
  static Result<StatisticsPlan> Of(const Run& run) {
    const iceberg::TableMetadata& table = run.metadata();
    const Snapshot* head = table.Head();
    StatisticsPlan plan;
    const auto list = FIRN_TRY(run.manifests().List(head));
    for (const iceberg::ManifestFile& manifest : *list) {
      const int64_t rows =
          Bounded(manifest.rows[0].value_or(0)) + Bounded(manifest.rows[1].value_or(0));
      plan.live_rows += manifest.has_deletes ? -rows : rows;
    }
    plan.live_rows = Bounded(plan.live_rows);
    plan.columns = table::ColumnsToSketch(table.CurrentSchema(), run.settings);
    plan.last = table::NearestStatistics(table, table.statistics, head);
    if (plan.last != nullptr) plan.source = table::SketchSource::Of(table, *plan.last);
    if (plan.source) plan.FollowCommits(table);
    plan.writes_partitions =
        table::CanHavePartitionStatistics(table) &&
        !std::ranges::contains(table.partition_statistics, head->id, &StatisticsFile::snapshot_id);
    const bool is_own = plan.last != nullptr && table::IsFirnsOwn(*plan.last);
    const bool is_on_head = plan.last != nullptr && plan.last->snapshot_id == head->id;
    // What another engine has written for the head is left alone.
    plan.writes_sketches =
        !plan.columns.empty() && (!is_on_head || (is_own && (!plan.source || plan.has_changed)));
    plan.is_great_change = !plan.source || plan.added_rows * 10 >= plan.source->rows;
    return plan;
  }

  // Whether a data file or a manifest may have rows that the last sketches lack. Compaction gives
  // its outputs the sequence number of the snapshot that it read, so they are not read again
  // unless they have new rows too.
  bool IsNew(int64_t sequence_number, int64_t snapshot_id) const {
    if (!source) return true;
    return source->sequence_number > 0 ? sequence_number > source->sequence_number
                                       : later_snapshots_.contains(snapshot_id);
  }

  std::set<int32_t> columns;
  int64_t live_rows = 0;
  const StatisticsFile* last = nullptr;
  // Of `last`. Nothing if all rows must be counted afresh.
  std::optional<table::SketchSource> source;
  // Since that count. It may be too low unless `knows_each_commit`.
  int64_t added_rows = 0;
  bool knows_each_commit = false;
  bool has_changed = false;
  bool writes_sketches = false;
  bool writes_partitions = false;
  bool is_great_change = false;

 private:
  void FollowCommits(const iceberg::TableMetadata& table) {
    const table::History history(table);
    std::optional<int64_t> id = table.Head()->id;
    while (id != source->snapshot_id) {
      const Snapshot* snapshot = history.Find(id);
      if (snapshot == nullptr || !later_snapshots_.insert(*id).second) break;
      if (snapshot->Operation() != "replace") {
        has_changed = true;
        added_rows = Bounded(added_rows + SummaryCount(*snapshot, "added-records"));
      }
      id = snapshot->parent_id;
    }
    knows_each_commit = id == source->snapshot_id;
    has_changed = has_changed || !knows_each_commit;
    source->rows = Bounded(source->rows);
    added_rows = std::max(added_rows, live_rows - source->rows);
    // A sketch cannot forget a value, so it serves until a fifth of its rows are gone.
    const bool is_worn = (source->rows + added_rows) * 4 > live_rows * 5;
    const bool finds_new_files = knows_each_commit || source->sequence_number > 0;
    if (is_worn || !finds_new_files || !CoversColumns(table)) source.reset();
  }

  // False if a column's values would hash otherwise today, or if old rows have values in a column
  // without a sketch.
  bool CoversColumns(const iceberg::TableMetadata& table) const {
    const iceberg::Schema* then = table.FindSchema(source->schema_id);
    if (then == nullptr) return false;
    const auto sketched = table::ThetaBlobsAmong(last->json.at("blob-metadata"));
    return std::ranges::all_of(columns, [&](int32_t id) {
      const iceberg::Field& field = *table.CurrentSchema().Find(id);
      const iceberg::Field* old = then->Find(id);
      return old == nullptr ? field.initial_default.is_null()
                            : old->type == field.type && sketched.contains(id);
    });
  }

  std::set<int64_t> later_snapshots_;
};

// Why the job must not read the rows that it would; empty if it may.
Result<std::string> ObstacleToCounting(const Run& run, const StatisticsPlan& plan) {
  FIRN_TRY(run.catalog.ledger.CatchUp(run.table_id()));
  if (!FIRN_TRY(run.catalog.ledger.PartitionsWithProblems(run.table_id())).empty())
    return "the table has files that maintenance leaves alone";
  if (plan.source || run.options.is_named) return "";
  if (SummaryCount(*run.metadata().Head(), "total-files-size") > kMostBytesCountedUnasked)
    return "a count would read more than " + FormatSize(kMostBytesCountedUnasked);
  if (!run.record.is_tiered) return "";
  const auto tiers = FIRN_TRY(run.catalog.tiering.FilesOf(run.table_id()));
  return std::ranges::any_of(std::views::values(tiers), &catalog::FileTier::is_cold)
             ? "a count would read cold files"
             : "";
}

// Returns the plan if there is work, and says in `due` when or why not.
Result<std::optional<StatisticsPlan>> PlanStatistics(const Run& run, DueStatus& due) {
  const iceberg::TableMetadata& table = run.metadata();
  const auto not_due = [&](std::string reason) {
    due = {std::move(reason)};
    return std::nullopt;
  };
  if (run.record.IsReplica()) return not_due("a replica has the statistics of its source");
  if (table.Head() == nullptr) return not_due("the table has no rows");
  if (!run.options.is_named && std::ranges::none_of(table.statistics, table::IsFirnsOwn) &&
      SummaryCount(*table.Head(), "total-records") < kLeastRowsCountedUnasked)
    return not_due("the table is too small to need statistics");
  StatisticsPlan plan = FIRN_TRY(StatisticsPlan::Of(run));
  if (plan.writes_sketches) {
    const std::string obstacle = FIRN_TRY(ObstacleToCounting(run, plan));
    plan.writes_sketches = obstacle.empty();
    if (!plan.writes_sketches && !plan.writes_partitions) return not_due(obstacle);
  }
  if (!plan.writes_sketches && !plan.writes_partitions)
    return not_due("the statistics are current");

  due = {.reason = "the partitions have changed", .due_ms = 0, .is_long = true};
  if (plan.writes_sketches)
    due.reason = plan.source ? "the rows have changed" : "all rows are to be counted";
  if (run.options.requested) return plan;
  int64_t rest_ms = kRestAfterSmallChangeMs;
  if (plan.writes_sketches && plan.is_great_change)
    rest_ms =
        table::IsStreaming(table, run.NowMs()) ? kRestOnStreamMs : run.settings.quiet_period_ms;
  for (const tasks::Job& job :
       FIRN_TRY(run.catalog.jobs.Finished(run.table_id(), kStatistics, 1))) {
    if (job.state == tasks::JobState::kSucceeded) due.due_ms = After(*job.finished_ms, rest_ms);
  }
  return plan;
}

Result<StatisticsFile> CountRows(const Run& run, StatisticsPlan& plan, tasks::Job& job) {
  const table::Manifests table = run.manifests();
  table::Sketches sketches;
  if (plan.source) {
    Result<table::Sketches> read = table::ReadSketches(table.files(), *plan.last);
    if (Is(read, ErrorKind::kUnavailable)) return Failure(read.error());
    // Sketches that are damaged, or in a form that firn does not read, are replaced.
    if (!read) plan.source.reset();
    sketches = std::move(read).value_or(table::Sketches());
  }
  std::erase_if(sketches, [&](const auto& each) { return !plan.columns.contains(each.first); });
  for (const int32_t id : plan.columns) sketches.try_emplace(id);

  const Snapshot& head = *run.metadata().Head();
  const table::Scan scan = FIRN_TRY(table::Scan::Of(table, &head));
  table::ManifestList manifests = scan.data_manifests();
  std::erase_if(manifests, [&](const iceberg::ManifestFile& manifest) {
    return !plan.IsNew(manifest.sequence_number, manifest.added_snapshot_id);
  });
  const auto progress = [&](int64_t bytes) { return run.control.Advance(bytes); };
  for (std::span<const iceberg::ManifestFile> rest = manifests; !rest.empty();) {
    std::vector<table::ScanTask> some;
    rest = rest.subspan(FIRN_TRY(scan.Plan(rest, kFilesCountedAtOnce, some)));
    std::erase_if(some, [&](const table::ScanTask& task) {
      return !plan.IsNew(*task.data->sequence_number, *task.data->snapshot_id);
    });
    for (const table::ScanTask& task : some) job.bytes_in += task.data->file.size;
    job.files_in += std::ssize(some);
    run.control.bytes_planned = job.bytes_in;
    job.records += FIRN_TRY(table::AddToSketches(table, some, run.resources, progress, sketches));
  }
  int64_t rows = plan.live_rows;
  if (plan.source)
    rows = plan.source->rows + (plan.knows_each_commit ? plan.added_rows : job.records);
  return table::WriteSketches(
      table.files(), run.catalog.context.ids,
      {head.id, head.sequence_number, run.metadata().current_schema_id, rows}, std::move(sketches));
}

// Makes `file` the only one of firn's in its list, unless another engine has one for its snapshot.
void Supersede(const iceberg::TableMetadata& table, iceberg::SetStatistics set,
               std::vector<iceberg::Update>& updates) {
  const auto& listed = set.of_partitions ? table.partition_statistics : table.statistics;
  const auto rival = std::ranges::find(listed, set.file.snapshot_id, &StatisticsFile::snapshot_id);
  if (rival != listed.end() && !table::IsFirnsOwn(*rival)) return;
  for (const StatisticsFile& old : std::views::filter(listed, table::IsFirnsOwn))
    updates.emplace_back(iceberg::RemoveStatistics{old.snapshot_id, set.of_partitions});
  updates.emplace_back(std::move(set));
}

// The commit is built on the head as it is by then, and adds no snapshot. So no writer can make it
// fail, and it makes no writer's commit stale.
Status CommitStatistics(const Run& run, const std::optional<StatisticsFile>& sketches,
                        const std::optional<StatisticsFile>& partitions) {
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    const iceberg::TableMetadata& table = now.metadata();
    const table::History history(table);
    const int64_t counted = run.metadata().Head()->id;
    // A stream may have thinned the snapshot out, which takes nothing from the sketches' worth.
    const bool is_retained = history.Find(counted) != nullptr;
    if (table.Head() == nullptr || (is_retained && !history.IsAncestor(counted, table.Head())))
      return Conflict("the snapshot that was read has been rolled back");
    std::vector<iceberg::Update> updates;
    if (sketches) Supersede(table, {table::ListedForHead(*sketches, table), false}, updates);
    if (partitions && is_retained) Supersede(table, {*partitions, true}, updates);
    return updates;
  };
  FIRN_TRY(run.catalog.committer.Commit(
      run.table_id(), {.build = build, .origin = catalog::kFromMaintenance, .author = run.author}));
  return {};
}

// Removes firn's files that no version in the metadata log names, long before the sweep would. Of
// those that are older than the log, its first version names one of the newest two of each kind.
Status RemoveSuperseded(const Run& run) {
  const iceberg::TableMetadata& table = run.metadata();
  const table::Settings& settings = run.settings;
  if (!settings.gc_enabled || !settings.sweep_enabled || !settings.trims_metadata ||
      table.metadata_log.empty())
    return {};
  const table::TableFiles& files = run.table->files;
  std::vector<storage::ObjectInfo> objects =
      FIRN_TRY(files.store().List(files.Key(table::kOwnStatisticsPrefix), "", kMostOldFilesListed));
  std::ranges::sort(objects, std::greater(), &storage::ObjectInfo::modified_ms);
  std::map<bool, int> seen;
  catalog::Paths paths;
  for (const storage::ObjectInfo& object : objects) {
    if (object.modified_ms < table.metadata_log.front().timestamp_ms &&
        ++seen[object.key.ends_with(".parquet")] > 2)
      paths.insert(table::TablePath::OfKey(object.key)->path);
  }
  for (const auto* listed : {&table.statistics, &table.partition_statistics}) {
    for (const StatisticsFile& file : *listed) paths.erase(files.PathOf(file.path).value_or(""));
  }
  FIRN_TRY(run.catalog.guard.RemoveUnneeded(run.table_id(), paths, run.table->version));
  return {};
}

}  // namespace

Result<DueStatus> StatisticsDueStatus(const Run& run) {
  DueStatus due;
  FIRN_TRY(PlanStatistics(run, due));
  return due;
}

Status WriteStatistics(Run& run, tasks::Job& job) {
  DueStatus due;
  std::optional<StatisticsPlan> plan = FIRN_TRY(PlanStatistics(run, due));
  if (!plan) return {};
  std::optional<StatisticsFile> sketches;
  std::optional<StatisticsFile> partitions;
  std::vector<std::string> parts;
  if (plan->writes_sketches) {
    sketches = FIRN_TRY(CountRows(run, *plan, job));
    parts.push_back(fmt::format("counted the distinct values of {} in {}",
                                Count(std::ssize(plan->columns), "column"),
                                Count(job.records, plan->source ? "more row" : "row")));
  }
  if (plan->writes_partitions) {
    partitions = FIRN_TRY(table::WritePartitionStatistics(run.manifests(), *run.metadata().Head(),
                                                          run.catalog.context.ids));
    parts.emplace_back("wrote partition statistics");
  }
  FIRN_TRY(CommitStatistics(run, sketches, partitions));
  LogIfFailed("removing old statistics", RemoveSuperseded(run));
  job.files_out = std::ssize(parts);
  job.details = {{"summary", fmt::to_string(fmt::join(parts, ", and "))}};
  return {};
}

}  // namespace firn::maintenance

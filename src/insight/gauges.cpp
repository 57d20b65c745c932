#include "insight/gauges.h"

#include <ranges>

#include "wire/table_ref.h"

namespace firn::insight {
namespace {

using metrics::Labels;

double Seconds(int64_t ms) { return static_cast<double>(std::max<int64_t>(0, ms)) / kSecondMs; }

double Ratio(int64_t part, int64_t whole) {
  return whole <= 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

// Series whose names start with `prefix`, and which share some labels.
struct Series {
  template <class Number>
  void Set(std::string_view name, std::string_view help, Number value, Labels more = {}) const {
    more.insert_range(labels);
    page.Set(fmt::format("{}{}", prefix, name), help, std::move(more), static_cast<double>(value));
  }

  void SetStorage(const Figures& figures) const {
    for (const auto& [kind, bytes] : {std::pair("live", figures.LiveBytes()),
                                      {"history", figures.history_bytes},
                                      {"noncurrent", figures.noncurrent_bytes}})
      Set("storage_bytes", "Stored, by what needs it.", bytes, {{"kind", kind}});
    Set("compaction_backlog_bytes", "Of the files that compaction would rewrite now.",
        figures.backlog_bytes);
    Set("data_files", "Data files on main.", figures.data_files);
    Set("small_files", "Data files on main that are well below the target size.",
        figures.small_files);
  }

  metrics::Page& page;
  std::string_view prefix;
  Labels labels;
};

void AddTotals(std::span<const TableHealth> tables, metrics::Page& page) {
  const Series all{page, "firn_"};
  Figures total;
  std::map<std::string_view, int64_t> healths;
  std::map<std::string_view, int64_t> problems;
  for (const TableHealth& table : tables) {
    total += table.figures();
    ++healths[table.HealthName()];
    for (const Finding& problem : table.problems) ++problems[problem.kind];
  }
  all.SetStorage(total);
  for (const std::string_view name : kHealths)
    all.Set("tables", "Tables, by their health.", healths[name], {{"health", std::string(name)}});
  for (const std::string_view name : kProblemKinds)
    all.Set("problems", "Problems of all tables.", problems[name], {{"kind", std::string(name)}});
  all.Set("tables_without_series", "Tables that are in the totals alone, as there are too many.",
          tables.size() - std::min(tables.size(), kMostTablesInMetrics));
}

void AddSurvey(const Series& series, const Survey& survey, int64_t now_ms) {
  const Figures& figures = survey.figures;
  series.SetStorage(figures);
  series.Set("delete_files", "Delete files on main.", figures.delete_files);
  series.Set("average_file_size_bytes", "Of main's data files.",
             Ratio(figures.data_bytes, figures.data_files));
  series.Set("deleted_rows_ratio", "The rows of main's delete files, over those of its data files.",
             Ratio(figures.deletes, figures.records));
  series.Set("manifests", "Manifests on main.", figures.manifests);
  series.Set("snapshots", "Retained snapshots.", figures.snapshots);
  if (survey.oldest_snapshot_ms > 0)
    series.Set("oldest_snapshot_age_seconds", "Of the oldest retained snapshot.",
               Seconds(now_ms - survey.oldest_snapshot_ms));
  if (survey.written_ms > 0)
    series.Set("last_write_age_seconds", "Since main's rows last changed.",
               Seconds(now_ms - survey.written_ms));
  for (const Finding& each : survey.advice)
    series.Set("advice", "1 while the table has advice of this kind.", 1, {{"kind", each.kind}});
}

void AddHealth(const Series& series, const TableHealth& table) {
  for (const Finding& each : table.problems)
    series.Set("problem", "1 while the table has a problem of this kind.", 1,
               {{"kind", each.kind}});
  if (table.passes_checks)
    series.Set("quality_passing", "1 if main passes the table's contract, else 0.",
               *table.passes_checks);
  series.Set("quarantined_rows", "Rows and change events that wait in the table's quarantine.",
             table.quarantine ? table.quarantine->rows : 0);
  if (table.stream_lag)
    series.Set("stream_lag_records",
               "Records, changes or files that its streams have yet to commit.", *table.stream_lag);
  if (table.stream_lag_ms)
    series.Set("stream_lag_seconds",
               "The age of the oldest change that its stream has read and not committed.",
               Seconds(*table.stream_lag_ms));
  if (table.retained_log_bytes)
    series.Set("source_retained_bytes", "The log that PostgreSQL keeps for its stream.",
               *table.retained_log_bytes);
  if (table.replication_lag_ms)
    series.Set("replication_lag_seconds", "The age of the oldest commit that a replica lacks.",
               Seconds(*table.replication_lag_ms));
}

void AddRequests(const Series& series, const Meter::Requests& requests) {
  for (const auto& [kind, count] : {std::pair("read", requests.reads), {"write", requests.writes}})
    series.Set("requests_total", "Requests for the table, on this server.", count,
               {{"kind", kind}});
  series.Set("request_errors_total", "Those that ended in an error.", requests.errors);
  series.Set("request_seconds_total", "The time that they took, up to their first byte.",
             requests.seconds);
}

}  // namespace

Status AddGauges(const catalog::Context& context, const catalog::Buckets& buckets, Meter& meter,
                 std::vector<TableHealth> tables, metrics::Page& page) {
  AddTotals(tables, page);
  std::ranges::stable_sort(tables, &TableHealth::ComesBefore);
  // No total has the lags, so the rules need these tables' own series.
  std::ranges::stable_partition(tables, [](const TableHealth& each) {
    return each.health() == Health::kFailing || each.stream_lag || each.replication_lag_ms > 0;
  });
  std::set<std::string> with_requests;
  for (const catalog::BucketRecord& bucket : FIRN_TRY(buckets.List({}))) {
    if (!FIRN_TRY(RequestMetricsId(context.database, bucket.id)).empty())
      with_requests.insert(bucket.name);
  }
  for (const TableHealth& table : std::views::take(tables, kMostTablesInMetrics)) {
    const auto& [space, name] = table.record.name;
    const Series series{
        page,
        "firn_table_",
        {{"bucket", space.bucket}, {"table", wire::TableRef{space.levels, name}.ToString()}}};
    if (table.survey) AddSurvey(series, *table.survey, context.clock.NowMs());
    AddHealth(series, table);
    if (with_requests.contains(space.bucket))
      AddRequests(series, meter.RequestsOf(table.record.id));
  }
  return {};
}

}  // namespace firn::insight

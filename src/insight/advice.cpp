#include "insight/advice.h"

#include <ranges>

#include "base/text.h"
#include "base/units.h"
#include "table/marks.h"

namespace firn::insight {
namespace {

using iceberg::Snapshot;

constexpr int64_t kManyPartitions = 100;
constexpr int64_t kThinPartitionsPerFile = 64;
constexpr size_t kCommitsLookedAt = 100;
constexpr int64_t kManyTinyCommits = 20;
constexpr int64_t kTinyRows = 10;
constexpr size_t kRefsLookedAt = 10;
constexpr int64_t kManyScans = 10;
constexpr int64_t kFilesWorthSkipping = 4;

std::string FilterCount(int32_t field_id, std::string_view what) {
  return fmt::format("filter/{}/{}", field_id, what);
}

// Spark adds a test for null to each filter and join, so those say nothing.
void AddColumns(const Json& filter, const iceberg::Schema& schema, std::set<int32_t>& ids) {
  const std::string type = Get<std::string>(filter, "type").value_or("");
  if (type == "is-null" || type == "not-null") return;
  if (const auto id = Get<int32_t>(filter, "id"); id && schema.Find(*id) != nullptr)
    ids.insert(*id);
  for (const char* key : {"term", "name", "left", "right", "child"}) {
    const Json* part = Find(filter, key);
    if (part == nullptr) continue;
    if (!part->is_string()) {
      AddColumns(*part, schema, ids);
    } else if (const auto field = iceberg::FindColumn(schema, part->get_string(), false)) {
      ids.insert((*field)->id);
    }
  }
}

struct Adviser {
  void LookAtPartitions() {
    const auto count = std::ranges::count(plan.partitions, metadata.default_spec_id,
                                          &catalog::PartitionFigures::spec_id);
    if (count < kManyPartitions) return;
    const int64_t each = plan.totals.data_bytes / std::ssize(plan.partitions);
    if (each >= settings.target_file_bytes / kThinPartitionsPerFile) return;
    advice.emplace_back(
        "over_partitioned",
        fmt::format(
            "{} hold {} each, and files of different partitions are never merged. Partition "
            "more coarsely with `firn table alter --partition-by`, or sort by that column",
            Count(count, "partition"), FormatSize(each)));
  }

  void LookAtCommits() {
    int64_t writes = 0;
    int64_t tiny = 0;
    const Snapshot* head = metadata.Head();
    for (const Snapshot* each : metadata.Ancestry(head) | std::views::take(kCommitsLookedAt)) {
      if (each->timestamp_ms < now_ms - kDayMs) break;
      if (each->Operation() == "replace") continue;
      ++writes;
      const auto added = each->summary.find("added-records");
      tiny += added != each->summary.end() && !table::IsBatch(*each) &&
              ParseInt(added->second).value_or(INT64_MAX) <= kTinyRows;
    }
    if (tiny < kManyTinyCommits || 2 * tiny < writes) return;
    until_ms = std::min(until_ms, now_ms + kHourMs);
    advice.emplace_back(
        "tiny_commits",
        fmt::format("{} of the last {} added at most {} rows each, and each costs four files. Have "
                    "the writer gather its rows, or post them to the route `rows`, which does",
                    tiny, Count(writes, "write"), kTinyRows));
  }

  // Only of snapshots that would have expired without their ref.
  Status LookAtRefs() {
    std::multimap<int64_t, std::string> by_age;
    for (const auto& [name, ref] : metadata.refs) {
      const Snapshot* snapshot = metadata.FindSnapshot(ref.snapshot_id);
      if (snapshot == metadata.Head()) continue;
      const int64_t old_ms = After(snapshot->timestamp_ms, settings.max_snapshot_age_ms);
      if (old_ms <= now_ms) {
        by_age.emplace(snapshot->timestamp_ms, name);
      } else {
        until_ms = std::min(until_ms, old_ms);
      }
    }
    std::pair<int64_t, std::string> most;
    for (const std::string& name : by_age | std::views::values | std::views::take(kRefsLookedAt)) {
      int64_t bytes = 0;
      for (const auto& entry : FIRN_TRY(manifests.Diff(metadata.Head(), metadata.Head(name))).added)
        bytes += entry.file.content_size.value_or(entry.file.size);
      most = std::max(most, {bytes, name});
    }
    const auto& [bytes, name] = most;
    const int64_t live = plan.totals.data_bytes + plan.totals.delete_bytes;
    if (bytes <= live) return {};
    const char* type = metadata.refs.at(name).is_tag ? "tag" : "branch";
    advice.emplace_back(
        "pinned_storage",
        fmt::format(
            "The {} '{}' keeps {} that main no longer has, beside main's {}. If nobody needs "
            "it, drop it with `firn table {} --drop`",
            type, name, FormatSize(bytes), FormatSize(live), type));
    return {};
  }

  bool IsArrangedBy(int32_t id) const {
    const auto& order = metadata.FindSortOrder(metadata.default_sort_order_id)->fields;
    const auto is_it = [&](const auto& field) { return field.source_id == id; };
    return std::ranges::any_of(order, is_it) ||
           std::ranges::any_of(metadata.FindSpec(metadata.default_spec_id)->fields, is_it);
  }

  void LookAtScans(Usage::Counts counts) {
    const iceberg::Schema& schema = metadata.CurrentSchema();
    std::pair<int64_t, int32_t> most;
    for (const std::string& name : std::views::keys(Usage::Counts(counts))) {
      if (!IsOfScan(name) || !name.ends_with("/scans")) continue;
      const auto id = static_cast<int32_t>(*ParseInt(Split(name, '/')[1]));
      const int64_t scans = counts[name];
      const int64_t read = counts[FilterCount(id, "read")];
      if (scans >= kManyScans && read / scans >= kFilesWorthSkipping &&
          read / 4 >= counts[FilterCount(id, "skipped")] && schema.Find(id) != nullptr &&
          !IsArrangedBy(id))
        most = std::max(most, {scans, id});
    }
    const auto [scans, id] = most;
    if (scans == 0 || plan.totals.data_files < kFilesWorthSkipping) return;
    until_ms = std::min(until_ms, now_ms + kDayMs);
    advice.emplace_back(
        "sort_order",
        fmt::format("{} filtered on '{}' and still read {} each, skipping few or none. With it in "
                    "`firn table "
                    "alter --sort-by`, compaction sorts the rows so that most files can be skipped",
                    Count(scans, "scan"), schema.NameOf(id),
                    Count(counts[FilterCount(id, "read")] / scans, "file")));
  }

  const Clock& clock;
  const table::Manifests& manifests;
  const maintenance::CompactionPlan& plan;
  const table::Settings settings;
  const iceberg::TableMetadata& metadata = manifests.metadata();
  const int64_t now_ms = clock.NowMs();
  std::vector<Finding> advice;
  int64_t until_ms = kNever;
};

}  // namespace

JsonObject ToJson(const Finding& finding) {
  return {{"kind", finding.kind}, {"text", RepairUtf8(finding.text)}};
}

Result<Advice> Advise(const catalog::Tables& tables, const catalog::TableRecord& record,
                      const catalog::TableVersion& table, const maintenance::CompactionPlan& plan) {
  // A replica's layout is its source's.
  if (record.IsReplica() || table.metadata.Head() == nullptr) return Advice();
  const table::Manifests manifests = tables.ManifestsOf(table);
  const table::Settings settings =
      FIRN_TRY(catalog::SettingsOf(tables.context().database, record, table.metadata.properties));
  Adviser adviser{tables.context().clock, manifests, plan, settings};
  adviser.LookAtPartitions();
  adviser.LookAtCommits();
  FIRN_TRY(adviser.LookAtRefs());
  adviser.LookAtScans(FIRN_TRY(Usage(tables.context()).Recent(record.id)));
  return Advice{std::move(adviser.advice), adviser.until_ms};
}

Usage::Counts CountsOfScan(const Json& filter, const iceberg::Schema& schema, int64_t files_read,
                           int64_t files_skipped) {
  std::set<int32_t> ids;
  AddColumns(filter, schema, ids);
  Usage::Counts counts;
  for (const int32_t id : ids) {
    counts[FilterCount(id, "scans")] = 1;
    counts[FilterCount(id, "read")] = files_read;
    counts[FilterCount(id, "skipped")] = files_skipped;
  }
  return counts;
}

}  // namespace firn::insight

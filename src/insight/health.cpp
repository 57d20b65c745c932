#include "insight/health.h"

#include <ranges>

#include <fmt/ranges.h>

#include "base/units.h"
#include "catalog/side_tables.h"
#include "formats/debezium/source_position.h"
#include "maintenance/delete_plan.h"
#include "table/index/index_cache.h"

namespace firn::insight {
namespace {

// The problems that leave a table's health at a warning.
constexpr std::string_view kWarningKinds[] = {"stale",       "webhook", "mirror",       "paused",
                                              "quarantine",  "review",  "backlog",      "index",
                                              "transaction", "behind",  "retained_log", "files"};

// A later write has taken its work away, so no other will run and end the failure.
bool IsMoot(const tasks::Job& compaction, const std::optional<Survey>& survey) {
  return survey && survey->written_ms > compaction.finished_ms &&
         survey->figures.backlog_bytes == 0 && survey->figures.damaged_files == 0;
}

Status AddFailingJobs(const tasks::Jobs& jobs,
                      const std::function<TableHealth&(const std::string&)>& health_of) {
  for (const tasks::Job& job : FIRN_TRY(jobs.Failing())) {
    // Whoever asked for these has been told, and the table is as it was.
    if (job.kind == "delete" || job.kind == "erase") continue;
    TableHealth& table = health_of(job.table_id);
    if (job.kind == "compact" && IsMoot(job, table.survey)) continue;
    // No other merge would run and end the failure.
    if (job.kind == maintenance::kMergeDeletes && table.survey && table.survey->error.empty() &&
        table.survey->backlog.last == 0 && table.survey->figures.damaged_files == 0)
      continue;
    const bool verifies = job.kind == "verify";
    const char* other = verifies ? "integrity" : "maintenance";
    table.problems.emplace_back(
        job.kind == "compact" ? "compaction" : other,
        fmt::format("The last {} job failed: {}. Once that is mended, run `firn {}`", job.kind,
                    job.error, verifies ? "verify" : "maintain"));
  }
  return {};
}

void AddProblems(const Survey& survey, TableHealth& table) {
  if (!survey.error.empty())
    table.problems.emplace_back("unreadable", "It cannot be read: " + survey.error);
  if (const int64_t files = survey.figures.damaged_files; files > 0) {
    table.problems.emplace_back(
        "integrity",
        fmt::format("Compaction leaves out {} that it could not read. Restore what `firn "
                    "status` names, and run `firn maintain`",
                    Count(files, "damaged file")));
  }
  if (survey.backlog.IsGrowing()) {
    table.problems.emplace_back(
        "backlog",
        fmt::format("Compaction has been falling behind for {}, with {} to rewrite and {} in the "
                    "table. `firn status` says what it waits for, and `firn table jobs` what it "
                    "has thrown away. If it only lacks cores or memory, give the server more",
                    FormatDuration(survey.backlog.rising_ms),
                    FormatSize(survey.figures.backlog_bytes),
                    Count(survey.figures.delete_files, "delete file")));
  }
}

// By the ids of their tables.
using Quarantines = std::multimap<std::string, catalog::TableRecord>;

Result<Quarantines> QuarantinesOf(const catalog::Tables& all_tables,
                                  std::span<const catalog::TableRecord> tables) {
  std::set<std::string_view> wanted;
  for (const catalog::TableRecord& table : tables) wanted.insert(table.id);
  Quarantines found;
  for (const auto& [side_id, source_id, role] :
       FIRN_TRY(catalog::FindAttributes(all_tables.context().database,
                                        {.kind = catalog::kSourceKind, .of_live_tables = true}))) {
    if (role == catalog::kQuarantine && wanted.contains(source_id))
      found.emplace(source_id, FIRN_TRY(all_tables.FindById(side_id)));
  }
  return found;
}

void AddQuarantine(const catalog::Tables& tables, const catalog::TableName& name,
                   const Figures& figures, TableHealth& table) {
  const int64_t rows = std::max<int64_t>(0, figures.records - figures.deletes);
  if (!table.quarantine || rows > table.quarantine->rows) table.quarantine = {name, rows};
  if (rows == 0) return;
  const Result<catalog::TablePtr> now = tables.Load(table.record);
  const std::string remedy = fmt::format(
      "in {}, whose column `reason` says why. Mend the cause and run `firn table replay`, or "
      "delete them there",
      name.AsWritten());
  if (now && std::ranges::contains((*now)->metadata.CurrentSchema().fields,
                                   formats::kPositionColumn, &iceberg::Field::name)) {
    table.problems.emplace_back("rejected_changes",
                                fmt::format("It differs from its source, with {} {}",
                                            Count(rows, "rejected change event"), remedy));
  } else {
    table.problems.emplace_back("quarantine",
                                fmt::format("It has {} {}", Count(rows, "bad row"), remedy));
  }
}

}  // namespace

Health TableHealth::health() const {
  const auto is_grave = [](const Finding& each) {
    return !std::ranges::contains(kWarningKinds, each.kind);
  };
  if (std::ranges::any_of(problems, is_grave)) return Health::kFailing;
  if (!problems.empty() || (survey && !survey->advice.empty())) return Health::kWarning;
  // A table without metadata has nothing to survey.
  return survey || record.version == 0 ? Health::kOk : Health::kUnknown;
}

bool TableHealth::ComesBefore(const TableHealth& other) const {
  return std::pair(health(), other.figures().LiveBytes()) <
         std::pair(other.health(), figures().LiveBytes());
}

Result<std::vector<TableHealth>> HealthOf(const catalog::Catalog& catalog, Surveyor& surveyor,
                                          std::vector<catalog::TableRecord> tables,
                                          int64_t patience_ms) {
  const Quarantines quarantines = FIRN_TRY(QuarantinesOf(catalog.tables, tables));
  // The quarantines go first, since they can turn a table from ok to failing.
  std::vector<catalog::TableRecord> surveyed(std::from_range, std::views::values(quarantines));
  surveyed.append_range(tables);
  const Surveys surveys = FIRN_TRY(surveyor.Of(surveyed, patience_ms));
  std::vector<TableHealth> all;
  all.reserve(tables.size());
  for (catalog::TableRecord& record : tables) {
    TableHealth& table = all.emplace_back();
    table.record = std::move(record);
    if (surveys.contains(table.record.id)) table.survey = surveys.at(table.record.id);
    const auto [first, end] = quarantines.equal_range(table.record.id);
    for (const auto& [id, side] : std::ranges::subrange(first, end)) {
      if (surveys.contains(side.id))
        AddQuarantine(catalog.tables, side.name, surveys.at(side.id).figures, table);
    }
  }
  std::unordered_map<std::string_view, TableHealth*> by_id;
  for (TableHealth& table : all) by_id[table.record.id] = &table;
  TableHealth unwanted;
  const auto health_of = [&](const std::string& id) -> TableHealth& {
    const auto found = by_id.find(id);
    return found == by_id.end() ? unwanted : *found->second;
  };
  FIRN_TRY(AddFailingJobs(catalog.jobs, health_of));
  FIRN_TRY(catalog.context.features.Each(&catalog::Feature::ReportHealth, health_of));
  for (TableHealth& table : all) {
    if (table.survey) AddProblems(*table.survey, table);
    if (table::IndexCache* indexes = catalog.context.warehouse.indexes;
        indexes != nullptr && indexes->LacksRoom(table.record.id)) {
      table.problems.emplace_back(
          "index",
          "Its key index does not fit on this server, so upserts read its data files. Raise "
          "--index-cache, or free disk space");
    }
  }
  return all;
}

}  // namespace firn::insight

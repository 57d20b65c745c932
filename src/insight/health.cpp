#include "insight/health.h"

#include "base/units.h"

namespace firn::insight {
namespace {

// A later write has taken its work away, so no other will run and end the failure.
bool IsMoot(const catalog::Job& compaction, const std::optional<Survey>& survey) {
  return survey && survey->written_ms > compaction.finished_ms &&
         survey->figures.backlog_bytes == 0 && survey->figures.damaged_files == 0;
}

class Gatherer {
 public:
  Gatherer(const catalog::Catalog& catalog, std::span<TableHealth> tables) : catalog_(catalog) {
    for (TableHealth& table : tables) by_id_[table.record.id] = &table;
  }

  Status AddJobs() {
    for (const catalog::Job& job : FIRN_TRY(catalog_.jobs.Failing())) {
      // Whoever asked for these has been told, and the table is as it was.
      if (job.kind == "delete" || job.kind == "erase") continue;
      TableHealth& table = Of(job.table_id);
      if (job.kind == "compact" && IsMoot(job, table.survey)) continue;
      const bool verifies = job.kind == "verify";
      const char* other = verifies ? "integrity" : "maintenance";
      table.problems.emplace_back(
          job.kind == "compact" ? "compaction" : other,
          fmt::format("The last {} job failed: {}. Once that is mended, run `firn {}`", job.kind,
                      job.error, verifies ? "verify" : "maintain"));
    }
    return {};
  }

  Status AddStreams() {
    for (const db::Row& row :
         FIRN_TRY(Query("SELECT table_id, name, lag, error FROM stream_states"))) {
      TableHealth& table = Of(row.Text(0));
      table.stream_lag = table.stream_lag.value_or(0) + row.Int(2);
      if (!row.Text(3).empty())
        table.problems.emplace_back(
            "stream", fmt::format("The stream '{}' fails: {}", row.Text(1), row.Text(3)));
    }
    return {};
  }

  Status AddReplicas() {
    const int64_t now_ms = catalog_.context.clock.NowMs();
    for (const db::Row& row : FIRN_TRY(Query("SELECT table_id, destination, version, error FROM "
                                             "replications WHERE is_wanted = 1"))) {
      TableHealth& table = Of(row.Text(0));
      std::optional<int64_t> since_ms;
      if (row.Int(2) < table.record.version)
        since_ms = FIRN_TRY(
            catalog_.replications.BehindSince({.table_id = row.Text(0), .version = row.Int(2)}));
      table.replication_lag_ms =
          std::max(table.replication_lag_ms.value_or(0), now_ms - since_ms.value_or(now_ms));
      if (!row.Text(3).empty())
        table.problems.emplace_back(
            "replication", fmt::format("Copying to {} fails: {}", row.Text(1), row.Text(3)));
    }
    return {};
  }

  Status AddContracts() {
    for (const db::Row& row : FIRN_TRY(
             Query("SELECT table_id, is_failing, is_stale, error, webhook_error FROM quality"))) {
      TableHealth& table = Of(row.Text(0));
      auto& problems = table.problems;
      table.passes_checks = row.Int(1) == 0 && row.Text(3).empty();
      if (row.Int(1) != 0)
        problems.emplace_back("quality",
                              "The newest snapshot fails its contract, so `trusted` stays behind");
      if (!row.Text(3).empty())
        problems.emplace_back("quality", "Its contract cannot be checked: " + row.Text(3));
      if (row.Int(2) != 0)
        problems.emplace_back("stale",
                              "No rows have been added for longer than its contract allows");
      if (!row.Text(4).empty())
        problems.emplace_back("webhook", "Its webhook fails: " + row.Text(4));
    }
    return {};
  }

  Status AddInterop() {
    for (const db::Row& row :
         FIRN_TRY(Query("SELECT table_id, error FROM follows WHERE error <> ''")))
      Of(row.Text(0)).problems.emplace_back("import", "Following its source fails: " + row.Text(1));
    for (const db::Row& row :
         FIRN_TRY(Query("SELECT table_id, problem FROM mirrors WHERE problem <> ''")))
      Of(row.Text(0)).problems.emplace_back("mirror", "Its Delta log is behind: " + row.Text(1));
    return {};
  }

 private:
  Result<std::vector<db::Row>> Query(std::string_view sql) const {
    return catalog_.context.database.Query(sql);
  }
  TableHealth& Of(const std::string& table_id) {
    const auto found = by_id_.find(table_id);
    return found == by_id_.end() ? unwanted_ : *found->second;
  }

  const catalog::Catalog& catalog_;
  std::unordered_map<std::string_view, TableHealth*> by_id_;
  TableHealth unwanted_;
};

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
}

}  // namespace

Health TableHealth::health() const {
  const auto is_grave = [](const Finding& each) {
    return each.kind != "stale" && each.kind != "webhook" && each.kind != "mirror";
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

Result<std::vector<TableHealth>> HealthOf(const catalog::Catalog& catalog,
                                          std::vector<catalog::TableRecord> tables,
                                          Surveys surveys) {
  std::vector<TableHealth> all;
  all.reserve(tables.size());
  for (catalog::TableRecord& record : tables) {
    auto found = surveys.extract(record.id);
    all.emplace_back(std::move(record),
                     found ? std::optional(std::move(found.mapped())) : std::nullopt);
  }
  Gatherer gatherer(catalog, all);
  for (const auto add : {&Gatherer::AddJobs, &Gatherer::AddStreams, &Gatherer::AddReplicas,
                         &Gatherer::AddContracts, &Gatherer::AddInterop})
    FIRN_TRY((gatherer.*add)());
  for (TableHealth& table : all) {
    if (table.survey) AddProblems(*table.survey, table);
  }
  return all;
}

}  // namespace firn::insight

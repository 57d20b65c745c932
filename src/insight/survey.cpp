#include "insight/survey.h"

#include "base/text.h"
#include "maintenance/delete_plan.h"
#include "maintenance/sweep.h"

namespace firn::insight {
namespace {

constexpr std::pair<std::string_view, int64_t Figures::*> kFigures[] = {
    {"data_files", &Figures::data_files},
    {"data_bytes", &Figures::data_bytes},
    {"small_files", &Figures::small_files},
    {"damaged_files", &Figures::damaged_files},
    {"delete_files", &Figures::delete_files},
    {"delete_bytes", &Figures::delete_bytes},
    {"records", &Figures::records},
    {"deletes", &Figures::deletes},
    {"partitions", &Figures::partitions},
    {"manifests", &Figures::manifests},
    {"backlog_bytes", &Figures::backlog_bytes},
    {"snapshots", &Figures::snapshots},
    {"objects", &Figures::objects},
    {"history_bytes", &Figures::history_bytes},
    {"noncurrent_bytes", &Figures::noncurrent_bytes},
};

constexpr std::pair<std::string_view, int64_t Survey::*> kTimes[] = {
    {"oldest_snapshot_ms", &Survey::oldest_snapshot_ms},
    {"written_ms", &Survey::written_ms},
    {"listed_ms", &Survey::listed_ms},
    {"listing_took_ms", &Survey::listing_took_ms},
    {"took_ms", &Survey::took_ms},
};

constexpr std::pair<std::string_view, int64_t BacklogTrend::*> kBacklogFields[] = {
    {"backlog_last", &BacklogTrend::last},
    {"backlog_first", &BacklogTrend::first},
    {"backlog_since_ms", &BacklogTrend::since_ms},
    {"backlog_rising_ms", &BacklogTrend::rising_ms},
};

constexpr int64_t kBacklogBytesPerFile = 4 * kMiB;
constexpr int64_t kNegligibleBacklog = kGiB;
constexpr int64_t kBacklogPatienceMs = 5 * kMinuteMs;

Result<Finding> FindingFromJson(const Json& json) {
  std::string kind = FIRN_TRY(Get<std::string>(json, "kind"));
  return Finding{std::move(kind), FIRN_TRY(Get<std::string>(json, "text"))};
}

}  // namespace

void BacklogTrend::Add(int64_t bytes, int64_t files, int64_t now_ms) {
  const int64_t now = After(bytes, files * kBacklogBytesPerFile);
  // A backlog that was small, or that compaction has just halved, starts a new period.
  if (last < kNegligibleBacklog || now <= first || now < last / 2) {
    first = now;
    since_ms = now_ms;
  }
  last = now;
  rising_ms = now_ms - since_ms;
}

bool BacklogTrend::IsGrowing() const {
  return rising_ms >= kBacklogPatienceMs && last - first >= first / 4;
}

Figures& Figures::operator+=(const Figures& other) {
  // Writers state the counts of rows, and may state any.
  for (const auto& [name, field] : kFigures) this->*field = After(this->*field, other.*field);
  return *this;
}

JsonObject ToJson(const Figures& figures) {
  JsonObject json;
  for (const auto& [name, field] : kFigures) json[name] = figures.*field;
  return json;
}

Result<Survey> Survey::Decode(std::string_view text) {
  const Json json = FIRN_TRY(ParseJson(text));
  Survey survey;
  for (const auto& [name, field] : kFigures)
    survey.figures.*field = FIRN_TRY(GetOr<int64_t>(json, name, 0));
  for (const auto& [name, field] : kTimes) survey.*field = FIRN_TRY(GetOr<int64_t>(json, name, 0));
  for (const auto& [name, field] : kBacklogFields)
    survey.backlog.*field = FIRN_TRY(GetOr<int64_t>(json, name, 0));
  survey.advice = FIRN_TRY(GetOptionalList(json, "advice", FindingFromJson));
  survey.error = FIRN_TRY(GetOr<std::string>(json, "error", ""));
  return survey;
}

std::string Survey::Encode() const {
  JsonObject json = ToJson(figures);
  for (const auto& [name, field] : kTimes) json[name] = this->*field;
  for (const auto& [name, field] : kBacklogFields) json[name] = backlog.*field;
  json["advice"] = ToJsonArray(advice, [](const Finding& each) { return ToJson(each); });
  json["error"] = RepairUtf8(error);
  return Serialize(json);
}

Status SurveyMetadata(catalog::Catalog& catalog, const std::string& table_id, Survey& survey) {
  tasks::JobControl unused;
  const maintenance::Run run = FIRN_TRY(maintenance::Run::Open(catalog, table_id, {}, {}, unused));
  const maintenance::CompactionPlan plan = FIRN_TRY(maintenance::PlanCompaction(run));
  const iceberg::TableMetadata& metadata = run.metadata();
  Figures& figures = survey.figures;
  figures.data_files = plan.totals.data_files;
  figures.data_bytes = plan.totals.data_bytes;
  figures.small_files = plan.small_files;
  figures.damaged_files =
      plan.skipped.empty() ? 0 : FIRN_TRY(catalog.ledger.CountDamaged(table_id));
  figures.delete_files = plan.totals.delete_files;
  figures.delete_bytes = plan.totals.delete_bytes;
  figures.records = plan.totals.records;
  figures.deletes = plan.totals.deletes;
  figures.partitions = std::ssize(plan.partitions);
  figures.manifests = std::ssize(*FIRN_TRY(run.manifests().List(metadata.Head())));
  figures.backlog_bytes = plan.backlog_bytes;
  if (run.settings.compaction_enabled) {
    const int64_t delete_files = FIRN_TRY(maintenance::PlanDeleteMerge(run)).backlog_files;
    survey.backlog.Add(plan.backlog_bytes, plan.backlog_files + delete_files, run.NowMs());
  } else {
    survey.backlog = {};
  }
  figures.snapshots = std::ssize(metadata.snapshots);
  survey.oldest_snapshot_ms = 0;
  for (const auto& snapshot : metadata.snapshots) {
    if (survey.oldest_snapshot_ms == 0 || snapshot->timestamp_ms < survey.oldest_snapshot_ms)
      survey.oldest_snapshot_ms = snapshot->timestamp_ms;
  }
  // If expiry has left only compactions, the last survey knew better.
  for (const iceberg::Snapshot* snapshot : metadata.Ancestry(metadata.Head())) {
    if (snapshot->Operation() == "replace") continue;
    survey.written_ms = snapshot->timestamp_ms;
    break;
  }
  Advice advice = FIRN_TRY(Advise(catalog.tables, run.record, *run.table, plan));
  survey.advice = std::move(advice.findings);
  survey.advice_until_ms = advice.until_ms;
  return {};
}

Status SurveyFolder(const table::Warehouse& warehouse, const catalog::Leftovers& leftovers,
                    const std::string& table_id, const std::atomic<bool>& stop, Survey& survey) {
  int64_t objects = 0;
  int64_t bytes = 0;
  FIRN_TRY(maintenance::ForEachPage(warehouse, table_id, [&](const auto& page) -> Status {
    objects += std::ssize(page);
    for (const storage::ObjectInfo& object : page) bytes += object.size;
    return stop ? Cancelled("the server is stopping") : Status();
  }));
  int64_t noncurrent = 0;
  for (const auto& [path, file] : FIRN_TRY(leftovers.Noncurrent(table_id))) noncurrent += file.size;
  Figures& figures = survey.figures;
  figures.objects = objects;
  figures.noncurrent_bytes = noncurrent;
  figures.history_bytes = std::max<int64_t>(0, bytes - noncurrent - figures.LiveBytes());
  return {};
}

}  // namespace firn::insight

#include "insight/surveyor.h"

#include <ranges>

#include "base/log.h"
#include "insight/trend.h"

namespace firn::insight {
namespace {

constexpr const char* kSurveyTask = "survey";
// Rests are so many times as long as the work before them.
constexpr int kRestAfterAny = 10;
constexpr int64_t kRestAfterTable = 200;
constexpr int64_t kLeastRestMs = 5 * kSecondMs;
constexpr int64_t kRemoteListingRestMs = kHourMs;
constexpr int64_t kRetryMs = kMinuteMs;
constexpr size_t kFewTables = 50;

constexpr std::string_view kEntries =
    "SELECT table_id, version, seen_changes, rest_ms, due_ms, found FROM surveys";

}  // namespace

struct Surveyor::Entry {
  // From a row of kEntries. A survey that cannot be read is made again.
  static Entry Of(const db::Row& row) {
    const Result<Survey> survey = Survey::Decode(row.Text(5));
    return {.table_id = row.Text(0),
            .version = survey ? row.Int(1) : -1,
            .seen_changes = row.Int(2),
            .rest_ms = row.Int(3),
            .due_ms = row.OptionalInt(4),
            .survey = survey.value_or(Survey())};
  }

  bool HasChanged(const catalog::TableRecord& table) const {
    return version != table.version || changes != seen_changes;
  }

  std::string table_id;
  int64_t version = -1;
  int64_t changes = 0;  // As its task counts them.
  int64_t seen_changes = 0;
  int64_t rest_ms = 0;
  std::optional<int64_t> due_ms;
  Survey survey;
};

Status OutdateSurvey(tasks::Queue& queue, std::string_view table_id) {
  return queue.WriteFor({std::string(table_id)}, [&](db::Session& session) {
    return queue.NoteChange(session, table_id, kSurveyTask);
  });
}

Surveyor::Surveyor(catalog::Catalog& catalog) : catalog_(catalog) {
  catalog.runner.Register({.name = kSurveyTask,
                           .run = std::bind_front(&Surveyor::RunTask, this),
                           .concurrency = 1,
                           .rest_factor = kRestAfterAny});
}

Result<std::vector<tasks::TaskPlan>> Surveyor::TasksFor(const catalog::TableRecord& table) {
  if (table.state != catalog::TableState::kLive || table.kind != catalog::Kind::kTable) return {};
  return {{{{kSurveyTask, table.id}, {kLeastRestMs, kLeastRestMs}, true}}};
}

Status Surveyor::AfterJob(db::Session& session, const tasks::Job& job) {
  if (job.kind == "purge") return {};
  Usage::Counts counts;
  if (job.kind == "sweep") counts = {{kBytesSwept, job.bytes_in}};
  if (job.kind == "compact") {
    counts = {{kFilesCompacted, job.files_in},
              {kFilesWritten, job.files_out},
              {kBytesCompacted, job.bytes_in}};
    if (GetOr(job.details, "sorted", false).value_or(false)) counts[kBytesSorted] = job.bytes_in;
  }
  if (job.files_in > 0 && !counts.empty())
    FIRN_TRY(Usage(catalog_.context).AddToday(session, job.table_id, counts));
  return catalog_.queue.NoteChange(session, job.table_id, kSurveyTask);
}

Result<Surveyor::Entry> Surveyor::Stored(const std::string& table_id) const {
  const auto row = FIRN_TRY(catalog_.context.database.QueryOne(
      fmt::format("{} WHERE table_id = ?", kEntries), {table_id}));
  return row ? Entry::Of(*row) : Entry{table_id};
}

void Surveyor::Update(Entry& entry, Listing listing, const std::atomic<bool>& stop) {
  Survey& survey = entry.survey;
  const auto work = [&] -> Status {
    const catalog::TableRecord table = FIRN_TRY(catalog_.tables.FindById(entry.table_id));
    entry.version = table.version;
    const int64_t start_ms = clock().ElapsedMs();
    // Of a dropped table, only what its folder costs matters.
    if (table.state == catalog::TableState::kLive)
      FIRN_TRY(SurveyMetadata(catalog_, entry.table_id, survey));
    survey.took_ms = clock().ElapsedMs() - start_ms;
    const bool is_remote = catalog_.context.warehouse.store.IsRemote();
    const int64_t rested_ms = survey.listed_ms + std::max(is_remote ? kRemoteListingRestMs : 0,
                                                          survey.listing_took_ms * kRestAfterTable);
    entry.due_ms = std::min(rested_ms, survey.advice_until_ms);
    if (listing == Listing::kIfRested && rested_ms > clock().NowMs()) return {};
    FIRN_TRY(
        SurveyFolder(catalog_.context.warehouse, catalog_.leftovers, entry.table_id, stop, survey));
    survey.listed_ms = clock().NowMs();
    survey.listing_took_ms = clock().ElapsedMs() - start_ms - survey.took_ms;
    entry.due_ms.reset();
    if (survey.advice_until_ms != kNever) entry.due_ms = survey.advice_until_ms;
    return {};
  };
  entry.seen_changes = entry.changes;
  const Status done = Catching(ErrorKind::kInternal, work);
  survey.error = done || stop ? "" : done.error().message;
  if (!done) entry.due_ms = clock().NowMs() + kRetryMs;
}

Status Surveyor::Save(db::Session& session, const Entry& entry) const {
  if (FIRN_TRY(catalog::FindTable(session, entry.table_id)).state > catalog::TableState::kDropped)
    return {};
  const int64_t now_ms = clock().NowMs();
  const int64_t rest_ms = std::clamp(entry.survey.took_ms * kRestAfterTable, kLeastRestMs, kHourMs);
  FIRN_TRY(session.Execute(
      "INSERT INTO surveys (table_id, version, seen_changes, rest_ms, due_ms, found) "
      "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (table_id) DO UPDATE SET "
      "version = excluded.version, seen_changes = excluded.seen_changes, "
      "rest_ms = excluded.rest_ms, due_ms = excluded.due_ms, found = excluded.found",
      {entry.table_id, entry.version, entry.seen_changes, now_ms + rest_ms, entry.due_ms,
       entry.survey.Encode()}));
  if (!entry.survey.error.empty() || entry.survey.figures.snapshots == 0) return {};
  return SaveSample(session, entry.table_id, now_ms, entry.survey.figures);
}

Result<tasks::Next> Surveyor::RunTask(const tasks::Task& task, tasks::JobControl& control) {
  const catalog::TableRecord table = FIRN_TRY(catalog_.tables.FindById(task.id.subject));
  if (table.state != catalog::TableState::kLive || table.metadata_path.empty()) return {};
  Entry entry = FIRN_TRY(Stored(table.id));
  entry.changes = task.changes;
  const int64_t due_ms = entry.HasChanged(table) ? entry.rest_ms : entry.due_ms.value_or(kNever);
  if (due_ms > clock().NowMs()) return tasks::Next{due_ms};
  Update(entry, Listing::kIfRested, control.cancelled);
  FIRN_TRY(control.Advance());
  return tasks::Next{.wake_ms = entry.due_ms.value_or(kNever),
                     .also = [this, entry](db::Session& session) { return Save(session, entry); }};
}

Result<Surveys> Surveyor::Of(std::span<const catalog::TableRecord> tables, int64_t patience_ms,
                             Listing listing) {
  std::unordered_map<std::string, Entry> known;
  if (tables.size() > kFewTables) {
    for (const db::Row& row : FIRN_TRY(catalog_.context.database.Query(kEntries)))
      known.emplace(row.Text(0), Entry::Of(row));
    for (const tasks::Task& task : FIRN_TRY(catalog_.queue.AllOf(kSurveyTask)))
      known.try_emplace(task.id.subject, task.id.subject).first->second.changes = task.changes;
  } else {
    for (const auto& table : tables) {
      const auto task = FIRN_TRY(catalog_.queue.Find({kSurveyTask, table.id}));
      known.emplace(table.id, FIRN_TRY(Stored(table.id))).first->second.changes =
          task ? task->changes : 0;
    }
  }
  const int64_t until_ms = After(clock().ElapsedMs(), patience_ms);
  const bool may_write = catalog_.context.database.CheckWritable().has_value();
  std::vector<Entry> updated;
  Surveys surveys;
  for (const catalog::TableRecord& table : tables) {
    if (surveys.contains(table.id)) continue;
    Entry& entry = known.try_emplace(table.id, table.id).first->second;
    const bool is_due =
        entry.due_ms && (listing == Listing::kNow || entry.due_ms <= clock().NowMs());
    const int64_t expected_ms = entry.survey.took_ms + entry.survey.listing_took_ms;
    if ((entry.HasChanged(table) || is_due) && !table.metadata_path.empty() && may_write &&
        clock().ElapsedMs() + expected_ms < until_ms) {
      Update(entry, listing, false);
      updated.push_back(entry);
    }
    if (entry.version >= 0) surveys.emplace(table.id, std::move(entry.survey));
  }
  // A write locks only a few tables.
  for (const auto some : std::views::chunk(updated, 32)) {
    const db::Keys keys(std::from_range, std::views::transform(some, &Entry::table_id));
    LogIfFailed("saving surveys",
                catalog_.context.database.WriteFor(keys, [&](db::Session& session) -> Status {
                  for (const Entry& entry : some) FIRN_TRY(Save(session, entry));
                  return {};
                }));
  }
  return surveys;
}

}  // namespace firn::insight

#include "catalog/backup/catalog_backup.h"

#include <algorithm>

#include "base/log.h"
#include "base/parallel.h"
#include "catalog/backup/record_file.h"
#include "catalog/feature.h"

namespace firn::catalog {
namespace {

// The lock under which files are numbered, and marks are taken and cleared.
constexpr const char* kBackupKey = "catalog backup";
constexpr int64_t kLeastFilesPerWhole = 200;
// So that a large catalog is written out seldom.
constexpr int64_t kResourcesPerFile = 50;
constexpr int64_t kRecheckMs = kSecondMs;
// More than the servers can draw before they all have looked.
constexpr int64_t kAlarmDistance = 10'000;
constexpr int kParallelDeletes = 16;

struct Numbers {
  int64_t issued = 0;
  int64_t whole = 0;
  int64_t whole_rows = 0;
};

Result<Numbers> ReadNumbers(db::Database& database) {
  const auto row = FIRN_TRY(database.QueryOne("SELECT issued, whole, whole_rows FROM records"));
  return Numbers{row->Int(0), row->Int(1), row->Int(2)};
}

}  // namespace

Failure CatalogBackup::Freeze() {
  const Failure why =
      Coded(kBehind,
            Unavailable("the database is older than the catalog in {}, so firn changes and removes "
                        "nothing; stop every server, and run `{}`",
                        context_.warehouse.Uri(kRecordsFolder), remedy));
  context_.database.Freeze(why.error());
  return why;
}

Result<bool> CatalogBackup::IsNew() const {
  return FIRN_TRY(ReadNumbers(context_.database)).issued <= 0;
}

Result<int64_t> CatalogBackup::LastNumber() const {
  return FIRN_TRY(ReadNumbers(context_.database)).issued;
}

Status CatalogBackup::SetLastNumber(db::Session& session, int64_t number) {
  return session.Send("UPDATE records SET issued = ?", {number});
}

Status CatalogBackup::ForgetFiles(db::Session& session) {
  return session.Send("UPDATE records SET stored = 0, whole = 0");
}

Status CatalogBackup::ClearUnsaved() {
  return context_.database.Execute("DELETE FROM unsaved").transform([](int64_t) {});
}

Result<bool> CatalogBackup::IsBehind() const {
  const int64_t issued = std::max<int64_t>(FIRN_TRY(ReadNumbers(context_.database)).issued, 0);
  int64_t newest = 0;
  for (const auto& object :
       FIRN_TRY(context_.warehouse.store.List(kRecordsFolder, RecordKey(issued), 100)))
    newest = std::max(newest, RecordNumber(object.key).value_or(0));
  // Another server may have drawn it meanwhile.
  return newest > 0 && newest > FIRN_TRY(ReadNumbers(context_.database)).issued;
}

Status CatalogBackup::CheckCurrent() {
  FIRN_TRY(context_.database.CheckWritable());
  return FIRN_TRY(IsBehind()) ? Freeze() : Status();
}

void CatalogBackup::NoteCommit(std::string table_id, int64_t version) {
  if (on_commit) on_commit(table_id, version);
  if (context_.database.IsShared())
    last_commit_ =
        std::make_shared<const std::pair<std::string, int64_t>>(std::move(table_id), version);
}

Status CatalogBackup::CheckLastCommit() {
  FIRN_TRY(context_.database.CheckWritable());
  const auto last = last_commit_.load();
  return last ? CheckCommit(last->first, last->second) : Status();
}

Result<TableRecord> CatalogBackup::FindForCommit(std::string_view table_id) {
  db::Database& database = context_.database;
  FIRN_TRY(database.CheckWritable());
  const auto last = last_commit_.load();
  if (!last)
    return database.FetchOnce([&](db::Session& session) { return FindTable(session, table_id); });
  std::vector<TableRecord> records = FIRN_TRY(database.FetchOnce(
      [&](db::Session& session) { return FindBoth(session, table_id, last->first); }));
  const auto committed = std::ranges::find(records, last->first, &TableRecord::id);
  if (committed == records.end() || committed->version < last->second) return ReportLostCommit();
  const auto wanted = std::ranges::find(records, table_id, &TableRecord::id);
  if (wanted == records.end()) return NoSuchTable(table_id);
  return std::move(*wanted);
}

Status CatalogBackup::CheckCommit(std::string_view table_id, int64_t version) {
  if (FIRN_TRY(context_.database.QueryOne("SELECT 1 FROM tables WHERE id = ? AND version >= ?",
                                          {table_id, version})))
    return {};
  return ReportLostCommit();
}

Failure CatalogBackup::ReportLostCommit() {
  // An empty record that the database never numbered stops the other servers, and later starts.
  const auto raise_alarm = [&](const Numbers& numbers) {
    return Store(numbers.issued + kAlarmDistance, RecordFile().Encode({}));
  };
  if (context_.database.IsShared())
    LogIfFailed("telling the other servers", ReadNumbers(context_.database).and_then(raise_alarm));
  return Freeze();
}

Result<int64_t> CatalogBackup::Draw(const db::Database::Work& with) {
  const int64_t now_ms = context_.clock.ElapsedMs();
  if (FIRN_TRY(ReadNumbers(context_.database)).issued != drawn_ ||
      now_ms > checked_ms_ + kRecheckMs) {
    FIRN_TRY(CheckCurrent());
    checked_ms_ = now_ms;
  }
  int64_t number = 0;
  FIRN_TRY(context_.database.WriteFor({kBackupKey}, [&](db::Session& session) -> Status {
    number = FIRN_TRY(session.QueryOne("UPDATE records SET issued = issued + 1 RETURNING issued"))
                 ->Int(0);
    return with(session);
  }));
  return drawn_ = number;
}

Status CatalogBackup::Store(int64_t number, const std::string& bytes) {
  const auto stored =
      context_.warehouse.store.Put(RecordKey(number), bytes, storage::IfExists::kFail);
  if (Is(stored, ErrorKind::kAlreadyExists)) return Freeze();
  return stored.transform([](const auto&) {});
}

Result<bool> CatalogBackup::Save(access::Save least) {
  db::Database& database = context_.database;
  const auto is_due = [&] {
    return database.QueryOne("SELECT 1 FROM unsaved WHERE is_urgent >= ? LIMIT 1",
                             {int64_t{least == access::Save::kBeforeAnswer}});
  };
  if (!FIRN_TRY(is_due())) return false;
  // Those who wait here are served by one file.
  const std::scoped_lock lock(mutex_);
  if (!FIRN_TRY(is_due())) return false;
  const std::vector<RecordedTable> tables = context_.features.RecordedTables();
  RecordFile file;
  const int64_t number = FIRN_TRY(Draw([&](db::Session& session) -> Status {
    // A mark that another transaction is renewing stays, but its resource is in the file too. The
    // content is read after the marks are taken, and any later change of a resource renews its
    // mark.
    FIRN_TRY(session.Execute("UPDATE unsaved SET taken_by = (SELECT issued FROM records) WHERE " +
                             session.UnlockedRows("unsaved", "id", "TRUE")));
    FIRN_TRY(database.ReadDuring(session, [&](db::Session& view) -> Status {
      file = FIRN_TRY(RecordFile::Read(view, tables, false));
      return {};
    }));
    file.follows = FIRN_TRY(session.QueryOne("SELECT stored FROM records"))->Int(0);
    return {};
  }));
  FIRN_TRY(Store(number, file.Encode(tables)));
  FIRN_TRY(database.WriteFor({kBackupKey}, [&](db::Session& session) -> Status {
    FIRN_TRY(session.Send(
        "DELETE FROM unsaved WHERE " + session.UnlockedRows("unsaved", "id", "taken_by = ?"),
        {number}));
    FIRN_TRY(session.Send("UPDATE records SET stored = ? WHERE stored < ?", {number, number}));
    return {};
  }));
  return true;
}

// What it reads may be later than its number. That does no harm, as it marks nothing as saved.
Status CatalogBackup::Condense(bool check_last) {
  storage::ObjectStore& store = context_.warehouse.store;
  const Numbers before = FIRN_TRY(ReadNumbers(context_.database));
  const bool lacks_whole =
      before.whole == 0 ||
      (check_last && Is(store.Head(RecordKey(before.whole)), ErrorKind::kNotFound));
  if (!lacks_whole && before.issued - before.whole <
                          std::max(kLeastFilesPerWhole, before.whole_rows / kResourcesPerFile))
    return {};
  std::unique_lock lock(mutex_);
  const int64_t number = FIRN_TRY(Draw([](db::Session&) { return Status(); }));
  lock.unlock();
  const std::vector<RecordedTable> tables = context_.features.RecordedTables();
  const RecordFile file = FIRN_TRY(context_.database.Fetch(
      [&](db::Session& session) { return RecordFile::Read(session, tables, true); }));
  FIRN_TRY(Store(number, file.Encode(tables)));
  FIRN_TRY(context_.database.ExecuteFor(
      {kBackupKey}, "UPDATE records SET whole = ?, whole_rows = ? WHERE whole < ?",
      {number, std::ssize(file.resources), number}));
  // The last whole one stays too, in case this one is damaged.
  auto old = FIRN_TRY(store.List(kRecordsFolder, "", SIZE_MAX));
  std::erase_if(old, [&](const auto& object) {
    return RecordNumber(object.key).value_or(kNever) >= before.whole;
  });
  return ParallelFor(old.size(), kParallelDeletes,
                     [&](size_t i) { return store.Delete(old[i].key); });
}

}  // namespace firn::catalog

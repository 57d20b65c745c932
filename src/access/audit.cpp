#include "access/audit.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/text.h"

namespace firn::access {
namespace {

// The lock of all that change the log by itself. A commit adds its records under its table's.
constexpr const char* kAuditKey = "audit log";
constexpr std::chrono::seconds kFlushInterval(1);
// Each shipment is a file.
constexpr int64_t kShipIntervalMs = 10 * kSecondMs;
constexpr int64_t kMostRecordsPerFile = 20'000;
constexpr size_t kMostBytesPerFile = 8 * kMiB;
constexpr size_t kMostCounted = 20'000;
constexpr size_t kUnsummedSnapshotsPerMinute = 60;
constexpr size_t kMostRecordsPerSum = 1000;
constexpr size_t kMaxDetailBytes = 64 * kKiB;

void SetText(JsonObject& json, std::string_view key, std::string_view text) {
  if (!text.empty()) json[key] = RepairUtf8(text);
}

std::string Encode(const AuditEntry& entry) {
  JsonObject json = ToJson(entry.actor);
  SetText(json, "action", entry.action);
  SetText(json, "outcome", entry.outcome);
  SetText(json, "bucket", entry.bucket);
  SetText(json, "namespace", entry.space);
  SetText(json, "name", entry.table);
  SetText(json, "table_id", entry.table_id);
  SetIfPresent(json, "snapshot_id", entry.snapshot_id);
  std::string text = Serialize(json);
  if (entry.detail.empty()) return text;
  std::string detail = RepairUtf8(Serialize(entry.detail));
  if (detail.size() > kMaxDetailBytes)
    detail = Serialize(JsonObject{{"start", Utf8Prefix(detail, kMaxDetailBytes / 8)}});
  return text.insert(text.size() - 1, R"(,"detail":)" + detail);
}

Status Insert(db::Session& session, std::string_view entry, int64_t at_ms, int64_t count) {
  return session.Send("INSERT INTO audit_pending (record) VALUES (?)",
                      {fmt::format(R"({{"time":"{}","count":{},{})", FormatIsoTime(at_ms), count,
                                   entry.substr(1))});
}

// From rows of audit_unsummed that are alike, the oldest first.
Status InsertSum(db::Session& session, std::span<const db::Row> rows) {
  Json parsed = FIRN_TRY(ParseJson(rows.front().Text(1)));
  JsonObject& record = parsed.as_object();
  record["snapshot_id"] = rows.back().Int(3);
  if (rows.size() > 1) {
    Json& detail = record["detail"];
    if (!detail.is_object()) detail.emplace_object();
    detail.as_object()["until"] = FormatIsoTime(rows.back().Int(2));
    JsonArray& ids = detail.as_object()["snapshot_ids"].emplace_array();
    for (const db::Row& row : rows) ids.emplace_back(row.Int(3));
  }
  return Insert(session, Serialize(record), rows.front().Int(2), std::ssize(rows));
}

Status NoteAdopted(db::Session& session, int64_t first, int64_t last) {
  if (FIRN_TRY(session.Execute("UPDATE audit_adopted SET last_seq = ? WHERE last_seq = ?",
                               {last, first - 1})) == 0)
    FIRN_TRY(session.Execute("INSERT INTO audit_adopted VALUES (?, ?)", {first, last}));
  return {};
}

Result<ChainHead> ReadHead(db::Session& session) {
  const db::Row row = FIRN_TRY(session.Query("SELECT seq, hash FROM audit_head")).at(0);
  return ChainHead{row.Int(0), row.Text(1)};
}

Result<std::vector<db::Row>> ReadPending(db::Session& session, int64_t limit) {
  return session.Query("SELECT number, record FROM audit_pending ORDER BY number LIMIT ?", {limit});
}

// The numbers of the pending records of which `file` was made, or none if it has another record.
// Records do not commit in the order of their numbers, so its writer may have missed some.
std::vector<int64_t> NumbersIn(std::string_view file, ChainHead head,
                               std::span<const db::Row> pending) {
  std::vector<int64_t> numbers;
  for (const db::Row& row : pending) {
    if (file.empty()) break;
    ChainHead next = head;
    const std::string line = next.Append(row.Text(1));
    if (!file.starts_with(line)) continue;
    file.remove_prefix(line.size());
    head = std::move(next);
    numbers.push_back(row.Int(0));
  }
  if (!file.empty()) numbers.clear();
  return numbers;
}

// A gap in the numbers may be a record that has been committed since.
Status DeletePending(db::Session& session, const std::vector<int64_t>& numbers) {
  for (const auto run :
       std::views::chunk_by(numbers, [](int64_t a, int64_t b) { return a + 1 == b; })) {
    FIRN_TRY(session.Send("DELETE FROM audit_pending WHERE number BETWEEN ? AND ?",
                          {run.front(), run.back()}));
  }
  return {};
}

}  // namespace

JsonObject ToJson(const Actor& actor) {
  JsonObject json;
  SetText(json, "principal", actor.principal);
  SetText(json, "access_key", actor.access_key);
  SetText(json, "address", actor.address);
  SetText(json, "door", actor.protocol);
  SetText(json, "request", actor.request);
  return json;
}

Actor ActorFromJson(const Json& json) {
  const auto text = [&](std::string_view key) { return Get<std::string>(json, key).value_or(""); };
  return {text("principal"), text("access_key"), text("address"), text("door"), text("request")};
}

void AuditLog::Wake() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_news_, true)) news_.notify_one();
}

bool AuditLog::IsWithinShare(const AuditEntry& entry) {
  const int64_t minute = clock_.ElapsedMs() / kMinuteMs;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(minute_, minute) != minute) first_snapshots_.clear();
  std::set<int64_t>& first = first_snapshots_[entry.table_id];
  const int64_t id = entry.snapshot_id.value_or(0);
  if (first.size() < kUnsummedSnapshotsPerMinute) first.insert(id);
  return first.contains(id);
}

Status AuditLog::Append(db::Session& session, const AuditEntry& entry) {
  Wake();
  if (!entry.is_of_stream || IsWithinShare(entry))
    return Insert(session, Encode(entry), clock_.NowMs(), 1);
  AuditEntry shared = entry;
  shared.snapshot_id.reset();
  return session.Send("INSERT INTO audit_unsummed (record, at_ms, snapshot_id) VALUES (?, ?, ?)",
                      {Encode(shared), clock_.NowMs(), entry.snapshot_id});
}

Status AuditLog::SumUp() {
  if (!FIRN_TRY(database_.QueryOne("SELECT 1 FROM audit_unsummed LIMIT 1"))) return {};
  return database_.WriteFor({kAuditKey}, [&](db::Session& session) -> Status {
    std::vector<db::Row> rows = FIRN_TRY(
        session.Query("DELETE FROM audit_unsummed RETURNING number, record, at_ms, snapshot_id"));
    std::ranges::sort(rows, {}, [](const db::Row& row) { return row.Int(0); });
    std::map<std::string, std::vector<db::Row>> by_record;
    for (db::Row& row : rows) {
      std::vector<db::Row>& alike = by_record[row.Text(1)];
      alike.push_back(std::move(row));
    }
    for (const auto& [record, alike] : by_record) {
      for (const std::span<const db::Row> some : std::views::chunk(alike, kMostRecordsPerSum))
        FIRN_TRY(InsertSum(session, some));
    }
    return {};
  });
}

void AuditLog::Record(std::span<const AuditEntry> entries) {
  if (entries.empty()) return;
  const Status written = database_.WriteFor({kAuditKey}, [&](db::Session& session) -> Status {
    for (const AuditEntry& entry : entries) FIRN_TRY(Append(session, entry));
    return {};
  });
  LogIfFailed("writing the audit log", written);
  if (written) return;
  for (const AuditEntry& entry : entries) Count(entry);
}

void AuditLog::Count(const AuditEntry& entry) {
  std::string text = Encode(entry);
  const std::scoped_lock lock(mutex_);
  if (counted_.size() >= kMostCounted && !counted_.contains(text))
    text = Encode({.actor = {"firn:audit"}, .action = "firn:DropRecords", .outcome = kFailed});
  ++counted_.try_emplace(std::move(text), clock_.NowMs()).first->second.count;
  if (!std::exchange(has_news_, true)) news_.notify_one();
}

Status AuditLog::Flush() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Tally> taken = std::exchange(counted_, {});
  lock.unlock();
  if (taken.empty()) return {};
  std::multimap<int64_t, const decltype(counted_)::value_type*> by_time;
  for (const auto& each : taken) by_time.emplace(each.second.first_ms, &each);
  Status written = database_.WriteFor({kAuditKey}, [&](db::Session& session) -> Status {
    for (const auto& [at_ms, each] : by_time)
      FIRN_TRY(Insert(session, each->first, at_ms, each->second.count));
    return {};
  });
  if (written) return {};
  lock.lock();
  for (const auto& [entry, tally] : taken)
    counted_[entry] = {tally.first_ms, tally.count + counted_[entry].count};
  return written;
}

Result<bool> AuditLog::ShipFile(ChainHead& head) {
  std::vector<db::Row> pending;
  const auto read = [&](int64_t limit) {
    return database_.Read([&](db::Session& session) -> Status {
      head = FIRN_TRY(ReadHead(session));
      pending = FIRN_TRY(ReadPending(session, limit));
      return {};
    });
  };
  FIRN_TRY(read(kMostRecordsPerFile));
  if (pending.empty()) return false;
  FIRN_TRY(database_.CheckWritable());
  const std::string key = head.NextKey();
  ChainHead next = head;
  std::string lines;
  std::vector<int64_t> shipped;
  for (size_t i = 0; i < pending.size() && lines.size() < kMostBytesPerFile; ++i) {
    lines += next.Append(pending[i].Text(1));
    shipped.push_back(pending[i].Int(0));
  }

  const auto stored = store_.Put(key, lines, storage::IfExists::kFail);
  if (Is(stored, ErrorKind::kAlreadyExists)) {
    // From another server, which may have seen more records; from a shipment that was cut off; or
    // from before the database was restored or made anew.
    FIRN_TRY(read(2 * kMostRecordsPerFile));
    if (head.NextKey() != key) return true;
    const std::string found = FIRN_TRY(store_.Get(key, kMaxAuditFileBytes));
    next = head;
    const bool whole = next.Follow(found).has_value();
    shipped = NumbersIn(found, head, pending);
    if (shipped.empty())
      Log(LogLevel::kWarning, "{} is in the bucket, but this catalog did not write it", key);
    // A damaged one stays, for `verify` to name.
    if (!whole)
      next = {head.seq + std::max<int64_t>(1, std::ranges::count(found, '\n')), next.hash};
  } else {
    FIRN_TRY(stored);
  }
  FIRN_TRY(database_.WriteFor({kAuditKey}, [&](db::Session& session) -> Status {
    if (FIRN_TRY(session.Execute("UPDATE audit_head SET seq = ?, hash = ? WHERE seq = ?",
                                 {next.seq, next.hash, head.seq})) == 0)
      return {};
    if (shipped.empty()) return NoteAdopted(session, head.seq + 1, next.seq);
    return DeletePending(session, shipped);
  }));
  head = next;
  // Those that have come since can wait, or a busy server would never be done.
  return shipped.size() < pending.size() || std::ssize(shipped) == kMostRecordsPerFile;
}

Result<ChainHead> AuditLog::Ship() {
  FIRN_TRY(Flush());
  FIRN_TRY(SumUp());
  const std::scoped_lock lock(shipping_);
  ChainHead head;
  while (FIRN_TRY(ShipFile(head))) continue;
  return head;
}

void AuditLog::Run(const std::stop_token& stop) {
  int64_t ship_at_ms = 0;
  int64_t shipped_seq = 0;
  std::unique_lock lock(mutex_);
  while (news_.wait(lock, stop, [&] { return has_news_; })) {
    news_.wait_for(lock, stop, kFlushInterval, [] { return false; });
    if (stop.stop_requested()) break;
    const bool ships = clock_.ElapsedMs() >= ship_at_ms;
    has_news_ = !ships;
    lock.unlock();
    bool again = false;
    const Status moved = Catching(ErrorKind::kInternal, [&]() -> Status {
      if (!ships) return Flush();
      ship_at_ms = clock_.ElapsedMs() + kShipIntervalMs;
      // A record may have been in a transaction that was still open, so it looks once more.
      const int64_t seq = FIRN_TRY(Ship()).seq;
      again = std::exchange(shipped_seq, seq) != seq;
      return {};
    });
    if (ships) LogIfFailed("storing the audit log", moved);
    lock.lock();
    has_news_ = has_news_ || again || !moved;
  }
  lock.unlock();
  LogIfFailed("storing the audit log", Ship().transform([](const auto&) {}));
}

Result<std::vector<std::pair<int64_t, int64_t>>> AuditLog::Adopted() const {
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const db::Row& row :
       FIRN_TRY(database_.Query("SELECT first_seq, last_seq FROM audit_adopted ORDER BY 1")))
    runs.emplace_back(row.Int(0), row.Int(1));
  return runs;
}

Result<AuditLog::State> AuditLog::Read() const {
  return database_.Fetch([](db::Session& session) -> Result<State> {
    State state{FIRN_TRY(ReadHead(session))};
    ChainHead head = state.shipped;
    for (const db::Row& row : FIRN_TRY(ReadPending(session, INT64_MAX)))
      state.pending += head.Append(row.Text(1));
    return state;
  });
}

}  // namespace firn::access

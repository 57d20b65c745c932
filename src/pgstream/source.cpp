#include "pgstream/source.h"

#include "base/text.h"

namespace firn::pgstream {
namespace {

constexpr int kFirstWithGeneratedColumns = 180'000;
constexpr int kMostDropTries = 100;
constexpr int64_t kDropPauseMs = 100;

int64_t NumberOf(const std::string& text) { return ParseInt(text).value_or(0); }

Status EnterSnapshot(Connection& connection, const std::string& name) {
  FIRN_TRY(connection.Query(
      "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " +
      Enclosed(name, '\'')));
  return {};
}

Result<bool> HasPublication(Connection& source, const Definition& stream) {
  return !FIRN_TRY(
              source.Query("SELECT FROM pg_publication WHERE pubname = $1", {stream.SlotName()}))
              .empty();
}

}  // namespace

std::span<const std::string> Setting::ColumnsOf(const TableLabel& table) const {
  const Selection::Choice* choice = selection.Find(table);
  return choice == nullptr ? std::span<const std::string>() : choice->columns;
}

Result<std::vector<Message>> CheckSource(const Setting& setting, Connection& source) {
  const Connection::Row facts = FIRN_TRY(source.QueryRow(
      "SELECT current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user), "
      "has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database()), "
      "current_setting('max_replication_slots')::int - (SELECT count(*) FROM "
      "pg_replication_slots), current_setting('max_wal_senders')::int - (SELECT count(*) FROM "
      "pg_stat_replication), current_setting('max_slot_wal_keep_size'), "
      "current_setting('server_encoding'), current_setting('synchronous_standby_names')"));
  std::vector<std::string> needs;
  if (facts[0] != "logical")
    needs.push_back(fmt::format(
        "its wal_level is {}: run ALTER SYSTEM SET wal_level = logical, and restart it", facts[0]));
  if (facts[1] == "t") needs.emplace_back("it is a standby: give the primary");
  if (facts[8] == "SQL_ASCII")
    needs.emplace_back(
        "its encoding is SQL_ASCII, in which one stray byte would block the log: restore it as "
        "UTF8");
  if (facts[9].contains('*'))
    needs.emplace_back(
        "its synchronous_standby_names has a *, so commits could wait for firn and count it as a "
        "standby: name the standbys there");
  if (facts[3] != "t")
    needs.push_back(
        fmt::format("the role may not make a publication: run GRANT CREATE ON DATABASE {} TO {}",
                    facts[4], facts[2]));
  if (NumberOf(facts[5]) < 2 || NumberOf(facts[6]) < 2) {
    needs.emplace_back(
        "a stream needs a slot and a sender, and one more of each as a copy starts: raise "
        "max_replication_slots and max_wal_senders");
  } else if (const auto tried = setting.Connect(Connection::Kind::kReplication); !tried) {
    needs.push_back(fmt::format("the role may not replicate ({}): run ALTER ROLE {} REPLICATION",
                                tried.error().message, facts[2]));
  }
  if (!needs.empty())
    return Invalid("the source cannot be followed yet; {}",
                   fmt::to_string(fmt::join(needs, "; and ")));
  if (facts[7] != "-1") return {};
  return std::vector<Message>{
      "the source's max_slot_wal_keep_size has no limit, so its log grows for as long as the "
      "stream is paused or firn is down; set it to what its disk can spare"};
}

Result<std::optional<Slot>> Slot::Of(Connection& source, const Definition& stream) {
  const auto rows = FIRN_TRY(source.Query(
      "SELECT confirmed_flush_lsn, wal_status = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS "
      "NOT NULL, pg_current_wal_lsn() - restart_lsn, pg_current_wal_flush_lsn(), "
      "safe_wal_size FROM pg_replication_slots s WHERE slot_name = $1",
      {stream.SlotName()}));
  if (rows.empty()) return std::nullopt;
  const Connection::Row& row = rows[0];
  return Slot{ParseLsn(row[0]).value_or(0), row[1] == "t", NumberOf(row[2]),
              FIRN_TRY(ParseLsn(row[3])), ParseInt(row[4])};
}

Status CreatePublication(Connection& source, const Definition& stream) {
  if (FIRN_TRY(HasPublication(source, stream))) return {};
  FIRN_TRY(source.Query(fmt::format(
      "CREATE PUBLICATION {} WITH (publish_via_partition_root = true{})", stream.SlotName(),
      source.version() >= kFirstWithGeneratedColumns ? ", publish_generated_columns = stored"
                                                     : "")));
  return {};
}

Status DropSlot(Connection& source, const Definition& stream) {
  // The stream's own task may take a moment to let go of it.
  for (int tries = 1;; ++tries) {
    const auto dropped = source.Query(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
        {stream.SlotName()});
    if (dropped) return {};
    if (tries == kMostDropTries || !Is(dropped, ErrorKind::kUnavailable))
      return Failure(dropped.error());
    FIRN_TRY(source.Query(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1",
        {stream.SlotName()}));
    SystemClock().Sleep(kDropPauseMs);
  }
}

Status DropPublication(Connection& source, const Definition& stream) {
  FIRN_TRY(source.Query("DROP PUBLICATION IF EXISTS " + stream.SlotName()));
  return {};
}

Status SetPublished(Connection& source, const Definition& stream, const SourceTable& table,
                    bool is_published) {
  // ONLY leaves out the tables that inherit from it, which may have no replica identity.
  FIRN_TRY(source.Query(
      fmt::format("SET LOCAL lock_timeout = '2s'; ALTER PUBLICATION {} {} TABLE ONLY {}",
                  stream.SlotName(), is_published ? "ADD" : "DROP", table.SqlName())));
  return {};
}

Result<Lsn> MarkLog(Connection& source) {
  return ParseLsn(FIRN_TRY(source.QueryRow("SELECT pg_logical_emit_message(true, 'firn', '')"))[0]);
}

Result<std::string> BreakInLog(Connection& replication, Progress& progress) {
  const Connection::Row system = FIRN_TRY(replication.QueryRow("IDENTIFY_SYSTEM"));
  const Progress was = std::exchange(progress, {progress.position, system[0], NumberOf(system[1])});
  if (was.system_id.empty()) return "";
  if (was.system_id != progress.system_id) return "the source is another cluster than before";
  Lsn shared_end = FIRN_TRY(ParseLsn(system[2]));
  if (was.timeline != progress.timeline) {
    // Each line has an earlier timeline, and where the next one left it.
    const std::string history = progress.timeline < was.timeline
                                    ? ""
                                    : FIRN_TRY(replication.QueryRow(fmt::format(
                                          "TIMELINE_HISTORY {}", progress.timeline)))[1];
    shared_end = 0;
    for (const std::string_view line : Split(history, '\n')) {
      const std::vector<std::string_view> fields = Split(line, '\t');
      if (fields.size() > 1 && ParseInt(Trim(fields[0])) == was.timeline)
        shared_end = FIRN_TRY(ParseLsn(fields[1]));
    }
  }
  return shared_end >= was.position
             ? ""
             : "the source has failed over or been restored, and lacks changes that firn has";
}

Result<Snapshot> Snapshot::Take(const Setting& setting) {
  // Only a new slot tells where in the log a snapshot stands. It goes with its connection.
  Connection replication = FIRN_TRY(setting.Connect(Connection::Kind::kReplication));
  const Connection::Row slot = FIRN_TRY(replication.QueryRow(fmt::format(
      "CREATE_REPLICATION_SLOT firn_snapshot_{} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
      Hex(SecretBytes(8)))));
  Connection holder = FIRN_TRY(setting.Connect());
  FIRN_TRY(EnterSnapshot(holder, slot[2]));
  Snapshot snapshot(std::move(holder), FIRN_TRY(ParseLsn(slot[1])));
  snapshot.name_ = FIRN_TRY(snapshot.holder_.QueryRow("SELECT pg_export_snapshot()"))[0];
  return snapshot;
}

Status Snapshot::Enter(Connection& other) const { return EnterSnapshot(other, name_); }

}  // namespace firn::pgstream

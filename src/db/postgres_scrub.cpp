#include "db/postgres_scrub.h"

#include <chrono>
#include <thread>

namespace firn::db {
namespace {

constexpr std::chrono::seconds kMostWaitForReaders(20);
constexpr std::chrono::milliseconds kReaderPoll(20);

// ANALYZE keeps the old statistics of a table that is empty, but giving a column its own type again
// removes them. Columns of a foreign key hold only ids, and changing them would lock two tables.
constexpr std::string_view kStatementsThatDropStatistics = R"(
SELECT format('ALTER TABLE %I %s', tablename, string_agg(format('ALTER %I TYPE bytea', s.attname), ', '))
FROM pg_stats s
JOIN pg_attribute a ON attrelid = format('%I.%I', schemaname, tablename)::regclass AND a.attname = s.attname
WHERE schemaname = current_schema() AND atttypid = 'bytea'::regtype AND NOT EXISTS (
  SELECT 1 FROM pg_constraint WHERE contype = 'f' AND (
    (conrelid = attrelid AND attnum = ANY (conkey)) OR (confrelid = attrelid AND attnum = ANY (confkey))))
GROUP BY tablename)";

// The age of the oldest transaction whose view of this database PostgreSQL must keep. A standby's
// feedback shows as a process without a database, or in a slot.
constexpr std::string_view kAgeOfOldestView = R"(
SELECT MAX(age(oldest)) - age(?::bigint::text::xid8::xid) FROM (
  SELECT backend_xmin AS oldest FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
  UNION ALL SELECT xmin FROM pg_replication_slots) AS views)";

// A rewrite copies each deleted row that an open transaction could still see.
Status AwaitOlderTransactions(Session& session) {
  const int64_t next_id =
      FIRN_TRY(session.QueryOne("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"))
          ->Int(0);
  const auto deadline = std::chrono::steady_clock::now() + kMostWaitForReaders;
  while (FIRN_TRY(session.QueryOne(kAgeOfOldestView, {next_id}))->Int(0) > 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      return Unavailable(
          "PostgreSQL keeps deleted rows for an older transaction, such as a backup's or a "
          "standby's; wait until that has ended");
    }
    std::this_thread::sleep_for(kReaderPoll);
  }
  return {};
}

// The statement needs a table to itself, and may lose the wait for that to other work.
Status RunTwiceIfNeeded(Session& session, const std::string& sql) {
  return session.Script(sql).or_else([&](const Error&) { return session.Script(sql); });
}

Status RewriteTables(Session& session) {
  for (const Row& statement : FIRN_TRY(session.Query(kStatementsThatDropStatistics)))
    FIRN_TRY(RunTwiceIfNeeded(session, statement.Text(0)));
  FIRN_TRY(AwaitOlderTransactions(session));
  for (const Row& table : FIRN_TRY(session.Query(
           "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema() "
           "UNION ALL SELECT 'pg_statistic'"))) {
    const std::string name = table.Text(0);
    const auto file = [&] {
      return session.QueryOne("SELECT pg_relation_filenode(convert_from(?, 'UTF8'))::bigint",
                              {name});
    };
    const int64_t before = FIRN_TRY(file())->Int(0);
    FIRN_TRY(RunTwiceIfNeeded(session, "VACUUM (FULL, ANALYZE) " + name));
    // Without the right to it, PostgreSQL only warns.
    if (FIRN_TRY(file())->Int(0) == before) {
      return Unavailable(
          "PostgreSQL does not let firn rewrite {0}; make firn's user the database's owner, or run "
          "VACUUM FULL {0} as that owner",
          name);
    }
  }
  return {};
}

}  // namespace

Status ScrubPostgres(Session& session) {
  // While a statement waits for a table, every later request waits behind it.
  FIRN_TRY(session.Script("SET lock_timeout = '3s'"));
  Status outcome = RewriteTables(session);
  FIRN_TRY(session.Script("RESET lock_timeout"));
  return outcome;
}

}  // namespace firn::db

#include "pgstream/connection.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/text.h"

namespace firn::pgstream {
namespace {

constexpr int kWaitMs = 20;

// A role's own timeouts would end a copy, and row security would silently leave rows out.
constexpr const char* kSessionSettings =
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = GMT; "
    "SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; "
    "SET search_path = pg_catalog; SET row_security = off; SET statement_timeout = 0; "
    "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0; "
    "SET lock_timeout = 0; SET jit = off; SET default_transaction_read_only = off; "
    "SET synchronous_commit = local; SET client_min_messages = error";
constexpr int kLeastVersion = 140'000;  // The first that reads a range of a table's pages.
constexpr int kFirstWithTransactionTimeout = 170'000;

std::string OneLine(const char* message) {
  return RepairUtf8(Trim(Cut(message == nullptr ? "" : message, '\n').first));
}

Failure FailureOf(const PGresult* result) {
  const char* field = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const std::string_view state = field == nullptr ? "" : field;
  const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const std::string text = OneLine(primary == nullptr ? PQresultErrorMessage(result) : primary);
  if (state == "42501") return Forbidden("PostgreSQL says: {}", text);
  if (state.starts_with("42") || state.starts_with("22") || state.starts_with("3F"))
    return Invalid("PostgreSQL says: {}", text);
  return Unavailable("PostgreSQL says: {}", text);
}

}  // namespace

std::string FormatLsn(Lsn lsn) { return fmt::format("{:X}/{:X}", lsn >> 32U, lsn & UINT32_MAX); }

Result<Lsn> ParseLsn(std::string_view text) {
  const auto high = ParseInt(Cut(text, '/').first, 16);
  const auto low = ParseInt(Cut(text, '/').second, 16);
  if (!high || !low) return Invalid("'{}' is no position in PostgreSQL's log", text);
  return static_cast<Lsn>(*high) << 32U | static_cast<Lsn>(*low);
}

Result<Properties> ParseConnection(const std::string& text) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(text.c_str(), nullptr), PQconninfoFree);
  // The library's own message could quote the password.
  if (!options || text.contains('\0'))
    return Invalid(
        "write the source as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ and "
        "%25 for a % in the password");
  Properties settings;
  for (const PQconninfoOption* each = options.get(); each->keyword != nullptr; ++each) {
    if (each->val != nullptr) settings[each->keyword] = each->val;
  }
  if (!settings.contains("dbname") ||
      (!settings.contains("host") && !settings.contains("hostaddr")))
    return Invalid("the source needs a host and a database, as in postgresql://db/shop");
  if (settings["host"].contains('@') || settings["port"].contains('@') ||
      settings["dbname"].contains('@'))
    return Invalid("in a URL's password, write %40 for an @ and %2F for a /");
  std::erase_if(settings, [](const auto& each) { return each.second.empty(); });
  return settings;
}

std::string LabelOf(const Properties& settings) {
  Properties all = settings;
  return RepairUtf8(fmt::format("{}{}{}/{}", all.contains("host") ? all["host"] : all["hostaddr"],
                                settings.contains("port") ? ":" : "", all["port"], all["dbname"]));
}

Connection::Connection(pg_conn* handle, Wanted wanted)
    : handle_(handle, PQfinish), wanted_(std::move(wanted)) {}

Result<Connection> Connection::Open(Properties settings, Kind kind, Wanted wanted) {
  settings["replication"] = kind == Kind::kReplication ? "database" : "off";
  settings["client_encoding"] = "UTF8";
  settings.insert({{"application_name", "firn"},
                   {"connect_timeout", "5"},
                   {"keepalives_idle", "10"},
                   {"keepalives_interval", "5"},
                   {"keepalives_count", "4"},
                   {"tcp_user_timeout", "60000"}});
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);
  Connection connection(PQconnectdbParams(keys.data(), values.data(), 0), std::move(wanted));
  if (PQstatus(connection.handle_.get()) != CONNECTION_OK) return connection.Broken();
  PQsetNoticeProcessor(connection.handle_.get(), [](void*, const char*) {}, nullptr);
  if (connection.version() < kLeastVersion)
    return Invalid("firn follows PostgreSQL from version 14 on; use Debezium for an older one");
  FIRN_TRY(connection.Query(kSessionSettings));
  if (connection.version() >= kFirstWithTransactionTimeout)
    FIRN_TRY(connection.Query("SET transaction_timeout = 0"));
  return connection;
}

int Connection::version() const { return PQserverVersion(handle_.get()); }

Failure Connection::Broken() const {
  return Unavailable("cannot reach PostgreSQL: {}", OneLine(PQerrorMessage(handle_.get())));
}

int Connection::UnreadBytes() const {
  int bytes = 0;
  ioctl(PQsocket(handle_.get()), FIONREAD, &bytes);
  return bytes;
}

Status Connection::AwaitInput() {
  FIRN_TRY(wanted_());
  pollfd socket{.fd = PQsocket(handle_.get()), .events = POLLIN};
  poll(&socket, 1, kWaitMs);
  return PQconsumeInput(handle_.get()) == 0 ? Broken() : Status();
}

Result<std::vector<Connection::Row>> Connection::TakeResults() {
  Result<std::vector<Row>> rows;
  while (true) {
    while (PQisBusy(handle_.get()) != 0) {
      const Status waited = AwaitInput();
      if (waited) continue;
      // A statement that waits for a lock would not notice that the connection has gone.
      const std::unique_ptr<PGcancelConn, decltype(&PQcancelFinish)> cancel(
          PQcancelCreate(handle_.get()), PQcancelFinish);
      if (Is(waited, ErrorKind::kCancelled)) PQcancelBlocking(cancel.get());
      return rows ? Failure(waited.error()) : rows;
    }
    const std::unique_ptr<PGresult, decltype(&PQclear)> owned(PQgetResult(handle_.get()), PQclear);
    const PGresult* result = owned.get();
    if (result == nullptr) return rows;
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return rows;
    // The source has ended replication, and waits for this side to do so.
    if (status == PGRES_COPY_IN) return Unavailable("PostgreSQL has ended the replication");
    if (status == PGRES_FATAL_ERROR && rows) rows = FailureOf(result);
    if (status != PGRES_TUPLES_OK || !rows) continue;
    rows->assign(PQntuples(result), Row());
    column_numbers_.clear();
    for (int column = 0; column < PQnfields(result); ++column) {
      column_numbers_.push_back(PQftablecol(result, column));
      for (int row = 0; row < PQntuples(result); ++row)
        (*rows)[row].emplace_back(PQgetvalue(result, row, column));
    }
  }
}

Result<std::vector<Connection::Row>> Connection::Query(
    const std::string& sql, std::initializer_list<std::string> parameters) {
  std::vector<const char*> values;
  for (const std::string& each : parameters) values.push_back(each.c_str());
  // Replication's commands, and several statements at once, take no parameters.
  const int sent = values.empty() ? PQsendQuery(handle_.get(), sql.c_str())
                                  : PQsendQueryParams(handle_.get(), sql.c_str(),
                                                      static_cast<int>(values.size()), nullptr,
                                                      values.data(), nullptr, nullptr, 0);
  if (sent == 0) return Broken();
  return TakeResults();
}

Result<Connection::Row> Connection::QueryRow(const std::string& sql,
                                             std::initializer_list<std::string> parameters) {
  std::vector<Row> rows = FIRN_TRY(Query(sql, parameters));
  if (rows.size() != 1) return Unavailable("PostgreSQL gave {} rows in place of one", rows.size());
  return std::move(rows[0]);
}

Result<Connection::Read> Connection::ReadCopy(const std::function<Status(std::string_view)>& take) {
  char* bytes = nullptr;
  const int size = PQgetCopyData(handle_.get(), &bytes, 1);
  if (size == 0) return Read::kNothingYet;
  if (size == -1) return TakeResults().transform([](const auto&) { return Read::kEnded; });
  if (size < 0) return Broken();
  const std::unique_ptr<char, decltype(&PQfreemem)> owned(bytes, PQfreemem);
  FIRN_TRY(take({bytes, static_cast<size_t>(size)}));
  return Read::kTaken;
}

Status Connection::SendCopy(std::string_view message) {
  const bool is_sent =
      PQputCopyData(handle_.get(), message.data(), static_cast<int>(message.size())) == 1 &&
      PQflush(handle_.get()) == 0;
  return is_sent ? Status() : Broken();
}

}  // namespace firn::pgstream

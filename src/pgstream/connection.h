#pragma once

#include <functional>
#include <memory>

#include "base/json.h"

struct pg_conn;

// Follows a PostgreSQL database by logical replication. docs/architecture.md has the design.
namespace firn::pgstream {

// A position in the source's log.
using Lsn = uint64_t;
std::string FormatLsn(Lsn lsn);
Result<Lsn> ParseLsn(std::string_view text);

// Asked while waiting. An error from it ends the wait. Any thread may call it.
using Wanted = std::function<Status()>;

// The keywords of libpq's in a URL, or in text such as "host=db dbname=shop".
Result<Properties> ParseConnection(const std::string& text);
// Without secrets, as in "db:5432/shop".
std::string LabelOf(const Properties& settings);

// A connection to the source, on which values are spelled the same whatever its defaults. Errors
// are kForbidden for a lack of rights, kInvalid for what the source refuses, and else kUnavailable.
class Connection {
 public:
  enum class Kind { kPlain, kReplication };
  using Row = std::vector<std::string>;  // A null is empty.

  static Result<Connection> Open(Properties settings, Kind kind, Wanted wanted);

  int version() const;  // As in 180006.
  Result<std::vector<Row>> Query(const std::string& sql,
                                 std::initializer_list<std::string> parameters = {});
  // The same for a query with one row.
  Result<Row> QueryRow(const std::string& sql, std::initializer_list<std::string> parameters = {});
  // Of the last query's result: each column's number in its table.
  const std::vector<int32_t>& column_numbers() const { return column_numbers_; }

  // After a Query that starts a copy or replication: passes on the next row or message, if it has
  // come. The others must not be called once it has given kEnded.
  enum class Read { kTaken, kNothingYet, kEnded };
  Result<Read> ReadCopy(const std::function<Status(std::string_view)>& take);
  int UnreadBytes() const;  // In the socket.
  // Until more has come, or for a few milliseconds.
  Status AwaitInput();
  Status SendCopy(std::string_view message);

 private:
  Connection(pg_conn* handle, Wanted wanted);

  Result<std::vector<Row>> TakeResults();
  Failure Broken() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  Wanted wanted_;
  std::vector<int32_t> column_numbers_;
};

}  // namespace firn::pgstream

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.h"

namespace firn::db {

// A value for a '?' in a statement. Text must outlive the call.
struct Parameter {
  Parameter(int64_t number) : value(number) {}
  Parameter(std::string_view text) : value(text) {}
  Parameter(const std::string& text) : value(std::string_view(text)) {}
  Parameter(const char* text) : value(std::string_view(text)) {}
  template <class T>
  Parameter(const std::optional<T>& maybe) {
    if (maybe) value = Parameter(*maybe).value;
  }

  std::variant<std::monostate, int64_t, std::string_view> value;
};
// What it is made from must outlive it.
struct Parameters : std::span<const Parameter> {
  Parameters() = default;
  Parameters(std::initializer_list<Parameter> list) : span(list.begin(), list.size()) {}
  Parameters(const std::vector<Parameter>& list) : span(list) {}
};

// Null reads as 0 or as empty text, unless it is asked for.
class Row {
 public:
  using Cell = std::variant<std::monostate, int64_t, std::string>;

  explicit Row(std::vector<Cell> cells) : cells_(std::move(cells)) {}
  std::optional<int64_t> OptionalInt(size_t column) const;
  int64_t Int(size_t column) const { return OptionalInt(column).value_or(0); }
  std::string Text(size_t column) const;
  // Its cells, valid for as long as it is.
  std::vector<Parameter> AsParameters() const;

 private:
  std::vector<Cell> cells_;
};

// An open transaction. Users' text goes in parameters, never in `sql`, which must mean the same to
// SQLite and PostgreSQL. Text is any bytes, and sorts by them.
class Session {
 public:
  virtual ~Session() = default;
  virtual Result<std::vector<Row>> Query(std::string_view sql, Parameters parameters = {}) = 0;
  // Returns how many rows changed.
  virtual Result<int64_t> Execute(std::string_view sql, Parameters parameters = {}) = 0;
  // As Execute, but it may wait to travel with the next statement, and a failure may show only
  // there or at the commit.
  virtual Status Send(std::string_view sql, Parameters parameters = {});
  // As Send, for a statement that must change a row. If it changes none, the transaction's work
  // fails with `refusal`, here or later.
  virtual Status Require(std::string_view sql, Parameters parameters, const Failure& refusal);
  // Runs several statements, which may define tables in SQLite's words.
  virtual Status Script(const std::string& sql) = 0;
  // A condition for an UPDATE or DELETE that must wait for no other transaction. It holds for the
  // rows that `selection` gives, as in "a < ? LIMIT 9", except those that another is changing.
  virtual std::string UnlockedRows(std::string_view table, std::string_view primary_key,
                                   std::string_view selection) const;

  Result<std::optional<Row>> QueryOne(std::string_view sql, Parameters parameters = {});
};

// The names of locks: mostly the ids of tables or volumes.
using Keys = std::vector<std::string>;

// Work on more rows than this is split over several transactions, so that other writers get a turn.
inline constexpr size_t kRowsPerWrite = 1000;

// Safe to share between threads. Transactions must not nest.
class Database {
 public:
  using Work = std::function<Status(Session&)>;

  virtual ~Database() = default;
  // Runs `work` on one unchanging view.
  virtual Status Read(const Work& work) = 0;
  // Runs `work` as if alone, and makes its changes durable if it succeeds.
  // kOutcomeUnknown: the commit itself failed, and may have happened. Else a failure changes
  // nothing.
  virtual Status Write(const Work& work) = 0;
  // As Write, but it may run beside a WriteFor that has none of its keys. So whatever `work` reads
  // in order to decide, or changes, must change only under one of `keys` or in a plain Write.
  // Without keys it is a plain Write.
  virtual Status WriteFor(const Keys& /*keys*/, const Work& work) { return Write(work); }
  // Inside a WriteFor: runs `work` on one unchanging view that has all that is committed by now.
  // The view may lack the changes of `writing`.
  virtual Status ReadDuring(Session& writing, const Work& work) { return work(writing); }
  // Like Read, for one statement, which needs no transaction around it.
  virtual Status ReadOnce(const Work& work) { return Read(work); }
  // Clears deleted rows out of the database's files. In SQLite that leaves no trace, and writers
  // wait meanwhile.
  virtual Status Scrub() = 0;
  // Whether other servers may be using it.
  virtual bool IsShared() const { return false; }
  // How many it has replaced. After each, the database at the other end may be another.
  virtual int64_t BrokenConnections() const { return 0; }

  // From now on every Write in this process fails with `why`.
  void Freeze(Error why) { frozen_ = std::make_shared<const Error>(std::move(why)); }
  Status CheckWritable() const;

  // Like Read and ReadOnce, for work that returns a value.
  template <class Produce>
  auto Fetch(Produce produce) {
    return FetchBy(&Database::Read, produce);
  }
  template <class Produce>
  auto FetchOnce(Produce produce) {
    return FetchBy(&Database::ReadOnce, produce);
  }

  // One statement as a transaction of its own.
  Result<std::vector<Row>> Query(std::string_view sql, Parameters parameters = {});
  Result<std::optional<Row>> QueryOne(std::string_view sql, Parameters parameters = {});
  Result<int64_t> Execute(std::string_view sql, Parameters parameters = {});
  Result<int64_t> ExecuteFor(const Keys& keys, std::string_view sql, Parameters parameters);

 private:
  template <class Produce>
  auto FetchBy(Status (Database::*read)(const Work&), Produce& produce)
      -> decltype(produce(std::declval<Session&>())) {
    decltype(produce(std::declval<Session&>())) value = Failure(Error());
    FIRN_TRY((this->*read)([&](Session& session) {
      value = produce(session);
      return Status();
    }));
    return value;
  }

  std::atomic<std::shared_ptr<const Error>> frozen_;
};

// A statement for many rows, which runs as a few statements whatever their number.
struct Bulk {
  // Its "{}" stands for a list, as in "IN ({})" or "VALUES {}".
  std::string_view sql;
  std::vector<Parameter> parameters;  // For the marks outside the list.
  std::string_view row = "(?)";       // One item of the list.

  // `values` has those of each row in turn.
  Status Send(Session& session, std::span<const Parameter> values) const;
  Result<std::vector<Row>> Query(Session& session, std::span<const Parameter> values) const;
};

// The texts as values for a Bulk. They must outlive the result.
template <class Texts>
std::vector<Parameter> ValuesOf(const Texts& texts) {
  return {std::from_range, texts};
}

// Inserts many rows of one width, in few statements. `into` is as in "t (a, b)".
Status InsertAll(Session& session, std::string_view into, std::span<const Row> rows);

}  // namespace firn::db

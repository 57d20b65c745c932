#include "db/sqlite.h"

#include <fcntl.h>

#include <map>

#include <sqlite3.h>

#include "db/pool.h"

namespace firn::db {
namespace {

// A commit changes a row or two in each of a dozen pages, and the log takes each page whole, so a
// new database gets pages of half the usual size. Smaller ones would not hold a file's row. The log
// is checkpointed at 4 MB, and shrinks again after a large transaction.
constexpr const char* kPragmas =
    "PRAGMA page_size = 2048; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; "
    "PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 9000000; "
    "PRAGMA foreign_keys = ON";

class Sqlite final : public Connection {
 public:
  static Result<std::unique_ptr<Connection>> Open(const Path& path) {
    sqlite3* handle = nullptr;
    const int code = sqlite3_open_v2(path.c_str(), &handle,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    auto connection = std::make_unique<Sqlite>(handle);
    if (code != SQLITE_OK) return connection->LastError();
    sqlite3_busy_timeout(handle, 10'000);
    FIRN_TRY(connection->Script(kPragmas));
    return connection;
  }

  explicit Sqlite(sqlite3* handle) : handle_(handle, sqlite3_close) {}

  Result<std::vector<Row>> Query(std::string_view sql, Parameters parameters) override {
    sqlite3_stmt* statement = FIRN_TRY(Prepare(sql));
    const Statement reset_after(statement, sqlite3_reset);
    Check(std::cmp_equal(sqlite3_bind_parameter_count(statement), parameters.size()));
    int index = 0;
    for (const Parameter& parameter : parameters) {
      if (Bind(statement, ++index, parameter) != SQLITE_OK) return LastError();
    }
    std::vector<Row> rows;
    for (int code = sqlite3_step(statement); code != SQLITE_DONE; code = sqlite3_step(statement)) {
      if (code != SQLITE_ROW) return LastError();
      rows.push_back(ReadRow(statement));
    }
    return rows;
  }

  Result<int64_t> Execute(std::string_view sql, Parameters parameters) override {
    FIRN_TRY(Query(sql, parameters));
    return sqlite3_changes64(handle_.get());
  }

  Status Script(const std::string& sql) override {
    if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK) return {};
    return LastError();
  }

  Status BeginRead() override { return Run("BEGIN"); }
  Status BeginWrite(const Keys& /*keys*/) override { return Run("BEGIN IMMEDIATE"); }
  Status Rollback() override { return Run("ROLLBACK"); }

  Status Commit() override {
    Status outcome = Run("COMMIT");
    // On a full disk the commit's record was never written; after other faults it may have been.
    if (!outcome && sqlite3_errcode(handle_.get()) != SQLITE_FULL)
      outcome.error().kind = ErrorKind::kOutcomeUnknown;
    return outcome;
  }

  bool InTransaction() const override { return sqlite3_get_autocommit(handle_.get()) == 0; }
  bool IsAlive() override { return true; }

  Status Scrub() override {
    FIRN_TRY(Script("VACUUM"));
    if (FIRN_TRY(QueryOne("PRAGMA wal_checkpoint(TRUNCATE)"))->Int(0) == 0) return {};
    return Unavailable("another program is reading the database; stop it and try again");
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Status Run(std::string_view sql) {
    return Query(sql, {}).transform([](const auto&) {});
  }

  Failure LastError() const {
    const bool full = sqlite3_errcode(handle_.get()) == SQLITE_FULL;
    return Unavailable("the database failed: {}{}", sqlite3_errmsg(handle_.get()),
                       full ? "; free some space and try again" : "");
  }

  Result<sqlite3_stmt*> Prepare(std::string_view sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) {
      return found->second.get();
    }
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v3(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
      return LastError();
    }
    statements_.emplace(sql, Statement(statement, sqlite3_finalize));
    return statement;
  }

  static int Bind(sqlite3_stmt* statement, int index, const Parameter& parameter) {
    if (const auto* number = std::get_if<int64_t>(&parameter.value)) {
      return sqlite3_bind_int64(statement, index, *number);
    }
    const auto* text = std::get_if<std::string_view>(&parameter.value);
    if (text == nullptr) return sqlite3_bind_null(statement, index);
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }

  static Row ReadRow(sqlite3_stmt* statement) {
    std::vector<Row::Cell> cells(sqlite3_column_count(statement));
    for (int i = 0; i < std::ssize(cells); ++i) {
      const int type = sqlite3_column_type(statement, i);
      if (type == SQLITE_INTEGER) {
        cells[i] = int64_t{sqlite3_column_int64(statement, i)};
      } else if (type != SQLITE_NULL) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, i));
        cells[i] = std::string(text, sqlite3_column_bytes(statement, i));
      }
    }
    return Row(std::move(cells));
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace

Result<std::unique_ptr<Database>> OpenSqlite(const Path& path) {
  FIRN_TRY(File::Open(path, O_RDWR | O_CREAT, 0600));
  FIRN_TRY(SyncFolder(path.parent_path()));
  return Within(Message::Naming(Mention::Kind::kFile, path.string()),
                OpenPool([path] { return Sqlite::Open(path); }, Sharing::kAlone));
}

}  // namespace firn::db

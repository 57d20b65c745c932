#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "access/unsaved.h"
#include "catalog/tables.h"

namespace firn::catalog {

// The code of the error with which a database that is older than its bucket refuses changes.
inline constexpr std::string_view kBehind = "DatabaseBehind";

// Keeps the catalog in the bucket too, as numbered files of what has changed. A file's number is
// drawn in the transaction that reads its content, so a higher number is a later state, whichever
// server stores it and whenever. Safe to share between threads.
class CatalogBackup {
 public:
  explicit CatalogBackup(Context context) : context_(context) {}

  // Whether the bucket has a file that the database never numbered.
  Result<bool> IsBehind() const;
  // If so, freezes the database and fails.
  Status CheckCurrent();
  // PostgreSQL may fail over to a copy that lacks commits which the records do not show yet. So
  // each server remembers its last, and the second of these fails in the same way if that is gone.
  void NoteCommit(std::string table_id, int64_t version);
  Status CheckLastCommit();
  // CheckLastCommit and Tables::FindById, in one statement.
  Result<TableRecord> FindForCommit(std::string_view table_id);
  // As CheckLastCommit, for any commit that is known to have been published.
  Status CheckCommit(std::string_view table_id, int64_t version);
  // Freezes the database, and has the other servers do so too.
  Failure ReportLostCommit();
  // Whether the database has never had a part in the bucket's records.
  Result<bool> IsNew() const;
  // Stores all that is unsaved, if any of it is as urgent as `least`. True if it did.
  Result<bool> Save(access::Save least);
  // Stores the whole catalog in one file once many have gathered, or if the last such is gone.
  Status Condense(bool check_last = false);

  // These are for recovery and relocation, while no server runs.
  Result<int64_t> LastNumber() const;
  static Status SetLastNumber(db::Session& session, int64_t number);
  // The bucket has no file that the next one could follow.
  static Status ForgetFiles(db::Session& session);
  Status ClearUnsaved();

  // The command that mends a database which is behind, for messages.
  std::string remedy = "firn recover";
  // Hears of each commit from NoteCommit. Set it before the first.
  std::function<void(std::string_view table_id, int64_t version)> on_commit;

 private:
  Result<int64_t> Draw(const db::Database::Work& with);
  Status Store(int64_t number, const std::string& bytes);
  Failure Freeze();

  Context context_;
  std::mutex mutex_;
  int64_t drawn_ = -1;  // By this process, last.
  int64_t checked_ms_ = 0;
  std::atomic<std::shared_ptr<const std::pair<std::string, int64_t>>> last_commit_;
};

}  // namespace firn::catalog

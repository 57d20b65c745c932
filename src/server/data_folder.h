#pragma once

#include <optional>
#include <string>

#include "access/keyring.h"
#include "base/file.h"

namespace firn::server {

// Where things are in a data folder.
struct DataFolder {
  Path root;

  Path Database() const { return root / "firn.db"; }
  // In its place: the URL of a PostgreSQL database.
  Path DatabaseUrl() const { return root / "database"; }
  // Where the tables are, for when the database is lost.
  Path StorageNote() const { return root / "storage.json"; }
  Path MasterKey() const { return root / "master.key"; }
  // "ACCESS_KEY:SECRET_KEY", if firn made root's keys itself.
  Path Credential() const { return root / "credential"; }
  Path Objects() const { return root / "objects"; }
  Path Scratch() const { return root / "scratch"; }
  Path Indexes() const { return root / "indexes"; }
  Path RecentCommits() const { return root / "recent-commits"; }
  Path Lock() const { return root / "lock"; }
  Path Reserve() const { return root / "reserve"; }

  bool IsSetUp() const;
  // PostgreSQL if `url` or an earlier start says so, and else SQLite.
  Result<std::unique_ptr<db::Database>> OpenDatabase(const std::string& url = "") const;
  // The machine and the path.
  std::string Seat() const;
  // For later starts, once `url` has proved to be the right one.
  Status RememberDatabase(const std::string& url) const;
  // From FIRN_MASTER_KEY, or else the folder's, which it makes if there is none.
  Result<std::string> LoadMasterKey() const;
  // For whoever may read the folder, whether or not a server is running on it.
  Result<access::KeyPair> ReadRootKeys() const;
};

// The right to run a server on a folder, which ends with the process however that ends.
class FolderLock {
 public:
  struct Attempt;

  // Waits while a short command has the folder, but not while a server has.
  static Result<Attempt> Acquire(const DataFolder& folder);
  // Tells others where the holder serves, and with TLS the pin of its key. A short command does
  // not.
  Status Advertise(std::string_view url, std::string_view pin) const;

 private:
  explicit FolderLock(File file) : file_(std::move(file)) {}

  File file_;
};

struct FolderLock::Attempt {
  std::optional<FolderLock> lock;
  // Without the lock: the server that has it.
  std::string url;
  std::string pid;
  std::string pin;
};

}  // namespace firn::server

#pragma once

#include <functional>
#include <memory>

#include "db/database.h"

namespace firn::db {

// What differs between kinds of database. Used by one thread at a time.
class Connection : public Session {
 public:
  virtual Status BeginRead() = 0;
  // The transaction's statements run only once no other connection is writing under one of the
  // keys. Without keys, none may be writing at all.
  virtual Status BeginWrite(const Keys& keys) = 0;
  // At the end of a piece of work: fails if one of its calls of Require has been refused.
  virtual Status CheckRequired() { return {}; }
  // kOutcomeUnknown unless it is known to have failed.
  virtual Status Commit() = 0;
  virtual Status Rollback() = 0;
  // Some faults, such as a full disk, end a transaction by themselves.
  virtual bool InTransaction() const = 0;
  // Asked of an idle one, before it is used again.
  virtual bool IsAlive() = 0;
  virtual Status Scrub() = 0;
};

using Connect = std::function<Result<std::unique_ptr<Connection>>()>;
enum class Sharing { kAlone, kShared };

// A database with some connections for reading, and one for writing or, if it is shared, several.
// Fails if it cannot connect.
Result<std::unique_ptr<Database>> OpenPool(const Connect& connect, Sharing sharing);

}  // namespace firn::db

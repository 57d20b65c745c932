#pragma once

#include "access/principal.h"
#include "db/database.h"

namespace firn::access {

// A user or a group. They share their names, and an id is never used again.
struct Account {
  // A user has keys, or else signs in through the issuer.
  enum class Kind { kUser, kOidcUser, kGroup };

  std::string id;
  std::string name;
  Kind kind = Kind::kUser;
  int64_t created_ms = 0;

  bool IsGroup() const { return kind == Kind::kGroup; }
};

Status CheckAccountName(std::string_view name);

// Users, groups, and who is in which. Safe to share between threads.
class Directory {
 public:
  // Both must outlive it.
  Directory(db::Database& database, const Clock& clock) : database_(database), clock_(clock) {}

  Result<Account> Add(std::string_view name, Account::Kind kind);
  // Also takes the names that are kept for firn itself.
  Result<Account> AddAny(std::string_view name, Account::Kind kind);
  // With its keys, memberships and grants.
  Status Remove(const Account& account);
  Result<Account> Find(std::string_view name) const;
  Result<std::vector<Account>> List() const;

  Status ChangeMembers(const Account& group, std::span<const Account> added,
                       std::span<const Account> removed);
  Result<std::vector<Account>> MembersOf(const Account& group) const;
  // Those that hold the user, and those of the claimed ones that exist.
  Result<std::vector<Account>> GroupsOf(const Principal& principal) const;

 private:
  Result<std::vector<Account>> Select(std::string_view condition, db::Parameters parameters) const;

  db::Database& database_;
  const Clock& clock_;
};

}  // namespace firn::access

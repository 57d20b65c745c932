#include "access/directory.h"

#include <algorithm>

#include "access/unsaved.h"
#include "base/ids.h"
#include "base/text.h"

namespace firn::access {
namespace {

constexpr size_t kMaxNameBytes = 256;
// In the order of Account::Kind.
constexpr std::string_view kKinds[] = {"user", "oidc", "group"};

}  // namespace

// Issuers' names hold nearly anything, as in "auth0|17" and "/Data Science".
Status CheckAccountName(std::string_view name) {
  if (name.empty() || name.size() > kMaxNameBytes || !IsUtf8(name) || Printable(name) != name ||
      Trim(name) != name || name.contains('*') || name.starts_with("firn:")) {
    return Invalid(
        "a user's or group's name needs 1 to {} bytes of UTF-8, with no *, control character or "
        "space at either end, and cannot start with firn:",
        kMaxNameBytes);
  }
  return {};
}

Result<std::vector<Account>> Directory::Select(std::string_view condition,
                                               db::Parameters parameters) const {
  std::vector<Account> accounts;
  for (const db::Row& row : FIRN_TRY(database_.Query(
           fmt::format("SELECT id, name, kind, created_ms FROM accounts WHERE {} ORDER BY name",
                       condition),
           parameters))) {
    accounts.push_back({row.Text(0), row.Text(1),
                        static_cast<Account::Kind>(std::ranges::find(kKinds, row.Text(2)) - kKinds),
                        row.Int(3)});
  }
  return accounts;
}

Result<Account> Directory::Add(std::string_view name, Account::Kind kind) {
  FIRN_TRY(CheckAccountName(name));
  return AddAny(name, kind);
}

Result<Account> Directory::AddAny(std::string_view name, Account::Kind kind) {
  Account account{RandomIds().Uuid(), std::string(name), kind, clock_.NowMs()};
  FIRN_TRY(database_.Write([&](db::Session& session) -> Status {
    if (FIRN_TRY(session.Execute(
            "INSERT INTO accounts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            {account.id, name, kKinds[static_cast<size_t>(kind)], account.created_ms})) > 0)
      return NoteUnsaved(session, account.id);
    return AlreadyExists(
        "a user or group is named '{}' already; pick another name, or get new keys with `firn user "
        "rotate`",
        name);
  }));
  return account;
}

Status Directory::Remove(const Account& account) {
  if (account.id == kRoot) return Invalid("root cannot be removed");
  return database_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute("DELETE FROM access_keys WHERE principal = ?", {account.id}));
    FIRN_TRY(
        NoteUnsavedAll(session, "SELECT user_id FROM members WHERE group_id = ?", {account.id}));
    FIRN_TRY(session.Execute("DELETE FROM accounts WHERE id = ?", {account.id}));
    return NoteUnsaved(session, account.id);
  });
}

Result<Account> Directory::Find(std::string_view name) const {
  std::vector<Account> found = FIRN_TRY(Select("name = ?", {name}));
  if (!found.empty()) return std::move(found.front());
  return NotFound(
      "there is no user or group '{}'; `firn user add` and `firn group add` make them, and case "
      "matters",
      name);
}

Result<std::vector<Account>> Directory::List() const { return Select("TRUE", {}); }

Status Directory::ChangeMembers(const Account& group, std::span<const Account> added,
                                std::span<const Account> removed) {
  return database_.Write([&](db::Session& session) -> Status {
    for (const Account& user : removed) {
      if (FIRN_TRY(session.Execute("DELETE FROM members WHERE user_id = ? AND group_id = ?",
                                   {user.id, group.id})) == 0)
        return NotFound("{} is not in the group {}", user.name, group.name);
      FIRN_TRY(NoteUnsaved(session, user.id));
    }
    for (const Account& user : added) {
      if (user.IsGroup() || user.id == kRoot)
        return Invalid("a group holds users other than root, so not {}", user.name);
      FIRN_TRY(session.Execute("INSERT INTO members VALUES (?, ?) ON CONFLICT DO NOTHING",
                               {user.id, group.id}));
      FIRN_TRY(NoteUnsaved(session, user.id));
    }
    return {};
  });
}

Result<std::vector<Account>> Directory::MembersOf(const Account& group) const {
  return Select("id IN (SELECT user_id FROM members WHERE group_id = ?)", {group.id});
}

Result<std::vector<Account>> Directory::GroupsOf(const Principal& principal) const {
  std::vector<Account> groups =
      FIRN_TRY(Select("id IN (SELECT group_id FROM members WHERE user_id = ?)", {principal.id}));
  for (const std::string& name : principal.claimed_groups) {
    if (!std::ranges::contains(groups, name, &Account::name))
      groups.append_range(FIRN_TRY(Select("name = ? AND kind = 'group'", {name})));
  }
  return groups;
}

}  // namespace firn::access

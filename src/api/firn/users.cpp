// Users, their keys, and groups.

#include "api/firn/handlers.h"
#include "api/firn/limit_watch.h"
#include "api/firn/views.h"
#include "authz/token_members.h"

namespace firn::api::own {
namespace {

using access::Account;

JsonArray NamesOf(std::span<const Account> accounts) {
  return ToJsonArray(accounts, [](const Account& each) { return each.name; });
}

Result<JsonObject> AccountJson(const Call& call, const Account& account) {
  const access::Directory& directory = call.catalog().directory;
  JsonObject json{{"name", account.name}, {"created_at", FormatIsoTime(account.created_ms)}};
  if (account.IsGroup()) {
    json["members"] = NamesOf(FIRN_TRY(directory.MembersOf(account)));
    json["token_members"] =
        ToJsonArray(FIRN_TRY(authz::TokenMembersOf(call.database(), account.id)));
    return json;
  }
  json["oidc"] = account.kind == Account::Kind::kOidcUser;
  json["groups"] = NamesOf(FIRN_TRY(directory.GroupsOf({account.name, account.id})));
  json["keys"] = ToJsonArray(FIRN_TRY(call.services.keyring.KeysOf(account.id)),
                             [](const access::KeyInfo& key) {
                               return JsonObject{{"access_key", key.access_key},
                                                 {"created_at", FormatIsoTime(key.created_ms)},
                                                 {"expires_at", DueJson(key.expires_ms)}};
                             });
  return json;
}

Reply Shown(const Call& call, const Account& account) {
  return http::JsonResponse(FIRN_TRY(AccountJson(call, account)));
}

Reply ListAccounts(const Call& call, bool groups) {
  JsonArray accounts;
  for (const Account& account : FIRN_TRY(call.catalog().directory.List())) {
    if (account.IsGroup() == groups) accounts.emplace_back(FIRN_TRY(AccountJson(call, account)));
  }
  return http::JsonResponse(JsonObject{{groups ? "groups" : "users", std::move(accounts)}});
}

Result<Account> FindAccount(const Call& call, std::string_view name, bool group) {
  Account account = FIRN_TRY(call.catalog().directory.Find(name));
  if (account.IsGroup() == group) return account;
  return Invalid("{} is a {}", name, group ? "user, not a group" : "group, not a user");
}

Result<std::vector<Account>> AccountsIn(const Call& call, const Json& options, const char* key,
                                        bool groups) {
  std::vector<Account> accounts;
  for (const std::string& name : FIRN_TRY(GetOptionalList(options, key, As<std::string>)))
    accounts.push_back(FIRN_TRY(FindAccount(call, name, groups)));
  if (!accounts.empty()) call.authorizer.Note(key, NamesOf(accounts));
  return accounts;
}

Result<Account> AccountOfPath(const Call& call, bool group) {
  call.authorizer.Note(group ? "group" : "user", call.id);
  return FindAccount(call, call.id, group);
}

Reply Remove(const Call& call, bool group) {
  const Account account = FIRN_TRY(AccountOfPath(call, group));
  JsonArray notices;
  if (group) {
    notices = FIRN_TRY(CheckLifts(call, {.accounts = {account}, .left = account},
                                  call.request.query.Get("lift_limits") == "true"));
  }
  FIRN_TRY(call.catalog().directory.Remove(account));
  FIRN_TRY(authz::RemoveTokenMembers(call.database(), account.id,
                                     FIRN_TRY(authz::TokenMembersOf(call.database(), account.id))));
  return http::JsonResponse(
      JsonObject{{"name", account.name}, {"removed", true}, {"notices", std::move(notices)}});
}

// The only reply that holds a secret key.
Reply WithSecret(JsonObject json, const access::KeyPair& keys) {
  json["access_key"] = keys.access_key;
  json["secret_key"] = keys.secret_key;
  http::Response response = http::JsonResponse(json);
  response.headers.Add("Cache-Control", "no-store");
  return response;
}

Reply WithNewKeys(const Call& call, const Account& user, int64_t grace_ms) {
  const access::KeyPair keys = access::KeyPair::Generate();
  FIRN_TRY(call.services.keyring.Rotate(user.id, keys, grace_ms));
  call.authorizer.Note("new_access_key", keys.access_key);
  if (user.id == access::kRoot) call.services.on_root_keys(keys);
  return WithSecret(FIRN_TRY(AccountJson(call, user)), keys);
}

}  // namespace

Reply WhoAmI(const Call& call) {
  const access::Rights& rights = call.view().rights();
  return http::JsonResponse(
      JsonObject{{"name", rights.principal.name}, {"groups", NamesOf(rights.groups)}});
}

Reply DeriveKeys(const Call& call) {
  const std::string name =
      FIRN_TRY(Get<std::string>(FIRN_TRY(OptionsOf(call, {"scope"})), "scope"));
  const access::KeyScope scope = FIRN_TRY(access::ParseKeyScope(name));
  call.authorizer.Note("scope", name);
  return WithSecret({{"scope", name}},
                    FIRN_TRY(call.services.keyring.ScopedKeys(call.principal(), scope)));
}

Reply ListUsers(const Call& call) { return ListAccounts(call, false); }
Reply ListGroups(const Call& call) { return ListAccounts(call, true); }
Reply RemoveUser(const Call& call) { return Remove(call, false); }
Reply RemoveGroup(const Call& call) { return Remove(call, true); }

Reply AddUser(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"name", "groups", "oidc"}));
  const std::string name = FIRN_TRY(Get<std::string>(options, "name"));
  const bool oidc = FIRN_TRY(GetOr(options, "oidc", false));
  const std::vector<Account> groups = FIRN_TRY(AccountsIn(call, options, "groups", true));
  access::Directory& directory = call.catalog().directory;
  const Account user =
      FIRN_TRY(directory.Add(name, oidc ? Account::Kind::kOidcUser : Account::Kind::kUser));
  call.authorizer.Note("user", name);
  for (const Account& group : groups) FIRN_TRY(directory.ChangeMembers(group, {&user, 1}, {}));
  return oidc ? Shown(call, user) : WithNewKeys(call, user, 0);
}

Reply RotateKeys(const Call& call) {
  const auto grace_ms = FIRN_TRY(DurationOf(FIRN_TRY(OptionsOf(call, {"grace"})), "grace"));
  const Account user = FIRN_TRY(AccountOfPath(call, false));
  if (user.kind == Account::Kind::kOidcUser)
    return Invalid("{} signs in through the issuer, and has no keys", user.name);
  if (user.id == access::kRoot && !call.principal().IsRoot())
    return Forbidden("only root may change root's keys");
  return WithNewKeys(call, user, grace_ms.value_or(0));
}

Reply RevokeKeys(const Call& call) {
  const auto only = FIRN_TRY(GetOptional<std::string>(FIRN_TRY(OptionsOf(call, {"key"})), "key"));
  const Account user = FIRN_TRY(AccountOfPath(call, false));
  if (user.kind == Account::Kind::kOidcUser)
    return Invalid("{} signs in through the issuer, and is shut out there", user.name);
  std::vector<access::KeyInfo> keys = FIRN_TRY(call.services.keyring.KeysOf(user.id));
  std::erase_if(keys, [&](const auto& key) { return only && key.access_key != *only; });
  if (only && keys.empty())
    return NotFound("{} has no such key; `firn user list` shows the keys", user.name);
  if (user.id == access::kRoot && std::ranges::contains(keys, kNever, &access::KeyInfo::expires_ms))
    return Invalid("root must keep a key; `firn user rotate root` replaces it");
  FIRN_TRY(call.services.keyring.Revoke(keys));
  call.authorizer.Note("revoked",
                       ToJsonArray(keys, [](const auto& key) { return key.access_key; }));
  return Shown(call, user);
}

Reply AddGroup(const Call& call) {
  const std::string name = FIRN_TRY(Get<std::string>(FIRN_TRY(OptionsOf(call, {"name"})), "name"));
  call.authorizer.Note("group", name);
  return Shown(call, FIRN_TRY(call.catalog().directory.Add(name, Account::Kind::kGroup)));
}

Reply ChangeMembers(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"add", "remove", "lift_limits"}));
  const bool lifts_limits = FIRN_TRY(GetOr(options, "lift_limits", false));
  const Account group = FIRN_TRY(AccountOfPath(call, true));
  const std::vector<Account> added = FIRN_TRY(AccountsIn(call, options, "add", false));
  const std::vector<Account> members = FIRN_TRY(call.catalog().directory.MembersOf(group));
  const std::vector<std::string> by_token =
      FIRN_TRY(authz::TokenMembersOf(call.database(), group.id));
  const auto names = FIRN_TRY(GetOptionalList(options, "remove", As<std::string>));
  std::vector<Account> removed;
  AccessChange leaving{.left = group};
  for (const std::string& name : names) {
    if (std::ranges::contains(by_token, name) &&
        !std::ranges::contains(members, name, &Account::name)) {
      leaving.accounts.push_back({.name = name, .kind = Account::Kind::kOidcUser});
    } else {
      removed.push_back(FIRN_TRY(FindAccount(call, name, false)));
    }
  }
  if (!names.empty()) call.authorizer.Note("remove", ToJsonArray(names));
  leaving.accounts.append_range(removed);
  JsonArray notices = FIRN_TRY(CheckLifts(call, leaving, lifts_limits));
  const JsonArray more =
      FIRN_TRY(CheckLifts(call, {.accounts = added, .joined = group}, lifts_limits));
  notices.insert(notices.end(), more.begin(), more.end());
  FIRN_TRY(call.catalog().directory.ChangeMembers(group, added, removed));
  FIRN_TRY(authz::RemoveTokenMembers(call.database(), group.id, names));
  JsonObject json = FIRN_TRY(AccountJson(call, group));
  json["notices"] = std::move(notices);
  return http::JsonResponse(json);
}

}  // namespace firn::api::own

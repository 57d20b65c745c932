#include "authz/token_members.h"

#include <ranges>

#include "catalog/attributes.h"

namespace firn::authz {
namespace {

// The owner is a group, and the key a user's name.
constexpr std::string_view kTokenMemberKind = "token-member";

Result<std::set<std::string>> NotedGroupsOf(db::Database& database, const access::Principal& user) {
  std::set<std::string> ids;
  for (const catalog::Attribute& noted :
       FIRN_TRY(catalog::FindAttributes(database, {.kind = kTokenMemberKind, .key = user.name})))
    ids.insert(noted.owner_id);
  return ids;
}

}  // namespace

Status NoteTokenMember(db::Database& database, const access::Rights& rights) {
  const access::Principal& user = rights.principal;
  std::set<std::string> limiting;
  for (const access::Grant& grant : rights.grants) {
    if (!grant.limits.empty() && std::ranges::contains(user.claimed_groups, grant.account_name))
      limiting.insert(grant.account_id);
  }
  if (limiting.empty()) return {};
  for (const std::string& id : FIRN_TRY(NotedGroupsOf(database, user))) limiting.erase(id);
  for (const std::string& id : limiting) {
    FIRN_TRY(catalog::WriteAttributes(database, id, kTokenMemberKind, {.set = {{user.name, ""}}}));
  }
  return {};
}

Result<std::vector<access::Grant>> LimitsOfFormerGroups(db::Database& database,
                                                        const access::Rights& rights) {
  // Only those who sign in through the issuer have no key.
  if (!rights.principal.access_key.empty()) return {};
  std::vector<access::Grant> limits;
  for (const std::string& id : FIRN_TRY(NotedGroupsOf(database, rights.principal))) {
    if (std::ranges::contains(rights.groups, id, &access::Account::id)) continue;
    for (access::Grant& grant : FIRN_TRY(access::Grants(database).Of(id))) {
      if (grant.limits.empty()) continue;
      grant.level = access::Level::kLimit;
      grant.is_of_former_group = true;
      limits.push_back(std::move(grant));
    }
  }
  return limits;
}

Result<std::vector<std::string>> TokenMembersOf(db::Database& database, std::string_view group_id) {
  const Properties members =
      FIRN_TRY(catalog::ReadAttributes(database, group_id, kTokenMemberKind));
  return std::ranges::to<std::vector<std::string>>(std::views::keys(members));
}

Status RemoveTokenMembers(db::Database& database, std::string_view group_id,
                          std::vector<std::string> names) {
  if (names.empty()) return {};
  const catalog::PropertyChange change{.unset = std::move(names)};
  return catalog::WriteAttributes(database, group_id, kTokenMemberKind, change);
}

}  // namespace firn::authz

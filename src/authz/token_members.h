#pragma once

#include "authz/rules.h"
#include "db/database.h"

// firn is not told when a user leaves a group at the issuer. So it notes whose tokens have claimed
// a group that has limits, and holds them to those limits until an admin takes them out.
namespace firn::authz {

Status NoteTokenMember(db::Database& database, const access::Rights& rights);
// The limits of the noted groups that `rights` lacks.
Result<std::vector<access::Grant>> LimitsOfFormerGroups(db::Database& database,
                                                        const access::Rights& rights);

Result<std::vector<std::string>> TokenMembersOf(db::Database& database, std::string_view group_id);
Status RemoveTokenMembers(db::Database& database, std::string_view group_id,
                          std::vector<std::string> names);

}  // namespace firn::authz

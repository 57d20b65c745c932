#include "access/principal.h"

namespace firn::access {

JsonObject ToJson(const Principal& principal) {
  JsonObject json{{"name", principal.name},
                  {"id", principal.id},
                  {"groups", ToJsonArray(principal.claimed_groups)},
                  {"secure", principal.is_secure}};
  SetIfPresent(json, "table", principal.only_table_id);
  return json;
}

Result<Principal> PrincipalFromJson(const Json& json) {
  Principal principal;
  principal.name = FIRN_TRY(Get<std::string>(json, "name"));
  principal.id = FIRN_TRY(Get<std::string>(json, "id"));
  principal.claimed_groups = FIRN_TRY(GetList(json, "groups", As<std::string>));
  principal.is_secure = FIRN_TRY(Get<bool>(json, "secure"));
  principal.only_table_id = FIRN_TRY(GetOptional<std::string>(json, "table"));
  return principal;
}

}  // namespace firn::access

#include "access/principal.h"

namespace firn::access {

Status Authorize(const Principal& principal, Action action, std::string_view table_id) {
  if (!principal.only_table_id || action == Action::kSeeBucket) return {};
  if (action != Action::kUseCatalog && table_id == *principal.only_table_id) return {};
  return Forbidden(
      "these keys were vended for the files under tables/{}/ and reach nothing else; load the "
      "other table to get its keys",
      *principal.only_table_id);
}

}  // namespace firn::access

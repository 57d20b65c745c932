#pragma once

#include "api/json_api.h"
#include "pgstream/definition.h"

// The part of the streams' routes that is about those which follow a database.
namespace firn::api::own {

inline constexpr access::Actions kToManageStreams("firn:ManageStreams");

// Those of the path's bucket that the caller may know of. With `table_id`, only as they concern
// that table.
Result<JsonArray> PostgresStreamsJson(const Call& call, std::string_view table_id = {});
// The one that the path names, if it is of this kind. The caller must be allowed to manage it.
Result<std::optional<pgstream::Definition>> ManagedPostgresStream(const Call& call);

Reply PausePostgresStream(const Call& call, const pgstream::Definition& stream);
Reply ResumePostgresStream(const Call& call, const pgstream::Definition& stream);
Reply RemovePostgresStream(const Call& call, const pgstream::Definition& stream);

}  // namespace firn::api::own

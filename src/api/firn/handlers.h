#pragma once

#include <initializer_list>

#include "api/json_api.h"

namespace firn::api::own {

Reply Sql(const Call& call);
Reply Load(const Call& call);

Reply Maintain(const Call& call);
Reply Delete(const Call& call);
Reply Erase(const Call& call);
Reply ShowJob(const Call& call);
Reply ListJobs(const Call& call);
Reply ListNoncurrent(const Call& call);

Reply Rollback(const Call& call);
Reply ChangeRef(const Call& call);
Reply Alter(const Call& call);
Reply Undrop(const Call& call);
// Of the path's namespace, or without one of its bucket.
Reply ShowDefaults(const Call& call);
Reply ChangeDefaults(const Call& call);

// The body, which may be empty. A field that is not `known` is refused.
Result<Json> OptionsOf(const Call& call, std::initializer_list<std::string_view> known);
Status CheckFields(const Json& options, std::span<const std::string_view> known);
Result<std::optional<int64_t>> DurationOf(const Json& options, std::string_view key);

}  // namespace firn::api::own

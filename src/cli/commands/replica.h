#pragma once

#include "cli/session.h"

// The commands of `firn replica` and `firn peer`.
namespace firn::cli {

// Without a table, it changes the bucket's rule.
Status ChangeReplication(Session& session, const std::optional<wire::TableRef>& table,
                         const JsonObject& change);
std::string RenderPeers(const Json& reply);

}  // namespace firn::cli

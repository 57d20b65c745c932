#pragma once

#include "api/json_api.h"

namespace firn::api::iceberg_rest {

http::Response IssueToken(const Services& services, const http::Request& request);

Reply ListNamespaces(const Call& call);
Reply CreateNamespace(const Call& call);
Reply LoadNamespace(const Call& call);
Reply NamespaceExists(const Call& call);
Reply DropNamespace(const Call& call);
Reply UpdateNamespace(const Call& call);

Reply ListTables(const Call& call);
Reply CreateTable(const Call& call);
Reply LoadTable(const Call& call);
Reply TableExists(const Call& call);
Reply CommitTable(const Call& call);
Reply DropTable(const Call& call);
Reply RenameTable(const Call& call);
Reply LoadCredentials(const Call& call);

inline http::Response NoContent() { return {204}; }

// Without pageSize a listing is whole, as the spec demands for clients that do not page.
Result<catalog::Page> PageOf(const Call& call);
// A reply with `items` under `key`. `last` is the name after which the next page starts.
http::Response PageResponse(std::string_view key, JsonArray items, const catalog::Page& page,
                            std::string_view last);

}  // namespace firn::api::iceberg_rest

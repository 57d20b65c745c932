#pragma once

#include "api/json_api.h"

namespace firn::api::iceberg_rest {

http::Response IssueToken(const Services& services, const http::Request& request);
// RFC 7009. It ends the token's whole session.
http::Response RevokeToken(const Services& services, const http::Request& request);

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
Reply RegisterTable(const Call& call);
Reply UnregisterTable(const Call& call);
Reply CommitTransaction(const Call& call);
Reply ReportMetrics(const Call& call);

Reply LoadCredentials(const Call& call);
Reply SignRequest(const Call& call);

Reply PlanScan(const Call& call);
Reply FetchPlan(const Call& call);
Reply CancelPlan(const Call& call);
Reply FetchTasks(const Call& call);

Reply ListViews(const Call& call);
Reply CreateView(const Call& call);
Reply LoadView(const Call& call);
Reply ViewExists(const Call& call);
Reply ReplaceView(const Call& call);
Reply DropView(const Call& call);
Reply RenameView(const Call& call);
Reply RegisterView(const Call& call);

// These answer the resend of a request that has succeeded. The call's `id` is that of what it made.
Reply CreateTableAgain(const Call& call);

Reply CreateViewAgain(const Call& call);

using Handler = Reply (*)(const Call&);
// Gives a request with an Idempotency-Key its effect once. A resend gets the stored reply, or if
// that was a success and there is a handler `again`, the reply of that. If `again` is `run`, the
// request must leave a receipt of its own.
Reply RunOnce(const Call& call, Handler run, Handler again);
// A hash of the caller, the key and the request; empty without a key.
std::string ReceiptOf(const Call& call);

// How a client reaches the files of a table, as the fields of a reply.
JsonObject StorageAccess(const Call& call, const catalog::TableName& name,
                         const catalog::TableVersion& table);

Reply List(const Call& call, catalog::Kind kind);
Reply Rename(const Call& call, catalog::Kind kind);
// The path's namespace, with the body's "name".
Result<catalog::TableName> NameInBody(const Call& call, const Json& body);
Result<catalog::TableName> NameFromJson(const Call& call, const Json& body, std::string_view key);
// The metadata is spliced in as text, since it can be large and is encoded already.
http::Response WithMetadata(JsonObject reply, std::string_view location, std::string_view metadata);

// Without pageSize a listing is whole, as the spec demands for clients that do not page.
Result<catalog::Page> PageOf(const Call& call);
// A reply with `items` under `key`. `last` is the name after which the next page starts.
http::Response PageResponse(std::string_view key, JsonArray items, const catalog::Page& page,
                            std::string_view last);

}  // namespace firn::api::iceberg_rest

#include "api/admission.h"

#include "api/firn/firn_api.h"
#include "api/iceberg_rest/iceberg_rest.h"
#include "api/mcp/mcp.h"
#include "api/postgres/postgres.h"
#include "api/s3/s3_api.h"
#include "api/s3tables/s3tables.h"
#include "authz/token_members.h"
#include "base/log.h"
#include "insight/meter.h"

namespace firn::api {
namespace {

void CountRequest(insight::Meter& meter, const http::Request& request, std::string_view protocol,
                  const std::string& table_id, bool failed, std::chrono::duration<double> took) {
  const bool reads = request.method == "GET" || request.method == "HEAD";
  // S3 Tables has neither firn's own API nor MCP, and its deletes are free.
  const bool is_billed = protocol != "api" && protocol != "mcp" && request.method != "DELETE";
  meter.CountRequest(table_id, reads, failed, took.count(), is_billed);
}

}  // namespace

// Nothing that the stranger wrote is kept: it may be a secret, and it must not fill the log.
void AuditFailedSignIn(const Services& services, std::string_view peer, std::string_view protocol,
                       const Error& error) {
  if (error.kind != ErrorKind::kUnauthenticated) return;
  services.catalog.audit.Count(
      {.actor = {"", "", std::string(peer), std::string(protocol)},
       .action = "firn:SignIn",
       .outcome = access::kDenied,
       .detail = {{"reason", error.code.empty() ? "NoValidCredentials" : error.code}}});
}

Status SaveRecords(const Services& services) {
  catalog::Catalog& catalog = services.catalog;
  if (!catalog.context.database.CheckWritable()) return {};  // So the request has changed nothing.
  const Result<bool> saved = catalog.backup.Save(access::Save::kBeforeAnswer);
  // In the background it is tried again, or the files are condensed.
  if (saved.value_or(true)) catalog.queue.Wake();
  if (saved) return {};
  return OutcomeUnknown("the change is made, but the bucket has no record of it yet: {}",
                        saved.error());
}

Status Admit(const Services& services, const Arrival& arrival, Result<access::Principal> principal,
             const std::function<Status(authz::Authorizer&)>& serve) {
  if (!principal) {
    AuditFailedSignIn(services, arrival.peer, arrival.protocol, principal.error());
    return Failure(principal.error());
  }
  principal->is_secure = arrival.is_secure || services.public_url.starts_with("https://");
  access::Actor actor{principal->name, principal->access_key, std::string(arrival.peer),
                      std::string(arrival.protocol)};
  // A database that is older than its bucket may hold keys and grants that have been revoked.
  if (!principal->IsRoot() && arrival.protocol != "metrics")
    FIRN_TRY(services.catalog.context.database.CheckWritable());
  const auto turn = services.throttle.Admit(*principal);
  if (!turn) {
    services.catalog.audit.Count({actor, "firn:Throttle", access::kDenied});
    return Failure(turn.error());
  }
  access::Rights rights =
      FIRN_TRY(authz::VisibleCatalog::RightsOf(services.catalog, *std::move(principal)));
  // Reading goes on while the database takes no writes.
  LogIfFailed("noting a token's groups",
              authz::NoteTokenMember(services.catalog.context.database, rights));
  authz::Authorizer authorizer(services.catalog, std::move(rights), std::move(actor));
  Status served = serve(authorizer);
  authorizer.Finish(served ? nullptr : &served.error());
  return served;
}

Reply Admit(const Services& services, const http::Request& request, std::string_view protocol,
            Result<access::Principal> principal,
            const std::function<Reply(authz::Authorizer&)>& serve) {
  http::Response response;
  const auto answer = [&](authz::Authorizer& authorizer) -> Status {
    response = FIRN_TRY(serve(authorizer));
    const bool reads = request.method == "GET" || request.method == "HEAD";
    return reads || protocol == "s3" ? Status() : SaveRecords(services);
  };
  FIRN_TRY(Admit(services, {protocol, request.peer, request.is_secure}, std::move(principal),
                 [&](authz::Authorizer& authorizer) {
                   const auto start = std::chrono::steady_clock::now();
                   Status answered = answer(authorizer);
                   if (!authorizer.table_id().empty())
                     CountRequest(services.meter, request, protocol, authorizer.table_id(),
                                  !answered, std::chrono::steady_clock::now() - start);
                   return answered;
                 }));
  return response;
}

access::ConditionKeys TagConditions(const Properties& set, std::span<const std::string> removed) {
  access::ConditionKeys keys;
  for (const auto& [key, value] : set) {
    keys.emplace("aws:requesttag/" + Lower(key), value);
    keys.emplace("aws:tagkeys", key);
  }
  for (const std::string& key : removed) keys.emplace("aws:tagkeys", key);
  return keys;
}

JsonArray AllRoutes() {
  JsonArray routes;
  routes.emplace_back(JsonObject{{"door", "health"}, {"method", "GET"}, {"path", "/health"}});
  routes.emplace_back(JsonObject{{"door", "console"}, {"method", "GET"}, {"path", "/ui/"}});
  for (const auto add : {iceberg_rest::AddRoutes, own::AddRoutes, s3tables::AddRoutes,
                         s3::AddRoutes, mcp::AddRoutes, postgres::AddRoutes})
    add(routes);
  return routes;
}

}  // namespace firn::api

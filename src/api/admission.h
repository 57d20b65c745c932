#pragma once

#include "api/services.h"
#include "authz/authorizer.h"

// What every protocol does with a request once it has tried to authenticate it.
namespace firn::api {

using Reply = Result<http::Response>;

struct Arrival {
  std::string_view protocol;
  std::string_view peer;
  bool is_secure = false;
};

// Holds the principal to its quota, gives `serve` an authorizer, and writes the audit log.
Status Admit(const Services& services, const Arrival& arrival, Result<access::Principal> principal,
             const std::function<Status(authz::Authorizer&)>& serve);
// For HTTP, whose requests it also counts.
Reply Admit(const Services& services, const http::Request& request, std::string_view protocol,
            Result<access::Principal> principal,
            const std::function<Reply(authz::Authorizer&)>& serve);

void AuditFailedSignIn(const Services& services, std::string_view peer, std::string_view protocol,
                       const Error& error);

// The condition keys of a request that sets or removes these tags.
access::ConditionKeys TagConditions(const Properties& set, std::span<const std::string> removed);

// Each route, operation and tool, as {door, method, path} or {door, name}.
JsonArray AllRoutes();

// Before a change is answered. Admit does it, but an answer that streams leaves sooner.
Status SaveRecords(const Services& services);

}  // namespace firn::api

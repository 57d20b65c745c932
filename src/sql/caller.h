#pragma once

#include "authz/authorizer.h"
#include "load/loader.h"
#include "query/queries.h"

// SQL that writes: sessions, their transactions, and the commands that the engine hands over.
namespace firn::sql {

// What SQL works with. All of it must outlive its sessions.
struct Parts {
  catalog::Catalog& catalog;
  query::Queries& queries;
  load::Loader& loader;
};

// Whose one statement is. Rights are read anew for each.
struct Caller {
  authz::Authorizer& authorizer;
  // Asked often. An error from it ends the statement.
  std::function<Status()> wanted;
  std::function<void()> hurry;  // As in query::Scope.
};

// With a client that reads nothing, while other queries wait for a turn.
inline constexpr int64_t kLeastPatienceMs = 5 * kSecondMs;

// The code of a commit that has lost a race. Running the transaction again may succeed.
inline constexpr std::string_view kSerializationFailure = "SerializationFailure";

// Runs a query as the caller, and writes its records in the audit log.
Result<query::Ending> RunAudited(const Parts& parts, const Caller& caller,
                                 const engine::Query& query, query::Scope scope,
                                 std::vector<query::SnapshotRead>& read);

JsonArray SnapshotsJson(std::span<const query::SnapshotRead> read);
// For the summary of a snapshot whose rows were made from these.
Properties ReadMarks(std::span<const query::SnapshotRead> read);

}  // namespace firn::sql

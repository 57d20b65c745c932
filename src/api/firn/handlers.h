#pragma once

#include <initializer_list>

#include "api/json_api.h"
#include "iceberg/alter.h"

namespace firn::api::own {

Reply Sql(const Call& call);
Reply OpenSqlSession(const Call& call);
Reply ShowSqlSession(const Call& call);
Reply CloseSqlSession(const Call& call);
Reply ListSessions(const Call& call);
Reply EndSession(const Call& call);
Reply Load(const Call& call);
Reply PostRows(const Call& call);
Reply Replay(const Call& call);
Reply Lineage(const Call& call);

Reply AddStream(const Call& call);
Reply FollowDatabase(const Call& call);
Reply ListStreams(const Call& call);
Reply ShowStream(const Call& call);
Reply VerifyStream(const Call& call);
Reply PauseStream(const Call& call);
Reply ResumeStream(const Call& call);
Reply RemoveStream(const Call& call);

Reply ShowContract(const Call& call);
Reply SetContract(const Call& call);
Reply RemoveContract(const Call& call);
Reply CheckContract(const Call& call);
Reply DiffContract(const Call& call);
// Null for a table without a contract.
Result<Json> QualityJson(const Call& call, const catalog::TableRecord& table);
// To each of a history's snapshots.
Status AddVerdicts(const Call& call, JsonArray& snapshots);

Reply Maintain(const Call& call);
Reply Delete(const Call& call);
Reply ShowJob(const Call& call);
Reply ListJobs(const Call& call);
Reply ListNoncurrent(const Call& call);

Reply Rollback(const Call& call);
// With its count of rows, which a user weighs before a rollback.
Reply ShowSnapshot(const Call& call);
Reply ChangeRef(const Call& call);
Reply CreateTable(const Call& call);
Reply RenameTable(const Call& call);
Reply Alter(const Call& call);
Result<iceberg::Alteration> AlterationOf(const Json& options);
// Of the path's namespace, or without one of its bucket.
Reply ShowDefaults(const Call& call);
Reply ChangeDefaults(const Call& call);

Reply Verify(const Call& call);
Reply Lock(const Call& call);
Reply RotateEncryptionKey(const Call& call);
Reply Annotate(const Call& call);
Reply ReviewColumns(const Call& call);
Reply Search(const Call& call);

// Of the path's table, or without one of its bucket.
Reply ChangeReplication(const Call& call);
Reply Promote(const Call& call);
// These two are what another server's replication calls.
Reply OpenReplica(const Call& call);
Reply UpdateReplica(const Call& call);
Reply ListPeers(const Call& call);
Reply PutPeer(const Call& call);
Reply RemovePeer(const Call& call);

Reply ImportTable(const Call& call);
Reply ImportCatalog(const Call& call);
Reply ListLocations(const Call& call);
Reply ChangeLocations(const Call& call);
// To a table's status.
Status AddImportAndMirror(const Call& call, const catalog::TableRecord& table, JsonObject& status);

Reply Overview(const Call& call);
Reply ListBucketJobs(const Call& call);
Reply Metrics(const Call& call);
Reply TableHealth(const Call& call);
Reply TableFiles(const Call& call);
Reply TableTrend(const Call& call);
Reply TableSchemas(const Call& call);
Reply Cost(const Call& call);
Reply ShowPrices(const Call& call);
Reply ChangePrices(const Call& call);

Reply PutGrant(const Call& call);
Reply RevokeGrants(const Call& call);
Reply ListGrants(const Call& call);
Reply ExplainAccess(const Call& call);

Reply WhoAmI(const Call& call);
Reply WriteRecipes(const Call& call);
Reply DeriveKeys(const Call& call);
Reply ListUsers(const Call& call);
Reply AddUser(const Call& call);
Reply RemoveUser(const Call& call);
Reply RotateKeys(const Call& call);
Reply RevokeKeys(const Call& call);
Reply ListGroups(const Call& call);
Reply AddGroup(const Call& call);
Reply RemoveGroup(const Call& call);
Reply ChangeMembers(const Call& call);

// Asks for a job on the path's table, and answers 202 with it.
Reply Queue(const Call& call, maintenance::JobRequest request);

// The body, which may be empty. A field that is not `known` is refused.
Result<Json> OptionsOf(const Call& call, std::initializer_list<std::string_view> known);
Status CheckFields(const Json& options, std::span<const std::string_view> known);
// Of the options "set" and "unset".
Result<catalog::PropertyChange> ChangeOf(const Json& options);
// Of a parameter in the query.
Result<int64_t> WholeOf(const Call& call, std::string_view key, int64_t usual, int64_t most);
Result<std::optional<int64_t>> DurationOf(const Json& options, std::string_view key);

}  // namespace firn::api::own

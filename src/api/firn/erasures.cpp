#include "api/firn/erasures.h"

#include <ranges>

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "catalog/drops.h"
#include "engine/tokens.h"
#include "erasure/erasure_run.h"

namespace firn::api::own {
namespace {

using catalog::TableRecord;
using erasure::ErasureScope;

constexpr access::Actions kToErase =
    "firn:Erase UpdateTableMetadataLocation PutTableData GetTableData";

Result<erasure::ScopeRequest> ScopeRequestOf(const Call& call, std::string where) {
  const auto may_erase = [&call](const TableRecord& table) { return call.May(kToErase, table); };
  return erasure::ScopeRequest{call.catalog().tables,
                               call.services.replications,
                               call.services.identity.region,
                               may_erase,
                               call.view().Allows("firn:ManagePeers", {}),
                               std::move(where)};
}

Reply StartErasure(const Call& call, const Json& options, ErasureScope scope, std::string where) {
  const bool overrides = FIRN_TRY(GetOr(options, "override_locks", false));
  const bool dry_run = FIRN_TRY(GetOr(options, "dry_run", false));
  if (!scope.is_whole) call.authorizer.Note("where", engine::WithoutLiterals(where));
  call.authorizer.Note("override_locks", overrides);
  call.authorizer.Note("dry_run", dry_run);
  call.authorizer.Note("tables", ToJsonArray(scope.tables));
  const erasure::ErasureOrder order{std::move(scope), std::move(where), call.authorizer.actor(),
                                    overrides ? erasure::Locks::kOverride : erasure::Locks::kHold};
  const Services& services = call.services;
  if (dry_run) return http::JsonResponse(FIRN_TRY(services.erasures.Plan(order)));
  const tasks::Job job = FIRN_TRY(services.erasures.Start(order));
  call.authorizer.Note("job", job.id);
  return http::JsonResponse(JobJson(job), 202);
}

// The last dropped first. Fails if there is none.
Result<std::vector<TableRecord>> DropsToErase(const Call& call, const Json& options) {
  const std::optional<std::string> id = FIRN_TRY(GetOptional<std::string>(options, "id"));
  std::vector<TableRecord> tables;
  for (catalog::Drop& drop : FIRN_TRY(catalog::DropsNamed(call.catalog().tables, call.name))) {
    if (drop.record.id == id.value_or(drop.record.id)) tables.push_back(std::move(drop.record));
  }
  if (!tables.empty()) return tables;
  FIRN_TRY(call.authorizer.PermitMissing(kToErase, call.name));
  return NotFound(
      "no dropped table {} still has its files; `firn table list --dropped` shows those that do",
      call.name.ToString());
}

Reply EraseDropped(const Call& call, const Json& options) {
  if (Find(options, "where") != nullptr)
    return Invalid("--dropped erases whole tables; leave it out to erase only the rows of --where");
  const std::vector<TableRecord> tables = FIRN_TRY(DropsToErase(call, options));
  for (const TableRecord& table : tables) FIRN_TRY(call.authorizer.Permit(kToErase, table));
  call.authorizer.Note("dropped", true);
  ErasureScope scope = FIRN_TRY(erasure::ScopeOfDrops(FIRN_TRY(ScopeRequestOf(call, "")), tables));
  return StartErasure(call, options, std::move(scope), "");
}

// The live table of the path's name, or else the one that was dropped last.
Result<TableRecord> TableToEraseFrom(const Call& call) {
  Result<TableRecord> table = call.catalog().tables.Find(call.name);
  if (Is(table, ErrorKind::kNotFound)) {
    for (const catalog::Drop& drop :
         FIRN_TRY(catalog::DropsNamed(call.catalog().tables, call.name))) {
      if (!table && drop.record.kind == catalog::Kind::kTable) table = drop.record;
    }
  }
  FIRN_TRY(table ? call.authorizer.Permit(kToErase, *table)
                 : call.authorizer.PermitMissing(kToErase, call.name));
  return table;
}

Result<ErasureScope> ScopeOfPeersRequest(const Call& call, const erasure::ScopeRequest& request,
                                         const Json& json) {
  FIRN_TRY(call.authorizer.Permit("firn:HoldReplicas", call.space()));
  call.authorizer.Forget();
  erasure::ErasureTarget replica = FIRN_TRY(erasure::ErasureTargetFromJson(json));
  std::vector<std::string> ids{replica.table_id};
  ids.append_range(std::views::keys(replica.sides));
  for (const std::string& id : ids)
    FIRN_TRY(call.authorizer.PermitById(kToErase, FIRN_TRY(call.catalog().tables.FindById(id))));
  return erasure::ScopeOfReplica(request, std::move(replica));
}

}  // namespace

Reply Erase(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"where", "dropped", "id", "dry_run", "override_locks"}));
  if (FIRN_TRY(GetOr(options, "dropped", false))) return EraseDropped(call, options);
  const TableRecord table = FIRN_TRY(TableToEraseFrom(call));
  if (Find(options, "id") != nullptr) return Invalid("--id is for --dropped");
  const std::string where = FIRN_TRY(Get<std::string>(options, "where"));
  call.authorizer.NoteSnapshot(FIRN_TRY(call.catalog().tables.Load(table))->metadata.Head());
  ErasureScope scope =
      FIRN_TRY(erasure::ScopeOfTable(FIRN_TRY(ScopeRequestOf(call, where)), table));
  return StartErasure(call, options, std::move(scope), where);
}

Reply EraseInBucket(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"where", "tag", "replica", "dry_run", "override_locks"}));
  const std::string where = FIRN_TRY(Get<std::string>(options, "where"));
  const erasure::ScopeRequest request = FIRN_TRY(ScopeRequestOf(call, where));
  if (const Json* replica = Find(options, "replica"))
    return StartErasure(call, options, FIRN_TRY(ScopeOfPeersRequest(call, request, *replica)),
                        where);

  // Any table of the bucket may have the tag, and the receipt names them all.
  FIRN_TRY(call.authorizer.Permit("firn:Erase", call.space()));
  const std::string tag = FIRN_TRY(Get<std::string>(options, "tag"));
  call.authorizer.Note("tag", tag);
  return StartErasure(call, options,
                      FIRN_TRY(erasure::ScopeOfTag(request, call.space().bucket, tag)), where);
}

}  // namespace firn::api::own

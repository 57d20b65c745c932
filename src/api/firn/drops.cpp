#include "api/firn/drops.h"

#include <algorithm>

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "catalog/drops.h"
#include "catalog/reserved_names.h"
#include "maintenance/purge.h"

namespace firn::api::own {
namespace {

using catalog::Drop;

constexpr size_t kRecentDrops = 10;
// How far back to look for those, as the console asks every few seconds.
constexpr int64_t kDropsSearched = 200;

JsonObject TableOrViewJson(const Call& call, const catalog::TableRecord& record) {
  JsonObject json = TableJson(call.warehouse(), record);
  json["kind"] = record.kind == catalog::Kind::kView ? "view" : "table";
  return json;
}

Result<JsonArray> DropsJson(const Call& call, int64_t searched, size_t most) {
  JsonArray drops;
  for (const Drop& drop :
       FIRN_TRY(catalog::ListDrops(call.catalog().tables, call.space().bucket, searched))) {
    if (drops.size() == most) break;
    const catalog::TableRecord& record = drop.record;
    if (record.metadata_path.empty() || !FIRN_TRY(call.view().Sees(record))) continue;
    JsonObject json = TableOrViewJson(call, record);
    json["bucket"] = drop.bucket;
    json["dropped_at"] = FormatIsoTime(record.modified_ms);
    json["kept_until"] =
        DueJson(maintenance::PurgeTime(call.catalog().tables, record).value_or(kNever));
    json["may_undrop"] = FIRN_TRY(call.May("RenameTable", record));
    json["name_is_taken"] =
        call.catalog().tables.Find(drop.Name()).has_value() ||
        call.catalog().tables.Find(drop.Name(), catalog::Kind::kView).has_value();
    drops.emplace_back(std::move(json));
  }
  return drops;
}

// Restores what is missing of `space`, as far as the caller could make it anew.
Status PermitAndRestore(const Call& call, const Drop& drop, const catalog::NamespaceName& space) {
  const bool is_missing = Is(call.catalog().namespaces.Load(space), ErrorKind::kNotFound);
  call.authorizer.Forget();
  // Grants on a later bucket of the same name say nothing about this table.
  if (drop.HasLostBucket()) FIRN_TRY(call.authorizer.Permit("CreateTableBucket"));
  if (!is_missing) return {};
  FIRN_TRY(call.authorizer.Permit("CreateNamespace", space));
  FIRN_TRY(catalog::RestoreParents(call.catalog(), drop, space));
  call.authorizer.Finish(nullptr);
  return {};
}

}  // namespace

Result<JsonArray> AllDropsJson(const Call& call) { return DropsJson(call, INT64_MAX, SIZE_MAX); }

Result<JsonArray> RecentDropsJson(const Call& call) {
  return DropsJson(call, kDropsSearched, kRecentDrops);
}

Reply UndropTable(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"id", "namespace", "name"}));
  const std::optional<std::string> id = FIRN_TRY(GetOptional<std::string>(options, "id"));
  const std::vector<Drop> drops = FIRN_TRY(catalog::DropsNamed(call.catalog().tables, call.name));
  const auto drop = std::ranges::find_if(drops, [&](const Drop& each) {
    return !each.record.metadata_path.empty() && each.record.id == id.value_or(each.record.id);
  });
  if (drop == drops.end()) {
    FIRN_TRY(call.authorizer.PermitMissing("RenameTable", call.name));
    return NotFound(
        "no dropped table {} still has its files; `firn table list --dropped` shows those that do",
        call.name.ToString());
  }
  catalog::TableName name = call.name;
  if (Find(options, "name") != nullptr) {
    name.space.levels = FIRN_TRY(GetList(options, "namespace", As<std::string>));
    name.name = FIRN_TRY(Get<std::string>(options, "name"));
    FIRN_TRY(catalog::CheckName(name));
  }
  FIRN_TRY(call.authorizer.Permit("RenameTable", drop->record));
  FIRN_TRY(call.authorizer.PermitMove(drop->record, name));
  FIRN_TRY(PermitAndRestore(call, *drop, name.space));

  // A table's commit writes its own audit record, and a view has no commit.
  const bool is_view = drop->record.kind == catalog::Kind::kView;
  call.authorizer.Forget();
  if (is_view) FIRN_TRY(call.authorizer.PermitCreate(name, {}, false));
  const Status back = catalog::Undrop(call.catalog(), *drop, name, call.authorizer.actor());
  if (Is(back, ErrorKind::kAlreadyExists))
    return Invalid("{}; bring it back under another name with --as", back.error());
  if (Is(back, ErrorKind::kInvalid) && back.error().code != catalog::kReservedName)
    return Within("the table is no longer whole, as files of it are gone", back.error());
  FIRN_TRY(back);

  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.FindById(drop->record.id));
  if (is_view) return http::JsonResponse(TableOrViewJson(call, record));
  const catalog::TablePtr table = FIRN_TRY(call.catalog().tables.Load(record));
  return http::JsonResponse(FIRN_TRY(DescriptionJson(call, record, *table)));
}

}  // namespace firn::api::own

#include <ranges>

#include "api/iceberg_rest/handlers.h"
#include "base/text.h"

namespace firn::api::iceberg_rest {
namespace {

using catalog::NamespaceName;

http::Response Described(const NamespaceName& name, const Properties& properties) {
  return http::JsonResponse(
      JsonObject{{"namespace", ToJsonArray(name.levels)}, {"properties", ToJson(properties)}});
}

}  // namespace

Reply ListNamespaces(const Call& call) {
  const std::string_view given = call.request.query.Get("parent");
  auto parent = NamespaceName::FromJoined(call.space().bucket, given);
  // PyIceberg 0.12 encodes the parent twice.
  if (given.contains('%') && call.request.headers.Get("user-agent").starts_with("PyIceberg")) {
    auto meant =
        NamespaceName::FromJoined(parent.bucket, PercentDecode(given, Plus::kLiteral).value_or(""));
    if (call.catalog().namespaces.Load(meant)) parent = std::move(meant);
  }
  const catalog::Page page = FIRN_TRY(PageOf(call));
  FIRN_TRY(call.authorizer.Permit("ListNamespaces", parent));
  const auto names = FIRN_TRY(call.view().NamespacesIn(parent, page));
  return PageResponse(
      "namespaces",
      ToJsonArray(names, [](const auto& each) { return ToJsonArray(each.name.levels); }), page,
      names.empty() ? "" : names.back().name.Joined());
}

Reply CreateNamespace(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  NamespaceName name = call.space();
  name.levels = FIRN_TRY(GetList(body, "namespace", As<std::string>));
  const Properties properties = FIRN_TRY(GetOr<Properties>(body, "properties", {}));
  FIRN_TRY(call.authorizer.PermitCreate(name));
  FIRN_TRY(call.catalog().namespaces.Create(name, properties));
  return Described(name, properties);
}

Reply LoadNamespace(const Call& call) {
  Properties properties = FIRN_TRY(call.catalog().namespaces.Load(call.space())).properties;
  // Trino creates no table in a namespace without one.
  properties.emplace("location", call.warehouse().Uri("tables"));
  return Described(call.space(), properties);
}

Reply NamespaceExists(const Call& call) {
  FIRN_TRY(call.catalog().namespaces.Load(call.space()));
  return NoContent();
}

Reply DropNamespace(const Call& call) {
  FIRN_TRY(call.catalog().namespaces.Drop(call.space()));
  return NoContent();
}

Reply UpdateNamespace(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  if (!body.is_object()) return Invalid("the body must be an object with updates and removals");
  const Properties updates = FIRN_TRY(GetOr<Properties>(body, "updates", {}));
  const auto removals = FIRN_TRY(GetOptionalList(body, "removals", As<std::string>));
  for (const std::string& key : removals) {
    if (!updates.contains(key)) continue;
    return Coded("UnprocessableEntity", Invalid("property '{}' is both set and removed", key));
  }
  if (std::ranges::any_of(std::views::keys(updates), table::IsInherited) ||
      std::ranges::any_of(removals, table::IsInherited))
    FIRN_TRY(call.authorizer.Permit("PutTableBucketMaintenanceConfiguration", call.space()));
  const Properties before =
      FIRN_TRY(call.catalog().namespaces.Update(call.space(), updates, removals));
  call.authorizer.Note("set", ToJsonArray(updates, [](const auto& pair) { return pair.first; }));
  call.authorizer.Note("unset", ToJsonArray(removals));
  JsonArray removed;
  JsonArray missing;
  for (const std::string& key : removals)
    (before.contains(key) ? removed : missing).emplace_back(key);
  return http::JsonResponse(
      JsonObject{{"updated", ToJsonArray(updates, [](const auto& pair) { return pair.first; })},
                 {"removed", std::move(removed)},
                 {"missing", std::move(missing)}});
}

}  // namespace firn::api::iceberg_rest

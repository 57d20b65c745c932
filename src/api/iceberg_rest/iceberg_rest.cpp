#include "api/iceberg_rest/iceberg_rest.h"

#include "api/iceberg_rest/handlers.h"

namespace firn::api::iceberg_rest {
namespace {

Reply Config(const Call& call);

template <Handler Run, Handler Again = nullptr>
Reply Once(const Call& call) {
  return RunOnce(call, Run, Again);
}

constexpr Route kCatalogRoutes[] = {
    {"GET", "/config", kAnyone, Config},
    {"GET", "/{prefix}/namespaces", kAsks, ListNamespaces},
    {"POST", "/{prefix}/namespaces", kAsks, Once<CreateNamespace>},
    {"POST", "/{prefix}/tables/rename", kAsks, Once<RenameTable>},
    {"POST", "/{prefix}/transactions/commit", kAsks, Once<CommitTransaction, CommitTransaction>},
    {"POST", "/{prefix}/views/rename", kAsks, Once<RenameView>},
};

constexpr Route kTableRoutes[] = {
    {"GET", "", OnTable(access::kToRead), LoadTable},
    {"HEAD", "", OnTable("GetTable"), TableExists},
    {"POST", "", OnTable(access::kToWrite), Once<CommitTable, CommitTable>},
    {"DELETE", "", OnTable("DeleteTable"), Once<DropTable>},
    {"POST", "/unregister", OnTable("DeleteTable GetTableData"), Once<UnregisterTable>},
    {"GET", "/credentials", kAsks, LoadCredentials},
    {"POST", "/sign", kAsks, SignRequest},
    {"POST", "/metrics", OnTable("firn:Inspect"), ReportMetrics},
    {"POST", "/plan", OnTable(access::kToRead), PlanScan},
    {"GET", "/plan/{plan-id}", OnTable(access::kToRead), FetchPlan},
    {"DELETE", "/plan/{plan-id}", OnTable("firn:Inspect"), CancelPlan},
    {"POST", "/tasks", OnTable(access::kToRead), FetchTasks},
};

constexpr Route kNamespaceRoutes[] = {
    {"GET", "", OnSpace("GetNamespace"), LoadNamespace},
    {"HEAD", "", OnSpace("GetNamespace"), NamespaceExists},
    {"DELETE", "", OnSpace("DeleteNamespace"), Once<DropNamespace>},
    {"POST", "/properties", OnSpace("firn:UpdateNamespace"), Once<UpdateNamespace>},
    {"GET", "/tables", OnSpace("ListTables"), ListTables},
    {"POST", "/tables", kAsks, Once<CreateTable, CreateTableAgain>},
    {"POST", "/register", kAsks, Once<RegisterTable, CreateTableAgain>},
    {"GET", "/views", OnSpace("ListTables"), ListViews},
    {"POST", "/views", kAsks, Once<CreateView, CreateViewAgain>},
    {"POST", "/register-view", kAsks, Once<RegisterView, CreateViewAgain>},
    {"GET", "/views/{view}", OnView("firn:ReadRows"), LoadView},
    {"HEAD", "/views/{view}", OnView("GetTable"), ViewExists},
    {"POST", "/views/{view}", OnView(access::kToWrite), Once<ReplaceView>},
    {"DELETE", "/views/{view}", OnView("DeleteTable"), Once<DropView>},
};

const Api kApi("iceberg", kRoot,
               {
                   {"/v1", kCatalogRoutes},
                   {"/v1/{prefix}/namespaces/{namespace}/tables/{table}", kTableRoutes},
                   {"/v1/{prefix}/namespaces/{namespace}", kNamespaceRoutes},
               });
constexpr std::string_view kTokens = "/v1/oauth/tokens";
constexpr std::string_view kRevoke = "/v1/oauth/revoke";

Reply Config(const Call& call) {
  const std::string bucket =
      FIRN_TRY(call.catalog().buckets.Find(call.request.query.Get("warehouse"))).name;
  JsonArray endpoints;
  for (const auto& [pattern, route] : std::span(kApi.endpoints).subspan(1)) {
    endpoints.emplace_back(fmt::format("{} {}", route->method, pattern));
  }
  return http::JsonResponse(
      JsonObject{{"defaults", JsonObject()},
                 {"overrides", JsonObject{{"prefix", bucket}}},
                 {"endpoints", std::move(endpoints)},
                 {"idempotency-key-lifetime", fmt::format("PT{}M", catalog::kIdempotencyMinutes)}});
}

}  // namespace

Result<catalog::Page> PageOf(const Call& call) {
  catalog::Page page;
  const std::optional<std::string> after = FromBase64Url(call.request.query.Get("pageToken"));
  if (!after)
    return Invalid("the pageToken is not one that this server gave; start again without it");
  page.after = *after;
  if (const auto size = call.request.query.Find("pageSize")) {
    page.limit = ParseInt(*size).value_or(0);
    if (page.limit < 1) return Invalid("pageSize must be a number above 0, not '{}'", *size);
  }
  return page;
}

http::Response PageResponse(std::string_view key, JsonArray items, const catalog::Page& page,
                            std::string_view last) {
  JsonObject reply;
  if (std::ssize(items) == page.limit) reply["next-page-token"] = Base64Url(last);
  reply[key] = std::move(items);
  return http::JsonResponse(reply);
}

http::Response Handle(const Services& services, const http::Request& request) {
  const std::string_view path = std::string_view(request.path).substr(kRoot.size());
  if (request.method == "POST" && path == kTokens) return IssueToken(services, request);
  if (request.method == "POST" && path == kRevoke) return RevokeToken(services, request);
  return Dispatch(services, kApi, request, path);
}

void AddRoutes(JsonArray& routes) {
  for (const std::string_view path : {kTokens, kRevoke}) {
    routes.emplace_back(JsonObject{
        {"door", kApi.protocol}, {"method", "POST"}, {"path", fmt::format("{}{}", kRoot, path)}});
  }
  kApi.AddTo(routes);
}

}  // namespace firn::api::iceberg_rest

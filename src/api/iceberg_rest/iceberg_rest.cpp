#include "api/iceberg_rest/iceberg_rest.h"

#include "api/iceberg_rest/handlers.h"

namespace firn::api::iceberg_rest {
namespace {

Reply Config(const Call& call);

template <Handler Run, Handler Again = nullptr>
Reply Once(const Call& call) {
  return RunOnce(call, Run, Again);
}

constexpr Route kRoutes[] = {
    {"GET", "/v1/config", Config},
    {"GET", "/v1/{prefix}/namespaces", ListNamespaces},
    {"POST", "/v1/{prefix}/namespaces", Once<CreateNamespace>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}", LoadNamespace},
    {"HEAD", "/v1/{prefix}/namespaces/{namespace}", NamespaceExists},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}", Once<DropNamespace>},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/properties", Once<UpdateNamespace>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/tables", ListTables},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables", Once<CreateTable, CreateTableAgain>},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/register", Once<RegisterTable, CreateTableAgain>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/tables/{table}", LoadTable},
    {"HEAD", "/v1/{prefix}/namespaces/{namespace}/tables/{table}", TableExists},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}", Once<CommitTable, CommitTable>},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}/tables/{table}", Once<DropTable>},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/unregister",
     Once<UnregisterTable>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials", LoadCredentials},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/sign", SignRequest},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics", ReportMetrics},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan", PlanScan},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}", FetchPlan},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}", CancelPlan},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/tables/{table}/tasks", FetchTasks},
    {"POST", "/v1/{prefix}/tables/rename", Once<RenameTable>},
    {"POST", "/v1/{prefix}/transactions/commit", Once<CommitTransaction, CommitTransaction>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/views", ListViews},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/views", Once<CreateView, CreateViewAgain>},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/register-view",
     Once<RegisterView, CreateViewAgain>},
    {"GET", "/v1/{prefix}/namespaces/{namespace}/views/{view}", LoadView},
    {"HEAD", "/v1/{prefix}/namespaces/{namespace}/views/{view}", ViewExists},
    {"POST", "/v1/{prefix}/namespaces/{namespace}/views/{view}", Once<ReplaceView>},
    {"DELETE", "/v1/{prefix}/namespaces/{namespace}/views/{view}", Once<DropView>},
    {"POST", "/v1/{prefix}/views/rename", Once<RenameView>},
};

Reply Config(const Call& call) {
  const std::string bucket =
      FIRN_TRY(call.catalog().buckets.Find(call.request.query.Get("warehouse"))).name;
  JsonArray endpoints;
  for (const Route& route : std::span(kRoutes).subspan(1)) {
    endpoints.emplace_back(fmt::format("{} {}", route.method, route.pattern));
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
  if (request.method == "POST" && path == "/v1/oauth/tokens") return IssueToken(services, request);
  return Dispatch(services, kRoutes, request, path);
}

}  // namespace firn::api::iceberg_rest

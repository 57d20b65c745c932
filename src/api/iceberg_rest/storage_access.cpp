#include "access/sigv4.h"
#include "api/direct_s3.h"
#include "api/iceberg_rest/handlers.h"
#include "api/iceberg_rest/iceberg_rest.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/files/links.h"

namespace firn::api::iceberg_rest {
namespace {

using catalog::TableName;

// Relative to the catalog's URI.
std::string PathOf(const TableName& name, std::string_view action) {
  return fmt::format("v1/{}/namespaces/{}/tables/{}/{}", name.space.bucket,
                     PercentEncode(name.space.Joined()), PercentEncode(name.name), action);
}

// Without a slash after the endpoint, ClickHouse looks for the metadata file in the wrong place.
const char* SlashFor(const Call& call) {
  return call.request.headers.Get("user-agent").contains("ClickHouse") ? "/" : "";
}

JsonObject EndpointConfig(const Call& call) {
  const std::string& region = call.services.identity.region;
  return {{"s3.endpoint", call.services.UrlFor(call.request) + SlashFor(call)},
          {"s3.path-style-access", "true"},
          {"s3.region", region},
          {"client.region", region}};
}

std::string CatalogUri(const Call& call) {
  return call.services.UrlFor(call.request).append(kRoot);
}

JsonObject WithKeys(const table::TableFiles& files, JsonObject config,
                    const storage::StoreKeys& keys, const std::string& refresh_uri) {
  config["s3.access-key-id"] = keys.access_key;
  config["s3.secret-access-key"] = keys.secret_key;
  config["s3.session-token"] = keys.session_token;
  config["s3.session-token-expires-at-ms"] = std::to_string(keys.expires_ms);
  config["client.refresh-credentials-endpoint"] = refresh_uri;
  JsonArray credentials;
  credentials.emplace_back(JsonObject{{"prefix", files.Location()}, {"config", config}});
  return {{"config", std::move(config)}, {"storage-credentials", std::move(credentials)}};
}

bool HasRole(const Call& call) {
  return call.services.direct != nullptr && call.services.direct->HasRole();
}

JsonObject WithOwnKeys(const Call& call, const TableName& name, const table::TableFiles& files) {
  const Services& services = call.services;
  const access::VendedKeys vended = services.keyring.Vend(call.principal(), files.table_id(),
                                                          services.identity.vended_key_lifetime_ms);
  // A client that renews its keys keeps its endpoint, so it must get the same kind.
  return WithKeys(
      files, EndpointConfig(call),
      {vended.keys.access_key, vended.keys.secret_key, vended.session_token, vended.expires_ms},
      CatalogUri(call) + '/' +
          PathOf(name, HasRole(call) ? "credentials?through=firn" : "credentials"));
}

// The store's own, where the table allows that.
Result<JsonObject> WithBestKeys(const Call& call, const TableName& name,
                                const table::TableFiles& files) {
  if (!HasRole(call)) return WithOwnKeys(call, name, files);
  const DirectS3& direct = *call.services.direct;
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.FindById(files.table_id()));
  if (!FIRN_TRY(direct.Covers(record))) return WithOwnKeys(call, name, files);
  authz::VisibleCatalog& view = call.view();
  const access::Resource resource = FIRN_TRY(view.Resolve(record));
  // The store will not ask again, as firn's own endpoint does.
  if (!view.Allows("GetTableData", resource)) return WithOwnKeys(call, name, files);
  const bool writes = !record.IsReplica() && view.Allows("PutTableData", resource) &&
                      call.database().CheckWritable();
  JsonObject config = EndpointConfig(call);
  config["s3.endpoint"] = direct.url() + SlashFor(call);
  config["s3.region"] = config["client.region"] = direct.region();
  return WithKeys(files, std::move(config),
                  FIRN_TRY(direct.KeysFor(call.principal(), record.id, writes)),
                  CatalogUri(call) + '/' + PathOf(name, "credentials"));
}

// For a table that was imported in place. Its files on S3 pass through firn like the others.
JsonObject WithLinks(const Call& call, const table::TableFiles& files, JsonObject access) {
  std::set<std::string> buckets;
  for (const std::string& link :
       catalog::FoldersOf(call.database(), files.table_id(), catalog::kLinkKind).value_or({})) {
    if (link.starts_with("file:")) {
      access["config"].as_object()["io-impl"] = "org.apache.iceberg.io.ResolvingFileIO";
    } else {
      buckets.insert(link.substr(0, link.find('/', link.find("//") + 2) + 1));
    }
  }
  if (Json* credentials = access.if_contains("storage-credentials")) {
    for (const std::string& bucket : buckets) {
      Json more = credentials->at(0);
      more.at("prefix") = bucket;
      credentials->as_array().push_back(std::move(more));
    }
  }
  return access;
}

// Each generation of clients has its own names for these.
JsonObject WithSigner(const Call& call, const TableName& name) {
  JsonObject config = EndpointConfig(call);
  config["s3.remote-signing-enabled"] = "true";
  config["s3.signer"] = "S3V4RestSigner";
  config["py-io-impl"] = "pyiceberg.io.fsspec.FsspecFileIO";
  for (const std::string start : {"s3.signer.", "signer."}) {
    config[start + "uri"] = CatalogUri(call);
    config[start + "endpoint"] = PathOf(name, "sign");
  }
  return {{"config", std::move(config)}, {"remote-signing-config", JsonObject()}};
}

// The table of the path's name whose folder `text` mentions. It may be staged, or just dropped.
Result<catalog::TableRecord> TableMentioned(const Call& call, std::string_view text,
                                            access::Actions actions) {
  const std::string folder = call.warehouse().prefix + "tables/";
  const size_t at = text.find(folder);
  if (at == std::string_view::npos) return call.authorizer.Find(actions, call.name);
  auto record = call.catalog().tables.FindById(text.substr(at + folder.size(), 36));
  if (!Is(record, ErrorKind::kNotFound) && FIRN_TRY(record).name == call.name) {
    FIRN_TRY(call.authorizer.Permit(actions, *record));
    return record;
  }
  return call.authorizer.Refuse(
      actions, record.value_or(catalog::TableRecord()),
      fmt::format("the request is for a file outside {}; ask that file's own table to sign it",
                  call.name.ToString()));
}

JsonObject AccessToFolder(const Call& call, const TableName& name, const table::TableFiles& files) {
  const std::string_view wanted = call.request.headers.Get("x-iceberg-access-delegation");
  const bool prefers_signing = call.services.direct != nullptr && !HasRole(call);
  // Java can sign, but does not say so unless it is told to.
  const bool is_java = call.request.headers.Get("x-client-version").starts_with("Apache Iceberg");
  if ((prefers_signing && wanted.empty() && is_java) ||
      (wanted.contains("remote-signing") &&
       (prefers_signing || !wanted.contains("vended-credentials"))))
    return WithSigner(call, name);
  Result<JsonObject> best = WithBestKeys(call, name, files);
  if (best) return *std::move(best);
  Log(LogLevel::kWarning, "{}; the client goes through firn instead", best.error().message);
  return WithOwnKeys(call, name, files);
}

}  // namespace

JsonObject StorageAccess(const Call& call, const TableName& name,
                         const catalog::TableVersion& table) {
  JsonObject access = AccessToFolder(call, name, table.files);
  // Only an imported table is worth a look at the database.
  if (!table.metadata.properties.contains(catalog::kInPlaceProperty)) return access;
  return WithLinks(call, table.files, std::move(access));
}

Reply LoadCredentials(const Call& call) {
  Result<catalog::TableRecord> record = call.catalog().tables.Find(call.name);
  // A long CREATE TABLE AS needs fresh keys before its table exists.
  if (Is(record, ErrorKind::kNotFound)) {
    for (const auto& staged : FIRN_TRY(call.catalog().tables.ListBucket(
             call.space().bucket, {.prefix = call.name.name}, catalog::TableState::kStaged))) {
      if (!record && staged.name == call.name) record = staged;
    }
  }
  FIRN_TRY(record ? call.authorizer.Permit("GetTableData", *record)
                  : call.authorizer.PermitMissing("GetTableData", call.name));
  const table::TableFiles files(call.warehouse(), FIRN_TRY(record).id);
  JsonObject reply = call.request.query.Has("through")
                         ? WithOwnKeys(call, call.name, files)
                         : FIRN_TRY(WithBestKeys(call, call.name, files));
  reply.erase("config");
  return http::JsonResponse(reply);
}

Reply SignRequest(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  if (FIRN_TRY(GetOr<std::string>(body, "provider", "s3")) != "s3")
    return Invalid("firn signs only for the provider s3");
  const std::string uri = FIRN_TRY(Get<std::string>(body, "uri"));
  std::string_view rest = uri;
  if (!Consume(rest, "http://") && !Consume(rest, "https://"))
    return Invalid("'uri' must start with http:// or https://");
  const auto [host, target] = Cut(rest, '/');
  const auto [path, query] = Cut(target, '?');

  http::Request request{FIRN_TRY(Get<std::string>(body, "method")), fmt::format("/{}", path)};
  request.query = FIRN_TRY(http::ParseQuery(query));
  const JsonObject* headers = FIRN_TRY(Member(body, "headers"))->if_object();
  if (headers == nullptr) return Invalid("'headers' must be an object");
  for (const auto& header : *headers) {
    for (const std::string& value :
         FIRN_TRY(GetList(body.at("headers"), header.key(), As<std::string>))) {
      request.headers.Add(Lower(header.key()), value);
    }
  }
  const std::string mentions = FIRN_TRY(PercentDecode(target, Plus::kLiteral)) +
                               FIRN_TRY(GetOr<std::string>(body, "body", ""));
  const bool reads = request.method == "GET" || request.method == "HEAD";
  const catalog::TableRecord record = FIRN_TRY(
      TableMentioned(call, mentions, reads ? access::Actions("GetTableData") : "PutTableData"));
  std::optional<SignedRequest> signed_request;
  if (call.services.direct != nullptr)
    signed_request = FIRN_TRY(call.services.direct->Sign(request, record));
  if (!signed_request) {
    // Keys for this table alone, so the S3 endpoint decides what the signature may do.
    if (!request.headers.Has("host")) request.headers.Add("host", host);
    const access::Keyring& keyring = call.services.keyring;
    const std::string region = PercentEncode(FIRN_TRY(Get<std::string>(body, "region")));
    signed_request = {
        uri, access::SignForS3(std::move(request),
                               keyring.Vend(call.principal(), record.id, access::kMaxClockSkewMs),
                               region, keyring.clock().NowMs())};
  }
  JsonObject added;
  for (const auto& [name, value] : signed_request->headers.items())
    added[name].emplace_array().emplace_back(value);
  http::Response response =
      http::JsonResponse(JsonObject{{"uri", signed_request->uri}, {"headers", std::move(added)}});
  response.headers.Add("Cache-Control", "no-cache");
  return response;
}

}  // namespace firn::api::iceberg_rest

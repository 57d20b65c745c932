#include <algorithm>

#include "api/iceberg_rest/handlers.h"
#include "api/iceberg_rest/iceberg_rest.h"
#include "base/digest.h"

namespace firn::api::iceberg_rest {
namespace {

using catalog::TableName;
using catalog::TablePtr;

// Fresh keys for the table's folder, and how to reach it.
JsonObject StorageConfig(const Call& call, const TableName& name, const std::string& table_id) {
  const Services& services = call.services;
  const access::VendedKeys vended =
      services.keyring.Vend(call.principal, table_id, services.vended_key_lifetime_ms);
  const std::string url = services.UrlFor(call.request);
  return {
      {"s3.endpoint", url},
      {"s3.path-style-access", "true"},
      {"s3.region", kRegion},
      {"client.region", kRegion},
      {"s3.access-key-id", vended.keys.access_key},
      {"s3.secret-access-key", vended.keys.secret_key},
      {"s3.session-token", vended.session_token},
      {"s3.session-token-expires-at-ms", std::to_string(vended.expires_ms)},
      {"client.refresh-credentials-endpoint",
       fmt::format("{}{}/v1/{}/namespaces/{}/tables/{}/credentials", url, kRoot, name.space.bucket,
                   PercentEncode(name.space.Joined()), PercentEncode(name.name))}};
}

JsonArray Credentials(const table::TableFiles& files, const JsonObject& config) {
  JsonArray credentials;
  credentials.emplace_back(JsonObject{{"prefix", files.Location()}, {"config", config}});
  return credentials;
}

// The metadata is spliced in as text, since it can be large and is encoded already.
http::Response WithMetadata(JsonObject reply, const catalog::TableVersion& table) {
  if (!table.metadata_location.empty()) reply["metadata-location"] = table.metadata_location;
  std::string text = Serialize(reply);
  text.pop_back();
  text.reserve(text.size() + table.json.size() + 16);
  text.append(R"(,"metadata":)").append(table.json) += '}';
  return http::JsonTextResponse(std::move(text));
}

http::Response Loaded(const Call& call, const TableName& name, const catalog::TableVersion& table) {
  const JsonObject config = StorageConfig(call, name, table.files.table_id());
  return WithMetadata(
      {{"config", config}, {"storage-credentials", Credentials(table.files, config)}}, table);
}

Result<TableName> NameFromJson(const Call& call, const Json& body, std::string_view key) {
  const Json& json = *FIRN_TRY(Member(body, key));
  TableName name{{call.space().bucket}};
  name.space.levels = FIRN_TRY(GetList(json, "namespace", As<std::string>));
  name.name = FIRN_TRY(Get<std::string>(json, "name"));
  return name;
}

Result<catalog::CommitRequest> CommitFromJson(const Json& json) {
  catalog::CommitRequest request;
  request.requirements =
      FIRN_TRY(GetOptionalList(json, "requirements", iceberg::RequirementFromJson));
  request.updates = FIRN_TRY(GetList(json, "updates", iceberg::UpdateFromJson));
  // A snapshot's id is used once, so the same request again can only be a resend.
  if (std::ranges::any_of(request.updates, [](const iceberg::Update& update) {
        return std::holds_alternative<iceberg::AddSnapshot>(update);
      })) {
    request.receipt = Sha256Hex(Serialize(*Find(json, "updates")));
  }
  return request;
}

}  // namespace

Reply ListTables(const Call& call) {
  const catalog::Page page = FIRN_TRY(PageOf(call));
  const auto records = FIRN_TRY(call.catalog().tables.List(call.space(), page));
  JsonArray names = ToJsonArray(records, [](const catalog::TableRecord& record) {
    return JsonObject{{"namespace", ToJsonArray(record.name.space.levels)},
                      {"name", record.name.name}};
  });
  return PageResponse("identifiers", std::move(names), page,
                      records.empty() ? "" : records.back().name.name);
}

// A requested location is not used: each table has a folder of its own, which the reply names.
Reply CreateTable(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  TableName name = call.name;
  name.name = FIRN_TRY(Get<std::string>(body, "name"));
  iceberg::TableDefinition definition;
  definition.schema = FIRN_TRY(Get(body, "schema", iceberg::SchemaFromJson));
  definition.properties = FIRN_TRY(GetOr<Properties>(body, "properties", {}));
  if (Find(body, "partition-spec") != nullptr) {
    definition.spec = FIRN_TRY(Get(body, "partition-spec", iceberg::SpecFromJson));
  }
  if (Find(body, "write-order") != nullptr) {
    definition.order = FIRN_TRY(Get(body, "write-order", iceberg::SortOrderFromJson));
  }
  catalog::Committer& committer = call.catalog().committer;
  const bool staged = FIRN_TRY(GetOr(body, "stage-create", false));
  const TablePtr table = FIRN_TRY(staged ? committer.StageCreate(name, std::move(definition))
                                         : committer.Create(name, std::move(definition)));
  return Loaded(call, name, *table);
}

Reply LoadTable(const Call& call) {
  const catalog::Tables& tables = call.catalog().tables;
  return Loaded(call, call.name, *FIRN_TRY(tables.Load(FIRN_TRY(tables.Find(call.name)))));
}

Reply TableExists(const Call& call) {
  FIRN_TRY(call.catalog().tables.Find(call.name));
  return NoContent();
}

Reply LoadCredentials(const Call& call) {
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.Find(call.name));
  const table::TableFiles files(call.catalog().context.warehouse, record.id);
  return http::JsonResponse(JsonObject{
      {"storage-credentials", Credentials(files, StorageConfig(call, call.name, record.id))}});
}

Reply CommitTable(const Call& call) {
  catalog::CommitRequest request = FIRN_TRY(CommitFromJson(FIRN_TRY(ParseJson(call.body))));
  const Result<TablePtr> table = call.catalog().committer.Commit(call.name, std::move(request));
  if (Is(table, ErrorKind::kAlreadyExists))
    return Conflict("Requirement failed: table already exists");
  return WithMetadata({}, *FIRN_TRY(table));
}

Reply DropTable(const Call& call) {
  const std::string purge = Lower(call.request.query.Find("purgeRequested").value_or("false"));
  if (purge != "true" && purge != "false") return Invalid("purgeRequested must be true or false");
  FIRN_TRY(call.catalog().tables.Drop(call.name, purge == "true"));
  return NoContent();
}

Reply RenameTable(const Call& call) {
  const Json body = FIRN_TRY(ParseJson(call.body));
  const TableName from = FIRN_TRY(NameFromJson(call, body, "source"));
  const TableName to = FIRN_TRY(NameFromJson(call, body, "destination"));
  FIRN_TRY(call.catalog().tables.Rename(from, to));
  return NoContent();
}

}  // namespace firn::api::iceberg_rest

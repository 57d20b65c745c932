#include "api/engine_load.h"
#include "api/s3tables/call.h"
#include "base/digest.h"

namespace firn::api::s3tables {
namespace {

using catalog::IfChanged;
using catalog::TableRecord;

// As at AWS, it depends only on the table and its metadata location.
std::string TokenOf(const TableRecord& table) {
  return Sha256Hex(table.id + table.metadata_path).substr(0, 20);
}

Result<IfChanged> CheckToken(const Call& call, const TableRecord& table) {
  if (!call.Has("versionToken")) return IfChanged::kProceed;
  if (FIRN_TRY(call.Text("versionToken")) == TokenOf(table)) return IfChanged::kFail;
  return Conflict("the versionToken is not the table's current one; get the table again");
}

JsonObject Locations(const Call& call, const TableRecord& table) {
  const table::TableFiles files(call.warehouse(), table.id);
  JsonObject json{{"versionToken", TokenOf(table)}, {"warehouseLocation", files.Location()}};
  if (!table.metadata_path.empty()) json["metadataLocation"] = files.Uri(table.metadata_path);
  return json;
}

JsonObject Summary(const Call& call, const TableRecord& table, const std::string& bucket_id,
                   const std::string& namespace_id) {
  JsonObject json{{"name", table.name.name},
                  {"namespace", ToJsonArray(table.name.space.levels)},
                  {"type", "customer"},
                  {"tableARN", call.ArnOf(table)},
                  {"createdAt", FormatIsoTime(table.created_ms)},
                  {"modifiedAt", FormatIsoTime(table.modified_ms)},
                  {"namespaceId", namespace_id},
                  {"tableBucketId", bucket_id}};
  if (table.IsReplica() && !table.IsFollower())
    json["managedByService"] = "replication.s3tables.amazonaws.com";
  return json;
}

// The simple form: primitive types, with ids that may be left out.
Result<iceberg::Schema> SimpleSchema(const Json& json) {
  int32_t position = 0;
  const auto decode = [&](const Json& each) -> Result<iceberg::Field> {
    iceberg::Field field;
    field.id = FIRN_TRY(GetOr(each, "id", ++position));
    field.name = FIRN_TRY(Get<std::string>(each, "name"));
    field.type = FIRN_TRY(iceberg::ParsePrimitiveType(FIRN_TRY(Get<std::string>(each, "type"))));
    field.required = FIRN_TRY(GetOr(each, "required", false));
    return field;
  };
  return iceberg::Schema{0, FIRN_TRY(GetList(json, "fields", decode))};
}

Result<iceberg::TableDefinition> DefinitionFromJson(const Json& json) {
  const bool simple = Find(json, "schema") != nullptr;
  if (simple == (Find(json, "schemaV2") != nullptr))
    return Invalid("give either schema or schemaV2");
  iceberg::TableDefinition definition;
  definition.schema = FIRN_TRY(simple ? Get(json, "schema", SimpleSchema)
                                      : Get(json, "schemaV2", iceberg::SchemaFromJson));
  definition.properties = FIRN_TRY(GetOr<Properties>(json, "properties", {}));
  if (Find(json, "partitionSpec") != nullptr)
    definition.spec = FIRN_TRY(Get(json, "partitionSpec", iceberg::SpecFromJson));
  if (Find(json, "writeOrder") != nullptr)
    definition.order = FIRN_TRY(Get(json, "writeOrder", iceberg::SortOrderFromJson));
  return definition;
}

// As at AWS, each setting that comes with a new table needs its own action too.
Status PermitCreate(const Call& call, const catalog::TableName& name) {
  FIRN_TRY(call.authorizer.PermitCreate(name, call.Conditions(), call.Has("metadata")));
  constexpr std::pair<std::string_view, access::Actions> kSettings[] = {
      {"tags", "TagResource"},
      {"encryptionConfiguration", "PutTableEncryption"},
      {"storageClassConfiguration", "PutTableStorageClass"}};
  for (const auto& [key, action] : kSettings) {
    if (call.Has(key) && call.input.at(key) != JsonObject())
      FIRN_TRY(call.authorizer.Permit(action, TableRecord{.name = name}, call.Conditions()));
  }
  return {};
}

}  // namespace

Reply CreateTable(const Call& call) {
  if (FIRN_TRY(call.Text("format")) != "ICEBERG") return Invalid("format must be ICEBERG");
  const Properties tags = FIRN_TRY(TagsOf(call));
  catalog::TableName name;
  name.name = FIRN_TRY(call.Text("name"));
  FIRN_TRY(CheckTableName(name.name));
  name.space.bucket = FIRN_TRY(call.Bucket()).name;
  name.space.levels.push_back(FIRN_TRY(call.Text("namespace")));
  FIRN_TRY(PermitCreate(call, name));
  FIRN_TRY(call.Namespace());
  const catalog::Traits traits = FIRN_TRY(TraitsOf(call));
  std::string id;
  if (const Json* metadata = Find(call.input, "metadata")) {
    id = FIRN_TRY(call.catalog().committer.Create(
                      name, FIRN_TRY(Get(*metadata, "iceberg", DefinitionFromJson)),
                      call.authorizer.AsAuthor().actor, traits))
             ->files.table_id();
  } else {
    id = FIRN_TRY(call.catalog().tables.Reserve(name, call.context().ids.Uuid(),
                                                catalog::TableState::kLive, catalog::Kind::kTable,
                                                traits))
             .id;
  }
  const TableRecord table = FIRN_TRY(call.catalog().tables.FindById(id));
  if (!tags.empty()) {
    FIRN_TRY(call.authorizer.Permit("TagResource", table, call.Conditions()));
    FIRN_TRY(call.catalog().attributes.ChangeTags(id, {tags}));
  }
  return http::JsonResponse(
      JsonObject{{"tableARN", call.ArnOf(table)}, {"versionToken", TokenOf(table)}});
}

Reply GetTable(const Call& call) {
  const TableRecord table = *call.table;
  const std::string bucket_id = FIRN_TRY(call.catalog().buckets.Find(table.name.space.bucket)).id;
  JsonObject json = Summary(call, table, bucket_id,
                            FIRN_TRY(call.catalog().namespaces.Load(table.name.space)).id);
  for (const auto& field : Locations(call, table)) json.insert(field);
  authz::VisibleCatalog& view = call.view();
  const access::Decision shows_files =
      access::Authorize(view.rights(), access::kToRead.first(), FIRN_TRY(view.Resolve(table)));
  if (shows_files.ground == access::Decision::Ground::kLimited) json.erase("metadataLocation");
  for (const char* key : {"createdBy", "modifiedBy", "ownerAccountId"})
    json[key] = call.services.identity.account;
  if (table.IsReplica() && !table.IsFollower()) {
    json["managedTableInformation"]
        .emplace_object()["replicationInformation"]
        .emplace_object()["sourceTableARN"] = table.source;
  }
  json["format"] = "ICEBERG";
  return http::JsonResponse(json);
}

Reply ListTables(const Call& call) {
  const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
  const catalog::Page page = FIRN_TRY(call.PageOf("maxTables"));
  authz::VisibleCatalog& view = call.view();
  const bool in_one = call.Has("namespace");
  const auto records = FIRN_TRY(in_one ? view.TablesIn(FIRN_TRY(call.Namespace()).name, page)
                                       : view.TablesOfBucket(bucket.name, page));
  JsonArray items;
  std::vector<std::string> keys;
  catalog::NamespaceRecord space;
  for (const TableRecord& table : records) {
    if (space.name != table.name.space)
      space = FIRN_TRY(call.catalog().namespaces.Load(table.name.space));
    items.emplace_back(Summary(call, table, bucket.id, space.id));
    keys.push_back(in_one ? table.name.name : catalog::Tables::PageKey(table.name));
  }
  return Listed("tables", std::move(items), keys, page);
}

Reply RenameTable(const Call& call) {
  if (!call.Has("newName") && !call.Has("newNamespaceName"))
    return Invalid("give newName, newNamespaceName or both");
  const TableRecord table = *call.table;
  catalog::TableName to = table.name;
  if (call.Has("newName")) FIRN_TRY(CheckTableName(to.name = FIRN_TRY(call.Text("newName"))));
  if (call.Has("newNamespaceName")) {
    to.space.levels.assign(1, FIRN_TRY(call.Text("newNamespaceName")));
    FIRN_TRY(CheckNamespaceName(to.space.levels[0]));
  }
  FIRN_TRY(call.authorizer.PermitMove(table, to));
  FIRN_TRY(call.catalog().tables.Rename(table, to, FIRN_TRY(CheckToken(call, table))));
  return NoContent();
}

Reply DeleteTable(const Call& call) {
  const TableRecord table = *call.table;
  FIRN_TRY(call.catalog().tables.Retire(table, catalog::TableState::kDropped,
                                        FIRN_TRY(CheckToken(call, table))));
  return NoContent();
}

Reply GetTableMetadataLocation(const Call& call) {
  TableRecord table = *call.table;
  // A table that has no metadata yet, or a damaged file, still has its location and its token.
  if (const auto loaded = LoadForEngine(call, table, "");
      loaded && (*loaded)->version != table.version)
    table = FIRN_TRY(call.catalog().tables.FindById(table.id));
  return http::JsonResponse(Locations(call, table));
}

Reply UpdateTableMetadataLocation(const Call& call) {
  const std::string token = FIRN_TRY(call.Text("versionToken"));
  const std::string location = FIRN_TRY(call.Text("metadataLocation"));
  if (!location.ends_with(".metadata.json") && !location.ends_with(".metadata.json.gz")) {
    return Invalid("metadataLocation must end in .metadata.json or .metadata.json.gz");
  }
  TableRecord table = *call.table;
  const std::string path = FIRN_TRY(table::TableFiles(call.warehouse(), table.id).PathOf(location));
  const Result<catalog::TablePtr> adopted = CheckToken(call, table).and_then([&](IfChanged) {
    return call.catalog().committer.Adopt(table, location, call.authorizer.AsAuthor().actor);
  });
  if (Is(adopted, ErrorKind::kConflict)) NoteEngineConflict(call, table.id, "", token);
  NoteEngineCommit(call, *FIRN_TRY(adopted), "");
  table.metadata_path = path;
  return http::JsonResponse(JsonObject{{"name", table.name.name},
                                       {"tableARN", call.ArnOf(table)},
                                       {"namespace", ToJsonArray(table.name.space.levels)},
                                       {"versionToken", TokenOf(table)},
                                       {"metadataLocation", location}});
}

}  // namespace firn::api::s3tables

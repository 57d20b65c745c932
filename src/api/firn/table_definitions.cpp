#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "catalog/commit/commit_audit.h"
#include "iceberg/alter.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

// As 'NAME TYPE', or as an object.
Result<iceberg::Field> NewColumnOf(const Json& column) {
  if (column.is_string()) return iceberg::ParseColumn(column.get_string());
  iceberg::Field field{.name = FIRN_TRY(Get<std::string>(column, "name"))};
  field.type = FIRN_TRY(iceberg::ParsePrimitiveType(FIRN_TRY(Get<std::string>(column, "type"))));
  field.required = FIRN_TRY(GetOr(column, "required", false));
  field.doc = FIRN_TRY(GetOptional<std::string>(column, "doc"));
  return field;
}

}  // namespace

Result<JsonObject> DescribeNamed(const Call& call, const catalog::TableName& name) {
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.Find(name));
  return DescriptionJson(call, record, *FIRN_TRY(call.catalog().tables.Load(record)));
}

Status CreateWithSchema(const Call& call, const catalog::TableName& name, iceberg::Schema schema,
                        const Json& options) {
  const auto text = [&](std::string_view key) { return GetOr<std::string>(options, key, ""); };
  iceberg::TableDefinition table{.schema = std::move(schema)};
  table.spec = FIRN_TRY(iceberg::ParseSpec({}, table.schema, FIRN_TRY(text("partition_by"))));
  table.order = FIRN_TRY(iceberg::ParseSortOrder(table.schema, FIRN_TRY(text("sort_by"))));
  table.properties["format-version"] =
      std::to_string(FIRN_TRY(GetOr(options, "format_version", 2)));
  if (const auto comment = FIRN_TRY(GetOptional<std::string>(options, "comment")))
    table.properties["comment"] = *comment;
  FIRN_TRY(iceberg::UpdatesToCreate(table));
  if (FIRN_TRY(call.catalog().namespaces.CreateIfMissing(name.space)))
    call.catalog().audit.Record(
        std::array{catalog::AuditEntryOfNew(name.space, call.authorizer.actor())});
  FIRN_TRY(
      call.catalog().committer.Create(name, std::move(table), call.authorizer.AsAuthor().actor));
  return {};
}

Result<JsonObject> CreateEmptyTable(const Call& call, const catalog::TableName& name,
                                    const Json& options) {
  FIRN_TRY(call.authorizer.PermitCreateWithNamespace(name));
  iceberg::Schema schema;
  schema.fields = FIRN_TRY(GetOptionalList(options, "columns", NewColumnOf));
  if (schema.fields.empty()) return Invalid("a table needs at least one column");
  for (int32_t id = 0; iceberg::Field& field : schema.fields) field.id = ++id;
  FIRN_TRY(CreateWithSchema(call, name, std::move(schema), options));
  return DescribeNamed(call, name);
}

Result<JsonObject> MoveTable(const Call& call, const catalog::TableRecord& table,
                             const catalog::TableName& to) {
  FIRN_TRY(call.authorizer.PermitMove(table, to));
  FIRN_TRY(call.catalog().tables.Rename(table, to));
  return DescribeNamed(call, to);
}

Reply CreateTable(const Call& call) {
  const Json options = FIRN_TRY(
      OptionsOf(call, {"columns", "partition_by", "sort_by", "format_version", "comment"}));
  return http::JsonResponse(FIRN_TRY(CreateEmptyTable(call, call.name, options)));
}

Reply RenameTable(const Call& call) {
  const wire::TableRef to = FIRN_TRY(
      wire::TableRef::Parse(FIRN_TRY(Get<std::string>(FIRN_TRY(OptionsOf(call, {"to"})), "to"))));
  return http::JsonResponse(FIRN_TRY(
      MoveTable(call, FIRN_TRY(call.FindTable()), {{call.space().bucket, to.levels}, to.name})));
}

}  // namespace firn::api::own

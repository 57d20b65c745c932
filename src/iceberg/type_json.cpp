#include "iceberg/type.h"

namespace firn::iceberg {
namespace {

Result<Type> TypeFromJson(const Json& json);

Result<Field> FieldFromJson(const Json& json) {
  Field field;
  field.id = FIRN_TRY(Get<int32_t>(json, "id"));
  field.name = FIRN_TRY(Get<std::string>(json, "name"));
  field.type = FIRN_TRY(Get(json, "type", TypeFromJson));
  field.required = FIRN_TRY(Get<bool>(json, "required"));
  field.doc = FIRN_TRY(GetOptional<std::string>(json, "doc"));
  if (const Json* value = Find(json, "initial-default")) field.initial_default = *value;
  if (const Json* value = Find(json, "write-default")) field.write_default = *value;
  return field;
}

// A list's element, or a map's key or value.
Result<Field> ChildFromJson(const Json& json, const std::string& name) {
  Field field;
  field.id = FIRN_TRY(Get<int32_t>(json, name + "-id"));
  field.name = name;
  field.type = FIRN_TRY(Get(json, name, TypeFromJson));
  field.required = name == "key" || FIRN_TRY(Get<bool>(json, name + "-required"));
  return field;
}

Result<Type> TypeFromJson(const Json& json) {
  if (json.is_string()) return ParsePrimitiveType(json.get_string());
  const std::string kind = FIRN_TRY(Get<std::string>(json, "type"));
  Type type;
  if (kind == "struct") {
    type.id = TypeId::kStruct;
    type.fields = FIRN_TRY(GetList(json, "fields", FieldFromJson));
  } else if (kind == "list") {
    type.id = TypeId::kList;
    type.fields.push_back(FIRN_TRY(ChildFromJson(json, "element")));
  } else if (kind == "map") {
    type.id = TypeId::kMap;
    type.fields.push_back(FIRN_TRY(ChildFromJson(json, "key")));
    type.fields.push_back(FIRN_TRY(ChildFromJson(json, "value")));
  } else {
    return Invalid("'{}' is not a nested type; use struct, list or map", kind);
  }
  return type;
}

Json TypeToJson(const Type& type);

JsonObject FieldToJson(const Field& field) {
  JsonObject json{{"id", field.id},
                  {"name", field.name},
                  {"required", field.required},
                  {"type", TypeToJson(field.type)}};
  SetIfPresent(json, "doc", field.doc);
  if (!field.initial_default.is_null()) json["initial-default"] = field.initial_default;
  if (!field.write_default.is_null()) json["write-default"] = field.write_default;
  return json;
}

Json TypeToJson(const Type& type) {
  if (!type.IsNested()) return Json(type.ToString());
  if (type.id == TypeId::kStruct) {
    return JsonObject{{"type", "struct"}, {"fields", ToJsonArray(type.fields, FieldToJson)}};
  }
  JsonObject json{{"type", type.id == TypeId::kList ? "list" : "map"}};
  for (const Field& child : type.fields) {
    json[child.name + "-id"] = child.id;
    json[child.name] = TypeToJson(child.type);
    if (child.name != "key") json[child.name + "-required"] = child.required;
  }
  return json;
}

}  // namespace

Result<Schema> SchemaFromJson(const Json& json) {
  Schema schema;
  schema.id = FIRN_TRY(GetOr<int32_t>(json, "schema-id", 0));
  schema.fields = FIRN_TRY(GetList(json, "fields", FieldFromJson));
  schema.identifier_field_ids =
      FIRN_TRY(GetOptionalList(json, "identifier-field-ids", As<int32_t>));
  return schema;
}

JsonObject ToJson(const Schema& schema) {
  JsonObject json{{"type", "struct"}, {"schema-id", schema.id}};
  if (!schema.identifier_field_ids.empty()) {
    json["identifier-field-ids"] = ToJsonArray(schema.identifier_field_ids);
  }
  json["fields"] = ToJsonArray(schema.fields, FieldToJson);
  return json;
}

}  // namespace firn::iceberg

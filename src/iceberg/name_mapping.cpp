#include "iceberg/name_mapping.h"

#include <algorithm>

#include "base/json.h"

namespace firn::iceberg {
namespace {

Result<NameMapping> MappingFromJson(const Json& json) {
  NameMapping mapping;
  mapping.field_id = FIRN_TRY(GetOr(json, "field-id", -1));
  mapping.names = FIRN_TRY(GetOptionalList(json, "names", As<std::string>));
  mapping.fields = FIRN_TRY(GetOptionalList(json, "fields", MappingFromJson));
  return mapping;
}

JsonObject MappingToJson(const NameMapping& mapping) {
  JsonObject json{{"field-id", mapping.field_id}, {"names", ToJsonArray(mapping.names)}};
  if (!mapping.fields.empty()) json["fields"] = ToJsonArray(mapping.fields, MappingToJson);
  return json;
}

}  // namespace

const NameMapping* NameMapping::Find(std::string_view name) const {
  for (const NameMapping& field : fields) {
    if (std::ranges::contains(field.names, name)) return &field;
  }
  return nullptr;
}

Result<NameMapping> ParseNameMapping(std::string_view text) {
  const Json fields = FIRN_TRY(ParseJson(text));
  return MappingFromJson(JsonObject{{"fields", fields}});
}

std::string ToJsonText(const NameMapping& mapping) {
  return Serialize(ToJsonArray(mapping.fields, MappingToJson));
}

}  // namespace firn::iceberg

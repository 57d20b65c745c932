#include "iceberg/view.h"

namespace firn::iceberg {
namespace {

Result<Json> RepresentationFromJson(const Json& json) {
  if (FIRN_TRY(Get<std::string>(json, "type")) == "sql") {
    FIRN_TRY(Get<std::string>(json, "sql"));
    FIRN_TRY(Get<std::string>(json, "dialect"));
  }
  return json;
}

Result<ViewLogEntry> LogEntryFromJson(const Json& json) {
  const int64_t timestamp_ms = FIRN_TRY(Get<int64_t>(json, "timestamp-ms"));
  return ViewLogEntry{timestamp_ms, FIRN_TRY(Get<int32_t>(json, "version-id"))};
}

JsonObject VersionToJson(const ViewVersion& version) {
  JsonObject json{{"version-id", version.id},
                  {"timestamp-ms", version.timestamp_ms},
                  {"schema-id", version.schema_id},
                  {"summary", firn::ToJson(version.summary)},
                  {"default-namespace", ToJsonArray(version.default_namespace)},
                  {"representations", version.representations}};
  SetIfPresent(json, "default-catalog", version.default_catalog);
  return json;
}

}  // namespace

Result<ViewVersion> ViewVersionFromJson(const Json& json) {
  ViewVersion version;
  version.id = FIRN_TRY(Get<int32_t>(json, "version-id"));
  version.timestamp_ms = FIRN_TRY(Get<int64_t>(json, "timestamp-ms"));
  version.schema_id = FIRN_TRY(Get<int32_t>(json, "schema-id"));
  version.summary = FIRN_TRY(GetOr<Properties>(json, "summary", {}));
  version.representations =
      ToJsonArray(FIRN_TRY(GetList(json, "representations", RepresentationFromJson)));
  version.default_catalog = FIRN_TRY(GetOptional<std::string>(json, "default-catalog"));
  version.default_namespace = FIRN_TRY(GetOptionalList(json, "default-namespace", As<std::string>));
  if (version.representations.empty()) return Invalid("a view's version needs a representation");
  return version;
}

Result<ViewUpdate> ViewUpdateFromJson(const Json& json) {
  const std::string action = FIRN_TRY(Get<std::string>(json, "action"));
  if (action == "add-view-version") {
    return AddViewVersion{FIRN_TRY(Get(json, "view-version", ViewVersionFromJson))};
  }
  if (action == "set-current-view-version") {
    return SetCurrentViewVersion{FIRN_TRY(Get<int32_t>(json, "view-version-id"))};
  }
  const auto narrow = [&]<class Kind>(const Kind& update) -> Result<ViewUpdate> {
    if constexpr (std::is_constructible_v<ViewUpdate, Kind>) return update;
    return Invalid("action '{}' is for tables, not views", action);
  };
  return std::visit(narrow, FIRN_TRY(UpdateFromJson(json)));
}

Result<ViewMetadata> ParseViewMetadata(std::string_view text) {
  const Json json = FIRN_TRY(ParseJson(text));
  ViewMetadata view;
  view.uuid = FIRN_TRY(Get<std::string>(json, "view-uuid"));
  if (const int32_t version = FIRN_TRY(Get<int32_t>(json, "format-version")); version != 1) {
    return Invalid("Unsupported format version: {}; views have only version 1", version);
  }
  view.location = FIRN_TRY(Get<std::string>(json, "location"));
  view.current_version_id = FIRN_TRY(Get<int32_t>(json, "current-version-id"));
  view.schemas = FIRN_TRY(GetList(json, "schemas", SchemaFromJson));
  view.versions = FIRN_TRY(GetList(json, "versions", ViewVersionFromJson));
  view.log = FIRN_TRY(GetList(json, "version-log", LogEntryFromJson));
  view.properties = FIRN_TRY(GetOr<Properties>(json, "properties", {}));
  const ViewVersion* current = view.FindVersion(view.current_version_id);
  if (current == nullptr || !std::ranges::contains(view.schemas, current->schema_id, &Schema::id)) {
    return Invalid("the view's current version, or its schema, is not listed");
  }
  return view;
}

std::string ToJsonText(const ViewMetadata& view) {
  const auto log_entry = [](const ViewLogEntry& entry) {
    return JsonObject{{"timestamp-ms", entry.timestamp_ms}, {"version-id", entry.version_id}};
  };
  return Serialize(JsonObject{
      {"view-uuid", view.uuid},
      {"format-version", 1},
      {"location", view.location},
      {"properties", firn::ToJson(view.properties)},
      {"schemas", ToJsonArray(view.schemas, [](const Schema& schema) { return ToJson(schema); })},
      {"current-version-id", view.current_version_id},
      {"versions", ToJsonArray(view.versions, VersionToJson)},
      {"version-log", ToJsonArray(view.log, log_entry)}});
}

}  // namespace firn::iceberg

#pragma once

#include "iceberg/update.h"

namespace firn::iceberg {

struct ViewVersion {
  int32_t id = 0;
  int64_t timestamp_ms = 0;
  int32_t schema_id = 0;
  Properties summary;
  JsonArray representations;  // Kept whole, so that kinds unknown here survive.
  std::optional<std::string> default_catalog;
  std::vector<std::string> default_namespace;
};

struct ViewLogEntry {
  int64_t timestamp_ms = 0;
  int32_t version_id = 0;
};

struct ViewMetadata {
  std::string uuid;
  std::string location;
  int32_t current_version_id = -1;
  std::vector<Schema> schemas;
  std::vector<ViewVersion> versions;
  std::vector<ViewLogEntry> log;
  Properties properties;

  // Null if there is none.
  const ViewVersion* FindVersion(int32_t id) const;
};

// clang-format off
struct AddViewVersion { ViewVersion version; };
struct SetCurrentViewVersion { int32_t id; };
// clang-format on

using ViewUpdate =
    std::variant<AssignUuid, UpgradeFormatVersion, AddSchema, SetLocation, SetProperties,
                 RemoveProperties, AddViewVersion, SetCurrentViewVersion>;

// The view after all of `updates`. A `base` without versions is a view yet to be made.
Result<ViewMetadata> ApplyViewUpdates(const ViewMetadata& base, std::span<const ViewUpdate> updates,
                                      int64_t now_ms);

Result<ViewVersion> ViewVersionFromJson(const Json& json);
Result<ViewUpdate> ViewUpdateFromJson(const Json& json);
Result<ViewMetadata> ParseViewMetadata(std::string_view text);
std::string ToJsonText(const ViewMetadata& view);

}  // namespace firn::iceberg

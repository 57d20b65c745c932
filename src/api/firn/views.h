#pragma once

#include "api/json_api.h"

// The JSON of firn's own API, which the CLI's --json prints as it is.
namespace firn::api::own {

template <class T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// Null for empty text.
Json TextOrNull(std::string_view text);
Json IdOrNull(const iceberg::Snapshot* snapshot);

// What every view of a table starts with.
JsonObject TableJson(const table::Warehouse& warehouse, const catalog::TableRecord& record);
// As much of it as the caller may see.
Result<JsonObject> DescriptionJson(const Call& call, const catalog::TableRecord& record,
                                   const catalog::TableVersion& table);
void AddFacts(const catalog::Facts& facts, const Properties& tags, JsonObject& json);
JsonObject HistoryJson(JsonObject json, const catalog::TableVersion& table);
Result<JsonObject> StatusJson(const Call& call, const catalog::TableRecord& record,
                              const maintenance::TableStatus& status);
JsonObject JobJson(const tasks::JobView& view);
JsonObject JobJson(const tasks::Job& ended);
// Null for never.
Json DueJson(int64_t due_ms);

}  // namespace firn::api::own

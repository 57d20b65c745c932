#pragma once

#include "api/json_api.h"
#include "streams/streams.h"

namespace firn::api::own {

Result<JsonObject> StreamJson(const Call& call, const streams::Stream& stream,
                              const catalog::TableRecord& table);
// Those of every kind that fill the table.
Result<JsonArray> StreamsJson(const Call& call, const catalog::TableRecord& table);

}  // namespace firn::api::own

// Kafka Connect's JSON has dates as numbers, and decimals and bytes in base64. These turn such a
// value into what a load reads.
#pragma once

#include "iceberg/type.h"
#include "ingest/json_tree.h"

namespace firn::ingest {

// Null if the struct has no such field.
const JsonNode* SchemaOfField(const JsonNode& schema, std::string_view name);
Status DecodeBySchema(JsonNode& value, const JsonNode& schema);
// For a message without a schema.
Status DecodeByColumn(JsonNode& value, const iceberg::Type& type);

}  // namespace firn::ingest

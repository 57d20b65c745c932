// Kafka Connect's JSON has dates as numbers, and decimals and bytes in base64. These turn such a
// value into what a load reads.
#pragma once

#include "formats/json/json_tree.h"
#include "iceberg/type.h"

namespace firn::formats {

// Null if the struct has no such field.
const JsonNode* SchemaOfField(const JsonNode& schema, std::string_view name);
// The columns of a struct, in the types that its schema declares. They have no ids.
std::vector<iceberg::Field> DeclaredColumns(const JsonNode& schema);
// Whether `value` is Debezium's stand-in for a large value that an update left as it was.
bool IsPlaceholder(const JsonNode& value);

// For a logical type of Connect's or Debezium's that needs no parameters. Else it is unknown.
iceberg::Type LogicalTypeNamed(std::string_view name);
Status DecodeByName(JsonNode& value, std::string_view name);
Status DecodeBySchema(JsonNode& value, const JsonNode& schema);
// For a message without a schema.
Status DecodeByColumn(JsonNode& value, const iceberg::Type& type);
// After either: spells what only the column's type settles, which is infinity and no bytes.
void FitToColumn(JsonNode& value, const iceberg::Type& type);

}  // namespace firn::formats

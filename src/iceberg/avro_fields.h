#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/json.h"
#include "iceberg/avro.h"
#include "iceberg/value.h"

// Iceberg's conventions on top of Avro, which manifests and manifest lists share.
namespace firn::iceberg::avro {

inline bool IsInteger(const Node& node) {
  return node.kind == Kind::kInt || node.kind == Kind::kLong;
}
inline bool IsPlainBytes(const Node& node) {
  return (node.kind == Kind::kBytes || node.kind == Kind::kString) && node.logical_type.empty();
}

// These read a value of the written type `node`, and fail the decoder if it is of another kind.
std::optional<int64_t> ReadOptionalLong(Decoder& in, const Node& node);
std::optional<std::string> ReadOptionalBytes(Decoder& in, const Node& node);
int64_t ReadLong(Decoder& in, const Node& node);
std::string ReadBytes(Decoder& in, const Node& node);
Value ReadValue(Decoder& in, const Node& node);

// Calls `read` with each field of a record. One for which it returns false is skipped.
template <class Read>
void ReadRecord(Decoder& in, const Node& node, Read read) {
  const Node& record = in.Resolve(node);
  if (record.kind != Kind::kRecord) in.Fail("a record was expected");
  for (const Child& field : record.children) {
    if (in.ok() && !read(field)) in.Skip(*field.node);
  }
}

// Calls `read` with the item type, once per item. False if the array is null.
template <class Read>
bool ReadArray(Decoder& in, const Node& node, Read read) {
  const Node& array = in.Resolve(node);
  if (array.kind == Kind::kArray) {
    in.Items([&] { read(*array.children[0].node); });
  } else if (array.kind != Kind::kNull) {
    in.Fail("an array was expected");
  }
  return array.kind == Kind::kArray;
}

// The field `id` of a record, or an error naming `what` the file then is not.
Result<const Node*> RequireField(const Node& record, int32_t id, std::string_view what);

// These write the union of null and a type.
void PutOptional(std::string& out, const std::optional<int64_t>& value);
void PutOptional(std::string& out, const std::optional<std::string>& value);
void PutOptional(std::string& out, const Type& type, const Value& value);

template <class Items, class Put>
void PutArray(std::string& out, const Items& items, Put put) {
  if (!items.empty()) PutLong(out, std::ssize(items));
  for (const auto& item : items) put(item);
  PutLong(out, 0);
}

// Parts of a schema.
JsonObject RequiredField(std::string_view name, int32_t id, Json type);
JsonObject OptionalField(std::string_view name, int32_t id, Json type);
JsonObject RecordType(std::string_view name, JsonArray fields);
JsonObject ArrayType(int32_t element_id, Json items);
// `field_id` keeps the names of fixed types apart.
Json PrimitiveType(const Type& type, int32_t field_id);
// Spells any name in the letters that Avro allows, as Java does.
std::string SafeName(std::string_view name);

}  // namespace firn::iceberg::avro

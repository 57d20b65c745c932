#include "iceberg/avro_fields.h"

#include <algorithm>
#include <cctype>

#include "base/ids.h"

namespace firn::iceberg::avro {
namespace {

template <class T>
std::optional<T> ReadAs(Decoder& in, const Node& node) {
  Value value = ReadValue(in, node);
  if (T* found = std::get_if<T>(&value)) return std::move(*found);
  if (!IsNull(value)) in.Fail("a field has the wrong type");
  return std::nullopt;
}

template <class T>
T Required(Decoder& in, std::optional<T> value) {
  if (!value) in.Fail("a required field is null");
  return std::move(value).value_or(T());
}

template <class T>
double ReadFloating(Decoder& in) {
  const std::string_view bytes = in.Fixed(sizeof(T));
  return in.ok() ? FromLittleEndian<T>(bytes) : 0;
}

Value BytesValue(Decoder& in, const Node& node, std::string_view bytes) {
  if (node.logical_type == "decimal") {
    return Required(in, DecimalFromBytes(bytes));
  }
  if (node.logical_type == "uuid" && bytes.size() != 16) {
    if (Result<std::string> uuid = ParseUuid(bytes)) return *std::move(uuid);
  }
  return std::string(bytes);
}

JsonObject Logical(std::string_view type, std::string_view logical_type) {
  return {{"type", type}, {"logicalType", logical_type}};
}

}  // namespace

Value ReadValue(Decoder& in, const Node& node) {
  const Node& written = in.Resolve(node);
  switch (written.kind) {
    case Kind::kNull:
      return {};
    case Kind::kBoolean:
      return in.Fixed(1) == "\x01";
    case Kind::kInt:
    case Kind::kLong:
      return in.Long();
    case Kind::kFloat:
      return ReadFloating<float>(in);
    case Kind::kDouble:
      return ReadFloating<double>(in);
    case Kind::kBytes:
    case Kind::kString:
      return BytesValue(in, written, in.Bytes());
    case Kind::kFixed:
      return BytesValue(in, written, in.Fixed(written.size));
    default:
      in.Fail("a primitive value was expected");
      return {};
  }
}

std::optional<int64_t> ReadOptionalLong(Decoder& in, const Node& node) {
  const Node& written = in.Resolve(node);
  if (IsInteger(written)) return in.Long();
  if (written.kind == Kind::kNull) return std::nullopt;
  return ReadAs<int64_t>(in, written);
}

std::optional<std::string> ReadOptionalBytes(Decoder& in, const Node& node) {
  const Node& written = in.Resolve(node);
  if (written.kind == Kind::kNull) return std::nullopt;
  return IsPlainBytes(written) ? std::string(in.Bytes()) : ReadAs<std::string>(in, written);
}

int64_t ReadLong(Decoder& in, const Node& node) { return Required(in, ReadOptionalLong(in, node)); }

std::string ReadBytes(Decoder& in, const Node& node) {
  return Required(in, ReadOptionalBytes(in, node));
}

Result<const Node*> RequireField(const Node& record, int32_t id, std::string_view what) {
  const auto found = std::ranges::find(record.children, id, &Child::id);
  if (found == record.children.end()) {
    return Invalid("the Avro file is not {}: its schema lacks field id {}", what, id);
  }
  return found->node.get();
}

void PutOptional(std::string& out, const std::optional<int64_t>& value) {
  PutLong(out, value ? 1 : 0);
  if (value) PutLong(out, *value);
}

void PutOptional(std::string& out, const std::optional<std::string>& value) {
  PutLong(out, value ? 1 : 0);
  if (value) PutBytes(out, *value);
}

void PutOptional(std::string& out, const Type& type, const Value& value) {
  PutLong(out, IsNull(value) ? 0 : 1);
  if (IsNull(value)) return;
  if (const auto* number = std::get_if<int64_t>(&value)) {
    PutLong(out, *number);
  } else if (const auto* unscaled = std::get_if<Int128>(&value)) {
    out += DecimalToBytes(*unscaled, DecimalBytes(type.size));
  } else if (type.id == TypeId::kString || type.id == TypeId::kBinary) {
    PutBytes(out, std::get<std::string>(value));
  } else {
    out += ToBytes(type, value);
  }
}

JsonObject RequiredField(std::string_view name, int32_t id, Json type) {
  return {{"name", name}, {"type", std::move(type)}, {"field-id", id}};
}

JsonObject OptionalField(std::string_view name, int32_t id, Json type) {
  JsonArray branches;
  branches.emplace_back("null");
  branches.push_back(std::move(type));
  JsonObject field = RequiredField(name, id, std::move(branches));
  field["default"] = nullptr;
  return field;
}

JsonObject RecordType(std::string_view name, JsonArray fields) {
  return {{"type", "record"}, {"name", name}, {"fields", std::move(fields)}};
}

JsonObject ArrayType(int32_t element_id, Json items) {
  return {{"type", "array"}, {"items", std::move(items)}, {"element-id", element_id}};
}

Json PrimitiveType(const Type& type, int32_t field_id) {
  const auto fixed = [&](int32_t size, JsonObject json) {
    json["name"] = fmt::format("fixed_{}", field_id);
    json["size"] = size;
    return json;
  };
  switch (type.id) {
    case TypeId::kDate:
      return Logical("int", "date");
    case TypeId::kTime:
      return Logical("long", "time-micros");
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTzNs: {
      JsonObject json =
          Logical("long", UnitsPerMicro(type) == 1 ? "timestamp-micros" : "timestamp-nanos");
      json["adjust-to-utc"] = type.id == TypeId::kTimestampTz || type.id == TypeId::kTimestampTzNs;
      return json;
    }
    case TypeId::kUuid:
      return fixed(16, Logical("fixed", "uuid"));
    case TypeId::kFixed:
      return fixed(type.size, {{"type", "fixed"}});
    case TypeId::kDecimal: {
      JsonObject json = fixed(DecimalBytes(type.size), Logical("fixed", "decimal"));
      json["precision"] = type.size;
      json["scale"] = type.scale;
      return json;
    }
    case TypeId::kBinary:
    case TypeId::kUnknown:  // Always null, but a union cannot hold null twice.
      return "bytes";
    default:
      return Json(type.ToString());
  }
}

std::string SafeName(std::string_view name) {
  std::string safe;
  for (const unsigned char c : name) {
    if (safe.empty() && std::isdigit(c) != 0) safe += '_';
    if (std::isalnum(c) != 0 || c == '_') {
      safe += static_cast<char>(c);
    } else {
      safe += fmt::format("_x{:X}", c);
    }
  }
  return safe;
}

}  // namespace firn::iceberg::avro

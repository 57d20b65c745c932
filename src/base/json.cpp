#include "base/json.h"

#include "base/text.h"

namespace firn {
namespace {

Failure Expected(std::string_view what, const Json& value) {
  return Invalid("expected {}, not {}", what, Utf8Prefix(Serialize(value), 60));
}

void Indent(const Json& value, size_t depth, std::string& out) {
  const char* separator = "\n";
  const auto next_line = [&] {
    out.append(std::exchange(separator, ",\n")).append(2 * (depth + 1), ' ');
  };
  if (const JsonObject* object = value.if_object(); object != nullptr && !object->empty()) {
    out += '{';
    for (const auto& [key, member] : *object) {
      next_line();
      out += Serialize(Json(key)) + ": ";
      Indent(member, depth + 1, out);
    }
    out.append("\n").append(2 * depth, ' ') += '}';
  } else if (const JsonArray* array = value.if_array(); array != nullptr && !array->empty()) {
    out += '[';
    for (const Json& item : *array) {
      next_line();
      Indent(item, depth + 1, out);
    }
    out.append("\n").append(2 * depth, ' ') += ']';
  } else {
    out += Serialize(value);
  }
}

}  // namespace

Result<Json> ParseJson(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = kMaxJsonDepth;
  options.numbers = boost::json::number_precision::precise;
  boost::json::parser parser({}, options);
  boost::system::error_code error;
  const size_t read = parser.write(text, error);
  if (error == boost::json::error::too_deep) {
    return Invalid("the JSON nests deeper than the limit of {} levels", kMaxJsonDepth);
  }
  if (error) return Invalid("malformed JSON near byte {}: {}", read, error.message());
  return parser.release();
}

std::string Serialize(const Json& value) { return boost::json::serialize(value); }

std::string Quoted(std::string_view text) {
  return boost::json::serialize(boost::json::string_view(text));
}

std::string PrettyJson(const Json& value) {
  std::string out;
  Indent(value, 0, out);
  return out;
}

JsonObject ToJson(const Properties& properties) {
  JsonObject object;
  for (const auto& [key, value] : properties) object[key] = value;
  return object;
}

const Json* Find(const Json& object, std::string_view key) {
  const Json* member = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return member == nullptr || member->is_null() ? nullptr : member;
}

Result<const Json*> Member(const Json& object, std::string_view key) {
  if (!object.is_object()) return Expected("an object", object);
  const Json* member = Find(object, key);
  if (member == nullptr) return Invalid("field '{}' is missing", key);
  return member;
}

Failure InField(std::string_view key, Error error) {
  return Within(fmt::format("in '{}'", key), std::move(error));
}

template <>
Result<bool> As<bool>(const Json& value) {
  if (!value.is_bool()) return Expected("true or false", value);
  return value.get_bool();
}

template <>
Result<int64_t> As<int64_t>(const Json& value) {
  if (value.is_int64()) return value.get_int64();
  if (value.is_uint64() && std::in_range<int64_t>(value.get_uint64())) return value.get_uint64();
  return Expected("a 64-bit integer", value);
}

template <>
Result<int32_t> As<int32_t>(const Json& value) {
  const Result<int64_t> wide = As<int64_t>(value);
  if (!wide || !std::in_range<int32_t>(*wide)) return Expected("a 32-bit integer", value);
  return static_cast<int32_t>(*wide);
}

template <>
Result<std::string> As<std::string>(const Json& value) {
  if (!value.is_string()) return Expected("a string", value);
  return std::string(value.get_string());
}

template <>
Result<Properties> As<Properties>(const Json& value) {
  if (!value.is_object()) return Expected("an object of strings", value);
  Properties properties;
  for (const auto& [key, member] : value.get_object()) {
    properties.emplace(key, FIRN_TRY(Get<std::string>(value, key)));
  }
  return properties;
}

}  // namespace firn

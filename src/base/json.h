#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <boost/json.hpp>

#include "base/result.h"

namespace firn {

using Json = boost::json::value;
using JsonArray = boost::json::array;
using JsonObject = boost::json::object;
using Properties = std::map<std::string, std::string, std::less<>>;

inline constexpr size_t kMaxJsonDepth = 200;

Result<Json> ParseJson(std::string_view text);
std::string Serialize(const Json& value);
// As a JSON string.
std::string Quoted(std::string_view text);
// Indented, for people.
std::string PrettyJson(const Json& value);

JsonObject ToJson(const Properties& properties);

// Sets `key` only when there is a value.
template <class T>
void SetIfPresent(JsonObject& object, std::string_view key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

template <class Range, class Encode>
JsonArray ToJsonArray(const Range& items, Encode encode) {
  JsonArray array;
  for (const auto& item : items) array.emplace_back(encode(item));
  return array;
}

template <class Range>
JsonArray ToJsonArray(const Range& items) {
  return JsonArray(items.begin(), items.end());
}

// Reads a value as bool, int32_t, int64_t, std::string or Properties.
template <class T>
Result<T> As(const Json& value);

// The member `key`, or null if it is absent or null, or if `object` is no object.
const Json* Find(const Json& object, std::string_view key);
// Like Find, but absence is an error.
Result<const Json*> Member(const Json& object, std::string_view key);
Failure InField(std::string_view key, Error error);

template <class Decode>
using Decoded = std::invoke_result_t<Decode, const Json&>::value_type;

// Decodes the member `key`. Errors name the field.
template <class Decode>
Result<Decoded<Decode>> Get(const Json& object, std::string_view key, Decode decode) {
  auto value = decode(*FIRN_TRY(Member(object, key)));
  if (!value) return InField(key, std::move(value).error());
  return value;
}

template <class T>
Result<T> Get(const Json& object, std::string_view key) {
  return Get(object, key, As<T>);
}

template <class T>
Result<std::optional<T>> GetOptional(const Json& object, std::string_view key) {
  if (Find(object, key) == nullptr) return std::nullopt;
  return std::optional<T>(FIRN_TRY(Get<T>(object, key)));
}

template <class T>
Result<T> GetOr(const Json& object, std::string_view key, T fallback) {
  if (Find(object, key) == nullptr) return fallback;
  return Get<T>(object, key);
}

// Decodes each item of the array `key`.
template <class Decode>
Result<std::vector<Decoded<Decode>>> GetList(const Json& object, std::string_view key,
                                             Decode decode) {
  const JsonArray* array = FIRN_TRY(Member(object, key))->if_array();
  if (array == nullptr) return Invalid("field '{}' must be an array", key);
  std::vector<Decoded<Decode>> items;
  items.reserve(array->size());
  for (const Json& item : *array) {
    auto value = decode(item);
    if (!value) return InField(key, std::move(value).error());
    items.push_back(*std::move(value));
  }
  return items;
}

// Like GetList, but an absent array is an empty one.
template <class Decode>
Result<std::vector<Decoded<Decode>>> GetOptionalList(const Json& object, std::string_view key,
                                                     Decode decode) {
  if (Find(object, key) == nullptr) return {};
  return GetList(object, key, decode);
}

template <>
Result<bool> As<bool>(const Json& value);
template <>
Result<int32_t> As<int32_t>(const Json& value);
template <>
Result<int64_t> As<int64_t>(const Json& value);
template <>
Result<std::string> As<std::string>(const Json& value);
template <>
Result<Properties> As<Properties>(const Json& value);

}  // namespace firn

#include "ingest/connect_values.h"

#include "base/text.h"
#include "iceberg/value.h"

namespace firn::ingest {
namespace {

using iceberg::TypeId;
using Kind = JsonNode::Kind;

struct Counted {
  std::string_view name;
  TypeId type;
  int64_t factor;  // To that type's unit.
};

constexpr Counted kCounted[] = {
    {"io.debezium.time.Date", TypeId::kDate, 1},
    {"io.debezium.time.Time", TypeId::kTime, 1000},
    {"io.debezium.time.MicroTime", TypeId::kTime, 1},
    {"io.debezium.time.NanoTime", TypeId::kTime, -1000},
    {"io.debezium.time.Timestamp", TypeId::kTimestamp, 1000},
    {"io.debezium.time.MicroTimestamp", TypeId::kTimestamp, 1},
    {"io.debezium.time.NanoTimestamp", TypeId::kTimestampNs, 1},
    {"org.apache.kafka.connect.data.Date", TypeId::kDate, 1},
    {"org.apache.kafka.connect.data.Time", TypeId::kTime, 1000},
    {"org.apache.kafka.connect.data.Timestamp", TypeId::kTimestamp, 1000},
};

std::string_view MemberText(const JsonNode* node, std::string_view name) {
  const JsonNode* member = node == nullptr ? nullptr : node->Find(name);
  return member == nullptr ? std::string_view() : member->text;
}

// A negative factor divides.
Status DecodeCount(JsonNode& value, TypeId type, int64_t factor) {
  const std::optional<int64_t> count = ParseInt(value.text);
  int64_t units = count.value_or(0) / -std::min<int64_t>(factor, -1);
  const bool is_exact =
      factor > 0 ? !__builtin_mul_overflow(units, factor, &units) : count.value_or(0) % factor == 0;
  const bool fits = type == TypeId::kTime ? units >= 0 && units < iceberg::kMicrosPerDay
                                          : iceberg::Fits({type}, units);
  if (!count || !is_exact || !fits)
    return Invalid("'{}' does not fit a {}", value.text, iceberg::Type{type}.ToString());
  value.kind = Kind::kString;
  value.text = iceberg::ToText({type}, units);
  return {};
}

Status DecodeDecimal(JsonNode& value, std::string_view base64, std::string_view scale) {
  const std::optional<Int128> unscaled = FromBase64(base64).and_then(iceberg::DecimalFromBytes);
  const int64_t places = ParseInt(scale).value_or(INT64_MAX);
  if (!unscaled || places > 38 || places < -38)
    return Invalid("it is no decimal of up to 38 digits");
  std::string text = iceberg::ToText(
      {TypeId::kDecimal, 38, static_cast<int32_t>(std::max<int64_t>(places, 0))}, *unscaled);
  if (places < 0 && *unscaled != 0) text.append(-places, '0');
  value = {Kind::kNumber, value.key, std::move(text)};
  return {};
}

Status DecodeBytes(JsonNode& value) {
  const std::optional<std::string> bytes = FromBase64(value.text);
  if (!bytes) return Invalid("its bytes are not in base64; set binary.handling.mode=bytes");
  value.text = Hex(*bytes);
  return {};
}

}  // namespace

const JsonNode* SchemaOfField(const JsonNode& schema, std::string_view name) {
  const JsonNode* fields = schema.Find("fields");
  if (fields == nullptr) return nullptr;
  const auto found = std::ranges::find(
      fields->items, name, [](const JsonNode& each) { return MemberText(&each, "field"); });
  return found == fields->items.end() ? nullptr : &*found;
}

Status DecodeBySchema(JsonNode& value, const JsonNode& schema) {
  const std::string_view name = MemberText(&schema, "name");
  if (value.kind == Kind::kNumber) {
    const auto* counted = std::ranges::find(kCounted, name, &Counted::name);
    return counted == std::end(kCounted) ? Status()
                                         : DecodeCount(value, counted->type, counted->factor);
  }
  if (value.kind == Kind::kString && MemberText(&schema, "type") == "bytes") {
    if (name != "org.apache.kafka.connect.data.Decimal") return DecodeBytes(value);
    return DecodeDecimal(value, value.text, MemberText(schema.Find("parameters"), "scale"));
  }
  if (value.kind == Kind::kObject && name == "io.debezium.data.VariableScaleDecimal")
    return DecodeDecimal(value, MemberText(&value, "value"), MemberText(&value, "scale"));
  for (JsonNode& item : value.items) {
    const JsonNode* own =
        value.kind == Kind::kArray ? schema.Find("items") : SchemaOfField(schema, item.key);
    if (own != nullptr) FIRN_TRY(Within(item.key, DecodeBySchema(item, *own)));
  }
  return {};
}

Status DecodeByColumn(JsonNode& value, const iceberg::Type& type) {
  if (!type.IsMoment()) return value.kind == Kind::kString ? DecodeBytes(value) : Status();
  if (value.kind != Kind::kNumber) return {};
  if (type.id == TypeId::kDate) return DecodeCount(value, TypeId::kDate, 1);
  // Only the size tells the unit. Each range starts in the 1970s, and ends in 2286.
  constexpr int64_t kFirstMs = 100'000'000'000;
  constexpr int64_t kEndMs = 100 * kFirstMs;
  const int64_t count = ParseInt(value.text).value_or(0);
  if (count >= kFirstMs && count < kEndMs) return DecodeCount(value, TypeId::kTimestamp, 1000);
  if (count >= 3000 * kFirstMs && count < 1000 * kEndMs)
    return DecodeCount(value, TypeId::kTimestamp, 1);
  if (count >= 3'000'000 * kFirstMs) return DecodeCount(value, TypeId::kTimestampNs, 1);
  return Invalid(
      "'{}' could count milliseconds or microseconds; send the events with their schemas, or set "
      "time.precision.mode=isostring",
      value.text);
}

}  // namespace firn::ingest

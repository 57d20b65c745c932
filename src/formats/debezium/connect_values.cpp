#include "formats/debezium/connect_values.h"

#include "base/text.h"
#include "iceberg/value.h"

namespace firn::formats {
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

using TypeByName = std::pair<std::string_view, TypeId>;

// The logical types that are written as text, and then the plain ones.
constexpr TypeByName kSpelled[] = {
    {"io.debezium.time.ZonedTimestamp", TypeId::kTimestampTz},
    {"io.debezium.time.IsoDate", TypeId::kDate},
    {"io.debezium.time.IsoTime", TypeId::kTime},
    {"io.debezium.time.IsoTimestamp", TypeId::kTimestamp},
    {"io.debezium.data.Uuid", TypeId::kUuid},
};
constexpr TypeByName kPlain[] = {
    {"int8", TypeId::kInt},      {"int16", TypeId::kInt},      {"int32", TypeId::kInt},
    {"int64", TypeId::kLong},    {"float", TypeId::kFloat},    {"float32", TypeId::kFloat},
    {"double", TypeId::kDouble}, {"float64", TypeId::kDouble}, {"boolean", TypeId::kBoolean},
    {"bytes", TypeId::kBinary},  {"struct", TypeId::kStruct},  {"array", TypeId::kList},
    {"map", TypeId::kMap},
};

constexpr std::string_view kFixedDecimal = "org.apache.kafka.connect.data.Decimal";
constexpr std::string_view kFreeDecimal = "io.debezium.data.VariableScaleDecimal";
constexpr int32_t kMostDigits = 38;
constexpr int32_t kFreeDecimalScale = 18;

constexpr std::string_view kPlaceholder = "__debezium_unavailable_value";
// Java's UUID.nameUUIDFromBytes of it.
constexpr std::string_view kPlaceholderUuid = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

// PostgreSQL's infinity and -infinity reach Debezium as its driver's extremes, and each
// time.precision.mode writes those in its own way. Days overflow, and differently in a snapshot.
constexpr std::string_view kLatest = "9999-12-31T23:59:59.999999Z";
constexpr std::string_view kEarliest = "0001-01-01T00:00:00Z";
constexpr std::pair<std::string_view, std::string_view> kInfinities[] = {
    {"infinity", "-infinity"},
    {"9223372036825200000", "-9223372036832400000"},
    {"9223372036825200", "-9223372036832400"},
    {"9223372036854775807", "-9223372036854775808"},
    {"+294247-01-10T04:00:25.2Z", "-290308-12-21T19:59:27.6Z"},
};
constexpr std::pair<std::string_view, std::string_view> kInfiniteDays[] = {
    {"infinity", "-infinity"},
    {"-2147472692", "-2147472691"},
    {"-622191234", "-625821272"},
    {"-622191233", "-625821271"},
    {"-5877611-06-21Z", "-5877611-06-22Z"},
};

// Returns whether the value was an infinity.
bool DecodeInfinity(JsonNode& value, const iceberg::Type& type) {
  if (!type.IsMoment()) return false;
  const bool is_date = type.id == TypeId::kDate;
  for (const auto& [late, early] : is_date ? std::span(kInfiniteDays) : std::span(kInfinities)) {
    if (value.text != late && value.text != early) continue;
    const std::string_view text = value.text == late ? kLatest : kEarliest;
    value.Set(Kind::kString, std::string(is_date ? Cut(text, 'T').first : text));
    return true;
  }
  return false;
}

std::string_view MemberText(const JsonNode* node, std::string_view name) {
  const JsonNode* member = node == nullptr ? nullptr : node->Find(name);
  return member == nullptr ? std::string_view() : member->text;
}

// A negative factor divides.
Status DecodeCount(JsonNode& value, TypeId type, int64_t factor) {
  if (DecodeInfinity(value, {type})) return {};
  const std::optional<int64_t> count = ParseInt(value.text);
  int64_t units = count.value_or(0) / -std::min<int64_t>(factor, -1);
  const bool is_exact =
      factor > 0 ? !__builtin_mul_overflow(units, factor, &units) : count.value_or(0) % factor == 0;
  const bool fits = type == TypeId::kTime ? units >= 0 && units < iceberg::kMicrosPerDay
                                          : iceberg::Fits({type}, units);
  if (!count || !is_exact || !fits)
    return Invalid("'{}' does not fit a {}", value.text, iceberg::Type{type}.ToString());
  value.Set(Kind::kString, iceberg::ToText({type}, units));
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
  value.Set(Kind::kNumber, std::move(text));
  return {};
}

Status DecodeBytes(JsonNode& value) {
  const std::optional<std::string> bytes = FromBase64(value.text);
  if (!bytes) return Invalid("its bytes are not in base64; set binary.handling.mode=bytes");
  value.Set(value.kind, Hex(*bytes));
  return {};
}

// With time.precision.mode=isostring, also dates and times without a zone end in Z.
void DecodeSpelled(JsonNode& value, const iceberg::Type& type) {
  if (!DecodeInfinity(value, type) && (type.id == TypeId::kDate || type.id == TypeId::kTime) &&
      value.text.ends_with('Z'))
    value.text.remove_suffix(1);
}

iceberg::Type DecimalType(const JsonNode* parameters) {
  const auto number = [&](std::string_view name, int64_t usual) {
    return static_cast<int32_t>(std::clamp<int64_t>(
        ParseInt(MemberText(parameters, name)).value_or(usual), -kMostDigits, kMostDigits));
  };
  const int32_t scale = number("scale", 0);
  const int32_t digits = number("connect.decimal.precision", kMostDigits) - std::min(scale, 0);
  return {TypeId::kDecimal, std::clamp(digits, std::max(scale, 1), kMostDigits),
          std::max(scale, 0)};
}

iceberg::Type DeclaredType(const JsonNode* schema) {
  const std::string_view name = MemberText(schema, "name");
  if (name == kFixedDecimal) return DecimalType(schema->Find("parameters"));
  if (iceberg::Type logical = LogicalTypeNamed(name); logical.id != TypeId::kUnknown)
    return logical;
  const auto* plain = std::ranges::find(kPlain, MemberText(schema, "type"), &TypeByName::first);
  iceberg::Type type{plain == std::end(kPlain) ? TypeId::kString : plain->second};
  if (type.id == TypeId::kStruct) type.fields = DeclaredColumns(*schema);
  if (type.id == TypeId::kList) type.fields = {{0, "element", DeclaredType(schema->Find("items"))}};
  if (type.id == TypeId::kMap)
    type.fields = {{0, "key", DeclaredType(schema->Find("keys"))},
                   {0, "value", DeclaredType(schema->Find("values"))}};
  return type;
}

bool IsPlaceholderText(std::string_view text) {
  static const std::string forms[] = {std::string(kPlaceholder), Base64(kPlaceholder),
                                      Hex(kPlaceholder),
                                      fmt::format(R"({{"{0}":"{0}"}})", kPlaceholder)};
  return std::ranges::contains(forms, text);
}

}  // namespace

iceberg::Type LogicalTypeNamed(std::string_view name) {
  if (name == kFreeDecimal) return {TypeId::kDecimal, kMostDigits, kFreeDecimalScale};
  if (const auto* counted = std::ranges::find(kCounted, name, &Counted::name);
      counted != std::end(kCounted))
    return {counted->type};
  const auto* spelled = std::ranges::find(kSpelled, name, &TypeByName::first);
  return {spelled == std::end(kSpelled) ? TypeId::kUnknown : spelled->second};
}

std::vector<iceberg::Field> DeclaredColumns(const JsonNode& schema) {
  std::vector<iceberg::Field> columns;
  if (const JsonNode* fields = schema.Find("fields")) {
    for (const JsonNode& each : fields->items)
      columns.push_back({0, std::string(MemberText(&each, "field")), DeclaredType(&each)});
  }
  return columns;
}

// The forms are those of Debezium's UnchangedToastedPlaceholder: text, bytes, an hstore as a map
// or as JSON, an array of one text or uuid, and an array of numbers with one for each byte.
bool IsPlaceholder(const JsonNode& value) {
  if (value.items.empty()) return IsPlaceholderText(value.text);
  const JsonNode& first = value.items[0];
  if (value.kind == Kind::kObject)
    return value.items.size() == 1 && first.key == kPlaceholder && first.text == kPlaceholder;
  if (value.items.size() == 1)
    return IsPlaceholderText(first.text) || first.text == kPlaceholderUuid;
  return std::ranges::equal(value.items, kPlaceholder, [](const JsonNode& item, char byte) {
    return item.kind == Kind::kNumber && ParseInt(item.text) == byte;
  });
}

const JsonNode* SchemaOfField(const JsonNode& schema, std::string_view name) {
  const JsonNode* fields = schema.Find("fields");
  if (fields == nullptr) return nullptr;
  const auto found = std::ranges::find(
      fields->items, name, [](const JsonNode& each) { return MemberText(&each, "field"); });
  return found == fields->items.end() ? nullptr : &*found;
}

Status DecodeByName(JsonNode& value, std::string_view name) {
  if (value.kind == Kind::kNumber) {
    const auto* counted = std::ranges::find(kCounted, name, &Counted::name);
    return counted == std::end(kCounted) ? Status()
                                         : DecodeCount(value, counted->type, counted->factor);
  }
  if (const auto* spelled = std::ranges::find(kSpelled, name, &TypeByName::first);
      spelled != std::end(kSpelled))
    DecodeSpelled(value, {spelled->second});
  if (value.kind == Kind::kObject && name == kFreeDecimal)
    return DecodeDecimal(value, MemberText(&value, "value"), MemberText(&value, "scale"));
  return {};
}

Status DecodeBySchema(JsonNode& value, const JsonNode& schema) {
  const std::string_view name = MemberText(&schema, "name");
  if (value.kind == Kind::kString && MemberText(&schema, "type") == "bytes") {
    if (name != kFixedDecimal) return DecodeBytes(value);
    return DecodeDecimal(value, value.text, MemberText(schema.Find("parameters"), "scale"));
  }
  FIRN_TRY(DecodeByName(value, name));
  for (JsonNode& item : value.items) {
    const JsonNode* own = schema.Find(value.kind == Kind::kArray ? "items" : "values");
    if (own == nullptr) own = SchemaOfField(schema, item.key);
    if (own != nullptr) FIRN_TRY(Within(item.key, DecodeBySchema(item, *own)));
  }
  return {};
}

Status DecodeByColumn(JsonNode& value, const iceberg::Type& type) {
  if (!type.IsMoment()) return value.kind == Kind::kString ? DecodeBytes(value) : Status();
  DecodeSpelled(value, type);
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

void FitToColumn(JsonNode& value, const iceberg::Type& type) {
  if (value.kind != Kind::kString) return;
  // A load would read empty text as null.
  if (type.id == TypeId::kBinary && value.text.empty()) value.text = "0x";
  if (iceberg::UnitsPerMicro(type) == 1) return;
  if (value.text == kLatest) value.text = "2262-04-11T00:00:00Z";
  if (value.text == kEarliest) value.text = "1677-09-22T00:00:00Z";
}

}  // namespace firn::formats

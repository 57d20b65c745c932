#include "base/text.h"
#include "formats/debezium/connect_values.h"
#include "iceberg/avro.h"
#include "iceberg/value.h"
#include "streams/record_decoder.h"

namespace firn::streams {
namespace {

namespace avro = iceberg::avro;
using formats::Shape;
using iceberg::Type;
using iceberg::TypeId;

// A few bytes can stand for any number of nulls.
constexpr size_t kMostJsonBytes = 64 * kMiB;

struct LogicalTime {
  std::string_view name;
  TypeId type;
  int64_t factor;  // To that type's unit.
};

constexpr LogicalTime kLogicalTimes[] = {
    {"date", TypeId::kDate, 1},
    {"time-millis", TypeId::kTime, 1000},
    {"time-micros", TypeId::kTime, 1},
    {"timestamp-millis", TypeId::kTimestampTz, 1000},
    {"timestamp-micros", TypeId::kTimestampTz, 1},
    {"timestamp-nanos", TypeId::kTimestampTzNs, 1},
    {"local-timestamp-millis", TypeId::kTimestamp, 1000},
    {"local-timestamp-micros", TypeId::kTimestamp, 1},
    {"local-timestamp-nanos", TypeId::kTimestampNs, 1},
};

const LogicalTime* LogicalTimeOf(const avro::Node& node) {
  const auto* found = std::ranges::find(kLogicalTimes, node.logical_type, &LogicalTime::name);
  return found == std::end(kLogicalTimes) ? nullptr : found;
}

// Kafka Connect's converter names the types that Avro has no word for.
Type ConnectTypeOf(const avro::Node& node) {
  return node.connect_name.empty() || !node.logical_type.empty()
             ? Type()
             : formats::LogicalTypeNamed(node.connect_name);
}

// Null for a union of several types besides null.
const avro::Node* OnlyBranch(const avro::Node& node) {
  const avro::Node* only = &node;
  for (size_t i = 0; node.kind == avro::Kind::kUnion && i < node.children.size(); ++i) {
    if (node.children[i].node->kind == avro::Kind::kNull) continue;
    if (only != &node) return nullptr;
    only = node.children[i].node.get();
  }
  return only;
}

Type PrimitiveTypeOf(const avro::Node& node) {
  if (const LogicalTime* time = LogicalTimeOf(node)) return {time->type};
  if (node.logical_type == "decimal")
    return node.precision > 38 ? Type{TypeId::kDecimal, 38, std::min(node.scale, 18)}
                               : Type{TypeId::kDecimal, node.precision, node.scale};
  if (node.logical_type == "uuid") return {TypeId::kUuid};
  switch (node.kind) {
      // clang-format off
    case avro::Kind::kBoolean: return {TypeId::kBoolean};
    case avro::Kind::kInt: return {TypeId::kInt};
    case avro::Kind::kLong: return {TypeId::kLong};
    case avro::Kind::kFloat: return {TypeId::kFloat};
    case avro::Kind::kDouble: return {TypeId::kDouble};
    case avro::Kind::kBytes: case avro::Kind::kFixed: return {TypeId::kBinary};
    default: return {TypeId::kString};
      // clang-format on
  }
}

Shape AvroShape(const avro::Node& written, std::string name) {
  Shape shape{std::move(name), {TypeId::kString}};
  const avro::Node* node = OnlyBranch(written);
  if (node == nullptr) return shape;
  if (const Type named = ConnectTypeOf(*node); named.id != TypeId::kUnknown) {
    shape.type = named;
  } else if (node->kind == avro::Kind::kRecord && !node->children.empty()) {
    shape.type.id = TypeId::kStruct;
    for (const avro::Child& field : node->children)
      shape.parts.push_back(AvroShape(*field.node, field.name));
  } else if (node->kind == avro::Kind::kArray) {
    shape.type.id = TypeId::kList;
    shape.parts = {AvroShape(*node->children[0].node, "element")};
  } else if (node->kind == avro::Kind::kMap) {
    shape.type.id = TypeId::kMap;
    shape.parts = {{"key", {TypeId::kString}}, AvroShape(*node->children[0].node, "value")};
  } else {
    shape.type = PrimitiveTypeOf(*node);
  }
  return shape;
}

class AvroRecords final : public RecordDecoder {
 public:
  AvroRecords(std::shared_ptr<const avro::Node> schema, bool of_events)
      : schema_(std::move(schema)), shape_(AvroShape(*schema_, "")), of_events_(of_events) {}

  Result<const Shape*> Decode(std::string_view record, std::string& json) override {
    avro::Decoder in(record);
    most_bytes_ = json.size() + kMostJsonBytes;
    FIRN_TRY(Append(in, *schema_, json));
    if (!in.ok()) return Invalid("{}", in.failure());
    if (!in.rest().empty()) return Invalid("it is longer than its schema says");
    return &shape_;
  }
  Result<const Shape*> UsualShape() override { return &shape_; }

 private:
  static Status AppendWhole(const avro::Node& node, int64_t number, std::string& json) {
    if (const LogicalTime* time = node.logical_type.empty() ? nullptr : LogicalTimeOf(node)) {
      if (__builtin_mul_overflow(number, time->factor, &number) ||
          !iceberg::Fits({time->type}, number))
        return Invalid("a {} is out of range", time->name);
      return AppendJsonText(iceberg::ToText({time->type}, number), json);
    }
    const fmt::format_int digits(number);
    if (node.connect_name.empty()) {
      json.append(digits.data(), digits.size());
      return {};
    }
    formats::JsonNode value{.kind = formats::JsonNode::Kind::kNumber,
                            .text = {digits.data(), digits.size()}};
    FIRN_TRY(formats::DecodeByName(value, node.connect_name));
    json += value.ToText();
    return {};
  }

  Status AppendBytes(const avro::Node& node, std::string_view bytes, std::string& json) const {
    if (node.logical_type == "uuid" && bytes.size() == 16)
      return AppendJsonText(iceberg::ToText({TypeId::kUuid}, std::string(bytes)), json);
    if (node.logical_type != "decimal") {
      AppendJsonBytes(bytes, of_events_, json);
      return {};
    }
    const std::optional<Int128> unscaled = iceberg::DecimalFromBytes(bytes);
    if (!unscaled || node.scale < 0 || node.scale > 38)
      return Invalid("a decimal has more than 38 digits");
    json += iceberg::ToText({TypeId::kDecimal, 38, node.scale}, *unscaled);
    return {};
  }

  Status AppendRecord(avro::Decoder& in, const avro::Node& node, std::string& json) {
    const size_t start = json.size();
    json += '{';
    std::vector<std::string>& keys = keys_[&node];
    while (keys.size() < node.children.size())
      keys.push_back(Quoted(node.children[keys.size()].name) + ':');
    for (const auto& [key, field] : std::views::zip(keys, node.children)) {
      json += key;
      if (const Status added = Append(in, *field.node, json); !added)
        return Within(field.name, added);
      json += ',';
    }
    CloseJson('}', json);
    if (ConnectTypeOf(node).id == TypeId::kUnknown) return {};
    // A decimal with a scale of its own.
    const std::string parts = json.substr(start);
    formats::JsonParser parser;
    formats::JsonNode value = FIRN_TRY(parser.Parse(parts));
    FIRN_TRY(formats::DecodeByName(value, node.connect_name));
    json.replace(start, parts.size(), value.ToText());
    return {};
  }

  Status AppendItems(avro::Decoder& in, const avro::Node& node, std::string& json) {
    const bool is_map = node.kind == avro::Kind::kMap;
    json += is_map ? '{' : '[';
    for (int64_t count = in.BlockCount(); count > 0; count = in.BlockCount()) {
      for (; count > 0 && in.ok(); --count) {
        if (json.size() > most_bytes_) return Invalid("it unpacks to more than 64 MB");
        if (is_map) FIRN_TRY(AppendJsonText(in.Bytes(), json).transform([&] { json += ':'; }));
        FIRN_TRY(Append(in, *node.children[0].node, json));
        json += ',';
      }
    }
    CloseJson(is_map ? '}' : ']', json);
    return {};
  }

  template <class T>
  static void AppendFloat(avro::Decoder& in, std::string& json) {
    const std::string_view bytes = in.Fixed(sizeof(T));
    AppendJsonNumber(in.ok() ? FromLittleEndian<T>(bytes) : T(), json);
  }

  Status Append(avro::Decoder& in, const avro::Node& written, std::string& json) {
    using enum avro::Kind;
    const avro::Node& node = in.Resolve(written);
    switch (node.kind) {
        // clang-format off
      case kBoolean: json += in.Fixed(1) == "\1" ? "true" : "false"; return {};
      case kInt: case kLong: return AppendWhole(node, in.Long(), json);
      case kFloat: AppendFloat<float>(in, json); return {};
      case kDouble: AppendFloat<double>(in, json); return {};
      case kBytes: return AppendBytes(node, in.Bytes(), json);
      case kFixed: return AppendBytes(node, in.Fixed(node.size), json);
      case kString: return AppendJsonText(in.Bytes(), json);
      case kRecord: return AppendRecord(in, node, json);
      case kArray: case kMap: return AppendItems(in, node, json);
      // clang-format on
      case kEnum: {
        const auto symbol = static_cast<uint64_t>(in.Long());
        if (symbol >= node.symbols.size()) return Invalid("an enum has no such symbol");
        return AppendJsonText(node.symbols[symbol], json);
      }
      default:
        json += "null";
        return {};
    }
  }

  const std::shared_ptr<const avro::Node> schema_;
  const Shape shape_;
  const bool of_events_;
  size_t most_bytes_ = 0;
  std::map<const avro::Node*, std::vector<std::string>> keys_;  // Of records, as JSON has them.
};

}  // namespace

Result<std::unique_ptr<RecordDecoder>> AvroDecoder(const SchemaTexts& schema, bool of_events) {
  // Within one union, each type knows the names of those before it.
  std::string all = "[";
  for (const SchemaTexts::Reference& each : schema.references) all.append(each.text).append(",");
  const auto parsed = FIRN_TRY(avro::ParseSchema(all + schema.text + "]"));
  return std::make_unique<AvroRecords>(parsed->children.back().node, of_events);
}

}  // namespace firn::streams

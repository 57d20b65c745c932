#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/descriptor_database.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "base/text.h"
#include "iceberg/avro.h"
#include "iceberg/value.h"
#include "streams/record_decoder.h"

namespace firn::streams {
namespace {

namespace pb = google::protobuf;
using Proto = pb::FieldDescriptor;

constexpr int64_t kMostColumnParts = 100'000;

// Serializers do not register these, and the library lacks them.
constexpr std::pair<std::string_view, std::string_view> kKnownFiles[] = {
    {"confluent/type/decimal.proto",
     "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale "
     "= 3; }"},
    {"google/type/date.proto",
     "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
    {"google/type/timeofday.proto",
     "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = "
     "3; "
     "int32 nanos = 4; }"},
    {"google/type/money.proto",
     "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos "
     "= 3; }"},
};

// A registry gives a schema as the text of a .proto file, or as its descriptor in base64.
Result<pb::FileDescriptorProto> ParseProtoFile(const std::string& text, const std::string& name) {
  struct FirstError final : pb::io::ErrorCollector {
    void RecordError(int line, int, std::string_view message) override {
      if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
    }
    std::string text;
  } error;
  pb::FileDescriptorProto file;
  if (const auto bytes = FromBase64(text); !bytes || !file.ParseFromString(*bytes)) {
    pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
    pb::io::Tokenizer tokens(&input, &error);
    pb::compiler::Parser parser;
    parser.RecordErrorsTo(&error);
    if (!parser.Parse(&tokens, &file)) return Invalid("{}", error.text);
  }
  file.set_name(name);
  return file;
}

bool IsTimestamp(const pb::Descriptor& type) {
  return type.well_known_type() == pb::Descriptor::WELLKNOWNTYPE_TIMESTAMP;
}

// A wrapper stands for its one value, which may then be null.
bool IsWrapper(const pb::Descriptor& type) {
  return type.file()->name() == "google/protobuf/wrappers.proto";
}

class ProtoShapes {
 public:
  Result<formats::Shape> Of(const pb::Descriptor& type, std::string name) {
    using iceberg::TypeId;
    if (type.is_placeholder()) return Invalid("the registry lacks the type {}", type.full_name());
    if (++parts_ > kMostColumnParts) return TooLarge("it has more than {} parts", kMostColumnParts);
    if (IsTimestamp(type)) return formats::Shape{std::move(name), {TypeId::kTimestampTz}};
    if (IsWrapper(type)) return OfOne(*type.field(0), std::move(name));
    // No column can hold itself, so from there on it is JSON.
    if (type.field_count() == 0 || std::ranges::contains(open_, &type))
      return formats::Shape{std::move(name), {TypeId::kString}};
    open_.push_back(&type);
    formats::Shape shape{std::move(name), {TypeId::kStruct}};
    for (int i = 0; i < type.field_count(); ++i) {
      const Proto& field = *type.field(i);
      formats::Shape& part =
          shape.parts.emplace_back(FIRN_TRY(OfOne(field, std::string(field.name()))));
      if (field.is_map()) {
        part.type.id = TypeId::kMap;
      } else if (field.is_repeated()) {
        formats::Shape item = std::exchange(part, {part.name, {TypeId::kList}});
        item.name = "element";
        part.parts = {std::move(item)};
      }
    }
    open_.pop_back();
    return shape;
  }

 private:
  Result<formats::Shape> OfOne(const Proto& field, std::string name) {
    using enum iceberg::TypeId;
    formats::Shape shape{std::move(name)};
    switch (field.cpp_type()) {
        // clang-format off
      case Proto::CPPTYPE_MESSAGE: return Of(*field.message_type(), shape.name);
      case Proto::CPPTYPE_BOOL: shape.type = {kBoolean}; break;
      case Proto::CPPTYPE_INT32: shape.type = {kInt}; break;
      case Proto::CPPTYPE_INT64: case Proto::CPPTYPE_UINT32: shape.type = {kLong}; break;
      case Proto::CPPTYPE_UINT64: shape.type = {kDecimal, 20, 0}; break;
      case Proto::CPPTYPE_FLOAT: shape.type = {kFloat}; break;
      case Proto::CPPTYPE_DOUBLE: shape.type = {kDouble}; break;
      default: shape.type = {field.type() == Proto::TYPE_BYTES ? kBinary : kString};
        // clang-format on
    }
    return shape;
  }

  std::vector<const pb::Descriptor*> open_;
  int64_t parts_ = 0;
};

class ProtobufRecords final : public RecordDecoder {
 public:
  explicit ProtobufRecords(bool of_events) : of_events_(of_events) {
    // Options, such as a registry's own, may come from files that are not to be had.
    pool_.AllowUnknownDependencies();
  }

  Status Load(const SchemaTexts& schema) {
    const std::string own_name = "record.proto";
    std::map<std::string, std::string> texts{{own_name, schema.text}};
    for (const auto& [name, text] : schema.references) {
      if (!name.starts_with("google/protobuf/")) texts.emplace(name, text);
    }
    for (const auto& [name, text] : kKnownFiles)
      texts.emplace(name, fmt::format(R"(syntax = "proto3"; {})", text));
    for (const auto& [name, text] : texts)
      files_.Add(FIRN_TRY(Within(name, ParseProtoFile(text, name))));
    file_ = pool_.FindFileByName(own_name);
    if (file_ == nullptr) return Invalid("{}", errors_.first);
    return file_->message_type_count() > 0 ? Status() : Invalid("it has no message");
  }

  Result<const formats::Shape*> UsualShape() override {
    std::set<const pb::Descriptor*> parts;
    for (int i = 0; i < file_->message_type_count(); ++i) {
      const pb::Descriptor* type = file_->message_type(i);
      for (int field = 0; field < type->field_count(); ++field) {
        if (type->field(field)->message_type() != type)
          parts.insert(type->field(field)->message_type());
      }
    }
    int whole = 0;
    while (whole + 1 < file_->message_type_count() && parts.contains(file_->message_type(whole)))
      ++whole;
    return &FIRN_TRY(KindOf(*file_->message_type(whole)))->shape;
  }

  Result<const formats::Shape*> Decode(std::string_view record, std::string& json) override {
    // The record's type is given by its path among the nested ones. No path stands for the first.
    iceberg::avro::Decoder path(record);
    int64_t steps = path.Long();
    const pb::Descriptor* type = steps == 0 ? file_->message_type(0) : nullptr;
    for (; steps > 0 && path.ok(); --steps) {
      const int64_t at = path.Long();
      if (at < 0 ||
          at >= (type == nullptr ? file_->message_type_count() : type->nested_type_count()))
        break;
      type = type == nullptr ? file_->message_type(static_cast<int>(at))
                             : type->nested_type(static_cast<int>(at));
    }
    if (steps != 0 || !path.ok()) return Invalid("it names a message that its schema lacks");
    Kind& kind = *FIRN_TRY(KindOf(*type));
    if (!kind.message->ParseFromString(path.rest()))
      return Invalid("it is no {}", type->full_name());
    FIRN_TRY(AppendMessage(*kind.message, json));
    return &kind.shape;
  }

 private:
  struct Kind {
    std::unique_ptr<pb::Message> message;
    formats::Shape shape;
  };

  struct Errors final : pb::DescriptorPool::ErrorCollector {
    void RecordError(std::string_view, std::string_view element, const pb::Message*, ErrorLocation,
                     std::string_view message) override {
      if (first.empty()) first = fmt::format("{}: {}", element, message);
    }
    std::string first;
  };

  Result<Kind*> KindOf(const pb::Descriptor& type) {
    if (const auto known = kinds_.find(&type); known != kinds_.end()) return &known->second;
    formats::Shape shape = FIRN_TRY(ProtoShapes().Of(type, ""));
    return &(kinds_[&type] = {std::unique_ptr<pb::Message>(factory_.GetPrototype(&type)->New()),
                              std::move(shape)});
  }

  // `at` is negative for a field that is not repeated.
  Status AppendValue(const pb::Message& message, const Proto* field, int at,
                     std::string& json) const {
    const pb::Reflection& get = *message.GetReflection();
    const auto read = [&](auto single, auto repeated) {
      return at < 0 ? (get.*single)(message, field) : (get.*repeated)(message, field, at);
    };
    using R = pb::Reflection;
    switch (field->cpp_type()) {
        // clang-format off
      case Proto::CPPTYPE_BOOL: json += read(&R::GetBool, &R::GetRepeatedBool) ? "true" : "false"; return {};
      case Proto::CPPTYPE_INT32: json += std::to_string(read(&R::GetInt32, &R::GetRepeatedInt32)); return {};
      case Proto::CPPTYPE_INT64: json += std::to_string(read(&R::GetInt64, &R::GetRepeatedInt64)); return {};
      case Proto::CPPTYPE_UINT32: json += std::to_string(read(&R::GetUInt32, &R::GetRepeatedUInt32)); return {};
      case Proto::CPPTYPE_UINT64: json += std::to_string(read(&R::GetUInt64, &R::GetRepeatedUInt64)); return {};
      case Proto::CPPTYPE_FLOAT: AppendJsonNumber(read(&R::GetFloat, &R::GetRepeatedFloat), json); return {};
      case Proto::CPPTYPE_DOUBLE: AppendJsonNumber(read(&R::GetDouble, &R::GetRepeatedDouble), json); return {};
      // clang-format on
      case Proto::CPPTYPE_ENUM: {
        const int number = read(&R::GetEnumValue, &R::GetRepeatedEnumValue);
        const pb::EnumValueDescriptor* known = field->enum_type()->FindValueByNumber(number);
        return AppendJsonText(
            known == nullptr ? std::to_string(number) : std::string(known->name()), json);
      }
      case Proto::CPPTYPE_STRING: {
        const std::string text = read(&R::GetString, &R::GetRepeatedString);
        if (field->type() != Proto::TYPE_BYTES) return AppendJsonText(text, json);
        AppendJsonBytes(text, of_events_, json);
        return {};
      }
      default:
        return AppendMessage(
            at < 0 ? get.GetMessage(message, field) : get.GetRepeatedMessage(message, field, at),
            json);
    }
  }

  Status AppendRepeated(const pb::Message& message, const Proto* field, std::string& json) const {
    const pb::Reflection& get = *message.GetReflection();
    json += field->is_map() ? '{' : '[';
    for (int at = 0; at < get.FieldSize(message, field); ++at) {
      if (field->is_map()) {
        const pb::Message& entry = get.GetRepeatedMessage(message, field, at);
        std::string key;
        FIRN_TRY(AppendValue(entry, field->message_type()->map_key(), -1, key));
        json.append(key.starts_with('"') ? key : Quoted(key)).append(":");
        FIRN_TRY(AppendValue(entry, field->message_type()->map_value(), -1, json));
      } else {
        FIRN_TRY(AppendValue(message, field, at, json));
      }
      json += ',';
    }
    CloseJson(field->is_map() ? '}' : ']', json);
    return {};
  }

  Status AppendMessage(const pb::Message& message, std::string& json) const {
    const pb::Descriptor& type = *message.GetDescriptor();
    const pb::Reflection& get = *message.GetReflection();
    if (IsWrapper(type)) return AppendValue(message, type.field(0), -1, json);
    if (IsTimestamp(type)) {
      int64_t micros = 0;
      if (__builtin_mul_overflow(get.GetInt64(message, type.field(0)), 1'000'000, &micros) ||
          __builtin_add_overflow(micros, get.GetInt32(message, type.field(1)) / 1000, &micros))
        return Invalid("a timestamp is out of range");
      return AppendJsonText(iceberg::ToText({iceberg::TypeId::kTimestampTz}, micros), json);
    }
    json += '{';
    for (int i = 0; i < type.field_count(); ++i) {
      const Proto* field = type.field(i);
      json.append("\"").append(field->name()).append("\":");
      if (field->is_repeated()) {
        FIRN_TRY(AppendRepeated(message, field, json));
      } else if (field->has_presence() && !field->has_default_value() &&
                 !get.HasField(message, field)) {
        json += "null";
      } else {
        FIRN_TRY(AppendValue(message, field, -1, json));
      }
      json += ',';
    }
    CloseJson('}', json);
    return {};
  }

  const bool of_events_;
  pb::SimpleDescriptorDatabase files_;
  pb::DescriptorPoolDatabase library_{*pb::DescriptorPool::generated_pool()};
  pb::MergedDescriptorDatabase all_{&files_, &library_};
  Errors errors_;
  pb::DescriptorPool pool_{&all_, &errors_};
  pb::DynamicMessageFactory factory_;
  const pb::FileDescriptor* file_ = nullptr;
  std::map<const pb::Descriptor*, Kind> kinds_;
};

}  // namespace

Result<std::unique_ptr<RecordDecoder>> ProtobufDecoder(const SchemaTexts& schema, bool of_events) {
  auto decoder = std::make_unique<ProtobufRecords>(of_events);
  FIRN_TRY(decoder->Load(schema));
  return decoder;
}

}  // namespace firn::streams

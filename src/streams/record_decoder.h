// Records in Avro or Protobuf, as the JSON that a load reads and that a quarantine can replay.
#pragma once

#include <memory>

#include <fmt/compile.h>

#include "formats/shape.h"

namespace firn::streams {

// A schema's text, with those that it refers to. Each of them follows those that it needs.
struct SchemaTexts {
  struct Reference {
    std::string name;
    std::string text;
  };

  std::string text;
  std::vector<Reference> references;
};

// Decodes the records of one schema. For one thread at a time.
class RecordDecoder {
 public:
  virtual ~RecordDecoder() = default;

  // Appends a record, which is without the registry's prefix. Returns the columns that the schema
  // gives it, which live as long as the decoder.
  virtual Result<const formats::Shape*> Decode(std::string_view record, std::string& json) = 0;
  // Those of a record of the schema's first type that is no part of another.
  virtual Result<const formats::Shape*> UsualShape() = 0;
};

// Debezium's events have their bytes in base64, and other rows in hex.
Result<std::unique_ptr<RecordDecoder>> AvroDecoder(const SchemaTexts& schema, bool of_events);
Result<std::unique_ptr<RecordDecoder>> ProtobufDecoder(const SchemaTexts& schema, bool of_events);

// These append a JSON value.
Status AppendJsonText(std::string_view text, std::string& json);
void AppendJsonBytes(std::string_view bytes, bool in_base64, std::string& json);
template <std::floating_point T>
void AppendJsonNumber(T number, std::string& json) {
  if (std::isfinite(number)) {
    std::array<char, 32> text{};
    json.append(text.data(), fmt::format_to(text.data(), FMT_COMPILE("{}"), number) - text.data());
  } else if (std::isnan(number)) {
    json += "NaN";
  } else {
    json += number < 0 ? "-Infinity" : "Infinity";
  }
}
// After the last member or item, each of which is followed by a comma.
void CloseJson(char bracket, std::string& json);

}  // namespace firn::streams

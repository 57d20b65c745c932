#pragma once

#include "http/client.h"
#include "streams/record_decoder.h"

namespace firn::streams {

// The stream's setting that names the registry.
inline constexpr const char* kRegistrySetting = "schema.registry.url";

// A client of a registry with Confluent's API. For one thread at a time.
class SchemaRegistry {
 public:
  // Takes its own out of a stream's settings. Nothing if they name no registry.
  static Result<std::optional<SchemaRegistry>> TakeFrom(Properties& settings, bool of_events);

  // Whether it starts as a registry's serializer has it: with a zero and the schema's id.
  static bool IsFramed(std::string_view record);
  // Appends such a record as JSON, and returns its columns, or null for a record in JSON. With
  // kInvalid the record is at fault. After any other error it is to be tried again.
  Result<const formats::Shape*> Decode(std::string_view record, std::string& json);
  // Of the newest schema under that subject. Null if it has none in Avro or Protobuf.
  Result<const formats::Shape*> LatestOf(const std::string& subject);

  std::function<Status()> check;

 private:
  // Nothing if the registry says that it has no such schema or subject.
  Result<std::optional<Json>> Ask(const std::string& path);
  Status AddReferences(const Json& schema, SchemaTexts& texts, std::set<std::string>& seen);
  // Null for a schema of JSON.
  Result<RecordDecoder*> DecoderFor(uint32_t id);

  std::string url_;
  http::Fields headers_;
  std::optional<http::Client> client_;
  bool of_events_ = false;
  std::map<uint32_t, std::unique_ptr<RecordDecoder>> decoders_;
  std::map<uint32_t, Error> unknown_;
};

}  // namespace firn::streams

#include "streams/schema_registry.h"

#include "base/clock.h"
#include "base/text.h"

namespace firn::streams {
namespace {

constexpr size_t kFrameBytes = 5;
constexpr int64_t kMostAnswerMs = 15 * kSecondMs;
constexpr size_t kMostReferences = 1000;
constexpr size_t kMostUnknownIds = 1000;
// The registry's own codes for a subject, a version and a schema that it lacks.
constexpr int64_t kMissingCodes[] = {40401, 40402, 40403};

}  // namespace

Result<std::optional<SchemaRegistry>> SchemaRegistry::TakeFrom(Properties& settings,
                                                               bool of_events) {
  const auto take = [&](const char* key) {
    const auto taken = settings.extract(key);
    return taken ? taken.mapped() : "";
  };
  SchemaRegistry registry;
  registry.url_ = WithoutLastSlash(take(kRegistrySetting));
  registry.of_events_ = of_events;
  registry.client_.emplace(http::Trust{take("schema.registry.ssl.ca.location")});
  take("basic.auth.credentials.source");
  if (const std::string user = take("basic.auth.user.info"); !user.empty())
    registry.headers_.Add("Authorization", "Basic " + Base64(user));
  if (registry.url_.empty()) return std::nullopt;
  if (!registry.url_.starts_with("http://") && !registry.url_.starts_with("https://"))
    return Invalid("--registry takes a URL that starts with http:// or https://");
  // So that no message about the URL has the password.
  const size_t host = registry.url_.find("//") + 2;
  if (const size_t at = registry.url_.rfind('@'); at != std::string::npos) {
    const auto user = PercentDecode(registry.url_.substr(host, at - host), Plus::kLiteral);
    if (!user) return Invalid("in the registry's password, write %25 for a %");
    registry.headers_.Add("Authorization", "Basic " + Base64(*user));
    registry.url_.erase(host, at + 1 - host);
  }
  return registry;
}

bool SchemaRegistry::IsFramed(std::string_view record) {
  return record.size() >= kFrameBytes && record[0] == '\0';
}

Result<std::optional<Json>> SchemaRegistry::Ask(const std::string& path) {
  const int64_t end_ms = SystemClock().ElapsedMs() + kMostAnswerMs;
  const auto is_wanted = [&]() -> Status {
    if (SystemClock().ElapsedMs() > end_ms) return Unavailable("it does not answer");
    return check ? check() : Status();
  };
  const Result<http::Response> reply =
      client_->Send("GET", url_ + path, headers_, "", {.check = is_wanted});
  if (Is(reply, ErrorKind::kCancelled)) return Failure(reply.error());
  if (!reply) return Unavailable("cannot reach the schema registry: {}", reply.error());
  Json body = ParseJson(reply->body).value_or(Json());
  if (reply->status == 200 && Find(body, "schema") != nullptr) return body;
  // A proxy's or a wrong URL's 404 says nothing about the schema.
  if (std::ranges::contains(kMissingCodes, Get<int64_t>(body, "error_code").value_or(0)))
    return std::nullopt;
  return Unavailable("the schema registry answers {} for {}; check its URL and credentials",
                     reply->status, path);
}

Status SchemaRegistry::AddReferences(const Json& schema, SchemaTexts& texts,
                                     std::set<std::string>& seen) {
  for (const Json& reference : FIRN_TRY(GetOptionalList(
           schema, "references", [](const Json& each) { return Result<Json>(each); }))) {
    std::string name = FIRN_TRY(Get<std::string>(reference, "name"));
    if (!seen.insert(name).second) continue;
    if (seen.size() > kMostReferences)
      return TooLarge("it refers to more than {} schemas", kMostReferences);
    const std::string subject = PercentEncode(FIRN_TRY(Get<std::string>(reference, "subject")));
    const std::optional<Json> other =
        FIRN_TRY(Ask(fmt::format("/subjects/{}/versions/{}?deleted=true", subject,
                                 FIRN_TRY(Get<int64_t>(reference, "version")))));
    if (!other) return Unavailable("the registry lacks {}, to which it refers", name);
    FIRN_TRY(AddReferences(*other, texts, seen));
    texts.references.emplace_back(std::move(name), FIRN_TRY(Get<std::string>(*other, "schema")));
  }
  return {};
}

Result<RecordDecoder*> SchemaRegistry::DecoderFor(uint32_t id) {
  if (const auto known = decoders_.find(id); known != decoders_.end()) return known->second.get();
  if (const auto known = unknown_.find(id); known != unknown_.end()) return Failure(known->second);
  const std::optional<Json> schema = FIRN_TRY(Ask(fmt::format("/schemas/ids/{}", id)));
  if (!schema) {
    if (unknown_.size() == kMostUnknownIds) unknown_.clear();
    return Failure(unknown_[id] = Invalid("the registry has no schema {}", id).error());
  }
  auto decoder = [&]() -> Result<std::unique_ptr<RecordDecoder>> {
    const std::string type = FIRN_TRY(GetOr<std::string>(*schema, "schemaType", "AVRO"));
    if (type == "JSON") return nullptr;
    SchemaTexts texts{FIRN_TRY(Get<std::string>(*schema, "schema"))};
    std::set<std::string> seen;
    FIRN_TRY(AddReferences(*schema, texts, seen));
    return type == "PROTOBUF" ? ProtobufDecoder(texts, of_events_) : AvroDecoder(texts, of_events_);
  }();
  if (Is(decoder, ErrorKind::kCancelled)) return Failure(decoder.error());
  // Its records are sound, and could not be replayed from the quarantine. So they wait.
  if (!decoder) return Unavailable("cannot use the registry's schema {}: {}", id, decoder.error());
  return (decoders_[id] = *std::move(decoder)).get();
}

Result<const formats::Shape*> SchemaRegistry::Decode(std::string_view record, std::string& json) {
  const auto id = std::byteswap(FromLittleEndian<uint32_t>(record.substr(1)));
  RecordDecoder* decoder = FIRN_TRY(DecoderFor(id));
  record.remove_prefix(kFrameBytes);
  if (decoder == nullptr) {
    json += record;
    return nullptr;
  }
  Result<const formats::Shape*> shape = decoder->Decode(record, json);
  if (!shape) return Invalid("it does not fit the registry's schema {}: {}", id, shape.error());
  return shape;
}

Result<const formats::Shape*> SchemaRegistry::LatestOf(const std::string& subject) {
  const std::optional<Json> latest =
      FIRN_TRY(Ask(fmt::format("/subjects/{}/versions/latest", PercentEncode(subject))));
  RecordDecoder* decoder =
      latest ? FIRN_TRY(DecoderFor(static_cast<uint32_t>(FIRN_TRY(Get<int64_t>(*latest, "id")))))
             : nullptr;
  return decoder == nullptr ? nullptr : decoder->UsualShape();
}

}  // namespace firn::streams

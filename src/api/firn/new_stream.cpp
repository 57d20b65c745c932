// Adds a stream of a topic or of files, with its table if that is missing.
#include "api/firn/handlers.h"
#include "api/firn/postgres_streams.h"
#include "api/firn/streams.h"
#include "api/firn/work.h"
#include "contracts/stored_contract.h"
#include "formats/debezium/debezium.h"
#include "formats/names.h"
#include "streams/files_run.h"

namespace firn::api::own {
namespace {

using streams::Stream;

constexpr int64_t kUsualIntervalMs = 5 * kSecondMs;
const std::initializer_list<std::string_view> kStreamFields{
    "name",          "brokers", "topic",    "topic_pattern", "registry",
    "kafka_columns", "files",   "settings", "from",          "commit_every"};
constexpr std::string_view kOfNewTable[] = {"partition_by", "sort_by", "format_version"};

// So that a wrong key or contract shows now, and not with the first record.
Status CheckKey(const Call& call, const catalog::TableRecord& record, formats::Options options) {
  const catalog::TablePtr table = FIRN_TRY(call.catalog().tables.Load(record));
  const auto binding = FIRN_TRY(pgstream::Binding::Of(table->metadata));
  if (binding && FIRN_TRY(pgstream::Member::Exists(call.database(), binding->stream_id, record.id)))
    return Invalid("{} follows a database, and takes no other rows", record.name.AsWritten());
  const iceberg::Schema& schema = table->metadata.CurrentSchema();
  const auto contract = FIRN_TRY(contracts::ContractOf(call.database(), record.id));
  FIRN_TRY(formats::ChooseKey(schema, contract ? contract->terms.key : std::vector<std::string>(),
                              options));
  for (const std::string& name : options.key) {
    if (formats::MatchName(name, schema.fields) == nullptr)
      FIRN_TRY(Within("--key", iceberg::FindColumn(schema, name, false)));
  }
  if (options.mode == formats::Mode::kCdc && contract && !contract->terms.allowed &&
      !std::ranges::contains(schema.fields, formats::kPositionColumn, &iceberg::Field::name))
    return Invalid(
        "change events need the text column {}, and the contract allows no new column; add it "
        "first",
        formats::kPositionColumn);
  return {};
}

// Its kind, and what it reads.
Status ReadSource(const Json& json, Stream& stream) {
  constexpr std::pair<const char*, Stream::Kind> kSources[] = {
      {"topic", Stream::Kind::kTopic},
      {"topic_pattern", Stream::Kind::kTopics},
      {"files", Stream::Kind::kFiles}};
  int count = 0;
  for (const auto& [key, kind] : kSources) {
    if (Find(json, key) == nullptr) continue;
    ++count;
    stream.kind = kind;
    stream.start.topic = FIRN_TRY(Get<std::string>(json, key));
  }
  if (count != 1) return Invalid("give one of --postgres, --topic, --topic-pattern and --files");
  if (stream.kind == Stream::Kind::kFiles) {
    for (const char* key : {"brokers", "registry", "kafka_columns"}) {
      if (Find(json, key) != nullptr) return Invalid("'{}' is for Kafka, and not for files", key);
    }
    return {};
  }
  if (Find(json, "brokers") == nullptr) return Invalid("a topic needs --brokers");
  stream.brokers = FIRN_TRY(Get<std::string>(json, "brokers"));
  stream.kafka_columns = FIRN_TRY(GetOptionalList(json, "kafka_columns", As<std::string>));
  return streams::CheckKafkaColumns(stream.kafka_columns);
}

// Takes from the registry what the request leaves open: the table's columns, and the events' key.
Status PrepareTopic(const Call& call, const Json& json, bool exists, Stream& stream,
                    formats::Options& options) {
  const streams::Streams& all = call.services.streams;
  if (options.mode == formats::Mode::kCdc && !stream.kafka_columns.empty())
    return Invalid("--kafka-columns is for rows, and not for change events");
  const bool lacks_key = options.mode == formats::Mode::kCdc && options.key.empty();
  if (exists && (!lacks_key || Find(json, "registry") == nullptr)) return {};
  Stream first = stream;
  if (stream.kind == Stream::Kind::kTopics) {
    const auto topics =
        FIRN_TRY(streams::Streams::TopicsOf(stream, *FIRN_TRY(all.Connect(stream))));
    if (!topics.empty()) first.start.topic = topics.front();
  }
  streams::RecordRows rows = FIRN_TRY(all.RowsOf(first, [&] { return CheckWanted(call); }));
  if (lacks_key && rows.has_registry()) {
    options.key = FIRN_TRY(rows.RegisteredKey());
    if (!options.key.empty()) stream.options.as_object()["key"] = ToJsonArray(options.key);
  }
  if (exists) return {};
  const std::vector<formats::Shape> columns =
      rows.has_registry() ? FIRN_TRY(rows.RegisteredColumns()) : std::vector<formats::Shape>();
  if (columns.empty())
    return Coded(
        "NoSuchTable",
        NotFound("the table {} does not exist; create it first, with `firn load` or any engine, or "
                 "give a --registry that has the topic's schema",
                 call.name.AsWritten()));
  // No table is made for a stream that cannot start.
  FIRN_TRY(all.Connect(first)
               .and_then([](const auto& consumer) { return consumer->Describe(); })
               .transform_error([](const Error& error) { return Invalid("{}", error).error(); }));
  iceberg::Schema schema =
      streams::Widened({.format_version = FIRN_TRY(GetOr(json, "format_version", 2))}, columns);
  formats::Options keyed = options;
  FIRN_TRY(formats::ChooseKey(schema, {}, keyed));
  for (const std::string& name : keyed.key)
    FIRN_TRY(Within("--key", iceberg::FindColumn(schema, name, false)));
  return CreateWithSchema(call, call.name, std::move(schema), json);
}

}  // namespace

Reply AddStream(const Call& call) {
  const Result<catalog::TableRecord> found = call.catalog().tables.Find(call.name);
  if (Is(found, ErrorKind::kNotFound)) {
    FIRN_TRY(call.authorizer.PermitMissing(kToManageStreams, call.name));
    FIRN_TRY(call.authorizer.Permit(kToManageStreams, call.space()));
    FIRN_TRY(call.authorizer.PermitCreateWithNamespace(call.name));
  } else {
    FIRN_TRY(
        call.authorizer.Permit("firn:ManageStreams UpdateTableMetadataLocation", FIRN_TRY(found)));
    if (found->IsReplica()) return Invalid("{} is a read-only replica", call.name.ToString());
  }
  const Json json = FIRN_TRY(ParseJson(call.body));
  Properties settings = FIRN_TRY(GetOr(json, "settings", Properties()));
  // The bucket's allowed locations are open to those who manage its tables.
  if (Find(json, "files") == nullptr || !settings.empty())
    FIRN_TRY(call.authorizer.Permit("firn:CallOut"));
  formats::Options options =
      FIRN_TRY(LoadOptionsOf(json, formats::kForStream | formats::kForFiles, kStreamFields));
  Stream stream{.name = FIRN_TRY(Get<std::string>(json, "name")), .options = json};
  FIRN_TRY(ReadSource(json, stream));
  const bool of_files = stream.kind == Stream::Kind::kFiles;
  if (!of_files) FIRN_TRY(LoadOptionsOf(json, formats::kForStream, kStreamFields));
  for (const std::string_view key : kStreamFields) stream.options.get_object().erase(key);
  for (const std::string_view key : kOfNewTable) {
    if (stream.options.get_object().erase(key) != 0 && found)
      return Invalid("'{}' is for a new table; change this one with `firn table alter`", key);
  }
  if (const auto registry = FIRN_TRY(GetOptional<std::string>(json, "registry")))
    settings[std::string(streams::kRegistrySetting)] = *registry;
  call.services.streams.Seal(settings, stream);
  stream.interval_ms = FIRN_TRY(DurationOf(json, "commit_every")).value_or(kUsualIntervalMs);
  const streams::StartPoint from =
      FIRN_TRY(GetOr<std::string>(json, "from", "earliest").and_then(streams::StartPoint::Parse));
  FIRN_TRY(streams::CheckStreamName(stream.name));
  FIRN_TRY(call.database().Read([&](db::Session& session) {
    return streams::CheckNameIsFree(session, call.space().bucket, stream.name);
  }));
  if (of_files) {
    stream.first_file_ms = FIRN_TRY(from.FirstFileMs(call.context().clock.NowMs()));
    load::Request first{
        .table = call.name, .options = options, .author = {.actor = call.authorizer.actor()}};
    first.progress = [&](const load::Progress&) { return CheckWanted(call); };
    FIRN_TRY(streams::PrepareFiles(stream, settings, call.services.importer, call.services.loader,
                                   std::move(first), found.has_value()));
  } else {
    FIRN_TRY(PrepareTopic(call, json, found.has_value(), stream, options));
  }
  const catalog::TableRecord table =
      found ? *found : FIRN_TRY(call.catalog().tables.Find(call.name));
  FIRN_TRY(CheckKey(call, table, std::move(options)));
  stream.table_id = table.id;
  stream = FIRN_TRY(call.services.streams.Add(stream, from));
  call.authorizer.Note("stream", stream.name);
  if (!of_files) call.authorizer.Note("brokers", stream.brokers);
  call.authorizer.Note(of_files ? "files" : "topic", stream.start.topic);
  if (!found) FIRN_TRY(SaveRecords(call.services));
  return http::JsonResponse(FIRN_TRY(StreamJson(call, stream, table)));
}

}  // namespace firn::api::own

#include "streams/streams.h"

#include <regex>

#include "base/digest.h"
#include "base/message_parts.h"
#include "base/text.h"
#include "streams/stream_pauses.h"
#include "table/marks.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::streams {
namespace {

constexpr std::string_view kPurpose = "settings of a stream";
constexpr std::string_view kKindNames[] = {"kafka", "topics", "files"};
constexpr size_t kMostNameBytes = 100;

std::string Encode(const Stream& stream) {
  return Serialize(JsonObject{{"brokers", stream.brokers},
                              {"start", stream.start.ToJson()},
                              {"sealed_settings", stream.sealed_settings},
                              {"options", stream.options},
                              {"interval_ms", stream.interval_ms},
                              {kPausedField, stream.is_paused},
                              {kRolledBackField, stream.is_rolled_back},
                              {"resumes", stream.resumes},
                              {"skipped", stream.SkippedJson()},
                              {"kind", stream.KindName()},
                              {"parent", stream.parent},
                              {"kafka_columns", ToJsonArray(stream.kafka_columns)},
                              {"first_file_ms", stream.first_file_ms}});
}

Result<Stream> Decode(const catalog::Attribute& stored) {
  const Json json = FIRN_TRY(ParseJson(stored.value));
  Stream stream{stored.owner_id, stored.key};
  stream.brokers = FIRN_TRY(Get<std::string>(json, "brokers"));
  stream.start = FIRN_TRY(Get(json, "start", Position::FromJson));
  stream.sealed_settings = FIRN_TRY(Get<std::string>(json, "sealed_settings"));
  stream.options = *FIRN_TRY(Member(json, "options"));
  stream.interval_ms = FIRN_TRY(Get<int64_t>(json, "interval_ms"));
  stream.is_paused = FIRN_TRY(Get<bool>(json, kPausedField));
  stream.is_rolled_back = FIRN_TRY(GetOr(json, kRolledBackField, false));
  stream.resumes = FIRN_TRY(GetOr<int64_t>(json, "resumes", 0));
  const auto* kind =
      std::ranges::find(kKindNames, FIRN_TRY(GetOr<std::string>(json, "kind", "kafka")));
  if (kind == std::end(kKindNames))
    return Invalid("the stream '{}' is of an unknown kind", stream.name);
  stream.kind = static_cast<Stream::Kind>(kind - std::begin(kKindNames));
  stream.parent = FIRN_TRY(GetOr<std::string>(json, "parent", ""));
  stream.kafka_columns = FIRN_TRY(GetOptionalList(json, "kafka_columns", As<std::string>));
  stream.first_file_ms = FIRN_TRY(GetOr<int64_t>(json, "first_file_ms", 0));
  if (const Json* skipped = Find(json, "skipped"); skipped != nullptr && skipped->is_object()) {
    for (const auto& [partition, range] : skipped->get_object()) {
      const int64_t first = FIRN_TRY(Get<int64_t>(range, "first"));
      const int64_t end = FIRN_TRY(Get<int64_t>(range, "end"));
      stream.skipped[static_cast<int32_t>(ParseInt(partition).value_or(-1))] = {first, end};
    }
  }
  return stream;
}

Result<std::vector<catalog::Attribute>> OfLiveTables(db::Session& session,
                                                     catalog::AttributeFilter filter) {
  filter.kind = kStreamKind;
  filter.of_live_tables = true;
  return catalog::FindAttributes(session, filter);
}

}  // namespace

Status CheckStreamName(const std::string& name) {
  if (!name.empty() && name.size() <= kMostNameBytes && PercentEncode(name) == name &&
      !name.starts_with('.'))
    return {};
  return Invalid("a stream's name needs 1 to 100 letters, digits, dots, hyphens or underscores");
}

Status CheckNameIsFree(db::Session& session, const std::string& bucket, const std::string& name) {
  const auto of_databases = FIRN_TRY(catalog::FindAttributes(session, {kDatabaseStreamKind}));
  bool is_taken = !FIRN_TRY(OfLiveTables(session, {.key = name, .bucket = bucket})).empty();
  for (const catalog::Attribute& each : of_databases)
    is_taken = is_taken || (each.key == name &&
                            Get<std::string>(FIRN_TRY(ParseJson(each.value)), "bucket") == bucket);
  if (is_taken)
    return AlreadyExists("there is a stream '{}'; to change it, remove it and add it again", name);
  if (std::ssize(FIRN_TRY(OfLiveTables(session, {}))) + std::ssize(of_databases) < kMaxStreams)
    return {};
  return TooLarge("there are {} streams, which is the limit", kMaxStreams);
}

std::string_view Stream::KindName() const { return kKindNames[std::to_underlying(kind)]; }

Result<Position> Position::FromJson(const Json& json) {
  Position position{FIRN_TRY(Get<std::string>(json, "cluster"))};
  position.topic = FIRN_TRY(Get<std::string>(json, "topic"));
  position.topic_id = FIRN_TRY(GetOr<std::string>(json, "topic_id", ""));
  const JsonObject* offsets = FIRN_TRY(Member(json, "offsets"))->if_object();
  if (offsets == nullptr) return Invalid("the offsets must be an object");
  for (const auto& [partition, offset] : *offsets)
    position.offsets[static_cast<int32_t>(ParseInt(partition).value_or(-1))] =
        FIRN_TRY(As<int64_t>(offset));
  return position;
}

JsonObject Position::ToJson() const {
  JsonObject next;
  for (const auto& [partition, offset] : offsets) next[std::to_string(partition)] = offset;
  return {
      {"cluster", cluster}, {"topic", topic}, {"topic_id", topic_id}, {"offsets", std::move(next)}};
}

bool Stream::Skips(int32_t partition, int64_t offset) const {
  const auto range = skipped.find(partition);
  return range != skipped.end() && offset >= range->second.first && offset < range->second.second;
}

JsonObject Stream::SkippedJson() const {
  JsonObject json;
  for (const auto& [partition, range] : skipped)
    json[std::to_string(partition)] = JsonObject{{"first", range.first}, {"end", range.second}};
  return json;
}

Properties::value_type Stream::MarkOf(const Position& position) const {
  return {fmt::format("{}{}", table::kOffsetsPrefix, name), Serialize(position.ToJson())};
}

Result<Position> Stream::PositionIn(const iceberg::TableMetadata& table) const {
  const std::string text = table::OffsetsOf(table, name);
  if (text.empty()) return start;
  Position found =
      FIRN_TRY(Within("the table's offsets", ParseJson(text).and_then(Position::FromJson)));
  if (found.topic_id.empty()) found.topic_id = start.topic_id;
  // An earlier stream of that name may have read something else.
  const bool is_own = found.cluster == start.cluster && found.topic == start.topic &&
                      (start.topic_id.empty() || found.topic_id == start.topic_id);
  return is_own ? found : start;
}

void Streams::Seal(const Properties& settings, Stream& stream) const {
  if (!settings.empty())
    stream.sealed_settings = sealer_.Seal(kPurpose, Serialize(ToJson(settings)));
}

Result<Properties> Streams::SettingsOf(const Stream& stream) const {
  const std::optional<std::string> text =
      stream.sealed_settings.empty() ? "{}" : sealer_.Open(kPurpose, stream.sealed_settings);
  if (!text)
    return Invalid(
        "its settings were stored under another master key; remove the stream, and add it again");
  return ParseJson(*text).and_then(As<Properties>);
}

Result<std::unique_ptr<KafkaConsumer>> Streams::Connect(const Stream& stream) const {
  Properties settings = FIRN_TRY(SettingsOf(stream));
  FIRN_TRY(SchemaRegistry::TakeFrom(settings, false));
  return open_consumer(stream.brokers, stream.start.topic, settings);
}

Result<RecordRows> Streams::RowsOf(const Stream& stream, std::function<Status()> check) const {
  Properties settings = FIRN_TRY(SettingsOf(stream));
  const bool of_events =
      FIRN_TRY(formats::ParseOptions(stream.options)).mode == formats::Mode::kCdc;
  std::optional<SchemaRegistry> registry = FIRN_TRY(SchemaRegistry::TakeFrom(settings, of_events));
  if (registry) registry->check = std::move(check);
  return RecordRows(std::move(registry), stream.kafka_columns, stream.start.topic, of_events);
}

Result<Position> Streams::Locate(const Stream& stream, const StartPoint& from) const {
  const auto ask = [&](const std::unique_ptr<KafkaConsumer>& consumer) -> Result<Position> {
    const KafkaConsumer::Topic topic = FIRN_TRY(consumer->Describe());
    Position position{topic.cluster, stream.start.topic};
    position.topic_id = FIRN_TRY(consumer->TopicId());
    position.offsets = FIRN_TRY(from.Resolve(*consumer, topic.partitions));
    return position;
  };
  Result<Position> found = Connect(stream).and_then(ask);
  if (!found) return Invalid("{}", found.error().message);
  return found;
}

Result<Stream> Streams::Add(Stream stream, const StartPoint& from) const {
  FIRN_TRY(CheckStreamName(stream.name));
  if (stream.kind == Stream::Kind::kTopic) {
    stream.start = FIRN_TRY(Locate(stream, from));
    // Kafka may remove the oldest records before the stream starts, and that is no loss.
    if (from.is_earliest()) stream.start.offsets.clear();
  }
  if (stream.kind != Stream::Kind::kTopics)
    return Write(stream, false, true).transform([&] { return stream; });
  if (from.has_offsets())
    return Invalid("for several topics, --from takes earliest, latest or a time");
  // Its task would read each topic from the start, so it waits until those of today have streams.
  stream.is_paused = true;
  FIRN_TRY(Write(stream, false, true));
  const Status added = Connect(stream).and_then(
      [&](const auto& consumer) { return AddTopics(stream, *consumer, from); });
  if (!added) {
    FIRN_TRY(Remove(stream));
    return Invalid("{}", added.error());
  }
  stream.is_paused = false;
  FIRN_TRY(Write(stream, true, true));
  return stream;
}

Result<std::vector<std::string>> Streams::TopicsOf(const Stream& stream, KafkaConsumer& consumer) {
  const std::regex pattern =
      FIRN_TRY(Within("--topic-pattern", Catching(ErrorKind::kInvalid, [&] {
                        return Result<std::regex>(std::regex(stream.start.topic));
                      })));
  std::vector<std::string> topics = FIRN_TRY(consumer.AllTopics());
  std::erase_if(topics, [&](const std::string& each) {
    return each.starts_with("__") || !std::regex_match(each, pattern);
  });
  return topics;
}

Result<std::vector<Stream>> Streams::ChildrenOf(const Stream& parent) const {
  if (parent.kind != Stream::Kind::kTopics) return {};
  std::vector<Stream> children = FIRN_TRY(List(parent.table_id));
  std::erase_if(children, [&](const Stream& each) { return each.parent != parent.name; });
  return children;
}

Status Streams::AddTopics(const Stream& parent, KafkaConsumer& consumer,
                          const StartPoint& from) const {
  const std::vector<Stream> children = FIRN_TRY(ChildrenOf(parent));
  for (const std::string& topic : FIRN_TRY(TopicsOf(parent, consumer))) {
    if (std::ranges::contains(children, topic, [](const Stream& each) { return each.start.topic; }))
      continue;
    Stream child = parent;
    child.kind = Stream::Kind::kTopic;
    child.is_paused = false;
    child.parent = parent.name;
    child.start.topic = topic;
    child.name = parent.name + '.' + topic;
    if (child.name.size() > kMostNameBytes)
      child.name =
          child.name.substr(0, kMostNameBytes - 9) + '.' + Sha256Hex(child.name).substr(0, 8);
    FIRN_TRY(Within(topic, Add(std::move(child), from)));
  }
  return {};
}

Result<Stream> Streams::Pause(Stream stream) const {
  if (!std::exchange(stream.is_paused, true)) FIRN_TRY(Write(stream, true, true));
  for (const Stream& child : FIRN_TRY(ChildrenOf(stream))) FIRN_TRY(Pause(child));
  return stream;
}

Status Streams::SetSkipped(Stream& stream, const TopicRange& range) const {
  const Offsets firsts = FIRN_TRY(Locate(stream, range.first)).offsets;
  const Offsets ends = FIRN_TRY(Locate(stream, range.end)).offsets;
  for (const auto& [partition, first] : firsts) {
    const auto end = ends.find(partition);
    if (end == ends.end() || end->second < first)
      return Invalid("--skip starts partition {} at offset {}, so it must end it there or later",
                     partition, first);
    if (first < end->second) stream.skipped[partition] = {first, end->second};
  }
  if (!stream.skipped.empty()) return {};
  return Invalid("--skip holds no record of the topic; a time without a zone is in UTC");
}

Status Streams::MoveTo(Stream& stream, const StartPoint& from, const catalog::Author& author) {
  Position next = FIRN_TRY(Locate(stream, from));
  const bool is_same = next.cluster == stream.start.cluster &&
                       (stream.start.topic_id.empty() || next.topic_id == stream.start.topic_id);
  stream = FIRN_TRY(Pause(stream));
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    Position moved = next;
    if (is_same) moved.offsets.merge(FIRN_TRY(stream.PositionIn(now.metadata())).offsets);
    return table::ExtendBranch(now, {.operation = "append", .summary = {stream.MarkOf(moved)}},
                               catalog_.context.ids, catalog_.context.clock.NowMs());
  };
  FIRN_TRY(catalog_.committer.Commit(stream.table_id, {.build = build, .author = author}));
  if (is_same) next.offsets = stream.start.offsets;
  stream.start = std::move(next);
  return {};
}

Result<Stream> Streams::Resume(Stream stream, const std::optional<StartPoint>& from,
                               const std::optional<TopicRange>& skip,
                               const catalog::Author& author) {
  if (stream.kind == Stream::Kind::kTopic) {
    if (from || skip) stream.skipped.clear();
    if (skip) FIRN_TRY(SetSkipped(stream, *skip));
    if (from) FIRN_TRY(MoveTo(stream, *from, author));
  } else if (skip || (from && from->has_offsets())) {
    return Invalid("--skip and offsets are for the stream of one topic");
  } else if (from && stream.kind == Stream::Kind::kFiles) {
    stream.first_file_ms = FIRN_TRY(from->FirstFileMs(catalog_.context.clock.NowMs()));
  }
  for (const Stream& child : FIRN_TRY(ChildrenOf(stream)))
    FIRN_TRY(Resume(child, from, skip, author));
  stream.is_paused = stream.is_rolled_back = false;
  ++stream.resumes;
  FIRN_TRY(Write(stream, true, true));
  return stream;
}

Status Streams::NoteTopicId(const Stream& stream, std::string topic_id) const {
  Stream noted = stream;
  noted.start.topic_id = std::move(topic_id);
  return catalog_.changes.Write([&](db::Session& session) -> Status {
    if (!FIRN_TRY(IsCurrent(session, stream))) return {};
    FIRN_TRY(catalog::WriteAttributes(session, stream.table_id, kStreamKind,
                                      {.set = {{stream.name, Encode(noted)}}}));
    return catalog_.changes.NoteSettings(session, stream.table_id);
  });
}

Status Streams::Remove(const Stream& stream) const {
  // Its task would add them again.
  if (stream.kind == Stream::Kind::kTopics) FIRN_TRY(Pause(stream));
  for (const Stream& child : FIRN_TRY(ChildrenOf(stream))) FIRN_TRY(Remove(child));
  return Write(stream, true, false);
}

Status Streams::Write(const Stream& stream, bool exists, bool is_kept) const {
  const catalog::TableRecord table = FIRN_TRY(catalog_.tables.FindById(stream.table_id));
  return catalog_.changes.Write([&](db::Session& session) -> Status {
    const auto is_there = [&](const std::string& name) {
      return OfLiveTables(session, {.owner_id = table.id, .key = name})
          .transform([](const auto& all) { return !all.empty(); });
    };
    if (!exists) FIRN_TRY(CheckNameIsFree(session, table.name.space.bucket, stream.name));
    if ((exists && !FIRN_TRY(is_there(stream.name))) ||
        (!exists && !stream.parent.empty() && !FIRN_TRY(is_there(stream.parent))))
      return NotFound("the stream '{}' has been removed", stream.name);
    // So the files that it has set aside are tried again.
    if (!is_kept || !stream.is_paused)
      FIRN_TRY(session.Execute(
          "DELETE FROM stream_files WHERE table_id = ? AND name = ? AND (fault <> '' OR ? = 0)",
          {table.id, stream.name, int64_t{is_kept ? 1 : 0}}));
    catalog::PropertyChange change{.unset = {stream.name}};
    if (is_kept) change.set[stream.name] = Encode(stream);
    FIRN_TRY(catalog::WriteAttributes(session, table.id, kStreamKind, change));
    FIRN_TRY(session.Execute("DELETE FROM stream_states WHERE table_id = ? AND name = ?",
                             {table.id, stream.name}));
    return catalog_.changes.NoteSettings(session, table.id);
  });
}

Result<std::vector<Stream>> Streams::List(std::string_view table_id) const {
  db::Database& database = catalog_.context.database;
  std::vector<Stream> streams;
  for (const catalog::Attribute& stored : FIRN_TRY(database.FetchOnce(
           [&](db::Session& session) { return OfLiveTables(session, {.owner_id = table_id}); })))
    streams.push_back(FIRN_TRY(Decode(stored)));
  return streams;
}

Result<Stream> Streams::Find(std::string_view bucket, std::string_view name) const {
  const auto found = FIRN_TRY(catalog_.context.database.Fetch([&](db::Session& session) {
    return OfLiveTables(session, {.key = name, .bucket = bucket});
  }));
  if (found.empty())
    return NotFound("there is no stream '{}'; `firn stream list` shows those that there are", name);
  return Decode(found.front());
}

Result<bool> Streams::IsCurrent(db::Session& session, const Stream& stream) {
  const auto found =
      FIRN_TRY(OfLiveTables(session, {.owner_id = stream.table_id, .key = stream.name}));
  return !found.empty() && FIRN_TRY(Decode(found.front())) == stream;
}

Result<std::optional<StreamState>> Streams::StateOf(const Stream& stream) const {
  const auto row = FIRN_TRY(catalog_.context.database.QueryOne(
      "SELECT lag, error, since_ms, rate FROM stream_states WHERE table_id = ? AND name = ?",
      {stream.table_id, stream.name}));
  if (!row) return std::nullopt;
  return StreamState{row->OptionalInt(0), DecodeMessage(row->Text(1)), row->Int(2), row->Int(3)};
}

Status Streams::SaveState(const Stream& stream, const StreamState& state) const {
  return catalog_.context.database.WriteFor({stream.table_id}, [&](db::Session& session) -> Status {
    if (!FIRN_TRY(IsCurrent(session, stream))) return {};
    FIRN_TRY(session.Execute(
        "INSERT INTO stream_states VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (table_id, "
        "name) DO UPDATE SET lag = excluded.lag, "
        "error = excluded.error, since_ms = excluded.since_ms, rate = excluded.rate",
        {stream.table_id, stream.name, state.lag, EncodeMessage(state.error), state.since_ms,
         state.rate}));
    return {};
  });
}

}  // namespace firn::streams

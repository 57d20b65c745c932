#include "streams/streams.h"

#include "base/message_parts.h"
#include "base/text.h"
#include "streams/stream_pauses.h"
#include "table/marks.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::streams {
namespace {

constexpr std::string_view kPurpose = "settings of a stream";

std::string Encode(const Stream& stream) {
  return Serialize(JsonObject{{"brokers", stream.brokers},
                              {"start", stream.start.ToJson()},
                              {"sealed_settings", stream.sealed_settings},
                              {"options", stream.options},
                              {"interval_ms", stream.interval_ms},
                              {kPausedField, stream.is_paused},
                              {kRolledBackField, stream.is_rolled_back},
                              {"resumes", stream.resumes},
                              {"skipped", stream.SkippedJson()}});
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

Result<std::unique_ptr<KafkaConsumer>> Streams::Connect(const Stream& stream) const {
  const std::optional<std::string> text =
      stream.sealed_settings.empty() ? "{}" : sealer_.Open(kPurpose, stream.sealed_settings);
  if (!text)
    return Invalid(
        "its settings were stored under another master key; remove the stream, and add it again");
  return open_consumer(stream.brokers, stream.start.topic,
                       FIRN_TRY(ParseJson(*text).and_then(As<Properties>)));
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

Result<Stream> Streams::Add(Stream stream, const Properties& settings,
                            const StartPoint& from) const {
  if (stream.name.empty() || stream.name.size() > 100 ||
      PercentEncode(stream.name) != stream.name || stream.name.starts_with('.'))
    return Invalid("a stream's name needs 1 to 100 letters, digits, dots, hyphens or underscores");
  if (!settings.empty())
    stream.sealed_settings = sealer_.Seal(kPurpose, Serialize(ToJson(settings)));
  stream.start = FIRN_TRY(Locate(stream, from));
  // Kafka may remove the oldest records before the stream starts, and that is no loss.
  if (from.is_earliest()) stream.start.offsets.clear();
  FIRN_TRY(Write(stream, false, true));
  return stream;
}

Result<Stream> Streams::Pause(Stream stream) const {
  if (!std::exchange(stream.is_paused, true)) FIRN_TRY(Write(stream, true, true));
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

Result<Stream> Streams::Resume(Stream stream, const std::optional<StartPoint>& from,
                               const std::optional<TopicRange>& skip,
                               const catalog::Author& author) {
  if (from || skip) stream.skipped.clear();
  if (skip) FIRN_TRY(SetSkipped(stream, *skip));
  if (from) {
    Position next = FIRN_TRY(Locate(stream, *from));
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
  }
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

Status Streams::Remove(const Stream& stream) const { return Write(stream, true, false); }

Status Streams::Write(const Stream& stream, bool exists, bool is_kept) const {
  const catalog::TableRecord table = FIRN_TRY(catalog_.tables.FindById(stream.table_id));
  return catalog_.changes.Write([&](db::Session& session) -> Status {
    const bool is_there =
        !FIRN_TRY(OfLiveTables(session, {.key = stream.name, .bucket = table.name.space.bucket}))
             .empty();
    if (is_there && !exists)
      return AlreadyExists("there is a stream '{}'; to change it, remove it and add it again",
                           stream.name);
    if (!is_there && exists) return NotFound("the stream '{}' has been removed", stream.name);
    if (!exists && std::ssize(FIRN_TRY(OfLiveTables(session, {}))) >= kMaxStreams)
      return TooLarge("there are {} streams, which is the limit", kMaxStreams);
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
      "SELECT lag, error, since_ms FROM stream_states WHERE table_id = ? AND name = ?",
      {stream.table_id, stream.name}));
  if (!row) return std::nullopt;
  return StreamState{row->OptionalInt(0), DecodeMessage(row->Text(1)), row->Int(2)};
}

Status Streams::SaveState(const Stream& stream, const StreamState& state) const {
  return catalog_.context.database.WriteFor({stream.table_id}, [&](db::Session& session) -> Status {
    if (!FIRN_TRY(IsCurrent(session, stream))) return {};
    FIRN_TRY(session.Execute(
        "INSERT INTO stream_states VALUES (?, ?, ?, ?, ?) ON CONFLICT (table_id, "
        "name) DO UPDATE SET lag = excluded.lag, "
        "error = excluded.error, since_ms = excluded.since_ms",
        {stream.table_id, stream.name, state.lag, EncodeMessage(state.error), state.since_ms}));
    return {};
  });
}

}  // namespace firn::streams

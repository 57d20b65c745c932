#pragma once

#include "base/sealer.h"
#include "catalog/catalog.h"
#include "streams/record_rows.h"
#include "streams/start_point.h"

namespace firn::streams {

inline constexpr int64_t kMaxStreams = 200;
// The attributes of the streams that follow databases, which share these streams' names and limit.
// Each is a JSON object with a "bucket".
inline constexpr std::string_view kDatabaseStreamKind = "postgres-stream";

Status CheckStreamName(const std::string& name);
// Part of the transaction that adds a stream of any kind.
Status CheckNameIsFree(db::Session& session, const std::string& bucket, const std::string& name);

// How far a stream has read, as its snapshots say it. One of files has its glob as the topic, and
// their count as the offset of partition 0.
struct Position {
  std::string cluster;
  std::string topic;
  Offsets offsets;
  std::string topic_id;  // Empty if it is not known.

  static Result<Position> FromJson(const Json& json);
  JsonObject ToJson() const;
  bool operator==(const Position&) const = default;
};

// A topic or files that the server copies into a table.
struct Stream {
  // One of kTopics reads nothing itself. It has a stream for each topic that its pattern matches.
  enum class Kind { kTopic, kTopics, kFiles };

  std::string table_id;
  std::string name;
  std::string brokers;
  Position start;
  std::string sealed_settings;
  Json options;  // Of a load.
  int64_t interval_ms = 0;
  bool is_paused = false;
  bool is_rolled_back = false;  // A rollback has paused it.
  // Counts the resumes, so that each starts a failing stream afresh.
  int64_t resumes = 0;
  // By partition: the first offset that it leaves out, and the first that it loads again.
  std::map<int32_t, std::pair<int64_t, int64_t>> skipped;
  Kind kind = Kind::kTopic;
  std::string parent;  // The stream of kTopics that has added it, if any.
  std::vector<std::string> kafka_columns;
  int64_t first_file_ms = 0;  // Older files are left out.

  std::string_view KindName() const;
  bool Skips(int32_t partition, int64_t offset) const;
  JsonObject SkippedJson() const;
  // The entry of a snapshot's summary which says that the stream has got to `position`.
  Properties::value_type MarkOf(const Position& position) const;
  // Where `table` has got to.
  Result<Position> PositionIn(const iceberg::TableMetadata& table) const;
  bool operator==(const Stream&) const = default;
};

struct StreamState {
  std::optional<int64_t> lag;
  Message error;
  int64_t since_ms = 0;
  int64_t rate = 0;  // Records or rows a second.
};

// The streams of all tables. Safe to share between threads. The arguments must outlive it.
class Streams {
 public:
  Streams(catalog::Catalog& catalog, const Sealer& sealer) : catalog_(catalog), sealer_(sealer) {}

  void Seal(const Properties& settings, Stream& stream) const;
  Result<Properties> SettingsOf(const Stream& stream) const;
  // Tries the brokers first.
  Result<Stream> Add(Stream stream, const StartPoint& from) const;
  // The names of the topics that the pattern of a stream of kTopics matches.
  static Result<std::vector<std::string>> TopicsOf(const Stream& stream, KafkaConsumer& consumer);
  // Adds a stream for each of those that has none.
  Status AddTopics(const Stream& parent, KafkaConsumer& consumer, const StartPoint& from) const;
  // These three pass on to the streams of a pattern's topics.
  // After these two, it commits nothing more.
  Result<Stream> Pause(Stream stream) const;
  Status Remove(const Stream& stream) const;
  // With `from`, it first commits a snapshot that changes no row and has those offsets.
  // Either of `from` and `skip` replaces the range that the stream skips.
  Result<Stream> Resume(Stream stream, const std::optional<StartPoint>& from,
                        const std::optional<TopicRange>& skip, const catalog::Author& author);
  // For a stream that was added before its topic's id was known, unless it has changed meanwhile.
  Status NoteTopicId(const Stream& stream, std::string topic_id) const;

  // Those of live tables, or of one, by their names.
  Result<std::vector<Stream>> List(std::string_view table_id = {}) const;
  Result<Stream> Find(std::string_view bucket, std::string_view name) const;
  // Whether it is still as given.
  static Result<bool> IsCurrent(db::Session& session, const Stream& stream);
  Result<std::unique_ptr<KafkaConsumer>> Connect(const Stream& stream) const;
  // `check` is asked while it waits for a registry.
  Result<RecordRows> RowsOf(const Stream& stream, std::function<Status()> check) const;

  Result<std::optional<StreamState>> StateOf(const Stream& stream) const;
  Status SaveState(const Stream& stream, const StreamState& state) const;

  // The simulation puts its own topic in place of the brokers.
  std::function<decltype(KafkaConsumer::Open)> open_consumer = KafkaConsumer::Open;

 private:
  // The position of `from` in the topic as it is now.
  Result<Position> Locate(const Stream& stream, const StartPoint& from) const;
  Result<std::vector<Stream>> ChildrenOf(const Stream& parent) const;
  Status MoveTo(Stream& stream, const StartPoint& from, const catalog::Author& author);
  Status SetSkipped(Stream& stream, const TopicRange& range) const;
  Status Write(const Stream& stream, bool exists, bool is_kept) const;

  catalog::Catalog& catalog_;
  const Sealer& sealer_;
};

}  // namespace firn::streams

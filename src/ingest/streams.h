#pragma once

#include "base/sealer.h"
#include "catalog/catalog.h"
#include "ingest/kafka.h"

namespace firn::ingest {

inline constexpr int64_t kMaxStreams = 200;

// How far a stream has read, as its snapshots say it.
struct Position {
  std::string cluster;
  std::string topic;
  Offsets offsets;

  static Result<Position> FromJson(const Json& json);
  JsonObject ToJson() const;
  bool operator==(const Position&) const = default;
};

// A topic that the server copies into a table.
struct Stream {
  std::string table_id;
  std::string name;
  std::string brokers;
  Position start;
  std::string sealed_settings;
  Json options;  // Of a load.
  int64_t interval_ms = 0;
  bool is_paused = false;

  // Where `table` has got to.
  Result<Position> PositionIn(const iceberg::TableMetadata& table) const;
  bool operator==(const Stream&) const = default;
};

struct StreamState {
  std::optional<int64_t> lag;
  std::string error;
  int64_t since_ms = 0;
};

// The streams of all tables. Safe to share between threads. The arguments must outlive it.
class Streams {
 public:
  Streams(catalog::Catalog& catalog, const Sealer& sealer) : catalog_(catalog), sealer_(sealer) {}

  // Tries the brokers first. With `from_end`, it leaves out the records that are there already.
  Result<Stream> Add(Stream stream, const Properties& settings, bool from_end);
  // After these two, it commits nothing more.
  Status SetPaused(Stream stream, bool is_paused);
  Status Remove(const Stream& stream);

  // Those of live tables, or of one, by their names.
  Result<std::vector<Stream>> List(std::string_view table_id = {}) const;
  Result<Stream> Find(std::string_view bucket, std::string_view name) const;
  // Whether it is still as given.
  static Result<bool> IsCurrent(db::Session& session, const Stream& stream);
  Result<std::unique_ptr<KafkaConsumer>> Connect(const Stream& stream) const;

  Result<std::optional<StreamState>> StateOf(const Stream& stream) const;
  Status SaveState(const Stream& stream, const StreamState& state) const;

 private:
  Status Write(const Stream& stream, bool exists, bool is_kept);

  catalog::Catalog& catalog_;
  const Sealer& sealer_;
};

}  // namespace firn::ingest

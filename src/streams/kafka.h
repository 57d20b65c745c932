#pragma once

#include <map>
#include <memory>

#include "base/json.h"

namespace firn::streams {

// For each partition, the offset of the next record to read.
using Offsets = std::map<int32_t, int64_t>;

struct KafkaRecord {
  int32_t partition = 0;
  int64_t offset = 0;
  bool has_value = true;
  std::string_view text;  // The value, or else the key.
  std::optional<std::string_view> key;
  int64_t time_ms = -1;
  using Headers = std::vector<std::pair<std::string_view, std::optional<std::string_view>>>;
  std::function<Headers()> headers;  // They are parsed only when asked for.
};

// Reads one topic, from the offsets that it is given. It joins no group, and commits no offsets.
class KafkaConsumer {
 public:
  struct Topic {
    std::string cluster;
    std::vector<int32_t> partitions;
  };

  // `settings` are librdkafka's.
  static Result<std::unique_ptr<KafkaConsumer>> Open(const std::string& brokers, std::string topic,
                                                     const Properties& settings);
  virtual ~KafkaConsumer() = default;

  // The offset of a partition's oldest record, and that which its next one will get.
  struct Extent {
    int64_t first = 0;
    int64_t end = 0;
  };

  // These five ask the brokers.
  virtual Result<std::vector<std::string>> AllTopics() = 0;
  virtual Result<Topic> Describe() = 0;
  // After Describe. A topic that is made again gets another id. Empty if the brokers give none.
  virtual Result<std::string> TopicId() = 0;
  virtual Result<Extent> ExtentOf(int32_t partition) = 0;
  // Of the first record that is no older, or else the partition's end.
  virtual Result<int64_t> OffsetAt(int32_t partition, int64_t time_ms) = 0;

  // Adds those that it does not read yet. One without an offset is read from its start.
  virtual Status Follow(std::span<const int32_t> partitions, const Offsets& from) = 0;
  // Passes on a record if one comes in time.
  virtual Result<bool> Poll(int wait_ms, const std::function<void(const KafkaRecord&)>& take) = 0;
  // Where it stands in the partitions that it has read from. That is also past the markers of
  // transactions and past aborted records, which Poll does not pass on.
  virtual Offsets Reached() const = 0;
  // How many records it has yet to read, once the brokers have said.
  virtual std::optional<int64_t> Lag(Offsets from) const = 0;
};

}  // namespace firn::streams

#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/json.h"

struct rd_kafka_s;

namespace firn::ingest {

// For each partition, the offset of the next record to read.
using Offsets = std::map<int32_t, int64_t>;

struct KafkaRecord {
  int32_t partition = 0;
  int64_t offset = 0;
  bool has_value = true;
  std::string_view text;  // The value, or else the key.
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
  ~KafkaConsumer();

  // These two ask the brokers.
  Result<Topic> Describe();
  Result<int64_t> EndOf(int32_t partition);

  // Adds those that it does not read yet. One without an offset is read from its start.
  Status Follow(std::span<const int32_t> partitions, const Offsets& from);
  // Passes on a record if one comes in time.
  Result<bool> Poll(int wait_ms, const std::function<void(const KafkaRecord&)>& take);
  // How many records it has yet to read, once the brokers have said.
  std::optional<int64_t> Lag(const Offsets& from) const;

 private:
  explicit KafkaConsumer(std::string topic) : topic_(std::move(topic)) {}

  Failure Trouble(std::string_view what);

  const std::string topic_;
  rd_kafka_s* handle_ = nullptr;
  std::vector<int32_t> followed_;
  std::mutex mutex_;
  std::string complaint_;  // The library's last, which says more than its codes.
};

}  // namespace firn::ingest

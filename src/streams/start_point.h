#pragma once

#include "streams/kafka.h"

namespace firn::streams {

// Where in its topic a stream is to start or go on.
class StartPoint {
 public:
  // "earliest", "latest", a time, or offsets by partition as in "0:17,1:40".
  static Result<StartPoint> Parse(std::string_view text);

  bool is_earliest() const { return kind_ == Kind::kEarliest; }
  // The time of the oldest file that a stream of files is to load.
  Result<int64_t> FirstFileMs(int64_t now_ms) const;
  bool has_offsets() const { return kind_ == Kind::kOffsets; }
  // Asks the brokers. Offsets that were given as such may leave partitions out.
  Result<Offsets> Resolve(KafkaConsumer& consumer, std::span<const int32_t> partitions) const;

 private:
  enum class Kind { kEarliest, kLatest, kTime, kOffsets };

  Kind kind_ = Kind::kEarliest;
  int64_t time_ms_ = 0;
  Offsets offsets_;
};

// The part of a topic from one such point up to another, as in "0:17..0:40".
struct TopicRange {
  static Result<TopicRange> Parse(std::string_view text);

  StartPoint first;
  StartPoint end;
};

}  // namespace firn::streams

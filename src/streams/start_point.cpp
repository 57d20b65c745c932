#include "streams/start_point.h"

#include "base/text.h"
#include "iceberg/value_text.h"

namespace firn::streams {

Result<StartPoint> StartPoint::Parse(std::string_view text) {
  StartPoint start;
  if (text == "earliest") return start;
  if (text == "latest") {
    start.kind_ = Kind::kLatest;
    return start;
  }
  if (const Result<int64_t> time_ms = iceberg::ParseTimeMs(text)) {
    start.kind_ = Kind::kTime;
    start.time_ms_ = *time_ms;
    return start;
  }
  start.kind_ = Kind::kOffsets;
  for (const std::string_view each : Split(text, ',')) {
    const int64_t partition = ParseInt(Trim(Cut(each, ':').first)).value_or(-1);
    const std::optional<int64_t> offset = ParseInt(Trim(Cut(each, ':').second));
    if (partition < 0 || partition > INT32_MAX || !offset ||
        !start.offsets_.emplace(partition, *offset).second) {
      return Invalid(
          "'{}' is no place in a topic; give earliest, latest, a time such as '2026-03-04 "
          "12:30:00', or "
          "an offset for each partition, as in 0:17,1:40",
          Utf8Prefix(text, 60));
    }
  }
  return start;
}

Result<TopicRange> TopicRange::Parse(std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == std::string_view::npos)
    return Invalid("--skip needs two places with '..' between them, as in 0:17..0:40");
  const StartPoint first = FIRN_TRY(StartPoint::Parse(Trim(text.substr(0, dots))));
  return TopicRange{first, FIRN_TRY(StartPoint::Parse(Trim(text.substr(dots + 2))))};
}

Result<int64_t> StartPoint::FirstFileMs(int64_t now_ms) const {
  if (has_offsets()) return Invalid("for files, --from takes earliest, latest or a time");
  return kind_ == Kind::kLatest ? now_ms : time_ms_;
}

Result<Offsets> StartPoint::Resolve(KafkaConsumer& consumer,
                                    std::span<const int32_t> partitions) const {
  for (const auto& [partition, offset] : offsets_) {
    if (!std::ranges::contains(partitions, partition))
      return Invalid("the topic has no partition {}", partition);
    const KafkaConsumer::Extent extent = FIRN_TRY(consumer.ExtentOf(partition));
    if (offset < extent.first || offset > extent.end)
      return Invalid("partition {} can be read from offsets {} to {}, and not from {}", partition,
                     extent.first, extent.end, offset);
  }
  if (kind_ == Kind::kOffsets) return offsets_;
  Offsets found;
  for (const int32_t partition : partitions) {
    if (kind_ == Kind::kTime) {
      found[partition] = FIRN_TRY(consumer.OffsetAt(partition, time_ms_));
    } else {
      const KafkaConsumer::Extent extent = FIRN_TRY(consumer.ExtentOf(partition));
      found[partition] = kind_ == Kind::kLatest ? extent.end : extent.first;
    }
  }
  return found;
}

}  // namespace firn::streams

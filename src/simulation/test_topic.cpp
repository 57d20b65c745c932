#include "simulation/test_topic.h"

namespace firn::simulation {
namespace {

class TopicConsumer final : public streams::KafkaConsumer {
 public:
  TopicConsumer(simulation::Topic& topic, std::function<void(bool)> waited)
      : topic_(topic), waited_(std::move(waited)) {}

  Result<std::vector<std::string>> AllTopics() override { return {}; }
  Result<Topic> Describe() override { return Topic{"cluster", {0}}; }
  Result<std::string> TopicId() override { return "topic"; }
  Result<Extent> ExtentOf(int32_t /*partition*/) override { return Extent{0, topic_.end}; }
  Result<int64_t> OffsetAt(int32_t /*partition*/, int64_t /*time_ms*/) override { return 0; }

  Status Follow(std::span<const int32_t> /*partitions*/, const streams::Offsets& from) override {
    if (!next_) next_ = from.contains(0) ? from.at(0) : 0;
    return {};
  }

  // A record that is read again has a new value, since an erased value must never come back.
  Result<bool> Poll(int /*wait_ms*/,
                    const std::function<void(const streams::KafkaRecord&)>& take) override {
    const bool has_record = *next_ < topic_.end;
    waited_(has_record);
    if (!has_record) return false;
    const int64_t id = kFirstRecordId + *next_;
    const std::string text = Serialize(JsonObject{
        {"id", id}, {"p", id % 2}, {"v", fmt::format("<record {}>", ++topic_.deliveries)}});
    take({.offset = (*next_)++, .text = text});
    return true;
  }

  streams::Offsets Reached() const override { return {}; }
  std::optional<int64_t> Lag(streams::Offsets /*from*/) const override {
    return topic_.end - *next_;
  }

 private:
  simulation::Topic& topic_;
  std::function<void(bool)> waited_;
  std::optional<int64_t> next_;
};

}  // namespace

std::unique_ptr<streams::KafkaConsumer> OpenConsumer(Topic& topic,
                                                     std::function<void(bool)> waited) {
  return std::make_unique<TopicConsumer>(topic, std::move(waited));
}

}  // namespace firn::simulation

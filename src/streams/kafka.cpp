#include "streams/kafka.h"

#include <librdkafka/rdkafka.h>

#include <mutex>

#include "base/file.h"
#include "base/text.h"

namespace firn::streams {
namespace {

constexpr int kAskMs = 5000;
constexpr int kErrorLevel = 3;  // As in syslog.

// firn keeps the offsets itself. The others would run a program or load a library.
constexpr std::string_view kRefused[] = {
    "enable.auto.commit",       "auto.commit.enable",   "enable.auto.offset.store",
    "enable.partition.eof",     "bootstrap.servers",    "metadata.broker.list",
    "allow.auto.create.topics", "plugin.library.paths", "sasl.kerberos.kinit.cmd",
    "ssl.engine.location",      "ssl.providers",        "test.mock.num.brokers"};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;
using Partitions = Owned<rd_kafka_topic_partition_list_t>;

Partitions NoPartitions() {
  return {rd_kafka_topic_partition_list_new(0), rd_kafka_topic_partition_list_destroy};
}

Result<Owned<rd_kafka_conf_t>> Configure(const std::string& brokers, Properties settings) {
  for (const auto& [key, value] : settings) {
    std::string_view name = key;
    Consume(name, "topic.");
    if (std::ranges::contains(kRefused, name)) return Invalid("a stream cannot set {}", key);
    if (name == "auto.offset.reset" && value != "earliest" && value != "error")
      return Invalid(
          "auto.offset.reset may be error, or earliest to pass over records that Kafka has "
          "removed");
  }
  settings.insert({{"bootstrap.servers", brokers},
                   {"client.id", "firn"},
                   {"group.id", "firn"},
                   {"enable.auto.commit", "false"},
                   {"auto.offset.reset", "error"},
                   {"queued.max.messages.kbytes", "16384"},
                   {"fetch.queue.backoff.ms", "20"},
                   // Each commit asks for the topic's id, and waits behind a fetch.
                   {"fetch.wait.max.ms", "100"},
                   {"enable.metrics.push", "false"}});
  if (!SystemCaFile().empty() && !settings.contains("ssl.ca.pem"))
    settings.emplace("ssl.ca.location", SystemCaFile());
  Owned<rd_kafka_conf_t> conf(rd_kafka_conf_new(), rd_kafka_conf_destroy);
  for (const auto& [key, value] : settings) {
    char why[512];
    if (rd_kafka_conf_set(conf.get(), key.c_str(), value.c_str(), why, sizeof why) !=
        RD_KAFKA_CONF_OK)
      return Invalid("librdkafka refuses the setting {}: {}", key, RepairUtf8(why));
  }
  return conf;
}

std::optional<std::string_view> BytesAt(const void* start, size_t size) {
  if (start == nullptr) return std::nullopt;
  return std::string_view(static_cast<const char*>(start), size);
}

KafkaRecord::Headers HeadersOf(const rd_kafka_message_t& message) {
  KafkaRecord::Headers all;
  rd_kafka_headers_t* headers = nullptr;
  if (rd_kafka_message_headers(&message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return all;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  while (rd_kafka_header_get_all(headers, all.size(), &name, &value, &size) ==
         RD_KAFKA_RESP_ERR_NO_ERROR)
    all.emplace_back(name, BytesAt(value, size));
  return all;
}

// The consumer of real brokers.
class RdKafkaConsumer final : public KafkaConsumer {
 public:
  explicit RdKafkaConsumer(std::string topic) : topic_(std::move(topic)) {}
  ~RdKafkaConsumer() override;

  Result<std::vector<std::string>> AllTopics() override;
  Result<Topic> Describe() override;
  Result<std::string> TopicId() override;
  Result<Extent> ExtentOf(int32_t partition) override;
  Result<int64_t> OffsetAt(int32_t partition, int64_t time_ms) override;
  Status Follow(std::span<const int32_t> partitions, const Offsets& from) override;
  Result<bool> Poll(int wait_ms, const std::function<void(const KafkaRecord&)>& take) override;
  Offsets Reached() const override;
  std::optional<int64_t> Lag(Offsets from) const override;

 private:
  friend KafkaConsumer;

  Failure Trouble(std::string_view what);

  const std::string topic_;
  rd_kafka_t* handle_ = nullptr;
  int32_t leader_ = -1;  // The broker of one of its partitions.
  std::vector<int32_t> followed_;
  std::mutex mutex_;
  std::string complaint_;  // The library's last, which says more than its codes.
};

}  // namespace

Result<std::unique_ptr<KafkaConsumer>> KafkaConsumer::Open(const std::string& brokers,
                                                           std::string topic,
                                                           const Properties& settings) {
  Owned<rd_kafka_conf_t> conf = FIRN_TRY(Configure(brokers, settings));
  auto consumer = std::make_unique<RdKafkaConsumer>(std::move(topic));
  rd_kafka_conf_set_opaque(conf.get(), consumer.get());
  rd_kafka_conf_set_log_cb(conf.get(),
                           [](const rd_kafka_t* handle, int level, const char*, const char* text) {
                             if (handle == nullptr || level > kErrorLevel) return;
                             auto& own = *static_cast<RdKafkaConsumer*>(rd_kafka_opaque(handle));
                             const std::scoped_lock lock(own.mutex_);
                             if (!std::string_view(text).contains("brokers are down"))
                               own.complaint_ = RepairUtf8(Trim(Cut(text, ' ').second));
                           });
  char why[512];
  consumer->handle_ = rd_kafka_new(RD_KAFKA_CONSUMER, conf.get(), why, sizeof why);
  if (consumer->handle_ == nullptr)
    return Invalid("librdkafka refuses the settings: {}", RepairUtf8(why));
  std::ignore = conf.release();
  rd_kafka_poll_set_consumer(consumer->handle_);
  return consumer;
}

RdKafkaConsumer::~RdKafkaConsumer() {
  if (handle_ != nullptr) rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

Failure RdKafkaConsumer::Trouble(std::string_view what) {
  const std::scoped_lock lock(mutex_);
  return Unavailable("cannot read the topic {}: {}", topic_,
                     complaint_.empty() ? what : complaint_);
}

Result<std::vector<std::string>> RdKafkaConsumer::AllTopics() {
  const rd_kafka_metadata_t* found = nullptr;
  if (const auto error = rd_kafka_metadata(handle_, 1, nullptr, &found, kAskMs))
    return Trouble(rd_kafka_err2str(error));
  const Owned<const rd_kafka_metadata_t> metadata(found, rd_kafka_metadata_destroy);
  std::vector<std::string> names;
  for (const auto& each : std::span(metadata->topics, metadata->topic_cnt))
    names.emplace_back(each.topic);
  std::ranges::sort(names);
  return names;
}

Result<KafkaConsumer::Topic> RdKafkaConsumer::Describe() {
  const Owned<rd_kafka_topic_t> topic(rd_kafka_topic_new(handle_, topic_.c_str(), nullptr),
                                      rd_kafka_topic_destroy);
  if (!topic) return Invalid("'{}' is no topic's name", topic_);
  const rd_kafka_metadata_t* found = nullptr;
  if (const auto error = rd_kafka_metadata(handle_, 0, topic.get(), &found, kAskMs))
    return Trouble(rd_kafka_err2str(error));
  const Owned<const rd_kafka_metadata_t> metadata(found, rd_kafka_metadata_destroy);
  if (metadata->topic_cnt != 1) return Trouble("the broker does not describe it");
  const rd_kafka_metadata_topic_t& own = metadata->topics[0];
  if (own.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
    return Invalid("the brokers have no topic {}; create it first", topic_);
  if (own.err != RD_KAFKA_RESP_ERR_NO_ERROR) return Trouble(rd_kafka_err2str(own.err));
  Topic described;
  for (const auto& each : std::span(own.partitions, own.partition_cnt)) {
    described.partitions.push_back(each.id);
    if (each.leader >= 0) leader_ = each.leader;
  }
  if (char* id = rd_kafka_clusterid(handle_, kAskMs)) {
    described.cluster = id;
    rd_kafka_mem_free(handle_, id);
  }
  const std::scoped_lock lock(mutex_);
  complaint_.clear();
  return described;
}

Result<std::string> RdKafkaConsumer::TopicId() {
  const char* name = topic_.c_str();
  const Owned<rd_kafka_TopicCollection_t> names(rd_kafka_TopicCollection_of_topic_names(&name, 1),
                                                rd_kafka_TopicCollection_destroy);
  const Owned<rd_kafka_queue_t> queue(rd_kafka_queue_new(handle_), rd_kafka_queue_destroy);
  const Owned<rd_kafka_AdminOptions_t> options(
      rd_kafka_AdminOptions_new(handle_, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS),
      rd_kafka_AdminOptions_destroy);
  // By default it asks the cluster's controller, which reading does not otherwise need.
  char why[128];
  if (rd_kafka_AdminOptions_set_broker(options.get(), leader_, why, sizeof why) !=
      RD_KAFKA_RESP_ERR_NO_ERROR)
    return Trouble("none of its partitions has a leader");
  rd_kafka_DescribeTopics(handle_, names.get(), options.get(), queue.get());
  const Owned<rd_kafka_event_t> event(rd_kafka_queue_poll(queue.get(), kAskMs),
                                      rd_kafka_event_destroy);
  if (!event) return Trouble("the brokers do not answer");
  if (rd_kafka_event_error(event.get()) != RD_KAFKA_RESP_ERR_NO_ERROR)
    return Trouble(rd_kafka_event_error_string(event.get()));
  size_t count = 0;
  const rd_kafka_TopicDescription_t** topics = rd_kafka_DescribeTopics_result_topics(
      rd_kafka_event_DescribeTopics_result(event.get()), &count);
  if (count != 1) return Trouble("the broker does not describe it");
  if (const rd_kafka_error_t* error = rd_kafka_TopicDescription_error(topics[0]))
    return Trouble(rd_kafka_error_string(error));
  const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(topics[0]);
  return rd_kafka_Uuid_most_significant_bits(id) == 0 ? "" : rd_kafka_Uuid_base64str(id);
}

Result<KafkaConsumer::Extent> RdKafkaConsumer::ExtentOf(int32_t partition) {
  Extent extent;
  const auto error = rd_kafka_query_watermark_offsets(handle_, topic_.c_str(), partition,
                                                      &extent.first, &extent.end, kAskMs);
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR) return Trouble(rd_kafka_err2str(error));
  return extent;
}

Result<int64_t> RdKafkaConsumer::OffsetAt(int32_t partition, int64_t time_ms) {
  // First, so that a record which comes in between is not left out.
  const int64_t end = FIRN_TRY(ExtentOf(partition)).end;
  const Partitions list = NoPartitions();
  rd_kafka_topic_partition_t& found =
      *rd_kafka_topic_partition_list_add(list.get(), topic_.c_str(), partition);
  found.offset = std::max<int64_t>(0, time_ms);
  for (const auto error : {rd_kafka_offsets_for_times(handle_, list.get(), kAskMs), found.err}) {
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) return Trouble(rd_kafka_err2str(error));
  }
  return found.offset < 0 ? end : found.offset;
}

Status RdKafkaConsumer::Follow(std::span<const int32_t> partitions, const Offsets& from) {
  const Partitions list = NoPartitions();
  for (const int32_t partition : partitions) {
    if (std::ranges::contains(followed_, partition)) continue;
    followed_.push_back(partition);
    rd_kafka_topic_partition_list_add(list.get(), topic_.c_str(), partition)->offset =
        from.contains(partition) ? from.at(partition) : RD_KAFKA_OFFSET_BEGINNING;
  }
  if (list->cnt == 0) return {};
  const Owned<rd_kafka_error_t> error(rd_kafka_incremental_assign(handle_, list.get()),
                                      rd_kafka_error_destroy);
  return error ? Trouble(rd_kafka_error_string(error.get())) : Status();
}

Result<bool> RdKafkaConsumer::Poll(int wait_ms,
                                   const std::function<void(const KafkaRecord&)>& take) {
  const Owned<rd_kafka_message_t> message(rd_kafka_consumer_poll(handle_, wait_ms),
                                          rd_kafka_message_destroy);
  if (!message) return false;
  if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
    return Invalid(
        "partition {0} of {1} lacks the next record, as Kafka has removed it; to go on from the "
        "oldest that is left, resume the stream with --from {0}:{2}",
        message->partition, topic_, FIRN_TRY(ExtentOf(message->partition)).first);
  }
  // The library mends a lost connection itself. The group's coordinator is not needed.
  if (message->err == RD_KAFKA_RESP_ERR__TRANSPORT ||
      message->err == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED)
    return false;
  if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
    return Trouble(rd_kafka_message_errstr(message.get()));
  const auto key = BytesAt(message->key, message->key_len);
  const auto value = BytesAt(message->payload, message->len);
  take({message->partition, message->offset, value.has_value(), value.value_or(key.value_or("")),
        key, rd_kafka_message_timestamp(message.get(), nullptr),
        [&] { return HeadersOf(*message); }});
  return true;
}

Offsets RdKafkaConsumer::Reached() const {
  const Partitions list = NoPartitions();
  for (const int32_t partition : followed_)
    rd_kafka_topic_partition_list_add(list.get(), topic_.c_str(), partition);
  rd_kafka_position(handle_, list.get());
  Offsets reached;
  for (const rd_kafka_topic_partition_t& each : std::span(list->elems, list->cnt)) {
    if (each.offset >= 0) reached[each.partition] = each.offset;
  }
  return reached;
}

std::optional<int64_t> RdKafkaConsumer::Lag(Offsets from) const {
  Offsets reached = Reached();
  int64_t lag = 0;
  for (const int32_t partition : followed_) {
    int64_t low = 0;
    int64_t high = -1;
    rd_kafka_get_watermark_offsets(handle_, topic_.c_str(), partition, &low, &high);
    if (high < 0) return std::nullopt;
    lag += std::max<int64_t>(0, high - std::max({reached[partition], low, from[partition]}));
  }
  return lag;
}

}  // namespace firn::streams

#pragma once

#include "streams/kafka.h"
#include "streams/schema_registry.h"

namespace firn::streams {

// Fails unless each is one of key, headers, time, topic, partition and offset.
Status CheckKafkaColumns(std::span<const std::string> names);

// Gives a table the columns that it lacks, and widens those that it can. The others stay.
iceberg::Schema Widened(const formats::Existing& table, std::span<const formats::Shape> columns);

// Makes Kafka's records into rows or events in JSON. For one thread at a time.
class RecordRows {
 public:
  RecordRows(std::optional<SchemaRegistry> registry, std::vector<std::string> kafka_columns,
             std::string topic, bool of_events);

  bool has_registry() const { return registry_.has_value(); }
  // Appends the record's value, or of a tombstone its key. With kInvalid the record is at fault.
  Status Append(const KafkaRecord& record, std::string& json);
  // The columns that the schemas seen since the last call declare, with Kafka's own.
  std::vector<formats::Shape> TakeNewColumns();
  // As the registry has them for the topic now. Empty if it has no such schema.
  Result<std::vector<formats::Shape>> RegisteredColumns();
  Result<std::vector<std::string>> RegisteredKey();

 private:
  void AddColumnsOf(const formats::Shape& record);
  Status AppendKafkaColumns(const KafkaRecord& record, std::string& json);
  Status AppendKey(const KafkaRecord& record, std::string& json);

  std::optional<SchemaRegistry> registry_;
  const std::vector<std::string> kafka_columns_;
  const std::string topic_;
  const bool of_events_;
  std::set<const formats::Shape*> seen_;
  std::vector<formats::Shape> new_columns_;
  bool has_told_own_ = false;
};

}  // namespace firn::streams

#pragma once

#include "ingest/json_tree.h"
#include "ingest/source.h"

namespace firn::ingest {

// The column that says where in its source's log a row's last change stands. Positions of one
// kind, which is named before their colon, compare as text. The empty one is before all.
inline constexpr std::string_view kPositionColumn = "_source_position";

struct Event {
  Op op = Op::kNone;
  // With its position. Of one that removes a row, only the key.
  JsonNode row;
};

// Reads Debezium's envelopes, with or without their schemas. Its arguments must outlive it.
class EventReader {
 public:
  // `columns` are those of the table that are known.
  EventReader(std::span<const iceberg::Field> columns, const Options& options);

  Result<Event> Read(JsonNode message) const;
  Result<Event> ReadTombstone(JsonNode key) const;
  bool IsKey(const std::string& column) const;

 private:
  Status Decode(JsonNode& row, const JsonNode* schema) const;
  Result<JsonNode> KeyOf(JsonNode row) const;

  const Options& options_;
  std::vector<iceberg::Field> key_;  // By their names alone.
  // Those whose values Debezium writes in a way of its own.
  std::vector<const iceberg::Field*> coded_;
};

}  // namespace firn::ingest

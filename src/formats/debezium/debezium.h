#pragma once

#include "formats/debezium/source_position.h"
#include "formats/json/json_tree.h"
#include "formats/source.h"

namespace firn::formats {

struct Event {
  Op op = Op::kNone;
  // With its position. Of one that removes a row, only the key, and of a truncate no more.
  JsonNode row;
  // Of an update that changes the key: the old key, with the position.
  std::optional<JsonNode> former_key;
  // The columns that `row` lacks because their values stay as they are.
  std::vector<std::string> unchanged;
  // The envelope's schema, if it came with one.
  JsonNode schema;

  // The columns of the source's table, as far as the schema says.
  std::vector<iceberg::Field> Declared() const;
};

// Reads Debezium's envelopes, with or without their schemas. Its arguments must outlive it.
class EventReader {
 public:
  // `columns` are those of the table that are known.
  EventReader(std::span<const iceberg::Field> columns, const Options& options);

  // These overwrite `event`, and trade memory with the tree, which is then only good for parsing
  // into. `text` is what `message` was parsed from.
  Status Read(JsonNode& message, std::string_view text, Event& event) const;
  Status ReadTombstone(JsonNode& key, Event& event) const;

 private:
  bool IsKey(const std::string& column) const;
  Status Decode(JsonNode& row, const JsonNode* schema) const;
  Status ReadRow(JsonNode& envelope, Event& event) const;
  Result<JsonNode> KeyOf(const JsonNode& row) const;

  const Options& options_;
  std::vector<iceberg::Field> key_;  // By their names alone.
  // The columns whose values Debezium writes in a way of its own.
  std::vector<const iceberg::Field*> coded_;
};

}  // namespace firn::formats

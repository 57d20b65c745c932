#include "ingest/debezium.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "ingest/connect_values.h"
#include "ingest/names.h"

namespace firn::ingest {
namespace {

using Kind = JsonNode::Kind;
using Fields = std::vector<std::string>;

constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

// The first of these whose first field an event has. The others count as 0 if they are missing.
const std::vector<Fields>& UsualOrders() {
  static const std::vector<Fields> orders{
      {"lsn"},                                          // PostgreSQL
      {"file", "pos", "row"},                           // MySQL
      {"commit_lsn", "change_lsn", "event_serial_no"},  // SQL Server
      {"scn"},                                          // Oracle
      {"ts_us", "ord"},
      {"ts_ms", "ord"}};
  return orders;
}

// With their digits padded, so that 9 is before 10 and bin.999999 before bin.1000000.
Result<std::string> Padded(std::string_view field, const JsonNode* part) {
  std::string_view text = part == nullptr ? "0" : std::string_view(part->text);
  if (field == "file") text = text.substr(text.rfind('.') + 1);
  // PostgreSQL itself writes a position as 16/B374D848.
  const auto [high, low] = Cut(text, '/');
  if (field == "lsn" && high.size() <= 8 && low.size() <= 8 && ParseInt(high, 16) &&
      ParseInt(low, 16))
    return fmt::format("{:020}", static_cast<uint64_t>(*ParseInt(high, 16)) << 32U |
                                     static_cast<uint64_t>(*ParseInt(low, 16)));
  if (text.find_first_not_of("0123456789") == std::string_view::npos)
    return fmt::format("{:0>20}", text);
  if (part->kind == Kind::kString) return std::string(text);
  return Invalid("its '{}' is {}, but only whole numbers from 0 and text can order events", field,
                 Utf8Prefix(text, 30));
}

Result<std::string> PositionOf(const JsonNode& envelope, Op op, const Fields& given) {
  const JsonNode* source = envelope.Find("source");
  const JsonNode* snapshot = source == nullptr ? nullptr : source->Find("snapshot");
  // An incremental snapshot reads beside the log, and has no place in it.
  if (snapshot != nullptr && snapshot->text == "incremental") return "";
  for (const JsonNode* holder : {source, &envelope}) {
    for (const Fields& order : given.empty() ? std::span(UsualOrders()) : std::span(&given, 1)) {
      if (holder == nullptr || holder->Find(order[0]) == nullptr) continue;
      std::string position = order[0] + ':';
      for (const std::string& field : order)
        position += FIRN_TRY(Padded(field, holder->Find(field))) + '.';
      // A snapshot has the position at which the log takes over.
      return position + (op == Op::kRead ? '0' : '1');
    }
  }
  if (!given.empty()) return Invalid("its source has no '{}' to order it by", given[0]);
  return Invalid(
      "its source has no lsn, file, scn or ts_ms to order it by; name a field with --order-by");
}

// What is inside {schema, payload}, if it is wrapped so.
JsonNode& Unwrapped(JsonNode& message, const JsonNode*& schema) {
  const auto payload = std::ranges::find(message.items, "payload", &JsonNode::key);
  const bool is_wrapped = payload != message.items.end() &&
                          std::ssize(message.items) ==
                              1 + std::ranges::contains(message.items, "schema", &JsonNode::key);
  schema = is_wrapped ? message.Find("schema") : nullptr;
  return is_wrapped ? *payload : message;
}

}  // namespace

EventReader::EventReader(std::span<const iceberg::Field> columns, const Options& options)
    : options_(options) {
  for (const std::string& name : options.key) key_.push_back({.name = name});
  for (const iceberg::Field& field : columns) {
    if (field.type.IsMoment() || field.type.id == iceberg::TypeId::kBinary ||
        field.type.id == iceberg::TypeId::kFixed)
      coded_.push_back(&field);
  }
}

bool EventReader::IsKey(const std::string& column) const {
  return MatchName(column, key_) != nullptr;
}

Status EventReader::Decode(JsonNode& row, const JsonNode* schema) const {
  if (schema != nullptr) FIRN_TRY(DecodeBySchema(row, *schema));
  for (JsonNode& member : row.items) {
    if (member.text == kUnavailable || member.text == Hex(kUnavailable)) {
      return Invalid(
          "Debezium left out the unchanged value of '{}'; set the source table's REPLICA IDENTITY "
          "to FULL",
          member.key);
    }
    for (const iceberg::Field* field : coded_) {
      if (schema == nullptr && EqualsIgnoringCase(member.key, field->name))
        FIRN_TRY(Within(member.key, DecodeByColumn(member, field->type)));
    }
  }
  return {};
}

Result<JsonNode> EventReader::KeyOf(JsonNode row) const {
  JsonNode key{Kind::kObject};
  for (const iceberg::Field& field : key_) {
    auto member = std::ranges::find(row.items, field.name, &JsonNode::key);
    if (member == row.items.end())
      member = std::ranges::find_if(row.items, [&](const JsonNode& each) {
        return MatchName(each.key, {&field, 1}) != nullptr;
      });
    if (member == row.items.end() || member->kind == Kind::kNull)
      return Invalid("it lacks '{}', which is part of the key", field.name);
    key.items.push_back(std::move(*member));
  }
  return key;
}

Result<Event> EventReader::Read(JsonNode message) const {
  const JsonNode* schema = nullptr;
  JsonNode& envelope = Unwrapped(message, schema);
  // A tombstone that has lost its key follows a delete, which says it all.
  if (envelope.kind == Kind::kNull) return Event();
  const JsonNode* letter = envelope.Find("op");
  if (letter == nullptr)
    return Invalid("it is no event of Debezium's, which has op, before, after and source");
  if (letter->text == "m") return Event();
  if (letter->text == "t")
    return Invalid(
        "it truncates the table, which firn does not follow; empty it with `firn delete`");
  if (letter->text.size() != 1 || !std::string_view("cudr").contains(letter->text))
    return Invalid("its op is '{}', and not c, u, d or r", Utf8Prefix(letter->text, 20));
  Event event{static_cast<Op>(letter->text[0])};
  std::string position = FIRN_TRY(PositionOf(envelope, event.op, options_.order_by));

  const char* side = event.op == Op::kDelete ? "before" : "after";
  const auto row = std::ranges::find(envelope.items, side, &JsonNode::key);
  if (row == envelope.items.end() || row->kind != Kind::kObject)
    return Invalid("its '{}' is no row", side);
  const JsonNode* before = envelope.Find("before");
  if (event.op == Op::kUpdate && before != nullptr) {
    const Result<JsonNode> old_key = KeyOf(*before);
    if (old_key && old_key->ToText() != FIRN_TRY(KeyOf(*row)).ToText())
      return Invalid(
          "it changes the key; send that as a delete and a create, as Debezium does for the "
          "primary key");
  }
  event.row = event.op == Op::kDelete ? FIRN_TRY(KeyOf(std::move(*row))) : std::move(*row);
  FIRN_TRY(Decode(event.row, schema == nullptr ? nullptr : SchemaOfField(*schema, side)));
  event.row.items.push_back({Kind::kString, std::string(kPositionColumn), std::move(position)});
  return event;
}

Result<Event> EventReader::ReadTombstone(JsonNode key) const {
  const JsonNode* schema = nullptr;
  JsonNode row = std::move(Unwrapped(key, schema));
  if (row.kind != Kind::kObject && key_.size() == 1) {
    row.key = key_[0].name;
    row = JsonNode{Kind::kObject, "", "", {row}};
    schema = nullptr;
  }
  Event event{Op::kTombstone, FIRN_TRY(Within("a tombstone", KeyOf(std::move(row))))};
  FIRN_TRY(Decode(event.row, schema));
  return event;
}

}  // namespace firn::ingest

#include "formats/debezium/debezium.h"

#include <fmt/ranges.h>

#include "base/digest.h"
#include "base/text.h"
#include "formats/debezium/connect_values.h"
#include "formats/names.h"

namespace firn::formats {
namespace {

using Kind = JsonNode::Kind;
using Fields = std::vector<std::string>;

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

// Empty if `holder` lacks the first of the fields.
Result<std::string> PlaceIn(const JsonNode* holder, const Fields& order, bool is_read) {
  if (holder == nullptr || holder->Find(order[0]) == nullptr) return "";
  std::string place = order[0] + ':';
  for (const std::string& field : order)
    place += FIRN_TRY(Padded(field, holder->Find(field))) + '.';
  // A snapshot has the position at which the log takes over.
  return place + (is_read ? '0' : '1');
}

Result<std::string> FirstPlace(const JsonNode& envelope, bool is_read, const Fields& given) {
  for (const JsonNode* holder : {envelope.Find("source"), &envelope}) {
    for (const Fields& order : given.empty() ? std::span(UsualOrders()) : std::span(&given, 1)) {
      std::string place = FIRN_TRY(PlaceIn(holder, order, is_read));
      if (!place.empty()) return place;
    }
  }
  if (!given.empty()) return Invalid("its source has no '{}' to order it by", given[0]);
  return Invalid(
      "its source has no lsn, file, scn or ts_ms to order it by; name a field with --order-by");
}

// PostgreSQL's `sequence` is JSON in a string: where the last commit ended, and the change's lsn.
struct Sequence {
  int64_t last_commit = 0;
  int64_t lsn = 0;
};

std::optional<Sequence> SequenceOf(const JsonNode& source) {
  const JsonNode* member = source.Find("sequence");
  if (member == nullptr) return std::nullopt;
  std::string text = member->kind == Kind::kString ? std::string(member->text) : member->ToText();
  std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == '"' || c == ' '; });
  const auto [first, second] = Cut(text, ',');
  const Sequence sequence{first == "null" ? 0 : ParseInt(first).value_or(-1),
                          ParseInt(second).value_or(-1)};
  if (sequence.last_commit < 0 || sequence.lsn < 0) return std::nullopt;
  return sequence;
}

void WriteDigitsBefore(size_t end, int64_t number, std::string& text) {
  const fmt::format_int digits(number);
  std::ranges::copy_n(digits.data(), static_cast<ptrdiff_t>(digits.size()),
                      &text[end - digits.size()]);
}

std::string_view TextIn(const JsonNode& source, std::string_view name) {
  const JsonNode* member = source.Find(name);
  return member == nullptr ? std::string_view() : member->text;
}

Result<std::string> PositionOf(const JsonNode& envelope, Op op, const Fields& given,
                               std::string_view text) {
  const JsonNode none;
  const JsonNode& source = envelope.Find("source") == nullptr ? none : *envelope.Find("source");
  // An incremental snapshot's row holds at the place that the connector has reached in the log.
  const bool is_incremental = TextIn(source, "snapshot") == "incremental";
  const bool is_read = op == Op::kRead && !is_incremental;
  if (!given.empty()) return is_incremental ? "" : FirstPlace(envelope, is_read, given);

  SourcePosition position;
  if (const auto time_ms = ParseInt(TextIn(source, "ts_ms")); time_ms > 0)
    position.time_ms = time_ms;
  std::string place;
  if (const std::optional<Sequence> sequence = SequenceOf(source); sequence && !is_read) {
    // A transaction commits after both numbers, and the next one's first number is past that
    // commit. So the larger is in commit order, and also compares with a plain lsn.
    place = "lsn:00000000000000000000.1.00000000000000000000";
    WriteDigitsBefore(place.find('.'), std::max(sequence->last_commit, sequence->lsn), place);
    WriteDigitsBefore(place.size(), sequence->lsn, place);
    position.last_commit = sequence->last_commit;
  } else if (!is_incremental || !TextIn(source, "file").empty()) {
    place = FIRN_TRY(FirstPlace(envelope, is_read, given));
  }
  position.place = place;
  std::string digest;
  if (position.kind() == "file") {
    if (!is_read) digest = Hex(DigestOf(DigestKind::kCrc32c, text)) + '.';
    position.digests = digest;
    if (ParseInt(TextIn(source, "server_id"))) position.server = TextIn(source, "server_id");
  }
  return position.ToText();
}

// What is inside {schema, payload}, if it is wrapped so. `event` is emptied, and gets the schema.
JsonNode& Unwrap(JsonNode& message, Event& event) {
  event.op = Op::kNone;
  event.former_key.reset();
  event.unchanged.clear();
  const auto payload = std::ranges::find(message.items, "payload", &JsonNode::key);
  const auto own = std::ranges::find(message.items, "schema", &JsonNode::key);
  const bool has_schema = own != message.items.end();
  const bool is_wrapped =
      payload != message.items.end() && message.items.size() == (has_schema ? 2 : 1);
  if (is_wrapped && has_schema) {
    std::swap(event.schema, *own);
  } else {
    event.schema = {};
  }
  return is_wrapped ? *payload : message;
}

}  // namespace

std::vector<iceberg::Field> Event::Declared() const {
  const JsonNode* columns = SchemaOfField(schema, op == Op::kDelete ? "before" : "after");
  return columns == nullptr ? std::vector<iceberg::Field>() : DeclaredColumns(*columns);
}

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
    for (const iceberg::Field* field : coded_) {
      if (!EqualsIgnoringCase(member.key, field->name)) continue;
      if (schema == nullptr) FIRN_TRY(Within(member.key, DecodeByColumn(member, field->type)));
      FitToColumn(member, field->type);
    }
  }
  return {};
}

Result<JsonNode> EventReader::KeyOf(const JsonNode& row) const {
  JsonNode key{Kind::kObject};
  for (const iceberg::Field& field : key_) {
    auto member = std::ranges::find(row.items, field.name, &JsonNode::key);
    if (member == row.items.end())
      member = std::ranges::find_if(row.items, [&](const JsonNode& each) {
        return MatchName(std::string(each.key), {&field, 1}) != nullptr;
      });
    if (member == row.items.end() || member->kind == Kind::kNull || IsPlaceholder(*member))
      return Invalid("it lacks '{}', which is part of the key", field.name);
    key.items.push_back(*member);
  }
  return key;
}

Status EventReader::ReadRow(JsonNode& envelope, Event& event) const {
  const char* side = event.op == Op::kDelete ? "before" : "after";
  const auto row = std::ranges::find(envelope.items, side, &JsonNode::key);
  if (row == envelope.items.end() || row->kind != Kind::kObject)
    return Invalid("its '{}' is no row", side);
  const JsonNode* schema = SchemaOfField(event.schema, side);
  const JsonNode* before = envelope.Find("before");
  if (event.op == Op::kUpdate && before != nullptr) {
    Result<JsonNode> old_key = KeyOf(*before);
    if (old_key && old_key->ToText() != FIRN_TRY(KeyOf(*row)).ToText()) {
      FIRN_TRY(Decode(*old_key, schema));
      event.former_key = *std::move(old_key);
    }
  }
  if (event.op == Op::kDelete) {
    event.row.items.assign_range(FIRN_TRY(KeyOf(*row)).items);
  } else {
    event.row.items.swap(row->items);
  }
  std::erase_if(event.row.items, [&](const JsonNode& member) {
    const bool is_left_out = IsPlaceholder(member);
    if (is_left_out) event.unchanged.emplace_back(member.key);
    return is_left_out;
  });
  for (const std::string& name : event.unchanged) {
    if (IsKey(name)) return Invalid("it lacks '{}', which is part of the key", name);
  }
  return Decode(event.row, schema);
}

Status EventReader::Read(JsonNode& message, std::string_view text, Event& event) const {
  JsonNode& envelope = Unwrap(message, event);
  const JsonNode* letter = envelope.Find("op");
  // A tombstone that has lost its key follows a delete, which says it all.
  if (envelope.kind == Kind::kNull || (letter != nullptr && letter->text == "m")) {
    event.schema = {};
    return {};
  }
  if (letter == nullptr)
    return Invalid("it is no event of Debezium's, which has op, before, after and source");
  if (letter->text.size() != 1 || !std::string_view("cudrt").contains(letter->text))
    return Invalid("its op is '{}', and not c, u, d, r or t", Utf8Prefix(letter->text, 20));
  event.op = static_cast<Op>(letter->text[0]);
  JsonNode position{.key = kPositionColumn};
  position.Set(Kind::kString, FIRN_TRY(PositionOf(envelope, event.op, options_.order_by, text)));
  event.row.kind = Kind::kObject;
  if (event.op == Op::kTruncate) {
    event.row.items.clear();
  } else {
    FIRN_TRY(ReadRow(envelope, event));
  }
  if (event.former_key) event.former_key->items.push_back(position);
  event.row.items.push_back(std::move(position));
  return {};
}

Status EventReader::ReadTombstone(JsonNode& key, Event& event) const {
  JsonNode row = std::move(Unwrap(key, event));
  // A key's schema declares no columns of the table.
  JsonNode schema = std::exchange(event.schema, {});
  if (row.kind != Kind::kObject && key_.size() == 1) {
    row.key = key_[0].name;
    row = JsonNode{Kind::kObject, "", "", {row}};
    schema = {};
  }
  event.op = Op::kTombstone;
  event.row = FIRN_TRY(Within("a tombstone", KeyOf(row)));
  return Decode(event.row, schema.kind == Kind::kNull ? nullptr : &schema);
}

}  // namespace firn::formats

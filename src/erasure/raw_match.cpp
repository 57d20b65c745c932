#include "erasure/raw_match.h"

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "formats/csv/csv_syntax.h"
#include "formats/debezium/connect_values.h"
#include "formats/names.h"
#include "iceberg/value_text.h"

namespace firn::erasure {
namespace {

using formats::JsonNode;
using iceberg::Expression;

RawMatch MatchIf(bool holds) { return holds ? RawMatch::kYes : RawMatch::kNo; }

// A row that passes some tests of an AND, and fails none, counts as a match.
template <class MatchTest>
RawMatch MatchAll(const Expression& condition, const MatchTest& match_test) {
  if (condition.IsTest()) return match_test(condition);
  if (condition.children.empty()) return MatchIf(condition.op == Expression::Op::kTrue);
  RawMatch best = RawMatch::kNo;
  for (const Expression& child : condition.children) {
    const RawMatch match = MatchAll(child, match_test);
    if (match == RawMatch::kNo && condition.op == Expression::Op::kAnd) return match;
    best = std::max(best, match);
  }
  return best;
}

// So that ann@x.org is not found in jo.ann@x.org, nor 7 in 1.75.
bool ContinuesWord(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || byte >= 0x80 || std::string_view(".-_@+").contains(c);
}

bool HasWord(std::string_view text, std::string_view word, bool as_prefix) {
  for (size_t at = text.find(word); !word.empty() && at != std::string_view::npos;
       at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || !ContinuesWord(text[at - 1])) &&
        (as_prefix || end == text.size() || !ContinuesWord(text[end])))
      return true;
  }
  return false;
}

// For text that cannot be read by column: whether it spells out a value that the test asks for.
RawMatch MatchMention(const Expression& test, std::string_view text) {
  const bool as_prefix = test.op == Expression::Op::kStartsWith;
  if (test.op != Expression::Op::kIn && !as_prefix) return RawMatch::kUnknown;
  for (const iceberg::Value& value : test.values) {
    const std::string plain = iceberg::ToText(test.type, value);
    if (HasWord(text, plain, as_prefix)) return RawMatch::kYes;
    for (const std::string& quoted : {Quoted(plain), Enclosed(plain, '"')}) {
      if (HasWord(text, std::string_view(quoted).substr(1, quoted.size() - 2), as_prefix))
        return RawMatch::kYes;
    }
  }
  const bool has_other_spellings =
      test.type.IsMoment() || test.type.IsFloating() || test.type.id == iceberg::TypeId::kDecimal;
  return has_other_spellings ? RawMatch::kUnknown : RawMatch::kNo;
}

// Text such as an address tells a person wherever it stands. A number does not.
bool IsWantedText(const Expression& test, std::string_view text) {
  return test.op == Expression::Op::kIn && test.type.id == iceberg::TypeId::kString &&
         test.Holds(std::string(Trim(text)));
}

Result<iceberg::Value> ValueOfCell(const iceberg::Type& type, std::string_view text) {
  if (text.empty() && type.id != iceberg::TypeId::kString) return iceberg::Value();
  return iceberg::ParseValue(type, type.id == iceberg::TypeId::kString ? text : Trim(text));
}

Result<iceberg::Value> ValueOfMember(const iceberg::Type& type, JsonNode member) {
  if (member.kind == JsonNode::Kind::kNull) return iceberg::Value();
  if (member.kind >= JsonNode::Kind::kArray) return Invalid("it is no single value");
  if (type.IsMoment()) FIRN_TRY(formats::DecodeByColumn(member, type));
  return ValueOfCell(type, member.text);
}

// The header is not kept, so a line is read in a schema's order only if its cells fit that order.
bool CellsFit(std::span<const std::string_view> cells, const iceberg::Schema& schema,
              std::string_view bad_column) {
  return cells.size() == schema.fields.size() &&
         std::ranges::all_of(std::views::zip(cells, schema.fields), [&](const auto& each) {
           const auto& [cell, field] = each;
           return field.name == bad_column || ValueOfCell(field.type, cell).has_value();
         });
}

RawMatch MatchCell(const Expression& test, const formats::CsvRecord& line,
                   const iceberg::Schema& schema) {
  if (std::ranges::any_of(line.cells, std::bind_front(IsWantedText, std::cref(test))))
    return RawMatch::kYes;
  const auto field = std::ranges::find(schema.fields, test.field_id, &iceberg::Field::id);
  if (field == schema.fields.end()) return MatchMention(test, line.raw);
  const std::string_view cell = line.cells[field - schema.fields.begin()];
  const Result<iceberg::Value> value = ValueOfCell(test.type, cell);
  return value ? MatchIf(test.Holds(*value)) : MatchMention(test, cell);
}

// As the quarantine writes bytes that are not UTF-8.
std::string DecodedRaw(std::string_view raw) {
  return Consume(raw, "base64:") ? FromBase64(raw).value_or(std::string(raw)) : std::string(raw);
}

// A change event's rows before and after. None if it is no such event.
std::vector<JsonNode> ImagesOf(const JsonNode& message) {
  const JsonNode* schema = message.Find("schema");
  const JsonNode* payload = message.Find("payload");
  const JsonNode& envelope =
      payload != nullptr && payload->Find("op") != nullptr ? *payload : message;
  std::vector<JsonNode> images;
  for (const char* side : {"before", "after"}) {
    const JsonNode* image = envelope.Find(side);
    if (image == nullptr || image->kind != JsonNode::Kind::kObject ||
        envelope.Find("op") == nullptr)
      continue;
    JsonNode& row = images.emplace_back(*image);
    // A value that cannot be decoded stays as it came.
    if (const JsonNode* own = schema == nullptr ? nullptr : formats::SchemaOfField(*schema, side))
      std::ignore = formats::DecodeBySchema(row, *own);
  }
  return images;
}

}  // namespace

RawRowMatcher::RawRowMatcher(const iceberg::TableMetadata& table, const Expression& condition,
                             std::span<const int32_t> key)
    : table_(table), condition_(condition), key_(key) {
  std::set<int32_t> ids = condition.FieldIds();
  ids.insert_range(key);
  for (const int32_t id : ids) {
    for (const auto& schema : table.schemas) {
      if (schema->Find(id) != nullptr)
        paths_[id].try_emplace(schema->NameOf(id), schema->PathTo(id));
    }
  }
}

const JsonNode* RawRowMatcher::MemberFor(const Node& row, int32_t field_id) const {
  for (const auto& [name, path] : paths_.at(field_id)) {
    const Node* node = &row;
    for (const iceberg::Field* step : path) {
      const std::vector<Node>& members = node->items;
      auto found = std::ranges::find(members, step->name, &Node::key);
      if (found == members.end()) {
        found = std::ranges::find_if(members, [&](const Node& each) {
          return formats::MatchName(std::string(each.key), {step, 1}) != nullptr;
        });
      }
      node = found == members.end() ? nullptr : &*found;
      if (node == nullptr) break;
    }
    if (node != nullptr) return node;
  }
  return nullptr;
}

RawMatch RawRowMatcher::MatchMember(const Expression& test, const Node& row, bool is_event) const {
  if (const Node* member = MemberFor(row, test.field_id)) {
    const Result<iceberg::Value> value = ValueOfMember(test.type, *member);
    return value ? MatchIf(test.Holds(*value)) : MatchMention(test, member->ToText());
  }
  // The row may have been set aside for a misspelt name.
  for (const Node& member : row.items) {
    if (formats::MatchName(std::string(member.key), table_.CurrentSchema().fields) == nullptr &&
        test.type.id == iceberg::TypeId::kString &&
        MatchMention(test, member.ToText()) == RawMatch::kYes)
      return RawMatch::kYes;
  }
  // An event may leave out all but the key, which says nothing of the other columns.
  return MatchIf(!is_event && test.Holds({}));
}

RawRowMatcher::Reading RawRowMatcher::ReadJson(Node message) const {
  const std::vector<Node> images = ImagesOf(message);
  Reading reading;
  for (const Node& row : images) {
    reading.match = std::max(reading.match, MatchAll(condition_, [&](const Expression& test) {
                               return MatchMember(test, row, true);
                             }));
    std::vector<iceberg::Value> key;
    for (const int32_t id : key_) {
      const Node* member = MemberFor(row, id);
      if (member == nullptr) continue;
      if (auto value = ValueOfMember(table_.FindColumn(id)->type, *member))
        key.push_back(*std::move(value));
    }
    if (!key.empty() && key.size() == key_.size()) reading.keys.push_back(std::move(key));
  }
  if (!images.empty()) return reading;
  return {MatchAll(condition_,
                   [&](const Expression& test) { return MatchMember(test, message, false); })};
}

bool RawRowMatcher::ReadLine(std::string_view text, std::string_view bad_column,
                             const VisitLine& visit) const {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    formats::CsvCursor cursor(text, {.delimiter = delimiter}, 1);
    formats::CsvRecord line;
    if (!cursor.Next(line) || !line.problem.empty() || cursor.position() < text.size() ||
        line.cells.size() < 2)
      continue;
    for (const auto& schema : std::views::reverse(table_.schemas)) {
      if (!CellsFit(line.cells, *schema, bad_column)) continue;
      visit(line, *schema);
      return true;
    }
  }
  return false;
}

RawMatch RawRowMatcher::MatchText(std::string_view text, std::string_view bad_column) const {
  RawMatch match = RawMatch::kNo;
  const auto by_cells = [&](const formats::CsvRecord& line, const iceberg::Schema& schema) {
    match =
        MatchAll(condition_, [&](const Expression& test) { return MatchCell(test, line, schema); });
  };
  if (ReadLine(text, bad_column, by_cells)) return match;
  return MatchAll(condition_, [&](const Expression& test) { return MatchMention(test, text); });
}

std::vector<std::vector<iceberg::Value>> RawRowMatcher::ReadKeys(std::string_view raw,
                                                                 std::string_view bad_column) {
  const std::string text = DecodedRaw(raw);
  std::vector<std::vector<iceberg::Value>> keys;
  const auto add = [&](const auto& value_of) {
    std::vector<iceberg::Value> key;
    for (const int32_t id : key_) {
      Result<iceberg::Value> value = value_of(id, table_.FindColumn(id)->type);
      if (!value) return;
      key.push_back(*std::move(value));
    }
    keys.push_back(std::move(key));
  };
  if (!Trim(text).starts_with('{')) {
    ReadLine(text, bad_column, [&](const formats::CsvRecord& line, const iceberg::Schema& schema) {
      add([&](int32_t id, const iceberg::Type& type) -> Result<iceberg::Value> {
        const size_t at =
            std::ranges::find(schema.fields, id, &iceberg::Field::id) - schema.fields.begin();
        return at == line.cells.size() ? iceberg::Value() : ValueOfCell(type, line.cells[at]);
      });
    });
  } else if (const Result<Node> message = parser_.Parse(text)) {
    std::vector<Node> rows = ImagesOf(*message);
    if (rows.empty()) rows.push_back(*message);
    for (const Node& row : rows) {
      add([&](int32_t id, const iceberg::Type& type) -> Result<iceberg::Value> {
        const Node* member = MemberFor(row, id);
        return member == nullptr ? iceberg::Value() : ValueOfMember(type, *member);
      });
    }
  }
  return keys;
}

RawRowMatcher::Reading RawRowMatcher::Read(std::string_view raw, std::string_view bad_column) {
  const std::string text = DecodedRaw(raw);
  if (!Trim(text).starts_with('{')) return {MatchText(text, bad_column)};
  if (Result<Node> message = parser_.Parse(text)) return ReadJson(*std::move(message));
  return {MatchAll(condition_, [&](const Expression& test) { return MatchMention(test, text); })};
}

}  // namespace firn::erasure

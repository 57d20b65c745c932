#include "formats/json/json_tree.h"

#include <boost/json/basic_parser_impl.hpp>

#include "base/json.h"
#include "base/text.h"

namespace firn::formats {
namespace {

using Code = boost::system::error_code;
using Kind = JsonNode::Kind;
using Text = boost::json::string_view;

constexpr size_t kMaxDepth = 48;

// Overwrites a tree in place.
struct Builder {
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;

  // clang-format off
  bool on_document_begin(Code&) { return Reset(); }
  static bool on_document_end(Code&) { return true; }
  bool on_object_begin(Code&) { return Open(Kind::kObject); }
  bool on_object_end(size_t count, Code&) { return Close(count); }
  bool on_array_begin(Code&) { return Open(Kind::kArray); }
  bool on_array_end(size_t count, Code&) { return Close(count); }
  bool on_key_part(Text part, size_t, Code&) { return Extend(part); }
  bool on_key(Text part, size_t, Code&) { return StartMember(part); }
  bool on_string_part(Text part, size_t, Code&) { return Extend(part); }
  bool on_string(Text part, size_t, Code&) { return Add(Kind::kString, part); }
  bool on_number_part(Text part, Code&) { return Extend(part); }
  bool on_int64(int64_t, Text part, Code&) { return Add(Kind::kNumber, part); }
  bool on_uint64(uint64_t, Text part, Code&) { return Add(Kind::kNumber, part); }
  bool on_double(double, Text part, Code&) { return Add(Kind::kNumber, part); }
  bool on_bool(bool value, Code&) { return Add(Kind::kBoolean, value ? "true" : "false"); }
  bool on_null(Code&) { return Add(Kind::kNull, "null"); }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }
  // clang-format on

  bool Reset() {
    open.clear();
    parts.clear();
    next->key.clear();
    return true;
  }
  bool Extend(Text part) {
    parts.append(part.data(), part.size());
    return true;
  }
  void Store(Text last_part, std::string& whole) {
    if (parts.empty()) {
      if (whole.size() != last_part.size()) whole.resize(last_part.size());
      std::ranges::copy(last_part, whole.data());
    } else {
      whole.assign(parts).append(last_part.data(), last_part.size());
      parts.clear();
    }
  }
  JsonNode& NextItem() {
    auto& [parent, count] = open.back();
    if (count == parent->items.size()) parent->items.emplace_back();
    return parent->items[count++];
  }
  bool StartMember(Text last_part) {
    next = &NextItem();
    Store(last_part, next->key);
    return true;
  }
  JsonNode& StartValue(Kind kind) {
    if (next == nullptr) {
      next = &NextItem();
      next->key.clear();
    }
    next->kind = kind;
    return *std::exchange(next, nullptr);
  }
  bool Add(Kind kind, Text last_part) {
    JsonNode& node = StartValue(kind);
    Store(last_part, node.text);
    node.items.clear();
    return true;
  }
  bool Open(Kind kind) {
    JsonNode& node = StartValue(kind);
    node.text.clear();
    open.emplace_back(&node, 0);
    return true;
  }
  bool Close(size_t count) {
    open.back().first->items.resize(count);
    open.pop_back();
    return true;
  }

  // The node that takes the next value: the root, or a member whose key has come. Else null.
  JsonNode* next = nullptr;
  // The arrays and objects that have not ended, each with the number of its items so far.
  std::vector<std::pair<JsonNode*, size_t>> open;
  std::string parts;  // Of a key or a value that comes in several.
};

boost::json::parse_options Lenient() {
  boost::json::parse_options options;
  options.max_depth = kMaxDepth;
  options.numbers = boost::json::number_precision::none;
  options.allow_comments = options.allow_trailing_commas = options.allow_infinity_and_nan = true;
  return options;
}

}  // namespace

struct JsonParser::State {
  boost::json::basic_parser<Builder> parser{Lenient()};
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

Result<JsonNode> JsonParser::Parse(std::string_view text) {
  JsonNode tree;
  FIRN_TRY(ParseInto(text, tree));
  return tree;
}

Status JsonParser::ParseInto(std::string_view text, JsonNode& tree) {
  auto& parser = state_->parser;
  parser.reset();
  parser.handler().next = &tree;
  Code error;
  const size_t read = parser.write_some(false, text.data(), text.size(), error);
  if (error == boost::json::error::too_deep)
    return Invalid("the JSON nests deeper than the limit of {} levels", kMaxDepth);
  if (error == boost::json::error::incomplete) return Invalid("the JSON is cut short");
  if (!error && read == text.size()) return {};
  return Invalid("the JSON is malformed at '{}'",
                 Utf8Prefix(Cut(text.substr(read), '\n').first, 30));
}

const JsonNode* JsonNode::Find(std::string_view name) const {
  const auto member = std::ranges::find(items, name, &JsonNode::key);
  return member == items.end() || member->kind == Kind::kNull ? nullptr : &*member;
}

std::string JsonNode::ToText() const {
  if (kind == Kind::kString) return Quoted(text);
  if (kind != Kind::kArray && kind != Kind::kObject) return text;
  std::string out;
  for (const JsonNode& item : items) {
    if (!out.empty()) out += ',';
    if (kind == Kind::kObject) out += Quoted(item.key) + ':';
    out += item.ToText();
  }
  return kind == Kind::kObject ? '{' + out + '}' : '[' + out + ']';
}

}  // namespace firn::formats

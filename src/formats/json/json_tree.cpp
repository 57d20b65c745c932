#include "formats/json/json_tree.h"

#include <simdjson.h>

#include "base/json.h"
#include "base/text.h"
#include "formats/json/json_records.h"

namespace firn::formats {
namespace {

using Kind = JsonNode::Kind;

constexpr int kMaxDepth = 48;

bool IsJsonSpace(char c) { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'); }

bool IsJsonNumber(std::string_view text) {
  const auto take_digits = [&] {
    const size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
    text.remove_prefix(count);
    return count > 0;
  };
  if (text == "NaN") return true;
  Consume(text, "-");
  if (text == "Infinity") return true;
  if (!Consume(text, "0") && !take_digits()) return false;
  if (Consume(text, ".") && !take_digits()) return false;
  if (!Consume(text, "e") && !Consume(text, "E")) return text.empty();
  if (!Consume(text, "-")) Consume(text, "+");
  return take_digits() && text.empty();
}

const uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

}  // namespace

// simdjson's first stage checks the strings and finds where each token starts, with the vector
// instructions that this machine has. Its second stage would round numbers and refuse NaN, so this
// class walks the tokens in its place.
class JsonParser::Walker {
 public:
  Walker() {
    Check(simdjson::get_active_implementation()->create_dom_parser_implementation(
              4 * kKiB, 1, scanner_) == simdjson::SUCCESS);
  }

  Status Parse(std::string_view text, JsonNode& tree) {
    tree.key = {};
    Status parsed = ParseBare(text, tree);
    if (parsed || !text.contains('/')) return parsed;
    without_comments_ = WithoutComments(text);
    return ParseBare(without_comments_, tree);
  }

 private:
  // Passed by value, so that it stays in registers while nodes are written.
  struct Tokens {
    const char* text;
    const uint32_t* end;

    char MarkAt(const uint32_t* token) const { return token == end ? '\0' : text[*token]; }
    std::string_view TextOf(const uint32_t* token) const {
      const char* last = text + token[1] - 1;
      while (IsJsonSpace(*last)) --last;
      return {text + token[0], last + 1};
    }
  };

  Status ParseBare(std::string_view text, JsonNode& tree) {
    if (text.size() > scanner_->capacity() &&
        scanner_->set_capacity(2 * text.size()) != simdjson::SUCCESS)
      throw std::bad_alloc();
    const simdjson::error_code error =
        scanner_->stage1(BytesOf(text), text.size(), simdjson::stage1_mode::regular);
    if (error != simdjson::SUCCESS) return ScanFailure(error);
    text_ = text;
    next_escape_ = text.find('\\');
    if (next_escape_ != std::string_view::npos) {
      // simdjson reads and writes whole vectors, past the end of a string.
      text_ = padded_.assign(text).append(simdjson::SIMDJSON_PADDING, ' ');
      text_.remove_suffix(simdjson::SIMDJSON_PADDING);
      unescaped_.resize(padded_.size());
      unescaped_end_ = unescaped_.data();
    }
    // The entry after the last token is the text's size.
    const uint32_t* first = scanner_->structural_indexes.get();
    const uint32_t* end = first + scanner_->n_structural_indexes;
    is_too_deep_ = false;
    const uint32_t* next = TakeValue({text_.begin(), end}, first, tree, 0);
    if (next == end) return {};
    if (is_too_deep_)
      return Invalid("the JSON nests deeper than the limit of {} levels", kMaxDepth);
    const uint32_t* fault = next == nullptr ? fault_ : next;
    const bool is_last_word = next == nullptr && fault != first && fault + 1 == end &&
                              !std::string_view("{}[]:,\"").contains(text_.back());
    if (fault == end || is_last_word) return Invalid("the JSON is cut short");
    return Invalid("the JSON is malformed at '{}'",
                   Utf8Prefix(Cut(text_.substr(*fault), '\n').first, 30));
  }

  static Failure ScanFailure(simdjson::error_code error) {
    if (error == simdjson::UNESCAPED_CHARS)
      return Invalid("the JSON is malformed: a string has a tab or line break that is not escaped");
    if (error == simdjson::UTF8_ERROR) return Invalid("the JSON is malformed: it is not UTF-8");
    return Invalid("the JSON is cut short{}",
                   error == simdjson::UNCLOSED_STRING ? ", or a quote in it is not closed" : "");
  }

  const uint32_t* FailAt(const uint32_t* token) {
    fault_ = token;
    return nullptr;
  }

  // False for a wrong escape.
  bool ReadString(Tokens in, const uint32_t* token, std::string_view& out) {
    const std::string_view quoted = in.TextOf(token);
    out = {quoted.data() + 1, quoted.size() - 2};
    return next_escape_ >= token[1] || Unescape(out);
  }

  [[gnu::noinline]] bool Unescape(std::string_view& text) {
    next_escape_ = text_.find('\\', text.data() + text.size() - text_.data());
    char* end = reinterpret_cast<char*>(
        scanner_->parse_string(BytesOf(text), reinterpret_cast<uint8_t*>(unescaped_end_), false));
    if (end == nullptr) return false;
    text = {std::exchange(unescaped_end_, end), end};
    return true;
  }

  // These return the token after the value, or null if it is malformed.
  [[gnu::always_inline]] const uint32_t* TakeValue(Tokens in, const uint32_t* token, JsonNode& node,
                                                   int depth) {
    const char mark = in.MarkAt(token);
    if (mark == '{') return TakeItems<Kind::kObject>(in, token + 1, node, depth + 1);
    if (mark == '[') return TakeItems<Kind::kArray>(in, token + 1, node, depth + 1);
    node.items.clear();
    if (mark == '"') {
      node.kind = Kind::kString;
      return ReadString(in, token, node.text) ? token + 1 : FailAt(token);
    }
    if (token == in.end) return FailAt(token);
    const std::string_view word = in.TextOf(token);
    node.text = word;
    if (mark >= 'a') {
      node.kind = mark == 'n' ? Kind::kNull : Kind::kBoolean;
      return word == "null" || word == "true" || word == "false" ? token + 1 : FailAt(token);
    }
    node.kind = Kind::kNumber;
    node.number = PlainNumber::Of(word);
    return node.number.is_plain() || IsJsonNumber(word) ? token + 1 : FailAt(token);
  }

  template <Kind Container>
  const uint32_t* TakeItems(Tokens in, const uint32_t* token, JsonNode& node, int depth) {
    constexpr char kClose = Container == Kind::kObject ? '}' : ']';
    if (depth > kMaxDepth) {
      is_too_deep_ = true;
      return nullptr;
    }
    node.kind = Container;
    node.text = {};
    auto item = node.items.begin();
    while (in.MarkAt(token) != kClose) {
      if (item == node.items.end()) item = node.items.emplace(item);
      if constexpr (Container == Kind::kObject) {
        if (in.MarkAt(token) != '"' || !ReadString(in, token, item->key)) return FailAt(token);
        if (in.MarkAt(++token) != ':') return FailAt(token);
        ++token;
      } else {
        item->key = {};
      }
      token = TakeValue(in, token, *item++, depth);
      if (token == nullptr) return nullptr;
      if (in.MarkAt(token) == ',') {
        ++token;
      } else if (in.MarkAt(token) != kClose) {
        return FailAt(token);
      }
    }
    node.items.erase(item, node.items.end());
    return token + 1;
  }

  std::unique_ptr<simdjson::internal::dom_parser_implementation> scanner_;
  std::string_view text_;
  const uint32_t* fault_ = nullptr;
  bool is_too_deep_ = false;
  size_t next_escape_ = 0;
  std::string without_comments_;
  std::string padded_;
  std::string unescaped_;
  char* unescaped_end_ = nullptr;
};

JsonParser::JsonParser() : walker_(std::make_unique<Walker>()) {}
JsonParser::~JsonParser() = default;

Result<JsonNode> JsonParser::Parse(std::string_view text) {
  JsonNode tree;
  FIRN_TRY(ParseInto(text, tree));
  return tree;
}

Status JsonParser::ParseInto(std::string_view text, JsonNode& tree) {
  return walker_->Parse(text, tree);
}

void JsonNode::Set(Kind new_kind, std::string new_text) {
  kind = new_kind;
  own_text = std::make_shared<const std::string>(std::move(new_text));
  text = *own_text;
  items.clear();
  number = {};
}

const JsonNode* JsonNode::Find(std::string_view name) const {
  const auto member = std::ranges::find(items, name, &JsonNode::key);
  return member == items.end() || member->kind == Kind::kNull ? nullptr : &*member;
}

std::string JsonNode::ToText() const {
  if (kind == Kind::kString) return Quoted(text);
  if (kind != Kind::kArray && kind != Kind::kObject) return std::string(text);
  std::string out;
  for (const JsonNode& item : items) {
    if (!out.empty()) out += ',';
    if (kind == Kind::kObject) out += Quoted(item.key) + ':';
    out += item.ToText();
  }
  return kind == Kind::kObject ? '{' + out + '}' : '[' + out + ']';
}

}  // namespace firn::formats

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "formats/values/digits.h"

namespace firn::formats {

// A JSON value whose numbers keep their digits, as no library's own tree lets them. The keys and
// texts of a parsed tree point into the parsed text or into the parser.
struct JsonNode {
  enum class Kind { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string_view key;   // If it is in an object.
  std::string_view text;  // Unless it is an array or an object.
  std::vector<JsonNode> items;
  // For a number, what `text` says, if the parser found it plain.
  PlainNumber number;
  std::shared_ptr<const std::string> own_text;

  // Makes it a single value that owns its text.
  void Set(Kind new_kind, std::string new_text);
  std::string ToText() const;
  // Null if it is absent or null.
  const JsonNode* Find(std::string_view name) const;
};

// Also takes what hand-written and Python's files have: comments, trailing commas, NaN, Infinity.
// A tree is valid while its text lasts, and until the parser's next call.
class JsonParser {
 public:
  JsonParser();
  ~JsonParser();

  Result<JsonNode> Parse(std::string_view text);
  // Reuses the memory of `tree`, so that rows of one shape allocate none. After a failure the tree
  // is only good for another call.
  Status ParseInto(std::string_view text, JsonNode& tree);

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

}  // namespace firn::formats

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"

namespace firn::formats {

// A JSON value whose numbers keep their digits, as no parser's own tree lets them.
struct JsonNode {
  enum class Kind { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string key;   // If it is in an object.
  std::string text;  // Unless it is an array or an object.
  std::vector<JsonNode> items;

  std::string ToText() const;
  // Null if it is absent or null.
  const JsonNode* Find(std::string_view name) const;
};

// Also takes what hand-written and Python's files have: comments, trailing commas, NaN, Infinity.
class JsonParser {
 public:
  JsonParser();
  ~JsonParser();

  Result<JsonNode> Parse(std::string_view text);
  // Reuses the memory of `tree`, so that rows of one shape allocate none. After a failure the tree
  // is only good for another call.
  Status ParseInto(std::string_view text, JsonNode& tree);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace firn::formats

#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"

// The Condition element of a policy.
namespace firn::access {

// The values that a request has for condition keys, whose names are in lower case.
using ConditionKeys = std::multimap<std::string, std::string, std::less<>>;

struct Condition {
  enum class Test { kEquals, kEqualsIgnoringCase, kLike, kNull };
  enum class Quantifier { kNone, kForAll, kForAny };

  Test test = Test::kEquals;
  Quantifier quantifier = Quantifier::kNone;
  bool negated = false;
  bool if_exists = false;
  std::string key;
  std::vector<std::string> values;

  bool Holds(const ConditionKeys& request) const;
};

// Refuses an operator or a key that firn does not know.
Result<std::vector<Condition>> ConditionsFromJson(const Json& json);

// One string, or an array of at least one. A boolean counts as its text.
Result<std::vector<std::string>> OneOrMore(const Json& json);

// `*` is any text, and `?` any one character.
bool MatchesWildcards(std::string_view pattern, std::string_view text);

}  // namespace firn::access

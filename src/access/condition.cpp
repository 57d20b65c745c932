#include "access/condition.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::access {
namespace {

using Test = Condition::Test;

struct Operator {
  std::string_view name;
  Test test;
  bool negated = false;
};

constexpr Operator kOperators[] = {
    {"StringEquals", Test::kEquals},
    {"StringNotEquals", Test::kEquals, true},
    {"StringEqualsIgnoreCase", Test::kEqualsIgnoringCase},
    {"StringNotEqualsIgnoreCase", Test::kEqualsIgnoringCase, true},
    {"StringLike", Test::kLike},
    {"StringNotLike", Test::kLike, true},
    {"ArnEquals", Test::kLike},
    {"ArnNotEquals", Test::kLike, true},
    {"ArnLike", Test::kLike},
    {"ArnNotLike", Test::kLike, true},
    {"Bool", Test::kEqualsIgnoringCase},
    {"Null", Test::kNull},
};

// One that ends in '/' takes a tag's key.
constexpr std::string_view kKeys[] = {
    "s3tables:namespace", "s3tables:tableName",    "s3tables:SSEAlgorithm",
    "s3tables:KMSKeyArn", "s3tables:StorageClass", "s3tables:TableBucketTag/",
    "aws:ResourceTag/",   "aws:RequestTag/",       "aws:TagKeys",
    "aws:username",       "aws:SecureTransport"};

bool IsKnownKey(std::string_view key) {
  const size_t slash = key.find('/');
  if (slash + 1 == key.size()) return false;
  const std::string_view start = slash == std::string_view::npos ? key : key.substr(0, slash + 1);
  return std::ranges::any_of(kKeys, [&](auto known) { return EqualsIgnoringCase(known, start); });
}

Result<Condition> ParseOperator(std::string_view whole) {
  constexpr std::string_view kIfExists = "IfExists";
  std::string_view name = whole;
  Condition condition;
  if (Consume(name, "ForAllValues:")) {
    condition.quantifier = Condition::Quantifier::kForAll;
  } else if (Consume(name, "ForAnyValue:")) {
    condition.quantifier = Condition::Quantifier::kForAny;
  }
  condition.if_exists = name.ends_with(kIfExists);
  if (condition.if_exists) name.remove_suffix(kIfExists.size());
  const auto* found = std::ranges::find(kOperators, name, &Operator::name);
  if (found == std::end(kOperators) || (found->test == Test::kNull && name != whole)) {
    return Invalid(
        "firn does not know the operator '{}'; it has the String, Arn, Bool and Null ones", whole);
  }
  condition.test = found->test;
  condition.negated = found->negated;
  return condition;
}

}  // namespace

bool MatchesWildcards(std::string_view pattern, std::string_view text) {
  // After a mismatch, the last star takes one more character.
  std::optional<std::pair<std::string_view, std::string_view>> retry;
  const auto skip_one = [](std::string_view& rest) {
    rest.remove_prefix(std::max<size_t>(1, Utf8Prefix(rest, 1).size()));
  };
  while (!text.empty()) {
    if (Consume(pattern, "*")) {
      retry.emplace(pattern, text);
    } else if (Consume(pattern, "?")) {
      skip_one(text);
    } else if (Consume(pattern, text.substr(0, 1))) {
      text.remove_prefix(1);
    } else if (retry) {
      skip_one(retry->second);
      std::tie(pattern, text) = *retry;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == std::string_view::npos;
}

bool Condition::Holds(const ConditionKeys& request) const {
  const auto [first, last] = request.equal_range(key);
  if (test == Test::kNull) return std::ranges::contains(values, first == last ? "true" : "false");
  if (first == last && if_exists) return true;
  const auto passes = [&](const auto& given) {
    return negated != std::ranges::any_of(values, [&](const std::string& value) {
             if (test == Test::kLike) return MatchesWildcards(value, given.second);
             return test == Test::kEquals ? value == given.second
                                          : EqualsIgnoringCase(value, given.second);
           });
  };
  // As in IAM, a missing key passes a negated test and ForAllValues, and fails the others.
  const bool for_all =
      quantifier == Quantifier::kForAll || (quantifier == Quantifier::kNone && negated);
  return for_all ? std::all_of(first, last, passes) : std::any_of(first, last, passes);
}

Result<std::vector<std::string>> OneOrMore(const Json& json) {
  std::vector<std::string> values;
  for (const Json& item : json.is_array() ? json.get_array() : JsonArray(1, json)) {
    values.push_back(item.is_bool() ? Serialize(item) : FIRN_TRY(As<std::string>(item)));
    if (values.back().contains("${"))
      return Invalid("firn has no policy variables, as in '{}'", values.back());
  }
  if (values.empty()) return Invalid("the list is empty");
  return values;
}

Result<std::vector<Condition>> ConditionsFromJson(const Json& json) {
  if (!json.is_object()) return Invalid("it must be an object of operators");
  std::vector<Condition> conditions;
  for (const auto& [name, tests] : json.get_object()) {
    Condition condition = FIRN_TRY(ParseOperator(name));
    if (!tests.is_object() || tests.get_object().empty())
      return Invalid("{} must be an object of keys and their values", std::string_view(name));
    for (const auto& [key, values] : tests.get_object()) {
      if (!IsKnownKey(key)) {
        return Invalid("firn does not know the key '{}'; it has {}", std::string_view(key),
                       fmt::to_string(fmt::join(kKeys, ", ")));
      }
      condition.key = Lower(key);
      condition.values = FIRN_TRY(Within(key, OneOrMore(values)));
      const auto is_flag = [](const std::string& text) {
        return text == "true" || text == "false";
      };
      if ((name.contains("Bool") || name == "Null") &&
          !std::ranges::all_of(condition.values, is_flag))
        return Invalid("{} takes true or false", std::string_view(name));
      conditions.push_back(condition);
    }
  }
  return conditions;
}

}  // namespace firn::access

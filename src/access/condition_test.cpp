#include "access/condition.h"

#include <fnmatch.h>

#include <rapidcheck.h>

#include "base/test_support.h"

namespace firn::access {
namespace {

TEST(Wildcards, MatchAsFnmatchDoes) {
  const auto of = [](const std::string& letters) {
    return rc::gen::resize(7, rc::gen::container<std::string>(rc::gen::elementOf(letters)));
  };
  EXPECT_TRUE(rc::check([&] {
    const std::string pattern = *of("ab*?");
    const std::string text = *of("ab*");
    RC_ASSERT(MatchesWildcards(pattern, text) == (fnmatch(pattern.c_str(), text.c_str(), 0) == 0));
  }));
  EXPECT_TRUE(MatchesWildcards("Zo?", "Zoë"));
}

TEST(Condition, QuantifiersFollowIam) {
  struct Case {
    std::string name;
    bool with_none, with_listed, with_mixed;
  };
  const Case cases[] = {
      {"ForAllValues:StringEquals", true, true, false},
      {"ForAnyValue:StringEquals", false, true, true},
      {"ForAllValues:StringNotEquals", true, false, false},
      {"ForAnyValue:StringNotEquals", false, false, true},
      {"ForAnyValue:StringLikeIfExists", true, true, true},
  };
  for (const auto& [name, with_none, with_listed, with_mixed] : cases) {
    const Condition condition =
        Must(ConditionsFromJson(JsonObject{{name, J(R"({"aws:TagKeys": ["a", "b"]})")}})).at(0);
    EXPECT_EQ(condition.Holds({}), with_none) << name;
    EXPECT_EQ(condition.Holds({{"aws:tagkeys", "a"}}), with_listed) << name;
    EXPECT_EQ(condition.Holds({{"aws:tagkeys", "a"}, {"aws:tagkeys", "x"}}), with_mixed) << name;
  }
}

}  // namespace
}  // namespace firn::access

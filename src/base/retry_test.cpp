#include "base/retry.h"

#include "base/test_support.h"

namespace firn {
namespace {

TEST(RetryingConflicts, TriesAgainOnlyAfterAConflict) {
  struct Case {
    std::string why;
    std::vector<Status> outcomes;  // Each is asked for, and the last is the result.
  };
  const Case cases[] = {
      {"a success", {Status()}},
      {"another fault", {Unavailable("down")}},
      {"a rival that goes away", {Conflict("first"), Conflict("second"), Status()}},
      {"a rival that stays", {Conflict("first"), Conflict("second"), Conflict("third")}},
  };
  for (const auto& [why, outcomes] : cases) {
    size_t calls = 0;
    const Status outcome = RetryingConflicts([&] { return outcomes.at(calls++); });
    EXPECT_EQ(calls, outcomes.size()) << why;
    EXPECT_EQ(outcome.error_or(Error()).message, outcomes.back().error_or(Error()).message) << why;
  }
}

}  // namespace
}  // namespace firn

#include "insight/survey.h"

#include "base/test_support.h"

namespace firn::insight {
namespace {

TEST(BacklogTrend, TellsAGrowingBacklogFromALargeOne) {
  // The files in the backlog, at surveys that are two minutes apart.
  const std::tuple<const char*, std::vector<int64_t>, bool> cases[] = {
      {"it grows", {0, 300, 400, 500, 600}, true},
      {"not for long yet", {0, 300, 400, 500}, false},
      {"it is small", {10, 20, 40, 80, 160}, false},
      {"it is being worked off", {9000, 8000, 7000, 6000, 5000}, false},
      {"a long job has yet to commit", {9000, 9010, 9020, 9030, 9040}, false},
      {"compaction clears most of it each time", {300, 5000, 400, 5000, 500, 5000}, false},
      {"compaction clears a little each time", {300, 900, 800, 1400, 1300}, true},
      {"it has been cleared", {300, 400, 500, 600, 700, 0}, false},
  };
  for (const auto& [why, counts, grows] : cases) {
    Survey survey;
    int64_t now_ms = kDayMs;
    for (const int64_t files : counts) {
      survey.backlog.Add(0, files, now_ms += 2 * kMinuteMs);
      survey = Must(Survey::Decode(survey.Encode()));
    }
    EXPECT_EQ(survey.backlog.IsGrowing(), grows) << why;
  }
}

}  // namespace
}  // namespace firn::insight

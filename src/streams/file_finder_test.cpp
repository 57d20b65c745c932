#include "streams/file_finder.h"

#include "base/test_support.h"

namespace firn::streams {
namespace {

TEST(Glob, MatchesFinishedFilesBelowItsRoot) {
  const Glob glob = Must(Glob::Parse("s3://lake/logs/2*/**/*.csv"));
  EXPECT_EQ(glob.root(), "s3://lake/logs");
  for (const char* path : {"2026/a.csv", "2026/03/04/a b.csv"})
    EXPECT_TRUE(glob.Matches(path)) << path;
  for (const char* path : {"a.csv", "2026/a.csv.tmp", "2026/.a.csv", "2026/_temporary/a.csv"})
    EXPECT_FALSE(glob.Matches(path)) << path;
  EXPECT_TRUE(glob.MayHold("2026/03"));
  EXPECT_FALSE(glob.MayHold("old"));
  EXPECT_TRUE(Must(Glob::Parse("s3://lake/logs")).Matches("a/b"));
  EXPECT_THAT(Glob::Parse("s3://*/a"), FailsWith(ErrorKind::kInvalid, ""));
}

}  // namespace
}  // namespace firn::streams

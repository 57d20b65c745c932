#include "formats/debezium/source_position.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

namespace firn::formats {
namespace {

TEST(SourcePosition, ReadsWhatItWrites) {
  for (const std::string text :
       {"", "lsn:07.1", " @t=5", "at:2026-03-04 12:00.1", "file:1.2.3.1 @t=5,s=2,d=0a1b2c3d.",
        "lsn:30.1.20 @t=5,c=30 @@4=lsn:10.1.10 @t=2,c=0 @@7=lsn:05.0 @@9="})
    EXPECT_EQ(SourcePosition::Parse(text).ToText(), text);
}

TEST(PositionOrder, PutsTheLaterChangeLast) {
  struct Case {
    std::string why, earlier, later;
  };
  const Case cases[] = {
      {"no place is before all", " @t=9", "lsn:10.1 @t=1"},
      {"commit order", "lsn:27.1.27 @c=15", "lsn:30.1.20 @c=30"},
      {"a plain lsn and a sequence", "lsn:27.1", "lsn:30.1.20 @c=30"},
      {"a sequence and a plain lsn", "lsn:26.1.26 @c=15", "lsn:27.1"},
      {"open during the first snapshot", "lsn:50.0 @t=9", "lsn:40.1.40 @t=1,c=0"},
      {"a much later snapshot", "lsn:40.1.40 @t=1,c=0", "lsn:50.0 @t=99000"},
      {"Oracle's open transaction", "scn:50.0 @t=1", "scn:40.1 @t=2"},
      {"MySQL's snapshot", "file:1.4.0.0", "file:1.4.0.1 @d=0a1b2c3d."},
      {"a failover", "file:9.4.0.1 @t=100000", "file:1.4.0.1 @t=100001"},
      {"a failover after a position without a time", "lsn:90.1", "lsn:10.1 @t=100001"},
  };
  const PositionOrder order({100'000});
  for (const auto& [why, earlier, later] : cases) {
    EXPECT_TRUE(order.Supersedes(later, earlier)) << why;
    EXPECT_FALSE(order.Supersedes(earlier, later)) << why;
  }
}

TEST(PositionOrder, EndsRightAfterAnyReplayOfOneBinlogEvent) {
  const PositionOrder order;
  for (int count = 1; count < 40; ++count) {
    for (int again = 0; again < count; ++again) {
      std::string present;
      int winner = -1;
      const auto send_from = [&](int first) {
        for (int i = first; i < count; ++i) {
          const std::string position = fmt::format("file:1.4.{}.1 @d={:08}.", i * i % 5, i);
          if (!order.Supersedes(position, present)) continue;
          present = PositionAfter(SourcePosition::Parse(position), SourcePosition::Parse(present))
                        .value_or(position);
          winner = i;
        }
      };
      send_from(0);
      send_from(again);
      EXPECT_EQ(winner, count - 1) << count << " events, and again from " << again;
    }
  }
}

}  // namespace
}  // namespace firn::formats

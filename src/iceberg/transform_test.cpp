#include "iceberg/transform.h"

#include "base/test_support.h"
#include "base/text.h"

namespace firn::iceberg {
namespace {

using namespace std::string_literals;

Type T(std::string_view text) { return Must(ParsePrimitiveType(text)); }
Value I(int64_t number) { return number; }

constexpr int64_t kSpecDay = 17486;                  // 2017-11-16
constexpr int64_t kSpecMicros = 1510871468'000'000;  // 2017-11-16T22:31:08

// The values of the spec's Appendix B.
TEST(BucketHash, GivesTheSpecsTestValues) {
  const std::tuple<const char*, Value, int32_t> cases[] = {
      {"int", I(34), 2017239379},
      {"long", I(34), 2017239379},
      {"decimal(9,2)", Int128{1420}, -500754589},
      {"date", kSpecDay, -653330422},
      {"time", kSpecMicros % kMicrosPerDay, -662762989},
      {"timestamp", kSpecMicros, -2047944441},
      {"timestamptz", kSpecMicros + 1, -1207196810},
      {"timestamp_ns", kSpecMicros * 1000, -2047944441},
      {"timestamptz_ns", kSpecMicros * 1000 + 1001, -1207196810},
      {"string", "iceberg"s, 1210000089},
      {"uuid", Must(ParseUuid("f79c3e09-677c-4bbd-a479-3f349cb785e7")), 1488055340},
      {"fixed[4]", "\0\1\2\3"s, -188683207},
      {"binary", "\0\1\2\3"s, -188683207},
  };
  for (const auto& [type, value, hash] : cases) EXPECT_EQ(BucketHash(T(type), value), hash) << type;
}

TEST(Transform, RoundsDownBeforeZeroAndTheEpoch) {
  const std::tuple<const char*, const char*, Value, const char*> cases[] = {
      {"truncate[10]", "int", I(1), "0"},
      {"truncate[10]", "long", I(-1), "-10"},
      {"truncate[50]", "decimal(9,2)", Int128{1065}, "10.50"},
      {"truncate[50]", "decimal(9,2)", Int128{-1}, "-0.50"},
      {"truncate[3]", "string", "iceberg"s, "ice"},
      {"truncate[2]", "string", "é日本"s, "é日"},
      {"truncate[3]", "binary", "\1\2\3\4\5"s, "AQID"},
      {"bucket[16]", "decimal(9,2)", Int128{1420}, "3"},
      {"year", "date", kSpecDay, "2017"},
      {"year", "timestamp", I(-1), "1969"},
      {"month", "timestamptz", kSpecMicros, "2017-11"},
      {"month", "date", I(-1), "1969-12"},
      {"day", "timestamp_ns", I(-1), "1969-12-31"},
      {"hour", "timestamp", kSpecMicros, "2017-11-16-22"},
      {"hour", "timestamp", I(-1), "1969-12-31-23"},
      {"identity", "timestamptz", kSpecMicros + 1, "2017-11-16T22:31:08.000001+00:00"},
      {"void", "int", I(1), "null"},
      {"bucket[4]", "int", Value(), "null"},
  };
  for (const auto& [name, type, value, expected] : cases) {
    const Transform transform = Must(Transform::Parse(name));
    ASSERT_TRUE(transform.Accepts(T(type))) << name << " " << type;
    EXPECT_EQ(transform.ToText(transform.ResultType(T(type)), transform.Apply(T(type), value)),
              expected);
  }
}

TEST(Transform, RefusesWhatItDoesNotKnow) {
  for (const char* text :
       {"", "week", "bucket", "bucket[0]", "bucket[-1]", "truncate[4", "day[1]"}) {
    EXPECT_THAT(Transform::Parse(text), FailsWith(ErrorKind::kInvalid, "is not a transform"))
        << text;
  }
}

TEST(CutUpperBound, StaysAboveTheValue) {
  const std::tuple<const char*, std::string, std::optional<std::string>> cases[] = {
      {"string", "ab", "ab"},
      {"string", "abc", "ac"},
      {"string", "a\x7f!", "a\u0080"},
      {"string", "a\ud7ff!", "a\ue000"},
      {"string", "a\uffff!", "a\U00010000"},
      {"string", "a\U0010ffff!", "b"},
      {"string", "\U0010ffff\U0010ffff!", std::nullopt},
      {"string", "a\xff!", std::nullopt},
      {"binary", "\1\xff\1", "\2"},
      {"binary", "\xff\xff\1", std::nullopt},
  };
  for (const auto& [type, value, bound] : cases) EXPECT_EQ(CutUpperBound(T(type), value, 2), bound);
}

TEST(FromBytes, ReadsBoundsWrittenBeforeAPromotion) {
  EXPECT_EQ(Must(FromBytes(T("long"), ToBytes(T("int"), I(-5)))), I(-5));
  EXPECT_EQ(Must(FromBytes(T("double"), ToBytes(T("float"), 0.5))), Value(0.5));
  EXPECT_EQ(Must(FromBytes(T("timestamp"), ToBytes(T("date"), I(2)))), I(2 * kMicrosPerDay));
  EXPECT_EQ(Hex(ToBytes(T("decimal(9,2)"), Int128{128})), "0080");
  EXPECT_EQ(Hex(ToBytes(T("decimal(9,2)"), Int128{-128})), "80");
  EXPECT_THAT(FromBytes(T("long"), "abc"), FailsWith(ErrorKind::kInvalid, "3 bytes"));
}

}  // namespace
}  // namespace firn::iceberg

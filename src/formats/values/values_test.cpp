#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "formats/names.h"
#include "formats/values/dates.h"
#include "formats/values/numbers.h"

namespace firn::formats {
namespace {

TEST(ReadNumber, TakesWhatPeopleWriteAndNothingElse) {
  struct Case {
    std::string text;
    char mark;
    std::string plain;
  };
  const Case cases[] = {{"-12.50", '.', "-12.50"},
                        {"+3.5", '.', "3.5"},
                        {".5", '.', ".5"},
                        {"1e-05", '.', "1e-05"},
                        {"1,234,567.8", '.', "1234567.8"},
                        {"12,34,567", '.', "1234567"},
                        {"1.234,5", ',', "1234.5"},
                        {"1\u202f234,5", ',', "1234.5"},
                        {"1'234.5", '.', "1234.5"},
                        {"\u22125", '.', "-5"},
                        {"(1,234.50)", '.', "-1234.50"},
                        {"19,99-", ',', "-19.99"},
                        {"-Infinity", '.', "-inf"},
                        {"1,23", '.', ""},
                        {"1234,567", '.', ""},
                        {"0,123", '.', ""},
                        {"1,234 567", '.', ""},
                        {"1.5", ',', ""},
                        {"1.", '.', ""},
                        {"-", '.', ""},
                        {".", '.', ""},
                        {"1e", '.', ""},
                        {"0x10", '.', ""},
                        {"(1)", '.', ""},
                        {"()", '.', ""},
                        {"--1.5-", '.', ""}};
  for (const auto& [text, mark, plain] : cases) {
    std::string scratch;
    const std::optional<Number> number = ReadNumber(text, mark, scratch);
    EXPECT_EQ(number ? number->plain : "", plain) << text;
  }
}

TEST(ReadNumber, CountsTheDigitsThatMatter) {
  const std::tuple<std::string, int, int, int> cases[] = {{"0", 0, 0, 0},      {"1200", 4, 0, 2},
                                                          {"0.0120", 0, 3, 2}, {"12.50", 2, 1, 3},
                                                          {"1.5e3", 4, 0, 2},  {"15e-3", 0, 3, 2}};
  for (const auto& [text, whole, scale, significant] : cases) {
    std::string scratch;
    const Number number = *ReadNumber(text, '.', scratch);
    EXPECT_EQ(std::tuple(number.whole_digits, number.scale, number.significant),
              std::tuple(whole, scale, significant))
        << text;
  }
}

// A plus sign leads past the quick reader.
TEST(ReadNumber, ReadsPlainNumbersAsItDoesOthers) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  const auto parts = [](const std::string& text) {
    std::string scratch;
    const Number number = ReadNumber(text, '.', scratch).value_or(Number{"x"});
    return std::tuple(std::string(number.plain), number.whole_digits, number.scale,
                      number.significant, number.has_point, number.As<double>());
  };
  for (int i = 0; i < 100'000; ++i) {
    std::string text(random() % 21 + 1, ' ');
    for (char& c : text) c = "00123456789"[random() % 11];
    for (size_t odd = random() % 3; odd > 0; --odd)
      text[random() % text.size()] = "....../:\xb9"[random() % 9];
    ASSERT_EQ(parts(text), parts('+' + text)) << text;
  }
}

TEST(Number, IsADoubleOnlyIfItsDigitsComeBack) {
  const std::pair<std::string, bool> cases[] = {{"0.1", true},
                                                {"0.30000000000000004", true},
                                                {"0.10000000000000001", true},
                                                {"1.000000000000000056e-01", true},
                                                {"9007199254740992", true},
                                                {"9007199254740993", false},
                                                {"0.12345678901234567891", false},
                                                {"1e400", false},
                                                {"1e-400", false},
                                                {"5e-324", true}};
  for (const auto& [text, fits] : cases) {
    std::string scratch;
    EXPECT_EQ(ReadNumber(text, '.', scratch)->As<double>().has_value(), fits) << text;
  }
}

TEST(Number, TakesEveryDoubleAsItIsPrinted) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  for (int i = 0; i < 20'000; ++i) {
    const double value = std::ldexp(static_cast<double>(static_cast<int64_t>(random())),
                                    -static_cast<int>(random() % 80));
    for (const std::string& text :
         {fmt::format("{}", value), fmt::format("{:.17g}", value), fmt::format("{:.12g}", value)}) {
      std::string scratch;
      ASSERT_EQ(ReadNumber(text, '.', scratch)->As<double>(), std::stod(text)) << text;
    }
  }
}

TEST(ReadMoment, FindsTheSameDayInEverySpelling) {
  constexpr int64_t kMarch4 = 20'516;
  for (const std::string text :
       {"2026-03-04", "2026/3/4", "2026.03.04", "04/03/2026", "4.3.2026", "4. 3. 2026", "04-03-26",
        "4 March 2026", "04-Mar-26", "4th Mar, 2026", "March 4, 2026",
        "Wed, 04 Mar 2026 00:00:00 GMT", "2026-03-04T00:00Z", "4/3/2026 12:00\u202fAM"}) {
    const std::optional<Moment> moment = ReadMoment(text);
    ASSERT_TRUE(moment) << text;
    EXPECT_EQ(moment->Days(DateOrder::kDayFirst), kMarch4) << text;
    EXPECT_EQ(moment->time.value_or(TimeOfDay()).nanos, 0) << text;
  }
  for (const std::string text :
       {"1.2.10", "2024.1.2", "2026-03", "March 2026", "Marches 4, 2026", "2026-03-04 24:00",
        "2026-03-04 10", "2026-03-04 10:00 CET", "2026-03-04 10:00:00.1234567891", "555-12-1234"}) {
    EXPECT_FALSE(ReadMoment(text)) << text;
  }
  EXPECT_FALSE(ReadMoment("2026-02-29")->Days(DateOrder::kDayFirst));
}

TEST(ReadMoment, ReadsIsoTimesAsItDoesOthers) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  const auto parts = [](const std::optional<Moment>& moment) {
    return moment ? std::tuple(moment->Days(DateOrder::kDayFirst), moment->time->nanos)
                  : std::tuple(std::optional<int64_t>(), int64_t{-1});
  };
  for (int i = 0; i < 20'000; ++i) {
    const std::string rest = fmt::format("{0:02}-{1:02} {2:02}:{3:02}:{4:02}{5}", random() % 14,
                                         random() % 33, random() % 26, random() % 62, random() % 62,
                                         fmt::format(".{}", random()).substr(0, random() % 12));
    const std::string iso = "2024-" + rest;
    std::string slashed = iso;
    std::ranges::replace(slashed, '-', '/');
    ASSERT_EQ(parts(ReadMoment(iso)), parts(ReadMoment(slashed))) << iso;
  }
}

TEST(ReadMoment, ReadsIsoZonesAsItDoesOthers) {
  const auto parts = [](const std::string& text) {
    const TimeOfDay time = ReadMoment(text).and_then(&Moment::time).value_or(TimeOfDay{-1});
    return std::pair(time.nanos, time.offset_seconds);
  };
  for (const char* time :
       {"12:30:05", "12:30:05.5", "12:30:05.", "12:30:05.123456789", "12:3x:05"}) {
    for (const char* zone : {"", "Z", "+02", "-02", "+05:45", "-00:30", "+0545", "+19", "+02:60",
                             "+2", "+02:", "+0x", "ZZ", " +02", "Z+02", "02:00"}) {
      const std::string rest = fmt::format("T{}{}", time, zone);
      EXPECT_EQ(parts("2024-02-29" + rest), parts("2024/02/29" + rest)) << rest;
    }
  }
}

TEST(MatchNames, PrefersTheCloserName) {
  const std::vector<iceberg::Field> fields{{1, "order_id"}, {2, "ab"}, {3, "a_b"}, {4, "größe"}};
  const std::vector<std::string> names{"OrderID", "A B", "ab", " GRO\u0308ßE\u00a0", "a-b"};
  EXPECT_THAT(MatchNames(names, fields), testing::ElementsAre(0, 2, 1, 3, -1));
}

}  // namespace
}  // namespace firn::formats

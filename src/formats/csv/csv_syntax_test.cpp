#include "formats/csv/csv_syntax.h"

#include <random>

#include <gtest/gtest.h>

namespace firn::formats {
namespace {

TEST(CsvCursor, SkipsToTheRecordThatItWouldSplitLast) {
  const std::string_view pieces[] = {
      "\"", "\"", "\"", ",",  ",", "\n",           "\r",
      " ",  "\\", "a",  "\t", "'", "\xef\xbb\xbf", "some longer words"};
  for (unsigned seed = 0; seed < 20'000; ++seed) {
    std::mt19937 random(seed);
    const CsvSyntax syntax{.delimiter = ",,\t "[random() % 5],
                           .quote = "\"\"'"[random() % 4],
                           .backslash_escapes = random() % 2 == 0,
                           .spaced = random() % 2 == 0};
    std::string text;
    for (size_t left = random() % 80; left > 0; --left)
      text += pieces[random() % std::size(pieces)];
    CsvCursor cursor(text, syntax, 1);
    size_t last = 0;
    for (CsvRecord record; cursor.Next(record) && cursor.position() < text.size();)
      last = cursor.position();
    ASSERT_EQ(CsvCursor(text, syntax, 1).SkipAll(), last) << "seed " << seed << ": " << text;
  }
}

}  // namespace
}  // namespace firn::formats

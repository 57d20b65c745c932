#include "engine/tokens.h"

#include "base/test_support.h"

namespace firn::engine {
namespace {

TEST(WithoutLiterals, KeepsNamesAndNoValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"FROM t1$files WHERE a2 = 'it''s' AND b IN (12.5, 0x1F)",
       "FROM t1$files WHERE a2 = ? AND b IN (?, ?)"},
      {R"(SELECT "it's 7", E'a\'b', 'c\', date'2024-01-01')", R"(SELECT "it's 7", ?, ?, date?)"},
      {"SELECT $$a'b$$, $x$ $$ $x$, $1", "SELECT ?, ?, $1"},
      {"a -- it's\nb /* c /* d */ e */ f", "a  \nb   f"},
      {"WHERE a = 'never closed", "WHERE a = ?"},
      {"/* never closed", " "},
      {"$", "$"},
  };
  for (const auto& [sql, kept] : cases) EXPECT_EQ(WithoutLiterals(sql), kept);
}

TEST(TakeStatements, SplitsOnlyAtBareSemicolons) {
  std::string_view sql = "a ';' ; -- ;\n ;\"b;\" $$;$$; /* ; */ c";
  EXPECT_THAT(TakeStatements(sql, false), testing::ElementsAre("a ';'", "\"b;\" $$;$$"));
  EXPECT_THAT(TakeStatements(sql, true), testing::ElementsAre("/* ; */ c"));
  EXPECT_EQ(sql, "");
}

TEST(SqlReader, TakesNothingUnlessAllFits) {
  SqlReader reader(R"(SET /* c */ Time "A""b" E'\t''' (x (')') y) z)");
  EXPECT_FALSE(reader.Take("set time zone"));
  EXPECT_TRUE(reader.Take("set time"));
  EXPECT_EQ(reader.TakeString(), std::nullopt);
  EXPECT_EQ(reader.TakeName(), "A\"b");
  EXPECT_EQ(reader.TakeString(), "\t'");
  EXPECT_EQ(reader.TakeGroup(), "x (')') y");
  EXPECT_EQ(reader.rest(), "z");
}

}  // namespace
}  // namespace firn::engine

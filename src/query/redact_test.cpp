#include "query/redact.h"

#include "base/test_support.h"

namespace firn::query {
namespace {

TEST(WithoutLiterals, KeepsNamesAndNoValue) {
  const std::pair<const char*, const char*> cases[] = {
      {"FROM t1$files WHERE a2 = 'it''s' AND b IN (12.5, 0x1F)",
       "FROM t1$files WHERE a2 = ? AND b IN (?, ?)"},
      {R"(SELECT "it's 7", E'a\'b', 'c\', date'2024-01-01')", R"(SELECT "it's 7", ?, ?, date?)"},
      {"SELECT $$a'b$$, $x$ $$ $x$, $1", "SELECT ?, ?, $?"},
      {"a -- it's\nb /* c /* d */ e */ f", "a  b   f"},
      {"WHERE a = 'never closed", "WHERE a = ?"},
      {"/* never closed", " "},
      {"$", "$"},
  };
  for (const auto& [sql, kept] : cases) EXPECT_EQ(WithoutLiterals(sql), kept);
}

}  // namespace
}  // namespace firn::query

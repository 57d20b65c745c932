#include "pgstream/binding.h"

#include "base/test_support.h"
#include "pgstream/selection.h"

namespace firn::pgstream {
namespace {

constexpr uint32_t kBigint = 20;
constexpr uint32_t kInteger = 23;
constexpr uint32_t kText = 25;

SourceColumn ColumnOf(int32_t number, std::string name, uint32_t type) {
  return {.number = number,
          .name = std::move(name),
          .type = type,
          .is_key = number == 1,
          .version = "1",
          .values = {type},
          .is_readable = true};
}

class Judging : public testing::Test {
 protected:
  Judging() { binding.state = Binding::State::kFollowing; }
  Verdict Now() const { return Judge(binding, source, {}, 2); }

  SourceTable source{.oid = 7,
                     .columns = {ColumnOf(1, "id", kInteger), ColumnOf(2, "n", kInteger)},
                     .leaves = {{.oid = 7, .file = 7}},
                     .publication = "1"};
  Binding binding = Must(Rebind({}, source, {}, 0));
};

TEST_F(Judging, FollowsATableThatIsTheSame) { EXPECT_EQ(Now().kind, Verdict::Kind::kFollows); }

TEST_F(Judging, KeepsTheIdOfARenamedColumn) {
  source.columns[1].name = "m";
  source.columns[1].version = "2";
  const Verdict verdict = Now();
  EXPECT_EQ(verdict.kind, Verdict::Kind::kEvolves);
  EXPECT_EQ(std::pair(verdict.next.schema.fields[1].id, verdict.next.schema.fields[1].name),
            std::pair(2, std::string("m")));
}

TEST_F(Judging, CopiesOnlyForANewColumnThatOldRowsHave) {
  source.columns.push_back(ColumnOf(3, "note", kText));
  EXPECT_EQ(Now().kind, Verdict::Kind::kEvolves);
  source.columns.back().fills_old_rows = true;
  EXPECT_EQ(Now().kind, Verdict::Kind::kCopies);
}

TEST_F(Judging, CopiesAfterARewriteUnlessErasedRowsWouldReturn) {
  source.columns[1] = ColumnOf(2, "n", kBigint);
  source.columns[1].version = "2";
  source.leaves[0].file = 8;
  EXPECT_EQ(Now().kind, Verdict::Kind::kCopies);
  binding.erasures = 1;
  EXPECT_EQ(Now().kind, Verdict::Kind::kStops);
}

TEST_F(Judging, StopsForATypeThatCannotFollow) {
  source.columns[1] = ColumnOf(2, "n", kText);
  EXPECT_EQ(Now().kind, Verdict::Kind::kStops);
}

TEST(Selection, PrefersANameToAPattern) {
  const Selection selection =
      Must(Selection::Parse(R"(sales.*, Sales."Big One"(id, "a,b"), log_*)"));
  EXPECT_THAT(selection.Find({0, "sales", "Big One"})->columns, testing::ElementsAre("id", "a,b"));
  EXPECT_TRUE(selection.Find({0, "sales", "other"})->columns.empty());
  EXPECT_NE(selection.Find({0, "public", "log_2026"}), nullptr);
  EXPECT_EQ(selection.Find({0, "other", "log_2026"}), nullptr);
  for (const char* text : {"a,", "a(", "a()", "a.b.c", "a b"})
    EXPECT_THAT(Selection::Parse(text), FailsWith(ErrorKind::kInvalid, "--tables")) << text;
}

TEST(Pgoutput, RefusesAChangeThatIsCutShort) {
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kUpdate = "U\0\0\0\7N\0\3t\0\0\0\2abnu"sv;
  RowChange change;
  ASSERT_TRUE(change.Read(kUpdate));
  EXPECT_EQ(change.after[0].text, "ab");
  EXPECT_EQ(change.after[2].kind, Cell::Kind::kUnchanged);
  for (size_t size = 1; size < kUpdate.size(); ++size)
    EXPECT_FALSE(change.Read(kUpdate.substr(0, size))) << size;
}

}  // namespace
}  // namespace firn::pgstream

#include "iceberg/schema_diff.h"

#include "base/test_support.h"

namespace firn::iceberg {
namespace {

TEST(DiffSchemas, ClassesEachChange) {
  const Type place{.id = TypeId::kStruct, .fields = {{4, "zip", {TypeId::kInt}}}};
  const Schema before{
      0, {{1, "id", {TypeId::kInt}, true}, {2, "day", {TypeId::kDate}}, {3, "place", place}}};
  struct Case {
    void (*change)(Schema&);
    Impact impact;
    std::string text;
  };
  const Case cases[] = {
      {[](Schema& s) { s.fields.push_back({5, "n", {TypeId::kLong}}); }, Impact::kCompatible,
       "add column 'n' (long)"},
      {[](Schema& s) { s.fields[2].type.fields[0].type = {TypeId::kLong}; }, Impact::kCompatible,
       "change column 'place.zip' from int to long"},
      {[](Schema& s) { s.fields[0].doc = "Ours"; }, Impact::kCompatible,
       "change the doc of column 'id'"},
      {[](Schema& s) { s.fields[0].required = false; }, Impact::kReview,
       "make column 'id' optional"},
      {[](Schema& s) { s.fields[0].write_default = 1; }, Impact::kReview,
       "change the default of column 'id'"},
      {[](Schema& s) { s.fields[1].type = {TypeId::kTimestamp}; }, Impact::kReview,
       "change column 'day' from date to timestamp"},
      {[](Schema& s) { std::swap(s.fields[0], s.fields[1]); }, Impact::kReview,
       "reorder the columns"},
      {[](Schema& s) { s.identifier_field_ids = {1}; }, Impact::kReview,
       "change the identifier columns"},
      {[](Schema& s) { s.fields[1].required = true; }, Impact::kBreaking,
       "make column 'day' required"},
      {[](Schema& s) { s.fields.push_back({5, "n", {TypeId::kLong}, true}); }, Impact::kBreaking,
       "add required column 'n' (long)"},
      {[](Schema& s) { s.fields[2].type.fields.clear(); }, Impact::kBreaking,
       "drop column 'place.zip'"},
      {[](Schema& s) { s.fields[1].name = "on"; }, Impact::kBreaking,
       "rename column 'day' to 'on'"},
      {[](Schema& s) { s.fields[0].type = {TypeId::kString}; }, Impact::kBreaking,
       "change column 'id' from int to string"},
  };
  EXPECT_TRUE(DiffSchemas(before, before).empty());
  for (const auto& [change, impact, text] : cases) {
    Schema after = before;
    change(after);
    const std::vector<SchemaChange> changes = DiffSchemas(before, after);
    ASSERT_EQ(changes.size(), 1) << text;
    EXPECT_EQ(changes[0].text, text);
    EXPECT_EQ(changes[0].impact, impact) << text;
  }
}

}  // namespace
}  // namespace firn::iceberg

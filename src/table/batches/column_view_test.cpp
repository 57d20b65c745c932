#include "table/batches/column_view.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/test_support.h"

namespace firn::table {
namespace {

// An x for each row for which the condition holds.
std::string Marks(const std::string& condition, const iceberg::Schema& schema, const Batch& batch) {
  std::string found;
  for (const bool holds :
       Must(Evaluate(Must(iceberg::ParseExpression(condition, schema)), schema, *batch)))
    found += holds ? 'x' : '.';
  return found;
}

TEST(Evaluate, TestsWholeNumbersAsSqlDoes) {
  const iceberg::Schema schema{0, {{1, "c", {iceberg::TypeId::kLong}}}};
  arrow::Int64Builder values;
  Must(FromArrow(values.AppendValues({99, INT64_MIN, 4, 5, 6, 7, 8, INT64_MAX})));
  Must(FromArrow(values.AppendNull()));
  const Batch batch =
      arrow::RecordBatch::Make(ToArrow(schema), 9, {Must(FromArrow(values.Finish()))})->Slice(1);
  const std::pair<std::string, std::string> cases[] = {
      {"c = 5", "..x....."},
      {"c <> 5", "xx.xxxx."},
      {"c IN (5, 7)", "..x.x..."},
      {"c NOT IN (5, 7)", "xx.x.xx."},
      {"c < 5", "xx......"},
      {"c >= 5", "..xxxxx."},
      {"c = 0", "........"},
      {"c IS NULL", ".......x"},
      {"c >= 9223372036854775807", "......x."},
  };
  for (const auto& [condition, expected] : cases)
    EXPECT_EQ(Marks(condition, schema, batch), expected) << condition;
}

TEST(Evaluate, TestsTextAsSqlDoes) {
  const iceberg::Schema schema{0, {{1, "c", {iceberg::TypeId::kString}}}};
  arrow::StringBuilder values;
  Must(FromArrow(values.AppendValues({"b", "", "a", "b", "ba", "c", "d", "é"})));
  Must(FromArrow(values.AppendNull()));
  const Batch batch =
      arrow::RecordBatch::Make(ToArrow(schema), 9, {Must(FromArrow(values.Finish()))})->Slice(1);
  const std::pair<std::string, std::string> cases[] = {
      {"c = 'b'", "..x....."},         {"c <> 'b'", "xx.xxxx."},
      {"c IN ('c', 'b')", "..x.x..."}, {"c NOT IN ('b', 'c')", "xx.x.xx."},
      {"c <= 'b'", "xxx....."},        {"c > 'b'", "...xxxx."},
      {"c = ''", "x......."},          {"c > ''", ".xxxxxx."},
      {"c LIKE 'b%'", "..xx...."},     {"c NOT LIKE 'b%'", "xx..xxx."},
  };
  for (const auto& [condition, expected] : cases)
    EXPECT_EQ(Marks(condition, schema, batch), expected) << condition;
}

}  // namespace
}  // namespace firn::table

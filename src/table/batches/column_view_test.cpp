#include "table/batches/column_view.h"

#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/test_support.h"

namespace firn::table {
namespace {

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
  for (const auto& [condition, expected] : cases) {
    std::string found;
    for (const bool holds :
         Must(Evaluate(Must(iceberg::ParseExpression(condition, schema)), schema, *batch)))
      found += holds ? 'x' : '.';
    EXPECT_EQ(found, expected) << condition;
  }
}

}  // namespace
}  // namespace firn::table

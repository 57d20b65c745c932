#pragma once

#include <set>

#include "base/json.h"
#include "iceberg/transform.h"

namespace firn::iceberg {

// A condition on rows, bound to a schema. It has no NOT: each operator has its opposite, which
// stands next to it here.
struct Expression {
  enum class Op {
    kTrue,
    kFalse,
    kAnd,
    kOr,
    kIsNull,
    kNotNull,
    kIsNan,
    kNotNan,
    kLess,
    kGreaterOrEqual,
    kGreater,
    kLessOrEqual,
    kIn,
    kNotIn,
    kStartsWith,
    kNotStartsWith,
  };

  Op op = Op::kTrue;
  std::vector<Expression> children;  // Of kAnd and kOr.

  // The others test a column, or a transform of it.
  int32_t field_id = 0;
  Type type;  // Of the column.
  Transform transform;
  std::vector<Value> values;  // In order, and never null or NaN.

  bool IsTest() const { return op > Op::kOr; }

  // For a test: whether it holds of `value`, to which the transform has been applied. As in SQL,
  // a null passes only kIsNull. A NaN is neither less nor greater than anything.
  bool Holds(const Value& value) const;

  std::set<int32_t> FieldIds() const;
};

// `op` is kAnd or kOr.
Expression Join(Expression::Op op, std::vector<Expression> children);
Expression Not(Expression expression);

// A column that can be tested, by its dotted name.
Result<const Field*> FindColumn(const Schema& schema, std::string_view name, bool case_sensitive);

// Checks that the test makes sense for the column, and puts its values in order.
Result<Expression> MakeTest(const Schema& schema, Expression test);

// From the JSON of the REST API, in its older and its newer form.
Result<Expression> ExpressionFromJson(const Json& json, const Schema& schema, bool case_sensitive);

// The code with which ParseExpression refuses what may be valid SQL.
inline constexpr std::string_view kNotSimple = "NotSimple";

// From SQL's spelling: comparisons, BETWEEN, IN, IS NULL, IS NAN, LIKE 'prefix%', AND, OR and NOT.
// With `user`, current_user() stands for that text.
Result<Expression> ParseExpression(std::string_view text, const Schema& schema,
                                   std::optional<std::string_view> user = std::nullopt);

}  // namespace firn::iceberg

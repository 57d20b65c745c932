#include "iceberg/expression.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::iceberg {
namespace {

using Op = Expression::Op;

Op Opposite(Op op) { return static_cast<Op>(static_cast<int>(op) ^ 1); }

}  // namespace

bool Expression::Holds(const Value& value) const {
  if (op == Op::kIsNull || IsNull(value)) return op == Op::kIsNull && IsNull(value);
  if (IsNan(value)) return op == Op::kIsNan || op == Op::kNotNull || op == Op::kNotIn;
  switch (op) {
      // clang-format off
    case Op::kIsNan: return false;
    case Op::kLess: return Compare(value, values[0]) < 0;
    case Op::kLessOrEqual: return Compare(value, values[0]) <= 0;
    case Op::kGreater: return Compare(value, values[0]) > 0;
    case Op::kGreaterOrEqual: return Compare(value, values[0]) >= 0;
    // clang-format on
    case Op::kIn:
    case Op::kNotIn:
      return std::ranges::binary_search(values, value, Precedes) == (op == Op::kIn);
    case Op::kStartsWith:
    case Op::kNotStartsWith: {
      const auto* text = std::get_if<std::string>(&value);
      const bool starts = text != nullptr && text->starts_with(std::get<std::string>(values[0]));
      return starts == (op == Op::kStartsWith);
    }
    default:
      return true;
  }
}

std::set<int32_t> Expression::FieldIds() const {
  std::set<int32_t> ids;
  if (IsTest()) ids.insert(field_id);
  for (const Expression& child : children) ids.merge(child.FieldIds());
  return ids;
}

Expression Join(Op op, std::vector<Expression> children) {
  const Op neutral = op == Op::kAnd ? Op::kTrue : Op::kFalse;
  if (std::ranges::contains(children, Opposite(neutral), &Expression::op)) {
    return {Opposite(neutral)};
  }
  std::erase_if(children, [&](const Expression& child) { return child.op == neutral; });
  if (children.size() == 1) return std::move(children.front());
  return {children.empty() ? neutral : op, std::move(children)};
}

Expression Not(Expression expression) {
  expression.op = Opposite(expression.op);
  for (Expression& child : expression.children) child = Not(std::move(child));
  return expression;
}

Result<const Field*> FindColumn(const Schema& schema, std::string_view name, bool case_sensitive) {
  std::vector<const Field*> alike;
  const Field* exact = nullptr;
  const auto search = [&](this const auto& self, std::span<const Field> fields,
                          const std::string& above) -> void {
    for (const Field& field : fields) {
      const std::string whole = above + field.name;
      if (whole == name && (exact == nullptr || above.empty())) exact = &field;
      if (EqualsIgnoringCase(whole, name)) alike.push_back(&field);
      self(field.type.fields, whole + '.');
    }
  };
  search(schema.fields, "");
  if (exact != nullptr) return exact;
  if (!case_sensitive && alike.size() == 1) return alike.front();
  std::vector<std::string_view> names;
  names.reserve(schema.fields.size());
  for (const Field& field : schema.fields) names.emplace_back(field.name);
  return Invalid("Cannot find field '{}'; the columns are {}", name,
                 Utf8Prefix(fmt::to_string(fmt::join(names, ", ")), 400));
}

Result<Expression> MakeTest(const Schema& schema, Expression test) {
  const std::vector<const Field*> path = schema.PathTo(test.field_id);
  const std::string name = schema.NameOf(test.field_id);
  if (path.empty()) return Invalid("the schema has no column {}", name);
  for (const Field* step : std::span(path).first(path.size() - 1)) {
    if (step->type.id == TypeId::kStruct) continue;
    return Invalid("column '{}' is inside a list or map, where no filter can test it", name);
  }
  test.type = path.back()->type;
  const bool plain = test.transform.kind == Transform::Kind::kIdentity;
  const Type tested = test.transform.ResultType(test.type);
  const bool nan = test.op == Op::kIsNan || test.op == Op::kNotNan;
  if ((!plain && !test.transform.Accepts(test.type)) || (nan && !tested.IsFloating()) ||
      (test.op >= Op::kStartsWith && tested.id != TypeId::kString)) {
    return Invalid("column '{}' has type {}, which cannot be tested in this way", name,
                   test.type.ToString());
  }
  if (std::ranges::any_of(test.values, [](const Value& v) { return IsNull(v) || IsNan(v); })) {
    return Invalid("nothing compares with null or NaN; test '{}' with IS NULL or IS NAN", name);
  }
  std::ranges::sort(test.values, Precedes);

  const bool never_null = std::ranges::all_of(path, &Field::required);
  if (plain && never_null && (test.op == Op::kIsNull || test.op == Op::kNotNull)) {
    return Expression{test.op == Op::kIsNull ? Op::kFalse : Op::kTrue};
  }
  if (test.values.empty() && (test.op == Op::kIn || test.op == Op::kNotIn)) {
    return Expression{test.op == Op::kIn ? Op::kFalse : Op::kTrue};
  }
  return test;
}

}  // namespace firn::iceberg

#include <cmath>

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/function/scalar/struct_utils.hpp>
#include <duckdb/planner/expression/list.hpp>

#include "base/ids.h"
#include "engine/scan_plans.h"

namespace firn::engine {
namespace {

using duckdb::ExpressionClass;
using duckdb::ExpressionType;
using duckdb::LogicalTypeId;
using iceberg::Expression;
using iceberg::TypeId;
using iceberg::Value;
using Op = Expression::Op;

// A value of exactly the DuckDB type in which the column is read. Nothing for any other.
std::optional<Value> ToValue(const duckdb::Value& value, const iceberg::Type& type) {
  if (value.IsNull()) return std::nullopt;
  const auto is = [&](LogicalTypeId id) { return value.type().id() == id; };
  const auto if_is = [&](LogicalTypeId id, const auto& unit) -> std::optional<Value> {
    if (!is(id)) return std::nullopt;
    using Stored = std::remove_cvref_t<decltype(unit)>;
    auto stored = value.GetValueUnsafe<Stored>();
    if constexpr (std::is_same_v<Stored, int32_t>)
      return int64_t{stored};
    else if constexpr (std::is_same_v<Stored, float>)
      return double{stored};
    else
      return stored;
  };
  switch (type.id) {
      // clang-format off
    case TypeId::kBoolean: return if_is(LogicalTypeId::BOOLEAN, bool());
    case TypeId::kInt: return if_is(LogicalTypeId::INTEGER, int32_t());
    case TypeId::kLong: return if_is(LogicalTypeId::BIGINT, int64_t());
    case TypeId::kFloat: return if_is(LogicalTypeId::FLOAT, float());
    case TypeId::kDouble: return if_is(LogicalTypeId::DOUBLE, double());
    case TypeId::kDate: return if_is(LogicalTypeId::DATE, int32_t());
    case TypeId::kTime: return if_is(LogicalTypeId::TIME, int64_t());
    case TypeId::kTimestamp: return if_is(LogicalTypeId::TIMESTAMP, int64_t());
    case TypeId::kTimestampTz: return if_is(LogicalTypeId::TIMESTAMP_TZ, int64_t());
    case TypeId::kTimestampNs:
    case TypeId::kTimestampTzNs: return if_is(LogicalTypeId::TIMESTAMP_NS, int64_t());
    case TypeId::kString: return if_is(LogicalTypeId::VARCHAR, std::string());
    case TypeId::kBinary:
    case TypeId::kFixed: return if_is(LogicalTypeId::BLOB, std::string());
    // clang-format on
    case TypeId::kUuid:
      return is(LogicalTypeId::UUID) ? std::optional<Value>(*ParseUuid(value.ToString()))
                                     : std::nullopt;
    case TypeId::kDecimal: {
      if (!is(LogicalTypeId::DECIMAL) ||
          std::cmp_not_equal(duckdb::DecimalType::GetScale(value.type()), type.scale))
        return std::nullopt;
      const auto wide = value.DefaultCastAs(duckdb::LogicalType::DECIMAL(38, type.scale))
                            .GetValueUnsafe<duckdb::hugeint_t>();
      return Int128{wide.upper} << 64 | wide.lower;
    }
    default:
      return std::nullopt;
  }
}

std::optional<Op> OpOf(ExpressionType type) {
  switch (type) {
      // clang-format off
    case ExpressionType::COMPARE_EQUAL:
    case ExpressionType::COMPARE_NOT_DISTINCT_FROM:
    case ExpressionType::COMPARE_IN: return Op::kIn;
    case ExpressionType::COMPARE_NOTEQUAL:
    case ExpressionType::COMPARE_NOT_IN: return Op::kNotIn;
    case ExpressionType::COMPARE_LESSTHAN: return Op::kLess;
    case ExpressionType::COMPARE_LESSTHANOREQUALTO: return Op::kLessOrEqual;
    case ExpressionType::COMPARE_GREATERTHAN: return Op::kGreater;
    case ExpressionType::COMPARE_GREATERTHANOREQUALTO: return Op::kGreaterOrEqual;
    case ExpressionType::OPERATOR_IS_NULL: return Op::kIsNull;
    case ExpressionType::OPERATOR_IS_NOT_NULL: return Op::kNotNull;
    default: return std::nullopt;
      // clang-format on
  }
}

// To DuckDB the two zeros are equal, and NaN is above all else. To Iceberg neither holds.
Expression WithFloatRules(Expression test) {
  if (std::ranges::contains(test.values, Value(0.0))) {
    if (test.op == Op::kLessOrEqual) test.values = {0.0};
    if (test.op == Op::kGreaterOrEqual) test.values = {-0.0};
    if (test.op == Op::kIn) test.values.append_range(std::vector<Value>{-0.0, 0.0});
    std::ranges::sort(test.values,
                      [](const Value& a, const Value& b) { return iceberg::Compare(a, b) < 0; });
  }
  if (test.op != Op::kGreater && test.op != Op::kGreaterOrEqual) return test;
  Expression nan{.op = Op::kIsNan, .field_id = test.field_id, .type = test.type};
  return iceberg::Join(Op::kOr, {std::move(test), std::move(nan)});
}

// What it cannot say becomes true, and so it must never negate a result of its own.
class FilterWriter {
 public:
  FilterWriter(const iceberg::Schema& schema, std::span<const iceberg::Field* const> columns,
               bool is_in_utc)
      : schema_(schema), columns_(columns), is_in_utc_(is_in_utc) {}

  Expression Translate(const duckdb::Expression& condition) const {
    const ExpressionType type = condition.GetExpressionType();
    switch (condition.GetExpressionClass()) {
      case ExpressionClass::BOUND_CONJUNCTION: {
        std::vector<Expression> parts;
        for (const auto& child : condition.Cast<duckdb::BoundConjunctionExpression>().children)
          parts.push_back(Translate(*child));
        return iceberg::Join(type == ExpressionType::CONJUNCTION_AND ? Op::kAnd : Op::kOr,
                             std::move(parts));
      }
      case ExpressionClass::BOUND_COMPARISON: {
        const auto& pair = condition.Cast<duckdb::BoundComparisonExpression>();
        if (pair.left->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT)
          return Test(OpOf(type), *pair.left, {&pair.right, 1});
        return Test(OpOf(duckdb::FlipComparisonExpression(type)), *pair.right, {&pair.left, 1});
      }
      case ExpressionClass::BOUND_BETWEEN: {
        const auto& range = condition.Cast<duckdb::BoundBetweenExpression>();
        return iceberg::Join(
            Op::kAnd, {Test(OpOf(range.LowerComparisonType()), *range.input, {&range.lower, 1}),
                       Test(OpOf(range.UpperComparisonType()), *range.input, {&range.upper, 1})});
      }
      case ExpressionClass::BOUND_OPERATOR: {
        const Arguments arguments = condition.Cast<duckdb::BoundOperatorExpression>().children;
        if (type == ExpressionType::OPERATOR_NOT) return IsFlag(*arguments[0], false);
        return arguments.empty() ? Expression()
                                 : Test(OpOf(type), *arguments[0], arguments.subspan(1));
      }
      case ExpressionClass::BOUND_FUNCTION: {
        const auto& call = condition.Cast<duckdb::BoundFunctionExpression>();
        if (call.function.name != "prefix" && call.function.name != "starts_with")
          return IsFlag(condition, true);
        return Test(Op::kStartsWith, *call.children[0], {&call.children[1], 1});
      }
      default:
        return IsFlag(condition, true);
    }
  }

 private:
  using Arguments = std::span<const Owned<duckdb::Expression>>;

  const iceberg::Field* FieldOf(const duckdb::Expression& column) const {
    if (column.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
      const auto& reference = column.Cast<duckdb::BoundColumnRefExpression>();
      const size_t at = reference.binding.column_index;
      return reference.depth == 0 && at < columns_.size() ? columns_[at] : nullptr;
    }
    if (column.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION) return nullptr;
    const auto& call = column.Cast<duckdb::BoundFunctionExpression>();
    const iceberg::Field* parent =
        call.function.name == "struct_extract" ? FieldOf(*call.children[0]) : nullptr;
    if (parent == nullptr || parent->type.id != TypeId::kStruct) return nullptr;
    return &parent->type.fields.at(call.bind_info->Cast<duckdb::StructExtractBindData>().index);
  }

  Expression IsFlag(const duckdb::Expression& column, bool wanted) const {
    const iceberg::Field* field = FieldOf(column);
    if (field == nullptr || field->type.id != TypeId::kBoolean) return {};
    return iceberg::MakeTest(schema_, {.op = Op::kIn, .field_id = field->id, .values = {wanted}})
        .value_or(Expression());
  }

  Expression Test(std::optional<Op> op, const duckdb::Expression& column,
                  Arguments constants) const {
    const iceberg::Field* field = FieldOf(column);
    if (op && field == nullptr && constants.size() == 1)
      return TestOfTime(*op, column, *constants[0]);
    if (!op || field == nullptr || !field->type.IsOrdered()) return {};
    Expression test{.op = *op, .field_id = field->id};
    for (const auto& constant : constants) {
      if (constant->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT) return {};
      const auto value =
          ToValue(constant->Cast<duckdb::BoundConstantExpression>().value, field->type);
      if (!value || !iceberg::Fits(field->type, *value) || IsInfinite(*value, field->type))
        return {};
      test.values.push_back(*value);
    }
    test = iceberg::MakeTest(schema_, std::move(test)).value_or(Expression());
    return field->type.IsFloating() ? WithFloatRules(std::move(test)) : test;
  }

  // A test of ts::DATE, year(ts) or day::TIMESTAMP. It prunes only in UTC, as the transforms are in
  // that.
  Expression TestOfTime(Op op, const duckdb::Expression& derived,
                        const duckdb::Expression& constant) const {
    const iceberg::Field* field = nullptr;
    if (derived.GetExpressionClass() == ExpressionClass::BOUND_CAST)
      field = FieldOf(*derived.Cast<duckdb::BoundCastExpression>().child);
    if (derived.GetExpressionClass() == ExpressionClass::BOUND_FUNCTION) {
      const auto& call = derived.Cast<duckdb::BoundFunctionExpression>();
      if (call.function.name == "year") field = FieldOf(*call.children[0]);
    }
    const bool is_year = derived.GetExpressionClass() == ExpressionClass::BOUND_FUNCTION;
    if (field == nullptr || !is_in_utc_ || !field->type.IsMoment() ||
        iceberg::UnitsPerMicro(field->type) != 1 || op == Op::kNotIn ||
        constant.GetExpressionClass() != ExpressionClass::BOUND_CONSTANT)
      return {};

    // The microseconds that give the constant: from `first`, and up to but without `end`.
    const duckdb::Value& value = constant.Cast<duckdb::BoundConstantExpression>().value;
    const auto as = [&](TypeId id) {
      return ToValue(value, {id}).transform([](const Value& each) {
        return std::get<int64_t>(each);
      });
    };
    const auto start_of = [](int64_t year) {
      return std::chrono::sys_days(std::chrono::year(static_cast<int>(year)) / 1 / 1)
                 .time_since_epoch()
                 .count() *
             iceberg::kMicrosPerDay;
    };
    int64_t first = 0;
    int64_t end = 0;
    if (const auto year = as(TypeId::kLong); is_year && year && *year > 0 && *year < 10'000) {
      first = start_of(*year);
      end = start_of(*year + 1);
    } else if (const auto day = as(TypeId::kDate); day && std::abs(*day) < 3'000'000) {
      first = *day * iceberg::kMicrosPerDay;
      end = first + iceberg::kMicrosPerDay;
    } else if (const auto time =
                   as(TypeId::kTimestamp).or_else([&] { return as(TypeId::kTimestampTz); });
               time && !IsInfinite(*time, {TypeId::kTimestamp})) {
      first = *time;
      end = first + 1;
    } else {
      return {};
    }
    const auto bound = [&](Op side, int64_t micros) {
      const int64_t unit = field->type.id == TypeId::kDate ? iceberg::kMicrosPerDay : 1;
      const int64_t units =
          side == Op::kLessOrEqual ? FloorDiv(micros, unit) : -FloorDiv(-micros, unit);
      return iceberg::MakeTest(schema_, {.op = side, .field_id = field->id, .values = {units}})
          .value_or(Expression());
    };
    if (op == Op::kLess || op == Op::kLessOrEqual)
      return bound(Op::kLessOrEqual, (op == Op::kLess ? first : end) - 1);
    if (op != Op::kIn) return bound(Op::kGreaterOrEqual, op == Op::kGreater ? end : first);
    return iceberg::Join(Op::kAnd,
                         {bound(Op::kGreaterOrEqual, first), bound(Op::kLessOrEqual, end - 1)});
  }

  // DuckDB's 'infinity' is the last number, which the transforms of time cannot take.
  static bool IsInfinite(const Value& value, const iceberg::Type& type) {
    const auto* number = std::get_if<int64_t>(&value);
    if (number == nullptr || type.id == TypeId::kInt || type.id == TypeId::kLong) return false;
    if (iceberg::UnitsPerMicro(type) != 1) return false;
    const int64_t far = type.id == TypeId::kDate ? INT32_MAX / 2 : INT64_MAX / 2;
    return *number > far || *number < -far;
  }

  const iceberg::Schema& schema_;
  std::span<const iceberg::Field* const> columns_;
  const bool is_in_utc_;
};

}  // namespace

std::optional<duckdb::Value> FromValue(const Value& value, const duckdb::LogicalType& type) {
  using duckdb::PhysicalType;
  if (type.IsNested() || type.id() == LogicalTypeId::UUID || type.id() == LogicalTypeId::SQLNULL)
    return std::nullopt;
  if (iceberg::IsNull(value)) return duckdb::Value(type);
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (type.id() == LogicalTypeId::BLOB) return duckdb::Value::BLOB_RAW(*text);
    return duckdb::Value::StringIsValid(*text) ? std::optional(duckdb::Value(*text)) : std::nullopt;
  }
  if (const auto* flag = std::get_if<bool>(&value)) return duckdb::Value::BOOLEAN(*flag);
  if (const auto* real = std::get_if<double>(&value)) {
    return type.id() == LogicalTypeId::FLOAT ? duckdb::Value::FLOAT(static_cast<float>(*real))
                                             : duckdb::Value::DOUBLE(*real);
  }
  const Int128 number =
      std::holds_alternative<Int128>(value) ? std::get<Int128>(value) : std::get<int64_t>(value);
  duckdb::Value stored = duckdb::Value::BIGINT(static_cast<int64_t>(number));
  if (type.InternalType() == PhysicalType::INT16)
    stored = duckdb::Value::SMALLINT(static_cast<int16_t>(number));
  if (type.InternalType() == PhysicalType::INT32)
    stored = duckdb::Value::INTEGER(static_cast<int32_t>(number));
  if (type.InternalType() == PhysicalType::INT128) {
    stored = duckdb::Value::HUGEINT(
        duckdb::hugeint_t(static_cast<int64_t>(number >> 64), static_cast<uint64_t>(number)));
  }
  stored.Reinterpret(type);
  return stored;
}

Expression ToFilter(const duckdb::Expression& condition, const iceberg::Schema& schema,
                    std::span<const iceberg::Field* const> columns, bool is_in_utc) {
  return FilterWriter(schema, columns, is_in_utc).Translate(condition);
}

}  // namespace firn::engine

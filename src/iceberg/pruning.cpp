#include "iceberg/pruning.h"

#include <algorithm>

#include "iceberg/uuid_order.h"

namespace firn::iceberg {
namespace {

using Op = Expression::Op;
using TransformKind = Transform::Kind;

template <class Test>
bool Evaluate(const Expression& expression, const Test& test) {
  const auto evaluate = [&](const Expression& child) { return Evaluate(child, test); };
  if (expression.IsTest()) return test(expression);
  if (expression.op == Op::kAnd) return std::ranges::all_of(expression.children, evaluate);
  return expression.op == Op::kTrue || std::ranges::any_of(expression.children, evaluate);
}

// A NaN is no bound, though the oldest writers made it one.
Value Bound(const Type& type, const std::string* bytes) {
  Value value = bytes == nullptr ? Value() : FromBytes(type, *bytes).value_or(Value());
  return IsNan(value) ? Value() : value;
}

bool MayStartWith(const ColumnRange& range, const std::string& prefix) {
  const auto compare = [&](const Value& bound) {
    return IsNull(bound) ? 0 : std::get<std::string>(bound).compare(0, prefix.size(), prefix);
  };
  return IsNull(range.lower) || (compare(range.lower) <= 0 && compare(range.upper) >= 0);
}

bool MayHoldWithin(const Expression& test, const ColumnRange& range) {
  if (test.op == Op::kIn) {
    const auto least = std::ranges::partition_point(test.values, [&](const Value& value) {
      return !IsNull(range.lower) && Compare(value, range.lower) < 0;
    });
    return least != test.values.end() && (IsNull(range.upper) || Compare(*least, range.upper) <= 0);
  }
  if (test.op == Op::kStartsWith) return MayStartWith(range, std::get<std::string>(test.values[0]));
  const Value& bound =
      test.op == Op::kLess || test.op == Op::kLessOrEqual ? range.lower : range.upper;
  return IsNull(bound) || test.Holds(bound);
}

// To Iceberg, unlike SQL, a null differs from every value, so those tests must allow for one.
bool MayHold(const Expression& test, const ColumnRange& range) {
  const bool bounded = !range.may_have_null && !IsNull(range.lower) && !IsNull(range.upper);
  switch (test.op) {
      // clang-format off
    case Op::kIsNull: return range.may_have_null;
    case Op::kNotNull: return !range.only_nulls;
    case Op::kIsNan: return range.may_have_nan && !range.only_nulls;
    case Op::kNotNan: return !range.only_nans;
    // clang-format on
    case Op::kNotIn:
      return !bounded || range.may_have_nan || Compare(range.lower, range.upper) != 0 ||
             test.Holds(range.lower);
    case Op::kNotStartsWith:
      return !bounded || test.Holds(range.lower) || test.Holds(range.upper);
    default:
      return !range.only_nulls && !range.only_nans && MayHoldWithin(test, range);
  }
}

// The same for one partition value, where null is the least value and NaN the greatest.
bool MayHold(const Expression& test, const Value& value) {
  if (IsNull(value)) {
    return test.op == Op::kIsNull || test.op == Op::kNotNan || test.op == Op::kNotIn ||
           test.op == Op::kNotStartsWith || test.op == Op::kLess || test.op == Op::kLessOrEqual;
  }
  if (IsNan(value) && (test.op == Op::kGreater || test.op == Op::kGreaterOrEqual)) return true;
  return !Fits(test.type, value) || test.Holds(value);
}

// The least step, for the types that have one.
Value Stepped(const Value& value, int step) {
  if (const auto* unscaled = std::get_if<Int128>(&value)) return *unscaled + step;
  const auto* number = std::get_if<int64_t>(&value);
  int64_t next = 0;
  return number == nullptr || __builtin_add_overflow(*number, step, &next) ? value : next;
}

// Old writers put times before 1970 one partition too high.
void AllowForOldWriters(Expression& test) {
  if (test.op == Op::kGreaterOrEqual) return;
  for (const Value& value : std::vector(test.values)) {
    if (std::get<int64_t>(value) >= 0) continue;
    if (test.op != Op::kIn) test.values.clear();
    test.values.push_back(Stepped(value, 1));
  }
}

// A test of `transform`'s results that holds wherever `test` holds of its input.
Expression ProjectValues(Expression test, const Transform& transform) {
  const Type source = test.type;
  if (!std::ranges::all_of(test.values, [&](const Value& v) { return Fits(source, v); })) return {};
  if (test.op == Op::kNotStartsWith && transform.kind == TransformKind::kTruncate) {
    return transform.Apply(source, test.values[0]) == test.values[0] ? test : Expression();
  }
  if (test.op == Op::kNotIn || test.op == Op::kNotStartsWith ||
      (transform.kind == TransformKind::kBucket && test.op != Op::kIn)) {
    return {};
  }
  if (test.op == Op::kLess || test.op == Op::kGreater) {
    const Value next = Stepped(test.values[0], test.op == Op::kLess ? -1 : 1);
    if (Fits(source, next)) test.values[0] = next;
    test.op = test.op == Op::kLess ? Op::kLessOrEqual : Op::kGreaterOrEqual;
  }
  // The least integers wrap round when truncated, and so lie in the highest partition.
  std::optional<Value> wrapped;
  if (transform.kind == TransformKind::kTruncate &&
      std::holds_alternative<int64_t>(test.values[0])) {
    const Value least = source.id == TypeId::kInt ? INT32_MIN : INT64_MIN;
    if (const Value floor = transform.Apply(source, least); floor != least) wrapped = floor;
  }
  for (Value& value : test.values) value = transform.Apply(source, value);
  if (transform.kind < TransformKind::kBucket &&
      (transform.kind != TransformKind::kDay || source.id != TypeId::kDate)) {
    AllowForOldWriters(test);
  }
  std::ranges::sort(test.values, [](const Value& a, const Value& b) { return Compare(a, b) < 0; });
  test.type = transform.ResultType(source);
  if (!wrapped || test.op == Op::kIn) return test;
  if (test.values[0] == *wrapped) return {};
  Expression highest = test;
  highest.op = Op::kIn;
  highest.values = {*wrapped};
  return Join(Op::kOr, {std::move(test), std::move(highest)});
}

Expression ProjectTest(Expression test, const Transform& transform, size_t position) {
  test.field_id = static_cast<int32_t>(position);
  if (transform.kind == TransformKind::kVoid || !transform.Accepts(test.type)) return {};
  if (test.transform == transform ||
      (test.transform.kind == TransformKind::kIdentity && test.values.empty())) {
    test.type = transform.ResultType(test.type);
    return test;
  }
  return test.transform.kind == TransformKind::kIdentity ? ProjectValues(std::move(test), transform)
                                                         : Expression();
}

Expression Project(const Expression& filter, const BoundSpec& bound) {
  std::vector<Expression> parts;
  parts.reserve(filter.children.size());
  for (const Expression& child : filter.children) parts.push_back(Project(child, bound));
  if (!filter.IsTest()) return parts.empty() ? filter : Join(filter.op, std::move(parts));
  for (size_t i = 0; i < bound.spec.fields.size(); ++i) {
    const PartitionField& field = bound.spec.fields[i];
    if (field.source_id != filter.field_id || std::ranges::contains(bound.widened, i)) continue;
    parts.push_back(ProjectTest(filter, field.transform, i));
  }
  return Join(Op::kAnd, std::move(parts));
}

bool MetricsAllow(const Expression& test, const DataFile& file) {
  ColumnRange range = ColumnRange::Of(file, test.field_id, test.type);
  if (test.transform.kind == TransformKind::kVoid) return true;
  if (test.transform.kind != TransformKind::kIdentity) {
    // Only the transforms of time keep the order of every value.
    for (Value* bound : {&range.lower, &range.upper}) {
      *bound = test.transform.kind < TransformKind::kBucket
                   ? test.transform.Apply(test.type, *bound)
                   : Value();
    }
  }
  return MayHold(test, range);
}

}  // namespace

ColumnRange ColumnRange::Of(const DataFile& file, int32_t field_id, const Type& type) {
  const int64_t* values = FindMetric(file.value_counts, field_id);
  const int64_t* nulls = FindMetric(file.null_counts, field_id);
  const int64_t* nans = FindMetric(file.nan_counts, field_id);
  ColumnRange range{.may_have_null = nulls == nullptr || *nulls != 0,
                    .may_have_nan = type.IsFloating() && (nans == nullptr || *nans != 0),
                    .only_nulls = values != nullptr && nulls != nullptr && *values == *nulls,
                    .only_nans = values != nullptr && nans != nullptr && *values == *nans};
  if (type.id == TypeId::kUuid && !HasTrueUuidBounds(file)) return range;
  range.lower = Bound(type, FindMetric(file.lower_bounds, field_id));
  range.upper = Bound(type, FindMetric(file.upper_bounds, field_id));
  if (type.id == TypeId::kUuid) MakeUnsignedBounds(range.lower, range.upper);
  return range;
}

Pruner::Pruner(const Expression& filter, BoundSpec spec)
    : filter_(&filter), spec_(std::move(spec)), on_partition_(Project(filter, spec_)) {}

bool Pruner::MayMatch(const ManifestFile& manifest) const {
  if (!manifest.partitions || manifest.partitions->size() != spec_.types.size()) return true;
  return Evaluate(on_partition_, [&](const Expression& test) {
    const FieldSummary& summary = (*manifest.partitions)[test.field_id];
    const bool has_nan = test.type.IsFloating() && summary.contains_nan != false;
    if (summary.contains_null && MayHold(test, Value())) return true;
    if (has_nan && MayHold(test, Value(std::numeric_limits<double>::quiet_NaN()))) return true;
    const auto bound = [&](const std::optional<std::string>& bytes) {
      return Bound(test.type, bytes ? &*bytes : nullptr);
    };
    ColumnRange range{
        false, has_nan, false, false, bound(summary.lower_bound), bound(summary.upper_bound)};
    if (test.type.id == TypeId::kUuid) MakeUnsignedBounds(range.lower, range.upper);
    return MayHold(test, range);
  });
}

bool Pruner::MayMatch(const DataFile& file) const {
  const auto in_partition = [&](const Expression& test) {
    return MayHold(test, file.partition[test.field_id]);
  };
  // The other columns of a deleted row say nothing of which rows it deletes.
  const auto in_metrics = [&](const Expression& test) {
    const bool tells = file.content == Content::kData ||
                       std::ranges::contains(file.equality_ids, int64_t{test.field_id});
    return !tells || MetricsAllow(test, file);
  };
  // A record count of 0 rules nothing out, since a faulty writer gives that for a file with rows.
  return Evaluate(on_partition_, in_partition) && Evaluate(*filter_, in_metrics);
}

}  // namespace firn::iceberg

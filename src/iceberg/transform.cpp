#include "iceberg/transform.h"

#include <algorithm>
#include <bit>

#include "base/digest.h"
#include "base/text.h"

namespace firn::iceberg {
namespace {

// In the order of Transform::Kind.
constexpr std::string_view kTransformNames[] = {"identity", "void", "year",   "month",
                                                "day",      "hour", "bucket", "truncate"};

bool IsTimestamp(const Type& type) {
  return type.id == TypeId::kTimestamp || type.id == TypeId::kTimestampTz ||
         UnitsPerMicro(type) > 1;
}

Value Truncate(const Type& type, const Value& value, int32_t width) {
  if (const auto* bytes = std::get_if<std::string>(&value)) {
    return CutLowerBound(type, *bytes, width);
  }
  if (const auto* unscaled = std::get_if<Int128>(&value)) {
    return *unscaled - FloorMod<Int128>(*unscaled, width);
  }
  // Wraps round below the least value, as Java does.
  const int64_t number = std::get<int64_t>(value);
  const uint64_t floor = static_cast<uint64_t>(number) - FloorMod<int64_t>(number, width);
  return type.id == TypeId::kInt ? static_cast<int32_t>(floor) : static_cast<int64_t>(floor);
}

}  // namespace

Result<Transform> Transform::Parse(std::string_view text) {
  const auto [name, argument] = Cut(text, '[');
  const auto* found = std::ranges::find(kTransformNames, Lower(name));
  Transform transform{static_cast<Kind>(std::min<ptrdiff_t>(found - kTransformNames, 7))};
  if (transform.kind >= Kind::kBucket) {
    const int64_t width = ParseInt(Cut(argument, ']').first).value_or(0);
    transform.width = width > 0 && width <= INT32_MAX ? static_cast<int32_t>(width) : 1;
  }
  if (!EqualsIgnoringCase(transform.ToString(), text)) {
    return Invalid(
        "'{}' is not a transform; use identity, year, month, day, hour, void, or bucket[N] or "
        "truncate[N] with N above 0",
        text);
  }
  return transform;
}

std::string Transform::ToString() const {
  const std::string_view name = kTransformNames[static_cast<size_t>(kind)];
  return kind >= Kind::kBucket ? fmt::format("{}[{}]", name, width) : std::string(name);
}

bool Transform::Accepts(const Type& source) const {
  switch (kind) {
    case Kind::kVoid:
      return true;
    case Kind::kIdentity:
      return source.IsOrdered() || source.id == TypeId::kUnknown;
    case Kind::kBucket:
      return source.IsOrdered() && !source.IsFloating() && source.id != TypeId::kBoolean;
    case Kind::kTruncate:
      return source.id == TypeId::kInt || source.id == TypeId::kLong ||
             source.id == TypeId::kDecimal || source.id == TypeId::kString ||
             source.id == TypeId::kBinary;
    default:
      return IsTimestamp(source) || (source.id == TypeId::kDate && kind != Kind::kHour);
  }
}

Type Transform::ResultType(const Type& source) const {
  if (kind == Kind::kIdentity || kind == Kind::kTruncate) return source;
  if (kind == Kind::kVoid && source.IsOrdered()) return source;
  return Type{kind == Kind::kDay ? TypeId::kDate : TypeId::kInt};
}

Value Transform::Apply(const Type& source, const Value& value) const {
  if (IsNull(value) || kind == Kind::kVoid) return {};
  if (kind == Kind::kIdentity) return value;
  if (kind == Kind::kBucket) return int64_t{(BucketHash(source, value) & INT32_MAX) % width};
  if (kind == Kind::kTruncate) return Truncate(source, value, width);
  const int64_t units = std::get<int64_t>(value);
  if (kind == Kind::kHour) return FloorDiv(units, kMicrosPerHour * UnitsPerMicro(source));
  const int64_t days =
      source.id == TypeId::kDate ? units : FloorDiv(units, kMicrosPerDay * UnitsPerMicro(source));
  if (kind == Kind::kDay) return days;
  const CivilDate date = DateOfDay(days);
  return kind == Kind::kYear ? date.year - 1970 : (date.year - 1970) * 12 + date.month - 1;
}

std::string Transform::ToText(const Type& result_type, const Value& result) const {
  const auto* number = std::get_if<int64_t>(&result);
  if (number == nullptr) return iceberg::ToText(result_type, result);
  switch (kind) {
    case Kind::kYear:
      return fmt::format("{:04}", 1970 + *number);
    case Kind::kMonth:
      return fmt::format("{:04}-{:02}", 1970 + FloorDiv<int64_t>(*number, 12),
                         FloorMod<int64_t>(*number, 12) + 1);
    case Kind::kHour:
      return fmt::format("{}-{:02}",
                         iceberg::ToText(Type{TypeId::kDate}, FloorDiv<int64_t>(*number, 24)),
                         FloorMod<int64_t>(*number, 24));
    default:
      return iceberg::ToText(result_type, result);
  }
}

int32_t BucketHash(const Type& type, const Value& value) {
  // Every integer hashes as a long, and nanoseconds as microseconds, so promotion moves no row.
  const auto* number = std::get_if<int64_t>(&value);
  return static_cast<int32_t>(Murmur3(number != nullptr
                                          ? LittleEndian(FloorDiv(*number, UnitsPerMicro(type)))
                                          : ToBytes(type, value)));
}

}  // namespace firn::iceberg

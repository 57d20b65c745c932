#include "pgwire/values.h"

#include <fmt/chrono.h>

#include "base/ids.h"
#include "base/text.h"
#include "engine/postgres_types.h"
#include "pgwire/messages.h"
#include "pgwire/sqlstate.h"

namespace firn::pgwire {
namespace {

using enum engine::Oid;

constexpr int64_t kDayMicros = 86'400'000'000;
constexpr int32_t kMaxDimensions = 6;

Failure InvalidBinary() {
  return Coded("InvalidBinary", Invalid("a binary value does not have the form of its type"));
}

std::string ByteaText(std::string_view bytes) { return "\\x" + Hex(bytes); }

std::string TimeText(int64_t micros) {
  const int64_t seconds = micros / 1'000'000;
  return fmt::format("{:02}:{:02}:{:02}.{:06}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     micros % 1'000'000);
}

// `days` count from the year 2000.
Result<std::string> DateText(int64_t days) {
  constexpr int64_t kFirstDay = -730'119;
  constexpr int64_t kLastDay = 2'921'939;
  if (days < kFirstDay || days > kLastDay)
    return Coded("OutOfRange", Invalid("a binary date must be in the years 1 to 9999"));
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(days + engine::kPostgresEpochDays))};
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

// Its digits are in base 10,000, and the first has the power `weight`.
Result<std::string> NumericText(Fields& fields) {
  const auto count = FIRN_TRY(fields.Number<uint16_t>());
  const auto weight = FIRN_TRY(fields.Number<int16_t>());
  const auto sign = FIRN_TRY(fields.Number<uint16_t>());
  const auto scale = FIRN_TRY(fields.Number<uint16_t>());
  if (sign == 0xc000) return "NaN";
  if (sign == 0xd000 || sign == 0xf000) return sign == 0xd000 ? "Infinity" : "-Infinity";
  if ((sign != 0 && sign != 0x4000) || weight > 100 || weight < -100 || scale > 1000)
    return InvalidBinary();
  std::string digits(size_t{4} * std::max(-weight, 0), '0');
  for (auto left = count; left > 0; --left) {
    const auto digit = FIRN_TRY(fields.Number<uint16_t>());
    if (digit > 9999) return InvalidBinary();
    digits += fmt::format("{:04}", digit);
  }
  const size_t point = size_t{4} * (std::max<int>(weight, 0) + 1);
  digits.resize(point + scale, '0');
  if (scale > 0) digits.insert(point, ".");
  digits.erase(0, std::min(digits.find_first_not_of('0'), point - 1));
  return (sign == 0 ? "" : "-") + digits;
}

template <class T>
Result<std::string> NumberText(Fields& fields) {
  using Bits = std::conditional_t<sizeof(T) == 8, int64_t,
                                  std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>;
  return fmt::to_string(std::bit_cast<T>(FIRN_TRY(fields.Number<Bits>())));
}

Result<std::string> MomentText(uint32_t oid, Fields& fields) {
  if (oid == kDateOid) {
    const auto days = FIRN_TRY(fields.Number<int32_t>());
    if (days == INT32_MAX || days == INT32_MIN) return days > 0 ? "infinity" : "-infinity";
    return DateText(days);
  }
  const auto micros = FIRN_TRY(fields.Number<int64_t>());
  if (oid == kTimeOid)
    return micros < 0 || micros > kDayMicros ? InvalidBinary()
                                             : Result<std::string>(TimeText(micros));
  if (oid == kIntervalOid) {
    const auto days = FIRN_TRY(fields.Number<int32_t>());
    return fmt::format("{} months {} days {} seconds {} microseconds",
                       FIRN_TRY(fields.Number<int32_t>()), days, micros / 1'000'000,
                       micros % 1'000'000);
  }
  if (micros == INT64_MAX || micros == INT64_MIN) return micros > 0 ? "infinity" : "-infinity";
  return fmt::format("{} {}{}", FIRN_TRY(DateText(FloorDiv(micros, kDayMicros))),
                     TimeText(FloorMod(micros, kDayMicros)),
                     oid == kTimestampTzOid ? "+00:00" : "");
}

Result<std::string> TextOfBinary(uint32_t oid, Fields& fields) {
  // A column that was declared smallint is stored as an integer, and COPY names no types.
  if (oid == kInt4Oid && fields.rest().size() == 2) oid = kInt2Oid;
  switch (oid) {
      // clang-format off
    case kBoolOid: return FIRN_TRY(fields.Number<uint8_t>()) == 0 ? "false" : "true";
    case kInt2Oid: return NumberText<int16_t>(fields);
    case kInt4Oid: return NumberText<int32_t>(fields);
    case kOidOid: return NumberText<uint32_t>(fields);
    case kInt8Oid: return NumberText<int64_t>(fields);
    case kFloat4Oid: return NumberText<float>(fields);
    case kFloat8Oid: return NumberText<double>(fields);
    case kNumericOid: return NumericText(fields);
    case kUuidOid: return FormatUuid(FIRN_TRY(fields.Bytes(16)));
    case kByteaOid: return ByteaText(FIRN_TRY(fields.Bytes(fields.rest().size())));
    case kDateOid: case kTimeOid: case kTimestampOid: case kTimestampTzOid: case kIntervalOid: return MomentText(oid, fields);
    // clang-format on
    default:
      if (oid == kJsonbOid && FIRN_TRY(fields.Number<uint8_t>()) != 1) return InvalidBinary();
      if (!IsUtf8(fields.rest())) return NotUtf8();
      return std::string(FIRN_TRY(fields.Bytes(fields.rest().size())));
  }
}

Result<Json> ReadItems(uint32_t oid, std::span<const int32_t> sizes, Fields& fields) {
  if (sizes.empty()) {
    const auto item = FIRN_TRY(fields.Value());
    return item ? ReadValue(oid, true, *item) : Json();
  }
  JsonArray items;
  for (int32_t i = 0; i < sizes[0]; ++i)
    items.push_back(FIRN_TRY(ReadItems(oid, sizes.subspan(1), fields)));
  return items;
}

Result<Json> ReadBinaryArray(Fields& fields) {
  const auto dimensions = FIRN_TRY(fields.Number<int32_t>());
  FIRN_TRY(fields.Number<int32_t>());  // Whether it has nulls.
  const auto oid = FIRN_TRY(fields.Number<uint32_t>());
  const engine::PostgresType* type = engine::FindPostgresType(oid);
  if (dimensions < 0 || dimensions > kMaxDimensions || type == nullptr || type->oid != oid)
    return InvalidBinary();
  std::vector<int32_t> sizes;
  for (int32_t i = 0; i < dimensions; ++i) {
    sizes.push_back(FIRN_TRY(fields.Number<int32_t>()));
    FIRN_TRY(fields.Number<int32_t>());  // Its first index.
  }
  if (sizes.empty() || std::ranges::min(sizes) <= 0) return JsonArray();
  return ReadItems(oid, sizes, fields);
}

Result<Json> RespellByteas(const Json& text) {
  if (text.is_null()) return text;
  if (text.is_string()) return Json(ByteaText(FIRN_TRY(engine::ParseBytea(text.get_string()))));
  JsonArray items;
  for (const Json& item : text.get_array()) items.push_back(FIRN_TRY(RespellByteas(item)));
  return items;
}

}  // namespace

bool IsPlainText(uint32_t oid) {
  const engine::PostgresType* type = engine::FindPostgresType(oid);
  return type == nullptr || (type->oid == oid && oid != kByteaOid);
}

Result<Json> ReadValue(uint32_t oid, bool is_binary, std::string_view bytes) {
  const engine::PostgresType* type = engine::FindPostgresType(oid);
  if (!is_binary) {
    if (!IsUtf8(bytes)) return NotUtf8();
    if (IsPlainText(oid)) return Json(bytes);
    Json text = type->oid == oid ? Json(bytes) : FIRN_TRY(engine::ParsePostgresArray(bytes));
    return type->oid == kByteaOid ? RespellByteas(text) : text;
  }
  if (type == nullptr)
    return Unsupported("firn does not read binary values of the type {}; send them as text", oid);
  Fields fields(bytes);
  Result<Json> value =
      type->oid != oid
          ? ReadBinaryArray(fields)
          : TextOfBinary(oid, fields).transform([](const std::string& text) { return Json(text); });
  if (value ? !fields.End() : value.error().code == kProtocolViolation) return InvalidBinary();
  return value;
}

}  // namespace firn::pgwire

#include "pgstream/text_rows.h"

#include <charconv>

#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "engine/postgres_types.h"
#include "formats/values/dates.h"
#include "iceberg/value_text.h"

namespace firn::pgstream {
namespace {

using iceberg::Type;
using iceberg::TypeId;

constexpr int32_t kMostDigits = 38;
constexpr int32_t kFreeNumericScale = 18;
constexpr int64_t kBatchBytes = 4 * kMiB;

Type NumericTypeOf(int32_t modifier) {
  if (modifier < 4) return {TypeId::kDecimal, kMostDigits, kFreeNumericScale};
  const int32_t bits = modifier - 4;
  const int32_t scale = ((bits & 0x7ff) ^ 0x400) - 0x400;  // Eleven bits, with a sign.
  const int32_t digits = std::max((bits >> 16) - std::min(scale, 0), scale);
  return digits > kMostDigits ? Type{TypeId::kString}
                              : Type{TypeId::kDecimal, digits, std::max(scale, 0)};
}

Type ItemTypeOf(const ValueType& type) {
  switch (type.oid) {
      // clang-format off
    case engine::kBoolOid: return {TypeId::kBoolean};
    case engine::kInt2Oid: case engine::kInt4Oid: return {TypeId::kInt};
    case engine::kInt8Oid: case engine::kOidOid: return {TypeId::kLong};
    case engine::kFloat4Oid: return {TypeId::kFloat};
    case engine::kFloat8Oid: return {TypeId::kDouble};
    case engine::kNumericOid: return NumericTypeOf(type.modifier);
    case engine::kDateOid: return {TypeId::kDate};
    case engine::kTimeOid: return {TypeId::kTime};
    case engine::kTimestampOid: return {TypeId::kTimestamp};
    case engine::kTimestampTzOid: return {TypeId::kTimestampTz};
    case engine::kUuidOid: return {TypeId::kUuid};
    case engine::kByteaOid: return {TypeId::kBinary};
    default: return {TypeId::kString};
      // clang-format on
  }
}

template <class Builder, class T>
bool Appended(arrow::ArrayBuilder& builder, T value) {
  auto& typed = static_cast<Builder&>(builder);
  if (typed.Builder::length() == typed.capacity()) return typed.Append(value).ok();
  typed.UnsafeAppend(value);
  return true;
}

template <class Builder>
bool AppendedNumber(arrow::ArrayBuilder& builder, std::string_view text) {
  typename Builder::value_type number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() && Appended<Builder>(builder, number);
}

std::optional<Int128> UnscaledOf(const Type& type, std::string_view text) {
  const auto number = formats::PlainNumber::Of(text);
  const int zeros = type.scale - number.decimals;
  if (number.is_plain() && zeros >= 0 && zeros < std::ssize(formats::kPowersOfTen) &&
      number.whole_size <= type.size - type.scale)
    return Int128{number.digits} * formats::kPowersOfTen[zeros] * (number.is_negative ? -1 : 1);
  const Result<iceberg::Value> value = iceberg::ParseValue(type, text);
  return value ? std::optional(std::get<Int128>(*value)) : std::nullopt;
}

// In the type's own unit. The infinities become the last and the first moment that every reader
// has.
std::optional<int64_t> MomentOf(const Type& type, std::string_view text) {
  const bool is_date = type.id == TypeId::kDate;
  if (text == "infinity") text = is_date ? "9999-12-31" : "9999-12-31 23:59:59.999999";
  if (text == "-infinity") text = is_date ? "0001-01-01" : "0001-01-01 00:00:00";
  if (formats::Moment moment; formats::ReadIsoMoment(text, moment)) {
    const int64_t days = moment.Days(formats::DateOrder::kYearFirst).value_or(0);
    const formats::TimeOfDay time = moment.time.value_or(formats::TimeOfDay());
    return is_date ? days
                   : (days * iceberg::kMicrosPerDay) + (time.nanos / 1000) -
                         (int64_t{time.offset_seconds.value_or(0)} * 1'000'000);
  }
  std::string iso(text);
  if (text.ends_with(" BC")) {  // ISO has a year 0, which is 1 BC.
    const auto [year, rest] = Cut(text.substr(0, text.size() - 3), '-');
    iso = fmt::format("-{:04}-{}", ParseInt(year).value_or(1) - 1, rest);
  }
  const Result<iceberg::Value> value = iceberg::ParseValue(type, iso);
  return value ? std::optional(std::get<int64_t>(*value)) : std::nullopt;
}

bool AppendedText(arrow::ArrayBuilder& builder, const Type& type, std::string_view text);

// Only an array of one dimension, whose first index is 1.
bool AppendedArray(arrow::ArrayBuilder& builder, const Type& item_type, std::string_view text) {
  const Result<Json> items = engine::ParsePostgresArray(text);
  auto& list = static_cast<arrow::ListBuilder&>(builder);
  return items && list.Append().ok() &&
         std::ranges::all_of(items->get_array(), [&](const Json& item) {
           if (item.is_null()) return list.value_builder()->AppendNull().ok();
           return item.is_string() &&
                  AppendedText(*list.value_builder(), item_type, item.get_string());
         });
}

// False if the type cannot hold the value.
bool AppendedText(arrow::ArrayBuilder& builder, const Type& type, std::string_view text) {
  switch (type.id) {
      // clang-format off
    case TypeId::kString: return static_cast<arrow::StringBuilder&>(builder).Append(text).ok();
    case TypeId::kBoolean: return Appended<arrow::BooleanBuilder>(builder, text == "t");
    case TypeId::kInt: return AppendedNumber<arrow::Int32Builder>(builder, text);
    case TypeId::kLong: return AppendedNumber<arrow::Int64Builder>(builder, text);
    case TypeId::kFloat: return AppendedNumber<arrow::FloatBuilder>(builder, text);
    case TypeId::kDouble: return AppendedNumber<arrow::DoubleBuilder>(builder, text);
    case TypeId::kList: return AppendedArray(builder, type.fields[0].type, text);
    // clang-format on
    case TypeId::kDecimal: {
      const std::optional<Int128> unscaled = UnscaledOf(type, text);
      return unscaled && Appended<arrow::FixedSizeBinaryBuilder>(
                             builder, reinterpret_cast<const uint8_t*>(&*unscaled));
    }
    case TypeId::kDate:
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz: {
      const std::optional<int64_t> units = MomentOf(type, text);
      if (!units) return false;
      return type.id == TypeId::kDate
                 ? Appended<arrow::Date32Builder>(builder, static_cast<int32_t>(*units))
                 : Appended<arrow::TimestampBuilder>(builder, *units);
    }
    default: {
      Consume(text, "\\x");
      const Type stored = type.id == TypeId::kUuid ? Type{TypeId::kFixed, 16} : type;
      const Result<iceberg::Value> value = iceberg::ParseValue(type, text);
      return value && table::AppendValue(builder, stored, *value);
    }
  }
}

// COPY writes only these escapes.
std::string_view Unescaped(std::string_view text, std::string& room) {
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kMeanings = "\b\f\n\r\t\v";
  room.clear();
  for (size_t at = text.find('\\'); at + 1 < text.size() && at != std::string_view::npos;
       at = text.find('\\')) {
    const size_t letter = kLetters.find(text[at + 1]);
    room.append(text.substr(0, at));
    room += letter == std::string_view::npos ? text[at + 1] : kMeanings[letter];
    text.remove_prefix(at + 2);
  }
  return room.append(text);
}

}  // namespace

Type IcebergTypeOf(const ValueType& type) {
  if (!type.is_array) return ItemTypeOf(type);
  return {.id = TypeId::kList, .fields = {{0, "element", ItemTypeOf(type)}}};
}

Result<TextRows> TextRows::Make(const iceberg::Schema& schema) {
  TextRows rows(schema);
  for (const iceberg::Field& field : schema.fields)
    rows.builders_.push_back(FIRN_TRY(table::BuilderFor(field.type)));
  return rows;
}

[[gnu::always_inline]] inline Status TextRows::AddCell(size_t column, const Cell& cell) {
  const iceberg::Field& field = schema_->fields[column];
  bytes_ += std::ssize(cell.text) + 8;
  if (cell.kind != Cell::Kind::kText) return table::FromArrow(builders_[column]->AppendNull());
  // An infinite key would be the same as the last or first finite one.
  const bool is_ambiguous =
      field.required && field.type.IsMoment() && cell.text.ends_with("infinity");
  if (!is_ambiguous && AppendedText(*builders_[column], field.type, cell.text)) return {};
  faulty_field_ = field.id;
  return Coded(kDoesNotFit, Invalid("column '{}' has a value that its type here, {}, cannot hold",
                                    field.name, field.type.ToString()));
}

Status TextRows::Add(std::span<const Cell> cells) {
  for (size_t column = 0; column < cells.size(); ++column) FIRN_TRY(AddCell(column, cells[column]));
  ++rows_;
  return {};
}

Status TextRows::AddCopied(std::string_view line) {
  const bool has_escapes = line.contains('\\');
  for (size_t column = 0; column < builders_.size(); ++column) {
    const size_t end = line.find(column + 1 < builders_.size() ? '\t' : '\n');
    if (end == std::string_view::npos)
      return Unavailable("PostgreSQL sent a row that is cut short");
    Cell cell{Cell::Kind::kText, line.substr(0, end)};
    line.remove_prefix(end + 1);
    if (has_escapes && cell.text.contains('\\'))
      cell =
          cell.text == "\\N" ? Cell() : Cell{Cell::Kind::kText, Unescaped(cell.text, unescaped_)};
    FIRN_TRY(AddCell(column, cell));
  }
  ++rows_;
  return {};
}

bool TextRows::IsFull() const { return bytes_ >= kBatchBytes; }

Result<table::Batch> TextRows::Take() {
  const auto schema = table::ToArrow(*schema_);
  arrow::ArrayVector columns;
  for (const auto& [builder, field] : std::views::zip(builders_, schema->fields())) {
    // The builders know no uuids.
    columns.push_back(
        table::Retyped(*FIRN_TRY(table::FromArrow(builder->Finish())), field->type()));
  }
  bytes_ = 0;
  return arrow::RecordBatch::Make(schema, std::exchange(rows_, 0), std::move(columns));
}

}  // namespace firn::pgstream

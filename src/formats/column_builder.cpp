#include "formats/column_builder.h"

#include <charconv>
#include <set>

#include <arrow/array/util.h>
#include <arrow/builder.h>

#include "base/text.h"
#include "formats/names.h"
#include "formats/profile.h"
#include "iceberg/value_text.h"
#include "table/read/row_builder.h"
#include "table/read/variant_codec.h"

namespace firn::formats {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using table::FromArrow;
using Kind = JsonNode::Kind;
namespace variant = table::variant;

constexpr int64_t kNanosPerSecond = 1'000'000'000;
constexpr std::string_view kYes[] = {"true", "t", "yes", "y", "1"};
constexpr std::string_view kNo[] = {"false", "f", "no", "n", "0"};

template <class Builder, class T>
Status Append(arrow::ArrayBuilder* builder, const T& value) {
  const arrow::Status appended = static_cast<Builder*>(builder)->Append(value);
  return appended.ok() ? Status() : FromArrow(appended);
}

template <class Builder, class T>
[[gnu::always_inline]] inline bool Appends(arrow::ArrayBuilder* builder, T value) {
  auto& typed = static_cast<Builder&>(*builder);
  if (typed.Builder::length() == typed.capacity()) return typed.Append(value).ok();
  typed.UnsafeAppend(value);
  return true;
}

[[gnu::always_inline]] inline bool AppendsText(arrow::ArrayBuilder* builder,
                                               std::string_view text) {
  auto& typed = static_cast<arrow::StringBuilder&>(*builder);
  if (typed.value_data_length() + std::ssize(text) >= typed.value_data_capacity())
    return typed.Append(text).ok();
  return Appends<arrow::StringBuilder>(builder, text);
}

// Keys are short, and a call to memcmp for each would cost as much as converting its value.
inline bool IsSameKey(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto ends_match = [&]<class Word>(Word) {
    const auto matches_at = [&](size_t at) {
      return FromLittleEndian<Word>({&a[at], sizeof(Word)}) ==
             FromLittleEndian<Word>({&b[at], sizeof(Word)});
    };
    return matches_at(0) && matches_at(size - sizeof(Word));
  };
  if (size < 2 || size > 16) return a == b;
  if (size >= 8) return ends_match(uint64_t{});
  return size >= 4 ? ends_match(uint32_t{}) : ends_match(uint16_t{});
}

Result<std::string> EncodeNumber(std::string_view text) {
  std::string scratch;
  const std::optional<Number> number = ReadNumber(text, '.', scratch);
  if (const auto whole = ParseInt(text))
    return variant::Header(variant::Primitive::kInt64) + LittleEndian(*whole);
  if (number && number->is_finite && number->whole_digits + number->scale <= 38) {
    const auto unscaled = std::get<Int128>(
        FIRN_TRY(iceberg::ParseValue({TypeId::kDecimal, 38, number->scale}, text)));
    return variant::Header(variant::Primitive::kDecimal16) + static_cast<char>(number->scale) +
           LittleEndian(unscaled);
  }
  const std::optional<double> real = number ? number->As<double>() : std::nullopt;
  if (!real) return Invalid("has a number with more digits than a variant holds");
  return variant::Header(variant::Primitive::kDouble) + LittleEndian(*real);
}

Result<std::string> EncodeVariant(const JsonNode& value, std::map<std::string_view, size_t>& ids) {
  std::vector<std::string> items;
  variant::Members members;
  for (const JsonNode& item : value.items) {
    std::string encoded = FIRN_TRY(EncodeVariant(item, ids));
    if (value.kind == Kind::kArray) {
      items.push_back(std::move(encoded));
    } else if (!members
                    .try_emplace(item.key, ids.try_emplace(item.key, ids.size()).first->second,
                                 std::move(encoded))
                    .second) {
      return Invalid("has the key '{}' twice", item.key);
    }
  }
  switch (value.kind) {
      // clang-format off
    case Kind::kArray: return variant::Container(items, nullptr);
    case Kind::kObject: return variant::Object(std::move(members));
    case Kind::kNumber: return EncodeNumber(value.text);
    case Kind::kNull: return variant::Header(variant::Primitive::kNull);
    // clang-format on
    case Kind::kBoolean:
      return variant::Header(value.text == "true" ? variant::Primitive::kTrue
                                                  : variant::Primitive::kFalse);
    default:
      return variant::Header(variant::Primitive::kString) +
             LittleEndian(static_cast<uint32_t>(value.text.size())).append(value.text);
  }
}

}  // namespace

ColumnBuilder::ColumnBuilder(const iceberg::Field& field, const Spelling& spelling,
                             std::span<const iceberg::Field> stated, arrow::ArrayBuilder& builder)
    : field_(&field),
      spelling_(&spelling),
      type_id_(field.type.id),
      stated_(MatchName(field.name, stated) != nullptr),
      builder_(&builder) {
  if (!field.type.IsNested()) return;
  if (!field.name.empty()) stated = {};
  const std::vector<arrow::ArrayBuilder*> builders = table::PartsOf(builder);
  for (size_t i = 0; i < builders.size(); ++i)
    parts_.push_back(ColumnBuilder(field.type.fields[i], spelling, stated, *builders[i]));
}

Result<ColumnBuilder> ColumnBuilder::Make(const iceberg::Field& field, const Spelling& spelling,
                                          std::span<const iceberg::Field> stated) {
  std::shared_ptr<arrow::ArrayBuilder> owned = FIRN_TRY(table::BuilderFor(field.type));
  ColumnBuilder column(field, spelling, stated, *owned);
  column.owned_ = std::move(owned);
  return column;
}

Status ColumnBuilder::Reserve(int64_t rows) {
  for (ColumnBuilder& part : parts_) FIRN_TRY(part.Reserve(rows));
  return FromArrow(builder_->Reserve(rows));
}

Result<table::Column> ColumnBuilder::Finish() {
  // The builders know no uuids.
  return table::Retyped(*FIRN_TRY(FromArrow(builder_->Finish())), table::ToArrow(field_->type));
}

std::string ColumnBuilder::FaultyColumn() const {
  if (faulty_part_ < 0) return field_->name;
  return field_->name + (field_->name.empty() ? "" : ".") + parts_[faulty_part_].FaultyColumn();
}

Failure ColumnBuilder::Refuse(std::string_view text, const Message& why) {
  std::ignore = builder_->AppendEmptyValue();
  faulty_part_ = -1;
  const std::string_view start = Utf8Prefix(text, 60);
  return Invalid("'{}{}' {}", start, start.size() < text.size() ? "..." : "", why);
}

void ColumnBuilder::KeepFirst(Status& outcome, int part, const Status& added) {
  if (added || !outcome) return;
  faulty_part_ = part;
  outcome = added;
}

Status ColumnBuilder::AddNull() {
  if (!field_->required) return FromArrow(builder_->AppendNull());
  Refuse("", "");
  return Invalid("it is empty, but the table requires a value");
}

Status ColumnBuilder::AddDefault() {
  return field_->write_default.is_null()
             ? AddNull()
             : table::AppendJson(*builder_, field_->type, field_->write_default);
}

[[gnu::always_inline]] inline bool ColumnBuilder::AddPlainNumber(PlainNumber number) {
  if (!number.is_plain()) return false;
  if (type_id_ == TypeId::kDouble) {
    const double value = ExactQuotient(number.digits, number.decimals);
    return number.whole_size <= 15 && !std::isnan(value) &&
           Appends<arrow::DoubleBuilder>(builder_, value * (number.is_negative ? -1 : 1));
  }
  if (type_id_ == TypeId::kDecimal) return AddPlainDecimal(number);
  if (number.decimals > 0 || number.digits > INT64_MAX) return false;
  const int64_t value = static_cast<int64_t>(number.digits) * (number.is_negative ? -1 : 1);
  if (type_id_ == TypeId::kLong) return Appends<arrow::Int64Builder>(builder_, value);
  return type_id_ == TypeId::kInt && std::in_range<int32_t>(value) &&
         Appends<arrow::Int32Builder>(builder_, static_cast<int32_t>(value));
}

bool ColumnBuilder::AddPlainDecimal(PlainNumber number) {
  const Type& type = field_->type;
  const int zeros = type.scale - number.decimals;
  if (zeros < 0 || zeros >= std::ssize(kPowersOfTen) || number.whole_size > type.size - type.scale)
    return false;
  const Int128 value = Int128{number.digits} * kPowersOfTen[zeros] * (number.is_negative ? -1 : 1);
  return Appends<arrow::FixedSizeBinaryBuilder>(builder_, reinterpret_cast<const uint8_t*>(&value));
}

bool ColumnBuilder::AddPlainMoment(std::string_view text) {
  Moment moment;
  if (!ReadIsoMoment(text, moment)) return false;
  const std::optional<int64_t> days = moment.Days(DateOrder::kYearFirst);
  if (!days || moment.time.has_value() == (type_id_ == TypeId::kDate)) return false;
  if (!moment.time) return Appends<arrow::Date32Builder>(builder_, static_cast<int32_t>(*days));
  const auto [nanos, offset] = *moment.time;
  return nanos % 1000 == 0 && offset.has_value() == (type_id_ == TypeId::kTimestampTz) &&
         spelling_->zone == nullptr &&
         Appends<arrow::TimestampBuilder>(
             builder_, (*days * 86'400 - offset.value_or(0)) * 1'000'000 + nanos / 1000);
}

[[gnu::always_inline]] inline bool ColumnBuilder::AddPlainText(std::string_view text) {
  if (spelling_->nulls && std::ranges::contains(*spelling_->nulls, text)) return false;
  switch (type_id_) {
    case TypeId::kString:
      return !IsDumpedNull(text) && AppendsText(builder_, text);
    case TypeId::kInt:
    case TypeId::kLong:
    case TypeId::kDouble:
    case TypeId::kDecimal:
      return spelling_->decimal_mark != ',' && AddPlainNumber(PlainNumber::Of(text));
    case TypeId::kDate:
    case TypeId::kTimestamp:
    case TypeId::kTimestampTz:
      return AddPlainMoment(text);
    case TypeId::kBoolean:
      return (text.size() == 4 ? text == "true" : text == "false") &&
             Appends<arrow::BooleanBuilder>(builder_, text.size() == 4);
    default:
      return false;
  }
}

[[gnu::always_inline]] inline bool ColumnBuilder::AddPlainJson(const JsonNode& value) {
  if (value.kind == Kind::kNumber) return AddPlainNumber(value.number);
  if (value.kind == Kind::kNull) return !field_->required && builder_->AppendNull().ok();
  return (value.kind == Kind::kString ||
          (value.kind == Kind::kBoolean && type_id_ == TypeId::kBoolean)) &&
         AddPlainText(value.text);
}

size_t ColumnBuilder::AddPlainCells(std::span<const std::string_view> cells) {
  const bool empty_is_null = !field_->required && type_id_ != TypeId::kString;
  size_t count = 0;
  for (const std::string_view cell : cells) {
    if (cell.empty() ? !empty_is_null || !builder_->AppendNull().ok() : !AddPlainText(cell)) break;
    ++count;
  }
  return count;
}

Status ColumnBuilder::AddCell(std::string_view text) {
  if (spelling_->nulls ? std::ranges::contains(*spelling_->nulls, text) : text.empty())
    return AddNull();
  return AddText(text, spelling_->decimal_mark);
}

Status ColumnBuilder::AddQuotedEmpty() {
  return spelling_->nulls ? AddCell("") : AddText("", spelling_->decimal_mark);
}

Status ColumnBuilder::AddText(std::string_view text, std::optional<char> decimal_mark) {
  const Type& type = field_->type;
  if (type.id == TypeId::kString) {
    if (IsDumpedNull(text) && !spelling_->nulls) all_plain_ = false;
    return Append<arrow::StringBuilder>(builder_, text);
  }
  text = Trim(text);
  if (text.empty()) return AddNull();
  if ((text[0] < '0' || text[0] > '9') && !spelling_->nulls && IsNullWord(text)) {
    all_plain_ = false;
    return AddNull();
  }
  if (type.IsNumber()) return AddNumber(text, decimal_mark);
  return type.IsMoment() ? AddMoment(text) : AddOther(text);
}

Status ColumnBuilder::AddNumber(std::string_view text, std::optional<char> decimal_mark) {
  const Type& type = field_->type;
  const std::optional<Number> number = ReadNumber(text, decimal_mark.value_or('.'), scratch_);
  if (!number || (!decimal_mark && number->group == ',')) {
    return Refuse(text,
                  Compose("is no number{}", decimal_mark == ',' ? " with a decimal comma" : ""));
  }
  if (number->is_code && !stated_) {
    return Refuse(
        text, Compose("would lose its leading {} as a number; pass --type={}={} if that is meant",
                      text[0] == '+' ? "plus" : "zeros", field_->name, type.ToString()));
  }
  const std::string_view plain = number->plain;
  all_plain_ &= type.IsFloating() ? number->group == 0 && number->whole_digits <= 15
                                  : number->decimals >= 0 && number->decimals <= type.scale;
  if (type.id == TypeId::kDouble) {
    if (const double value = number->ByDivision(); !std::isnan(value))
      return Append<arrow::DoubleBuilder>(builder_, value);
    if (const auto value = number->ByParsing<double>())
      return Append<arrow::DoubleBuilder>(builder_, *value);
  } else if (type.id == TypeId::kFloat) {
    if (const auto value = number->As<float>())
      return Append<arrow::FloatBuilder>(builder_, *value);
  } else if (type.id == TypeId::kLong && number->decimals == 0 && number->digits <= INT64_MAX) {
    return Append<arrow::Int64Builder>(
        builder_, static_cast<int64_t>(number->digits) * (plain[0] == '-' ? -1 : 1));
  } else if (const auto value = iceberg::ParseValue(type, plain)) {
    return table::AppendValue(*builder_, type, *value);
  }
  return Refuse(text, Compose("does not fit the column's type, {}, without being rounded or "
                              "cut (a new table takes a wider one with --type)",
                              type.ToString()));
}

Status ColumnBuilder::AddMoment(std::string_view text) {
  const Type& type = field_->type;
  std::optional<Moment> moment = ReadMoment(text);
  all_plain_ &= moment && moment->order && !moment->has_short_year;
  if (!moment && text.size() == 8 && ParseInt(text))
    moment =
        ReadMoment(fmt::format("{}-{}-{}", text.substr(0, 4), text.substr(4, 2), text.substr(6)));
  if (!moment)
    return Refuse(text, "is no date or time that firn knows; write it as in 2026-03-04 12:30:00");
  if (!spelling_->date_order && (!moment->order || moment->has_short_year))
    return Refuse(text, "needs --date-order=dmy, mdy or ymd");
  const std::optional<int64_t> days =
      moment->Days(spelling_->date_order.value_or(DateOrder::kYearFirst));
  if (!days)
    return Refuse(
        text,
        moment->order
            ? Message("is no day of the calendar")
            : "is no day of the calendar in the order of the other dates, which --date-order sets");
  const TimeOfDay time = moment->time.value_or(TimeOfDay());
  all_plain_ &= type.id == TypeId::kDate
                    ? !moment->time
                    : type.IsZoned() == (time.offset_seconds || spelling_->zone != nullptr);
  if (!type.IsZoned() && time.offset_seconds.value_or(0) != 0)
    return Refuse(text,
                  Compose("has a zone, which the column's type, {}, would lose", type.ToString()));
  if (type.id == TypeId::kDate) {
    return time.nanos == 0 ? Append<arrow::Date32Builder>(builder_, static_cast<int32_t>(*days))
                           : Refuse(text, "has a time, which a column of dates would lose");
  }

  int64_t seconds = *days * 86'400 + time.nanos / kNanosPerSecond - time.offset_seconds.value_or(0);
  if (type.IsZoned() && !time.offset_seconds && spelling_->zone != nullptr) {
    const std::chrono::local_info local =
        spelling_->zone->get_info(std::chrono::local_seconds(std::chrono::seconds(seconds)));
    if (local.result != std::chrono::local_info::unique)
      return Refuse(
          text, "is skipped or repeated as the clocks change; write its offset too, as in +02:00");
    seconds -= local.first.offset.count();
  }
  const int64_t nanos = time.nanos % kNanosPerSecond;
  if (iceberg::UnitsPerMicro(type) == 1) {
    if (nanos % 1000 == 0)
      return Append<arrow::TimestampBuilder>(builder_, seconds * 1'000'000 + nanos / 1000);
    return Refuse(text,
                  "has nanoseconds, which only a column of format 3 keeps; load a new table with "
                  "--format-version=3");
  }
  const Int128 units = Int128{seconds} * kNanosPerSecond + nanos;
  if (units < INT64_MIN || units > INT64_MAX)
    return Refuse(text, "is outside the years 1678 to 2262, where times with nanoseconds end");
  return Append<arrow::TimestampBuilder>(builder_, static_cast<int64_t>(units));
}

Status ColumnBuilder::AddOther(std::string_view text) {
  const Type& type = field_->type;
  all_plain_ &= type.id == TypeId::kBoolean && text.size() >= 4;
  if (type.id == TypeId::kBoolean) {
    const auto is = [&](std::string_view word) { return EqualsIgnoringCase(text, word); };
    const bool yes = std::ranges::any_of(kYes, is);
    return yes || std::ranges::any_of(kNo, is) ? Append<arrow::BooleanBuilder>(builder_, yes)
                                               : Refuse(text, "is neither true nor false");
  }
  if (type.id == TypeId::kTime) {
    const std::optional<TimeOfDay> time = ReadTimeOfDay(text);
    if (time && !time->offset_seconds && time->nanos % 1000 == 0)
      return Append<arrow::Time64Builder>(builder_, time->nanos / 1000);
    return Refuse(text, "is no time of day in whole microseconds and without a zone");
  }
  if (type.IsNested() || type.id == TypeId::kVariant) {
    if (!json_) json_ = std::make_shared<JsonParser>();
    const Result<JsonNode> value = json_->Parse(text);
    if (!value)
      return Refuse(text, Compose("is no JSON, which a column of type {} takes", type.ToString()));
    return type.IsNested() ? AddNested(*value) : AddVariant(*value);
  }
  if (type.id == TypeId::kUuid) {
    const auto value = iceberg::ParseValue(type, text);
    return value ? Append<arrow::FixedSizeBinaryBuilder>(builder_, std::get<std::string>(*value))
                 : Refuse(text, "is no uuid");
  }
  std::string_view digits = text;
  std::ignore = Consume(digits, "0x") || Consume(digits, "\\x");
  const Type bytes = IsSpatial(type) ? Type{TypeId::kBinary} : type;
  const auto value = iceberg::ParseValue(bytes, digits);
  return value ? table::AppendValue(*builder_, bytes, *value)
               : Refuse(text, Compose("is not the bytes of a {} in hex", type.ToString()));
}

Status ColumnBuilder::AddJson(const JsonNode& value) {
  return AddPlainJson(value) ? Status() : AddAnyJson(value);
}

Status ColumnBuilder::AddAnyJson(const JsonNode& value) {
  const Type& type = field_->type;
  if (value.kind == Kind::kNull) return AddNull();
  if (type.id == TypeId::kVariant) return AddVariant(value);
  if (value.kind == Kind::kString) {
    return spelling_->nulls && std::ranges::contains(*spelling_->nulls, value.text)
               ? AddNull()
               : AddText(value.text, spelling_->decimal_mark);
  }
  if (type.IsNested()) return AddNested(value);
  all_plain_ &= type.id != TypeId::kString || stated_;
  return value.kind == Kind::kArray || value.kind == Kind::kObject ? AddText(value.ToText(), '.')
                                                                   : AddText(value.text, '.');
}

Status ColumnBuilder::AddNested(const JsonNode& value) {
  const Type& type = field_->type;
  if (value.kind != (type.id == TypeId::kList ? Kind::kArray : Kind::kObject))
    return Refuse(value.ToText(), "is no " + type.ToString());
  if (type.id == TypeId::kStruct) return AddMembers(value);
  const bool is_map = type.id == TypeId::kMap;
  const arrow::Status started = is_map ? static_cast<arrow::MapBuilder*>(builder_)->Append()
                                       : static_cast<arrow::ListBuilder*>(builder_)->Append();
  if (!started.ok()) return FromArrow(started);
  Status outcome;
  std::set<std::string_view> keys;
  for (const JsonNode& item : value.items) {
    if (is_map) KeepFirst(outcome, 0, parts_[0].AddText(item.key, '.'));
    if (is_map && !keys.insert(item.key).second)
      KeepFirst(outcome, -1, Invalid("it has the key '{}' twice", item.key));
    if (!parts_.back().AddPlainJson(item))
      KeepFirst(outcome, is_map ? 1 : 0, parts_.back().AddAnyJson(item));
  }
  return outcome;
}

// Negative if the struct has no such field.
int ColumnBuilder::PartFor(std::string_view key) {
  const auto [found, is_new] = part_by_key_.try_emplace(scratch_.assign(key));
  if (!is_new) return found->second;
  const std::vector<iceberg::Field>& fields = field_->type.fields;
  const auto exact = std::ranges::find(fields, key, &iceberg::Field::name);
  if (exact != fields.end()) return found->second = static_cast<int>(exact - fields.begin());
  const int part = MatchNames({&found->first, 1}, fields)[0];
  // To a Profile, any other key is a column of its own.
  all_plain_ &= part >= 0 && TidyName(key) == TidyName(fields[part].name);
  return found->second = part;
}

Status ColumnBuilder::AddMembers(const JsonNode& object) {
  const std::span<const iceberg::Field> fields = field_->type.fields;
  FIRN_TRY(Append<arrow::StructBuilder>(builder_, true));
  const int64_t serial = ++objects_;
  size_t found = 0;
  Status outcome;
  for (int guess = -1; const JsonNode& member : object.items) {
    ++guess;
    if (guess >= std::ssize(fields) || !IsSameKey(fields[guess].name, member.key))
      guess = PartFor(member.key);
    if (guess < 0) {
      if (member.kind != Kind::kNull &&
          (member.kind != Kind::kString || !Trim(member.text).empty()))
        KeepFirst(outcome, -1, Invalid("it has the key '{}', which the table lacks", member.key));
    } else if (ColumnBuilder& part = parts_[guess]; part.last_object_ == serial) {
      KeepFirst(outcome, -1, Repeated(object, member, guess));
    } else {
      part.last_object_ = serial;
      ++found;
      if (!part.AddPlainJson(member)) KeepFirst(outcome, guess, part.AddAnyJson(member));
    }
  }
  for (int i = 0; found < fields.size() && i < std::ssize(fields); ++i) {
    if (Had(i)) continue;
    const bool stands_in = allows_absent_ && fields[i].write_default.is_null();
    KeepFirst(outcome, i,
              stands_in ? FromArrow(parts_[i].builder_->AppendNull()) : parts_[i].AddDefault());
  }
  return outcome;
}

// `member` is not the first of `object` that goes to the field `part`.
Failure ColumnBuilder::Repeated(const JsonNode& object, const JsonNode& member, int part) {
  const std::string_view first = std::ranges::find_if(object.items, [&](const JsonNode& each) {
                                   return PartFor(each.key) == part;
                                 })->key;
  if (first == member.key) return Invalid("it has the key '{}' twice", first);
  return Invalid("its keys '{}' and '{}' differ only in {}, and so name one column; rename one{}",
                 first, member.key,
                 EqualsIgnoringCase(first, member.key) ? "case" : "case or spacing",
                 field_->name.empty()
                     ? Message()
                     : ", or keep the object as JSON in a new column with --type=NAME=string");
}

Status ColumnBuilder::AddVariant(const JsonNode& value) {
  std::map<std::string_view, size_t> ids;
  const Result<std::string> encoded = EncodeVariant(value, ids);
  if (!encoded) return Refuse(value.ToText(), encoded.error().message);
  std::vector<std::string_view> names(ids.size());
  for (const auto& [name, id] : ids) names[id] = name;
  const std::vector<arrow::ArrayBuilder*> parts = FIRN_TRY(table::StartNested(*builder_));
  FIRN_TRY(Append<arrow::BinaryBuilder>(parts[0], variant::Metadata(names)));
  return Append<arrow::BinaryBuilder>(parts[1], *encoded);
}

Result<table::Column> AbsentColumn(const iceberg::Field& field, int64_t rows,
                                   Unchanged* unchanged) {
  if (unchanged != nullptr) (*unchanged)[field.id].assign(rows, true);
  if (field.write_default.is_null() && (!field.required || unchanged != nullptr))
    return FromArrow(arrow::MakeArrayOfNull(table::ToArrow(field.type), rows));
  const Spelling none;
  ColumnBuilder column = FIRN_TRY(ColumnBuilder::Make(field, none, {}));
  for (int64_t row = 0; row < rows; ++row) {
    if (!column.AddDefault())
      return Invalid("it lacks column '{}', which the table requires", field.name);
  }
  return column.Finish();
}

}  // namespace firn::formats

#include "formats/profile.h"

#include <charconv>

#include <arrow/array.h>

#include "base/text.h"
#include "base/units.h"
#include "formats/names.h"

namespace firn::formats {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using Kind = JsonNode::Kind;

constexpr std::string_view kNullWords[] = {"-",    "#n/a", "\\n",  "n/a", "na",
                                           "<na>", "nat",  "none", "null"};
// Past this, nothing more is to be learnt of a column that is mostly text.
constexpr int64_t kEnoughTexts = 32;
constexpr size_t kMaxKeys = 1000;
constexpr std::string_view kUnits[] = {"$",   "€",   "£",   "¥",  "₹",  "%", "USD",
                                       "EUR", "GBP", "CHF", "kr", "kg", "km"};

bool HasUnit(std::string_view text) {
  std::string scratch;
  return std::ranges::any_of(kUnits, [&](std::string_view unit) {
    const size_t at = text.find(unit);
    if (at == std::string_view::npos) return false;
    const std::string rest(Trim(std::string(text).erase(at, unit.size())));
    return ReadNumber(rest, '.', scratch) || ReadNumber(rest, ',', scratch);
  });
}

}  // namespace

bool IsNullWord(std::string_view text) {
  return text.size() <= 4 && std::ranges::any_of(kNullWords, [&](std::string_view word) {
           return EqualsIgnoringCase(text, word);
         });
}

bool HasTrait(const table::Column& column, Trait trait) {
  if (trait == Trait::kNone) return true;
  if (trait == Trait::kEmpty) return column->null_count() == column->length();
  return column->type_id() == arrow::Type::DOUBLE &&
         std::ranges::all_of(static_cast<const arrow::DoubleArray&>(*column),
                             [](std::optional<double> value) {
                               return !value || *value - std::trunc(*value) == 0;
                             });
}

void Profile::Tally::Add(std::string_view value, int64_t at) {
  if (count++ > 0) return;
  line = at;
  text = Utf8Prefix(value, 40);
}

void Profile::Tally::Merge(Tally later) {
  if (count == 0) {
    *this = std::move(later);
  } else {
    count += later.count;
  }
}

void Profile::Numbers::Add(const Number& number, bool for_float) {
  ++count;
  if (!number.is_finite) return;
  ++finite;
  if ((number.group == '.' || number.group == ' ') && !number.has_point) ++grouped;
  whole_digits = std::max(whole_digits, number.whole_digits);
  scale = std::max(scale, number.scale);
  has_point = has_point || number.has_point;
  has_exponent = has_exponent || number.has_exponent;
  // 1e-05 is a number, but 12E3 is as likely a part's.
  has_point = has_point || (number.has_exponent &&
                            number.plain.find_first_of("+-", 1) != std::string_view::npos);
  has_codes = has_codes || number.is_code;
  if (number.whole_digits > 9 && number.scale == 0) {
    const std::optional<int64_t> whole = ParseInt(Cut(number.plain, '.').first);
    fits_long = fits_long && whole && number.whole_digits <= 19;
    fits_int = fits_int && whole && !number.has_exponent && std::in_range<int32_t>(*whole);
  }
  if (fits_double && (number.significant > 15 || number.has_exponent || number.plain.size() > 300))
    fits_double = number.As<double>().has_value();
  if (fits_float && for_float) fits_float = number.As<float>().has_value();
}

void Profile::Numbers::Merge(const Numbers& more) {
  count += more.count;
  finite += more.finite;
  grouped += more.grouped;
  whole_digits = std::max(whole_digits, more.whole_digits);
  scale = std::max(scale, more.scale);
  for (bool Numbers::* any : {&Numbers::has_point, &Numbers::has_exponent, &Numbers::has_codes})
    this->*any = this->*any || more.*any;
  for (bool Numbers::* all :
       {&Numbers::fits_int, &Numbers::fits_long, &Numbers::fits_float, &Numbers::fits_double})
    this->*all = this->*all && more.*all;
}

std::optional<Type> Profile::Numbers::Type() const {
  if (has_codes || finite == 0 || (has_exponent && !has_point)) return std::nullopt;
  const bool whole = !has_point && finite == count;
  if (whole && fits_long) return iceberg::Type{TypeId::kLong};
  if (!whole && fits_double) return iceberg::Type{TypeId::kDouble};
  if (finite == count && whole_digits + scale <= 38)
    return iceberg::Type{TypeId::kDecimal, 38, scale};
  return std::nullopt;
}

void Profile::AddCell(std::string_view text, int64_t line) {
  if (given_->nulls && std::ranges::contains(*given_->nulls, text)) return;
  if (!text.empty()) AddText(text, line);
}

void Profile::AddText(std::string_view text, int64_t line) {
  if ((known_ != nullptr && known_->id == TypeId::kString) ||
      (known_ == nullptr && texts_.count > kEnoughTexts && IsMostlyText())) {
    ++values_;
    if (!given_->nulls && IsDumpedNull(text)) null_words_.Add(text, line);
    texts_.Add(text, line);
    return;
  }
  text = Trim(text);
  if (text.empty()) return;
  ++values_;
  // No text is both, so the likelier goes first.
  if (moments_.count > 0 ? AddMoment(text, line) || AddNumber(text, line)
                         : AddNumber(text, line) || AddMoment(text, line))
    return;
  if (EqualsIgnoringCase(text, "true") || EqualsIgnoringCase(text, "false")) {
    ++flags_;
  } else if (!given_->nulls && IsNullWord(text)) {
    --values_;
    null_words_.Add(text, line);
  } else {
    texts_.Add(text, line);
  }
}

bool Profile::AddNumber(std::string_view text, int64_t line) {
  const bool for_float = known_ != nullptr && known_->id == TypeId::kFloat;
  const std::optional<Number> point = ReadNumber(text, '.', scratch_);
  if (point && point->group != 0) grouped_[0].Add(text, line);
  if (point && !point->has_point && point->group != ',') {
    if (point->group != 0) grouped_[1].Add(text, line);
    plain_.Add(*point, for_float);
    return true;
  }
  if (point) with_point_.Add(*point, for_float);
  // Only with three digits after it can a point be between thousands.
  const bool may_be_comma = !point || point->group == ',' ||
                            (text.size() > 4 && text.substr(text.size() - 5, 2).contains('.'));
  const std::optional<Number> comma = may_be_comma ? ReadNumber(text, ',', scratch_) : std::nullopt;
  if (comma) with_comma_.Add(*comma, for_float);
  if (comma && comma->group != 0) grouped_[1].Add(text, line);
  if (point && comma) either_mark_.Add(text, line);
  if (point.has_value() != comma.has_value()) (point ? point_only_ : comma_only_).Add(text, line);
  return point || comma;
}

bool Profile::AddMoment(std::string_view text, int64_t line) {
  const std::optional<Moment> moment = ReadMoment(text);
  if (!moment) return false;
  const auto day_first = moment->Days(given_->date_order.value_or(DateOrder::kDayFirst));
  const bool settled = moment->order || given_->date_order;
  const auto month_first = settled ? day_first : moment->Days(DateOrder::kMonthFirst);
  const bool year_first = !settled && moment->has_short_year && moment->Days(DateOrder::kYearFirst);
  if (!day_first && !month_first && !year_first) return false;
  moments_.Add(text, line);
  if (moment->has_short_year) {
    short_years_.Add(text, line);
  } else if (!settled && (!month_first || (moment->is_dotted && day_first))) {
    day_first_only_.Add(text, line);
  } else if (day_first != month_first) {
    (day_first ? either_order_ : month_first_only_).Add(text, line);
  }
  if (!moment->time) return true;
  has_times_ = true;
  has_nanos_ = has_nanos_ || moment->time->nanos % 1000 != 0;
  zoned_ += moment->time->offset_seconds ? 1 : 0;
  return true;
}

Result<Profile*> Profile::MemberFor(std::string_view key, size_t guess) {
  if (guess < members_.size() && members_[guess].name_ == key) return &members_[guess];
  const std::string name(key);
  auto found = member_by_key_.find(name);
  if (found == member_by_key_.end()) {
    // Keys that differ in case alone are one column.
    const size_t at = member_by_key_.try_emplace(TidyName(key), members_.size()).first->second;
    found = member_by_key_.try_emplace(name, at).first;
  }
  if (found->second < members_.size()) return &members_[found->second];
  if (members_.size() >= (name_.empty() ? kMaxColumns : kMaxKeys)) {
    if (name_.empty())
      return TooLarge("the rows have more than {} keys, which is the limit", kMaxColumns);
    return TooLarge(
        "'{}' has more than {} keys, the limit for a struct; keep its column as JSON with --type "
        "COLUMN=string",
        name_, kMaxKeys);
  }
  const iceberg::Field* field = known_ == nullptr ? nullptr : MatchName(name, known_->fields);
  return &members_.emplace_back(
      name, field == nullptr || field->type.id == TypeId::kUnknown ? nullptr : &field->type,
      *given_);
}

Status Profile::Declare(Shape shape) {
  shape.name = name_;
  return MergeShapes(declared_, {std::move(shape)});
}

Status Profile::DeclareMember(Shape shape) {
  Profile* member = FIRN_TRY(MemberFor(shape.name, 0));
  return member->Declare(std::move(shape));
}

Status Profile::AddJson(const JsonNode& value, int64_t line) {
  if (value.kind == Kind::kNull || !declared_.empty()) return {};
  if (value.kind == Kind::kString) {
    ++strings_;
    AddCell(value.text, line);
    return {};
  }
  ++values_;
  const auto is_known_as = [&](TypeId id) { return known_ != nullptr && known_->id == id; };
  if (value.kind == Kind::kBoolean || value.kind == Kind::kNumber) {
    ++literals_;
    const std::optional<Number> number = ReadNumber(value.text, '.', scratch_);
    if (number) plain_.Add(*number, is_known_as(TypeId::kFloat));
    if (number && number->has_exponent) plain_.has_point = true;
    flags_ += value.kind == Kind::kBoolean ? 1 : 0;
  } else if (value.kind == Kind::kObject && (known_ == nullptr || is_known_as(TypeId::kStruct))) {
    ++objects_;
    for (size_t i = 0; i < value.items.size(); ++i)
      FIRN_TRY(FIRN_TRY(MemberFor(value.items[i].key, i))->AddJson(value.items[i], line));
  } else if (value.kind == Kind::kArray ? known_ == nullptr || is_known_as(TypeId::kList)
                                        : is_known_as(TypeId::kMap)) {
    ++arrays_;
    if (element_.empty())
      element_.emplace_back(name_, known_ == nullptr ? nullptr : &known_->fields.back().type,
                            *given_);
    for (const JsonNode& item : value.items) FIRN_TRY(element_[0].AddJson(item, line));
  }
  return {};
}

Status Profile::Merge(Profile later) {
  for (Shape& shape : later.declared_) FIRN_TRY(Declare(std::move(shape)));
  for (int64_t Profile::* count :
       {&Profile::values_, &Profile::flags_, &Profile::strings_, &Profile::literals_,
        &Profile::zoned_, &Profile::objects_, &Profile::arrays_}) {
    this->*count += later.*count;
  }
  for (Tally Profile::* result :
       {&Profile::null_words_, &Profile::texts_, &Profile::point_only_, &Profile::comma_only_,
        &Profile::either_mark_, &Profile::moments_, &Profile::day_first_only_,
        &Profile::month_first_only_, &Profile::either_order_, &Profile::short_years_}) {
    (this->*result).Merge(std::move(later.*result));
  }
  for (Numbers Profile::* numbers :
       {&Profile::plain_, &Profile::with_point_, &Profile::with_comma_})
    (this->*numbers).Merge(later.*numbers);
  for (size_t mark = 0; mark < 2; ++mark) grouped_[mark].Merge(std::move(later.grouped_[mark]));
  has_times_ = has_times_ || later.has_times_;
  has_nanos_ = has_nanos_ || later.has_nanos_;
  for (size_t i = 0; i < later.members_.size(); ++i)
    FIRN_TRY(FIRN_TRY(MemberFor(later.members_[i].name_, i))->Merge(std::move(later.members_[i])));
  if (element_.empty()) {
    element_ = std::move(later.element_);
  } else if (!later.element_.empty()) {
    return element_[0].Merge(std::move(later.element_[0]));
  }
  return {};
}

// How many values of the whole file allow one reading only, and the first columns that allow two.
struct Profile::Evidence {
  int64_t points = 0;
  int64_t commas = 0;
  int64_t day_first = 0;
  int64_t month_first = 0;
  const Profile* either_mark = nullptr;
  const Profile* grouping_comma = nullptr;
  const Profile* either_order = nullptr;
  const Profile* short_year = nullptr;
};

void Profile::Gather(Evidence& evidence) const {
  for (const auto* inner : {&members_, &element_}) {
    for (const Profile& each : *inner) each.Gather(evidence);
  }
  const auto note = [&](const Profile*& first, bool found) {
    first = first == nullptr && found ? this : first;
  };
  const int64_t numbers = plain_.count + point_only_.count + comma_only_.count + either_mark_.count;
  const bool is_numeric = numbers == values_ && (strings_ == 0 || literals_ > 0) &&
                          !plain_.has_codes && (point_only_.count == 0 || comma_only_.count == 0);
  if (known_ != nullptr ? known_->IsNumber() : is_numeric) {
    evidence.points += point_only_.count;
    if (with_comma_.has_point || known_ != nullptr) evidence.commas += comma_only_.count;
    note(evidence.either_mark, either_mark_.count > 0);
    note(evidence.grouping_comma, either_mark_.text.contains(','));
  }
  if (known_ != nullptr ? known_->IsMoment() : moments_.count == values_) {
    evidence.day_first += day_first_only_.count;
    evidence.month_first += month_first_only_.count;
    note(evidence.either_order, either_order_.count > 0);
    note(evidence.short_year, short_years_.count > 0);
  }
}

Result<Spelling> Profile::ChooseSpelling(char delimiter) const {
  Evidence evidence;
  Gather(evidence);
  const auto doubt = [](const Profile& column, const Tally& value, std::string_view what,
                        const Message& remedy) {
    return Invalid(
        "line {}, column '{}': '{}' {}; pass {}, or keep it as text with --type={}=string",
        value.line, Message::Naming(Mention::Kind::kColumn, column.name_), value.text, what, remedy,
        column.name_);
  };
  Spelling spelling = *given_;
  if (!spelling.decimal_mark) {
    const bool split = evidence.points > 0 && evidence.commas > 0;
    const bool silent = evidence.points + evidence.commas == 0;
    // 1.234 is a fraction, but between semicolons, which go with decimal commas.
    const Profile* unsure =
        delimiter == ';' || evidence.commas > 0 ? evidence.either_mark : evidence.grouping_comma;
    // Between commas, a quoted "12,15" may as well be a list, and says little of other columns.
    const bool weak = delimiter == ',' && evidence.commas > 0 && unsure != nullptr &&
                      unsure->comma_only_.count == 0 && unsure->either_mark_.text.contains('.');
    if (unsure != nullptr && (split || silent || weak))
      return doubt(*unsure, unsure->either_mark_, "may have thousands or decimals",
                   "--decimal=. or --decimal=,");
    spelling.decimal_mark =
        evidence.commas > evidence.points && (!split || delimiter == ';') ? ',' : '.';
  }
  if (spelling.date_order) return spelling;
  if (const Profile* column = evidence.short_year) {
    return doubt(*column, column->short_years_, "has a year of two digits",
                 "--date-order=dmy, mdy or ymd, which takes it for one from 1969 to 2068");
  }
  if (const Profile* column = evidence.either_order;
      column != nullptr && (evidence.day_first > 0) == (evidence.month_first > 0)) {
    return doubt(*column, column->either_order_, "may have the day or the month first",
                 "--date-order=dmy or --date-order=mdy");
  }
  spelling.date_order =
      evidence.month_first > evidence.day_first ? DateOrder::kMonthFirst : DateOrder::kDayFirst;
  return spelling;
}

// Between semicolons, one late 1.234 can put the decimal mark in doubt.
bool Profile::IsPlain(char delimiter) const {
  const Result<Spelling> spelling = ChooseSpelling(delimiter);
  return spelling && spelling->decimal_mark == '.' && delimiter != ';' && !members_.empty() &&
         std::ranges::all_of(members_, [&](const Profile& column) {
           return column.HasClearType(*spelling, column.TraitOf(*spelling));
         });
}

Trait Profile::TraitOf(const Spelling& spelling) const {
  if (known_ != nullptr && known_->IsOrdered()) return Trait::kNone;
  if (IsEmpty()) return Trait::kEmpty;
  const bool is_double = ToShape(spelling, [](const Message&) {}).type.id == TypeId::kDouble;
  return known_ == nullptr && is_double && plain_.AreWhole() && with_point_.AreWhole()
             ? Trait::kWholeDoubles
             : Trait::kNone;
}

bool Profile::HasClearType(const Spelling& spelling, Trait trait) const {
  int notices = 0;
  const Shape shape = ToShape(spelling, [&](const Message&) { ++notices; });
  // Whole doubles have a notice of their own, which holds as long as their trait does.
  const bool has_notice = notices > (trait == Trait::kWholeDoubles ? 1 : 0);
  if (known_ != nullptr && known_->IsOrdered()) return !has_notice;
  if (IsEmpty()) return trait == Trait::kEmpty;
  if (shape.type.IsNested()) {
    const std::vector<Profile>& parts = objects_ > 0 ? members_ : element_;
    return !parts.empty() && std::ranges::all_of(parts, [&](const Profile& part) {
      return part.HasClearType(spelling, Trait::kNone);
    });
  }
  if (shape.type.id != TypeId::kString) return !has_notice;
  // In JSON, numbers in quotes are text until a number without quotes follows.
  if (strings_ > 0 && values_ > 0 && literals_ + objects_ + arrays_ == 0) return true;
  // Codes such as 007 stay text, but 12E3 only until a number with a point follows.
  return !has_notice && (IsMostlyText() || plain_.has_codes);
}

bool Profile::Gives(const Type& type, const Spelling& spelling) const {
  if (IsEmpty()) return true;
  if (type.id == TypeId::kStruct) {
    std::vector<std::string> names(members_.size());
    std::ranges::transform(members_, names.begin(), &Profile::name_);
    const std::vector<int> matches = MatchNames(names, type.fields);
    for (size_t i = 0; i < matches.size(); ++i) {
      if (matches[i] < 0 || !members_[i].Gives(type.fields[matches[i]].type, spelling))
        return false;
    }
    return matches.size() == type.fields.size();
  }
  if (type.IsNested())
    return !element_.empty() && element_[0].Gives(type.fields.back().type, spelling);
  return (known_ != nullptr && known_->id != TypeId::kUnknown) ||
         ToShape(spelling, [](const Message&) {}).type.id == type.id;
}

Type Profile::TypeOfScalars(const Spelling& spelling, const Numbers& numbers,
                            const std::function<void(const Message&)>& notice) const {
  const bool comma = spelling.decimal_mark == ',';
  const bool typed = strings_ == 0 || literals_ > 0;
  const Tally& other_mark = comma ? point_only_ : comma_only_;
  const Tally& other_order =
      spelling.date_order == DateOrder::kMonthFirst ? day_first_only_ : month_first_only_;
  if (typed && flags_ == values_) return {TypeId::kBoolean};
  if (typed && numbers.count == values_ &&
      (numbers.grouped < values_ || (comma && numbers.whole_digits < 10)))
    return numbers.Type().value_or(Type{TypeId::kString});
  if (moments_.count - other_order.count == values_) {
    return has_times_ ? iceberg::TimestampType(zoned_ > 0 || spelling.zone != nullptr, has_nanos_)
                      : Type{TypeId::kDate};
  }
  const bool mostly_numbers = typed && (numbers.count + other_mark.count) * 2 >= values_;
  const Tally& misread = mostly_numbers ? other_mark : other_order;
  const Tally& odd = texts_.count > 0 ? texts_ : misread;
  if (known_ == nullptr && odd.count > 0 && (mostly_numbers || moments_.count * 2 >= values_)) {
    notice(
        Compose("column '{}' is text, since '{}' on line {} is no {} like the others; --type "
                "makes such rows bad ones",
                name_, odd.text, odd.line, mostly_numbers ? "number" : "date"));
  }
  return {TypeId::kString};
}

Message Profile::DoubtOf(const Type& type, const Numbers& numbers) const {
  if (type.id == TypeId::kDouble && numbers.AreWhole())
    return "is double, as its whole numbers have a point; --type makes it long";
  if (type.id == TypeId::kLong && numbers.whole_digits == 5 &&
      (Lower(name_).contains("date") || Lower(name_) == "day")) {
    return "is long; if those are a spreadsheet's dates, format them as dates and save the file "
           "again";
  }
  if (type.id != TypeId::kString) return "";
  if (strings_ > 0 && values_ > 0 && numbers.count == values_ && numbers.Type())
    return "is text, as its numbers are in quotes; --type makes them numbers";
  return texts_.count == values_ && HasUnit(texts_.text)
             ? Compose("is text, as '{}' has a unit; cast it with --query after the load",
                       texts_.text)
             : "";
}

Shape Profile::ToShape(const Spelling& spelling,
                       const std::function<void(const Message&)>& notice) const {
  if (!declared_.empty()) return declared_[0];
  Shape shape{name_};
  if (objects_ > 0 && (objects_ == values_ || known_ != nullptr)) {
    shape.type = {TypeId::kStruct};
    for (const Profile& member : members_) shape.parts.push_back(member.ToShape(spelling, notice));
    return shape;
  }
  if (arrays_ > 0 && (arrays_ == values_ || known_ != nullptr)) {
    shape.type = {known_ == nullptr ? TypeId::kList : known_->id};
    if (shape.type.id == TypeId::kMap) shape.parts.push_back({"key"});
    shape.parts.push_back(element_[0].ToShape(spelling, notice));
    shape.parts.back().name = shape.type.id == TypeId::kMap ? "value" : "element";
    return shape;
  }
  if (values_ == 0 && null_words_.count == 0) return shape;

  Numbers numbers = plain_;
  numbers.Merge(spelling.decimal_mark == ',' ? with_comma_ : with_point_);
  shape.type = values_ == 0 ? Type{TypeId::kString} : TypeOfScalars(spelling, numbers, notice);
  shape.only_null_words = values_ == 0;
  shape.fits_int = numbers.fits_int;
  shape.fits_float = numbers.fits_float;
  shape.whole_digits = numbers.whole_digits;

  if (const Message doubt = known_ == nullptr ? DoubtOf(shape.type, numbers) : "";
      !doubt.text.empty())
    notice(Compose("column '{}' {}", name_, doubt));
  const Type& type = known_ != nullptr ? *known_ : shape.type;
  if (null_words_.count > 0 && type.id != TypeId::kString) {
    notice(Compose("column '{}': read {} such as '{}' as null", name_,
                   Count(null_words_.count, "value"), null_words_.text));
  } else if (IsDumpedNull(null_words_.text)) {
    notice(Compose("column '{0}' keeps '{1}' as text; --null '{1}' reads it as null", name_,
                   null_words_.text));
  }
  if (type.IsZoned() && zoned_ < moments_.count && spelling.zone == nullptr) {
    notice(Compose("column '{}': times without a zone are taken as UTC; --timezone names another",
                   name_));
  }
  if (const Tally& grouped = grouped_[spelling.decimal_mark == ',' ? 1 : 0];
      type.IsNumber() && grouped.count > 0) {
    notice(
        Compose("column '{}': the marks in '{}' were taken to set thousands apart; --decimal "
                "or --type says otherwise",
                name_, grouped.text));
  }
  if (type.IsMoment() &&
      either_order_.count + day_first_only_.count + month_first_only_.count > 0 &&
      !given_->date_order) {
    notice(Compose("its dates have the {} first; --date-order says otherwise",
                   spelling.date_order == DateOrder::kMonthFirst ? "month" : "day"));
  }
  if (type.IsNumber() && spelling.decimal_mark == ',' && !given_->decimal_mark &&
      with_comma_.count > 0)
    notice("its numbers have decimal commas");
  return shape;
}

}  // namespace firn::formats

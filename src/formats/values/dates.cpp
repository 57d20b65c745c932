#include "formats/values/dates.h"

#include <array>

#include "base/text.h"

namespace firn::formats {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};

class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  bool AtEnd() const { return rest_.empty(); }
  size_t width() const { return width_; }

  // The one of `marks` that it has moved past, or NUL.
  char Take(std::string_view marks) {
    for (const char mark : marks) {
      if (rest_.empty() || rest_[0] != mark) continue;
      rest_.remove_prefix(1);
      return mark;
    }
    return 0;
  }

  bool TakeWord(std::string_view word) {
    if (!EqualsIgnoringCase(rest_.substr(0, word.size()), word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // Newer locale data puts a narrow no-break space before AM and PM.
  void SkipSpaces() {
    while (!AtEnd() && (Take(" ") != 0 || ((rest_[0] & 0x80) != 0 &&
                                           (Consume(rest_, "\u202f") || Consume(rest_, "\u00a0")))))
      continue;
  }

  // Negative without a digit.
  int TakeNumber(size_t most) {
    int number = 0;
    for (width_ = 0;
         width_ < most && width_ < rest_.size() && rest_[width_] >= '0' && rest_[width_] <= '9';
         ++width_)
      number = number * 10 + (rest_[width_] - '0');
    rest_.remove_prefix(width_);
    return width_ == 0 ? -1 : number;
  }

  // Counting from 1; 0 if there is none. Three letters are enough.
  int TakeName(std::span<const std::string_view> names) {
    if (rest_.size() < 3 || rest_[0] <= '9') return 0;
    for (int i = 0; i < std::ssize(names); ++i) {
      if (!TakeWord(names[i]) && !(names[i] == "september" && TakeWord("sept")) &&
          !TakeWord(names[i].substr(0, 3)))
        continue;
      Take(".");
      return i + 1;
    }
    return 0;
  }

  void SkipOrdinal() {
    std::ignore = TakeWord("st") || TakeWord("nd") || TakeWord("rd") || TakeWord("th");
  }

 private:
  std::string_view rest_;
  size_t width_ = 0;
};

bool TakeOffset(Cursor& in, TimeOfDay& time) {
  in.SkipSpaces();
  if (in.AtEnd()) return true;
  if (in.Take("Zz") != 0 || in.TakeWord("UTC") || in.TakeWord("GMT")) time.offset_seconds = 0;
  if (const char sign = in.Take("+-")) {
    const int hours = in.TakeNumber(2);
    const int minutes = in.Take(":") != 0 || !in.AtEnd() ? in.TakeNumber(2) : 0;
    if (hours < 0 || hours > 18 || minutes < 0 || minutes > 59) return false;
    time.offset_seconds = (hours * 60 + minutes) * (sign == '-' ? -60 : 60);
  }
  return in.AtEnd();
}

std::optional<TimeOfDay> TakeTime(Cursor& in) {
  int hour = in.TakeNumber(2);
  const int minute = in.Take(":") != 0 ? in.TakeNumber(2) : -1;
  if (hour < 0 || minute < 0 || in.width() != 2) return std::nullopt;
  int second = 0;
  int64_t nanos = 0;
  if (in.Take(":") != 0) {
    second = in.TakeNumber(2);
    if (in.Take(".,") != 0) {
      nanos = in.TakeNumber(9);
      for (size_t digits = in.width(); digits < 9; ++digits) nanos *= 10;
      while (in.Take("0") != 0) continue;
    }
  }
  in.SkipSpaces();
  if (const bool morning = !in.AtEnd() && in.TakeWord("am");
      morning || (!in.AtEnd() && in.TakeWord("pm"))) {
    if (hour < 1 || hour > 12) return std::nullopt;
    hour = hour % 12 + (morning ? 0 : 12);
  }
  if (hour > 23 || minute > 59 || second < 0 || second > 59 || nanos < 0) return std::nullopt;
  TimeOfDay time{((hour * 60 + minute) * 60 + second) * int64_t{1'000'000'000} + nanos};
  return TakeOffset(in, time) ? std::optional(time) : std::nullopt;
}

bool TakeYear(Cursor& in, Moment& moment) {
  moment.parts[2] = in.TakeNumber(4);
  moment.has_short_year = in.width() == 2;
  return in.width() == 2 || in.width() == 4;
}

bool TakeDate(Cursor& in, Moment& moment) {
  auto& [first, second, third] = moment.parts;
  if (in.TakeName(kWeekdays) != 0) {
    in.Take(",");
    in.SkipSpaces();
  }
  first = in.TakeName(kMonths);
  if (first != 0) {
    moment.order = DateOrder::kMonthFirst;
    if (in.Take(" -") == 0) return false;
    in.SkipSpaces();
    second = in.TakeNumber(2);
    in.SkipOrdinal();
    in.Take(",");
    return in.Take(" -") != 0 && TakeYear(in, moment);
  }

  first = in.TakeNumber(4);
  const size_t width = in.width();
  if (width == 0 || width == 3) return false;
  if (width < 3) in.SkipOrdinal();
  const char mark = in.Take("-/. ");
  if (mark == 0) return false;
  if (mark == '.') in.SkipSpaces();
  second = in.TakeName(kMonths);
  if (second != 0) {
    moment.order = DateOrder::kDayFirst;
    in.Take(",");
    in.Take("-/ ");
  } else {
    second = in.TakeNumber(2);
    if (mark == ' ' || in.Take({&mark, 1}) == 0) return false;
    if (mark == '.') in.SkipSpaces();
  }
  const bool padded = width != 1 && in.width() != 1;
  moment.is_dotted = mark == '.';
  if (width == 4) {
    moment.order = DateOrder::kYearFirst;
    third = in.TakeNumber(2);
    // 2024.1.2 and 1.2.10 are as likely versions.
    return !moment.is_dotted || (padded && in.width() == 2);
  }
  return TakeYear(in, moment) && (!moment.has_short_year || moment.order || mark == '/' || padded);
}

bool ReadAnyMoment(std::string_view text, Moment& moment) {
  Cursor in(text);
  if (text.size() < 6 || text.size() > 64 || !TakeDate(in, moment)) return false;
  if (in.AtEnd()) return true;
  if (in.Take("T ,t") == 0) return false;
  in.SkipSpaces();
  moment.time = TakeTime(in);
  return moment.time.has_value();
}

}  // namespace

std::optional<Moment> ReadMoment(std::string_view text) {
  std::optional<Moment> moment(std::in_place);
  if (!ReadIsoMoment(text, *moment) && !ReadAnyMoment(text, *moment)) moment.reset();
  return moment;
}

std::optional<TimeOfDay> ReadTimeOfDay(std::string_view text) {
  Cursor in(text);
  return TakeTime(in);
}

}  // namespace firn::formats

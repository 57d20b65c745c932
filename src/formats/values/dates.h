#pragma once

#include "formats/options.h"
#include "formats/values/digits.h"

namespace firn::formats {

struct TimeOfDay {
  int64_t nanos = 0;
  std::optional<int> offset_seconds;
};

// A date, and perhaps a time, as it was written.
struct Moment {
  int parts[3] = {};
  // Where the spelling itself tells: the year is first, or the month has a name.
  std::optional<DateOrder> order;
  // As in 03.04.2026, which nobody writes month first.
  bool is_dotted = false;
  bool has_short_year = false;
  std::optional<TimeOfDay> time;

  // Since 1970. Nothing if there is no such day. A short year is one from 1969 to 2068.
  std::optional<int64_t> Days(DateOrder assumed) const {
    int day = parts[0];
    int month = parts[1];
    int year = parts[2];
    assumed = order.value_or(assumed);
    if (assumed == DateOrder::kMonthFirst) std::swap(day, month);
    if (assumed == DateOrder::kYearFirst) std::swap(day, year);
    if (has_short_year) year += year < 69 ? 2000 : 1900;
    if (day < 1 || day > 31 || month < 1 || month > 12) return std::nullopt;
    const auto date = std::chrono::year(year) / month / day;
    if (day > 28 && !date.ok()) return std::nullopt;
    return std::chrono::sys_days(date).time_since_epoch().count();
  }
};

// Reads eight bytes such as 12:30:00 at once.
struct DigitPairs {
  DigitPairs(std::string_view text, uint64_t mark) {
    const uint64_t word =
        FromLittleEndian<uint64_t>(text) ^ (0x3030003030003030 | mark << 16 | mark << 40);
    is_valid = (((word + 0x76767f76767f7676) | word) & 0x8080808080808080) == 0;
    pairs = word * 10 + (word >> 8);
  }
  int operator[](int i) const { return static_cast<uint8_t>(pairs >> 24 * i); }

  bool is_valid;
  uint64_t pairs;
};

// The quick way of ReadMoment, for what programs write: 2026-03-04, perhaps with 12:30:00, a
// fraction, and Z, +02 or +02:00. If it returns false, `moment` is as it was.
[[gnu::always_inline]] inline bool ReadIsoMoment(std::string_view text, Moment& moment) {
  const auto pair_at = [&](size_t at) {
    const auto tens = static_cast<uint8_t>(text[at] - '0');
    const auto ones = static_cast<uint8_t>(text[at + 1] - '0');
    return tens < 10 && ones < 10 ? tens * 10 + ones : 100;
  };
  if (text.size() != 10 && text.size() < 19) return false;
  const DigitPairs date(text.substr(2), '-');
  const int century = pair_at(0);
  if (!date.is_valid || century > 99) return false;
  if (text.size() > 10) {
    const DigitPairs clock(text.substr(11), ':');
    if ((text[10] != ' ' && text[10] != 'T') || !clock.is_valid || clock[0] > 23 || clock[1] > 59 ||
        clock[2] > 59)
      return false;
    size_t end = text.size();
    std::optional<int> offset;
    if (text.back() == 'Z') {
      offset = 0;
      --end;
    } else if (const size_t sign = end - (text[end - 3] == ':' ? 6 : 3);
               sign >= 19 && (text[sign] == '+' || text[sign] == '-')) {
      const int hours = pair_at(sign + 1);
      const int minutes = sign + 3 < end ? pair_at(sign + 4) : 0;
      if (hours > 18 || minutes > 59) return false;
      offset = (hours * 60 + minutes) * (text[sign] == '-' ? -60 : 60);
      end = sign;
    }
    uint64_t units = (clock[0] * 60 + clock[1]) * 60 + clock[2];
    const size_t decimals = std::max<size_t>(end, 20) - 20;
    if (end > 19 && (text[19] != '.' || decimals == 0 || decimals > 9 ||
                     !AppendDigits(text.substr(20, decimals), units)))
      return false;
    moment.time = {static_cast<int64_t>(units * kPowersOfTen[9 - decimals]), offset};
  }
  moment.parts[0] = century * 100 + date[0];
  moment.parts[1] = date[1];
  moment.parts[2] = date[2];
  moment.order = DateOrder::kYearFirst;
  return true;
}

// ISO 8601, numbers between slashes, dots or dashes, or English months' names.
std::optional<Moment> ReadMoment(std::string_view text);
// On a clock of 24 or 12 hours.
std::optional<TimeOfDay> ReadTimeOfDay(std::string_view text);

}  // namespace firn::formats

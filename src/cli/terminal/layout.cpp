#include "cli/terminal/layout.h"

#include <utf8proc.h>

#include <algorithm>
#include <iostream>

#include "base/text.h"
#include "base/units.h"
#include "wire/table_ref.h"

namespace firn::cli {
namespace {

constexpr int64_t kBarWidth = 30;

}  // namespace

size_t Width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) width += utf8proc_charwidth(TakeCodePoint(text));
  return width;
}

void PrintError(const Error& error) {
  const std::string text = "firn: " + error.message;
  for (const std::string_view line :
       error.code == kQuotesSql ? Split(text, '\n') : std::vector<std::string_view>{text})
    fmt::println(stderr, "{}", Printable(line));
}

bool Confirms(std::string_view question) {
  fmt::print(stderr, "{}? [y/N] ", question);
  std::string answer;
  if (!std::getline(std::cin, answer)) fmt::println(stderr, "");
  return EqualsIgnoringCase(Trim(answer), "y") || EqualsIgnoringCase(Trim(answer), "yes");
}

std::string Columns(const std::vector<Cells>& rows) {
  std::vector<size_t> widths;
  for (const Cells& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A row's last cell may run on, and widens nothing.
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], Width(Printable(row[i])));
  }
  std::string text;
  for (const Cells& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] - Width(cell) + 2, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string ProgressBar(int64_t done, int64_t total) {
  const int64_t percent = total > 0 ? std::clamp<int64_t>(done * 100 / total, 0, 100) : 0;
  return fmt::format("[{:<{}}] {:3}%  {} of {}", std::string(percent * kBarWidth / 100, '#'),
                     kBarWidth, percent, FormatSize(done), FormatSize(total));
}

std::string Text(const Json& object, std::string_view key) {
  const Json* value = Find(object, key);
  if (value == nullptr) return "";
  return value->is_string() ? std::string(value->get_string()) : Serialize(*value);
}

int64_t Number(const Json& object, std::string_view key) {
  return ParseInt(Text(object, key)).value_or(0);
}

bool IsSet(const Json& object, std::string_view key) { return Text(object, key) == "true"; }

std::string Figure(const Json& object, std::string_view key) {
  return WithCommas(Number(object, key));
}

std::string Size(const Json& object, std::string_view key) {
  return FormatSize(Number(object, key));
}

std::string Counted(const Json& object, std::string_view key, std::string_view noun) {
  return Count(Number(object, key), noun);
}

const JsonArray& Items(const Json& object, std::string_view key) {
  static const JsonArray none;
  const Json* value = Find(object, key);
  return value != nullptr && value->is_array() ? value->get_array() : none;
}

std::string Joined(const JsonArray& items, const std::function<std::string(const Json&)>& write) {
  std::string text;
  for (const Json& item : items)
    text +=
        (&item == items.data() ? "" : ", ") + (write ? write(item) : std::string(item.as_string()));
  return text;
}

std::string QueryOf(const JsonObject& options) {
  std::string query;
  for (const auto& [key, value] : options)
    query += fmt::format("{}{}={}", query.empty() ? '?' : '&', std::string_view(key),
                         PercentEncode(Text(options, key)));
  return query;
}

std::string TableName(const Json& table) {
  return wire::TableRef{GetList(table, "namespace", As<std::string>).value_or(Cells()),
                        Text(table, "name")}
      .ToString();
}

std::string Moment(const Json& object, std::string_view key) {
  const std::string iso = Text(object, key);
  if (iso.empty()) return "-";
  const auto [date, time] = Cut(Cut(iso, '.').first, 'T');
  return fmt::format("{} {} UTC", date, time);
}

std::string ExactMoment(const Json& object, std::string_view key) {
  const std::string iso = Text(object, key);
  const auto [date, time] = Cut(Cut(iso, 'Z').first, 'T');
  return fmt::format("{} {} UTC", date, time);
}

}  // namespace firn::cli

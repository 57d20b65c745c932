#include "cli/terminal/result_printer.h"

#include <unistd.h>

#include "base/numbers.h"
#include "base/units.h"

namespace firn::cli {
namespace {

constexpr size_t kAlignedRows = 1000;
constexpr size_t kMostPadding = 80;

bool IsNumberType(std::string_view type) {
  return type.ends_with("INT") || type.ends_with("INTEGER") ||
         (type.starts_with("DECIMAL") && type.ends_with(')')) || type == "DOUBLE" ||
         type == "FLOAT";
}

std::string Shown(const std::optional<std::string>& cell) {
  return cell ? Printable(*cell) : "NULL";
}

}  // namespace

Status PrintBytes(std::string_view bytes) {
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() &&
                       std::fflush(stdout) == 0;
  return written ? Status() : FileError("write", "the result");
}

Status ResultPrinter::Take(std::string_view line) {
  if (!Consume(line, R"({"row":)")) {
    const Json head = FIRN_TRY(ParseJson(line));
    for (const Json& column : Items(head, "columns")) {
      names_.emplace_back(Text(column, "name"));
      is_number_.push_back(IsNumberType(Text(column, "type")));
    }
    return {};
  }
  line.remove_suffix(1);
  ++rows_;
  if (options_.format == "json") {
    out_.append(rows_ == 1 ? "[\n" : ",\n").append(line);
  } else {
    const Json cells = FIRN_TRY(ParseJson(line));
    Row row;
    for (const Json& cell : cells.as_array())
      row.push_back(cell.is_null() ? std::nullopt : std::optional(std::string(cell.as_string())));
    if (IsPlan()) {
      const std::string plan = row[1].value_or("");
      for (const std::string_view each : Split(Trim(plan), '\n')) out_ += Printable(each) + '\n';

      widths_.resize(row.size());
    } else if (widths_.empty()) {
      held_.push_back(std::move(row));
      if (held_.size() == kAlignedRows) AlignHeld();
    } else {
      AddAligned(row);
    }
  }
  return std::ssize(out_) < 64 * kKiB ? Status() : Flush();
}

void ResultPrinter::AddAligned(const Row& row) {
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string cell = Shown(row[i]);
    const size_t padding = widths_[i] - std::min(widths_[i], Width(cell));
    const bool last = i + 1 == row.size();
    out_.append(is_number_[i] ? padding : 0, ' ')
        .append(cell)
        .append(is_number_[i] || last ? 0 : padding, ' ')
        .append(last ? "\n" : "  ");
  }
}

void ResultPrinter::AlignHeld() {
  held_.insert(held_.begin(), names_);
  widths_.resize(names_.size());
  for (const Row& row : held_) {
    for (size_t i = 0; i < row.size(); ++i)
      widths_[i] = std::clamp(Width(Shown(row[i])), widths_[i], kMostPadding);
  }
  Row rule;
  for (const size_t width : widths_) rule.emplace_back(std::string(width, '-'));
  held_.insert(held_.begin() + 1, std::move(rule));
  for (const Row& row : std::exchange(held_, {})) AddAligned(row);
}

Status ResultPrinter::Flush() {
  Status written = PrintBytes(out_);
  out_.clear();
  return written;
}

Status ResultPrinter::Finish(const Json& end) {
  for (const Json& notice : Items(end, "notices"))
    fmt::println(stderr, "note: {}", Printable(notice.as_string()));
  if (const Json* command = Find(end, "command")) {
    const Json* rows = Find(end, "rows_changed");
    if (options_.format == "json")
      return PrintBytes(Serialize(JsonObject{{"command", *command},
                                             {"rows_changed", rows == nullptr ? Json() : *rows}}) +
                        '\n');
    return PrintBytes(
        fmt::format("{}{}\n", Text(end, "command"), rows == nullptr ? "" : " " + Serialize(*rows)));
  }
  if (options_.format == "json") out_ += rows_ == 0 ? "[]\n" : "\n]\n";
  const bool is_table = options_.format == "table" && !IsPlan();
  if (options_.format == "table" && widths_.empty()) AlignHeld();
  if (is_table && isatty(STDOUT_FILENO) != 0) out_ += fmt::format("({})\n", Count(rows_, "row"));
  return Flush();
}

}  // namespace firn::cli

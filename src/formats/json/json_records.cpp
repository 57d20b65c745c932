#include "formats/json/json_records.h"

#include "base/text.h"
#include "formats/byte_finder.h"
#include "formats/text_blocks.h"

namespace firn::formats {
namespace {

// Where the string, comment or single character at `at` ends; the text's size if it does not.
size_t EndOfToken(std::string_view text, size_t at) {
  if (text.substr(at).starts_with("//"))
    return std::min(text.find_first_of("\r\n", at), text.size());
  if (text.substr(at).starts_with("/*"))
    return std::min(text.find("*/", at + 2), text.size() - 2) + 2;
  if (text[at] != '"') return at + 1;
  for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
  return std::min(at + 1, text.size());
}

// Finds the rows of a file that is not in lines, without parsing them.
class Framer {
 public:
  Framer(std::string_view text, Framing framing)
      : text_(text),
        in_array_(framing == Framing::kArray),
        marks_(text, {'"', '\\', '/', '{', '}', '[', ']'}) {}

  // Empty at the end.
  std::string_view Next() {
    // What stands between rows. An array's brackets are checked apart.
    const std::string_view between = in_array_ ? " \t\r\n,]\x1a" : " \t\r\n,\x1e\x1a";
    while (at_ < text_.size() && (between.contains(text_[at_]) ||
                                  (text_[at_] == '/' && EndOfToken(text_, at_) > at_ + 1))) {
      const bool closes = text_[at_] == ']';
      at_ = EndOfToken(text_, at_);
      if (!closes) continue;
      closed_ = true;
      const size_t next = text_.find_first_not_of(between, at_);
      if (next != std::string_view::npos && text_[next] == '[') at_ = next + 1;
    }
    const size_t start = at_;
    while (at_ < text_.size() && (at_ == start || !between.contains(text_[at_]))) {
      const char c = text_[at_];
      closed_ = false;
      at_ = c == '{' || c == '[' ? EndOfContainer(at_) : EndOfToken(text_, at_);
      if (std::string_view("{}[]").contains(c)) break;
    }
    return text_.substr(start, at_ - start);
  }

  size_t position() const { return at_; }
  // Whether the last thing met was the end of an array.
  bool is_closed() const { return closed_; }

 private:
  // The text's size if the object or array that starts at `at` does not end.
  size_t EndOfContainer(size_t at) {
    ByteFinder<7> marks = marks_;  // A local copy stays in registers.
    bool in_string = false;
    int depth = 0;
    for (at = marks.Seek(at); at < text_.size();) {
      const char c = text_[at];
      if (c == '"') {
        in_string = !in_string;
      } else if (c == (in_string ? '\\' : '/')) {
        at = marks.Seek(in_string ? std::min(at + 2, text_.size()) : EndOfToken(text_, at));
        continue;
      } else if (!in_string && c != '\\') {
        depth += c == '{' || c == '[' ? 1 : -1;
        if (depth == 0) break;
      }
      at = marks.Next();
    }
    marks_ = marks;
    return std::min(at + 1, text_.size());
  }

  const std::string_view text_;
  const bool in_array_;
  ByteFinder<7> marks_;
  size_t at_ = 0;
  bool closed_ = false;
};

// A first line that is only cut short does not make it one.
bool IsSequence(std::string_view start, std::string_view first) {
  const size_t line_end = first.find_first_of("\r\n");
  if (line_end != std::string_view::npos) {
    const size_t next = first.find_first_not_of("\r\n", line_end);
    return next != std::string_view::npos && first[next] != '{';
  }
  const std::string_view after = start.substr(first.data() + first.size() - start.data());
  return Trim(after.substr(0, after.find_first_of("\r\n"))).contains('{');
}

}  // namespace

Framing FramingOf(std::string_view start, size_t& skip) {
  const std::string_view first = Framer(start, Framing::kSequence).Next();
  skip = first.starts_with('[') ? first.data() + 1 - start.data() : 0;
  if (skip > 0) return Framing::kArray;
  return IsSequence(start, first) ? Framing::kSequence : Framing::kLines;
}

size_t WholeRecords(std::string_view text, Framing framing) {
  if (framing == Framing::kLines) return WholeLines(text);
  size_t whole = 0;
  for (Framer framer(text, framing); !framer.Next().empty() && framer.position() < text.size();)
    whole = framer.position();
  return whole;
}

std::vector<Record> RecordsOf(std::string_view text, int64_t first_line, Framing framing,
                              bool& closed) {
  std::vector<Record> records;
  int64_t line = first_line;
  if (framing != Framing::kLines) {
    Framer framer(text, framing);
    const char* counted = text.begin();
    for (std::string_view row = framer.Next(); !row.empty(); row = framer.Next()) {
      line += CountLines({std::exchange(counted, row.begin()), row.begin()});
      records.push_back({row, line});
    }
    closed = framer.is_closed();
    return records;
  }
  const char line_end = text.contains('\n') ? '\n' : '\r';
  const bool has_returns = text.contains('\r');
  while (!text.empty()) {
    const std::string_view whole =
        text.substr(0, std::min(text.find(line_end), text.size() - 1) + 1);
    text.remove_prefix(whole.size());
    std::string_view row = whole;
    if (row[0] != '{') std::ignore = Consume(row, kByteOrderMark) || Consume(row, "\x1e");
    row = Trim(row);
    if (row.ends_with("},")) row.remove_suffix(1);
    if (!row.empty() && row != "\x1a" && !row.starts_with("//"))
      records.push_back({row, line + (has_returns ? CountLines({whole.begin(), row.begin()}) : 0)});
    line += has_returns ? CountLines(whole) : 1;
  }
  return records;
}

std::string WithoutComments(std::string_view text) {
  std::string bare;
  for (size_t at = 0; at < text.size();) {
    const std::string_view token = text.substr(at, EndOfToken(text, at) - at);
    const bool is_comment =
        token.starts_with("//") || (token.starts_with("/*") && token.substr(2).ends_with("*/"));
    bare += is_comment ? " " : token;
    at += token.size();
  }
  return bare;
}

}  // namespace firn::formats

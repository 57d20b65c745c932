#include "formats/csv/csv_syntax.h"

#include "base/text.h"
#include "formats/text_blocks.h"

namespace firn::formats {
namespace {

// DOS ends a file with Ctrl-Z.
bool IsFilled(std::string_view cell) {
  return cell.find_first_not_of(" \t\x1a") != std::string_view::npos;
}

}  // namespace

size_t CsvRecord::CountFilled() const { return std::ranges::count_if(cells, IsFilled); }
bool CsvRecord::IsBlank() const { return problem.empty() && std::ranges::none_of(cells, IsFilled); }

CsvCursor::CsvCursor(std::string_view text, CsvSyntax syntax, int64_t first_line)
    : text_(text),
      syntax_(syntax),
      line_(first_line),
      ends_(text, {syntax.delimiter, '\n', '\r'}),
      quoting_(text, {syntax.quote, '\\', '\n', '\r'}) {}

// One, and those after it as long as nothing but the delimiter stands before them.
inline void CsvCursor::TakePlainCells(CsvRecord& record) {
  // Local copies stay in registers.
  const std::string_view text = text_;
  const CsvSyntax syntax = syntax_;
  ByteFinder<3> ends = ends_;
  size_t start = at_;
  size_t end = ends.Seek(start);
  for (;; start = end + 1, end = ends.Next()) {
    record.cells.emplace_back(text.data() + start, end - start);
    if (end + 1 >= text.size() || text[end] != syntax.delimiter || text[end + 1] == syntax.quote ||
        syntax.spaced)
      break;
  }
  at_ = end;
  ends_ = ends;
}

inline bool CsvCursor::IsEscape(size_t at) const {
  if (at + 1 >= text_.size()) return false;
  if (text_[at] == syntax_.quote) return text_[at + 1] == syntax_.quote;
  return syntax_.backslash_escapes && text_[at] == '\\' &&
         (text_[at + 1] == syntax_.quote || text_[at + 1] == '\\');
}

// For a place outside of quotes.
inline bool CsvCursor::StartsCell(size_t at) const {
  std::string_view before = text_.substr(0, at);
  while (!before.ends_with(syntax_.delimiter)) {
    if (!syntax_.spaced || !before.ends_with(' ')) {
      if (before.ends_with(kByteOrderMark)) before.remove_suffix(kByteOrderMark.size());
      return before.empty() || before.back() == '\n' || before.back() == '\r';
    }
    before.remove_suffix(1);
  }
  return true;
}

// From the opening quote. Goes to the text's end if there is no closing one.
[[gnu::always_inline]] inline CsvCursor::Quoted CsvCursor::SkipToClosingQuote() {
  Quoted has;
  size_t at = quoting_.Seek(at_ + 1);
  for (; at < text_.size(); at = quoting_.Seek(at + 1)) {
    if (IsEscape(at)) {
      has.escapes = true;
      ++at;
    } else if (text_[at] == syntax_.quote) {
      break;
    } else {
      has.line_breaks = has.line_breaks || text_[at] != '\\';
    }
  }
  at_ = at;
  return has;
}

inline std::string_view CsvCursor::TakeQuoted(CsvRecord& record) {
  const size_t start = at_ + 1;
  const Quoted has = SkipToClosingQuote();
  std::string_view cell = text_.substr(start, at_ - start);
  if (cell.empty()) record.quoted_empty.push_back(record.cells.size());
  if (has.line_breaks) line_ += CountLines(cell);
  if (has.escapes) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = start; i < at_; ++i) plain += text_[IsEscape(i) ? ++i : i];
    cell = plain;
  }
  if (at_ == text_.size()) {
    record.problem = kUnclosedQuote;
    return cell;
  }
  const size_t after = ++at_;
  if (after < text_.size() && text_[after] == syntax_.delimiter) return cell;
  at_ = ends_.Seek(after);
  if (IsFilled(text_.substr(after, at_ - after))) {
    record.problem =
        "text follows a closing quote; write a quote within quotes twice, or pass "
        "--backslash-escapes, or --quote=none if "
        "quotes are plain text here";
  }
  return cell;
}

bool CsvCursor::Next(CsvRecord& record) {
  // Files that were joined each bring their byte-order mark.
  if (text_.substr(at_).starts_with(kByteOrderMark)) at_ += 3;
  if (at_ == text_.size()) return false;
  const size_t start = at_;
  record.cells.clear();
  record.quoted_empty.clear();
  record.line = line_;
  record.problem = {};
  for (;; ++at_) {
    while (syntax_.spaced && at_ < text_.size() && text_[at_] == ' ') ++at_;
    if (at_ < text_.size() && text_[at_] == syntax_.quote) {
      const std::string_view cell = TakeQuoted(record);
      record.cells.emplace_back(cell.data(), cell.size());
    } else {
      TakePlainCells(record);
    }
    if (at_ == text_.size() || text_[at_] != syntax_.delimiter) break;
  }
  record.raw = text_.substr(start, at_ - start);
  if (at_ < text_.size()) at_ += text_.substr(at_).starts_with("\r\n") ? 2 : 1;
  ++line_;
  return true;
}

size_t CsvCursor::SkipAll() {
  size_t last = at_;
  for (at_ = quoting_.Seek(at_); at_ + 1 < text_.size(); at_ = quoting_.Next()) {
    const char mark = text_[at_];
    if (mark == '\n' || (mark == '\r' && text_[at_ + 1] != '\n')) last = at_ + 1;
    if (mark != syntax_.quote || !StartsCell(at_)) continue;
    SkipToClosingQuote();
    if (at_ == text_.size()) break;
  }
  at_ = text_.size();
  return last;
}

size_t WholeRecords(std::string_view text, const CsvSyntax& syntax) {
  if (!text.contains(syntax.quote)) return WholeLines(text);
  // The last record may go on in what follows, so it never counts.
  return CsvCursor(text, syntax, 0).SkipAll();
}

}  // namespace firn::formats

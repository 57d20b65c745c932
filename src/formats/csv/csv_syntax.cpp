#include "formats/csv/csv_syntax.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/numbers.h"
#include "base/text.h"
#include "formats/text_blocks.h"

namespace firn::formats {
namespace {

// DOS ends a file with Ctrl-Z.
bool IsFilled(std::string_view cell) {
  return cell.find_first_not_of(" \t\x1a") != std::string_view::npos;
}

constexpr size_t kWindow = 64;

// Sets a bit for each of the first bytes that ends a cell, and for the end of the text.
inline uint64_t FindEnds(std::string_view text, char delimiter) {
  uint64_t ends = text.size() < kWindow ? uint64_t{1} << text.size() : 0;
  text = text.substr(0, kWindow);
  size_t at = 0;
#ifdef __SSE2__
  for (; at + 16 <= text.size(); at += 16) {
    const auto bytes = FromLittleEndian<__m128i>({text.data() + at, 16});
    const auto is = [&](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
    ends |= static_cast<uint64_t>(_mm_movemask_epi8(is(delimiter) | is('\n') | is('\r'))) << at;
  }
#endif
  for (; at < text.size(); ++at)
    ends |= uint64_t{text[at] == delimiter || text[at] == '\n' || text[at] == '\r'} << at;
  return ends;
}

}  // namespace

size_t CsvRecord::CountFilled() const { return std::ranges::count_if(cells, IsFilled); }
bool CsvRecord::IsBlank() const { return problem.empty() && std::ranges::none_of(cells, IsFilled); }

CsvCursor::CsvCursor(std::string_view text, CsvSyntax syntax, int64_t first_line)
    : text_(text), syntax_(syntax), line_(first_line), ends_(FindEnds(text, syntax.delimiter)) {}

template <class Take>
void CsvCursor::TakePlain(Take take) {
  // Local copies stay in registers.
  const std::string_view text = text_;
  size_t at = at_;
  if (at - window_ >= kWindow) {
    window_ = at;
    ends_ = FindEnds(text.substr(at), syntax_.delimiter);
  }
  size_t window = window_;
  uint64_t ends = ends_ & ~uint64_t{0} << (at - window);
  while (true) {
    while (ends == 0) {
      window += kWindow;
      ends = FindEnds(text.substr(window), syntax_.delimiter);
    }
    const size_t end = window + std::countr_zero(ends);
    if (!take(std::string_view(text.data() + at, end - at), end)) {
      at_ = end;
      break;
    }
    ends &= ends - 1;
    at = end + 1;
  }
  window_ = window;
  ends_ = ends;
}

std::string_view CsvCursor::TakeQuoted(CsvRecord& record) {
  const size_t start = ++at_;
  const auto is_escape = [&](size_t i) {
    if (i + 1 >= text_.size()) return false;
    if (text_[i] == syntax_.quote) return text_[i + 1] == syntax_.quote;
    return syntax_.backslash_escapes && text_[i] == '\\' &&
           (text_[i + 1] == syntax_.quote || text_[i + 1] == '\\');
  };
  bool escaped = false;
  for (size_t quote = 0; at_ < text_.size(); at_ += 2) {
    if (quote < at_) quote = std::min(text_.find(syntax_.quote, at_), text_.size());
    const std::string_view run = text_.substr(at_, quote - at_);
    size_t stop = syntax_.backslash_escapes ? run.find('\\') : run.size();
    while (stop < run.size() && !is_escape(at_ + stop)) stop = run.find('\\', stop + 1);
    at_ += std::min(stop, run.size());
    if (!is_escape(at_)) break;
    escaped = true;
  }
  std::string_view cell = text_.substr(start, at_ - start);
  if (cell.empty()) record.quoted_empty.push_back(record.cells.size());
  if (cell.contains('\n') || cell.contains('\r')) line_ += CountLines(cell);
  if (escaped) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = start; i < at_; ++i) plain += text_[is_escape(i) ? ++i : i];
    cell = plain;
  }
  if (at_ == text_.size()) {
    record.problem = kUnclosedQuote;
    return cell;
  }
  ++at_;
  bool is_followed = false;
  TakePlain([&](std::string_view rest, size_t) {
    is_followed = IsFilled(rest);
    return false;
  });
  if (is_followed) {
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
  const auto take = [&record, text = text_, syntax = syntax_](std::string_view cell, size_t end) {
    record.cells.emplace_back(cell.data(), cell.size());
    return end + 1 < text.size() && text[end] == syntax.delimiter &&
           text[end + 1] != syntax.quote && !syntax.spaced;
  };
  for (;; ++at_) {
    while (syntax_.spaced && at_ < text_.size() && text_[at_] == ' ') ++at_;
    if (at_ < text_.size() && text_[at_] == syntax_.quote) {
      record.cells.push_back(TakeQuoted(record));
    } else {
      TakePlain(take);
    }
    if (at_ == text_.size() || text_[at_] != syntax_.delimiter) break;
  }
  record.raw = text_.substr(start, at_ - start);
  if (at_ < text_.size()) at_ += text_.substr(at_).starts_with("\r\n") ? 2 : 1;
  ++line_;
  return true;
}

size_t WholeRecords(std::string_view text, const CsvSyntax& syntax) {
  if (!text.contains(syntax.quote)) return WholeLines(text);
  // The last record may go on in what follows, so it never counts.
  CsvCursor cursor(text, syntax, 0);
  size_t whole = 0;
  for (CsvRecord record; cursor.Next(record) && cursor.position() < text.size();)
    whole = cursor.position();
  return whole;
}

}  // namespace firn::formats

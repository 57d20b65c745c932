#include "pgwire/copy_reader.h"

#include <charconv>

#include "base/text.h"
#include "base/units.h"
#include "pgwire/messages.h"

namespace firn::pgwire {
namespace {

Failure InvalidCopy(std::string_view what) { return Coded("InvalidCopy", Invalid("{}", what)); }

// Removes what follows a backslash, and gives the byte that it stands for.
char TakeEscaped(std::string_view& rest) {
  constexpr std::string_view kLetters = "bfnrtv";
  constexpr std::string_view kMeanings = "\b\f\n\r\t\v";
  const bool is_hex = rest.starts_with('x');
  const std::string_view digits = is_hex ? rest.substr(1, 2) : rest.substr(0, 3);
  unsigned number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, is_hex ? 16 : 8);
  if (error == std::errc()) {
    rest = {end, rest.end()};
    return static_cast<char>(number);
  }
  const char letter = std::exchange(rest, rest.substr(1))[0];
  const size_t at = kLetters.find(letter);
  return at == std::string_view::npos ? letter : kMeanings[at];
}

}  // namespace

Status CopyReader::Add(std::string_view piece) {
  if (has_ended_) return {};
  pending_ += piece;
  // So that a long row is not read again for each of its pieces.
  if (pending_.size() < 2 * tried_bytes_) return {};
  FIRN_TRY(ReadRows(false));
  if (std::ssize(pending_) <= kMaxMessageBytes) return {};
  return TooLarge("COPY, row {}: it passes the limit of {}; is a quote left open?", rows_ + 1,
                  FormatSize(kMaxMessageBytes));
}

Status CopyReader::Finish() {
  if (!copy_.IsBinary() && !pending_.empty() && !pending_.ends_with('\n')) pending_ += '\n';
  FIRN_TRY(ReadRows(true));
  if (has_ended_ || pending_.empty()) return {};
  return Within(Compose("COPY, row {}", rows_ + 1),
                InvalidCopy("it is cut short, or a quote is left open").error());
}

Status CopyReader::ReadRows(bool is_last) {
  std::string_view rest = pending_;
  while (!has_ended_) {
    std::string_view after = rest;
    const Result<bool> is_whole = TakeRow(after, is_last);
    if (is_whole && !*is_whole) break;
    const Status taken = is_whole ? Emit() : Failure(is_whole.error());
    if (!taken) return Within(Compose("COPY, row {}", rows_ + 1), taken.error());
    ++rows_;
    has_begun_ = true;
    rest = after;
  }
  pending_.erase(0, pending_.size() - rest.size());
  tried_bytes_ = pending_.size();
  return {};
}

Result<bool> CopyReader::TakeRow(std::string_view& rest, bool is_last) {
  text_.clear();
  ends_.clear();
  if (copy_.IsBinary()) return TakeBinaryRow(rest);
  if (!has_begun_) Consume(rest, kByteOrderMark);
  if (std::string_view line = rest; Consume(line, "\\.") && TakeLineEnd(line)) {
    // In CSV it is a value, unless it is the last line.
    const bool is_csv = copy_.encoding.format == engine::Format::kCopyCsv;
    has_ended_ = !is_csv || (is_last && line.empty());
    if (has_ended_ || line.empty()) return false;
  }
  return copy_.encoding.format == engine::Format::kCopyCsv ? TakeCsvRow(rest) : TakeTextRow(rest);
}

Result<bool> CopyReader::TakeBinaryRow(std::string_view& rest) {
  if (!has_begun_) {
    if (rest.size() < kBinaryCopyStart.size()) return false;
    if (!Consume(rest, kBinaryCopyStart))
      return InvalidCopy("the data does not start as binary COPY does");
  }
  Fields fields(rest);
  const Result<int16_t> count = fields.Number<int16_t>();
  if (!count) return false;
  has_ended_ = *count == -1;
  if (has_ended_) return false;
  for (int i = 0; i < *count; ++i) {
    const auto value = fields.Value();
    if (!value) return false;
    text_ += value->value_or("");
    ends_.push_back(*value ? std::optional(text_.size()) : std::nullopt);
  }
  rest = fields.rest();
  return true;
}

// A lone CR at the end of what has come may yet be followed by its LF.
bool CopyReader::TakeLineEnd(std::string_view& rest) {
  if (Consume(rest, "\n") || Consume(rest, "\r\n")) return true;
  if (rest.size() < 2 || rest[0] != '\r') return false;
  ends_lines_with_cr_ = ends_lines_with_cr_ || !has_begun_;
  has_stray_cr_ = !ends_lines_with_cr_;
  return Consume(rest, "\r");
}

void CopyReader::EndCell(std::string_view as_written) {
  if (as_written != copy_.encoding.null_text) {
    ends_.emplace_back(text_.size());
    return;
  }
  const auto last = std::ranges::find_last_if(ends_, &std::optional<size_t>::has_value);
  text_.resize(last.empty() ? 0 : *last.front());
  ends_.emplace_back();
}

bool CopyReader::TakeTextRow(std::string_view& rest) {
  const char delimiter = copy_.encoding.delimiter[0];
  for (const char* cell = rest.data(); !rest.empty();) {
    const char* const at = rest.data();
    if (*at == '\n' || *at == '\r') {
      if (TakeLineEnd(rest)) {
        EndCell({cell, at});
        return true;
      }
    }
    rest.remove_prefix(1);
    if (*at == delimiter) {
      EndCell({std::exchange(cell, rest.data()), at});
    } else if (*at != '\\') {
      text_ += *at;
    } else if (!rest.empty()) {
      text_ += TakeEscaped(rest);
    }
  }
  return false;
}

bool CopyReader::TakeCsvRow(std::string_view& rest) {
  const engine::Encoding& marks = copy_.encoding;
  const char quote = marks.quote[0];
  const char escape = marks.escape[0];
  bool is_quoted = false;
  for (const char* cell = rest.data(); !rest.empty();) {
    const char* const at = rest.data();
    if (!is_quoted && (*at == '\n' || *at == '\r') && TakeLineEnd(rest)) {
      EndCell({cell, at});
      return true;
    }
    rest.remove_prefix(1);
    if (is_quoted && *at == escape && (rest.starts_with(quote) || rest.starts_with(escape))) {
      text_ += std::exchange(rest, rest.substr(1))[0];
    } else if (*at == quote) {
      is_quoted = !is_quoted;
    } else if (!is_quoted && *at == marks.delimiter[0]) {
      EndCell({std::exchange(cell, rest.data()), at});
    } else {
      text_ += *at;
    }
  }
  return false;
}

Status CopyReader::Emit() {
  if (has_stray_cr_)
    return InvalidCopy("it has a carriage return that is neither quoted nor written \\r");
  if (copy_.has_header && !has_begun_ && !copy_.IsBinary()) return {};
  cells_.clear();
  size_t start = 0;
  for (const std::optional<size_t>& end : ends_) {
    cells_.emplace_back();
    if (end) cells_.back() = std::string_view(text_).substr(start, *end - start);
    start = end.value_or(start);
  }
  return sink_(cells_);
}

}  // namespace firn::pgwire

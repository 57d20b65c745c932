#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "formats/byte_finder.h"

namespace firn::formats {

struct CsvSyntax {
  char delimiter = ',';  // NUL for none.
  char quote = '"';      // NUL for none.
  // Within quotes, as MySQL and Spark write them.
  bool backslash_escapes = false;
  // As in "a, b, c".
  bool spaced = false;
};

inline constexpr std::string_view kUnclosedQuote =
    "a quote is never closed; close it, or pass --quote=none if quotes are plain text here";

struct CsvRecord {
  std::vector<std::string_view> cells;
  std::vector<size_t> quoted_empty;  // The positions of the cells that are "", in order.
  std::string_view raw;              // Without the end of its line.
  int64_t line = 0;
  // Why the record's quotes make no sense; empty if they do.
  std::string_view problem;

  // How many cells hold more than spaces.
  size_t CountFilled() const;
  bool IsBlank() const;
};

// Splits text into records. Arrow's parser would not do: it knows no lines, and takes a stray
// quote silently, with all the rows up to the next.
class CsvCursor {
 public:
  CsvCursor(std::string_view text, CsvSyntax syntax, int64_t first_line);

  // False at the end. The cells last as long as the cursor and the text.
  bool Next(CsvRecord& record);
  size_t position() const { return at_; }
  // Passes over the records without splitting them into cells. Returns where the last one starts.
  size_t SkipAll();

 private:
  // What the text between a cell's quotes has.
  struct Quoted {
    bool escapes = false;
    bool line_breaks = false;
  };

  bool IsEscape(size_t at) const;
  bool StartsCell(size_t at) const;
  Quoted SkipToClosingQuote();
  std::string_view TakeQuoted(CsvRecord& record);
  void TakePlainCells(CsvRecord& record);

  std::string_view text_;
  CsvSyntax syntax_;
  size_t at_ = 0;
  int64_t line_;
  ByteFinder<3> ends_;     // Of cells without quotes.
  ByteFinder<4> quoting_;  // What matters within quotes.
  std::deque<std::string> unescaped_;
};

// How much of `text` is whole records.
size_t WholeRecords(std::string_view text, const CsvSyntax& syntax);

}  // namespace firn::formats

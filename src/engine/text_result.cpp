#include "engine/column_text.h"

namespace firn::engine {
namespace {

constexpr ByteSet kQuotedInCsv = SetOfBytes(",\"\r\n");
constexpr ByteSet kStartsFormula = SetOfBytes("=+-@\t\r");

// Whether a spreadsheet would run it. A bare number or sign is only shown.
bool IsFormula(std::string_view text) {
  if (text.empty() || !kStartsFormula[static_cast<unsigned char>(text[0])]) return false;
  return (text[0] != '-' && text[0] != '+') ||
         text.find_first_not_of("0123456789.,", 1) != std::string_view::npos;
}

void AppendCsvString(std::string_view text, bool verbatim, TextBuffer& out) {
  const bool is_quoted = text.empty() || HasAnyOf(text, kQuotedInCsv);
  if (is_quoted) out.Append('"');
  if (!verbatim && IsFormula(text)) out.Append('\'');
  if (!is_quoted) {
    out.Append(text);
    return;
  }
  char* at = out.Room((2 * text.size()) + 1);
  for (const char c : text) {
    *at++ = c;
    if (c == '"') *at++ = c;
  }
  *at = '"';
  out.Extend(at + 1);
}

class TextEncoder final : public BufferedEncoder {
 public:
  TextEncoder(const Encoding& encoding, std::span<const ResultColumn> columns)
      : encoding_(encoding) {
    const bool has_names = encoding.format == Format::kJson;
    for (const ResultColumn& column : columns) {
      const std::string start = encoding.before_row + (has_names ? '{' : '[');
      before_cells_.push_back((before_cells_.empty() ? start : ",") +
                              (has_names ? Quoted(column.name) + ':' : ""));
    }
    after_cells_ = (has_names ? '}' : ']') + encoding.after_row;
  }

  Status Add(duckdb::DataChunk& rows, const PieceSink& sink) override {
    // Nested vectors are flattened, which must not reach those that the plan still uses.
    duckdb::DataChunk own;
    own.InitializeEmpty(rows.GetTypes());
    own.Reference(rows);
    std::vector<ColumnText> columns;
    columns.reserve(own.data.size());
    for (duckdb::Vector& values : own.data) columns.emplace_back(values, rows.size());
    for (size_t row = 0; row < rows.size(); ++row) {
      encoding_.format == Format::kCsv ? AddCsvRow(columns, row) : AddJsonRow(columns, row);
      FIRN_TRY(EndRow(sink));
    }
    return {};
  }

 private:
  void AddCsvRow(std::span<const ColumnText> columns, size_t row) {
    for (const ColumnText& column : columns) {
      if (column.IsNull(row)) {
        // A blank line would be no row to most readers.
        if (columns.size() == 1) out().Append("\"\"");
      } else if (column.IsNumber()) {
        column.AppendNumber(row, out());
      } else {
        AppendCsvString(column.Text(row, scratch_), encoding_.verbatim, out());
      }
      out().Append(&column == &columns.back() ? '\n' : ',');
    }
  }

  void AddJsonRow(std::span<const ColumnText> columns, size_t row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      out().Append(before_cells_[i]);
      if (encoding_.format == Format::kJson || columns[i].IsNull(row)) {
        columns[i].AppendJson(row, out());
      } else {
        AppendJsonString(columns[i].Text(row, scratch_), out());
      }
    }
    out().Append(after_cells_);
  }

  const Encoding& encoding_;
  // In JSON.
  std::vector<std::string> before_cells_;
  std::string after_cells_;
  TextBuffer scratch_;
};

}  // namespace

std::unique_ptr<RowEncoder> NewTextEncoder(const Encoding& encoding,
                                           std::span<const ResultColumn> columns) {
  return std::make_unique<TextEncoder>(encoding, columns);
}

std::string CsvHeader(const Encoding& encoding, std::span<const ResultColumn> columns) {
  TextBuffer out;
  for (const ResultColumn& column : columns) {
    AppendCsvString(column.name, encoding.verbatim, out);
    out.Append(&column == &columns.back() ? '\n' : ',');
  }
  return out.Take();
}

}  // namespace firn::engine

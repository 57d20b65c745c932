#include <arrow/record_batch.h>

#include "base/text.h"
#include "base/units.h"
#include "formats/column_builder.h"
#include "formats/csv/csv_layout.h"
#include "formats/names.h"
#include "formats/profile.h"

namespace firn::formats {
namespace {

constexpr std::string_view kTotals[] = {"total", "totals", "total:", "grand total",
                                        "sum",   "summe",  "gesamt"};

// Cells are converted column by column, for so many rows at a time as stay in the cache.
constexpr size_t kRowsPerRound = 120;

bool IsTotal(const CsvRecord& record) {
  const std::string_view first =
      record.cells[record.cells[0].empty() && record.cells.size() > 1 ? 1 : 0];
  return !first.empty() && first[0] > '9' &&
         std::ranges::any_of(
             kTotals, [&](std::string_view word) { return EqualsIgnoringCase(first, word); });
}

class Csv final : public Source {
 public:
  Csv(Object file, bool named_tsv, SourceContext context)
      : file_(std::move(file)), named_tsv_(named_tsv), context_(std::move(context)) {}

  std::string_view unit() const override { return "line"; }

  Result<std::vector<Shape>> InferColumns(std::span<const iceberg::Field> known) override {
    TextBlocks text = FIRN_TRY(TextBlocks::Open(file_, context_));
    layout_ = FIRN_TRY(ReadLayout(text, named_tsv_, known, context_));
    names_ = layout_.names;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (names_[i].empty()) names_[i] = fmt::format("column_{}", i + 1);
    }
    const std::vector<const iceberg::Type*> types = KnownTypes(known);
    Profile blank("", nullptr, context_.options.spelling);
    for (size_t i = 0; i < names_.size(); ++i)
      blank.members().emplace_back(names_[i], types[i], context_.options.spelling);
    Profile whole = blank;
    Skipped skipped;
    int64_t total_line = 0;
    int64_t bytes = 0;
    const Status inferred =
        ForEachBlock(text, [&](TextBlock& block) -> Result<std::function<Status()>> {
          Profile part = blank;
          std::optional<int64_t> last_total;
          int64_t unclosed = 0;
          CsvCursor cursor(block.text, layout_.syntax, block.first_line);
          const Skipped more = ForEachRow(cursor, [&](const CsvRecord& record) {
            last_total = IsTotal(record) ? record.line : 0;
            if (record.problem == kUnclosedQuote && CountLines(Trim(record.raw)) > 0)
              unclosed = record.line;
            if (!ProblemOf(record).text.empty()) return;
            const size_t count = std::min(record.cells.size(), names_.size());
            for (size_t i = 0; i < count; ++i)
              part.members()[i].AddCell(record.cells[i], record.line);
          });
          // An unclosed quote swallows the rest of the file, which is more than one bad row.
          if (unclosed > 0)
            return Invalid("line {}: {}", unclosed, Message::OfOwnText(kUnclosedQuote));
          return [&, more, last_total, part = std::move(part)]() mutable -> Status {
            total_line = last_total.value_or(total_line);
            skipped = {skipped.empty + more.empty, skipped.headers + more.headers};
            FIRN_TRY(whole.Merge(std::move(part)));
            const bool ends_sample =
                bytes < kSampleBytes && bytes + std::ssize(block.text) >= kSampleBytes;
            bytes += std::ssize(block.text);
            guessed_ = ends_sample && total_line == 0 && skipped.none() && IsPlain(whole) &&
                       context_.may_guess();
            return guessed_ ? Cancelled("the sample is enough") : Status();
          };
        });
    if (!guessed_) FIRN_TRY(inferred);
    if (skipped.empty > 0)
      context_.notice(Compose("skipped {} of empty cells", Count(skipped.empty, "row")));
    if (skipped.headers > 0)
      context_.notice(Compose("skipped {} of the header", Count(skipped.headers, "repeat")));

    if (total_line > 0)
      context_.notice(Compose(
          "its last row, on line {}, looks like a total, and is taken as a row like the others",
          total_line));

    spelling_ = FIRN_TRY(whole.ChooseSpelling(layout_.syntax.delimiter));
    std::vector<Shape> shapes;
    new_types_.resize(names_.size());
    traits_.clear();
    for (size_t i = 0; i < names_.size(); ++i) {
      const Profile& column = whole.members()[i];
      if (IsLeftOut(i, column)) {
        names_[i].clear();
      } else {
        shapes.push_back(column.ToShape(spelling_, context_.notice));
        if (types[i] == nullptr) new_types_[i] = shapes.back().type.id;
      }
      traits_.push_back(guessed_ ? column.TraitOf(spelling_) : Trait::kNone);
    }
    return shapes;
  }

  Status Read(const iceberg::Schema& target, const Sink& sink) override {
    TextBlocks text = FIRN_TRY(TextBlocks::Open(file_, context_));
    FIRN_TRY(text.SkipLines(layout_.first_row_line - 1));
    const std::vector<int> fields = MatchNames(names_, target.fields);
    // Cells are checked against the target's type, which another file may have widened.
    for (size_t i = 0; guessed_ && i < fields.size(); ++i) {
      if (!new_types_[i]) continue;
      if (fields[i] < 0 ||
          (traits_[i] != Trait::kEmpty && *new_types_[i] != target.fields[fields[i]].type.id))
        return WrongGuess();
    }
    const auto schema = table::ToArrow(target);
    return ForEachBlock(text, [&](TextBlock& block) -> Result<std::function<Status()>> {
      Rows rows = FIRN_TRY(Convert(block, target, schema, fields));
      return [&sink, rows = std::move(rows)]() mutable { return sink(rows); };
    });
  }

 private:
  struct Skipped {
    int64_t empty = 0;
    int64_t headers = 0;

    bool none() const { return empty + headers == 0; }
  };

  bool IsPlain(Profile& rows) const {
    for (size_t i = 0; i < names_.size(); ++i) {
      if (IsLeftOut(i, rows.members()[i])) return false;
    }
    return rows.IsPlain(layout_.syntax.delimiter);
  }

  bool IsLeftOut(size_t cell, const Profile& column) const {
    return layout_.names[cell].empty() && column.IsEmpty();
  }

  // For each cell. Null unless its type is settled.
  std::vector<const iceberg::Type*> KnownTypes(std::span<const iceberg::Field> known) const {
    std::vector<const iceberg::Type*> types;
    for (const int match : MatchNames(names_, known)) {
      const bool typed = match >= 0 && known[match].type.id != iceberg::TypeId::kUnknown;
      types.push_back(typed ? &known[match].type : nullptr);
    }
    return types;
  }

  Status ForEachBlock(TextBlocks& text, const TextBlocks::Work& work) const {
    return text.ForEach(
        names_.size(), true,
        [&](std::string_view some) { return WholeRecords(some, layout_.syntax); }, work);
  }

  template <class Visit>
  Skipped ForEachRow(CsvCursor& cursor, Visit visit) const {
    Skipped skipped;
    const auto& headings = layout_.headings;
    const auto is_heading = [](std::string_view cell, const std::string& heading) {
      return Trim(cell) == heading;
    };
    for (CsvRecord record; cursor.Next(record);) {
      // A cell in quotes is a value, even if it is blank.
      if (record.IsBlank() && record.quoted_empty.empty() &&
          (names_.size() > 1 || !record.raw.starts_with(layout_.syntax.quote))) {
        skipped.empty += record.cells.size() > 1 || names_.size() == 1 ? 1 : 0;
      } else if (layout_.least_cells > 1 &&
                 std::ranges::equal(record.cells, headings, is_heading)) {
        ++skipped.headers;
      } else {
        visit(record);
      }
    }
    return skipped;
  }

  // Empty if its cells line up with the columns.
  Message ProblemOf(const CsvRecord& record) const {
    if (!record.problem.empty()) return Message::OfOwnText(record.problem);
    if (record.cells.size() == names_.size()) return {};
    size_t cells = record.cells.size();
    while (cells > names_.size() && Trim(record.cells[cells - 1]).empty()) --cells;
    if (cells >= layout_.least_cells && cells <= names_.size()) return {};
    return Compose("it has {}, but the file has {}{}", Count(static_cast<int64_t>(cells), "cell"),
                   Count(std::ssize(names_), "column"),
                   cells > names_.size()
                       ? "; give each column a heading, and put quotes around a cell that "
                         "holds the delimiter, or pass --delimiter=none for a single column"
                       : Message());
  }

  Result<Rows> Convert(const TextBlock& block, const iceberg::Schema& target,
                       const std::shared_ptr<arrow::Schema>& schema,
                       std::span<const int> fields) const {
    // A row has a byte for each cell, but blank lines have none.
    const int64_t lines = std::min(block.lines, std::ssize(block.text) / std::ssize(names_)) + 1;
    std::vector<std::pair<size_t, ColumnBuilder>> builders;
    for (size_t i = 0; i < fields.size(); ++i) {
      if (fields[i] < 0) continue;
      const iceberg::Field& field = target.fields[fields[i]];
      builders.emplace_back(
          i, FIRN_TRY(ColumnBuilder::Make(field, spelling_, context_.options.types)));
      FIRN_TRY(builders.back().second.Reserve(lines));
    }
    Rows rows;
    const auto records = std::make_shared<std::vector<std::pair<int64_t, std::string_view>>>();
    records->reserve(lines);
    // The cells of the rows from `converted` on, column after column.
    std::vector<std::string_view> cells(names_.size() * kRowsPerRound);
    std::vector<std::pair<size_t, size_t>> quoted_empty;  // Row and cell, in order.
    size_t converted = 0;
    const auto convert = [&] {
      const size_t count = records->size() - converted;
      for (auto& [cell, builder] : builders) {
        const auto column = std::span(cells).subspan(cell * kRowsPerRound, count);
        for (size_t i = 0; (i += builder.AddPlainCells(column.subspan(i))) < count; ++i) {
          const bool is_quoted_empty = std::ranges::binary_search(quoted_empty, std::pair(i, cell));
          const Status added =
              is_quoted_empty ? builder.AddQuotedEmpty() : builder.AddCell(column[i]);
          if (added) continue;
          rows.faults.try_emplace(static_cast<int64_t>(converted + i), builder.FaultyColumn(),
                                  Compose("{}", added.error()));
        }
      }
      converted += count;
      quoted_empty.clear();
    };
    bool ends_in_total = false;
    CsvCursor cursor(block.text, layout_.syntax, block.first_line);
    const Skipped skipped = ForEachRow(cursor, [&](const CsvRecord& record) {
      ends_in_total = guessed_ && IsTotal(record);
      if (!record.problem.empty() || record.cells.size() != names_.size()) {
        if (Message problem = ProblemOf(record); !problem.text.empty())
          rows.faults[std::ssize(*records)] = {"", std::move(problem)};
      }
      const size_t row = records->size() - converted;
      for (size_t i = 0; i < fields.size(); ++i)
        cells[i * kRowsPerRound + row] = i < record.cells.size() ? record.cells[i] : "";
      for (const size_t cell : record.quoted_empty) quoted_empty.emplace_back(row, cell);
      records->emplace_back(record.line, record.raw);
      if (row + 1 == kRowsPerRound) convert();
    });
    convert();
    const auto is_plain = [](const auto& each) { return each.second.all_plain(); };
    if (guessed_ && (ends_in_total || !skipped.none() || !rows.faults.empty() ||
                     !std::ranges::all_of(builders, is_plain)))
      return WrongGuess();

    arrow::ArrayVector columns(target.fields.size());
    for (auto& [cell, builder] : builders) {
      columns[fields[cell]] = FIRN_TRY(builder.Finish());
      if (!HasTrait(columns[fields[cell]], traits_[cell])) return WrongGuess();
    }
    Unchanged* unchanged = context_.options.missing == Missing::kKeep ? &rows.unchanged : nullptr;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!columns[i])
        columns[i] = FIRN_TRY(AbsentColumn(target.fields[i], std::ssize(*records), unchanged));
    }
    rows.batch = arrow::RecordBatch::Make(schema, std::ssize(*records), std::move(columns));
    rows.place = [records](int64_t row) { return (*records)[row].first; };
    rows.text = [records](int64_t row) { return std::string((*records)[row].second); };
    return rows;
  }

  const Object file_;
  const bool named_tsv_;
  const SourceContext context_;
  CsvLayout layout_;
  // For each cell. Empty for one that has neither a heading nor any value.
  std::vector<std::string> names_;
  Spelling spelling_;
  bool guessed_ = false;
  std::vector<std::optional<iceberg::TypeId>> new_types_;  // For each cell, as the survey found.
  std::vector<Trait> traits_;  // For each cell. None unless the types are a guess.
};

}  // namespace

std::unique_ptr<Source> CsvSource(Object file, bool named_tsv, SourceContext context) {
  return std::make_unique<Csv>(std::move(file), named_tsv, std::move(context));
}

}  // namespace firn::formats

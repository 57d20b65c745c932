#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "ingest/column_builder.h"
#include "ingest/profile.h"
#include "ingest/text_blocks.h"

namespace firn::ingest {
namespace {

// One row to a line; rows in an array; or rows one after the other, each over several lines.
enum class Framing { kLines, kArray, kSequence };

struct Record {
  std::string_view text;
  int64_t line = 0;
};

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
      : text_(text), in_array_(framing == Framing::kArray) {}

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
    for (int depth = 0; at_ < text_.size();) {
      const char c = text_[at_];
      if (depth == 0 && at_ > start && between.contains(c)) break;
      closed_ = false;
      at_ = c == '"' || c == '/' ? EndOfToken(text_, at_) : at_ + 1;
      if (c == '{' || c == '[') ++depth;
      if ((c == '}' || c == ']') && --depth <= 0) break;
    }
    return text_.substr(start, at_ - start);
  }

  size_t position() const { return at_; }
  // Whether the last thing met was the end of an array.
  bool is_closed() const { return closed_; }

 private:
  const std::string_view text_;
  const bool in_array_;
  size_t at_ = 0;
  bool closed_ = false;
};

class JsonRows final : public Source {
 public:
  JsonRows(Object file, SourceContext context)
      : file_(std::move(file)), context_(std::move(context)) {}

  std::string_view unit() const override { return "line"; }

  Result<std::vector<Shape>> Survey(std::span<const iceberg::Field> known) override {
    const iceberg::Type row{.id = iceberg::TypeId::kStruct, .fields = {known.begin(), known.end()}};
    Profile whole("", &row, context_.options.spelling);
    Status first_fault;
    bool closed = false;
    FIRN_TRY(ForEachBlock(0, [&](TextBlock& block) -> Result<std::function<Status()>> {
      Profile part("", &row, context_.options.spelling);
      Status fault;
      JsonParser parser;
      bool ends_closed = false;
      const std::vector<Record> records = RecordsOf(block, ends_closed);
      for (const Record& record : records) {
        const Result<JsonNode> value = ParseRow(parser, record);
        if (value) FIRN_TRY(part.AddJson(*value, record.line));
        if (!value && fault) fault = Within(fmt::format("line {}", record.line), value.error());
      }
      return [&, fault, ends_closed, any = !records.empty(), part = std::move(part)]() mutable {
        if (first_fault) first_fault = fault;
        closed = ends_closed || (closed && !any);
        return whole.Merge(std::move(part));
      };
    }));
    if (framing_ == Framing::kArray && !closed)
      return Invalid("its array is never closed, so the file is cut short; copy it again");
    if (whole.members().empty()) FIRN_TRY(first_fault);
    spelling_ = FIRN_TRY(whole.ChooseSpelling(','));
    return whole.ToShape(spelling_, context_.notice).parts;
  }

  Status Read(const iceberg::Schema& target, const Sink& sink) override {
    const iceberg::Field row{.type = {.id = iceberg::TypeId::kStruct, .fields = target.fields}};
    const auto schema = table::ToArrow(target);
    size_t columns = 0;
    iceberg::ForEachField(target.fields, [&](const iceberg::Field&) { ++columns; });
    return ForEachBlock(columns, [&](TextBlock& block) -> Result<std::function<Status()>> {
      ColumnBuilder builder = FIRN_TRY(ColumnBuilder::Make(row, spelling_, context_.options.types));
      bool closed = false;
      const auto records = std::make_shared<const std::vector<Record>>(RecordsOf(block, closed));
      Rows rows;
      JsonParser parser;
      for (int64_t i = 0; i < std::ssize(*records); ++i) {
        const Result<JsonNode> value = ParseRow(parser, (*records)[i]);
        if (!value) rows.faults[i] = {"", value.error().message};
        const Status added = value ? builder.AddJson(*value) : builder.AddNull();
        if (!added) rows.faults.try_emplace(i, builder.FaultyColumn(), added.error().message);
      }
      const table::Column built = FIRN_TRY(builder.Finish());
      rows.batch = arrow::RecordBatch::Make(schema, built->length(), built->data()->child_data);
      rows.place = [records](int64_t i) { return (*records)[i].line; };
      rows.text = [records](int64_t i) { return std::string((*records)[i].text); };
      return [&sink, rows = std::move(rows)]() mutable { return sink(rows); };
    });
  }

 private:
  static Result<JsonNode> ParseRow(JsonParser& parser, const Record& record) {
    JsonNode value = FIRN_TRY(parser.Parse(record.text));
    if (value.kind == JsonNode::Kind::kObject) return value;
    return Invalid(R"(a row must be an object, such as {{"id": 1}}, and not '{}')",
                   Utf8Prefix(record.text, 30));
  }

  Status ForEachBlock(size_t columns, const TextBlocks::Work& work) {
    TextBlocks text = FIRN_TRY(TextBlocks::Open(file_, context_));
    FIRN_TRY(text.SkipLines(context_.options.skip_lines.value_or(0)));
    const std::string_view start = FIRN_TRY(text.Peek(kMiB));
    const std::string_view first = Framer(start, Framing::kSequence).Next();
    framing_ = Framing::kLines;
    if (first.starts_with('[')) {
      framing_ = Framing::kArray;
      text.Skip(first.data() + 1 - start.data());
    } else if (IsSequence(start, first)) {
      framing_ = Framing::kSequence;
    }
    const auto cut = [&](std::string_view some) {
      if (framing_ == Framing::kLines) return WholeLines(some);
      size_t whole = 0;
      for (Framer framer(some, framing_);
           !framer.Next().empty() && framer.position() < some.size();)
        whole = framer.position();
      return whole;
    };
    return text.ForEach(columns, cut, work);
  }

  // A first line that is only cut short does not make it one.
  static bool IsSequence(std::string_view start, std::string_view first) {
    const size_t line_end = first.find_first_of("\r\n");
    if (line_end != std::string_view::npos) {
      const size_t next = first.find_first_not_of("\r\n", line_end);
      return next != std::string_view::npos && first[next] != '{';
    }
    const std::string_view after = start.substr(first.data() + first.size() - start.data());
    return Trim(after.substr(0, after.find_first_of("\r\n"))).contains('{');
  }

  std::vector<Record> RecordsOf(const TextBlock& block, bool& closed) const {
    std::vector<Record> records;
    int64_t line = block.first_line;
    size_t counted = 0;
    const auto add = [&](std::string_view text) {
      const size_t start = text.data() - block.text.data();
      line += CountLines(std::string_view(block.text).substr(counted, start - counted));
      counted = start;
      records.push_back({text, line});
    };
    if (framing_ != Framing::kLines) {
      Framer framer(block.text, framing_);
      for (std::string_view text = framer.Next(); !text.empty(); text = framer.Next()) add(text);
      closed = framer.is_closed();
      return records;
    }
    const char line_end = block.text.contains('\n') ? '\n' : '\r';
    for (std::string_view text : Split(block.text, line_end)) {
      std::ignore = Consume(text, "\xef\xbb\xbf") || Consume(text, "\x1e");
      text = Trim(text);
      if (text.ends_with("},")) text.remove_suffix(1);
      if (!text.empty() && text != "\x1a" && !text.starts_with("//")) add(text);
    }
    return records;
  }

  const Object file_;
  const SourceContext context_;
  Framing framing_ = Framing::kLines;
  Spelling spelling_;
};

}  // namespace

std::unique_ptr<Source> JsonSource(Object file, SourceContext context) {
  return std::make_unique<JsonRows>(std::move(file), std::move(context));
}

}  // namespace firn::ingest

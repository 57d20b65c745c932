#include <arrow/record_batch.h>

#include "formats/json/json_rows.h"
#include "formats/names.h"
#include "formats/text_blocks.h"

namespace firn::formats {
namespace {

class JsonRows final : public Source {
 public:
  JsonRows(Object file, SourceContext context)
      : file_(std::move(file)), context_(std::move(context)) {}

  std::string_view unit() const override { return "line"; }
  bool has_fixed_columns() const override { return false; }

  Result<std::vector<Shape>> InferColumns(std::span<const iceberg::Field> known) override {
    row_type_.fields.assign_range(known);
    Status first_fault;
    int64_t bytes = 0;
    const Status surveyed = ForEachBlock(0, [&](const Block& block) -> Result<Delivery> {
      Profile part("", &row_type_, context_.options.spelling);
      Status fault;
      FIRN_TRY(ProfileRecords(*block.records, known, context_.options, part, fault));
      return [&, fault, size = block.bytes, part = std::move(part)]() mutable -> Status {
        if (first_fault) first_fault = fault;
        FIRN_TRY(profile_.Merge(std::move(part)));
        const bool ends_sample = bytes < kSampleBytes && bytes + size >= kSampleBytes;
        bytes += size;
        // A later change event may declare other types in its schema.
        guessed_ = ends_sample && first_fault && context_.options.mode != Mode::kCdc &&
                   profile_.IsPlain(',') && context_.may_guess();
        return guessed_ ? Cancelled("the sample is enough") : Status();
      };
    });
    if (!guessed_) FIRN_TRY(surveyed);
    if (profile_.members().empty()) FIRN_TRY(first_fault);
    spelling_ = FIRN_TRY(profile_.ChooseSpelling(','));
    return profile_.ToShape(spelling_, context_.notice).parts;
  }

  Status Read(const iceberg::Schema& target, const Sink& sink) override {
    // Values are checked against the target, to which another file may have added.
    if (guessed_ &&
        !profile_.Gives({.id = iceberg::TypeId::kStruct, .fields = target.fields}, spelling_))
      return WrongGuess();
    const std::vector<Trait> traits = TraitsOf(target);
    size_t columns = 0;
    iceberg::ForEachField(target.fields, [&](const iceberg::Field&) { ++columns; });
    return ForEachBlock(columns, [&](const Block& block) -> Result<Delivery> {
      Rows rows =
          FIRN_TRY(ConvertRecords(*block.records, target, context_.options, spelling_, guessed_));
      for (int i = 0; i < std::ssize(traits); ++i) {
        if (!HasTrait(rows.batch->column(i), traits[i])) return WrongGuess();
      }
      return
          [&sink, records = block.records, rows = std::move(rows)]() mutable { return sink(rows); };
    });
  }

 private:
  struct Block {
    std::shared_ptr<const std::vector<Record>> records;
    int64_t bytes = 0;
  };
  using Delivery = std::function<Status()>;

  // For each of the target's columns, all of which the profile has. None unless it is a guess.
  std::vector<Trait> TraitsOf(const iceberg::Schema& target) {
    if (!guessed_) return {};
    std::vector<std::string> names;
    for (const Profile& column : profile_.members()) names.push_back(column.name());
    std::vector<Trait> traits(target.fields.size());
    for (size_t i = 0; const int field : MatchNames(names, target.fields))
      traits.at(field) = profile_.members()[i++].TraitOf(spelling_);
    return traits;
  }

  // As TextBlocks::ForEach.
  Status ForEachBlock(size_t columns, const std::function<Result<Delivery>(const Block&)>& work) {
    TextBlocks text = FIRN_TRY(TextBlocks::Open(file_, context_));
    FIRN_TRY(text.SkipLines(context_.options.skip_lines.value_or(0)));
    size_t skip = 0;
    const Framing framing = FramingOf(FIRN_TRY(text.Peek(kMiB)), skip);
    text.Skip(skip);
    bool closed = false;
    const auto cut = [&](std::string_view some) { return WholeRecords(some, framing); };
    FIRN_TRY(text.ForEach(
        columns, framing == Framing::kLines, cut, [&](TextBlock& block) -> Result<Delivery> {
          bool ends_closed = false;
          const auto records = std::make_shared<const std::vector<Record>>(
              RecordsOf(block.text, block.first_line, framing, ends_closed));
          Delivery deliver = FIRN_TRY(work({records, std::ssize(block.text)}));
          return [&closed, ends_closed, any = !records->empty(), deliver = std::move(deliver)] {
            closed = ends_closed || (closed && !any);
            return deliver();
          };
        }));
    if (framing == Framing::kArray && !closed)
      return Invalid("its array is never closed, so the file is cut short; copy it again");
    return {};
  }

  const Object file_;
  const SourceContext context_;
  iceberg::Type row_type_{iceberg::TypeId::kStruct};
  Profile profile_{"", &row_type_, context_.options.spelling};
  Spelling spelling_;
  bool guessed_ = false;
};

}  // namespace

std::unique_ptr<Source> JsonSource(Object file, SourceContext context) {
  return std::make_unique<JsonRows>(std::move(file), std::move(context));
}

}  // namespace firn::formats
